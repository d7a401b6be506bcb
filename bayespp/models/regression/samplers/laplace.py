"""The Laplace approximation, w ~ Normal(mode, inverse of H + A), that the samplers start from.

H is the likelihood's information and A the priors' precision. Newton's method finds the mode given
the scales. The joint mode of weights and scale is a spike at zero, so each scale is instead set
where its marginal posterior peaks, by MacKay's fixed point (Neural Computation 4, 1992):

    scale**2 = sum(w**2) / sum(gamma),  gamma = 1 - A * var(w)

Where a weight has a sign, A also holds the site that stands in for its wall (`signs.py`).
"""

from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np
from scipy.linalg import LinAlgError, lapack

from bayespp.models.regression.samplers.elimination import Elimination
from bayespp.models.regression.samplers.likelihood import Curvature, Likelihood
from bayespp.models.regression.samplers.posterior import LogPosterior
from bayespp.models.regression.samplers.signs import Sites
from bayespp.support import Array, stop_if_abandoned

SCALE_UPDATES = 2  # per pass over the rows
SITE_UPDATES = 8  # in their place, if any weight has a sign
SETTLED_SCALE = 0.1  # a step in a log scale, in its posterior deviations


@dataclass
class NormalApproximation:
    """A normal distribution over the latent values, by its precision. The grouped ones are last.

    Given the dense values' offset d from the mean, the grouped ones' mean moves by `slopes @ d`.
    """

    information: Curvature
    prior: Array
    covariance: Array = field(init=False)  # of the dense values, the others integrated out
    slopes: Array = field(init=False)
    among: Elimination | None = field(init=False)  # the grouped ones, given the dense ones

    def __post_init__(self) -> None:
        information = self.information
        dense, cross = information.dense, information.cross
        precision = dense + np.diag(self.prior[: len(dense)])
        self.slopes, self.among = -cross, None
        if len(cross):
            own = self.prior[len(dense) :]
            self.among = Elimination(information.grouped, own, information.tiers)
            self.slopes = -self.among.solve(cross)
            precision += cross.T @ self.slopes
        self.covariance = _inverse(precision)

    @property
    def grouped_variances(self) -> Array:
        """Given the dense values."""
        return self.among.variances() if self.among else np.empty(0)

    def variances(self) -> Array:
        inherited = np.einsum("gd,gd->g", self.slopes @ self.covariance, self.slopes)
        return np.concatenate([np.diag(self.covariance), self.grouped_variances + inherited])

    def solve(self, gradient: Array) -> Array:
        dense, grouped = np.split(gradient, [len(self.covariance)])
        step = self.covariance @ (dense + self.slopes.T @ grouped)
        own = self.among.solve(grouped[:, None])[:, 0] if self.among else grouped
        return np.concatenate([step, own + self.slopes @ step])


@dataclass(frozen=True)
class Laplace:
    theta: Array
    latent: Array  # positions in theta of the values that `gaussian` covers
    hyper: Array  # positions of the rest: the log noise scale and the log prior scales
    gaussian: NormalApproximation
    hyper_sd: Array
    hyper_information: Array  # half of what the rows say of each one's log deviation
    sites: Sites
    softness: Array | None = None  # of each hyperparameter; see `recentring.py`


def approximate(posterior: LogPosterior, tolerance: float = 1e-2, iterations: int = 60) -> Laplace:
    """Raises LinAlgError if the posterior has no curvature in some direction."""
    search = _Search(posterior)
    with np.errstate(all="ignore"):
        for _ in range(iterations):
            stop_if_abandoned()
            decrement, scale_change = search.improve()
            if decrement < tolerance and scale_change < SETTLED_SCALE:
                break
    return Laplace(
        search.theta,
        search.latent,
        search.hyper,
        search.gaussian,
        search.hyper_sd(),
        search.hyper_information(),
        search.sites,
    )


