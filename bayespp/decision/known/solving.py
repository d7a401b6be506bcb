"""Each rule as a lottery over Bayes rules, found exactly."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayespp.decision.known.spaces import Space, WeightedStakes
from bayespp.decision.labels import Labels
from bayespp.decision.rules import Minimax, NeymanPearson
from bayespp.support import Array

LEAST_PRIOR = 1e-12  # a class with no prior still breaks ties
NEGLIGIBLE = 1e-7  # a change in p(action | class) that is not worth randomising for


class Found(NamedTuple):
    lottery: WeightedStakes
    priors: Array
    gap: float = 0.0


@dataclass(frozen=True)
class Solver:
    space: Space
    costs: Array  # (actions, classes)
    labels: Labels

    def stakes(self, priors: Array) -> Array:
        return self.costs * np.maximum(priors, LEAST_PRIOR)

    def rates(self, lottery: WeightedStakes) -> Array:
        return np.sum([share * self.space.rates(stakes) for share, stakes in lottery], axis=0)

    def reply(self, priors: Array) -> Array:
        """The class risks of the Bayes rule."""
        return (self.costs * self.space.rates(self.stakes(priors))).sum(axis=0)

    def bayes(self, priors: Array) -> Found:
        return Found([(1.0, self.stakes(priors))], priors)

    def minimax(self, rule: Minimax) -> Found:
        game, allowances = rule.game(self.reply, self.labels)
        solved = game.solve(allowances, tolerance=1e-11)
        lottery = list(zip(solved.shares, map(self.stakes, solved.rule_priors), strict=True))
        return Found(self._simplest(lottery), solved.least_favourable, solved.gap)

    def neyman_pearson(self, rule: NeymanPearson, priors: Array) -> Found:
        """Surcharge the limited mistake until it meets the limit, and mix the rules either side."""
        cell = self.labels.action(rule.action), self.labels.class_(rule.given)

        def surcharged(log_price: float) -> Array:
            stakes = self.stakes(priors)
            stakes[cell] += np.exp(log_price) * (np.ptp(self.costs) or 1)
            return stakes

        def excess(log_price: float) -> float:
            return self.space.rates(surcharged(log_price))[cell] - rule.at_most

        if excess(-np.inf) <= 0:
            return self.bayes(priors)
        low, high = -600.0, 600.0
        while high - low > 1e-7:
            middle = (low + high) / 2
            low, high = (middle, high) if excess(middle) > 0 else (low, middle)
        low = low if excess(low) > 0 else -np.inf
        share = excess(high) / (excess(high) - excess(low))
        lottery = [(share, surcharged(low)), (1 - share, surcharged(high))]
        return Found(self._simplest(lottery), priors)

    def _simplest(self, lottery: WeightedStakes) -> WeightedStakes:
        """Where risks change smoothly, a lottery of close rules is the one rule between them."""
        single = [(1.0, mean_stakes(lottery))]
        same = np.allclose(self.rates(single), self.rates(lottery), rtol=0, atol=NEGLIGIBLE)
        return single if same else lottery


def mean_stakes(lottery: WeightedStakes) -> Array:
    return np.sum([share * stakes for share, stakes in lottery], axis=0)
