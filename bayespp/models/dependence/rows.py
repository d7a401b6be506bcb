"""How a table's rows hang together, and so which of them must be left out together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayespp.errors import DataError
from bayespp.models.dependence.kaplan_meier import expected_ranks
from bayespp.models.dependence.near_copies import near_copies
from bayespp.models.design import Column, NumberColumn, table_columns
from bayespp.models.rows import LabelledRows, read_times
from bayespp.predictive import in_order_of
from bayespp.support import Array
from bayespp.tables import Table

PERIODS, FIRST_SHARE = 6, 0.4  # the earliest rows are only learned from
TOO_EARLY = -1
FEWEST_DATES = 5
_BIRTH = re.compile(r"birth|(?<![a-z])(dob|born)(?![a-z])", re.IGNORECASE)  # an age, and no time


@dataclass(frozen=True)
class Dependence:
    """Either array is None if the rows do not depend on each other in that way."""

    groups: Array | None = None  # from 0 up
    times: Array | None = None  # NaN where unknown
    remark: str = ""  # set if it was found in the table, and not declared

    @classmethod
    def of(cls, rows: LabelledRows, columns: Sequence[Column], groups: Any, time: Any) -> Self:
        """As declared; or, if neither is, whatever the model's columns show."""
        if any(each is not None and each is not False for each in (groups, time)):
            return cls.declared(rows.table, groups, time)
        numbers = [c for c in table_columns(columns) if isinstance(c, NumberColumn)]
        dates = cls._of_dates(rows.table, numbers) if time is None else None
        copies = cls._of_copies(rows, numbers) if groups is None else None
        if dates and copies and copies.groups is not None and copies.groups.max() < len(rows) - 1:
            # Those who come back in the table will come back after it, so time alone is faithful.
            also = (
                "Some rows are near-copies: if later rows will be of new people, set groups= too."
            )
            return replace(dates, remark=f"{dates.remark} {also}")
        return dates or copies or cls()

    @classmethod
    def declared(cls, table: Table, groups: Any, time: Any) -> Self:
        """Each is a column's name, a value for each row, None or False."""
        return cls(
            None
            if groups is None or groups is False
            else _groups(*_column(table, groups, "groups")),
            None if time is None or time is False else read_times(*_column(table, time, "time")),
        )

    @property
    def periods(self) -> Array | None:
        return self.periods_from(FIRST_SHARE)

    def periods_from(self, share: float) -> Array | None:
        """Each row's period, from 0 up; TOO_EARLY in the first `share`. Equal times share one."""
        if self.times is None:
            return None
        known = np.sort(self.times[~np.isnan(self.times)])
        shares = np.linspace(share, 1, PERIODS, endpoint=False)
        starts = known[(shares * len(known) + 1e-6).astype(int)]
        if share and known[0] == known[-1]:
            raise DataError("All rows have one time, so none can be predicted from earlier ones.")
        if share:
            starts = np.maximum(starts, known[known > known[0]][0])
        times = np.nan_to_num(self.times, nan=-np.inf)
        return np.searchsorted(np.unique(starts), times, "right") - 1

    def take(self, rows: Array) -> Self:
        groups, times = (None if each is None else each[rows] for each in (self.groups, self.times))
        return replace(
            self, groups=None if groups is None else pd.factorize(groups)[0], times=times
        )

    @classmethod
    def _of_dates(cls, table: Table, columns: Sequence[NumberColumn]) -> Self | None:
        """Of several dates, the latest is the likeliest to be the row's own."""
        for column in sorted(
            (c for c in columns if c.date and not _BIRTH.search(c.name)), key=lambda c: -c.mean
        ):
            days = table.days(column.name)
            if (
                len(np.unique(days[~np.isnan(days)])) >= FEWEST_DATES
                and np.isnan(days).mean() < 0.5
            ):
                remark = (
                    f"The model uses the date {column.name!r}, so new rows are taken to be later "
                    "than these. If they will not be, set time=False."
                )
                return cls(times=days, remark=remark)
        return None

    @classmethod
    def _of_copies(cls, rows: LabelledRows, columns: Sequence[NumberColumn]) -> Self | None:
        values = rows.values(columns)
        if classes := rows.target.classes:
            outcomes = np.eye(len(classes))[rows.response.classes]
        elif rows.response.is_censored:  # rows that share a closing date would seem to agree
            ended = rows.response.seen
            outcomes = expected_ranks(values[:, 0], ended, rows.counts)[:, None]
        else:
            outcomes = pd.Series(values[:, 0]).rank(pct=True).to_numpy()[:, None]
        # Fractional weights do not count separate cases, so such a row is one unit.
        is_fractional = (rows.counts % 1).any()
        counts = np.ones(len(rows)) if is_fractional else rows.counts
        clusters = near_copies(values[:, 1:], outcomes, counts)
        if clusters is not None and clusters.max() + 1 < len(rows):
            remark = (
                f"The rows form {clusters.max() + 1:,} clusters of near-copies, as if people were "
                "repeated, so new rows are taken to be of new clusters. Name the groups with "
                "groups=, or set groups=False if new rows will be of these same ones."
            )
            return cls(clusters, remark=remark)
        if clusters is not None or is_fractional:
            remark = (
                "The case weights do not seem to count separate cases, so each row is taken as "
                "one unit. If they do, set groups=False."
            )
            return cls(np.arange(len(rows)), remark=remark)
        return None


def _column(table: Table, given: Any, argument: str) -> tuple[Table, str]:
    if isinstance(given, str):
        return table, given
    values = in_order_of(table.index, given)
    if values.shape != (len(table),):
        raise DataError(
            f"{argument} has {values.size:,} labels for {len(table):,} labelled rows. "
            "Name a column instead."
        )
    return Table.of({argument: values}), argument


def _groups(table: Table, name: str) -> Array:
    """A row with no label is a group of its own."""
    codes = table.codes(name, table.levels(name))
    codes = np.where(codes < 0, -1 - np.arange(len(codes)), codes)
    return np.unique(codes, return_inverse=True)[1]