class _Search:
    gaussian: NormalApproximation

    def __init__(self, posterior: LogPosterior) -> None:
        self.posterior, self.theta = posterior, posterior.start.copy()
        self.scales = np.arange(len(posterior.free), posterior.size)
        self.noise = np.array([posterior.noise] if posterior.is_noise_orthogonal else [], int)
        latent = np.setdiff1d(np.arange(len(posterior.free)), self.noise)
        tiers = posterior.likelihood.tiers[posterior.free[latent]]
        self.latent = latent[np.argsort(tiers, kind="stable")]
        self.hyper = np.concatenate([self.noise, self.scales])
        self.determined = np.zeros(len(self.latent))  # the data's share in each value's precision
        self.sites = Sites(posterior.signs[self.latent], *np.zeros((2, len(self.latent))))

    def improve(self) -> tuple[float, float]:
        """One Newton step and a few scale updates; returns how far each went."""
        posterior, latent, before = self.posterior, self.latent, self.theta.copy()
        by_likelihood = (
            self._gradient()[latent] - posterior.prior_gradient(before[:, None])[latent, 0]
        )
        information = self._information()
        has_signs = posterior.signs.any()
        updates = SITE_UPDATES if has_signs else SCALE_UPDATES if len(self.scales) else 0
        for update in range(updates, -1, -1):
            prior = posterior.prior_precisions(self.theta[:, None])[latent, 0]
            prior += posterior.scalar_curvatures(self.theta)[latent] + self.sites.precision
            try:
                self.gaussian = NormalApproximation(information, prior)
            except LinAlgError:
                information = self._information(cautious=True)
                self.gaussian = NormalApproximation(information, prior)
            variances = self.gaussian.variances()
            self.determined = np.clip(1 - prior * variances, 0, 1)
            gradient = by_likelihood + posterior.prior_gradient(self.theta[:, None])[latent, 0]
            gradient += (tilt := self._tilt())[latent] + self.sites.gradient(before[latent])
            step = np.zeros(posterior.size)
            step[latent] = self.gaussian.solve(gradient)
            if update:
                self._update_scales(self.theta + step, self.sites.precision * variances)
            if update and has_signs:
                self.sites = self.sites.matched((before + step)[latent], variances)
        self._advance(step, tilt)
        if len(self.noise):
            self._update_noise()
        moved = abs(self.theta - before)[self.hyper] / self.hyper_sd()
        return float(gradient @ step[latent]), float(moved.max(initial=0))

    def hyper_sd(self) -> Array:
        curvatures = self.posterior.scalar_curvatures(self.theta)
        curvatures[self.scales] += 2 * self.determined**2 @ self.posterior.pools[self.latent]
        if len(self.noise):
            curvatures[self.noise] += (
                2 * self._residual_rows() * noise_share(self.posterior, self.theta) ** 2 + 1
            )
        return np.maximum(curvatures[self.hyper], 0.5) ** -0.5

    def hyper_information(self) -> Array:
        of_noise = self._residual_rows() - self.determined @ (1 - self.determined)
        of_scales = self.determined**2 @ self.posterior.pools[self.latent]
        return np.append([of_noise] * len(self.noise), of_scales).clip(1e-12)

    def _gradient(self) -> Array:
        return self.posterior.with_gradient(self.theta[:, None], value=False)[1][:, 0]

    def _information(self, cautious: bool = False) -> Curvature:
        posterior = self.posterior
        coefficients = posterior.coefficients(self.theta[:, None])[:, 0]
        return information_on(
            posterior.free[self.latent], posterior.likelihood, coefficients, cautious
        )

    def _update_scales(self, mode: Array, of_sites: Array) -> None:
        """`of_sites` is their share in each precision. They follow the scale about half way."""
        pools = self.posterior.pools[self.latent]
        determined, walled = self.determined @ pools, of_sites @ pools
        slope = self.posterior.prior_gradient(mode[:, None])[self.scales, 0]
        slope += self.posterior.pool_sizes - determined - walled
        self.theta[self.scales] += self._log_step(slope, determined + walled / 2, self.scales)

    def _update_noise(self) -> None:
        """As for a scale, in terms of the log spread, which a shape parameter moves backward."""
        likelihood = self.posterior.likelihood
        residual, share = self._residual_rows(), noise_share(self.posterior, self.theta)
        slope = self._gradient()[self.noise] + share * (likelihood.counts.sum() - residual)
        rate = 1.0 if likelihood.family.is_location_scale else -0.5
        self.theta[self.noise] += (
            self._log_step(slope / rate, share / rate * residual, self.noise, rate) / rate
        )

    def _log_step(
        self, slope: Array, count: Array | float, positions: Array, rate: float = 1
    ) -> Array:
        """The step in log sd that zeroes a slope of the form squares / variance - count."""
        prior = self.posterior.scalar_curvatures(self.theta)[positions] / 2 + 0.5
        count = count + prior / rate**2
        return 0.5 * np.log(np.clip(1 + slope / count, 0.02, 50))

    def _residual_rows(self) -> float:
        likelihood = self.posterior.likelihood
        of_eta = np.isin(self.posterior.free[self.latent], likelihood.positions[-1])
        return max(likelihood.counts.sum() - self.determined[of_eta].sum(), 0.1)

    def _tilt(self) -> Array:
        """What integrating out the weights adds to the slope of a noise that is no hyperparameter.

        Without it, the noise would collapse wherever the weights can fit the rows.
        """
        posterior, tilt = self.posterior, np.zeros(self.posterior.size)
        if posterior.noise is not None and not len(self.noise):
            likelihood = posterior.likelihood
            fitted = 1 - self._residual_rows() / likelihood.counts.sum()
            # Every row has its part in it, or the noise's group effects would undo it.
            at, by_row = _noise_predictor(posterior), np.zeros(likelihood.size)
            by_row[likelihood.positions[at]] = likelihood.predictors[at].totals(likelihood.counts)
            tilt[: len(posterior.free)] = (
                noise_share(posterior, self.theta) * fitted * by_row[posterior.free]
            )
        return tilt

    def _advance(self, step: Array, tilt: Array) -> None:
        """Take the step, or the largest fraction of it that improves the density."""

        def height(theta: Array) -> float:
            [own] = self.posterior.log_density(theta[:, None])
            return own + self.sites.log_density(theta[self.latent])

        current = height(self.theta)
        for fraction in 0.5 ** np.arange(30):
            trial = self.theta + fraction * step
            if height(trial) + fraction * step @ tilt >= current - 1e-9:
                self.theta = trial
                return


