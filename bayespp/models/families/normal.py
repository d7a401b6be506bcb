"""y ~ Normal(eta, sigma)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from bayespp.models.families.base import Defaults, NumericFamily, Parameter, mean_and_spread
from bayespp.models.priors import Prior
from bayespp.support import Array

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)


@dataclass(frozen=True)
class Normal(NumericFamily):
    eta: Array
    sigma: Array

    noise = "sigma"
    is_location_scale = True

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        mean, spread = mean_and_spread(y, counts)
        # The floor keeps the posterior proper when the columns predict the target exactly.
        prior = Prior("Gamma", alpha=2, beta=2 / spread)
        return Defaults(mean, spread, (Parameter("sigma", prior, spread, lower=1e-5 * spread),))

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        return pm.Normal, {"mu": eta[:, 0], "sigma": parameters[0]}

    @classmethod
    def gaussian_outcome(cls, y: Array) -> Array:
        return y

    def logpdf(self, y: Array) -> Array:
        return -0.5 * np.square(self._standard(y)) - (np.log(self.sigma) + LOG_ROOT_2PI)

    def score(self, y: Array) -> list[Array]:
        z = self._standard(y)
        return [z / self.sigma, (z * z - 1) / self.sigma]

    def mean(self) -> Array:
        return self.eta

    def variance(self) -> Array:
        return self.sigma**2

    def cdf(self, y: Array) -> Array:
        return ndtr(self._standard(y))

    def log_survival(self, y: Array) -> Array:
        return log_ndtr(-self._standard(y))

    def quantile(self, level: Array) -> Array:
        return self.eta + self.sigma * ndtri(level)

    def lower_partial_moment(self, y: Array) -> Array:
        z = self._standard(y)
        return self.sigma * (z * ndtr(z) + np.exp(-0.5 * z * z - LOG_ROOT_2PI))

    def log_mgf(self, t: float) -> Array:
        return t * self.eta + 0.5 * (t * self.sigma) ** 2

    def _standard(self, y: Array) -> Array:
        return (y - self.eta) * (1 / self.sigma)
