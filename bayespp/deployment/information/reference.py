"""The rows that show how columns go together, and the cases that they suggest for a new row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.stats import skew

from bayespp.decision.ensemble import MEMBERS
from bayespp.deployment.information.conditional import (
    Conditional,
    Levels,
    Nodes,
    atom_of,
    of_number,
)
from bayespp.deployment.information.points import COUNTS, Points, point_count, points, tailed_strata
from bayespp.errors import DataError, warn
from bayespp.models.design import CategoryColumn, Column, NumberColumn
from bayespp.support import Array, limits, row_hashes
from bayespp.tables import MISSING, Label, Table

FEWEST_ROWS, MOST_ROWS = 30, 5000
FEW_VALUES = 10  # a number with no more is treated as levels
MANY_VALUES = 30  # with more, a repeated row is a copy and not a coincidence
MOST_FEATURES = 200  # of one category: its commonest levels
OUTER, OUTER_AMONG_SEVERAL = 32, 20  # values of the column that is learned
MOST_INNER = 1024  # cases of the others, which stay unknown, for each of those values


@dataclass(frozen=True)
class Variable:
    """A table column as floats: numbers, days, or positions in `levels`. NaN is missing."""

    name: str
    levels: tuple[Label, ...] | None
    is_date: bool

    @classmethod
    def of(cls, name: str, column: Column | None, table: Table) -> Self:
        """`column` is the model's reading of it. One that only the loss reads is a number."""
        levels = table.levels(name) if isinstance(column, CategoryColumn) else None
        return cls(name, levels, isinstance(column, NumberColumn) and column.date)

    def read(self, table: Table) -> Array:
        if self.levels is None:
            return table.days(self.name) if self.is_date else table.numbers(self.name)
        codes = table.codes(self.name, self.levels)
        return np.where(codes == MISSING, np.nan, codes)

    def cells(self, values: Array) -> Any:
        if self.levels is not None:
            return pd.Index(self.levels).array.take(values.astype(int))
        return pd.to_datetime(values, unit="D").array if self.is_date else values

    def features(self, values: Array, seen: Array) -> Array:
        """For a regression on it. `seen` has the reference rows' values."""
        present, missing = seen[~np.isnan(seen)], np.isnan(values)
        if self.levels is not None:
            return np.c_[values[:, None] == _common(seen), missing]
        filled = np.where(missing, np.median(present) if len(present) else 0, values)
        if len(present) and np.ptp(present) and present.min() > 0 and skew(present) > 0.5:
            return np.c_[filled, np.log(np.maximum(filled, present.min() / 2)), missing]
        return np.c_[filled, missing]


class Cases(NamedTuple):
    """Ways to fill each row in: values of one column (outer), and for each, of the rest (inner)."""

    values: dict[str, Array]  # (rows, outer, inner)
    masses: Array  # (rows, outer, inner)
    tilts: Array  # (members, rows, outer, inner)
    halves: Array  # (splits, inner): as `Points` has them
    support: Array  # (rows,): the reference rows behind the outer column's distribution
    inner_support: int  # and the fewest behind an inner one's


