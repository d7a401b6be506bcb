"""The typed view that every table passes through, whether it came from a file or from memory."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from bayespp.errors import DataError, listing, quoted, suggestion
from bayespp.tables import numbers
from bayespp.tables.cells import Cells, Conventions, Kind
from bayespp.tables.frames import from_arrow, from_records, with_index, with_usable_types
from bayespp.tables.labels import Label, Matcher, fold_name, plain, trim
from bayespp.tables.totals import refuse_totals

_ROWS_OF_EVIDENCE = 100_000  # searched for the decimal mark when a column does not show it


class ArrowTable(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type Records = Mapping[str, Any] | pd.Series | Sequence[Mapping[str, Any]]
type Rows = pd.DataFrame | ArrowTable | Records | Table  # Polars tables are Arrow's


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a table's rows came from. Chunks of one file share one."""

    source: str | None = None
    advice: str = ""  # what to try when a column is not found
    conventions: Conventions = field(default_factory=Conventions)
    classes: tuple[Label, ...] | None = None  # see Table.named_classes

    def place(self, row: object) -> str:
        return f"{self.source}, row {row}" if self.source else f"row {row}"


class Table:
    """An immutable table whose columns are read on demand as numbers, days or labels."""

    def __init__(
        self,
        frame: pd.DataFrame,
        origin: Origin | None = None,
        row_numbers: np.ndarray | None = None,
    ) -> None:
        self._origin = origin or Origin()
        self.names = header_names(frame.columns, self._origin.source)
        self._frame = with_usable_types(frame.set_axis(list(self.names), axis="columns"))
        self._row_numbers = row_numbers
        self._columns: dict[str, Cells] = {}
        self._has_no_totals = False

    @classmethod
    def of(cls, data: Any) -> "Table":
        """View a pandas, Polars or Arrow table, a dict of columns, one row or a list of rows."""
        if isinstance(data, Table):
            return data
        if isinstance(data, pd.DataFrame):
            return cls(data)
        if hasattr(data, "columns") and hasattr(data, "to_arrow"):
            data = data.to_arrow()
        try:
            if (frame := from_records(data)) is not None:
                return cls(frame)
            if hasattr(data, "__arrow_c_stream__"):
                table = pa.table(data)
                return cls(from_arrow(with_index(table, len(table))))
        except DataError:
            raise
        except (ValueError, TypeError, pa.ArrowException) as error:
            raise DataError(f"The data must be named columns of equal length: {error}") from None
        raise DataError(
            "Expected a pandas, Polars or Arrow table, a dict of columns, or rows as dicts, "
            f"but got {type(data).__name__}."
        )

    @property
    def frame(self) -> pd.DataFrame:
        return self._frame.copy(deep=False)

    @property
    def index(self) -> pd.Index:
        return self._frame.index

    @property
    def source(self) -> str | None:
        return self._origin.source

    @property
    def named_classes(self) -> tuple[Label, ...] | None:
        """The classes that the user named, which settle whether NA is one or is missing.

        None if there are none and the source has missing values of its own, so that text is text.
        """
        return self._origin.classes

    def __len__(self) -> int:
        return len(self._frame)

    def has(self, name: str) -> bool:
        return self._match_header(name) is not None

    def find(self, name: str) -> str:
        """The header that `name` means, allowing for case, Unicode form and how words join."""
        if (position := self._match_header(name)) is not None:
            return self.names[position]
        where = self.source or "The table"
        if alike := [self.names[each] for each in self._alike(name)]:
            raise DataError(f"{where} has columns {listing(alike)}: {name!r} could be either.")
        nearest = suggestion(name, self.names)
        nearest = f" {nearest}" if nearest.endswith("?") else ""  # the header is shown anyway
        raise DataError(
            f"{where} has no column {quoted(name)}.{nearest} Its header reads: "
            f"{listing(self.names, 20)}. {self._origin.advice}".strip()
        )

    def kind(self, name: str) -> Kind:
        """What a column holds. Mostly numbers or dates, with a stray word, is an error."""
        return self._column(name).kind

    def numbers(self, name: str) -> np.ndarray:
        """A column as read-only float64, with NaN for missing."""
        return self._column(name).numbers

    def days(self, name: str) -> np.ndarray:
        """A column as read-only days since 1970, with NaN for missing."""
        return self._column(name).days

    def levels(self, name: str) -> tuple[Label, ...]:
        """The labels that occur, sorted, or in the order of an ordered categorical."""
        return self._column(name).levels

    def is_ordered(self, name: str) -> bool:
        return self._column(name).is_ordered

    def codes(self, name: str, levels: Sequence[Label]) -> np.ndarray:
        """Each cell's position among `levels`, or MISSING, or UNSEEN."""
        return self._column(name).codes(levels)

    def gaps(self, name: str) -> tuple[str, ...]:
        """The labels that occur and usually stand for a missing one, such as NA."""
        return self._column(name).gaps

    def remark(self, text: str) -> None:
        """Warn, once for all the chunks of a source."""
        self._origin.conventions.remark(text)

    def refuse_totals(self) -> None:
        """Refuse a row that adds up others, as one read from a spreadsheet may."""
        if not self._has_no_totals:
            refuse_totals(self._frame, self.place)
            self._has_no_totals = True

    def raw(self, name: str) -> pd.Series:
        """A column as it was typed."""
        return self._frame[self.find(name)]

    def place(self, position: int) -> str:
        """Where a user would look for this row."""
        return _place(self._origin, self._row_numbers, self.index, position)

    def take(self, positions: Sequence[int] | np.ndarray | slice) -> "Table":
        """Some of the rows, still knowing where they came from."""
        rows = None if self._row_numbers is None else self._row_numbers[positions]
        part = Table(self._frame.iloc[positions], self._origin, rows)
        part._evidence = self._evidence
        return part

    def _match_header(self, name: str) -> int | None:
        if (position := self._matcher(name)) is not None:
            return position
        return alike[0] if len(alike := self._alike(name)) == 1 else None

    def _alike(self, name: str) -> list[int]:
        return np.flatnonzero(self._folded_names == fold_name(str(name))).tolist()

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.names)

    @cached_property
    def _folded_names(self) -> np.ndarray:
        return np.array(list(map(fold_name, self.names)), dtype=object)

    @cached_property
    def _evidence(self) -> pd.DataFrame:
        return self._frame.head(_ROWS_OF_EVIDENCE)

    def _column(self, name: str) -> Cells:
        name = self.find(name)
        if name not in self._columns:
            # No reference back to the table: a cycle would keep streamed chunks in memory.
            self._columns[name] = Cells(
                name,
                self._frame[name],
                self._origin.conventions,
                from_file=self.source is not None,
                place=partial(_place, self._origin, self._row_numbers, self.index),
                marks_in_table=partial(_decimal_marks, self._evidence),
            )
        return self._columns[name]


