"""One column's distinct cells, so that text is examined once per value and not once per row."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayespp.errors import DataError, quoted
from bayespp.tables import numbers
from bayespp.tables.labels import Label, plain
from bayespp.tables.origin import Origin


@dataclass(frozen=True, eq=False)
class Cells:
    name: str
    column: pd.Series
    origin: Origin
    place: Callable[[int], str]
    evidence: pd.DataFrame  # searched for the decimal mark when this column does not show it
    _readings: dict[object, Any] = field(default_factory=dict)

    def read[T](self, reader: Callable[["Cells"], T]) -> T:
        """What `reader` makes of these cells, worked out once."""
        if reader not in self._readings:
            self._readings[reader] = reader(self)
        return self._readings[reader]

    @property
    def is_ordered(self) -> bool:
        dtype = self.column.dtype
        return isinstance(dtype, pd.CategoricalDtype) and bool(dtype.ordered)

    @cached_property
    def factorized(self) -> tuple[np.ndarray, pd.Index]:
        try:
            return pd.factorize(self.column, sort=self.is_ordered)
        except (TypeError, NotImplementedError):
            raise DataError(
                f"Column {quoted(self.name)} holds lists or other collections. "
                "Give each cell one value, or leave the column out."
            ) from None

    @cached_property
    def distinct(self) -> list[Label]:
        distinct = self.factorized[1]
        if isinstance(distinct.dtype, pd.StringDtype):
            return distinct.tolist()
        cells: Iterable[object] = distinct.to_numpy() if distinct.dtype.kind == "f" else distinct
        return [plain(cell) for cell in cells]

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.factorized[0] + 1, minlength=1)[1:]

    @cached_property
    def text(self) -> pd.Series:
        return numbers.tidy(pd.Series(list(map(str, self.distinct)), dtype="str"))

    @cached_property
    def amounts(self) -> tuple[pd.Series, np.ndarray]:
        """The text without any currency or percent sign, and those signs."""
        return numbers.split_units(self.text)

    @cached_property
    def plain_numbers(self) -> np.ndarray | None:
        """Every row's number, if the column is text that needs no closer look."""
        if not isinstance(self.column.dtype, pd.StringDtype):
            return None
        return numbers.parse_plain(self.column.astype("str"), self.origin.decimal)

    @cached_property
    def is_code(self) -> bool:
        """Whether digits here are names, like the postcode 01234, rather than amounts."""
        text = self.column if self.plain_numbers is not None else self.text
        if not text[text.str.startswith("0", na=False)].str.fullmatch(r"0\d+").any():
            return False
        return not text.str.fullmatch(r"-\d+|-?\d+[.,]\d+", na=False).any()

    def spread(self, per_distinct: np.ndarray, missing: float) -> np.ndarray:
        return np.append(per_distinct, missing)[self.factorized[0]]

    def refuse(self, faulty_distinct: np.ndarray, fault: str) -> None:
        if faulty_distinct.any():
            self.refuse_rows(self.spread(faulty_distinct, False), fault)

    def refuse_rows(self, faulty: np.ndarray, fault: str) -> None:
        if count := np.count_nonzero(faulty):
            first = int(faulty.argmax())
            column, cell = quoted(self.name), quoted(str(self.column.iloc[first]))
            others = f" ({count - 1:,} more like it)" if count > 1 else ""
            raise DataError(f"{self.place(first)}, column {column}: {cell}{others} {fault}")
