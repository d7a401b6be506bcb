"""log y ~ Normal(eta, sigma)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayespp.models.families.base import POSITIVE, Defaults, NumericFamily, rate
from bayespp.models.families.normal import Normal
from bayespp.models.priors import Prior
from bayespp.predictive import Tails
from bayespp.support import Array


@dataclass(frozen=True)
class LogNormal(NumericFamily):
    eta: Array
    sigma: Array

    support = POSITIVE
    link = "log"
    noise = "sigma"
    is_location_scale = True

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        normal = Normal.defaults(np.log(y), counts, classes)
        # The moments of y grow as exp(sigma**2), so the prior's tail must fall faster than that.
        light = Prior("Weibull", alpha=3, beta=1.3 * normal.unit)
        return replace(normal, parameters=(replace(normal.parameters[0], prior=light),))

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        return pm.LogNormal, {"mu": eta[:, 0], "sigma": parameters[0]}

    @classmethod
    def gaussian_outcome(cls, y: Array) -> Array:
        return np.log(y)

    @classmethod
    def tails(cls, infima: Mapping[str, float]) -> Tails:
        return Tails(exponential=(True, False))

    def logpdf(self, y: Array) -> Array:
        return np.where(y > 0, self._of_log.logpdf(np.log(y)) - np.log(y), -np.inf)

    def score(self, y: Array) -> list[Array]:
        return self._of_log.score(np.log(y))

    def mean(self) -> Array:
        return rate(self._of_log.log_mgf(1))

    def variance(self) -> Array:
        return self.mean() ** 2 * np.expm1(self.sigma**2)

    def cdf(self, y: Array) -> Array:
        return self._of_log.cdf(np.log(np.maximum(y, 0)))

    def log_survival(self, y: Array) -> Array:
        return self._of_log.log_survival(np.log(np.maximum(y, 0)))

    def quantile(self, level: Array) -> Array:
        return rate(self._of_log.quantile(level))

    def lower_partial_moment(self, y: Array) -> Array:
        size_biased = LogNormal(self.eta + self.sigma**2, self.sigma)
        return y * self.cdf(y) - self.mean() * size_biased.cdf(y)

    @property
    def _of_log(self) -> Normal:
        return Normal(self.eta, self.sigma)
