"""Rules, and the class priors and prices that they settle on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from bayespp.decision.actions import NO_ACTION, bayes_actions
from bayespp.decision.expression import Columns
from bayespp.decision.losses import NumericLoss
from bayespp.decision.search import Solution
from bayespp.errors import SpecError, listing, suggestion
from bayespp.predictive import Mixture
from bayespp.support.arrays import Array
from bayespp.support.checks import number
from bayespp.support.records import Record
from bayespp.tables import Label, match_label


@dataclass(frozen=True)
class Labels:
    actions: tuple[Label, ...]
    classes: tuple[Label, ...]

    def action(self, label: Label) -> int:
        return _position(label, self.actions, "action")

    def class_(self, label: Label) -> int:
        return _position(label, self.classes, "class")

    def by_class(self, values: Array) -> dict[Label, float]:
        return dict(zip(self.classes, values.tolist(), strict=True))

    def class_priors(self, given: Mapping[Label, float]) -> Array:
        """Rates by label as an array, checked to cover the classes and sum to one."""
        if not isinstance(given, Mapping):
            raise SpecError(f"class_priors gives each class its rate, as a dict; not {given!r}.")
        rates = {self.class_(c): number(rate, f"The prior of {c!r}") for c, rate in given.items()}
        if len(rates) != len(self.classes) or len(given) != len(rates):
            raise SpecError(
                f"class_priors names {listing(given)}; "
                f"give one rate for each of {listing(self.classes)}."
            )
        priors = np.array([rates[position] for position in range(len(rates))])
        if (priors < 0).any() or abs(priors.sum() - 1) > 1e-6:
            raise SpecError(
                "Class priors must not be negative, and must sum to 1; "
                f"these sum to {priors.sum():.6g}."
            )
        return priors / priors.sum()


@dataclass(frozen=True)
class Cases:
    """Labelled rows, with probabilities from a model that has not seen their labels."""

    probabilities: Array  # (rows, classes)
    costs: Array  # (rows, actions, classes)
    y: Array
    counts: Array
    class_priors: Array | None = None  # those that the probabilities assume, if not the rows' own

    def take(self, rows: Array) -> "Cases":
        return Cases(
            self.probabilities[rows],
            self.costs[rows],
            self.y[rows],
            self.counts[rows],
            self.class_priors,
        )

    def class_risks(self, action_probabilities: Array) -> tuple[Array, Array]:
        """Each true class's mean realised cost and its standard error; NaN for an absent class."""
        losses = np.einsum(
            "ra,ra->r", action_probabilities, self.costs[np.arange(len(self.y)), :, self.y]
        )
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
    findings: Mapping[str, Any] = field(
        default_factory=dict
    )  # what the rule reports, as plain data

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
        return np.tensordot(self.shares, self.prices, 1)

    def action_probabilities(self, probabilities: Array, costs: Array) -> Array:
        """The probability of each action (rows, actions); all zero where a cost is NaN."""
        action_probabilities = np.zeros(costs.shape[:2])
        for share, ratios, prices in zip(self.shares, self.ratios, self.prices, strict=True):
            action_probabilities += share * one_hot(
                bayes_actions(probabilities * ratios, costs + prices), costs.shape[1]
            )
        return action_probabilities


@dataclass(frozen=True)
class Rule(Record):
    """Every hook's default is what the Bayes rule does."""

    takes_numbers: ClassVar[bool] = False
    takes_class_priors: ClassVar[bool] = True
    needs_tuning: ClassVar[bool] = False  # on labelled rows; such a rule may also randomise
    is_about_batch: ClassVar[bool] = False

    def check(self, labels: Labels) -> None:
        """Refuse settings that name an unknown action or class."""

    def share_to_hold_back(self, labels: Labels, class_counts: Array) -> float:
        """Of the training rows, where leave-one-out probabilities will not do for tuning."""
        return 0.0

    def tune(
        self, lottery: RandomisedRule, cases: Cases, labels: Labels, seed: int
    ) -> RandomisedRule:
        return lottery

    def action_probabilities(
        self, lottery: RandomisedRule, probabilities: Array, costs: Array
    ) -> Array:
        return lottery.action_probabilities(probabilities, costs)

    def assign(self, risks: Array, labels: Labels) -> tuple[Array, Array]:
        """For a rule about the batch: every row's action, and each action's price."""
        raise NotImplementedError

    def solve(self, loss: NumericLoss, mixture: Mixture, columns: Columns) -> Solution:
        return loss.solve(mixture, columns)


@dataclass(frozen=True)
class Bayes(Rule):
    """Each row gets the action of least expected loss."""

    takes_numbers = True


def at_class_priors(y: Array, counts: Array, priors: Array | None) -> Array:
    """The counts, rescaled by class so that the rows stand for a population with these priors."""
    return (
        counts
        if priors is None
        else counts * (counts.sum() * priors[y] / np.bincount(y, counts)[y])
    )


def one_hot(actions: Array, count: int) -> Array:
    return (actions[:, None] == np.arange(count)).astype(float)


def sample_actions(action_probabilities: Array, uniforms: Array | float) -> Array:
    """The action that each row's uniform number picks."""
    totals = action_probabilities.cumsum(axis=1)
    picked = (totals <= np.reshape(uniforms, (-1, 1)) * totals[:, -1:]).sum(axis=1)
    return np.where(totals[:, -1] > 0, picked, NO_ACTION)


def _position(label: Label, known: Sequence[Label], kind: str) -> int:
    position = match_label(label, known)
    if position is None:
        raise SpecError(f"There is no {kind} {label!r}. {suggestion(label, known)}")
    return position
