"""Losses, Bayes actions and rules, over plain arrays."""
