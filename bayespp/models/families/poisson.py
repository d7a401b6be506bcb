"""y ~ Poisson(exp(eta))."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammainc, gammaincc, gammaln, ndtri

from bayespp.models.families.base import COUNTS, Defaults, NumericFamily, log_link_defaults, rate
from bayespp.models.families.cdfs import count_cdf
from bayespp.support import Array


@dataclass(frozen=True)
class Poisson(NumericFamily):
    eta: Array

    support = COUNTS
    link = "log"

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        return log_link_defaults(y, counts)

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        return pm.Poisson, {"mu": pm.math.exp(eta[:, 0])}

    def logpdf(self, y: Array) -> Array:
        return y * self.eta - self.mean() - np.where(COUNTS.contains(y), gammaln(y + 1), np.inf)

    def score(self, y: Array) -> list[Array]:
        return [y - self.mean()]

    def mean(self) -> Array:
        return rate(self.eta)

    def variance(self) -> Array:
        return self.mean()

    def cdf(self, y: Array) -> Array:
        mean = self.mean()
        return count_cdf(
            y, np.exp(-mean), lambda k: mean / k, lambda: gammaincc(np.floor(y) + 1, mean)
        )

    def survival(self, y: Array) -> Array:
        return gammainc(np.ceil(y), self.mean())

    def quantile(self, level: Array) -> Array:
        z = ndtri(level)  # Cornish and Fisher's expansion
        return np.maximum(self.mean() + z * np.sqrt(self.mean()) + (z * z - 1) / 6, 0)

    def lower_partial_moment(self, y: Array) -> Array:
        mean = self.mean()
        return (y - mean) * self.cdf(y) + mean * np.exp(self.logpdf(np.floor(y)))

    def log_mgf(self, t: float) -> Array:
        return self.mean() * np.expm1(t)
