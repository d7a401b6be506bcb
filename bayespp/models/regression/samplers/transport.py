"""A transport map to coordinates x in which a regression's posterior is nearly standard normal.

Let h be the log scales and log noise, and w the weights, both measured from their Laplace estimate.
There are axes along which the prior's precision p and the data's precision 1 - p are both diagonal.
Along one, with g the likelihood's score at the estimate, w given h is nearly normal:

    a = exp(-2 h[scale]),  b = exp(-2 h[noise]),  v = 1 / (a p + b (1 - p))
    h = sd(h) x[h],        w = v (b - a) g + sqrt(v) x[w]

This removes the funnel between weights and their scale, whether p is near 0 or near 1
(Papaspiliopoulos, Roberts and Sköld, Statistical Science 22, 2007). The density of x includes the
Jacobian, the product of sqrt(v), so a poor map costs time and never accuracy (Parno and Marzouk,
arXiv:1412.5492). Group effects also move with the dense weights, by `slopes`.

A weight with a sign is last bent to its side of zero (`signs.py`). Its site scales with its prior,
whose mean is then not zero but proportional to the scale. That adds v (sqrt(a) - b) `lift` to w.
"""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy.linalg import block_diag, cholesky, eigh, solve_triangular

from bayespp.models.regression.samplers.laplace import Laplace, noise_share
from bayespp.models.regression.samplers.posterior import LogPosterior
from bayespp.models.regression.samplers.signs import Bend, Bent
from bayespp.support import Array


@dataclass(frozen=True)
class _Axes:
    """Directions along which the prior's and the data's precisions are both diagonal."""

    prior_share: Array  # (axes, 1): of the precision at the mode
    score: Array  # (axes, 1): how hard prior and data pull against each other there
    prior_loads: Array  # (axes, hypers): the hyperparameter that scales the prior
    noise_loads: Array  # (axes, hypers): the one that scales the data
    lift: Array | None = None  # (axes, 1): the sites' pull at zero


class _Conditional:
    """The conditional normal along some axes, after the hyperparameters move by `moved`."""

    def __init__(self, axes: _Axes, moved: Array, x: Array, slopes: Array | float = 0.0) -> None:
        self.axes, self.slopes = axes, slopes
        self.prior = np.exp(-2 * axes.prior_loads @ moved)
        self.data = np.exp(-2 * axes.noise_loads @ moved)
        self.variance = 1 / (axes.prior_share * self.prior + (1 - axes.prior_share) * self.data)
        self.sd = np.sqrt(self.variance)
        self.mean = self.variance * ((self.data - self.prior) * axes.score + self.data * slopes)
        if axes.lift is not None:
            self.mean += self.variance * (np.sqrt(self.prior) - self.data) * axes.lift
        self.value = self.sd * x + self.mean
        self.log_jacobian = np.log(self.sd).sum(axis=0)

    def by_hyper(self, by_value: Array) -> Array:
        """The gradient through `value`, plus that of the log Jacobian."""
        axes = self.axes
        share = axes.prior_share * self.prior * self.variance
        by_log_sd = by_value * (self.value + self.mean) + 1
        by_mean = 2 * by_value * self.variance
        by_prior = share * by_log_sd + by_mean * self.prior * axes.score
        by_noise = (1 - share) * by_log_sd - by_mean * self.data * (axes.score + self.slopes)
        if axes.lift is not None:
            by_prior -= by_mean * np.sqrt(self.prior) * axes.lift / 2
            by_noise += by_mean * self.data * axes.lift
        return axes.prior_loads.T @ by_prior + axes.noise_loads.T @ by_noise


