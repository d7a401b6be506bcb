"""The automatic model: an additive regression, stacked with forests for the interactions."""
