"""The training table's columns, learned as a model asks for them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayespp.errors import DataError
from bayespp.models.design import privacy
from bayespp.models.design.columns import CategoryColumn, Column, GroupColumn, NumberColumn
from bayespp.models.design.derived import ComputedColumn, Derived, JoinedColumn, PhaseColumn
from bayespp.models.design.factors import Factor
from bayespp.support import Array
from bayespp.tables import Table

IDENTIFIER_SHARE = 0.9  # of the rows, having a label of their own


class _UnusableError(Exception):
    """Why a column is left out, in words that follow its name."""


@dataclass
class ColumnRegistry:
    table: Table
    counts: Array
    classes: Array | None = None  # each row's, if the model will hold totals by class
    exposures: Collection[str] = ()  # the columns whose logs are offsets to a rate
    columns: dict[str, Column] = field(default_factory=dict)
    values: dict[str, Array] = field(default_factory=dict)
    remarks: dict[str, None] = field(default_factory=dict)
    _seen: dict[Factor, Column | None] = field(default_factory=dict)
    _by_values: dict[object, list[str]] = field(default_factory=dict)  # keys of equal columns

    def feature(self, factor: Factor, keep_constant: bool = False) -> Column | None:
        """The column behind a factor; None, with a remark, if nothing can be learned from it."""
        if factor not in self._seen:
            try:
                self._seen[factor] = self._keep(self._learn(factor, keep_constant))
            except _UnusableError as flaw:
                self.remark(f"Column {factor.name!r} {flaw}, so it was left out.")
                self._seen[factor] = None
        return self._seen[factor]

    def group(self, name: str) -> GroupColumn:
        """A column that is already a category keeps its levels, so no hidden label comes back."""
        known = self._seen.get(Factor(name))
        if isinstance(known, CategoryColumn):
            return self._keep(GroupColumn(name, known.levels, known.shares, known.hides_rare))
        return self._keep(GroupColumn.learn(name, self.table, self.counts))

    def joined(self, names: Sequence[str]) -> GroupColumn:
        parts = [self.group(name) for name in names]
        if len(parts) == 1:
            return parts[0]
        return self._keep(JoinedColumn.of(parts, self.values, self.counts))

    def forget(self, column: Column) -> None:
        """The model will not read this column after all."""
        del self.columns[column.key], self.values[column.key]

    def remark(self, text: str) -> None:
        self.remarks[text] = None

    def summarised(self, present: Array) -> Array:
        """The rows that a column's summary covers.

        A tiny class stays out: its values would be the overall totals less the other classes'.
        """
        everyone = np.ones(len(present), bool)
        if self.classes is None:
            return everyone
        rows = privacy.in_large_classes(everyone, self.classes, self.counts)
        rows &= privacy.in_large_classes(present, self.classes, self.counts) | ~present
        return rows if (rows & present).any() else everyone

    def _learn(self, factor: Factor, keep_constant: bool) -> Column:
        if factor.function == "C":
            return self._category(factor)
        kinds = [self.table.kind(name) for name in factor.sources]
        if "empty" in kinds:
            raise _UnusableError("is empty")
        if kinds == ["category"] and factor == Factor(factor.column):
            return self._category(factor)
        return self._number(factor, keep_constant)

    def _number(self, factor: Factor, keep_constant: bool) -> NumberColumn:
        column = _number_column(factor, self.table, self.counts)
        values = column.read(self.table).values
        present = ~np.isnan(values)
        if not (rows := self.summarised(present)).all():
            column = _number_column(factor, *self._part(rows))
        if column.had_missing and present.sum() < privacy.FEWEST_CASES:
            raise _UnusableError("has under three values")
        rows &= present
        if self._guards(factor) and privacy.stands_out(values[rows], self.counts[rows]):
            raise _UnusableError("is constant but for one or two rows")
        needed = factor.function == "offset" or (keep_constant and column.mean != 0)
        if not (column.sd or (factor.function != "season" and (column.had_missing or needed))):
            raise _UnusableError("is constant")
        multipliers = set(factor.multipliers)
        is_exposure = factor.log and bool(multipliers) and multipliers <= set(self.exposures)
        return replace(column, is_exposure=is_exposure)

    def _category(self, factor: Factor) -> CategoryColumn:
        name, (table, counts) = factor.column, self._part(self.summarised(self.counts > 0))
        column = CategoryColumn.learn(name, table, counts)
        if len(column.levels) == 1:
            raise _UnusableError("is constant")
        if factor.function == "C":
            return column
        labelled = column.shares[: len(column.labels)].sum() * counts.sum()
        if len(column.labels) >= max(4, IDENTIFIER_SHARE * labelled):
            if factor.from_dot:
                raise _UnusableError("differs in nearly every row, like an identifier")
            raise DataError(
                f"Column {name!r} differs in nearly every row, like an identifier. Leave it "
                f"out, or write C({name}) if you do want a weight for each label."
            )
        cases = np.bincount(column.training_values(table), privacy.cases(counts))
        return self._without_rare_labels(column, cases[: len(column.labels)], self._guards(factor))

    def _without_rare_labels(
        self, column: CategoryColumn, cases: Array, guarded: bool
    ) -> CategoryColumn:
        fewest = privacy.fewest_cases(column)
        rare = cases < fewest
        found = f"has under {fewest} rows for {rare.sum():,} of its {len(rare):,} labels"
        if not guarded and len(rare) > privacy.MANY_LABELS and rare.mean() > 0.5:
            self.remark(f"Column {column.name!r} {found}. A saved file will hold them all.")
        if not (guarded and rare.any()):
            return column
        hidden = column.hiding(rare, pooled=bool(cases[rare].sum() >= fewest))
        name = column.name
        request = f"C({name})" if self.classes is not None else f"C({name}) or (1 | {name})"
        if len(hidden.levels) < 2:
            raise _UnusableError(f"{found} (to keep them, write {request})")
        self.remark(f"Column {name!r} {found}. They are not kept unless you write {request}.")
        return hidden

    def _guards(self, factor: Factor) -> bool:
        """A regression may hold whatever its formula names. Totals by class give more away."""
        return factor.from_dot or self.classes is not None

    def _part(self, rows: Array) -> tuple[Table, Array]:
        table = self.table if rows.all() else self.table.take(np.flatnonzero(rows))
        return table, self.counts[rows]

    def _keep[C: Column](self, column: C) -> C:
        for part in column.parts if isinstance(column, Derived) else ():
            self._keep(part)
        kept = self.columns.get(column.key)
        if kept is None or (isinstance(kept, NumberColumn) and kept.only_cycles):
            values = column.training_values(self.table)
            alike = self._by_values.setdefault((values.dtype, hash((values + 0).tobytes())), [])
            for other in filter(None, map(self.columns.get, alike)):
                if set(other.sources).isdisjoint(column.sources):
                    self.remark(f"Column {column.name!r} repeats {other.name!r}.")
                    break
            alike.append(column.key)
            self.columns[column.key], self.values[column.key] = column, values
        return column


def _number_column(factor: Factor, table: Table, counts: Array) -> NumberColumn:
    if factor.function == "season":
        return PhaseColumn.of(factor.name, factor.column, factor.period, table, counts)
    if factor.expression:
        return ComputedColumn.of(factor.column, factor.expression, factor.log, table, counts)
    return NumberColumn.learn(factor.column, table, counts, factor.log)
