"""A numeric predictive known only by simulated outcomes: a mixture of point masses."""

from dataclasses import dataclass

import numpy as np

from bayespp.errors import NoDrawsError
from bayespp.predictive.averages import average_and_error
from bayespp.predictive.distribution import Distribution
from bayespp.predictive.expectation import Functions
from bayespp.predictive.mixture import Mixture
from bayespp.support import Array


@dataclass(frozen=True)
class PointMasses(Distribution):
    outcome: Array

    def mean(self) -> Array:
        return self.outcome

    def variance(self) -> Array:
        return np.zeros_like(self.outcome)

    def logpdf(self, y: Array) -> Array:
        """The mass where all outcomes are whole; otherwise a kernel of Silverman's width."""
        spread = self.outcome.std(axis=1, keepdims=True)
        quartiles = np.diff(np.quantile(self.outcome, [0.25, 0.75], axis=1), axis=0).T / 1.34
        width = 0.9 * np.where(quartiles > 0, np.minimum(spread, quartiles), spread)
        width *= self.outcome.shape[1] ** -0.2
        kernel = -0.5 * ((y - self.outcome) / width) ** 2 - np.log(width * np.sqrt(2 * np.pi))
        whole = (self.outcome % 1 == 0).all(axis=1, keepdims=True)
        return np.where(whole, np.log((y == self.outcome).astype(float)), kernel)

    def cdf(self, y: Array) -> Array:
        return (self.outcome <= y).astype(float)

    def quantile(self, level: Array) -> Array:
        return self.outcome

    def lower_partial_moment(self, y: Array) -> Array:
        return np.maximum(y - self.outcome, 0)

    def log_mgf(self, t: float) -> Array:
        return t * self.outcome


class Sample(Mixture):
    @property
    def has_atoms(self) -> bool:
        return True

    def quantile(self, level: float | Array) -> Array:
        outcomes, weights = self.quadrature()
        order = np.argsort(outcomes, axis=1)
        cumulative = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
        short = (cumulative[:, :-1] < np.reshape(level, (-1, 1)) - 1e-12).sum(axis=1)
        rows = np.arange(len(self))
        return outcomes[rows, order[rows, short]]

    def quantile_error(self, level: Array, at: Array) -> Array:
        _, error = average_and_error(self.components.cdf(at[:, None]), self.weights)
        return (self.quantile(level + 2 * error) - self.quantile(level - 2 * error)) / 4

    def expectations(self, functions: Functions) -> Array:
        raise NoDrawsError("One simulated outcome per draw does not give that draw's risks.")

    def quadrature(self) -> tuple[Array, Array]:
        even = np.full(self.means.shape, 1 / self.means.shape[1])
        return self.means, even if self.weights is None else self.weights
