"""One column's cells as numbers, days or labels. Text is examined once per distinct value."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NoReturn

import numpy as np
import pandas as pd
from pandas.api import types

from bayespp.errors import DataError, quoted, warn
from bayespp.tables import dates, numbers
from bayespp.tables.labels import MISSING, UNSEEN, Label, Matcher, merge_spellings, plain, trim

type Kind = Literal["number", "category", "date", "empty"]

_ZERO_PADDED = r"0\d+"
_SHEET_ERROR = r"#[A-Z/0]+[!?]"  # #DIV/0!, #NAME?, #WERT!
_DAY_SERIAL = r"[1-6]\d{4}(?:[.,]\d+)?"  # 1927 to 2091
_MOST_STEPS = 12  # of a scale such as 0, 1, 2, 3+
_POINT_CURRENCIES = ["$", "£", "¥", "₹"]  # $1,200 is never 1.2


@dataclass
class Conventions:
    """How one source spells things. Its chunks share this, and settle it as they are read."""

    decimal: str | None = None
    assume_point: bool = True  # whether 1.234 is a decimal when nothing else in the source says
    date_formats: dict[str, tuple[str, ...]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # by column; "" for bare numbers
    remarks: set[str] = field(default_factory=set)

    def remark(self, text: str) -> None:
        """Say once how something was read."""
        if text not in self.remarks:
            self.remarks.add(text)
            warn(text)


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
            raise DataError(f"Column {quoted(self.name)} holds durations. Convert them to numbers.")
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
        numeric = numbers.is_number(self._bare)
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
        elif self._plain_numbers is not None and self.conventions.units.get(self.name) != "%":
            values = self._plain_numbers
            if (np.abs(values) > 0).any():
                self.conventions.units.setdefault(self.name, "")
        else:
            truth = self._text.str.lower().map({"true": 1.0, "false": 0.0}).to_numpy(dtype=float)
            readable = numbers.is_number(self._bare) | numbers.is_absent(self._text)
            faulty = ~readable & np.isnan(truth)
            if faulty.any():
                self._refuse(
                    faulty & self._text.str.fullmatch(_SHEET_ERROR).to_numpy(dtype=bool),
                    "is a spreadsheet error. Mend its formula, or leave the cell empty.",
                )
                self._refuse(
                    faulty & numbers.is_quantity(self._text),
                    "is not a number. Write bare numbers, with any unit in the column's name.",
                )
                if not numbers.is_number(self._bare).any():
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
            self._settle_unit()
            values = self._spread(np.where(readable, self._values, truth), np.nan)
        if np.isinf(values).any():
            self._refuse_row(np.isinf(values), "is infinite. Correct it or leave the cell empty.")
        return _frozen(values)

    def _settle_unit(self) -> None:
        """A column has one currency, which a cell may omit; or it is all percentages."""
        units, known = self._amounts[1], self.conventions.units
        counted = np.abs(self._values) > 0  # zero needs no unit
        if not counted.any():
            return
        tally = pd.Series(self._counts[counted]).groupby(units[counted]).sum()
        currencies = tally.drop(["", "%"], errors="ignore")
        if not known.setdefault(self.name, tally.idxmax()) and len(currencies):
            known[self.name] = currencies.idxmax()
        unit = known[self.name]
        self._refuse(
            counted & (units != unit) & ((units != "") | (unit == "%")),
            f"is not a number like the column's others, which have {unit or 'no unit'}. "
            "Write them all in one unit.",
        )
        if unit == "%":
            self.conventions.remark(f"In column {quoted(self.name)}, 1% is read as 0.01.")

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
        text, units = self._amounts
        spelled = np.isnan(values) & numbers.is_number(text)
        mark = self._decimal_mark(spelled)
        self._refuse(
            spelled & ~numbers.is_number(text, mark),
            f"does not fit the decimal {numbers.MARK_NAMES[mark]} that this table is read with. "
            "Write all its numbers one way, and name the mark with the `decimal` option.",
        )
        if (percent := units == "%").any():  # dividing by 100 would round twice
            text = text.mask(percent, text + "e-2")
        values[spelled] = numbers.parse(text[spelled], mark)
        return values

    def _decimal_mark(self, spelled: np.ndarray) -> str:
        """Settle the source's decimal mark if this column depends on it."""
        if self.conventions.decimal:
            return self.conventions.decimal
        text, units = self._amounts
        ambiguous = spelled & numbers.is_ambiguous(text)
        if shown := numbers.marks_shown(text[spelled]):
            marks = {max(shown, key=shown.__getitem__)}
        elif ambiguous.any():
            marks = self.marks_in_table()
            commas = text[ambiguous].str.contains(",").to_numpy()
            grouped = commas & np.isin(units[ambiguous], _POINT_CURRENCIES)
            money = ~np.isin(units[ambiguous], ["", "%"])  # seldom has three decimals
            decimal = self.conventions.assume_point and not (commas | money).any()
            if not marks and (grouped.all() or decimal):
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
        self._remark_on_merges(labels, codes.tolist(), levels)
        return self._spread(codes, MISSING)

    def _remark_on_merges(
        self, labels: list[Label], codes: list[int], levels: Sequence[Label]
    ) -> None:
        """Name text that was taken for other text, and numbers with two spellings: 1.1, 1.10."""
        uses, merged = Counter(codes), {}
        for cell, label, code in zip(self._distinct, labels, codes, strict=True):
            if code < 0 or not isinstance(cell, str):
                continue
            level = levels[code]
            guessed = isinstance(level, str) or (uses[code] > 1 and not isinstance(label, str))
            if guessed and cell != level and trim(cell) != trim(str(level)):
                merged[trim(cell)] = level
        if merged:
            pairs = [f"{quoted(cell)} as {quoted(merged[cell])}" for cell in sorted(merged)[:8]]
            rest = f" and {len(merged) - 8:,} more alike" if len(merged) > 8 else ""
            self.conventions.remark(
                f"In column {quoted(self.name)}, read {', '.join(pairs)}{rest}. If they are "
                "different labels, rename one."
            )

    @cached_property
    def gaps(self) -> tuple[str, ...]:
        if self.cells.dtype.kind in "biuf":
            return ()
        found = np.flatnonzero(numbers.is_gap(self._text))
        return tuple(sorted({trim(str(self._distinct[each])) for each in found}))

    def _labels(self, as_numbers: bool) -> list[Label]:
        """Each distinct cell as a label, with "" for a missing one."""
        labels = [trim(cell) if isinstance(cell, str) else cell for cell in self._distinct]
        rounded = self._is_rounded.copy()
        if as_numbers:
            for position in np.flatnonzero(numbers.is_absent(self._text)):
                labels[position] = ""
            for position in np.flatnonzero(np.isfinite(self._values)):
                if isinstance(label := labels[position], str):  # long ids outgrow a float
                    whole = label.removeprefix("-").isdecimal() and len(label) < 100
                    labels[position] = int(label) if whole else plain(self._values[position])
                    rounded[position] = not whole and abs(self._values[position]) >= 2**53
        self._refuse(
            rounded,
            "is a label too long for the floating-point number that holds it, so its last digits "
            "are lost. Read the column from its source as text or integers.",
        )
        return labels

    @cached_property
    def _is_rounded(self) -> np.ndarray:
        """Which distinct cells are floats that more than one whole number would round to."""
        distinct = self._factorized[1]
        cells = np.empty(0) if isinstance(distinct.dtype, pd.StringDtype) else np.asarray(distinct)
        if cells.dtype == object:
            cells = np.array([cell if isinstance(cell, float) else 0.0 for cell in cells])
        if cells.dtype.kind != "f" or not len(cells):
            return np.zeros(len(distinct), dtype=bool)
        return np.abs(cells) >= 2.0 ** (np.finfo(cells.dtype).nmant + 1)

    @cached_property
    def _is_code(self) -> bool:
        """Whether digits here are names, like the postcode 01234, rather than amounts."""
        text = self.cells if self._plain_numbers is not None else self._text
        if not text[text.str.startswith("0", na=False)].str.fullmatch(_ZERO_PADDED).any():
            return False
        return not text.str.fullmatch(r"-\d+|-?\d+[.,]\d+", na=False).any()

    @cached_property
    def _factorized(self) -> tuple[np.ndarray, pd.Index]:
        try:
            return pd.factorize(self.cells, sort=self.is_ordered)
        except (TypeError, NotImplementedError):
            raise DataError(
                f"Column {quoted(self.name)} holds lists or other collections. "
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
    def _amounts(self) -> tuple[pd.Series, np.ndarray]:
        return numbers.split_units(self._text)

    @property
    def _bare(self) -> pd.Series:
        return self._amounts[0]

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
        column, cell = quoted(self.name), quoted(str(self.cells.iloc[first]))
        others = f" ({count - 1:,} more like it)" if count > 1 else ""
        raise DataError(f"{self.place(first)}, column {column}: {cell}{others} {fault}")


def _frozen(values: np.ndarray) -> np.ndarray:
    """A read-only view, since every caller is handed the same cached array."""
    values = values.view()
    values.flags.writeable = False
    return values
