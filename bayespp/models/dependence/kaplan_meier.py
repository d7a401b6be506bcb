"""Survival from censored times, over plain arrays. A row that has not ended outlasts its time."""

from typing import NamedTuple

import numpy as np

from bayespp.support import Array


class Curve(NamedTuple):
    times: Array  # distinct, in order
    ends: Array
    at_risk: Array
    paces: Array  # the mean relative hazard of those at risk

    def survival(self, times: Array) -> Array:
        """P(T > time)."""
        return np.exp(self.log_survival(times))

    def log_survival(self, times: Array) -> Array:
        """Of a row whose relative hazard is 1."""
        with np.errstate(divide="ignore"):
            steps = np.log1p(-np.minimum(self.ends / self.at_risk, 1)) / self.paces
        return np.append(0, steps.cumsum())[self._steps(times)]

    def error(self, times: Array) -> Array:
        """The standard error of `survival` (Greenwood's)."""
        terms = self.ends / self.at_risk / np.maximum(self.at_risk - self.ends, 1e-100)
        return self.survival(times) * np.append(0, terms.cumsum())[self._steps(times)] ** 0.5

    def _steps(self, times: Array) -> Array:
        return np.searchsorted(self.times, times, "right")


def kaplan_meier(times: Array, ended: Array, counts: Array, hazards: Array | float = 1) -> Curve:
    distinct, slots = np.unique(times, return_inverse=True)
    at_risk, weighted = (_from_each_on(slots, each) for each in (counts, counts * hazards))
    return Curve(distinct, np.bincount(slots, counts * ended), at_risk, weighted / at_risk)


def expected_ranks(times: Array, ended: Array, counts: Array) -> Array:
    """From 0 to 1. Unlike a time's own rank, its mean does not depend on when it was censored."""
    curve = kaplan_meier(times, ended, counts)
    return 1 - (curve.survival(times) + ended * curve.survival(just_before(times))) / 2


def cox_index(features: Array, times: Array, ended: Array, counts: Array) -> tuple[Array, float]:
    """Each row's log relative hazard, under standard normal priors, and the gain in log density."""
    from scipy.optimize import minimize

    slots, events = np.unique(times, return_inverse=True)[1], counts * ended
    ends = np.bincount(slots, events)

    def cost(weights: Array) -> tuple[float, Array]:
        index = features @ weights
        index = np.maximum(index - index.max(), -600)
        at_risk = _from_each_on(slots, hazards := counts * np.exp(index))
        residuals = events - hazards * (ends / at_risk).cumsum()[slots]
        log_density = events @ index - ends @ np.log(at_risk) - weights @ weights / 2
        return -log_density, weights - residuals @ features

    start = np.zeros(features.shape[1])
    best = minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 100})
    return features @ best.x, cost(start)[0] - best.fun


def just_before(times: Array) -> Array:
    return np.nextafter(times, -np.inf)


def _from_each_on(slots: Array, values: Array) -> Array:
    return np.bincount(slots, values)[::-1].cumsum()[::-1]
