"""Proposals for the hyperparameters that reach the shelves of their posterior.

As a scale nears zero, another term can often take over its part. The density then stops falling,
and a long shelf is left, far out in z and off its axes, which neither a Student tail nor a short
walk would find. So each hyperparameter is moved out in turn, the others climb to their best, and
any such place that holds more mass than the tails cover gets proposals of its own.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayespp.models.regression.samplers.preconditioner import Preconditioned
from bayespp.support import Array

DEGREES = 12  # of the Student distribution about each centre
DISTANCES = np.array([3.5, 5, 6.5, 8.5, 11, 14])
CLIMBS = 6
LEAST_MASS, MOST_SHARE = 2e-5, 0.3
GENEROSITY = 4  # proposals, over the mass that they are for


@dataclass(frozen=True)
class Shelves:
    """A mixture over the hyperparameters' z. The first centre is zero."""

    centres: Array  # (hypers, components)
    shares: Array

    @classmethod
    def of(cls, density: Preconditioned) -> Self:
        hypers = density.transport.hypers
        moves = np.kron(np.eye(hypers), np.append(-DISTANCES, DISTANCES))
        centres, heights = _climbed(density, np.hstack([np.zeros((hypers, 1)), moves]))
        widths = np.append(0, np.tile(np.gradient(DISTANCES), 2 * hypers)) / np.sqrt(2 * np.pi)
        masses = widths * np.exp(np.minimum(np.nan_to_num(heights - heights[0], nan=-np.inf), 0))
        is_missed = (masses > LEAST_MASS) & (masses > widths * np.exp(_student(centres)) / 2)
        shares = GENEROSITY * masses[is_missed]
        shares *= MOST_SHARE / max(shares.sum(), MOST_SHARE)
        return cls(
            np.hstack([np.zeros((hypers, 1)), centres[:, is_missed]]),
            np.append(1 - shares.sum(), shares),
        )

    @property
    def exist(self) -> bool:
        return len(self.shares) > 1

    @property
    def are_large(self) -> bool:
        """Whether the map fits so little of the posterior that more may lie beyond the search."""
        return bool(self.shares[1:].sum() > 0.99 * MOST_SHARE)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        own = self.centres[:, rng.choice(len(self.shares), count, p=self.shares)]
        return own + rng.standard_t(DEGREES, own.shape)

    def log_density(self, z: Array) -> Array:
        """Up to a constant."""
        logs = _student(z[:, None] - self.centres[..., None]) + np.log(self.shares)[:, None]
        return np.logaddexp.reduce(logs, axis=0)


def _student(z: Array) -> Array:
    return -(DEGREES + 1) / 2 * np.log1p(z**2 / DEGREES).sum(axis=0)


@np.errstate(all="ignore")
def _climbed(density: Preconditioned, starts: Array) -> tuple[Array, Array]:
    """The best points found, and their log densities, moving only what is zero in `starts`."""
    hypers, count = starts.shape
    best, heights, slopes = starts.copy(), np.full(count, -np.inf), np.zeros_like(starts)
    rates, open_ = np.ones(count), np.arange(count)
    for _ in range(CLIMBS):
        z = np.zeros((density.transport.size, len(open_)))
        z[:hypers] = best[:, open_] + rates[open_] * slopes[:, open_].clip(-3, 3)
        height, gradient = density.with_gradient(z)
        is_better = (height > heights[open_]) & np.isfinite(gradient[:hypers]).all(axis=0)
        rates[open_[~is_better]] /= 3
        at = open_[is_better]
        best[:, at], heights[at] = z[:hypers, is_better], height[is_better]
        slopes[:, at] = gradient[:hypers, is_better] * (starts[:, at] == 0)
        gain = (slopes**2).sum(axis=0)  # about twice what is left to climb
        open_ = np.flatnonzero((gain > 0.2) & (heights + gain > heights[0] + np.log(LEAST_MASS)))
        if not len(open_):
            break
    return best, heights
