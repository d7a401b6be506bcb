"""One column's cells as numbers, days or labels. Text is examined once per distinct value."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NoReturn

import numpy as np
import pandas as pd
from pandas.api import types

from bayespp.errors import DataError
from bayespp.tables import dates, numbers
from bayespp.tables.labels import MISSING, UNSEEN, Label, Matcher, merge_spellings, plain, trim

type Kind = Literal["number", "category", "date", "empty"]

_ZERO_PADDED = r"0\d+"
_SHEET_ERROR = r"#[A-Z/0]+[!?]"  # #DIV/0!, #NAME?, #WERT!
_DAY_SERIAL = r"[1-6]\d{4}(?:[.,]\d+)?"  # 1927 to 2091
_MOST_STEPS = 12  # of a scale such as 0, 1, 2, 3+


@dataclass
class Conventions:
    """How one source spells things. Its chunks share this, and settle it as they are read."""

    decimal: str | None = None
    assume_point: bool = True  # whether 1.234 is a decimal when nothing else in the source says
    date_formats: dict[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Cells:
    name: str
    cells: pd.Series
    conventions: Conventions
    from_file: bool
    place: Callable[[int], str]
    marks_in_table: Callable[[], set[str]]

    @cached_property
    def kind(self) -> Kind:
        dtype = self.cells.dtype
        if self.cells.isna().all():
            return "empty"
        if types.is_bool_dtype(dtype) or isinstance(dtype, pd.CategoricalDtype):
            return "category"
        if types.is_numeric_dtype(dtype):
            return "number"
        if types.is_datetime64_any_dtype(dtype):
            return "date"
        if dtype.kind == "m":
            raise DataError(f"Column {self.name!r} holds durations. Convert them to numbers.")
        kind = self._kind_of_text()
        if kind in ("number", "date"):
            _ = self.numbers if kind == "number" else self.days  # refuses a stray cell
        return kind

    def _kind_of_text(self) -> Kind:
        quick = self._plain_numbers
        if quick is not None and not np.isnan(quick).all() and not self._is_code:
            return "number"
        text, counts, filled = self._text, self._counts, ~numbers.is_absent(self._text)
        if not filled.any():
            return "category" if (text != "").sum() > 1 else "empty"
        if self._is_code or not text.str.contains("[0-9]").any():
            return "category"
        half = counts[filled].sum() / 2
        if counts[dates.is_date(text)].sum() > half:
            return "date"
        numeric = numbers.is_number(text)
        if counts[numeric | numbers.is_quantity(text)].sum() <= half:
            return "category"
        # A few labels that all recur are a scale ("3+", "36 months"); otherwise words are slips.
        words = counts[filled & ~numeric]
        recurring = words.sum() >= max(1, 3 * len(words), counts.sum() / 20)
        return "category" if recurring and filled.sum() <= _MOST_STEPS else "number"

    @cached_property
    def numbers(self) -> np.ndarray:
        if self.cells.dtype.kind in "biuf":
            values = self.cells.to_numpy(dtype=float, na_value=np.nan)
        elif self._plain_numbers is not None:
            values = self._plain_numbers
        else:
            truth = self._text.str.lower().map({"true": 1.0, "false": 0.0}).to_numpy(dtype=float)
            readable = numbers.is_number(self._text) | numbers.is_absent(self._text)
            faulty = ~readable & np.isnan(truth)
            if faulty.any():
                self._refuse(
                    faulty & self._text.str.fullmatch(_SHEET_ERROR).to_numpy(dtype=bool),
                    "is a spreadsheet error. Mend its formula, or leave the cell empty.",
                )
                if not numbers.is_number(self._text).any():
                    self._refuse(
                        faulty & dates.is_date(self._text),
                        "is a date, but the column is used as numbers. If the training table has "
                        "a spreadsheet's day numbers here, such as 45306, format them as dates.",
                    )
            self._refuse(
                faulty,
                "is not a number. Write a bare number or leave the cell empty; if the column "
                "holds categories, say so with C(...) in the formula.",
            )
            values = self._spread(np.where(readable, self._values, truth), np.nan)
        if np.isinf(values).any():
            self._refuse_row(np.isinf(values), "is infinite. Correct it or leave the cell empty.")
        return _frozen(values)

    @cached_property
    def _plain_numbers(self) -> np.ndarray | None:
        if not isinstance(self.cells.dtype, pd.StringDtype):
            return None
        return numbers.parse_plain(self.cells.astype("str"), self.conventions.decimal)

    @cached_property
    def _values(self) -> np.ndarray:
        """The number in each distinct cell, or NaN."""
        typed = [np.nan if isinstance(cell, str) else cell for cell in self._distinct]
        values = np.array(typed, dtype=float)  # a spreadsheet's real numbers have no spelling
        spelled = np.isnan(values) & numbers.is_number(self._text)
        mark = self._decimal_mark(spelled)
        self._refuse(
            spelled & ~numbers.is_number(self._text, mark),
            f"does not fit the decimal {numbers.MARK_NAMES[mark]} that this table is read with. "
            "Write all its numbers one way, and name the mark with the `decimal` option.",
        )
        values[spelled] = numbers.parse(self._text[spelled], mark)
        return values

    def _decimal_mark(self, spelled: np.ndarray) -> str:
        """Settle the source's decimal mark if this column depends on it."""
        if self.conventions.decimal:
            return self.conventions.decimal
        ambiguous = spelled & numbers.is_ambiguous(self._text)
        if shown := numbers.marks_shown(self._text[spelled]):
            marks = {max(shown, key=shown.__getitem__)}
        elif ambiguous.any():
            marks = self.marks_in_table()
            commas = self._text[ambiguous].str.contains(",").any()
            if not marks and not commas and self.conventions.assume_point:
                marks = {"."}
        else:
            return "."
        if len(marks) != 1:
            self._refuse(
                ambiguous,
                "is ambiguous: its mark could set off decimals or thousands. Set the `decimal` "
                "option to '.' or ',', or write the numbers without thousands separators.",
            )
        self.conventions.decimal = mark = marks.pop()
        return mark

    @cached_property
    def days(self) -> np.ndarray:
        if types.is_datetime64_any_dtype(self.cells.dtype):
            return _frozen(dates.to_days(self.cells))
        filled = ~numbers.is_absent(self._text)
        days = np.full(len(filled), np.nan)
        if filled.any():
            known = self.conventions.date_formats
            found = dates.readings(self._text[filled], known.get(self.name, dates.FORMATS))
            days[filled] = min(found.values(), key=lambda x: np.isnan(x).sum(), default=np.nan)
            remedy = "Write the column's dates as 2024-01-31, or leave the column out."
            if (unread := filled & np.isnan(days)).any():
                self._refuse(
                    unread & self._text.str.fullmatch(_DAY_SERIAL).to_numpy(dtype=bool),
                    "looks like a spreadsheet's day number. Format the column as dates, and save "
                    "it again.",
                )
                self._refuse(unread, f"cannot be read as a date. {remedy}")
            fitting = tuple(each for each in found if not np.isnan(found[each]).any())
            for spelling in fitting:
                differs = filled.copy()
                differs[filled] = found[spelling] != days[filled]
                self._refuse(differs, f"is a date with the day or the month first. {remedy}")
            known[self.name] = fitting
        return _frozen(self._spread(days, np.nan))

    @property
    def is_ordered(self) -> bool:
        return isinstance(self.cells.dtype, pd.CategoricalDtype) and bool(self.cells.dtype.ordered)

    @cached_property
    def levels(self) -> tuple[Label, ...]:
        absent = numbers.is_absent(self._text)
        numeric = numbers.is_number(self._text)
        as_numbers = self.from_file and bool(numeric.any() and (numeric | absent).all())
        labels = self._labels(as_numbers and not self._is_code)
        kept = [position for position, label in enumerate(labels) if label != ""]
        levels = merge_spellings([labels[each] for each in kept], self._counts[kept])
        if not self.is_ordered:
            levels.sort(key=lambda level: (isinstance(level, str), level))
        return tuple(levels)

    def codes(self, levels: Sequence[Label]) -> np.ndarray:
        match = Matcher(levels)
        as_numbers = bool(len(levels)) and not any(isinstance(level, str) for level in levels)
        labels = self._labels(as_numbers)
        found = [MISSING if label == "" else match(label) for label in labels]
        codes = np.array([UNSEEN if code is None else code for code in found], dtype=np.intp)
        return self._spread(codes, MISSING)

    def _labels(self, as_numbers: bool) -> list[Label]:
        """Each distinct cell as a label, with "" for a missing one."""
        labels = [trim(cell) if isinstance(cell, str) else cell for cell in self._distinct]
        if as_numbers:
            for position in np.flatnonzero(numbers.is_absent(self._text)):
                labels[position] = ""
            for position in np.flatnonzero(np.isfinite(self._values)):
                if isinstance(label := labels[position], str):  # long ids outgrow a float
                    whole = label.isdecimal() and len(label) < 100
                    labels[position] = int(label) if whole else plain(self._values[position])
        return labels

    @cached_property
    def _is_code(self) -> bool:
        """Whether digits here are names, like the postcode 01234, rather than amounts."""
        text = self.cells if self._plain_numbers is not None else self._text
        if not text.str.fullmatch(_ZERO_PADDED, na=False).any():
            return False
        return not text.str.fullmatch(r"-\d+|-?\d+[.,]\d+", na=False).any()

    @cached_property
    def _factorized(self) -> tuple[np.ndarray, pd.Index]:
        try:
            return pd.factorize(self.cells, sort=self.is_ordered)
        except (TypeError, NotImplementedError):
            raise DataError(
                f"Column {self.name!r} holds lists or other collections. "
                "Give each cell one value, or leave the column out."
            ) from None

    @cached_property
    def _distinct(self) -> list[Label]:
        distinct = self._factorized[1]
        if isinstance(distinct.dtype, pd.StringDtype):
            return distinct.tolist()
        cells: Iterable[object] = distinct.to_numpy() if distinct.dtype.kind == "f" else distinct
        return [plain(cell) for cell in cells]

    @cached_property
    def _text(self) -> pd.Series:
        return numbers.tidy(pd.Series(list(map(str, self._distinct)), dtype="str"))

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.bincount(self._factorized[0] + 1, minlength=1)[1:]

    def _spread(self, per_distinct: np.ndarray, missing: float) -> np.ndarray:
        return np.append(per_distinct, missing)[self._factorized[0]]

    def _refuse(self, faulty_distinct: np.ndarray, fault: str) -> None:
        if faulty_distinct.any():
            self._refuse_row(self._spread(faulty_distinct, False), fault)

    def _refuse_row(self, faulty: np.ndarray, fault: str) -> NoReturn:
        first, count = int(faulty.argmax()), int(faulty.sum())
        cell = str(self.cells.iloc[first])[:60]
        others = f" ({count - 1:,} more like it)" if count > 1 else ""
        raise DataError(f"{self.place(first)}, column {self.name!r}: {cell!r}{others} {fault}")


def _frozen(values: np.ndarray) -> np.ndarray:
    """A read-only view, since every caller is handed the same cached array."""
    values = values.view()
    values.flags.writeable = False
    return values
