"""Rules that are tuned on labelled rows, and the randomised rules that they settle on."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from bayespp.decision.actions import bayes_actions, one_hot
from bayespp.decision.labels import Labels
from bayespp.decision.risks import Risks
from bayespp.decision.rules.base import Rule
from bayespp.support import Array, Record


@dataclass(frozen=True)
class Cases:
    """Labelled rows, with probabilities from a model that has not seen their labels."""

    probabilities: Array  # (rows, classes)
    costs: Array  # (rows, actions, classes)
    y: Array
    counts: Array
    class_priors: Array | None = None  # those that the probabilities assume, if not the rows' own

    def take(self, rows: Array) -> "Cases":
        by_row = self.probabilities[rows], self.costs[rows], self.y[rows], self.counts[rows]
        return Cases(*by_row, self.class_priors)

    def class_risks(self, action_probabilities: Array) -> tuple[Array, Array]:
        """Each true class's mean realised cost and its standard error; NaN for an absent class."""
        losses = np.vecdot(action_probabilities, self.costs[np.arange(len(self.y)), :, self.y])
        sizes, totals, squares = (
            np.bincount(self.y, self.counts * losses**power, self.costs.shape[2])
            for power in (0, 1, 2)
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            means = totals / sizes
            return means, np.sqrt(
                np.maximum(squares / sizes - means**2, 0) / np.maximum(sizes - 1, 1)
            )


@dataclass(frozen=True, eq=False)
class RandomisedRule(Record):
    """A lottery over Bayes rules, each with its own class priors and surcharges on the costs."""

    shares: Array  # (rules,)
    ratios: Array  # (rules, classes): of its class priors to the model's
    prices: Array  # (rules, actions, classes)
    findings: Mapping[str, Any] = field(default_factory=dict)  # plain data, for reports

    @classmethod
    def plain(cls, labels: Labels, ratios: Array | None = None) -> Self:
        ratios = np.ones(len(labels.classes)) if ratios is None else ratios
        return cls(
            np.ones(1), ratios[None], np.zeros((1, len(labels.actions), len(labels.classes)))
        )

    @property
    def mean_ratios(self) -> Array:
        return self.shares @ self.ratios

    @property
    def mean_prices(self) -> Array:
        return np.einsum("r,rac->ac", self.shares, self.prices)

    def action_probabilities(self, probabilities: Array, costs: Array) -> Array:
        """(rows, actions), from the model's class probabilities; all zero where a cost is NaN."""
        total = np.zeros(costs.shape[:2])
        for share, ratios, prices in zip(self.shares, self.ratios, self.prices, strict=True):
            actions = bayes_actions(probabilities * ratios, costs + prices)
            total += share * one_hot(actions, costs.shape[1])
        return total


class TunedRule(Rule):
    """It needs a target with classes. The rule that `tune` returns makes the choices."""

    takes_class_priors: ClassVar[bool] = True

    def choose(self, risks: Risks) -> Array:
        return risks.bayes_actions()

    def share_to_hold_back(self, labels: Labels, class_counts: Array) -> float:
        """Of the training rows, where leave-one-out probabilities will not do for tuning."""
        return 0.0

    @abstractmethod
    def tune(
        self, lottery: RandomisedRule, cases: Cases, labels: Labels, seed: int
    ) -> RandomisedRule: ...


def at_class_priors(y: Array, counts: Array, priors: Array | None) -> Array:
    """The counts, rescaled by class so that the rows stand for a population with these priors."""
    if priors is None:
        return counts
    return counts * (counts.sum() * priors[y] / np.bincount(y, counts)[y])
