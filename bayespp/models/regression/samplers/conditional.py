"""The weights given the hyperparameters, along the axes of `tiers.py`.

Let h be the log scales and log noise, and w the weights, both measured from their Laplace estimate.
Along an axis, the prior has the share p of the precision, and the variance of the rest has the
shares c. With g the likelihood's score at the estimate, and f the pull of the earlier tiers,
w given h and those tiers is nearly normal:

    a = exp(-2 h[scale]),  b = 1 / sum(c exp(2 h)),  v = 1 / (a p + b (1 - p))
    w = v (b - a) g + v b f + sqrt(v) x

This removes the funnel between weights and their scale, whether p is near 0 or near 1
(Papaspiliopoulos, Roberts and Sköld, Statistical Science 22, 2007), and that between terms which
explain the same rows.

The site of a weight with a sign (`signs.py`) scales with its prior, whose mean is then not zero but
proportional to the scale. That adds v (sqrt(a) - b) `lift` to w. Where the rows' estimate itself
stretches with the scales (`recentring.py`), that adds v b (stretch - 1) `reach`.
"""

from dataclasses import dataclass

import numpy as np

from bayespp.support import Array


@dataclass(frozen=True)
class Axes:
    """A source of variance is a hyperparameter or, in the last column, nothing that moves."""

    prior_share: Array  # (axes, 1): p
    score: Array  # (axes, 1): how hard prior and data pull against each other at the estimate
    prior_loads: Array  # (axes, sources): 1 at the prior's scale
    data_loads: Array  # (axes, sources): c
    rates: Array  # (hypers, 1): how fast each one moves a log deviation
    lift: Array | None  # (axes, 1): the sites' pull at zero
    softness: Array  # (sources,): the shares in the rows' own variance, where it follows the scales
    reach: Array | None  # (axes, 1): the rows' pull at zero, if so


class Conditional:
    """The conditional normal along every axis, after the hyperparameters move by `moved`."""

    def __init__(self, axes: Axes, moved: Array, x: Array) -> None:
        self.axes = axes
        self.sources = np.exp(np.vstack([2 * axes.rates * moved, np.zeros(x.shape[1])]))
        self.prior = axes.prior_loads @ (1 / self.sources)
        self.data = 1 / (axes.data_loads @ self.sources)
        self.variance = 1 / (axes.prior_share * self.prior + (1 - axes.prior_share) * self.data)
        self.sd = np.sqrt(self.variance)
        self.spread = self.sd * x
        self.pull = (self.data - self.prior) * axes.score  # the earlier tiers add theirs
        if axes.lift is not None:
            self.pull += (np.sqrt(self.prior) - self.data) * axes.lift
        if axes.reach is not None:
            self.stretch = np.sqrt(axes.softness @ self.sources)
            self.pull += self.data * (self.stretch - 1) * axes.reach

    @property
    def log_jacobian(self) -> Array:
        return np.log(self.sd).sum(axis=0)

    def by_hyper(self, by_value: Array) -> Array:
        """The gradient through the axes' values, plus that of the log Jacobian."""
        axes, by_pull = self.axes, by_value * self.variance
        by_log_sd = by_value * self.spread + 2 * by_pull * self.pull + 1
        by_prior = axes.prior_share * self.variance * by_log_sd + 2 * by_pull * axes.score
        by_prior *= self.prior
        # Scaling a and b together leaves the mean where it is.
        by_data = by_value * self.spread + 1 - by_prior
        if axes.lift is not None:
            by_lift = by_pull * np.sqrt(self.prior) * axes.lift
            by_prior -= by_lift
            by_data += 2 * by_lift
        by_data *= self.data
        by_source = axes.prior_loads.T @ by_prior + self.sources * (axes.data_loads.T @ by_data)
        if axes.reach is not None:
            by_stretch = axes.reach.T @ (by_pull * self.data)
            by_source += by_stretch * axes.softness[:, None] * self.sources / self.stretch
        return axes.rates * by_source[:-1]
