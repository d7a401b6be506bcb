"""The totals and subtotals that a spreadsheet keeps among its rows, which must not pass for cases.

"Total" may be a real label and a sum may be chance, so a row is refused only on two signs.
"""

import re
from collections.abc import Callable, Iterator
from numbers import Number

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_object_dtype

from bayespp.errors import DataError, quoted
from bayespp.tables import numbers

_WORDS = "(?:grand |sub)?totals?|sum|total g[eé]n[eé]ral|total geral|totale|totaal|gesamt|summa"
_WORDS += "|(?:zwischen|gesamt)?(?:summe|ergebnis)|suma|razem|celkem|toplam|итого?|всего|المجموع"
_WORDS += "|[合总總総小][计計]|[합총소]계"
_LABEL = rf"^(?:{_WORDS})(?:$|[ :(])|[ -](?:{_WORDS})[: ]*$|[合总總総小][计計]$"
_FEWEST_TERMS = 5  # fewer numbers add up to the next one by chance
_MOST_EXAMINED = 20  # labelled rows
_MOST_NOTES = 10  # under the table

type Found = tuple[np.ndarray, str]  # positions, and the sign of the first


def refuse_totals(cells: pd.DataFrame, place: Callable[[int], str], first: bool = True) -> None:
    """`first` says whether these rows begin their table."""
    if cells.shape[1] < 2 or len(cells) < (2 if first else 1):
        return
    cells = cells.copy(deep=False)
    for at in np.flatnonzero(list(map(is_object_dtype, cells.dtypes))):
        cells.isetitem(at, cells.iloc[:, at].map(_simple, na_action="ignore"))
    if found := next(_labelled(cells), None) or (_unlabelled(cells) if first else None):
        (row, *others), sign = found
        rows = ", ".join(place(each).rpartition("row ")[2] for each in others)
        raise DataError(
            f"{place(row)} looks like a totals row: {sign}. Remove it and any other totals"
            f"{f' (rows {rows})' if rows else ''}. If it is a real case, rename it or move it."
        )


def _labelled(cells: pd.DataFrame) -> Iterator[Found]:
    """Rows with a word for "total" that add up others, leave a cell blank, or end the table."""
    for position, (_, column) in enumerate(cells.items()):
        if column.dtype.kind != "O" or (position > 1 and re.match(r"-?\d", str(column.iloc[0]))):
            continue
        text = column.astype("str")
        distinct = pc.unique(pa.array(text))
        words = distinct.filter(pc.match_substring_regex(distinct, _LABEL, ignore_case=True))
        if not len(words):
            continue
        rows = np.flatnonzero(text.isin(words.to_pylist()))
        labels = text.iloc[rows].str.lower().str.strip(": ")
        leads = _is_blank(cells.iloc[rows, :position]).all(axis=1) & ~labels.duplicated(False).array
        part = cells.iloc[: rows[_MOST_EXAMINED]] if len(rows) > _MOST_EXAMINED else cells
        examined = rows[:_MOST_EXAMINED]
        for name, other in part.items():
            blank, values = _is_blank(other), _values(other)
            gaps = leads[:_MOST_EXAMINED] & blank[examined] & (blank.sum() == blank[examined].sum())
            sums = (("is a sum of other rows", each) for each in _adds_up(values, examined))
            for sign, shown in ("is blank", gaps), *sums:
                if shown.mean() > 0.5:
                    label = quoted(text.iloc[examined[shown.argmax()]])
                    yield examined[shown], f"it says {label}, and its {quoted(name)} {sign}"
        if leads[-1] and re.fullmatch(_WORDS, labels.iloc[-1]):
            below = ~_is_blank(cells.iloc[rows[-1] + 1 :].head(_MOST_NOTES + 1))
            if len(below) <= _MOST_NOTES and (below.sum(axis=1) < 2).all():
                yield rows[-1:], f"it starts with {quoted(text.iloc[rows[-1]])}"


