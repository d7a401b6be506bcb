"""A numeric predictive known only by simulated outcomes: a mixture of point masses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from bayespp.errors import NoDrawsError
from bayespp.predictive.averages import average_and_error
from bayespp.predictive.distribution import Distribution
from bayespp.predictive.expectation import Functions
from bayespp.predictive.mixture import Mixture
from bayespp.support import Array

NORMAL_SCORES = ndtri(np.arange(0.5, 64) / 64)
FEWEST_DRAWS = 20  # a smaller sample is taken for the whole distribution
FEWEST_TIES = 10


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
        return self._quantiles(np.reshape(level, (-1, 1)))[:, 0]

    def rough_quantile(self, level: float) -> Array:
        return self.quantile(level)

    def quantile_and_error(self, level: float | Array) -> tuple[Array, Array]:
        """The error is the quantile's spread, as noise in the CDF on either side moves it."""
        at, level = self.quantile(level), level + np.zeros(len(self))
        beyond = [self.means < at[:, None], self.means > at[:, None]]
        _, (below, above) = average_and_error(np.array(beyond, float), self.weights)
        noise = NORMAL_SCORES * np.where(NORMAL_SCORES < 0, below[:, None], above[:, None])
        error = (self._quantiles(level[:, None] + noise) - at[:, None]).std(axis=1)
        # A level may lie beyond the sample, unless many draws share its last outcome.
        count, lone = self.means.shape[1], (self.means == at[:, None]).sum(axis=1) < FEWEST_TIES
        is_beyond = (np.minimum(level, 1 - level) < 1 / count) & lone & (count >= FEWEST_DRAWS)
        return at, np.where(is_beyond, np.inf, error)

    def _quantiles(self, levels: Array) -> Array:
        """At `levels` (rows or 1, any)."""
        outcomes, cumulative = self._in_order
        wanted = np.broadcast_to(levels - 1e-12, (len(self), levels.shape[1]))
        short = np.empty(wanted.shape, int)
        for row, reached in enumerate(cumulative[:, :-1]):
            short[row] = reached.searchsorted(wanted[row])
        return np.take_along_axis(outcomes, short, axis=1)

    @cached_property
    def _in_order(self) -> tuple[Array, Array]:
        """The outcomes, and the probability up to each."""
        order = np.argsort(self.means, axis=1)
        outcomes, weights = (np.take_along_axis(a, order, axis=1) for a in self.quadrature())
        return outcomes, weights.cumsum(axis=1)

    def expectations(self, functions: Functions) -> Array:
        raise NoDrawsError("One simulated outcome per draw does not give that draw's risks.")

    def quadrature(self) -> tuple[Array, Array]:
        even = np.full(self.means.shape, 1 / self.means.shape[1])
        return self.means, even if self.weights is None else self.weights