@dataclass(frozen=True)
class Reference:
    variables: Mapping[str, Variable]
    values: Mapping[str, Array]
    units: Array  # rows of one unit are left out together
    groups: Array | None  # which serve as the units if there are enough
    grouped_by: str | None
    _learned: dict[tuple[str, ...], Conditional] = field(default_factory=dict)

    @classmethod
    def of(
        cls, columns: Mapping[str, Column | None], table: Table, counts: Array, groups: str | None
    ) -> Self:
        variables = {name: Variable.of(name, column, table) for name, column in columns.items()}
        values = np.column_stack([each.read(table) for each in variables.values()])
        # In the order of their hashes, rows are shuffled alike however they were sorted.
        order = np.argsort(hashes := row_hashes(values), kind="stable")
        totals = counts[order].cumsum()
        count = int(np.clip(totals[-1], min(len(table), MOST_ROWS), MOST_ROWS))
        rows = order[totals.searchsorted((np.arange(count) + 0.5) * totals[-1] / count)]
        by_name = dict(zip(variables, values[rows].T, strict=True))
        numbers = (by_name[name] for name, each in variables.items() if each.levels is None)
        groups = groups if groups and table.has(groups) else None
        codes = table.codes(groups, table.levels(groups))[rows] if groups else None
        if any(len(np.unique(each)) > MANY_VALUES for each in numbers):
            units = hashes[rows]
        else:
            units = np.arange(count)
        return cls(variables, by_name, units, codes, groups)

    def has_same_rows(self, other: "Reference") -> bool:
        return (
            (self.variables, self.grouped_by) == (other.variables, other.grouped_by)
            and all(np.array_equal(v, other.values[k], True) for k, v in self.values.items())
            and np.array_equal(self.units, other.units)
            and np.array_equal(self.groups, other.groups)  # type: ignore[arg-type]
        )

    def is_unlike(self, name: str, values: Array) -> Array:
        """Where these are a gap or a level that under two reference rows have."""
        seen = self.values[name]
        unlike = np.isnan(values) & (np.isnan(seen).sum() < 2)
        if self.variables[name].levels is not None:
            unlike |= ~np.isnan(values) & ~np.isin(values, _common(seen))
        return unlike

    def cases(self, known: Mapping[str, Array], count: int, unknown: Sequence[str]) -> Cases:
        """For `count` rows. The first of `unknown` is the outer, and each is given those before."""
        first, *others = unknown
        values = dict(known)
        masses: Array = np.ones(count)
        tilts: Array = np.ones((MEMBERS, count))
        point: Array = np.zeros(count, int)

        def branch(chances: Array, by: Array) -> None:
            nonlocal values, masses, tilts, point
            values = {key: each.repeat(chances.shape[1]) for key, each in values.items()}
            point = point.repeat(chances.shape[1])
            masses = (masses[:, None] * chances).ravel()
            tilts = (tilts[..., None] * by).reshape(MEMBERS, -1)

        strata = tailed_strata(OUTER_AMONG_SEVERAL if others else OUTER)[None]
        outer = self._nodes(first, values, count, strata)
        branch(outer.masses, outer.tilts)
        values[first] = outer.values.ravel()
        # Every outer value meets the same points, or their noise would pass for information.
        numbers, sampled, inner = self._inner(others)
        branch(inner.masses[None], np.ones(len(inner.masses)))
        point = np.arange(len(masses)) % len(inner.masses)
        for name in others:
            strata = inner.strata[numbers.index(name), point] if name in numbers else np.empty(0)
            nodes = self._nodes(name, values, len(masses), strata)
            if name in sampled:
                levels = inner.strata[len(numbers) + sampled.index(name), point].mean(axis=1)
                nodes = _at_levels(nodes, levels)
            branch(nodes.masses, nodes.tilts)
            values[name] = nodes.values.ravel()
        shape = count, outer.values.shape[1], -1
        filled = {name: values[name].reshape(shape) for name in unknown}
        masses, tilts = masses.reshape(shape), tilts.reshape(MEMBERS, *shape)
        # An inner column's tilts must not move mass between outer values.
        totals = np.vecdot(tilts, masses) + 1e-300
        tilts *= (outer.tilts * outer.masses / totals)[..., None]
        halves = inner.halves[:, point[: masses.shape[2]]]
        fewest = min((len(self._present(name)) for name in others), default=len(self.units))
        return Cases(filled, masses, tilts, halves, outer.cases, fewest)

    def _inner(self, names: Sequence[str]) -> tuple[list[str], list[str], Points]:
        """The numbers; the columns with too many branches to try; and points with an axis for each.

        A column's branches are its levels, or the two sides of a hurdle.
        """
        numbers = [name for name in names if not self._has_levels(name)]
        branches = {name: len(self._distinct(name)) for name in names} | {
            name: 1 if atom_of(self._present(name)) is None else 2 for name in numbers
        }
        count, sampled = point_count(len(numbers)), []
        if count * prod(branches.values()) > MOST_INNER:
            count = size = COUNTS[-1]
            for name in names:
                if size * branches[name] > MOST_INNER:
                    sampled.append(name)
                else:
                    size *= branches[name]
        return numbers, sampled, points(len(numbers) + len(sampled), count)

    def _nodes(self, name: str, given: Mapping[str, Array], count: int, strata: Array) -> Nodes:
        names = sorted(given)
        if (key := (name, *names)) not in self._learned:
            self._learned[key] = self._learn(name, names)
        return self._learned[key].nodes(self._features(given, names, count), strata)

    def _learn(self, name: str, given: Sequence[str]) -> Conditional:
        y, x = self.values[name], self._features(self.values, given, len(self.units))
        present = ~np.isnan(y)
        units = pd.factorize(self.units[present])[0]
        if (count := len(np.unique(units))) < FEWEST_ROWS:
            raise DataError(
                f"Only {count} independent reference rows have a value of {name!r}, too few to "
                f"learn how it varies. Pass at least {FEWEST_ROWS} as reference=."
            )
        if self.groups is not None:
            groups, seen = pd.factorize(self.groups[present])
            if len(seen) >= FEWEST_ROWS:
                units = groups
            elif self.grouped_by not in (name, *given):
                warn(
                    f"The reference rows have only {len(seen)} groups of {self.grouped_by!r}, so "
                    f"their rows count as independent. If {name!r} differs by group, the value's "
                    f"error is understated. Pass at least {FEWEST_ROWS} groups as reference=."
                )
        if not self._has_levels(name):
            return of_number(x[present], y[present], units)
        limits.UNKNOWN_LEVELS.check(len(self._distinct(name)), f"The unknown column {name!r}")
        return Levels.learn(x[present], y[present], units)

    def _features(self, values: Mapping[str, Array], names: Sequence[str], count: int) -> Array:
        each = (self.variables[name].features(values[name], self.values[name]) for name in names)
        return np.hstack([np.empty((count, 0)), *each])

    def _present(self, name: str) -> Array:
        return self.values[name][~np.isnan(self.values[name])]

    def _distinct(self, name: str) -> Array:
        return np.unique(self._present(name))

    def _has_levels(self, name: str) -> bool:
        return self.variables[name].levels is not None or len(self._distinct(name)) <= FEW_VALUES


def _common(codes: Array) -> Array:
    counts = np.bincount(codes[~np.isnan(codes)].astype(int))
    return np.argsort(-counts, kind="stable")[: min(MOST_FEATURES, (counts > 1).sum())]


def _at_levels(nodes: Nodes, levels: Array) -> Nodes:
    """Each row's one node at its quantile in `levels`."""
    at = (nodes.masses.cumsum(axis=1)[:, :-1] < levels[:, None]).sum(axis=1, keepdims=True)
    values, tilts = (
        np.take_along_axis(a, i, -1) for a, i in ((nodes.values, at), (nodes.tilts, at[None]))
    )
    return Nodes(values, np.ones(at.shape), tilts, nodes.cases)
