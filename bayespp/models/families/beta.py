"""y ~ Beta with mean mu = 1 / (1 + exp(-eta)) and variance mu (1 - mu) / (1 + nu)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc, betaincinv, digamma, gammaln, logit

from bayespp.models.families.base import (
    LOGIT_UNIT,
    STEP,
    Defaults,
    NumericFamily,
    Parameter,
    mean_and_spread,
    rate,
)
from bayespp.models.priors import Prior
from bayespp.predictive import Support
from bayespp.support import Array


@dataclass(frozen=True)
class Beta(NumericFamily):
    eta: Array
    nu: Array

    support = Support("a share above 0 and below 1", 0, 1)
    link = "logit"
    noise = "nu"

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        mean, spread = mean_and_spread(y, counts)
        precision = max(mean * (1 - mean) / spread**2 - 1, 0.1)
        nu = Parameter("nu", Prior("LogNormal", mu=np.log(precision), sigma=3), start=precision)
        return Defaults(float(logit(mean)), LOGIT_UNIT / 2, (nu,))

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        return pm.Beta, {"mu": pm.math.sigmoid(eta[:, 0]), "nu": parameters[0]}

    def logpdf(self, y: Array) -> Array:
        a, b = self._shapes
        density = (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - gammaln(a) - gammaln(b)
        return np.where((y > 0) & (y < 1), density + gammaln(self.nu), -np.inf)

    def score(self, y: Array) -> list[Array]:
        (a, b), nu = self._shapes, self.nu
        by_a, by_b = np.log(y) - digamma(a), np.log1p(-y) - digamma(b)
        return [a * b / nu * (by_a - by_b), (a * by_a + b * by_b) / nu + digamma(nu)]

    def survival_score(self, y: Array) -> list[Array]:
        return [self._by_differences("eta", STEP, y), self._by_differences("nu", STEP * self.nu, y)]

    def mean(self) -> Array:
        return 1 / (1 + rate(-self.eta))

    def variance(self) -> Array:
        a, b = self._shapes
        return a * b / (self.nu**2 * (1 + self.nu))

    def cdf(self, y: Array) -> Array:
        return betainc(*self._shapes, np.clip(y, 0, 1))

    def survival(self, y: Array) -> Array:
        return betainc(*self._shapes[::-1], np.clip(1 - y, 0, 1))

    def quantile(self, level: Array) -> Array:
        return betaincinv(*self._shapes, level)

    def lower_partial_moment(self, y: Array) -> Array:
        return (y - self.mean()) * self.cdf(y) + y * (1 - y) / self.nu * np.exp(self.logpdf(y))

    @property
    def _shapes(self) -> tuple[Array, Array]:
        odds = rate(self.eta)
        b = self.nu / (1 + odds)
        return odds * b, b
