"""Textbook decisions, where each class's distribution is known."""

from bayespp.known.classes import KnownClasses
from bayespp.known.solution import KnownSolution

__all__ = ["KnownClasses", "KnownSolution"]
