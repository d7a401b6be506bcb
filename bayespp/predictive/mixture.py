"""A few rows' numeric predictive: the mixture, over draws, of each draw's distribution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logsumexp, ndtr

from bayespp.predictive.averages import average, average_and_error
from bayespp.predictive.block import Block
from bayespp.predictive.distribution import Distribution, Support
from bayespp.predictive.expectation import FAR_LEVELS, Functions, expectations
from bayespp.predictive.response import Response
from bayespp.predictive.roots import least_count, newton
from bayespp.support import Array

type OfComponents = Callable[[Distribution], Array]  # a value for each row and component


class Point(NamedTuple):
    """The mixture at one outcome for each row."""

    cdf: Array
    mass: Array  # the density or, at an atom, the probability
    error: Array  # the CDF's Monte Carlo error
    doubt: Array  # how far a shortcut may have moved a jump's ends; NaN if it is not good enough
    slack: Array  # the error in the CDF that a search may leave


@dataclass(frozen=True)
class Mixture(Block):
    """Arguments and results have one value per row, unless they say otherwise."""

    components: Distribution
    weights: Array | None = None

    def __len__(self) -> int:
        return self._shape[0]

    @property
    def support(self) -> Support:
        return self.components.support

    @property
    def has_atoms(self) -> bool:
        """Whether single outcomes have probability."""
        return self.support.discrete or bool(self.support.atoms)

    @property
    def draw_count(self) -> int:
        return self._shape[1]

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        if self.weights is not None:
            return self.weights.shape
        parts = self.components
        return np.broadcast(*(getattr(parts, each.name) for each in fields(parts))).shape

    @cached_property
    def means(self) -> Array:
        """Each draw's mean, (rows, draws)."""
        return self.components.mean()

    @cached_property
    def mean(self) -> Array:
        return self.expectation(lambda parts: parts.mean())

    @cached_property
    def variance(self) -> Array:
        mean = self.mean[:, None]
        return self.expectation(lambda parts: np.square(parts.mean() - mean) + parts.variance())

    def expectation(self, of: OfComponents) -> Array:
        """The average over the components. Results go through this or `estimate`, to be checked."""
        return self.average(of(self.components))

    def estimate(self, of: OfComponents) -> tuple[Array, Array]:
        """The same, with its Monte Carlo error."""
        return self.average_and_error(of(self.components))

    def average_and_error(self, values: Array) -> tuple[Array, Array]:
        return average_and_error(values, self.weights)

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
        return self.expectation(lambda parts: parts.cdf(y[:, None]))

    def log_likelihood(self, response: Response) -> Array:
        return self.components.log_likelihood(response)

    def logpdf(self, y: Array) -> Array:
        return self.log_score(Response(y, np.ones(len(y))))

    def log_far_density(self, y: Array) -> Array:
        """For judging whether a tail falls fast enough."""
        return self.logpdf(y)

    def log_score(self, response: Response) -> Array:
        outside = (response.value < self.support.low) | (response.value > self.support.high)
        return np.where(outside, -np.inf, self.log_average_exp(self.log_likelihood(response)))

    def log_average_exp(self, logs: Array) -> Array:
        weights = 1 / logs.shape[1] if self.weights is None else self.weights
        return logsumexp(logs, axis=1, b=weights) if len(logs) else np.empty(0)

    def quantiles(self, levels: Sequence[float]) -> Array:
        """(levels, rows)."""
        return np.array([self.quantile(level) for level in levels])

    def quantile(self, level: float | Array) -> Array:
        return self.quantile_and_error(level)[0]

    def rough_quantile(self, level: float) -> Array:
        """Good enough to set a scale."""
        return self._first_guess(np.full(len(self), level))[0]

    def quantile_and_error(self, level: float | Array) -> tuple[Array, Array]:
        """The quantile, and its Monte Carlo standard error."""
        levels = level + np.zeros(len(self))
        if not self.support.atoms:
            return self._searched(levels)
        at, error = np.full(len(self), np.nan), np.zeros(len(self))
        is_between = np.ones(len(self), bool)
        for atom in self.support.atoms:  # a level within an atom's jump needs no search
            cdf, mass, _, doubt, _ = self._point(np.full(len(self), atom))
            is_clear = _is_clear(levels, cdf, mass, doubt)
            within = (cdf - mass < levels) & (levels <= cdf)
            at[within & is_clear] = atom
            is_between &= is_clear & ~within
        if len(rest := np.flatnonzero(is_between)):
            at[rest], error[rest] = self.take(rest)._searched(levels[rest])
        return at, error

    def _searched(self, levels: Array) -> tuple[Array, Array]:
        start, scale = self._first_guess(levels)
        last = np.full((len(Point._fields), len(self)), np.nan)
        tails = np.minimum(levels, 1 - levels)

        def excess(y: Array, rows: Array) -> tuple[Array, Array, Array]:
            last[:, rows] = point = self.take(rows)._point(y)
            return point.cdf - levels[rows], point.mass, np.sqrt(point.slack * tails[rows])

        def excess_of_log(log_y: Array, rows: Array) -> tuple[Array, Array, Array]:
            value, slope, small = excess(y := np.exp(log_y), rows)
            return value, slope * y, small

        if self.support.discrete:
            at = least_count(lambda k, rows: excess(k, rows)[:2], start)
            cdf, mass, error, doubt, _ = last
            # One count more or less is nothing beside a large error.
            is_clear = _is_clear(levels, cdf, mass, doubt) | (5 * (mass + doubt) < error) & (
                doubt > 0
            )
            return np.where(is_clear, at, np.nan), _count_error(levels, cdf, mass, error)
        if self.support.low < 0:
            at = newton(excess, start, scale)
        else:
            logs = newton(excess_of_log, np.log(start), np.minimum(scale / start, 1))
            at = np.minimum(np.exp(logs), self.support.high)
        _, mass, error, doubt, _ = last
        return np.where(np.isnan(doubt), np.nan, at), error / mass

    def outcomes(self, levels: Array) -> Array:
        """Each draw's own quantile at `levels`, (rows, draws)."""
        shape = self.means.shape
        values = np.broadcast_to(self.components.quantile(levels), shape)
        if not self.support.discrete:
            return values
        flat = self.components.apply(lambda a: np.broadcast_to(a, shape).reshape(-1, 1))
        wanted = np.broadcast_to(levels, shape).ravel()

        def excess(k: Array, at: Array) -> tuple[Array, Array]:
            own = flat.take(at)
            return own.cdf(k[:, None])[:, 0] - wanted[at], own.density(k[:, None])[:, 0]

        return least_count(excess, values.ravel()).reshape(shape)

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

    def _point(self, y: Array) -> Point:
        cdf, error = self.estimate(lambda parts: parts.cdf(y[:, None]))
        mass = self.average(self.components.density(y[:, None]))
        return Point(cdf, mass, error, *np.zeros((2, len(y))))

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


def _is_clear(levels: Array, cdf: Array, mass: Array, doubt: Array) -> Array:
    """Whether the level is surely within a jump of the CDF, or surely outside."""
    return np.minimum(abs(cdf - levels), abs(cdf - mass - levels)) >= doubt


def _count_error(levels: Array, cdf: Array, mass: Array, error: Array) -> Array:
    """A count moves by whole steps, when noise carries the CDF across the level."""
    steps = np.maximum(mass, 1e-300)
    up, down = ndtr((levels - cdf) / error), ndtr((cdf - steps - levels) / error)
    return np.fmax(
        np.maximum(np.sqrt(up + down - (up - down) ** 2), (error > steps) * error / steps), 0
    )


@cache
def _levels(count: int) -> tuple[Array, Array]:
    """Levels (1, count) and their masses, ordered so that any run of them is evenly spread."""
    golden = (np.sqrt(5) - 1) / 2
    ranks = np.argsort(np.argsort(np.arange(count) * golden % 1))
    even = (ranks + 0.5) / count
    stretch = 2  # of the log odds; at 4,000 draws the outermost levels are 1e-8
    levels = expit(stretch * np.log(even / (1 - even)))
    return levels[None], levels * (1 - levels) / (even * (1 - even))
