"""The cheapest rule that keeps one kind of mistake under a limit."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from bayespp.decision.actions import conditional_risks
from bayespp.decision.labels import Labels
from bayespp.decision.rules.base import Population
from bayespp.decision.rules.tuned import Cases, RandomisedRule, TunedRule
from bayespp.errors import DataError
from bayespp.support import Array, number
from bayespp.support.formatting import as_stated
from bayespp.tables import Label

USUAL_SHARE, LARGEST_SHARE = 1 / 3, 2 / 3  # of the training rows held back


@dataclass(frozen=True)
class NeymanPearson(TunedRule):
    """Take `action` for at most the share `at_most` of class `given`, with this `confidence`.

    That mistake is surcharged by an order statistic of held-out rows' break-even surcharges (Tong,
    Feng and Li, Science Advances 4, 2018), so the limit holds even if the model is wrong.
    """

    action: Label
    given: Label
    at_most: float
    confidence: float = 0.95

    def __post_init__(self) -> None:
        number(self.at_most, "at_most", 0, 1)
        number(self.confidence, "confidence", 0, 1)

    @property
    def rows_needed(self) -> int:
        return math.ceil(math.log1p(-self.confidence) / math.log1p(-self.at_most) - 1e-9)

    def check(self, labels: Labels) -> None:
        labels.action(self.action)
        labels.class_(self.given)

    def aim(self) -> str:
        return (
            f"Actions are the cheapest that give “{self.action}” to at most "
            f"{as_stated(self.at_most)} of “{self.given}” cases, with "
            f"{as_stated(self.confidence)} confidence"
        )

    def within_limits(self, expected: Array, labels: Labels, population: Population) -> Array:
        """Where the limited action is the cheapest, it is taken by lot as often as allowed."""
        action, given = labels.action(self.action), population.outcomes == labels.class_(self.given)
        free = super().within_limits(expected, labels, population)
        allowed = self.at_most * population.weights[given].sum()
        if (wanted := population.weights[given] @ free[given, action]) <= allowed:
            return free
        barred = expected + np.where(np.arange(len(labels.actions)) == action, np.inf, 0)
        kept = allowed / wanted
        return kept * free + (1 - kept) * super().within_limits(barred, labels, population)

    def share_to_hold_back(self, labels: Labels, class_counts: Array) -> float:
        available = class_counts[labels.class_(self.given)]
        if self.rows_needed > LARGEST_SHARE * available:
            total = math.ceil(self.rows_needed / LARGEST_SHARE)
            raise self._too_few(f"so {total:,} in the training table, which has {available:,.0f}")
        return max(USUAL_SHARE, self.rows_needed / available)

    def tune(
        self, lottery: RandomisedRule, cases: Cases, labels: Labels, seed: int
    ) -> RandomisedRule:
        action, given = labels.action(self.action), labels.class_(self.given)
        cases = cases.take(np.flatnonzero(cases.y == given))
        count = int(cases.counts.sum() + 1e-6)
        if count < self.rows_needed:
            raise self._too_few(f"and there are {count:,}")
        allowed = _most_exceedances(count, self.at_most, self.confidence)

        weights = np.maximum(cases.probabilities * lottery.mean_ratios, 1e-300)
        risks = conditional_risks(weights, cases.costs)
        rival = np.delete(risks, action, axis=1).min(axis=1)
        break_even = (rival - risks[:, action]) / weights[:, given]
        order = np.argsort(-break_even)
        edge = order[np.searchsorted(cases.counts[order].cumsum(), allowed + 1e-9, "right")]
        price = break_even[edge]
        # Ties at the price are broken at random, so their share is a uniform order statistic.
        margin = 1e-7 * (abs(rival[edge]) + abs(risks[edge, action])) / weights[edge, given]
        above = cases.counts[break_even > price + margin].sum()
        tied = cases.counts[abs(break_even - price) <= margin].sum()
        rank = allowed - above + 1
        lot = np.random.default_rng(seed).beta(rank, max(tied - rank + 1, 1))

        prices = np.zeros((2, *cases.costs.shape[1:]))
        prices[:, action, given] = np.maximum([price - margin, price + margin], 0)
        findings = {"price": float(max(price, 0)), "held_out_rows": count, "allowed_rows": allowed}
        return RandomisedRule(
            np.array([lot, 1 - lot]), np.tile(lottery.mean_ratios, (2, 1)), prices, findings
        )

    def _too_few(self, detail: str) -> DataError:
        return DataError(
            f"A limit of {self.at_most:g} at confidence {self.confidence:g} needs "
            f"{self.rows_needed:,} held-out rows of class {self.given!r}, {detail}. "
            "Add rows, or relax the limit or the confidence."
        )


def _most_exceedances(count: int, rate: float, confidence: float) -> int:
    """The most rows above the threshold that still show a true rate under `rate`."""
    candidates = np.arange(math.ceil(count * rate) + 1 if confidence >= 0.5 else count)
    return max(int((bdtr(candidates, count, rate) <= 1 - confidence + 1e-12).sum()) - 1, 0)
