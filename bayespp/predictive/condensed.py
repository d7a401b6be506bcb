"""A mixture of a few nodes in place of thousands of draws, which says when it is not good enough.

Every result is worked out by two rules, one finer than the other. Where they differ by more than
a small part of the Monte Carlo error, the result is NaN, and the row goes on to a finer pair.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from bayespp.errors import NoDrawsError
from bayespp.predictive.averages import BATCHES
from bayespp.predictive.cloud import Order, Rules
from bayespp.predictive.distribution import Distribution
from bayespp.predictive.integrals import Panels
from bayespp.predictive.mixture import Mixture, OfComponents, Point
from bayespp.support import Array

AGREEMENT = 0.15  # between two rules, in Monte Carlo errors. The finer is far closer than that
SPREAD_AGREEMENT = 0.3  # between their variances, as a share
SLOPE_ALLOWANCE = 2  # the factor by which their densities may differ more
SLACK = 0.02  # of a search, in Monte Carlo errors
SEEDS = 2 * BATCHES
ROUNDING = 1e-13  # of a result
ROUNDING_GROWTH = 300  # from the moments to a result, in its Monte Carlo errors


@dataclass(frozen=True, kw_only=True)
class Condensed(Mixture):
    """Its last axis is of nodes, so it cannot say what any one draw would do. See `Rules`."""

    weights: Array
    doubts: Array
    loadings: Array
    shares: Array
    order: Order  # of the fine rule
    rounding: float  # the relative error of the moments

    def take(self, rows: Array) -> Self:
        if len(rows) == len(self):
            return self
        own = {name: getattr(self, name)[rows] for name in Rules._fields[1:]}
        return type(self)(
            self.components.take(rows), order=self.order, rounding=self.rounding, **own
        )

    def average(self, values: Array) -> Array:
        return np.vecdot(values, self.weights)

    def estimate(self, of: OfComponents) -> tuple[Array, Array]:
        mean, error = self.average_and_error(values := of(self.components))
        # Where the values vary steeply, two means can agree by chance. Two variances then do not.
        squares = np.square(values - mean[:, None])
        allowed = SPREAD_AGREEMENT * self.average(squares) + (ROUNDING * mean) ** 2
        is_sound = self.is_sound(values, mean, error) & (self.doubt(squares) <= allowed)
        return np.where(is_sound, mean, np.nan), error

    def expectation(self, of: OfComponents) -> Array:
        return self.estimate(of)[0]

    def average_and_error(self, values: Array) -> tuple[Array, Array]:
        """The part of `values` that follows the scores errs as their means do, batch by batch.

        The rest is taken to have as many effective draws as the last score.
        """
        mean = self.average(values)
        deviations = values - mean[:, None]
        slopes = np.vecdot(self.loadings, deviations[:, None])
        rest = np.maximum(self.average(deviations * deviations) - np.vecdot(slopes, slopes), 0)
        shares, last = np.vecmat(slopes, self.shares), self.shares[:, -1]
        return mean, np.sqrt(np.vecdot(shares, shares) + rest * np.vecdot(last, last))

    def reseeded(self, values: Array) -> Array:
        """How other seeds might move the averages of (rows, any, nodes), as (rows, any, seeds)."""
        deviations = values - np.vecdot(values, self.weights[:, None])[..., None]
        return deviations @ self.loadings.mT @ (self.shares @ _normals(self.shares.shape[2]))

    def panels(self) -> Panels:
        typical, _, widening = self._typical
        return Panels.of(self.components, typical, widening)

    def doubt(self, values: Array) -> Array:
        """How far the two rules differ."""
        return abs(np.vecdot(values, self.doubts))

    def is_sound(self, values: Array, mean: Array, error: Array) -> Array:
        return self.doubt(values) - AGREEMENT * error <= ROUNDING * abs(mean)

    def quantiles(self, levels: Sequence[float]) -> Array:
        """In one search, since its steps are too small to outweigh Python's own work."""
        copies = self.take(np.arange(len(self) * len(levels)) % len(self))
        return copies.quantile(np.array(levels).repeat(len(self))).reshape(len(levels), -1)

    def log_far_density(self, y: Array) -> Array:
        """The farthest draws lie beyond the nodes, so the tail is taken to fall half as fast."""
        return self.components.logpdf(y[:, None]).max(axis=1) / 2

    def outcomes(self, levels: Array) -> Array:
        raise NoDrawsError("A condensed mixture has no draws.")

    def _point(self, y: Array) -> Point:
        below, masses = self.components.cdf(y[:, None]), self.components.density(y[:, None])
        (cdf, error), (mass, mass_error) = map(self.average_and_error, (below, masses))
        # Where the rules' CDFs happen to cross, their slopes still differ.
        is_sound = self.is_sound(below, cdf, error)
        is_sound &= self.is_sound(masses, mass, SLOPE_ALLOWANCE * mass_error)
        doubt = ROUNDING_GROWTH * self.rounding * error
        if self.has_atoms:
            doubt += self.doubt(below) + self.doubt(masses)
        return Point(cdf, mass, error, np.where(is_sound, doubt, np.nan), SLACK * error)

    def _first_guess(self, level: Array) -> tuple[Array, Array]:
        """A typical component's quantile, at a level that allows for the spread between them."""
        typical, variance, widening = self._typical
        start = typical.quantile(ndtr((ndtri(level) * widening).clip(-7, 7))[:, None])[:, 0]
        if self.support.atoms:
            start = np.where(np.isin(start, self.support.atoms), typical.mean()[:, 0], start)
        return start, np.sqrt(variance)

    @cached_property
    def _typical(self) -> tuple[Distribution, Array, Array]:
        def centre(values: Array) -> Array:
            is_known = values.shape[1] == 1
            return values if is_known else self.average(values)[:, None]

        typical = self.components.apply(centre)
        means, within = self.means, typical.variance()[:, 0]
        between = abs(self.average(np.square(means - self.average(means)[:, None])))
        return typical, within + between, np.sqrt(1 + between / (within + 1e-300))


@cache
def _normals(count: int) -> Array:
    """(count, SEEDS), with no mean or correlation, and a variance of one."""
    half = np.linalg.qr(np.random.default_rng(0).standard_normal((SEEDS // 2, count)))[0].T
    return np.hstack([half, -half]) * np.sqrt(SEEDS / 2)
