"""Draws and rows to a predictive distribution, block by block."""

from bayespp.predictive.base import Predictive
from bayespp.predictive.block import Block
from bayespp.predictive.class_blocks import ClassBlock
from bayespp.predictive.classes import ClassPredictive
from bayespp.predictive.distribution import Distribution, Support, Tails
from bayespp.predictive.mixture import Mixture
from bayespp.predictive.notes import Audit, Note
from bayespp.predictive.numbers import NumericPredictive
from bayespp.predictive.response import Response

__all__ = [
    "Audit",
    "Block",
    "ClassBlock",
    "ClassPredictive",
    "Distribution",
    "Mixture",
    "Note",
    "NumericPredictive",
    "Predictive",
    "Response",
    "Support",
    "Tails",
]
