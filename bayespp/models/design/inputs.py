"""New rows as the arrays that a model reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayespp.models.design.columns import IMPUTATIONS, Column, Values
from bayespp.models.design.derived import ComputedColumn, Derived, parts_of, table_columns
from bayespp.predictive import Note
from bayespp.support import Array
from bayespp.tables import Table


@dataclass(frozen=True)
class Inputs:
    table: Table
    columns: Sequence[Column]
    values: Values
    unknown: Mapping[str, Array]
    notes: tuple[Note, ...]
    unexposed: Mapping[str, Array] = field(default_factory=dict)  # rows with an exposure of zero

    @classmethod
    def read(cls, columns: Sequence[Column], table: Table) -> "Inputs":
        readings = {column.key: column.read(table) for column in columns}
        notes = {note.text: note for reading in readings.values() for note in reading.notes}
        values = {key: each.values for key, each in readings.items()}
        unknown = {k: r.unknown for k, r in readings.items() if np.count_nonzero(r.unknown)}
        unexposed = {k: r.unexposed for k, r in readings.items() if r.unexposed is not None}
        return cls(table, columns, values, unknown, tuple(notes.values()), unexposed)

    @classmethod
    def trained(cls, columns: Sequence[Column], table: Table) -> "Inputs":
        """Training rows, of which no value counts as unknown."""
        return cls(table, columns, {c.key: c.training_values(table) for c in columns}, {}, ())

    @classmethod
    def made_up(cls, columns: Sequence[Column], count: int) -> "Inputs":
        """Up to IMPUTATIONS rows whose columns are each spread like those of training."""
        orders = np.arange(count) * np.arange(1, 10 * len(columns), 10)[:, None] % IMPUTATIONS
        values = {c.key: c.imputations()[order] for c, order in zip(columns, orders, strict=True)}
        return cls(Table(pd.DataFrame(index=range(count))), columns, values, {}, ())

    def at(self, rows: slice | Array) -> Values:
        return {key: values[rows] for key, values in self.values.items()}

    def as_read(self) -> list[Array]:
        """Each column's values, with NaN where they are unknown."""
        return [
            np.where(self.unknown[key], np.nan, values) if key in self.unknown else values
            for key, values in self.values.items()
        ]

    @cached_property
    def has_unknown(self) -> Array:
        return np.any([np.zeros(len(self.table), bool), *self.unknown.values()], axis=0)

    @cached_property
    def is_unexposed(self) -> Array:
        return np.any([np.zeros(len(self.table), bool), *self.unexposed.values()], axis=0)

    def variants(self, rows: Array) -> Values:
        """IMPUTATIONS copies of these rows, one after another, with their unknown values filled."""
        copies = {key: np.tile(values, (IMPUTATIONS, 1)) for key, values in self.at(rows).items()}
        # Each column is shuffled in its own way, so that several unknowns vary independently.
        orders = {name: at for at, name in enumerate(sorted({c.name for c in self.columns}))}
        for column in self.columns:
            if column.key in self.unknown:
                fills = np.random.default_rng(orders[column.name]).permutation(column.imputations())
                copies[column.key][:, self.unknown[column.key][rows]] = fills[:, None]
        for column in self.columns:
            if isinstance(column, ComputedColumn) and column.key in self.unknown:
                copies[column.key] = column.recomputed(copies)
        return {key: values.ravel() for key, values in copies.items()}

    def take(self, rows: slice) -> "Inputs":
        """These have no notes."""
        unknown = {key: mask[rows] for key, mask in self.unknown.items() if mask[rows].any()}
        unexposed = {key: mask[rows] for key, mask in self.unexposed.items()}
        return Inputs(self.table.take(rows), self.columns, self.at(rows), unknown, (), unexposed)

    def with_typical(self, name: str) -> "Inputs":
        """These rows, with one table column set to its typical value throughout."""
        return self._reread(name, lambda column: Table.of(typical_row(parts_of(column))))

    def with_cells(self, name: str, cells: Array) -> "Inputs":
        """These rows, with other cells in one table column."""
        table = Table.of({name: cells})
        return self._reread(name, lambda _: table)

    def _reread(self, name: str, table_for: Callable[[Column], Table]) -> "Inputs":
        own, count = [column for column in self.columns if name in column.sources], len(self.table)
        values, unknown, unexposed = dict(self.values), dict(self.unknown), dict(self.unexposed)
        for column in own:  # the parts of a column come before it
            if isinstance(column, Derived) and len(column.parts) > 1:
                reading = column.derive(values, unknown, self.table)
            else:
                reading = column.read(table_for(column))
            values[column.key] = np.broadcast_to(reading.values, count)
            unknown[column.key] = np.broadcast_to(reading.unknown, count)
            if reading.unexposed is not None:
                unexposed[column.key] = np.broadcast_to(reading.unexposed, count)
        unknown = {key: rows for key, rows in unknown.items() if rows.any()}
        values = {column.key: values[column.key] for column in self.columns}
        return replace(self, values=values, unknown=unknown, unexposed=unexposed)


def typical_row(columns: Sequence[Column]) -> pd.DataFrame:
    return pd.DataFrame(
        {column.name: [column.typical] for column in table_columns(columns)}, index=[0]
    )
