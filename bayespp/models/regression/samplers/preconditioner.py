"""A learned map from z to the transport's x, for what a normal approximation misses.

    x = B f + exp(C f) (z + t lean(z)),  f = [1, u, lean(u)],  u = 5 tanh(z[h] / 5)

where lean(z) is sqrt(z**2 + c**2) less its mean. So each coordinate is skewed by t, and its
centre and width follow the hyperparameters h before it.

A standard normal density has the gradient g = -z. Moving z by b + c z + k (z**2 - 1) takes
b + 2 c z + 3 k (z**2 - 1) from the residual g + z, so regressions of that residual give the moves.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayespp.models.regression.samplers.transport import Transport
from bayespp.support import Array, slices, threaded

BEND, MEAN_LEAN, LEAN_CURVATURE = 2.0, 2.2186, 0.196  # c, and lean's terms in 1 and z**2 - 1
MOST_SKEW = 0.75
REACH = 5  # what was learned near zero is not carried beyond this
FITTING_POINTS, POINTS_PER_FEATURE = 128, 16
MOST_ROUNDS = 14
SETTLED = 0.15  # the largest move of any coordinate's centre or log width
STEEPEST = 1e100  # a gradient whose square is still finite
EXACT = 1e-5  # a residual that is only rounding
VALUES_AT_ONCE, FEWEST_AT_ONCE, MOST_AT_ONCE = 2**16, 32, 512  # so that a batch stays in cache


@dataclass(frozen=True)
class Preconditioned:
    """The posterior as a density over z. Coordinates past those of the arrays are x itself."""

    transport: Transport
    centres: Array  # B: (coordinates, features)
    log_widths: Array  # C
    skews: Array  # t: (coordinates, 1)

    @classmethod
    def learn(cls, transport: Transport, rng: np.random.Generator) -> Self:
        """From gradients at standard normal z, until the map stops moving."""
        features = 1 + 2 * transport.hypers
        density = cls(transport, np.zeros((0, features)), np.zeros((0, features)), np.zeros((0, 1)))
        for _ in range(MOST_ROUNDS):
            z = rng.standard_normal(
                (transport.size, max(FITTING_POINTS, POINTS_PER_FEATURE * features))
            )
            density, moved = density.refitted(z, density.gradients(z))
            if moved < SETTLED:
                break
        return density

    @property
    def at_once(self) -> int:
        return min(max(VALUES_AT_ONCE // self.transport.size, FEWEST_AT_ONCE), MOST_AT_ONCE)

    def gradients(self, z: Array) -> Array:
        def of(points: slice) -> Array:
            with np.errstate(all="ignore"):
                return self.with_gradient(z[:, points], value=False)[1]

        return np.hstack(threaded(of, slices(z.shape[1], min(self.at_once, z.shape[1] // 2))))

    def x(self, z: Array) -> Array:
        return _Mapped(self, z).x

    def z(self, x: Array) -> Array:
        z, hypers = x.copy(), min(self.transport.hypers, len(self.skews))
        for own in (*(slice(at, at + 1) for at in range(hypers)), slice(hypers, len(self.skews))):
            features, t = _features(z[: self.transport.hypers]), self.skews[own]
            y = (x[own] - self.centres[own] @ features) * np.exp(-self.log_widths[own] @ features)
            y += t * MEAN_LEAN
            z[own] = (y - t * np.sqrt(y**2 + (1 - t**2) * BEND**2)) / (1 - t**2)
        return z

    def theta(self, z: Array) -> Array:
        return self.transport.theta(self.x(z))

    def with_theta(self, z: Array) -> tuple[Array, Array]:
        mapped = _Mapped(self, z)
        total, theta = self.transport.with_theta(mapped.x)
        return np.nan_to_num(total + mapped.log_jacobian, nan=-np.inf, neginf=-np.inf), theta

    def with_gradient(self, z: Array, value: bool = True) -> tuple[Array, Array]:
        mapped = _Mapped(self, z)
        total, gradient = self.transport.with_gradient(mapped.x, value)
        return total + mapped.log_jacobian if value else total, mapped.back(gradient)

    def refitted(self, z: Array, gradient: Array) -> tuple[Self, float]:
        """The map that these points and gradients suggest, and how far it moved."""
        hypers, usable = self.transport.hypers, (abs(gradient) < STEEPEST).all(axis=0)
        if usable.sum() < 4 * self.centres.shape[1] + 4:
            return self, 0.0
        z, gradient = z[:, usable], gradient[:, usable]
        inexact = np.flatnonzero(abs(z + gradient).max(axis=1) > EXACT)
        count = max(len(self.skews), hypers, *inexact[-1:] + 1)
        centres, log_widths, skews = (
            np.pad(each, [(0, count - len(each)), (0, 0)])
            for each in (self.centres, self.log_widths, self.skews)
        )
        features = _features(z[:hypers])
        allowed = np.r_[-1, :hypers, :hypers] < np.arange(count)[:, None]
        shifts, stretches, leans = _moves(z[:count], gradient[:count], features, allowed)
        centres = centres + np.exp(log_widths[:, :1]) * shifts
        # The hyperparameters' own moves change what the features mean.
        after = shifts[:hypers] @ features + np.exp(stretches[:hypers] @ features) * z[:hypers]
        change = np.linalg.lstsq(features.T, _features(after).T)[0].T
        return replace(
            self,
            centres=centres @ change * allowed,
            log_widths=(log_widths + stretches) @ change * allowed,
            skews=np.clip(skews + leans, -MOST_SKEW, MOST_SKEW),
        ), float(max(abs(shifts).max(initial=0), abs(stretches).max(initial=0)))


class _Mapped:
    def __init__(self, density: Preconditioned, z: Array) -> None:
        self.density, self.z = density, z[: len(density.skews)]
        self.of_hypers = z[: density.transport.hypers]
        features, self.radius = _features(self.of_hypers), np.sqrt(self.z**2 + BEND**2)
        self.log_widths = density.log_widths.sum(axis=0) @ features
        self.widths = np.exp(density.log_widths @ features)
        self.slope = 1 + density.skews * self.z / self.radius
        self.spread = self.widths * (self.z + density.skews * (self.radius - MEAN_LEAN))
        self.x = np.vstack([density.centres @ features + self.spread, z[len(self.z) :]])

    @property
    def log_jacobian(self) -> Array:
        return self.log_widths + np.log(self.slope).sum(axis=0)

    def back(self, gradient: Array) -> Array:
        """Turns the gradient by x into that by z, with that of the log Jacobian."""
        density, own, hypers = self.density, gradient[: len(self.z)], len(self.of_hypers)
        by_feature = density.centres.T @ own + density.log_widths.T @ (own * self.spread + 1)
        own *= self.widths * self.slope
        own += BEND**2 * density.skews / (self.radius * self.radius * self.radius * self.slope)
        u = _levelled(self.of_hypers)
        by_u = by_feature[1 : 1 + hypers] + u / np.sqrt(u**2 + BEND**2) * by_feature[1 + hypers :]
        gradient[:hypers] += by_u * (1 - (u / REACH) ** 2)
        return gradient


def _features(z: Array) -> Array:
    u = _levelled(z)
    return np.vstack([np.ones(z.shape[1]), u, np.sqrt(u**2 + BEND**2) - MEAN_LEAN])


def _levelled(z: Array) -> Array:
    return REACH * np.tanh(z / REACH)


def _moves(z: Array, gradient: Array, features: Array, allowed: Array) -> tuple[Array, ...]:
    """In z: of the centres and the log widths, by feature, and of the skews."""
    middle, sd = z.mean(axis=1, keepdims=True), z.std(axis=1, keepdims=True)
    variance = np.clip(np.nan_to_num(sd / gradient.std(axis=1, keepdims=True), nan=1), 0.05, 4)
    residual = gradient * variance + z
    level = residual.mean(axis=1, keepdims=True)
    residual = np.clip(residual - level, -3, 3)
    unit, means = (z - middle) / sd, features[1:].mean(axis=1)
    inverse = np.linalg.pinv(features[1:] - means[:, None])

    def regress(values: Array) -> Array:
        slopes, errors = values @ inverse, values**2 @ inverse**2
        return _shrunk(slopes * allowed[:, 1:], errors * allowed[:, 1:])

    shifts = regress(residual)
    residual -= shifts @ (features[1:] - means[:, None])
    stretches = np.clip(regress(residual * unit / sd / 2), -0.3, 0.3)
    square = unit**2 - 1 - unit * np.mean(unit**3, axis=1, keepdims=True)
    square /= np.vecdot(square, square)[:, None] * 3 * LEAN_CURVATURE * sd**2 / variance**0.5
    leans = _shrunk(
        np.vecdot(residual, square)[:, None], np.vecdot(residual**2, square**2)[:, None]
    )
    level = middle + np.clip(level - middle, -2, 2)
    return (
        np.hstack([level - shifts @ means[:, None], shifts]),
        np.hstack([np.log(variance) / 2 - stretches @ means[:, None], stretches]),
        np.clip(leans, -0.3, 0.3),
    )


def _shrunk(estimates: Array, variances: Array) -> Array:
    """Toward zero, unless clear alone or together (James and Stein). Noise adds up over many."""
    together = variances.sum(axis=0) / ((estimates**2).sum(axis=0) + 1e-300)
    return estimates * np.maximum(
        1 - np.minimum(together, 4 * variances / (estimates**2 + 1e-300)), 0
    )
