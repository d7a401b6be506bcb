"""The linear-exponential loss."""

from dataclasses import dataclass

import numpy as np

from bayespp.decision.losses.base import NumericLoss
from bayespp.decision.search import Solution
from bayespp.decision.tails import rests_on_few_draws
from bayespp.errors import SpecError
from bayespp.predictive import Mixture, Tails, average_and_error
from bayespp.support import Array, number
from bayespp.support.expression import Columns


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
        log_mgf = mixture.log_average_exp(logs)
        terms, action = np.exp(logs - log_mgf[:, None]), -log_mgf / self.a
        error = average_and_error(terms, mixture.weights)[1] / abs(self.a)
        error[rests_on_few_draws(terms, mixture.weights)] = np.inf
        return Solution(action, self.a * (mixture.mean - action), error)
