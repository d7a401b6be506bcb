"""What is remembered of each training column, and how new rows are read against it.

Only aggregates are kept, since all of it is saved.
"""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayespp.errors import DataError, shortened
from bayespp.predictive import Note
from bayespp.support import Array, Record, namespace
from bayespp.tables import MISSING, UNSEEN, Label, Table

IMPUTATIONS = 100  # values tried in turn, draw by draw, in place of an unknown one
RANGE_MARGIN = 0.26  # of the training range; a value further out than this gets a note
PROFILE_SLICES = 25
FEWEST_ROWS_PER_SLICE = 5
RARE = "(rare)"  # the level that stands for every label which is not kept
USUAL_RARE_SHARE = 0.2  # from here on, labels that are not kept are no sign of a change in coding

type Values = Mapping[str, Array]  # by Column.key


class Reading(NamedTuple):
    values: Array
    unknown: Array
    notes: list[Note]
    unexposed: Array | None = None  # the rows where an exposure is zero


@dataclass(frozen=True, eq=False)
class Column(Record, ABC):
    name: str

    @property
    def sources(self) -> tuple[str, ...]:
        """The table columns that it reads."""
        return (self.name,)

    @property
    @abstractmethod
    def key(self) -> str:
        """Tells apart different readings of one table column."""

    @property
    @abstractmethod
    def typical(self) -> Any:
        """A middling value, as the user would write it."""

    @abstractmethod
    def read(self, table: Table) -> Reading: ...

    @abstractmethod
    def imputations(self) -> Array:
        """IMPUTATIONS values, spread like the training rows."""

    def training_values(self, table: Table) -> Array:
        return self.read(table).values

    def _note(self, text: str, rows: Array, table: Table, unknown: bool = False) -> list[Note]:
        if not np.count_nonzero(rows):
            return []
        example = f"{table.place(int(rows.argmax()))}: {text}" if unknown else None
        return [Note(", ".join(self.sources), f"{self.name} {text}", rows, example)]

    def _missing_note(self, missing: Array, table: Table, had_missing: bool) -> list[Note]:
        if had_missing:
            return [
                replace(note, is_missing=True) for note in self._note("is missing", missing, table)
            ]
        return self._note("is missing, as it never was in training", missing, table, unknown=True)


