"""The training table's columns, learned as a model asks for them."""

from dataclasses import dataclass, field

import numpy as np

from bayespp.errors import DataError
from bayespp.models.design.columns import CategoryColumn, Column, GroupColumn, NumberColumn
from bayespp.models.design.formula import Factor
from bayespp.support import Array
from bayespp.tables import Table

IDENTIFIER_SHARE = 0.9  # of the rows, having a label of their own


@dataclass
class ColumnRegistry:
    table: Table
    counts: Array
    columns: dict[str, Column] = field(default_factory=dict)
    values: dict[str, Array] = field(default_factory=dict)
    remarks: dict[str, None] = field(default_factory=dict)
    _seen: dict[Factor, Column | None] = field(default_factory=dict)

    def feature(self, factor: Factor, keep_constant: bool = False) -> Column | None:
        """The column behind a factor; None, with a remark, if nothing can be learned from it."""
        if factor not in self._seen:
            column = self._learn(factor)
            flaw = "is empty" if column is None else self._flaw(column, factor, keep_constant)
            if flaw:
                self.remark(f"Column {factor.column!r} {flaw}, so it was left out.")
            self._seen[factor] = self._keep(column) if column and not flaw else None
        return self._seen[factor]

    def group(self, name: str) -> GroupColumn:
        return self._keep(GroupColumn.learn(name, self.table, self.counts))

    def remark(self, text: str) -> None:
        self.remarks[text] = None

    def _learn(self, factor: Factor) -> Column | None:
        name = factor.column
        if factor.function == "C":
            return CategoryColumn.learn(name, self.table, self.counts)
        kind = self.table.kind(name)
        if kind == "empty":
            return None
        if kind == "category" and not (factor.function or factor.log):
            return CategoryColumn.learn(name, self.table, self.counts)
        return NumberColumn.learn(name, self.table, self.counts, factor.log)

    def _flaw(self, column: Column, factor: Factor, keep_constant: bool) -> str | None:
        if isinstance(column, NumberColumn):
            if (
                column.had_missing
                and np.count_nonzero(~np.isnan(column.read(self.table).values)) < 3
            ):
                return "has under three values"  # which its mean and spread would give away
            needed = factor.function == "offset" or (keep_constant and column.mean != 0)
            return None if column.sd or column.had_missing or needed else "is constant"
        assert isinstance(column, CategoryColumn)
        if len(column.levels) == 1:
            return "is constant"
        labelled = column.shares[: len(column.labels)].sum() * self.counts.sum()
        if factor.function == "C" or len(column.labels) < max(4, IDENTIFIER_SHARE * labelled):
            return None
        if not factor.from_dot:
            raise DataError(
                f"Column {column.name!r} differs in nearly every row, like an identifier. Leave it "
                f"out, or write C({column.name}) if you do want a weight for each label."
            )
        return "differs in nearly every row, like an identifier"

    def _keep[C: Column](self, column: C) -> C:
        if column.key not in self.columns:
            values = column.read(self.table).values
            for key, other in self.columns.items():
                if other.name != column.name and _same(self.values[key], values):
                    self.remark(f"Column {column.name!r} repeats {other.name!r}.")
                    break
            self.columns[column.key], self.values[column.key] = column, values
        return column


def _same(first: Array, second: Array) -> bool:
    return first.dtype == second.dtype and all(
        np.array_equal(first[rows], second[rows], equal_nan=True)
        for rows in (slice(100), slice(None))  # the first rows nearly always settle it
    )