def information_on(
    positions: Array, likelihood: Likelihood, coefficients: Array, cautious: bool
) -> Curvature:
    """The curvature in some dense coefficients and all the grouped ones, in order of tiers."""
    whole, tiers = likelihood.curvature(coefficients, cautious), likelihood.tiers[positions]
    at = positions[positions < likelihood.dense_size]
    dense, rest = whole.dense[np.ix_(at, at)], positions[len(at) :] - likelihood.dense_size
    cross, grouped = whole.cross[np.ix_(rest, at)], whole.grouped
    if len(rest):
        few, grouped = np.count_nonzero(tiers == 0) - len(at), grouped[rest][:, rest]
        columns = np.hstack([cross, grouped[:, :few].toarray()])
        dense = np.vstack([np.hstack([dense, cross[:few].T]), columns[:few]])
        cross, grouped = columns[few:], grouped[few:, few:]
    ends = accumulate(np.bincount(tiers)[1:].tolist(), initial=0)
    return Curvature(dense, cross, grouped, [slice(*pair) for pair in pairwise(ends)])


def noise_share(posterior: LogPosterior, theta: Array) -> float:
    """d log(spread of y) / d theta[noise]. It vanishes where the parameter sits on its floor."""
    likelihood = posterior.likelihood
    floor = likelihood.parameters[_noise_predictor(posterior)].lower
    slope = likelihood.noise_slope(posterior.coefficients(theta[:, None])[:, 0])
    return float(slope / (1 + floor * np.exp(-theta[posterior.noise])))


def _noise_predictor(posterior: LogPosterior) -> int:
    starts = [span.start for span in posterior.likelihood.spans]
    return starts.index(posterior.free[posterior.noise])


def _inverse(precision: Array) -> Array:
    if not len(precision):
        return precision
    sizes = np.sqrt(np.diag(precision))
    balanced = precision / sizes / sizes[:, None] + 1e-13 * np.eye(len(sizes))
    factor, failed = lapack.dpotrf(balanced, lower=True)
    if failed or not np.isfinite(balanced).all():
        raise LinAlgError
    triangle, _ = lapack.dpotri(factor, lower=True)
    return (triangle + np.tril(triangle, -1).T) / sizes / sizes[:, None]
