"""Dates as people spell them: recognised generously, read only when there is one reading."""

import numpy as np
import pandas as pd

from bayespp.tables import numbers
from bayespp.tables.cells import Cells

_DAY = r"(?:[0-2]?\d|3[01])"
_MONTH = r"(?:0?[1-9]|1[0-2])"
_YEAR = r"[12]\d{3}"
_MONTHS = "january february march april may june july august september october november december"
_NAME = rf"(?:sept|{'|'.join(f'{month}|{month[:3]}' for month in _MONTHS.split())})\.?"
_SHAPES = [
    rf"\d{{4}} ?[-/.年년] ?{_MONTH} ?[-/.月월] ?{_DAY}[.日일]?",
    rf"{_YEAR}[-/](?:0[1-9]|1[0-2])|{_MONTH}/{_YEAR}",
    rf"{_DAY}[-/.] ?{_DAY}[-/.] ?{_YEAR}|{_DAY}[-/]{_DAY}[-/]\d\d|[0-3]\d\.[01]\d\.\d\d",
    rf"{_DAY}(?:st|nd|rd|th|\.| de)?[-/ ]?[^\d\s,/-]{{3,10}}(?: de|,)?[-/ ]{_YEAR}",
    rf"(?:{_DAY}[-/ ]?)?{_NAME}[-/ ]?(?:{_YEAR}|\d\d)",
    rf"{_NAME}[- ]{_DAY}(?:st|nd|rd|th)?,?[- ]{_YEAR}",
]
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DATE = rf"{_WEEKDAY}(?:{'|'.join(_SHAPES)})(?:(?:t|,? )\d\d?:\d\d.*)?"

# Two-digit years are left out: they give neither the century nor the order of the parts.
_DAY_FORMATS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m.%d.%Y", "%d-%m-%Y", "%m-%d-%Y"]
_DAY_FORMATS += ["%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%Y年%m月%d日"]
_TIME_FORMATS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
# pandas also takes 2024/1/31 for ISO 8601.
_FORMATS = ("ISO8601", *(day + time for day in _DAY_FORMATS for time in _TIME_FORMATS))
_DAY_SERIAL = r"[1-6]\d{4}(?:[.,]\d+)?"  # 1927 to 2091
_REMEDY = "Write the column's dates as 2024-01-31, or leave the column out."


def is_date(text: pd.Series) -> np.ndarray:
    """Which cells are shaped like a date, whether or not they can be read as one."""
    return numbers.matches(text.str.lower(), _DATE)


def read_days(cells: Cells) -> np.ndarray:
    """Days since 1970, in UTC where there is a time zone."""
    if cells.column.dtype.kind == "M":
        return _days(cells.column)
    filled = ~numbers.is_absent(cells.text)
    if not filled.any():
        return np.full(len(cells.column), np.nan)
    text = cells.text.where(is_date(cells.text))  # or 2024 and "today" would pass
    formats, probe = cells.origin.date_formats.get(cells.name, _FORMATS), text[filled].head(20)
    found = {each: _days(text, each) for each in formats if not np.isnan(_days(probe, each)).all()}
    days = min(found.values(), key=lambda x: np.isnan(x).sum(), default=np.full(len(text), np.nan))
    unread = filled & np.isnan(days)
    cells.refuse(
        unread & numbers.matches(cells.text, _DAY_SERIAL),
        "looks like a spreadsheet's day number. Format the column as dates, and save it again.",
    )
    cells.refuse(unread, f"cannot be read as a date. {_REMEDY}")
    fitting = tuple(each for each in found if not np.isnan(found[each][filled]).any())
    for spelling in fitting:
        differs = filled & (found[spelling] != days)
        cells.refuse(differs, f"is a date with the day or the month first. {_REMEDY}")
    cells.origin.date_formats[cells.name] = fitting
    return cells.spread(days, np.nan)


def _days(moments: pd.Series, spelling: str | None = None) -> np.ndarray:
    """NaN for text that does not fit the spelling."""
    in_utc = pd.to_datetime(moments, format=spelling, errors="coerce", utc=True)
    return (in_utc.dt.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")
