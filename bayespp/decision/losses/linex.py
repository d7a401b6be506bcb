"""The linear-exponential loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayespp.decision.losses.base import NumericLoss
from bayespp.decision.search import Solution
from bayespp.decision.tails import rests_on_few_draws
from bayespp.errors import SpecError
from bayespp.predictive import Condensed, Mixture, Tails
from bayespp.support import Array, number
from bayespp.support.expression import Columns

MOST_UNEVEN = 4  # all the draws, over the effective number that carry an average


@dataclass(frozen=True, repr=False)
class Linex(NumericLoss):
    """exp(a d) - a d - 1, with d = action - outcome. For a > 0, too high is the costly side.

    The best action is -log E exp(-a outcome) / a.
    """

    a: float

    grows_as_a_power = False

    def __post_init__(self) -> None:
        if number(self.a, "a") == 0:
            raise SpecError("Linex needs a != 0. For a symmetric loss use Squared().")

    def __call__(self, action: Array, outcome: Array, columns: Columns) -> Array:
        scaled = self.a * (action - outcome)
        return np.expm1(scaled) - scaled

    def has_finite_expectation(self, tails: Tails, mixture: Mixture, columns: Columns) -> bool:
        return tails.exponential[self.a < 0]

    def solve(self, mixture: Mixture, columns: Columns) -> Solution:
        logs = mixture.components.log_mgf(-self.a)
        if logs is None:
            return super().solve(mixture, columns)
        if isinstance(mixture, Condensed):
            return self._on_nodes(mixture, logs)
        log_mgf = mixture.log_average_exp(logs)
        terms, action = np.exp(logs - log_mgf[:, None]), -log_mgf / self.a
        error = mixture.average_and_error(terms)[1] / abs(self.a)
        error[rests_on_few_draws(terms, mixture.weights)] = np.inf
        return Solution(action, self.a * (mixture.mean - action), error)

    def _on_nodes(self, mixture: Condensed, logs: Array) -> Solution:
        """Only the draws can tell whether a few of them carry the average, or make it infinite."""
        highest = logs.max(axis=1)
        terms = np.exp(logs - highest[:, None])
        mean, error = mixture.estimate(lambda _: terms)
        action, terms = -(highest + np.log(mean)) / self.a, terms / mean[:, None]
        risk = mixture.expectation(
            lambda parts: self.a * (parts.mean() - action[:, None]) + terms - 1
        )
        steeper: Any = mixture.components.log_mgf(-2 * self.a)
        is_even = (np.vecdot(terms**2, abs(mixture.weights)) < MOST_UNEVEN) & np.isfinite(
            steeper
        ).all(axis=1)
        return Solution(np.where(is_even, action, np.nan), risk, error / mean / abs(self.a))
