"""A transport map to coordinates x in which a regression's posterior is nearly standard normal.

The hyperparameters come first (`totals.py`). Each tier of weights is then placed given them and the
tiers before it (`conditional.py`), and a weight with a sign is bent to its side of zero. The
density of x includes the Jacobian, so a poor map costs time and never accuracy (Parno and Marzouk,
arXiv:1412.5492).
"""

import numpy as np

from bayespp.models.regression.samplers.conditional import Axes, Conditional
from bayespp.models.regression.samplers.laplace import Laplace, noise_share
from bayespp.models.regression.samplers.posterior import LogPosterior
from bayespp.models.regression.samplers.signs import Bend, Bent
from bayespp.models.regression.samplers.tiers import dense_tiers, grouped_tiers
from bayespp.models.regression.samplers.totals import Totals
from bayespp.support import Array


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
        self._set_axes(
            score[order],
            None if lift is None else lift[order],
            prior_loads,
            noise_loads,
            rates,
            of_eta[order],
        )

    def _set_axes(
        self,
        score: Array,
        lift: Array | None,
        prior_loads: Array,
        noise_loads: Array,
        rates: Array,
        of_eta: Array,
    ) -> None:
        laplace = self.laplace
        shares, later = np.zeros((len(score), 1)), np.zeros_like(prior_loads)
        for tier in self.tiers:
            shares[tier.span, 0], later[tier.span] = tier.prior_share, tier.later_shares
        of_rows = np.maximum(1 - shares - later.sum(axis=1, keepdims=True), 1e-15)
        overlaps = (prior_loads.T @ (shares * (later + of_rows * noise_loads)))[:-1, :-1]
        information = overlaps + overlaps.T
        np.fill_diagonal(information, laplace.hyper_information)
        self.totals = Totals.of(laplace.hyper_sd, rates[:, 0], information)

        softness, reach = np.eye(self.hypers + 1)[-1], None
        if laplace.softness is not None and laplace.softness.any():
            softness = np.append(laplace.softness, 1 - laplace.softness.sum())
            noise_loads = np.where(of_eta[:, None], softness, noise_loads)
            at_zero = (laplace.theta[self.order] - self.posterior.mean[self.order]) * of_eta
            reach = np.vstack([tier.whitened(at_zero[:, None]) for tier in self.tiers])
        data = later + of_rows * noise_loads
        data /= data.sum(axis=1, keepdims=True)
        lift = None if lift is None else self._along(lift[:, None])
        self.axes = Axes(
            shares, self._along(score[:, None]), prior_loads, data, rates, lift, softness, reach
        )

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

    def _forward(self, x: Array) -> tuple[Array, Conditional, Bent | None]:
        moved, offset = self.totals.moves(x[: self.hypers]), x[self.hypers :].copy()
        for tier in self.tiers:
            if tier.mixing is not None:
                offset[tier.span] = tier.mixing @ offset[tier.span]
        given, bent = Conditional(self.axes, moved, offset), None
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
