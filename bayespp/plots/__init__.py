"""Pictures of fits, policies and evaluations. Each takes `ax=None` and returns the axes."""

from bayespp.plots.draws import traces, weights
from bayespp.plots.predictions import curve, effect
from bayespp.plots.regions import regions
from bayespp.plots.risk import risk_curve
from bayespp.plots.scores import baselines, calibration, decision_curve, ranks, sensitivity
from bayespp.plots.survival import survival
from bayespp.plots.treatments import constant_costs, gain, overlap, treatment_effect

__all__ = [
    "baselines",
    "calibration",
    "constant_costs",
    "curve",
    "decision_curve",
    "effect",
    "gain",
    "overlap",
    "ranks",
    "regions",
    "risk_curve",
    "sensitivity",
    "survival",
    "traces",
    "treatment_effect",
    "weights",
]
