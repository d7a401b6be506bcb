"""Losses over classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayespp.decision.losses.base import (
    ClassLoss,
    Cost,
    as_expression,
    columns_of,
    require_choice,
    stacked,
)
from bayespp.errors import SpecError, listing
from bayespp.support import Array, remembered
from bayespp.support.expression import Columns, Expression
from bayespp.tables import Label, match_label


@dataclass(frozen=True, repr=False)
class CostMatrix(ClassLoss):
    """costs[action][true class], by label. Gains are negative; text is arithmetic on columns.

    >>> CostMatrix({"approve": {"good": 0, "bad": "0.75 * Amount"},
    ...             "decline": {"good": 50, "bad": 0}}).columns
    ('Amount',)
    """

    costs: Mapping[Label, Mapping[Label, Cost]]

    def __post_init__(self) -> None:
        if not isinstance(self.costs, Mapping) or not all(
            isinstance(row, Mapping) for row in self.costs.values()
        ):
            raise SpecError(
                "Costs go by label, as costs[action][true class]: "
                "{'approve': {'good': 0, 'bad': 5}, 'decline': {'good': 1, 'bad': 0}}."
            )
        object.__setattr__(self, "costs", {a: dict(row) for a, row in self.costs.items()})
        require_choice(list(self._cells))

    @cached_property
    def _cells(self) -> dict[Label, dict[Label, Expression]]:
        return {
            action: {
                label: as_expression(cost, f"The cost of {action!r} when the class is {label!r}")
                for label, cost in row.items()
            }
            for action, row in self.costs.items()
        }

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return columns_of(*(cell for row in self._cells.values() for cell in row.values()))

    def action_labels(self, classes: Sequence[Label]) -> tuple[Label, ...]:
        self._rows(tuple(classes))  # checks them
        return tuple(self.costs)

    def describe(self) -> str:
        rows = {
            a: ", ".join(f"{cost} if {c}" for c, cost in row.items())
            for a, row in self.costs.items()
        }
        return "\n  ".join(["the cost of each action", *(f"{a}: {row}" for a, row in rows.items())])

    def matrix(self, classes: Sequence[Label], columns: Columns) -> Array:
        return stacked([[cell(columns) for cell in row] for row in self._rows(tuple(classes))])

    def in_words(self) -> dict[str, str]:
        return {"Loss": "A cost matrix that is too large to show"}

    def stated_costs(self, classes: Sequence[Label]) -> list[list[Any]]:
        return [
            [a, *(cell.text.removesuffix(".0") for cell in self._row(a, classes))]
            for a in self.costs
        ]

    @remembered
    def _rows(self, classes: tuple[Label, ...]) -> list[list[Expression]]:
        return [self._row(action, classes) for action in self.costs]

    def _row(self, action: Label, classes: Sequence[Label]) -> list[Expression]:
        row = self._cells[action]
        cells = {match_label(label, classes): cell for label, cell in row.items()}
        if len(row) != len(classes) or set(cells) != set(range(len(classes))):
            raise SpecError(
                f"The costs of {action!r} name {listing(row)}, but the target's classes are "
                f"{listing(classes)}. Give one cost for each class, as costs[action][true class]."
            )
        return [cells[position] for position in range(len(classes))]


@dataclass(frozen=True, repr=False)
class ZeroOne(ClassLoss):
    """A mistake costs 1, so the action is the most probable class and its risk is 1 - max p.

    With `reject`, the action "reject" is available at that cost.
    """

    reject: Cost | None = None

    def __post_init__(self) -> None:
        _ = self.columns  # checks the cost

    @property
    def _reject(self) -> list[Expression]:
        return [] if self.reject is None else [as_expression(self.reject, "The cost of rejecting")]

    @property
    def columns(self) -> tuple[str, ...]:
        return columns_of(*self._reject)

    def in_words(self) -> dict[str, str]:
        rejecting = {"Rejecting": str(self.reject)} if self._reject else {}
        return {"A wrong class": "1"} | rejecting | super().in_words()

    def action_labels(self, classes: Sequence[Label]) -> tuple[Label, ...]:
        if self._reject and "reject" in classes:
            raise SpecError("A class is already called 'reject'. Name the actions in a CostMatrix.")
        return (*_in_order(classes), *["reject" for _ in self._reject])

    def matrix(self, classes: Sequence[Label], columns: Columns) -> Array:
        guesses = [[np.array(guess != truth) for truth in classes] for guess in _in_order(classes)]
        return stacked(guesses + [[cost(columns)] * len(classes) for cost in self._reject])


def _in_order(classes: Sequence[Label]) -> list[Label]:
    return sorted(classes, key=lambda label: (isinstance(label, str), label))
