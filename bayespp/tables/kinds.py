"""Whether a column holds numbers, dates or categories."""

from typing import Literal

import numpy as np
import pandas as pd

from bayespp.errors import DataError, quoted
from bayespp.tables import dates, numbers
from bayespp.tables.amounts import read_numbers
from bayespp.tables.cells import Cells

type Kind = Literal["number", "category", "date", "empty"]

_MOST_STEPS = 12  # of a scale such as 0, 1, 2, 3+


def read_kind(cells: Cells) -> Kind:
    dtype = cells.column.dtype
    if cells.column.isna().all():
        return "empty"
    if dtype.kind == "b" or isinstance(dtype, pd.CategoricalDtype):
        return "category"
    if pd.api.types.is_numeric_dtype(dtype):
        return "number"
    if dtype.kind == "M":
        return "date"
    if dtype.kind == "m":
        raise DataError(f"Column {quoted(cells.name)} holds durations. Convert them to numbers.")
    kind = _kind_of_text(cells)
    if kind in ("number", "date"):
        cells.read(read_numbers if kind == "number" else dates.read_days)  # refuses a stray cell
    return kind


def _kind_of_text(cells: Cells) -> Kind:
    quick = cells.plain_numbers
    if quick is not None and not np.isnan(quick).all() and not cells.is_code:
        return "number"
    text, counts, filled = cells.text, cells.counts, ~numbers.is_absent(cells.text)
    if not filled.any():
        return "category" if (text != "").sum() > 1 else "empty"
    if cells.is_code or not text.str.contains("[0-9]").any():
        return "category"
    half = counts[filled].sum() / 2
    if counts[dates.is_date(text)].sum() > half:
        return "date"
    numeric = numbers.is_number(cells.amounts[0])
    if counts[numeric | numbers.is_quantity(text)].sum() <= half:
        return "category"
    # A few labels that all recur are a scale ("3+", "36 months"); otherwise words are slips.
    words = counts[filled & ~numeric]
    recurring = words.sum() >= max(1, 3 * len(words), counts.sum() / 20)
    return "category" if recurring and filled.sum() <= _MOST_STEPS else "number"