def _place(origin: Origin, row_numbers: np.ndarray | None, index: pd.Index, position: int) -> str:
    if row_numbers is not None:
        return origin.place(row_numbers[position])
    label = index[position]
    shown = repr(tuple(map(plain, label)) if isinstance(label, tuple) else plain(label))
    return origin.place(shown if index.is_unique else f"{shown} (position {position})")


def _decimal_marks(frame: pd.DataFrame) -> set[str]:
    """The decimal marks shown by the columns that are all numbers."""
    marks: set[str] = set()
    for _, cells in frame.select_dtypes(["object", "string"]).items():
        spelled = {cell for cell in cells.tolist() if isinstance(cell, str)}
        text, _ = numbers.split_units(numbers.tidy(pd.Series(list(spelled), dtype="str")))
        if (numbers.is_number(text) | numbers.is_absent(text)).all():
            marks.update(numbers.marks_shown(text))
    return marks


def header_names(header: Iterable[object], source: str | None) -> tuple[str, ...]:
    names = tuple(trim(str(name)) for name in header)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        advice = " If the header is on a later row, set the `skip_rows` option." if source else ""
        raise DataError(
            f"{source or 'The table'} has more than one column named {listing(repeated)}. "
            f"Rename or remove the extra ones.{advice}"
        )
    return names