def _adds_up(values: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Which rows hold the sum of the run above or of all runs; then likewise for the run below."""
    for reading in np.nan_to_num(values):
        runs = [run[1:] for run in np.split(np.append(0, reading), rows + 1)]
        whole = np.concatenate(runs)
        for side in runs[:-1], runs[1:]:
            pairs = zip(reading[rows], side, strict=True)
            signs = np.array([max(_sign(total, run), _sign(total, whole)) for total, run in pairs])
            if signs.sum() >= 3:
                yield signs > 0


def _sign(total: float, terms: np.ndarray) -> int:
    """3 for a sum that is hardly chance, 1 for one that could be, and 0 for no sum."""
    error, stands_out = abs(terms.sum() - total), abs(total) > np.abs(terms).max(initial=0)
    if stands_out and error < 5e-3 * abs(total):  # an export may round each term
        is_long = abs(total) >= 100 or np.count_nonzero(terms) >= _FEWEST_TERMS
        return 3 if is_long else 1
    is_exact = error < 1e-9 * abs(total) and total not in terms
    return int(is_exact and (total % 1 > 0 or abs(total) >= 100))


def _unlabelled(cells: pd.DataFrame) -> Found | None:
    """A row whose numbers are the sums of all above it. One may differ, such as a year or rate."""
    sums, misses = np.zeros((2, len(cells)), dtype=int)
    latest = np.zeros(len(cells))
    telling = np.full(len(cells), -1)  # a column whose sum exceeds all its terms
    for position in np.argsort([dtype.kind == "O" for dtype in cells.dtypes], kind="stable"):
        values = _values(cells.iloc[:, position])
        terms = np.nan_to_num(np.pad(values, [(0, 0), (1, 0)])[:, :-1])
        equal = np.abs(terms.cumsum(axis=1) - values) <= 1e-6 * np.abs(values)
        misses += ~equal.any(axis=0) & ~np.isnan(values).all(axis=0)
        if (misses[_FEWEST_TERMS:] > 1).all():
            return None
        equal &= (values != 0) & ((terms != 0).cumsum(axis=1) >= _FEWEST_TERMS)
        matched = np.where(equal, values, 0).sum(axis=0) / np.maximum(equal.sum(axis=0), 1)
        sums += (matched != 0) & (matched != latest)  # a repeated column is no further sign
        latest = np.where(matched != 0, matched, latest)
        exceeds = np.abs(values) > np.maximum.accumulate(np.abs(terms), axis=1)
        is_long = (np.abs(values) > 9) | (values % 1 > 0)
        telling[(equal & exceeds & is_long).any(axis=0)] = position
    for row in np.flatnonzero((telling >= 0) & (sums > misses) & (misses < 2)):
        blank = _is_blank(cells.iloc[: row + 1])
        if sums[row] > 1 or (blank[-1] & ~blank[:-1].any(axis=0)).any():
            name = quoted(cells.columns[telling[row]])
            return np.array([row]), f"its {name} is the sum of the rows above"
    return None


def _values(column: pd.Series) -> np.ndarray:
    """(readings, rows): the numbers under each decimal mark, with NaN for any other cell."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(dtype=float, na_value=np.nan).clip(-1e200, 1e200)[None]
    if not column.dropna().head(20).astype("str").str.match(r"\W*\w{0,3}\W*\d+\W*\d*\b").any():
        return np.empty((0, len(column)))
    codes, distinct = pd.factorize(column.astype("str"))
    text, _ = numbers.split_units(numbers.tidy(pd.Series(distinct)))
    values = np.full((2, len(text) + 1), np.nan)
    for reading, mark in zip(values, numbers.MARK_NAMES, strict=True):
        readable = numbers.is_number(text, mark)
        reading[:-1][readable] = numbers.parse(text[readable], mark)
    return values.clip(-1e200, 1e200)[:, codes]


def _simple(cell: object) -> object:
    """A column that no model reads may hold anything, such as bytes or arrays."""
    return cell if isinstance(cell, str | Number) else "?"


def _is_blank(cells: pd.DataFrame | pd.Series) -> np.ndarray:
    return (cells.isna() | (cells.astype("str") == "")).to_numpy(dtype=bool)
