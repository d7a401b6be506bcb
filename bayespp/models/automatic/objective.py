"""A family's log likelihood as a function of what the members predict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayespp.models.families import ArrayFamily, Logistic, Softmax
from bayespp.models.links import LINKS
from bayespp.models.regression.coefficients import ETA, CoefficientSet
from bayespp.predictive import Response
from bayespp.support import Array


@dataclass(frozen=True)
class Objective:
    """Levels are (rows, channels, any). The channels are the outputs of the `free` predictors.

    Results are for one case of each row.
    """

    family: type[ArrayFamily]
    response: Response
    known: Sequence[Array]
    parameters: Sequence[CoefficientSet]
    linked: Sequence[Array]  # of each parameter and then eta, (rows or 1, outputs, 1)
    free: tuple[int, ...]
    unit: float  # of eta

    def take(self, rows: Array) -> Self:
        linked = [each if len(each) == 1 else each[rows] for each in self.linked]
        known = [each[rows] for each in self.known]
        return replace(self, response=self.response[rows], known=known, linked=linked)

    @cached_property
    def spans(self) -> dict[int, slice]:
        ends = np.cumsum([0, *(self.linked[at].shape[1] for at in self.free)])
        return {at: slice(*ends[k : k + 2]) for k, at in enumerate(self.free)}

    @cached_property
    def units(self) -> Array:
        """Of each channel."""
        return np.concatenate(
            [[self.unit if at == ETA else 1.0] * self.linked[at].shape[1] for at in self.free]
        )

    @property
    def levels(self) -> Array:
        """Those of `linked`."""
        shapes = ((len(self.response), self.linked[at].shape[1], 1) for at in self.free)
        pairs = zip(self.free, shapes, strict=True)
        return np.concatenate([np.broadcast_to(self.linked[at], s) for at, s in pairs], axis=1)

    def with_linked(self, changes: Mapping[int, Array]) -> Self:
        linked = list(self.linked)
        for at, values in changes.items():
            linked[at] = values
        return replace(self, linked=linked)

    def at(self, levels: Array) -> ArrayFamily:
        *linked, eta = self._filled(levels)
        values = (
            each.parameter(at[:, 0]) for each, at in zip(self.parameters, linked, strict=True)
        )
        return self.family.at(eta, *values, *self.known)

    def log_likelihood(self, levels: Array) -> Array:
        return self.at(levels).log_likelihood(self.response)

    def gradient(self, levels: Array) -> Array:
        by_eta, *by_parameters = self.at(levels).gradient(self.response)
        gradient = np.empty_like(levels)
        for at, span in self.spans.items():
            if at == ETA:
                gradient[:, span] = by_eta.reshape(len(levels), -1, levels.shape[2])
            else:
                slope = LINKS[self.parameters[at].link].slope(levels[:, span])
                gradient[:, span] = by_parameters[at][:, None] * slope
        return gradient

    def newton(self, levels: Array) -> tuple[Array, Array]:
        """The gradient, and the size of each channel's own curvature."""
        gradient = self.gradient(levels)
        if self.family in (Logistic, Softmax):  # p (1 - p), without a pass for each class
            size = abs(gradient)
            return gradient, size * (1 - size)
        curvature = np.empty_like(levels)
        for channel, step in enumerate(1e-5 * self.units):
            moved = levels.copy()
            moved[:, channel] += step
            curvature[:, channel] = abs(gradient - self.gradient(moved))[:, channel] / step
        return gradient, curvature

    def _filled(self, levels: Array) -> list[Array]:
        linked = list(self.linked)
        for at, span in self.spans.items():
            linked[at] = levels[:, span]
        if ETA not in self.free:
            linked[ETA] = np.broadcast_to(linked[ETA], (*linked[ETA].shape[:2], levels.shape[2]))
        return linked


def identified(levels: Array, family: type[ArrayFamily], axis: int) -> Array:
    """A softmax ignores what all its channels share, so that is no doubt, and is taken out."""
    return levels - levels.mean(axis=axis, keepdims=True) if family is Softmax else levels
