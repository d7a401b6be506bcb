"""A transport map to coordinates x in which a regression's posterior is nearly standard normal.

Let h be the log scales and log noise, and w the weights, both measured from their Laplace estimate.
Along an axis of a tier (`tiers.py`), the prior has the share p of the precision, and the variance
of the rest has the shares c. With g the likelihood's score at the estimate, and f the pull of the
earlier tiers, w given h and those tiers is nearly normal:

    a = exp(-2 h[scale]),  b = 1 / sum(c exp(2 h)),  v = 1 / (a p + b (1 - p))
    h = sd(h) x[h],        w = v (b - a) g + v b f + sqrt(v) x[w]

(Scales that stand in for each other move together: see `totals.py`.)

This removes the funnel between weights and their scale, whether p is near 0 or near 1
(Papaspiliopoulos, Roberts and Sköld, Statistical Science 22, 2007), and that between terms which
explain the same rows. The density of x includes the Jacobian, the product of sqrt(v), so a poor map
costs time and never accuracy (Parno and Marzouk, arXiv:1412.5492).

A weight with a sign is last bent to its side of zero (`signs.py`). Its site scales with its prior,
whose mean is then not zero but proportional to the scale. That adds v (sqrt(a) - b) `lift` to w.
"""

from dataclasses import dataclass

import numpy as np

from bayespp.models.regression.samplers.laplace import Laplace, noise_share
from bayespp.models.regression.samplers.posterior import LogPosterior
from bayespp.models.regression.samplers.signs import Bend, Bent
from bayespp.models.regression.samplers.tiers import dense_tiers, grouped_tiers
from bayespp.models.regression.samplers.totals import Totals
from bayespp.support import Array


@dataclass(frozen=True)
class _Axes:
    """A source of variance is a hyperparameter or, in the last column, nothing that moves."""

    prior_share: Array  # (axes, 1): p
    score: Array  # (axes, 1): how hard prior and data pull against each other at the estimate
    prior_loads: Array  # (axes, sources): 1 at the prior's scale
    data_loads: Array  # (axes, sources): c
    rates: Array  # (hypers, 1): how fast each one moves a log deviation
    lift: Array | None  # (axes, 1): the sites' pull at zero
    softness: Array  # (sources,): the shares in the rows' own variance, where it follows the scales
    reach: Array | None  # (axes, 1): the rows' pull at zero, if so


class _Conditional:
    """The conditional normal along every axis, after the hyperparameters move by `moved`."""

    def __init__(self, axes: _Axes, moved: Array, x: Array) -> None:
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