@dataclass(frozen=True, eq=False)
class NumberColumn(Column):
    """Values are floats, NaN where missing: logs if `log`, and days since 1970 if `date`."""

    log: bool
    date: bool
    whole: bool
    had_missing: bool
    mean: float
    sd: float
    low: float  # beyond these, a value is far outside the training range
    high: float
    profile: tuple[float, ...]  # the means of equal slices of the sorted rows
    end: float | None = None  # of a date: a round one, later than all those of training
    is_exposure: bool = False  # its log is an offset, so that at zero nothing can happen
    only_cycles: bool = False  # it is read for its seasons alone, so no value is out of range

    @classmethod
    def learn(cls, name: str, table: Table, counts: Array, log: bool = False) -> Self:
        date = table.kind(name) == "date"
        values = table.days(name) if date else table.numbers(name)
        if log and (values <= 0).any():
            row = int((values <= 0).argmax())
            raise DataError(
                f"{table.place(row)}: column {name!r} is {values[row]:g}, which has no log. "
                f"Use s({name}) instead, or shift the column, as log({name} + 1) does."
            )
        return cls.summarising(name, values, counts, log, date)

    @classmethod
    def summarising(
        cls, name: str, values: Array, counts: Array, log: bool, date: bool = False, **more: Any
    ) -> Self:
        present = ~np.isnan(values)
        if not present.any():
            raise DataError(f"Column {name!r} is empty. Leave it out of the formula.")
        whole = not (values[present] % 1).any()
        values, counts = np.log(values[present]) if log else values[present], counts[present]
        least, most = values.min(), values.max()
        if max(-least, most) > 1e100:
            raise DataError(f"Column {name!r} holds values beyond 1e100. Rescale or remove them.")
        mean = float(np.average(values, weights=counts) if most > least else most)
        sd = math.sqrt(np.average((values - mean) ** 2, weights=counts))
        # Rounded outward to whole deviations, which hides the extremes in any units.
        margin = RANGE_MARGIN * (most - least)
        low = mean - sd * math.ceil((mean - least + margin) / (sd or 1))
        high = mean + sd * math.ceil((most - mean + margin) / (sd or 1))
        profile = tuple((mean + _slice_means(values - mean, counts)).tolist())
        end = _end(values, whole) if date and not log else None
        gaps = not present.all()
        return cls(name, log, date, whole, gaps, mean, sd, low, high, profile, end, **more)

    @property
    def key(self) -> str:
        return f"{'log' if self.log else 'number'}:{self.name}"

    @property
    def typical(self) -> Any:
        [middle] = self.as_written(np.median(self.profile, keepdims=True))
        return float(round(middle)) if self.whole and not self.date else middle

    def as_written(self, values: Array) -> Any:
        values = np.exp(values) if self.log else values
        return pd.to_datetime(values.round(), unit="D") if self.date else values

    def read(self, table: Table) -> Reading:
        values = table.days(self.name) if self.date else table.numbers(self.name)
        missing = np.isnan(values)
        notes = self._missing_note(missing, table, self.had_missing)
        return self._checked(values, missing & (not self.had_missing), notes, table)

    def _checked(self, values: Array, unknown: Array, notes: list[Note], table: Table) -> Reading:
        unexposed = values == 0 if self.is_exposure else None
        if self.log:
            no_log = values < 0 if self.is_exposure else values <= 0
            notes += self._note("is not positive, so has no log", no_log, table, unknown=True)
            unknown |= no_log
        values = self.logged(values)
        if not self.only_cycles:
            far = (values < self.low) | (values > self.high)
            notes += self._note("is far outside the training range", far, table)
            if self.end is not None:
                notes += self._note("is after the last date in training", values >= self.end, table)
        return Reading(values, unknown, notes, unexposed)

    def logged(self, values: Array) -> Array:
        xp = namespace(values)
        return xp.log(xp.where(values > 0, values, np.nan)) if self.log else values

    def imputations(self) -> Array:
        slices = (np.arange(IMPUTATIONS) + 0.5) / IMPUTATIONS * len(self.profile)
        return np.array(self.profile)[slices.astype(int)]