class Transport:
    """The posterior as a density over x (size, draws): hyperparameters, dense, grouped."""

    def __init__(self, posterior: LogPosterior, laplace: Laplace) -> None:
        self.posterior, self.laplace, self.size = posterior, laplace, posterior.size
        gaussian, latent, hyper = laplace.gaussian, laplace.latent, laplace.hyper
        self.hypers, dense = len(hyper), len(gaussian.covariance)
        self.dense, self.grouped = latent[:dense], latent[dense:]

        prior_loads, noise_loads = np.zeros((2, len(latent), self.hypers))
        prior_loads[:, self.hypers - posterior.pools.shape[1] :] = posterior.pools[latent]
        if posterior.noise in hyper:
            of_eta = np.isin(posterior.free[latent], posterior.likelihood.positions[-1])
            noise_loads[of_eta, 0] = noise_share(posterior, laplace.theta)
        score = -posterior.prior_gradient(laplace.theta[:, None])[latent, 0]

        # A site counts as prior, unless it is the data that press its weight against the wall.
        sites, mean = laplace.sites, laplace.theta[latent]
        prior, lift, self.bend = gaussian.prior, None, None
        if sites.signs.any():
            prior = prior - sites.precision
            part = np.minimum(prior * (mean**2 + gaussian.variances()), 1)
            prior, lift = prior + part * sites.precision, part * sites.pull
            score += part * sites.precision * mean
            self.bend = Bend(sites, mean, gaussian.covariance, prior, (prior_loads, noise_loads))

        # Pooled weights come first; the others are then placed given them, and so follow them.
        pool = prior_loads[:dense] @ np.arange(1, self.hypers + 1)
        tier = np.where(pool > 0, 0, np.where(noise_loads[:dense].any(axis=1), 1, 2))
        order = np.lexsort([pool, tier])
        self.basis, self.mixing, roots, shares = _whiten(
            gaussian.covariance, prior, order, tier, pool
        )
        self.dense_axes = _Axes(
            shares[:, None],
            (roots.T @ score[order])[:, None],
            prior_loads[order],
            noise_loads[order],
            None if lift is None else (roots.T @ lift[order])[:, None],
        )
        self.grouped_sd = gaussian.grouped_precisions[:, None] ** -0.5
        self.grouped_axes = _Axes(
            np.minimum(gaussian.prior[dense:, None] * self.grouped_sd**2, 1),
            score[dense:, None] * self.grouped_sd,
            prior_loads[dense:],
            noise_loads[dense:],
        )
        self.slopes = gaussian.slopes / self.grouped_sd

    def theta(self, x: Array) -> Array:
        return self._forward(x)[0]

    def log_density(self, x: Array) -> Array:
        theta, dense, grouped, bent = self._forward(x)
        total = self.posterior.log_density(theta) + dense.log_jacobian + grouped.log_jacobian
        return total + bent.log_jacobian if bent else total

    def with_gradient(self, x: Array, value: bool = True) -> tuple[Array, Array]:
        theta, dense, grouped, bent = self._forward(x)
        total, by_theta = self.posterior.with_gradient(theta, value)
        by_grouped = self.grouped_sd * by_theta[self.grouped]
        by_offset = by_theta[self.dense] + self.slopes.T @ (
            grouped.variance * grouped.data * by_grouped
        )
        if bent:
            by_offset, by_scales = bent.back(by_offset)
            by_theta[self.laplace.hyper] += by_scales
            total = total + bent.log_jacobian
        by_dense = self.basis.T @ by_offset
        by_moved = (
            by_theta[self.laplace.hyper] + dense.by_hyper(by_dense) + grouped.by_hyper(by_grouped)
        )
        by_mixed = dense.sd * by_dense
        by_mixed[: len(self.mixing)] = self.mixing.T @ by_mixed[: len(self.mixing)]
        parts = [self.laplace.hyper_sd[:, None] * by_moved, by_mixed, grouped.sd * by_grouped]
        return total + dense.log_jacobian + grouped.log_jacobian, np.concatenate(parts)

    def _forward(self, x: Array) -> tuple[Array, _Conditional, _Conditional, Bent | None]:
        of_hyper, mixed, of_grouped = np.split(
            x.copy(), [self.hypers, self.hypers + len(self.dense)]
        )
        moved = self.laplace.hyper_sd[:, None] * of_hyper
        mixed[: len(self.mixing)] = self.mixing @ mixed[: len(self.mixing)]
        dense = _Conditional(self.dense_axes, moved, mixed)
        offset = self.basis @ dense.value
        bent = Bent(self.bend, moved, offset) if self.bend else None
        offset = bent.offset if bent else offset
        grouped = _Conditional(self.grouped_axes, moved, of_grouped, self.slopes @ offset)
        theta = np.empty_like(x)
        theta[self.laplace.hyper] = moved
        theta[self.dense] = offset
        theta[self.grouped] = self.grouped_sd * grouped.value
        theta += self.laplace.theta[:, None]
        if bent:  # lest rounding change a sign
            theta[self.dense[bent.bend.at]] = bent.weights
        return theta, dense, grouped, bent


def _whiten(
    covariance: Array, prior: Array, order: Array, tier: Array, pool: Array
) -> tuple[Array, Array, Array, Array]:
    """Find axes for each pool, and for each later tier given those before it.

    Returns the axes as columns over all dense values; the correlation root between different
    pools' axes; the axes over their own values only, in `order`; and the prior's share along each.
    """
    lower = cholesky(covariance[np.ix_(order, order)], lower=True)
    basis, roots, shares = lower.copy(), np.zeros_like(lower), np.zeros(len(order))
    inverses = []
    pooled = int((tier == 0).sum())
    for (level, _), members in groupby(
        range(len(order)), lambda i: (tier[order[i]], pool[order[i]])
    ):
        positions = list(members)
        own = slice(positions[0], positions[-1] + 1)
        within = slice(0, pooled) if level == 0 else own
        if level == 2:  # no hyperparameter reaches these, so any axes will do
            continue
        root = cholesky(lower[own, within] @ lower[own, within].T, lower=True)
        shares[own], rotation = eigh((root.T * prior[order[own]]) @ root)
        roots[own, own] = root @ rotation
        basis[:, own] = lower[:, within] @ solve_triangular(
            lower[within, within], roots[within, own], lower=True
        )
        if level == 0:
            inverses.append(rotation.T @ solve_triangular(root, np.eye(len(root)), lower=True))
    mixing = (
        block_diag(*inverses) @ lower[:pooled, :pooled] if len(inverses) > 1 else np.empty((0, 0))
    )
    return basis[np.argsort(order)], mixing, roots, np.clip(shares, 0, 1)