class Transport:
    """The posterior as a density over x (size, draws): the hyperparameters, then each tier."""

    def __init__(self, posterior: LogPosterior, laplace: Laplace) -> None:
        self.posterior, self.laplace, self.size = posterior, laplace, posterior.size
        gaussian, latent, hyper = laplace.gaussian, laplace.latent, laplace.hyper
        self.hypers, self.dense = len(hyper), len(gaussian.covariance)

        # Each value's source of variance, in its prior and in the data.
        pools, rates = posterior.pools[latent], np.ones((self.hypers, 1))
        of_prior, of_data = np.full((2, len(latent)), self.hypers)
        of_prior -= (pools @ np.arange(pools.shape[1], 0, -1)).astype(int)
        of_eta = np.isin(posterior.free[latent], posterior.likelihood.positions[-1])
        if posterior.noise in hyper:
            of_data[of_eta] = 0
            rates[0] = noise_share(posterior, laplace.theta)
        # A larger pool can explain a smaller one's rows, so it comes later. Unpooled ones are last.
        sizes = np.append(np.bincount(of_prior, minlength=self.hypers)[: self.hypers], np.inf)
        order = np.arange(len(latent))
        order[: self.dense] = np.lexsort(
            [a[: self.dense] for a in (of_data, of_prior, sizes[of_prior])]
        )
        self.order, sources = latent[order], np.eye(self.hypers + 1)
        prior_loads, noise_loads = sources[of_prior[order]], sources[of_data[order]]
        score = -posterior.prior_gradient(laplace.theta[:, None])[latent, 0]

        # A site counts as prior, unless it is the data that press its weight against the wall.
        sites, mean = laplace.sites, laplace.theta[latent]
        prior, lift, self.bend = gaussian.prior, None, None
        if sites.signs.any():
            prior = prior - sites.precision
            part = np.minimum(prior * (mean**2 + gaussian.variances()), 1)
            prior, lift = prior + part * sites.precision, part * sites.pull
            score += part * sites.precision * mean
            at = order[: self.dense]
            loads = prior_loads[:, :-1], noise_loads[:, :-1] * rates.T
            covariance = gaussian.covariance[np.ix_(at, at)]
            self.bend = Bend(sites.take(at), mean[at], covariance, prior[at], loads)

        priors, kinds = prior[order, None] * prior_loads, (of_prior * len(sources) + of_data)[order]
        self.tiers = [
            *dense_tiers(gaussian, order, kinds, priors),
            *grouped_tiers(gaussian, order, priors),
        ]
        shares, later = np.zeros((len(latent), 1)), np.zeros_like(priors)
        for tier in self.tiers:
            shares[tier.span, 0], later[tier.span] = tier.prior_share, tier.later_shares
        softness, reach = sources[-1], None
        if laplace.softness is not None and laplace.softness.any():
            softness = np.append(laplace.softness, 1 - laplace.softness.sum())
            noise_loads[of_eta[order] & (of_data[order] == self.hypers)] = softness
            at_zero = ((mean - posterior.mean[latent]) * of_eta)[order, None]
            reach = np.vstack([tier.whitened(at_zero) for tier in self.tiers])
        data = later + noise_loads * np.maximum(1 - shares - later.sum(axis=1)[:, None], 1e-15)
        self.axes = _Axes(
            shares,
            self._along(score[order, None]),
            prior_loads,
            data / data.sum(axis=1, keepdims=True),
            rates,
            None if lift is None else self._along(lift[order, None]),
            softness,
            reach,
        )
        overlaps = prior_loads.T @ (shares * (1 - shares) * self.axes.data_loads)
        overlaps = (overlaps + overlaps.T)[:-1, :-1] * (1 - np.eye(self.hypers))
        self.totals = Totals.of(laplace.hyper_sd, rates[:, 0], laplace.determined, overlaps)

    def theta(self, x: Array) -> Array:
        return self._forward(x)[0]

    def log_density(self, x: Array) -> Array:
        return self.with_theta(x)[0]

    def with_theta(self, x: Array) -> tuple[Array, Array]:
        theta, given, bent = self._forward(x)
        total = self.posterior.log_density(theta) + given.log_jacobian
        return total + bent.log_jacobian if bent else total, theta

    def with_gradient(self, x: Array, value: bool = True) -> tuple[Array, Array]:
        theta, given, bent = self._forward(x)
        total, by_theta = self.posterior.with_gradient(theta, value)
        if value:
            total = total + given.log_jacobian + (bent.log_jacobian if bent else 0)
        by_moved, by_value = by_theta[self.laplace.hyper], by_theta[self.order]
        for tier in reversed(self.tiers):
            own = tier.span
            if bent and own.stop == self.dense:
                by_value[: self.dense], by_scales = bent.back(by_value[: self.dense])
                by_moved += by_scales
            by_value[own] = tier.along(by_value[own])
            by_slope = by_value[own] * given.variance[own] * given.data[own]
            for earlier, follow in tier.follows:
                by_value[earlier] += follow.T @ by_slope
        gradient = np.empty_like(x)
        gradient[: self.hypers] = self.totals.back(
            x[: self.hypers], by_moved + given.by_hyper(by_value)
        )
        by_x = np.multiply(given.sd, by_value, out=gradient[self.hypers :])
        for tier in self.tiers:
            if tier.mixing is not None:
                by_x[tier.span] = tier.mixing.T @ by_x[tier.span]
        return total, gradient

    def _along(self, gradient: Array) -> Array:
        return np.vstack([gradient[:0], *(tier.along(gradient[tier.span]) for tier in self.tiers)])

    def _forward(self, x: Array) -> tuple[Array, _Conditional, Bent | None]:
        moved, offset = self.totals.moves(x[: self.hypers]), x[self.hypers :].copy()
        for tier in self.tiers:
            if tier.mixing is not None:
                offset[tier.span] = tier.mixing @ offset[tier.span]
        given, bent = _Conditional(self.axes, moved, offset), None
        for tier in self.tiers:
            own = tier.span
            for earlier, follow in tier.follows:
                given.pull[own] += given.data[own] * (follow @ offset[earlier])
            offset[own] = tier.values(given.variance[own] * given.pull[own] + given.spread[own])
            if self.bend and own.stop == self.dense:
                bent = Bent(self.bend, moved, offset[: self.dense])
                offset[: self.dense] = bent.offset
        theta = np.empty_like(x)
        theta[self.laplace.hyper], theta[self.order] = moved, offset
        theta += self.laplace.theta[:, None]
        if bent:  # lest rounding change a sign
            theta[self.order[bent.bend.at]] = bent.weights
        return theta, given, bent
