"""The number that a family must know of each row: its trials, or its offset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayespp.errors import DataError
from bayespp.models.design import ColumnRegistry, Design, NumberColumn, Term
from bayespp.models.design.bases import Polynomial
from bayespp.models.design.columns import Reading
from bayespp.tables import Table


@dataclass(frozen=True, eq=False)
class TrialsColumn(NumberColumn):
    """It is no feature, so any number of trials is as good as those of training."""

    @property
    def key(self) -> str:
        return f"trials:{self.name}"

    def read(self, table: Table) -> Reading:
        values = table.numbers(self.name)
        if (wrong := ~((values >= 0) & (values % 1 == 0))).any():
            row = int(wrong.argmax())
            found = "missing" if np.isnan(values[row]) else f"{values[row]:g}"
            raise DataError(
                f"{table.place(row)}: the number of trials {self.name!r} is {found}. It must be "
                "a whole number, zero or more. Correct the row, or leave it out."
            )
        return Reading(values, np.zeros(len(values), bool), [])


def trials_design(name: str, registry: ColumnRegistry) -> Design:
    column = TrialsColumn.learn(registry.table.find(name), registry.table, registry.counts)
    registry.columns[column.key] = column
    registry.values[column.key] = column.training_values(registry.table)
    return Design((Term((Polynomial(column.name, column.key, (column.mean,)),)),), np.eye(2)[:, 1:])


def offset_design(offsets: Sequence[Term], registry: ColumnRegistry) -> Design:
    """The sum of the offsets, less its mean in training."""
    total = sum(term.matrix(registry.values)[:, 0] for term in offsets)
    mean = np.average(total, weights=registry.counts)
    return Design(tuple(offsets), np.array([[-mean], *[[1.0]] * len(offsets)]))
