"""y ~ Binomial(trials, p), with p = 1 / (1 + exp(-eta))."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc, betaln, expit, ndtri

from bayespp.models.families.base import COUNTS, Defaults, NumericFamily
from bayespp.models.families.cdfs import count_cdf
from bayespp.models.families.logistic import Logistic
from bayespp.support import Array


@dataclass(frozen=True)
class Binomial(NumericFamily):
    eta: Array
    trials: Array

    support = COUNTS
    link = "logit"
    known = "trials"

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        """y is each row's share of successes, and `counts` its trials."""
        return Logistic.defaults(y, counts, 2)

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        return pm.Binomial, {"n": parameters[0].astype("int64"), "logit_p": eta[:, 0]}

    def logpdf(self, y: Array) -> Array:
        n = self.trials
        choices = -np.log1p(n) - betaln(y + 1, n - y + 1)
        choices = np.where(COUNTS.contains(y) & (y <= n), choices, -np.inf)
        return choices + y * self.eta - n * _softplus(self.eta)

    def score(self, y: Array) -> list[Array]:
        return [y - self.mean()]

    def mean(self) -> Array:
        return self.trials / (1 + np.exp(-self.eta))

    def variance(self) -> Array:
        return self.mean() * expit(-self.eta)

    def cdf(self, y: Array) -> Array:
        n, count, odds = self.trials, np.floor(y), np.exp(self.eta)

        def exact() -> Array:
            return betainc(n - count, count + 1, 1 / (1 + odds))

        first = np.exp(-n * _softplus(self.eta))
        is_summed = first.min(initial=1) > 1e-290
        total = (
            count_cdf(y, first, lambda k: odds * ((n - k + 1) / k), exact) if is_summed else exact()
        )
        return np.where(y < 0, 0, np.where(y >= n, 1, total))

    def survival(self, y: Array) -> Array:
        count = np.ceil(y)
        return np.where(
            y > self.trials, 0, betainc(count, self.trials - count + 1, expit(self.eta))
        )

    def flow(self, y: Array) -> Array:
        return y * expit(-self.eta)

    def quantile(self, level: Array) -> Array:
        return np.clip(self.mean() + ndtri(level) * np.sqrt(self.variance()), 0, self.trials)

    def lower_partial_moment(self, y: Array) -> Array:
        count = np.floor(y)
        edge = (self.trials - count) * expit(self.eta) * np.exp(self.logpdf(count))
        return (y - self.mean()) * self.cdf(y) + edge

    def log_mgf(self, t: float) -> Array:
        return self.trials * (_softplus(self.eta + t) - _softplus(self.eta))


def _softplus(eta: Array) -> Array:
    return np.maximum(np.log1p(np.exp(np.minimum(eta, 700))), eta)
