"""y ~ NegativeBinomial with mean mu = exp(eta) and variance mu + mu**2 / alpha."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc, digamma, gammaincinv, gammaln, ndtri

from bayespp.models.families.base import (
    COUNTS,
    Defaults,
    NumericFamily,
    Parameter,
    log_link_defaults,
    rate,
)
from bayespp.models.families.cdfs import count_cdf
from bayespp.models.priors import Prior
from bayespp.predictive import FADING, Scale
from bayespp.support import Array


@dataclass(frozen=True)
class NegativeBinomial(NumericFamily):
    eta: Array
    alpha: Array

    support = COUNTS
    link = "log"
    noise = "alpha"

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        prior = Prior("LogNormal", mu=1.5, sigma=2)
        return log_link_defaults(y, counts, Parameter("alpha", prior, start=2.0))

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        return pm.NegativeBinomial, {"mu": pm.math.exp(eta[:, 0]), "alpha": parameters[0]}

    @classmethod
    def axes(cls) -> Mapping[str, Scale]:
        return {**super().axes(), "alpha": FADING}

    def logpdf(self, y: Array) -> Array:
        alpha = self.alpha
        choices = self._per_count(gammaln, y) - np.where(COUNTS.contains(y), gammaln(y + 1), np.inf)
        log_total = np.log1p(self.mean() / alpha)
        return choices + y * (self.eta - np.log(alpha)) - (y + alpha) * log_total

    def score(self, y: Array) -> list[Array]:
        mean, alpha = self.mean(), self.alpha
        residual = (y - mean) / (mean + alpha)
        return [alpha * residual, self._per_count(digamma, y) - np.log1p(mean / alpha) - residual]

    def noise_slope(self) -> float:
        return -0.5 * float(np.mean(self.mean() / (self.mean() + self.alpha)))

    def mean(self) -> Array:
        return rate(self.eta)

    def variance(self) -> Array:
        mean = self.mean()
        return mean + mean**2 / self.alpha

    def cdf(self, y: Array) -> Array:
        mean, alpha = self.mean(), self.alpha
        failure = mean / (alpha + mean)
        return count_cdf(
            y,
            np.exp(-alpha * np.log1p(mean / alpha)),
            lambda k: failure * ((alpha + k - 1) / k),
            lambda: betainc(alpha, np.floor(y) + 1, alpha / (alpha + mean)),
        )

    def survival(self, y: Array) -> Array:
        return betainc(np.ceil(y), self.alpha, 1 / (1 + self.alpha / self.mean()))

    def quantile(self, level: Array) -> Array:
        # Wilson and Hilferty's cube root, for the gamma distribution with these moments.
        ninth = self.variance() / self.mean() ** 2 / 9
        ratios = np.maximum(1 - ninth + ndtri(level) * np.sqrt(ninth), 0) ** 3
        # Among large counts that can be many away, and each step back needs the CDF.
        ninth, level, mean = np.broadcast_arrays(ninth, level, self.mean())
        far = mean * ninth > 2
        ratios[far] = gammaincinv(1 / (9 * ninth[far]), level[far]) * 9 * ninth[far]
        return mean * ratios

    def lower_partial_moment(self, y: Array) -> Array:
        mean, count = self.mean(), np.floor(y)
        return (y - mean) * self.cdf(y) + mean * (1 + count / self.alpha) * np.exp(
            self.logpdf(count)
        )

    def log_mgf(self, t: float) -> Array:
        return -self.alpha * np.log(np.maximum(1 - self.mean() / self.alpha * np.expm1(t), 0))

    def _per_count(self, special: Any, y: Array) -> Array:
        """special(y + alpha) - special(alpha), once per distinct count where alpha is shared."""
        if len(self.alpha) > 1 or y.shape[1:] != (1,):
            return special(y + self.alpha) - special(self.alpha)
        distinct, positions = np.unique(y[:, 0], return_inverse=True)
        return (special(distinct[:, None] + self.alpha) - special(self.alpha))[positions]
