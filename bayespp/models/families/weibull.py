"""P(y > t) = exp(-(t / exp(eta)) ** alpha): a hazard that rises with time if alpha is above 1."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammainc, gammaln

from bayespp.models.families.base import (
    POSITIVE,
    Defaults,
    NumericFamily,
    Parameter,
    mean_and_spread,
    rate,
)
from bayespp.models.priors import Prior
from bayespp.predictive import Tails
from bayespp.support import Array


@dataclass(frozen=True)
class Weibull(NumericFamily):
    eta: Array
    alpha: Array

    support = POSITIVE
    link = "log"
    noise = "alpha"
    has_orthogonal_noise = False

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        mean, spread = mean_and_spread(np.log(y), counts)
        shape = np.pi / np.sqrt(6) / spread  # by the moments of log y
        alpha = Parameter("alpha", Prior("LogNormal", mu=np.log(shape), sigma=2), start=shape)
        return Defaults(mean + np.euler_gamma / shape, spread, (alpha,))

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        return pm.Weibull, {"alpha": parameters[0], "beta": pm.math.exp(eta[:, 0])}

    @classmethod
    def tails(cls, infima: Mapping[str, float]) -> Tails:
        return Tails(exponential=(True, infima["alpha"] > 1))

    def logpdf(self, y: Array) -> Array:
        log_hazard = self._log_cumulative_hazard(y)
        density = log_hazard - np.exp(log_hazard) + np.log(self.alpha) - np.log(y)
        return np.where(y > 0, density, -np.inf)

    def score(self, y: Array) -> list[Array]:
        log_hazard = self._log_cumulative_hazard(y)
        excess = np.exp(log_hazard) - 1
        return [self.alpha * excess, (1 - log_hazard * excess) / self.alpha]

    def noise_slope(self) -> float:
        return -1.0

    def mean(self) -> Array:
        return rate(self.eta + gammaln(1 + 1 / self.alpha))

    def variance(self) -> Array:
        power = 1 / self.alpha
        return self.mean() ** 2 * np.expm1(gammaln(1 + 2 * power) - 2 * gammaln(1 + power))

    def cdf(self, y: Array) -> Array:
        return -np.expm1(self.log_survival(y))

    def log_survival(self, y: Array) -> Array:
        return -np.exp(self._log_cumulative_hazard(y))

    def quantile(self, level: Array) -> Array:
        return rate(self.eta + np.log(-np.log1p(-level)) / self.alpha)

    def lower_partial_moment(self, y: Array) -> Array:
        return y * self.cdf(y) - self.mean() * gammainc(1 + 1 / self.alpha, -self.log_survival(y))

    def _log_cumulative_hazard(self, y: Array) -> Array:
        return self.alpha * (np.log(np.maximum(y, 0)) - self.eta)
