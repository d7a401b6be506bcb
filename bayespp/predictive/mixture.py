"""A few rows' numeric predictive: the mixture, over draws, of each draw's distribution."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logsumexp, ndtr

from bayespp.predictive.averages import average, average_and_error
from bayespp.predictive.block import Block
from bayespp.predictive.distribution import Distribution, Support
from bayespp.predictive.expectation import FAR_LEVELS, Functions, expectations
from bayespp.predictive.response import Response
from bayespp.predictive.roots import least_count, newton
from bayespp.support import Array


@dataclass(frozen=True)
class Mixture(Block):
    """Arguments and results have one value per row, unless they say otherwise."""

    components: Distribution
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.means)

    @property
    def support(self) -> Support:
        return self.components.support

    @property
    def has_atoms(self) -> bool:
        """Whether single outcomes have probability."""
        return self.support.discrete or bool(self.support.atoms)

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

    def log_likelihood(self, response: Response) -> Array:
        return self.components.log_likelihood(response)

    def logpdf(self, y: Array) -> Array:
        return self.log_score(Response(y, np.ones(len(y))))

    def log_score(self, response: Response) -> Array:
        outside = (response.value < self.support.low) | (response.value > self.support.high)
        return np.where(outside, -np.inf, self.log_average_exp(self.log_likelihood(response)))

    def log_average_exp(self, logs: Array) -> Array:
        weights = 1 / logs.shape[1] if self.weights is None else self.weights
        return logsumexp(logs, axis=1, b=weights) if len(logs) else np.empty(0)

    def lower_partial_moment(self, y: Array) -> Array:
        """E max(y - Y, 0)."""
        return self.average(self.components.lower_partial_moment(y[:, None]))

    def quantile(self, level: float | Array) -> Array:
        levels = np.broadcast_to(level, len(self))
        start, scale = self._first_guess(levels)
        if self.support.discrete:
            return least_count(lambda k, rows: self.take(rows).cdf(k) >= levels[rows], start)
        for atom in self.support.atoms:  # a level within an atom's jump needs no search
            at = np.full(len(self), atom)
            within = (self.cdf(np.nextafter(at, -np.inf)) < levels) & (levels <= self.cdf(at))
            if within.any():
                rest = np.flatnonzero(~within)
                at[rest] = self.take(rest).quantile(levels[rest])
                return at
        if self.support.low < 0:
            return newton(lambda y, rows: self.take(rows)._excess(y, levels[rows]), start, scale)

        def excess_of_log(log_y: Array, rows: Array) -> tuple[Array, Array]:
            value, slope = self.take(rows)._excess(np.exp(log_y), levels[rows])
            return value, slope * np.exp(log_y)

        logs = newton(excess_of_log, np.log(start), np.minimum(scale / start, 1))
        return np.minimum(np.exp(logs), self.support.high)

    def quantile_error(self, level: Array, at: Array) -> Array:
        """The Monte Carlo standard error of the quantile `at`."""
        cdf, error = average_and_error(self.components.cdf(at[:, None]), self.weights)
        if not self.support.discrete:
            return np.where(np.isin(at, self.support.atoms), 0, error / self._density(at))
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
        if not self.support.discrete:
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

    def expectations(self, functions: Functions) -> Array:
        """Each function's mean under each draw, (rows, functions, draws)."""
        few = self.components.apply(
            lambda values: values[:, None, :: max(values.shape[1] // 16, 1)]
        )
        far = few.quantile(FAR_LEVELS[:, None])
        far = np.where(FAR_LEVELS < 0.5, far.min(axis=2), far.max(axis=2))
        return expectations(functions, self.components, self.quadrature(), far)

    def _density(self, y: Array) -> Array:
        return self.average(np.exp(self.components.logpdf(y[:, None])))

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
        usable = np.isfinite(widened) & (widened > self.support.low) & (widened < self.support.high)
        usable &= abs(widened - quantile) < 10 * (high - low)
        # A typical component's quantiles may all be one atom, which gives no start and no scale.
        start = np.where(np.isin(quantile, self.support.atoms), self.mean, quantile)
        scale = np.where(high > low, (high - low) / 2, np.sqrt(self.variance))
        return np.where(usable, widened, start), scale


@cache
def _levels(count: int) -> tuple[Array, Array]:
    """Levels (1, count) and their masses, ordered so that any run of them is evenly spread."""
    golden = (np.sqrt(5) - 1) / 2
    ranks = np.argsort(np.argsort(np.arange(count) * golden % 1))
    even = (ranks + 0.5) / count
    stretch = 2  # of the log odds; at 4,000 draws the outermost levels are 1e-8
    levels = expit(stretch * np.log(even / (1 - even)))
    return levels[None], levels * (1 - levels) / (even * (1 - even))
