"""A regression's log posterior over plain arrays, for many points theta (size, draws) at once.

theta is the free coefficients w, then the log of each learned scale s. Up to a constant it is
log likelihood(w) - sum((w - mean)**2 * precision) / 2 - sum(pool size * log s) + scalar priors.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayespp.models.regression.samplers.likelihood import Likelihood
from bayespp.support import Array

STEP = 1e-4


@dataclass(frozen=True)
class LogPosterior:
    """Each free coefficient has a normal prior, whose scale is fixed or shared with its pool."""

    likelihood: Likelihood
    fixed: Array  # every coefficient's value, where it is not free
    free: Array  # the positions of the free ones
    mean: Array
    precision: Array  # of fixed-scale normal priors; zero elsewhere
    pools: Array  # (free, scales): 1 where a coefficient has that learned scale
    signs: Array  # 1 or -1 where the prior is cut at zero, which the transport sees to; else 0
    scalar_priors: Mapping[int, Callable[[Array], Array]]  # log densities of parameters and scales
    start: Array
    noise: int | None = None  # where in theta the family's noise parameter is, if it is free
    is_noise_orthogonal: bool = False  # to the weights, so that it only scales their posterior

    @property
    def size(self) -> int:
        return len(self.start)

    @cached_property
    def pool_sizes(self) -> Array:
        return self.pools.sum(axis=0)

    def coefficients(self, theta: Array) -> Array:
        values = np.repeat(self.fixed[:, None], theta.shape[1], axis=1)
        values[self.free] = theta[: len(self.free)]
        return values

    def prior_precisions(self, theta: Array) -> Array:
        return self.precision[:, None] + self.pools @ np.exp(-2 * theta[len(self.free) :])

    def log_density(self, theta: Array) -> Array:
        return self._log_prior(theta) + self.likelihood(self.coefficients(theta))

    def with_gradient(self, theta: Array, value: bool = True) -> tuple[Array, Array]:
        total, by_coefficient = self.likelihood.with_gradient(self.coefficients(theta), value)
        gradient = self.prior_gradient(theta)
        gradient[: len(self.free)] += by_coefficient[self.free]
        return total + self._log_prior(theta) if value else total, gradient

    def prior_gradient(self, theta: Array) -> Array:
        offsets = theta[: len(self.free)] - self.mean[:, None]
        pulls = self.prior_precisions(theta) * offsets
        by_scale = self.pools.T @ (pulls * offsets) - self.pool_sizes[:, None]
        gradient = np.concatenate([-pulls, by_scale])
        for position, prior in self.scalar_priors.items():
            at = theta[position]
            rise = prior(at + STEP) - prior(at - STEP)
            gradient[position] += rise / (2 * STEP)
        return gradient

    def scalar_curvatures(self, theta: Array) -> Array:
        """Minus the second derivative of the scalar priors, at one theta."""
        curvatures = np.zeros(self.size)
        for position, prior in self.scalar_priors.items():
            around = prior(theta[position] + np.array([-0.01, 0, 0.01]))
            curvatures[position] = max(-np.diff(around, 2)[0] / 0.01**2, 0)
        return curvatures

    def _log_prior(self, theta: Array) -> Array:
        offsets = theta[: len(self.free)] - self.mean[:, None]
        total = -0.5 * np.einsum("is,is,is->s", self.prior_precisions(theta), offsets, offsets)
        total -= self.pool_sizes @ theta[len(self.free) :]
        return total + sum(prior(theta[at]) for at, prior in self.scalar_priors.items())
