"""bayespp: from a table and what mistakes cost to the action of least expected loss."""

from importlib import import_module
from typing import Any

# Names load on first use, so that deciding never imports the samplers and `--help` is instant.
_HOMES = {
    "fitting.api": ["fit"],
    "fitting.result": ["Fit"],
    "models.priors": ["Prior"],
    "predictive": ["ClassPredictive", "NumericPredictive"],
    "decision.api": ["decide", "expected_losses"],
    "decision.losses": [
        "Absolute",
        "CostMatrix",
        "CustomLoss",
        "Linear",
        "Linex",
        "Minkowski",
        "Squared",
        "ZeroOne",
    ],
    "decision.rules": ["Bayes", "Capacity", "CVaR", "Minimax", "NeymanPearson"],
    "decision.known": ["KnownClasses"],
    "parameters": ["decide_on_parameters"],
    "policy": ["Policy"],
    "evaluation": ["Evaluation", "compare"],
    "errors": ["BayesppError", "BayesppWarning"],
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name in ("plots", "sklearn"):
        return import_module(f"bayespp.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'bayespp' has no attribute {name!r}")
    return getattr(import_module(f"bayespp.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
