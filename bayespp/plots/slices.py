"""Made-up rows, in which one or two columns vary and the others stay typical."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from bayespp.decision.strategies import DoseStrategy, Strategy
from bayespp.errors import SpecError, suggestion
from bayespp.fitting.effects import effects
from bayespp.fitting.result import Fit
from bayespp.models.design import (
    CategoryColumn,
    Column,
    Derived,
    GroupColumn,
    Inputs,
    NumberColumn,
    PhaseColumn,
    table_columns,
)
from bayespp.models.regression.known import TrialsColumn
from bayespp.plots.canvas import brief, name_ticks
from bayespp.support import Array
from bayespp.tables import Table

MOST_LEVELS = 12
FEWEST_POINTS_PER_CYCLE = 6


class PolicyLike(Protocol):
    """As much of a `Policy` as a plot needs."""

    @property
    def fit(self) -> Fit: ...

    @property
    def strategy(self) -> Strategy: ...


class Sweep(NamedTuple):
    """One column's values, as a user would write them, and where each goes along an axis."""

    column: Column
    values: Any
    places: Array

    @classmethod
    def of(
        cls, column: Column, points: int, span: Sequence[float] | None, cycles: Sequence[float]
    ) -> Self:
        """`cycles` are the lengths of the column's seasons."""
        if isinstance(column, CategoryColumn):
            commonest = np.sort(np.argsort(-column.shares, kind="stable")[:MOST_LEVELS])
            return cls(column, [column.levels[at] for at in commonest], np.arange(len(commonest)))
        assert isinstance(column, NumberColumn)
        low, high = _usual_range(column) if span is None else span
        if span is None and column.only_cycles and high - low > 1.1 * max(cycles):
            low = round(column.mean / max(cycles) - 0.5) * max(cycles)
            high = low + max(cycles)
        places, step = np.linspace(low, high, points, retstep=True)
        # A cycle too short to draw would show as a false, slower one, so it is held still.
        if short := [each for each in cycles if each < FEWEST_POINTS_PER_CYCLE * step]:
            step = np.ceil(step / max(short)) * max(short)
            places = np.arange(np.ceil(low / max(short)) * max(short), high, step)
        places = np.unique(places.round()) if isinstance(column, TrialsColumn) else places
        return cls(column, pd.to_datetime(places, unit="D") if column.date else places, places)

    @property
    def is_discrete(self) -> bool:
        return isinstance(self.column, CategoryColumn)

    def place(self, table: Table) -> Array:
        """Where real rows go along the axis; NaN for any that has no place."""
        name = self.column.name
        if isinstance(self.column, NumberColumn):
            return table.days(name) if self.column.date else table.numbers(name)
        codes = table.codes(name, [level for level in self.values if level is not None])
        return np.where(codes < 0, np.nan, codes)

    def mark(self, axis: Axis) -> str:
        """Set the axis's ticks, and return its name."""
        if not isinstance(self.column, NumberColumn):
            name_ticks(axis, [brief("(missing)" if v is None else v) for v in self.values])
        elif self.column.date:
            axis.set_major_locator(locator := AutoDateLocator(maxticks=7))
            axis.set_major_formatter(ConciseDateFormatter(locator))
        else:
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        return brief(self.column.name)


