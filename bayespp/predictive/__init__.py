"""Draws and rows to a predictive distribution, block by block."""

from bayespp.predictive.base import Predictive
from bayespp.predictive.classes import ClassBlock, ClassPredictive
from bayespp.predictive.distribution import Distribution, Tails
from bayespp.predictive.mixture import Mixture
from bayespp.predictive.notes import Audit, Note
from bayespp.predictive.numeric import NumericPredictive

__all__ = [
    "Audit",
    "ClassBlock",
    "ClassPredictive",
    "Distribution",
    "Mixture",
    "Note",
    "NumericPredictive",
    "Predictive",
    "Tails",
]
