"""The typed view that every table passes through, whether it came from a file or from memory."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from bayespp.errors import DataError, listing, suggestion
from bayespp.tables import numbers
from bayespp.tables.cells import Cells, Conventions, Kind
from bayespp.tables.labels import Label, Matcher, fold, plain, trim

_ROWS_OF_EVIDENCE = 100_000  # searched for the decimal mark when a column does not show it
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}  # floats would round ids


class ArrowTable(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type Rows = pd.DataFrame | Mapping[str, Any] | ArrowTable | Table  # Polars tables are Arrow's


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a table's rows came from. Chunks of one file share one."""

    source: str | None = None
    advice: str = ""  # what to try when a column is not found
    conventions: Conventions = field(default_factory=Conventions)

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
        self._frame = frame.set_axis(list(self.names), axis="columns")
        self._row_numbers = row_numbers
        self._columns: dict[str, Cells] = {}

    @classmethod
    def of(cls, data: Any) -> "Table":
        """View a pandas, Polars or Arrow table, or a dict of columns."""
        if isinstance(data, Table):
            return data
        if isinstance(data, pd.DataFrame):
            return cls(data)
        if hasattr(data, "columns") and hasattr(data, "to_arrow"):
            data = data.to_arrow()
        try:
            if isinstance(data, Mapping):
                return cls(pd.DataFrame(dict(data)))
            if hasattr(data, "__arrow_c_stream__"):
                return cls(from_arrow(pa.table(data)))
        except DataError:
            raise
        except (ValueError, TypeError, pa.ArrowException) as error:
            raise DataError(f"The data must be named columns of equal length: {error}") from None
        raise DataError(
            "Expected a pandas, Polars or Arrow table, or a dict of columns, "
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

    def __len__(self) -> int:
        return len(self._frame)

    def has(self, name: str) -> bool:
        return self._match_header(name) is not None

    def find(self, name: str) -> str:
        """The header that `name` means, allowing for case, spacing and Unicode form."""
        if (position := self._match_header(name)) is not None:
            return self.names[position]
        where = self.source or "The table"
        if alike := [header for header in self.names if fold(header) == fold(str(name))]:
            raise DataError(f"{where} has columns {listing(alike)}: {name!r} could be either.")
        nearest = suggestion(name, self.names)
        nearest = f" {nearest}" if nearest.endswith("?") else ""  # the header is shown anyway
        raise DataError(
            f"{where} has no column {name!r}.{nearest} Its header reads: "
            f"{listing((header[:80] for header in self.names), 20)}. {self._origin.advice}".strip()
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

    @cached_property
    def _match_header(self) -> Matcher:
        return Matcher(self.names)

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
        text = numbers.tidy(pd.Series(list(spelled), dtype="str"))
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


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """An Arrow table as a frame. An index that pandas stored is a column if it had a name."""
    table = table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])
    for position, column in enumerate(table.schema):
        if pa.types.is_decimal(column.type) and column.type.scale > 0:
            # Through text, which rounds as the same figure in a CSV file would.
            floats = table[position].cast(pa.string()).cast(pa.float64())
            table = table.set_column(position, column.name, floats)
    return table.to_pandas(ignore_metadata=True, date_as_object=False, types_mapper=_NULLABLE.get)
