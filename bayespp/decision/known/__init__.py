"""Textbook decisions, where each class's distribution is known."""

from bayespp.decision.known.classes import KnownClasses
from bayespp.decision.known.solution import KnownSolution
