"""How the rows of a table fill a model's `pm.Data` containers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayespp.errors import DataError, SpecError
from bayespp.support import Array
from bayespp.tables import Table

type Filling = str | Sequence[str] | Callable[[pd.DataFrame], Any]


@dataclass(frozen=True)
class Container:
    columns: Sequence[str]
    fill: Callable[[pd.DataFrame], Any]
    is_coded: bool = False  # whether its columns hold labels, even if these look like numbers

    @classmethod
    def learn(
        cls, name: str, filling: Filling, held: Array, table: Table, is_index: bool
    ) -> "Container":
        """`held` is the container's content in training, which the table must reproduce."""
        frame = table.frame
        if callable(filling):
            names = _columns_read(filling, frame)
            # An index may also come from binning a number, which has more values than it does.
            coded = is_index and len(frame[names].drop_duplicates()) == len(np.unique(held))
            container = cls(names, filling, coded)
        elif not isinstance(filling, str):
            names = [table.find(column) for column in filling]
            container = cls(names, lambda rows: rows[names].to_numpy(float))
        elif table.kind(column := table.find(filling)) == "category" or is_index:
            codes = dict(zip(frame[column], held.tolist(), strict=True))
            container = cls([column], lambda rows: [codes[label] for label in rows[column]], True)
        else:
            container = cls([column], lambda rows: rows[column])
        if not _same(container.fill(frame), held):
            raise DataError(
                f"The table does not give the values that pm.Data({name!r}) held in training. "
                "Pass the rows that the model was fitted to, in order. If the values were scaled "
                f"or coded, say how: inputs={{{name!r}: lambda rows: ...}}."
            )
        return container


def recovered_table(fillings: Mapping[str, Filling], held: Mapping[str, Array], rows: int) -> Table:
    """The training rows, from the containers that hold their columns unchanged."""
    columns: dict[str, Array] = {}
    for name, filling in fillings.items():
        if callable(filling):
            raise SpecError(
                f"{name!r} is filled by a function, so pass the training table as data=."
            )
        names = [filling] if isinstance(filling, str) else list(filling)
        if held[name].shape != (rows, *([] if isinstance(filling, str) else [len(names)])):
            raise SpecError(
                f"pm.Data({name!r}) has the shape {held[name].shape}. Name one column for each of "
                f"its own, as in inputs={{{name!r}: ['age', 'income']}}."
            )
        columns |= dict(zip(names, held[name].reshape(rows, -1).T, strict=True))
    return Table(pd.DataFrame(columns, pd.RangeIndex(rows)))


def _columns_read(function: Callable[[pd.DataFrame], Any], frame: pd.DataFrame) -> list[str]:
    """The columns that a function cannot do without."""
    expected = np.asarray(function(frame.copy()))

    def needs(column: str) -> bool:
        try:
            return not _same(function(frame.drop(columns=column)), expected)
        except Exception:  # the user's code may miss a column in any way
            return True

    return [column for column in frame.columns if needs(column)]


def _same(values: Any, held: Array) -> bool:
    values = np.asarray(values, dtype=float)
    tolerance = 1e-7 * np.nanmax(abs(held.astype(float)))
    return values.shape == held.shape and np.allclose(values, held, 1e-6, tolerance, True)
