"""Weights that keep one sign: a normal stand-in for their posterior, and a map from it to them.

Expectation propagation (Minka, arXiv:1301.2294) replaces each wall at zero by the normal factor, or
site, that gives its weight the same mean and variance. The transport then works as ever, on values
u of either sign. Last, each u is bent into its weight by the quantile map from the normal with its
site to the truncated normal without it. That is exact for independent weights, and changes nothing
far from the wall.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtri_exp

from bayespp.support import Array

DAMPING = 0.6  # sites move together, so full steps would overshoot
FAR = 50  # deviations beyond the wall, from where a truncated normal's moments need their series
CLEAR = 9  # deviations short of the wall, from where the map would add nothing but rounding


@dataclass(frozen=True)
class Sites:
    """A factor exp(pull * w - precision * w**2 / 2) for each latent value; 1 if it has no sign."""

    signs: Array
    precision: Array
    pull: Array

    def take(self, at: Array) -> Self:
        return type(self)(self.signs[at], self.precision[at], self.pull[at])

    def log_density(self, values: Array) -> float:
        return float(values @ (self.pull - self.precision * values / 2))

    def gradient(self, values: Array) -> Array:
        return self.pull - self.precision * values

    def without(self, at: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        """These normals less their sites: the deviation, and how many of it the wall lies ahead."""
        sd = np.maximum(1 / variance - self.precision[at], 1e-12 / variance) ** -0.5
        return sd, self.signs[at] * (self.pull[at] - mean / variance) * sd

    def matched(self, mean: Array, variance: Array) -> Self:
        """Moved toward the sites that suit these marginals of the latent values."""
        at = np.flatnonzero(self.signs)
        sd, wall = self.without(at, mean[at], variance[at])
        hazard = np.sqrt(2 / np.pi) / erfcx(wall / np.sqrt(2))
        small = np.maximum(wall, FAR) ** -2
        excess = np.where(wall < FAR, hazard - wall, (1 - 2 * small) * np.sqrt(small))
        shrunk = np.where(wall < FAR, 1 - hazard * excess, (1 - 6 * small) * small)
        precision, pull = self.precision.copy(), self.pull.copy()
        precision[at] += DAMPING * ((1 / shrunk - 1) / sd**2 - precision[at])
        pull[at] += DAMPING * (self.signs[at] * (excess / shrunk + wall) / sd - pull[at])
        return type(self)(self.signs, precision, pull)


class Bend:
    """The map of the dense values, as offsets from their `mean`. Those with no sign follow."""

    def __init__(
        self, sites: Sites, mean: Array, covariance: Array, prior: Array, loads: tuple[Array, Array]
    ) -> None:
        self.at = at = np.flatnonzero(sites.signs)
        among = covariance[np.ix_(at, at)]
        sizes = np.sqrt(np.diag(among))
        precision = np.linalg.inv(among / sizes / sizes[:, None]) / sizes / sizes[:, None]
        self.follow = covariance[:, at] @ precision
        # Bending over a weight's whole spread would break up the sums that the data fix. Bending
        # only over its spread given the others would make the wall steep. This is between.
        width = np.sqrt(sizes / np.sqrt(np.diag(precision)))
        sd, wall = sites.without(at, mean[at], width**2)
        self.mean, self.wall = mean[at, None], wall[:, None]
        self.width, self.sd = ((sites.signs[at] * each)[:, None] for each in (width, sd))
        self.log_cut, self.log_kept = log_ndtr(self.wall), log_ndtr(-self.wall)
        self.prior_share = np.minimum(prior[at] * width**2, 1)[:, None]
        self.prior_loads, self.noise_loads = (each[at] for each in loads)


class Bent:
    """The map at some points, after the hyperparameters move by `moved`, which rescales it."""

    def __init__(self, bend: Bend, moved: Array, offset: Array) -> None:
        self.bend, self.u = bend, bend.mean + offset[bend.at]
        prior = bend.prior_share * np.exp(-2 * bend.prior_loads @ moved)
        total = prior + (1 - bend.prior_share) * np.exp(-2 * bend.noise_loads @ moved)
        self.share, self.scale = prior / total, total**-0.5
        self.x = x = (self.u / self.scale - bend.mean) / bend.width
        # y has the same rank beyond the wall as x on the whole line. The smaller tail is accurate.
        above = log_ndtr(-x) + bend.log_kept
        below = np.logaddexp(bend.log_cut, log_ndtr(x) + bend.log_kept)
        y = np.copysign(ndtri_exp(np.minimum(above, below)), below - above)
        self.y = y = np.where(bend.wall < np.minimum(x, 0) - CLEAR, x, y)
        self.log_slope = (y - x) * (y + x) / 2 + bend.log_kept
        self.weights = self.scale * bend.sd * np.maximum(y - bend.wall, 0)
        self.offset = offset + bend.follow @ (self.weights - self.u)
        self.log_jacobian = self.log_slope.sum(axis=0)

    def back(self, by_offset: Array) -> tuple[Array, Array]:
        """The gradients by the unbent offsets and by `moved`, with those of the log Jacobian."""
        bend, slope = self.bend, np.exp(self.log_slope)
        by_weights = bend.follow.T @ by_offset
        by_u = (by_weights * bend.sd * slope + (self.y * slope - self.x) / self.scale) / bend.width
        by_unbent = by_offset.copy()
        by_unbent[bend.at] += by_u - by_weights
        by_log_scale = by_weights * self.weights - by_u * self.u
        by_prior = self.share * by_log_scale
        by_moved = bend.prior_loads.T @ by_prior + bend.noise_loads.T @ (by_log_scale - by_prior)
        return by_unbent, by_moved
