"""The rows that a model learns from, or is scored on."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayespp.errors import DataError
from bayespp.models.design import Column, ColumnRegistry, Inputs, Target
from bayespp.predictive import Response
from bayespp.support import Array, row_hashes
from bayespp.tables import Table


@dataclass(frozen=True)
class LabelledRows:
    """The rows of a table that have a target."""

    table: Table
    target: Target
    response: Response

    def __len__(self) -> int:
        return len(self.response)

    @property
    def counts(self) -> Array:
        return self.response.counts

    @classmethod
    def read(cls, table: Table, target: Target, case_weights: str | None = None) -> Self:
        y = target.read(table)
        counts = table.numbers(case_weights) if case_weights else np.ones(len(y))
        if (bad := ~np.isnan(y) & ~(counts >= 0)).any():
            raise DataError(
                f"{table.place(int(bad.argmax()))}: the case weight {case_weights!r} is "
                f"{counts[bad.argmax()]:g}. It must count the row's cases: zero or more."
            )
        counts = np.where(np.isnan(y), 0, counts)
        response = Response(y, counts, target.censored(table, counts > 0))
        rows = cls(table, target, response).counted(counts)
        if not len(rows):
            where = table.source or "The table"
            raise DataError(f"{where} has no row with a value of {target.name!r} to learn from.")
        return rows

    def counted(self, counts: Array) -> Self:
        """The same rows with other counts. Those counted zero times are dropped."""
        kept = np.flatnonzero(counts > 0)
        return replace(self, response=replace(self.response, counts=counts)).take(kept)

    def take(self, positions: Array) -> Self:
        if np.array_equal(positions, np.arange(len(self))):
            return self
        return type(self)(self.table.take(positions), self.target, self.response[positions])

    def class_counts(self) -> Array:
        """Empty for a numeric target."""
        count = len(self.target.classes or ())
        return np.bincount(self.response.classes, self.counts, count) if count else np.empty(0)

    def values(self, columns: Sequence[Column]) -> Array:
        """The target and then the columns, as (rows, any). Every file format gives the same."""
        own = Inputs.read(columns, self.table).as_read()
        return np.array([self.response.value, *own], dtype=float).T

    def registry(self, columns: Sequence[Column]) -> ColumnRegistry:
        """These rows, as a model that has learned its columns would train on them."""
        values = {each.key: each.training_values(self.table) for each in columns}
        return ColumnRegistry(
            self.table, self.counts, columns={c.key: c for c in columns}, values=values
        )

    def hashes(self, columns: Sequence[Column], counted: bool = True) -> Array:
        counts, censored = self.counts**counted, self.response.censored
        signed = counts if censored is None else np.where(censored, -counts, counts)
        return row_hashes(np.insert(self.values(columns), 1, signed, axis=1))

    def fingerprint(self, columns: Sequence[Column]) -> str:
        """Recognises exactly these rows, in any order."""
        return hashlib.sha256(np.sort(self.hashes(columns)).tobytes()).hexdigest()


def read_times(table: Table, name: str) -> Array:
    kind = table.kind(name)
    if kind == "category" and table.is_ordered(name):
        codes = table.codes(name, table.levels(name))
        times = np.where(codes < 0, np.nan, codes)
    elif kind in ("category", "empty"):
        raise DataError(
            f"The time {name!r} holds labels, which have no order. Give it as dates or numbers."
        )
    else:
        times = table.days(name) if kind == "date" else table.numbers(name)
    if np.isnan(times).any():
        raise DataError(
            f"{table.place(int(np.isnan(times).argmax()))}: the time {name!r} is missing. "
            "Fill it in, or leave the row out."
        )
    return times