@dataclass(frozen=True)
class Slice:
    """The columns that a model and a loss read, and the value at which each is held."""

    columns: Mapping[str, Column]
    held: Mapping[str, Any]
    derived: Sequence[Derived]

    @classmethod
    def of(
        cls, fit: Fit, strategy: Strategy | None = None, at: Mapping[str, Any] | None = None
    ) -> Self:
        # Of two readings of one column, the stricter decides which values make sense.
        columns = {c.name: c for c in sorted(table_columns(fit.model.columns), key=_strictness)}
        costs = strategy.loss.columns if strategy else ()
        if rows := fit.training:
            for name in costs:
                if name not in columns and rows.table.has(name):
                    columns[name] = NumberColumn.learn(name, rows.table, rows.counts)
        held = {name: column.typical for name, column in columns.items()} | dict(at or {})
        for name in costs:
            if name not in held:
                raise SpecError(
                    f"The costs need {name!r}, and the fit knows no typical value of it. "
                    f"Give one: at={{{name!r}: ...}}."
                )
        if columns:  # otherwise the model is a user's own, which reads what it likes
            for name in set(held) - {*columns, *costs}:
                raise _unknown(name, columns)
        return cls(columns, held, [c for c in fit.model.columns if isinstance(c, Derived)])

    def sweep(self, name: str, points: int, span: Sequence[float] | None = None) -> Sweep:
        if name not in self.columns:
            raise _unknown(name, self.columns)
        column, cycles = self.columns[name], self._cycles(name)
        sweep = Sweep.of(column, points, span, cycles)
        own = [each for each in self.derived if name in each.sources]
        if own and span is None and not sweep.is_discrete:
            # The usual range may reach a little past where a term is defined, as 1 / x is not at 0.
            defined = sweep.places[~Inputs.read(own, self.rows(sweep)).has_unknown]
            if 1 < len(defined) < len(sweep.places):
                return Sweep.of(column, points, (defined[0], defined[-1]), cycles)
        return sweep

    def _cycles(self, name: str) -> list[float]:
        return [c.length for c in self.derived if isinstance(c, PhaseColumn) and name in c.sources]

    def rows(self, *sweeps: Sweep) -> Table:
        """Every combination of the sweeps' values, with the last changing fastest."""
        picks = np.indices([len(sweep.places) for sweep in sweeps]).reshape(len(sweeps), -1)
        varied = {
            sweep.column.name: pd.Series(sweep.values).array.take(pick)
            for sweep, pick in zip(sweeps, picks, strict=True)
        }
        return Table.of(pd.DataFrame({**self.held, **varied}))

    def influence(self, fit: Fit, strategy: Strategy | None = None) -> pd.Series:
        """How far each column's usual values move the prediction; the largest first.

        With a treatment it is the effect that they move or, given its strategy, the chosen dose.
        """
        values = {
            column.name: _usual_values(column, self._cycles(column.name))
            for column in table_columns(fit.model.covariates)
            if self.columns[column.name] is column
            and not isinstance(column, GroupColumn | TrialsColumn)
        }
        rows = [{**self.held, name: value} for name, usual in values.items() for value in usual]
        if not rows:
            return pd.Series(dtype=float)
        fit, table = fit.thinned(100), Table.of(pd.DataFrame(rows))
        if isinstance(strategy, DoseStrategy):
            centres = pd.Series(strategy.solve(fit.to_decide(table))[0])
        elif fit.model.treatment:
            centres = effects(fit.model, fit.posterior, table)["mean"]
        elif fit.classes:
            centres = fit.predictive(table).probabilities()
        else:
            centres = fit.predictive(table).quantile([0.25, 0.75])
        spreads = centres.to_numpy().reshape(len(values), len(rows) // len(values), -1).std(axis=1)
        return pd.Series(spreads.sum(axis=1), list(values)).sort_values(ascending=False)


def _usual_range(column: NumberColumn) -> Array:
    """Estimated from the means of slices of the rows, so that neither end is a row's own value."""
    means = np.array(column.profile)
    if np.ptp(means):
        gaps = np.diff(means)
        ends = means[[0, -1]] + [-gaps[:2].min() / 2, gaps[-2:].min() / 2]
    else:
        ends = column.mean + np.array([-2, 2]) * (column.sd or 1)
    floor = 0 if means[0] > -1e-9 * column.sd else -np.inf  # a mean of zeros may round below
    return np.exp(ends) if column.log else np.maximum(ends, floor)


def _usual_values(column: Column, cycles: Sequence[float]) -> Sequence[Any]:
    deciles = column.imputations()[5::10]
    if isinstance(column, CategoryColumn):
        return [column.levels[code] for code in deciles]
    assert isinstance(column, NumberColumn)
    if column.log or not cycles:
        return column.as_written(deciles)
    # The deciles of a regular series may all fall at one point of a cycle.
    for length in sorted((each for each in cycles if each < np.ptp(deciles)), reverse=True):
        deciles = (deciles // length + np.arange(10) * 0.3 % 1) * length
    return pd.to_datetime(deciles, unit="D") if column.date else deciles.tolist()


def _strictness(column: Column) -> tuple[bool, bool]:
    is_discrete = isinstance(column, CategoryColumn | TrialsColumn)
    return is_discrete, isinstance(column, NumberColumn) and column.log


def _unknown(name: str, columns: Mapping[str, Column]) -> SpecError:
    known = suggestion(name, columns) if columns else "The model declares no columns."
    return SpecError(f"There is no column {name!r} to plot. {known}")
