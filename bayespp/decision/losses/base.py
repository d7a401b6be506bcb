"""The two kinds of loss: over classes, and over numbers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import fields
from typing import ClassVar

import numpy as np

from bayespp.decision.expression import Columns, Expression
from bayespp.decision.search import Solution, best_in_set, best_on_line
from bayespp.errors import SpecError
from bayespp.predictive import Mixture, Tails
from bayespp.predictive.sample import Sample
from bayespp.support.arrays import Array
from bayespp.support.checks import number
from bayespp.support.records import Record
from bayespp.tables import Label

type Cost = float | str


class Loss(Record, ABC):
    """A frozen dataclass of settings. Its methods take the rows' `columns` as arrays."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that costs are computed from."""
        return ()

    def describe(self) -> str:
        return repr(self)

    def __repr__(self) -> str:
        settings = ((f.name, getattr(self, f.name)) for f in fields(self) if f.init)
        shown = ", ".join(f"{name}={value!r}" for name, value in settings if value is not None)
        return f"{type(self).__name__}({shown})"


class ClassLoss(Loss):
    @abstractmethod
    def action_labels(self, classes: Sequence[Label]) -> tuple[Label, ...]:
        """The actions, in the order that breaks ties."""

    @abstractmethod
    def matrix(self, classes: Sequence[Label], columns: Columns) -> Array:
        """Costs as (rows or 1, actions, classes)."""


class NumericLoss(Loss):
    grows_as_a_power: ClassVar[bool] = True

    @abstractmethod
    def __call__(self, action: Array, outcome: Array, columns: Columns) -> Array:
        """The loss, elementwise; the arguments broadcast against each other."""

    @abstractmethod
    def has_finite_expectation(self, tails: Tails, mixture: Mixture, columns: Columns) -> bool: ...

    def tail_diverges(
        self, tails: Tails, mixture: Mixture, action: Array, columns: Columns
    ) -> Array:
        """The rows where, far out in an exponential tail, the loss rises faster than density falls.

        Whether it does depends on each row's own scale, so it cannot be declared in advance.
        """
        rising = np.zeros(len(mixture), bool)
        for side in np.array([-1, 1])[
            np.array(tails.exponential) & (not isinstance(mixture, Sample))
        ]:
            latest, previous = np.zeros(len(mixture), bool), np.full(len(mixture), np.nan)
            for distance in 2.0 ** np.arange(3, 11):
                outcome = mixture.mean + side * distance * np.sqrt(mixture.variance)
                outcome = outcome.round() if mixture.support.discrete else outcome
                height = np.log(abs(self(action, outcome, columns))) + mixture.logpdf(outcome)
                latest = np.where(np.isfinite(height - previous), height > previous, latest)
                previous = height
            rising |= latest
        return rising

    @property
    def action_bounds(self) -> tuple[float, float] | None:
        return None

    def numeric_actions(self) -> Array:
        """The only actions allowed; empty if any number is."""
        return np.empty(0)

    def solve(self, mixture: Mixture, columns: Columns) -> Solution:
        """The action of least expected loss. Losses with a closed form override this search."""
        outcomes, weights = mixture.quadrature()

        def losses(action: Array) -> Array:
            return self(action[:, None], outcomes, per_node(columns))

        if len(actions := self.numeric_actions()):
            return best_in_set(losses, actions, weights)
        return best_on_line(losses, outcomes, weights, self.action_bounds)


def per_node(columns: Columns) -> Columns:
    return {name: values[:, None] for name, values in columns.items()}


def as_expression(cost: Cost, name: str) -> Expression:
    """A cost, given as a number or as arithmetic on columns."""
    return Expression(cost if isinstance(cost, str) else repr(number(cost, name)))


def columns_of(*expressions: Expression) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for each in expressions for name in each.columns))


def stacked(costs: Sequence[Sequence[Array]]) -> Array:
    """costs[action][class], each a number or one per row, as (rows or 1, actions, classes)."""
    cells = np.broadcast_arrays(*(np.atleast_1d(cell) for row in costs for cell in row))
    return np.stack(cells, axis=1).reshape(len(cells[0]), len(costs), len(costs[0])).astype(float)


def require_choice(actions: Sequence[object]) -> None:
    if len(actions) < 2 or len(set(actions)) < len(actions):
        raise SpecError(f"A decision needs two or more distinct actions, not {list(actions)!r}.")
