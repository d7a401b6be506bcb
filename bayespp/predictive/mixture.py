"""A few rows' numeric predictive: the mixture, over draws, of each draw's distribution."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logsumexp, ndtr

from bayespp.predictive.averages import average, average_and_error
from bayespp.predictive.distribution import Distribution
from bayespp.predictive.roots import least_count, newton
from bayespp.support.arrays import Array


@dataclass(frozen=True)
class Mixture:
    """Arguments and results have one value per row, unless they say otherwise."""

    components: Distribution
    weights: Array | None = None  # (rows, draws), summing to one over the draws

    def __len__(self) -> int:
        return len(self.means)

    @property
    def has_atoms(self) -> bool:
        """Whether single outcomes have probability."""
        return self.components.discrete

    @cached_property
    def means(self) -> Array:
        """Each draw's mean, (rows, draws)."""
        return self.components.mean()

    @cached_property
    def mean(self) -> Array:
        return self.average(self.means)

    @cached_property
    def variance(self) -> Array:
        between = self.average(np.square(self.means - self.mean[:, None]))
        return between + self.average(self.components.variance())

    def average(self, values: Array) -> Array:
        return average(values, self.weights)

    def weighted(self, weights: Array) -> Self:
        return replace(self, weights=weights)

    def take(self, rows: Array) -> Self:
        if len(rows) == len(self):
            return self
        weights = None if self.weights is None else self.weights[rows]
        return type(self)(self.components.take(rows), weights)

    def cdf(self, y: Array) -> Array:
        return self.average(self.components.cdf(y[:, None]))

    def log_likelihood(self, observed: Array) -> Array:
        """log p(observed | draw), (rows, draws)."""
        return self.components.logpdf(observed[:, None])

    def logpdf(self, y: Array) -> Array:
        logs = np.where(y[:, None] < self.components.lowest, -np.inf, self.log_likelihood(y))
        return self.log_average_exp(logs)

    def log_average_exp(self, logs: Array) -> Array:
        weights = 1 / logs.shape[1] if self.weights is None else self.weights
        return logsumexp(logs, axis=1, b=weights) if len(logs) else np.empty(0)

    def lower_partial_moment(self, y: Array) -> Array:
        """E max(y - Y, 0)."""
        return self.average(self.components.lower_partial_moment(y[:, None]))

    def quantile(self, level: float | Array) -> Array:
        levels = np.broadcast_to(level, len(self))
        start, scale = self._first_guess(levels)
        if self.components.discrete:
            return least_count(lambda k, rows: self.take(rows).cdf(k) >= levels[rows], start)
        if self.components.lowest < 0:
            return newton(lambda y, rows: self.take(rows)._excess(y, levels[rows]), start, scale)

        def excess_of_log(log_y: Array, rows: Array) -> tuple[Array, Array]:
            value, slope = self.take(rows)._excess(np.exp(log_y), levels[rows])
            return value, slope * np.exp(log_y)

        return np.exp(newton(excess_of_log, np.log(start), np.minimum(scale / start, 1)))

    def quantile_error(self, level: Array, at: Array) -> Array:
        """The Monte Carlo standard error of the quantile `at`."""
        cdf, error = average_and_error(self.components.cdf(at[:, None]), self.weights)
        if not self.components.discrete:
            return error / self._density(at)
        # A count moves by whole steps, when noise carries the CDF across the level.
        steps = np.maximum(self._density(at), 1e-300)
        up, down = ndtr((level - cdf) / error), ndtr((cdf - steps - level) / error)
        return np.nan_to_num(
            np.maximum(np.sqrt(up + down - (up - down) ** 2), (error > steps) * error / steps)
        )

    def outcomes(self, levels: Array) -> Array:
        """Each draw's own quantile at `levels`, (rows, draws)."""
        shape = self.means.shape
        values = np.broadcast_to(self.components.quantile(levels), shape)
        if not self.components.discrete:
            return values
        flat = self.components.apply(lambda a: np.broadcast_to(a, shape).reshape(-1, 1))
        wanted = np.broadcast_to(levels, shape).ravel()
        return least_count(
            lambda k, at: flat.take(at).cdf(k[:, None])[:, 0] >= wanted[at], values.ravel()
        ).reshape(shape)

    def quadrature(self) -> tuple[Array, Array]:
        """Outcomes and weights, both (rows, draws), that integrate any function of the outcome.

        Each draw gives one quantile, at levels spread evenly in log odds so that the tails are
        resolved. The error is of the order of the posterior's own Monte Carlo error.
        """
        levels, masses = _levels(self.means.shape[1])
        masses = masses * (np.ones((len(self), 1)) if self.weights is None else self.weights)
        return self.outcomes(levels), masses / masses.sum(axis=1, keepdims=True)

    def _density(self, y: Array) -> Array:
        return self.average(np.exp(self.log_likelihood(y)))

    def _excess(self, y: Array, level: Array) -> tuple[Array, Array]:
        return self.cdf(y) - level, self._density(y)

    def _first_guess(self, level: Array) -> tuple[Array, Array]:
        """The quantile of a typical component, widened by the spread between the components."""
        typical = self.components.apply(lambda values: self.average(values)[:, None])
        levels = np.column_stack(np.broadcast_arrays(level, 0.16, 0.84))
        quantile, low, high = typical.quantile(levels).T
        widened = self.mean + (quantile - typical.mean()[:, 0]) * np.sqrt(
            self.variance / typical.variance()[:, 0]
        )
        usable = np.isfinite(widened) & (widened > self.components.lowest)
        usable &= abs(widened - quantile) < 10 * (high - low)
        return np.where(usable, widened, quantile), (high - low) / 2


@cache
def _levels(count: int) -> tuple[Array, Array]:
    """Levels (1, count) and their masses, ordered so that any run of them is evenly spread."""
    golden = (np.sqrt(5) - 1) / 2
    ranks = np.argsort(np.argsort(np.arange(count) * golden % 1))
    even = (ranks + 0.5) / count
    stretch = 2  # of the log odds; at 4,000 draws the outermost levels are 1e-8
    levels = expit(stretch * np.log(even / (1 - even)))
    return levels[None], levels * (1 - levels) / (even * (1 - even))
