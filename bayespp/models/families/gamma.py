"""y ~ Gamma with mean exp(eta) and shape alpha."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import digamma, gammainc, gammaincc, gammaincinv, gammaln

from bayespp.models.families.base import (
    POSITIVE,
    Defaults,
    NumericFamily,
    Parameter,
    log_link_defaults,
    mean_and_spread,
    rate,
)
from bayespp.models.priors import Prior
from bayespp.support import Array


@dataclass(frozen=True)
class Gamma(NumericFamily):
    eta: Array
    alpha: Array

    support = POSITIVE
    link = "log"
    noise = "alpha"

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        mean, spread = mean_and_spread(y, counts)
        shape = (mean / spread) ** 2
        prior = Prior("LogNormal", mu=np.log(shape), sigma=2)
        return log_link_defaults(y, counts, Parameter("alpha", prior, start=shape))

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        return pm.Gamma, {"alpha": parameters[0], "beta": parameters[0] * pm.math.exp(-eta[:, 0])}

    def logpdf(self, y: Array) -> Array:
        log_ratio, alpha = np.log(y) - self.eta, self.alpha
        constant = alpha * np.log(alpha) - gammaln(alpha)
        density = alpha * (log_ratio - np.exp(log_ratio)) + constant - np.log(y)
        return np.where(y > 0, density, -np.inf)

    def score(self, y: Array) -> list[Array]:
        log_ratio, alpha = np.log(y) - self.eta, self.alpha
        excess = np.exp(log_ratio) - 1
        return [alpha * excess, log_ratio - excess + (np.log(alpha) - digamma(alpha))]

    def mean(self) -> Array:
        return rate(self.eta)

    def variance(self) -> Array:
        return self.mean() ** 2 / self.alpha

    def cdf(self, y: Array) -> Array:
        return gammainc(self.alpha, np.maximum(y, 0) * self.alpha / self.mean())

    def survival(self, y: Array) -> Array:
        return gammaincc(self.alpha, y * self.alpha / self.mean())

    def quantile(self, level: Array) -> Array:
        return gammaincinv(self.alpha, level) / self.alpha * self.mean()

    def lower_partial_moment(self, y: Array) -> Array:
        mean = self.mean()
        return (y - mean) * self.cdf(y) + y * mean / self.alpha * np.exp(self.logpdf(y))

    def log_mgf(self, t: float) -> Array:
        return -self.alpha * np.log(np.maximum(1 - t * self.mean() / self.alpha, 0))