@dataclass(frozen=True, eq=False)
class CategoryColumn(Column):
    """Values are positions in `levels`. A last level of None stands for missing."""

    levels: tuple[Label | None, ...]
    shares: Array
    hides_rare: bool = False  # whether some training labels are not among the levels

    @classmethod
    def learn(cls, name: str, table: Table, counts: Array) -> Self:
        labels = table.levels(name)
        codes = table.codes(name, labels)
        levels = (*labels, None) if (codes == MISSING).any() else labels
        totals = np.bincount(np.where(codes == MISSING, len(labels), codes), counts)
        return cls(name, levels, totals / totals.sum())

    def hiding(self, rare: Array, pooled: bool) -> Self:
        """Without the labels in this mask. Their rows share the level RARE, or else have none."""
        count, rare = len(rare), rare | [label == RARE for label in self.labels]
        kept = np.flatnonzero(~rare)
        levels = (*(self.levels[at] for at in kept), *[RARE] * pooled, *self.levels[count:])
        of_pool = [self.shares[:count][rare].sum()] * pooled
        shares = np.concatenate([self.shares[kept], of_pool, self.shares[count:]])
        return replace(self, levels=levels, shares=shares / (shares.sum() or 1), hides_rare=True)

    @property
    def key(self) -> str:
        return f"category:{self.name}"

    @property
    def labels(self) -> tuple[Label, ...]:
        return self.levels[: len(self.levels) - self.had_missing - self.pools_rare]  # type: ignore[return-value]

    @property
    def pools_rare(self) -> bool:
        return self.hides_rare and RARE in self.levels[-2:]

    @property
    def had_missing(self) -> bool:
        return self.levels[-1] is None

    @property
    def level_names(self) -> tuple[str, ...]:
        return tuple("(missing)" if level is None else str(level) for level in self.levels)

    @property
    def typical(self) -> Any:
        return self.levels[self.shares.argmax()]

    def read(self, table: Table) -> Reading:
        codes, missing = self._codes(table)
        notes = self._missing_note(missing, table, self.had_missing)
        text = f"has a category {'that was rare or ' * self.hides_rare}not seen in training"
        is_odd = not self.pools_rare or self.shares[len(self.labels)] < USUAL_RARE_SHARE
        for note in self._note(text, codes == UNSEEN, table, is_odd):
            seen = shortened(str(table.raw(self.name).iloc[note.rows.argmax()]))
            near = get_close_matches(seen, self.level_names, n=1)
            hint = f", {seen!r}" + (f", perhaps {near[0]!r}" if near else "")
            notes.append(replace(note, example=note.example and note.example + hint))
        codes = self._pooled(codes)
        return Reading(np.maximum(codes, 0), codes < 0, notes)

    def training_values(self, table: Table) -> Array:
        """The few rows that have no level count as the commonest one."""
        codes = self._pooled(self._codes(table)[0])
        return np.where(codes < 0, self.shares.argmax(), codes)

    def imputations(self) -> Array:
        commonest_first = np.argsort(-self.shares, kind="stable")
        edges = self.shares[commonest_first].cumsum()
        return commonest_first[np.searchsorted(edges, (np.arange(IMPUTATIONS) + 0.5) / IMPUTATIONS)]

    def _codes(self, table: Table) -> tuple[Array, Array]:
        codes = table.codes(self.name, self.labels).astype(np.int64)
        missing = codes == MISSING
        return np.where(missing & self.had_missing, len(self.levels) - 1, codes), missing

    def _pooled(self, codes: Array) -> Array:
        return np.where(codes == UNSEEN, len(self.labels), codes) if self.pools_rare else codes


@dataclass(frozen=True, eq=False)
class GroupColumn(CategoryColumn):
    """A new group's value is negative: a stable hash of its label, which seeds its effect."""

    @property
    def key(self) -> str:
        return f"group:{self.name}"

    @property
    def typical(self) -> Any:
        return "(a new group)"

    def read(self, table: Table) -> Reading:
        codes, missing = self._codes(table)
        notes = self._note("is missing", missing, table)
        notes += self._note(f"is a {'rare or ' * self.hides_rare}new group", codes == UNSEEN, table)
        codes = self._pooled(codes)
        if len(new := np.flatnonzero(codes < 0)):
            rows = table.take(new)
            labels = rows.levels(self.name)
            seeds = np.array([-1 - stable_hash(label) for label in (*labels, "")])
            codes[new] = seeds[rows.codes(self.name, labels)]
        return Reading(codes, np.zeros(len(codes), bool), notes)


def stable_hash(label: object) -> int:
    """62 bits that depend on the label alone, whatever its letter case."""
    digest = hashlib.blake2b(str(label).casefold().encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest) >> 2


def _end(days: Array, whole: bool) -> float:
    """Past the last date, on a grid about as coarse as the last rows are far apart."""
    latest = np.sort(days)[-FEWEST_ROWS_PER_SLICE:]
    spacing = max(np.ptp(latest) / max(len(latest) - 1, 1), 1 if whole else 2**-10)
    step = 2.0 ** math.floor(math.log2(spacing))
    step = max(step, 2) if spacing > 1 else step  # a day with a row to itself stays in doubt
    return float((latest[-1] // step + 1) * step)


def _slice_means(values: Array, counts: Array) -> Array:
    count = int(np.clip(len(values) // FEWEST_ROWS_PER_SLICE, 1, PROFILE_SLICES))
    if np.ptp(counts):
        order = np.argsort(values)
        values, counts = values[order], counts[order]
    else:
        values = np.sort(values)
    rows, totals = (np.concatenate([[0], a.cumsum()]) for a in (counts, values * counts))
    edges = np.linspace(0, rows[-1], count + 1)
    return np.diff(np.interp(edges, rows, totals)) / np.diff(edges)
