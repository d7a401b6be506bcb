"""Records and Arrow tables to pandas frames, with no value lost."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks

from bayespp.errors import DataError

_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}  # floats would round ids


def to_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        is_row = data.index.inferred_type == "string"
        return data.to_frame().T.infer_objects() if is_row else data.to_frame()
    if isinstance(data, Mapping) and not any(map(pd.api.types.is_list_like, data.values())):
        data = [data]
    if hasattr(data, "columns") and hasattr(data, "to_arrow"):
        data = data.to_arrow()
    try:
        if isinstance(data, Mapping):
            return pd.DataFrame(dict(data))
        if isinstance(data, list | tuple) and all(isinstance(r, Mapping | pd.Series) for r in data):
            return _from_rows(data)
        if hasattr(data, "__arrow_c_stream__"):
            table = pa.table(data)
            return from_arrow(with_index(table, len(table)))
    except (ValueError, TypeError, pa.ArrowException) as error:
        raise DataError(f"The data must be named columns of equal length: {error}") from None
    raise DataError(
        "Expected a pandas, Polars or Arrow table, a dict of columns, or rows as dicts, "
        f"but got {type(data).__name__}."
    )


def _from_rows(rows: Sequence[Any]) -> pd.DataFrame:
    records = list(map(dict, rows))
    frame = pd.DataFrame(records)
    for name in {name for row in records for name, cell in row.items() if _is_long(cell)}:
        if frame[name].dtype == float:  # ids beside a None, which floats would round
            frame[name] = pd.DataFrame(records, dtype=object)[name]
    return frame


def _is_long(cell: object) -> bool:
    return isinstance(cell, int | np.integer) and abs(int(cell)) >= 2**53


def frame_of(columns: Mapping[str, Any], index: pd.Index) -> pd.DataFrame:
    """`pd.DataFrame` for arrays of the index's length, without its slow checks."""
    floats, blocks = {}, []
    for position, values in enumerate(columns.values()):
        if isinstance(values, np.ndarray | pd.arrays.NumpyExtensionArray):
            values = np.asarray(values)[None]
        if isinstance(values, np.ndarray) and values.dtype == float:
            floats[position] = values
        else:
            blocks.append((values, np.array([position])))
    if floats:
        blocks.append((np.concatenate(list(floats.values())), np.array(list(floats))))
    return create_dataframe_from_blocks(blocks, index.view(), _header(*columns).view())


@lru_cache(maxsize=16)
def _header(*names: str) -> pd.Index:
    return pd.Index(names)


def with_usable_types(frame: pd.DataFrame, dtypes: Mapping[str, Any]) -> pd.DataFrame:
    """pandas can hold any Arrow type, but cannot select or count some, such as string_view."""
    for name, dtype in dtypes.items():
        if isinstance(dtype, pd.ArrowDtype) and not (
            pa.types.is_primitive(kind := dtype.pyarrow_dtype)
            or kind in (pa.string(), pa.large_string())
        ):
            frame[name] = from_arrow(pa.table({"cells": frame[name]}))["cells"].array
    return frame


def with_index(table: pa.Table, total: int, start: int = 0) -> pa.Table:
    """Add a named index of consecutive ids, of which pandas stores only the ends."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names):
            ids = range(index["start"], index["stop"], index["step"])
            if len(ids) == total:  # or rows have been selected since
                ids = ids[start : start + len(table)]
                column = pa.array(np.arange(ids.start, ids.stop, ids.step))
                table = table.append_column(str(index["name"]), column)
    return table


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """An Arrow table as a frame. An index that pandas stored is a column if it had a name."""
    table = table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])
    for position, column in enumerate(table.schema):
        if pa.types.is_decimal(column.type) and column.type.scale > 0:
            # Through text, which rounds as the same figure in a CSV file would.
            floats = table[position].cast(pa.string()).cast(pa.float64())
            table = table.set_column(position, column.name, floats)
    return table.to_pandas(ignore_metadata=True, date_as_object=False, types_mapper=_NULLABLE.get)
