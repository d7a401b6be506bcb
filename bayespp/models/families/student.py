"""y ~ StudentT(nu, eta, sigma): regression that outliers do not drag."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import betaln, digamma, stdtr, stdtrit

from bayespp.models.families.base import Defaults, NumericFamily, Parameter
from bayespp.models.families.cdfs import student_cdf
from bayespp.models.families.normal import Normal
from bayespp.models.priors import Prior
from bayespp.predictive import FADING, Scale, Tails
from bayespp.support import Array


@dataclass(frozen=True)
class Student(NumericFamily):
    eta: Array
    sigma: Array
    nu: Array

    noise = "sigma"
    is_location_scale = True

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        normal = Normal.defaults(y, counts, classes)
        # nu stays above 2, so that the predictive has a mean and a variance.
        nu = Parameter("nu", Prior("Gamma", alpha=2, beta=0.1), start=5.0, lower=2.0)
        return replace(normal, parameters=(*normal.parameters, nu))

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        sigma, nu = parameters
        # Terms can take nu to where PyMC's density loses all its digits.
        nu = pm.math.minimum(nu, 1e8) if nu.ndim else nu
        return pm.StudentT, {"mu": eta[:, 0], "sigma": sigma, "nu": nu}

    @classmethod
    def tails(cls, infima: Mapping[str, float]) -> Tails:
        return Tails(power=infima["nu"], exponential=(False, False))

    @classmethod
    def axes(cls) -> Mapping[str, Scale]:
        return {**super().axes(), "nu": FADING}

    def logpdf(self, y: Array) -> Array:
        constant = np.log(self.sigma * np.sqrt(self.nu)) + betaln(0.5, self.nu / 2)
        return -(self.nu + 1) / 2 * np.log1p(self._standard(y) ** 2 / self.nu) - constant

    def score(self, y: Array) -> list[Array]:
        z, nu = self._standard(y), self.nu
        pull = (nu + 1) * z / (nu + z * z)
        by_nu = digamma((nu + 1) / 2) - digamma(nu / 2) - np.log1p(z * z / nu) + (pull * z - 1) / nu
        return [pull / self.sigma, (pull * z - 1) / self.sigma, by_nu / 2]

    def mean(self) -> Array:
        return self.eta

    def variance(self) -> Array:
        return np.where(self.nu > 2, self.sigma**2 * self.nu / (self.nu - 2), np.inf)

    def cdf(self, y: Array) -> Array:
        return student_cdf(self.nu, self._standard(y))

    def survival(self, y: Array) -> Array:
        return stdtr(self.nu, -self._standard(y))

    def quantile(self, level: Array) -> Array:
        return self.eta + self.sigma * stdtrit(self.nu, level)

    def lower_partial_moment(self, y: Array) -> Array:
        z, density = self._standard(y), self.sigma * np.exp(self.logpdf(y))
        return self.sigma * (z * self.cdf(y) + (self.nu + z * z) / (self.nu - 1) * density)

    def _standard(self, y: Array) -> Array:
        return (y - self.eta) * (1 / self.sigma)
