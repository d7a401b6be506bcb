"""Dates as people spell them: recognised generously, read only when there is one reading."""

import numpy as np
import pandas as pd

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
ISO = "ISO8601"  # pandas also takes 2024/1/31 under this name
FORMATS = (ISO, *(day + time for day in _DAY_FORMATS for time in _TIME_FORMATS))


def is_date(text: pd.Series) -> np.ndarray:
    """Which cells are shaped like a date, whether or not they can be read as one."""
    return text.str.lower().str.fullmatch(_DATE).to_numpy(dtype=bool)


def to_days(moments: pd.Series) -> np.ndarray:
    """Days since 1970, in UTC where there is a time zone."""
    naive = pd.to_datetime(moments, utc=True).dt.tz_localize(None).to_numpy()
    return (naive - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def readings(text: pd.Series, formats: tuple[str, ...]) -> dict[str, np.ndarray]:
    """The days under each format that fits any of the first few cells; NaN where it fails."""

    def read(cells: pd.Series, spelling: str) -> np.ndarray:
        return to_days(pd.to_datetime(cells, format=spelling, errors="coerce", utc=True))

    text = text.where(is_date(text))  # or 2024 and "today" would pass
    likely = [each for each in formats if not np.isnan(read(text.head(20), each)).all()]
    return {spelling: read(text, spelling) for spelling in likely}
