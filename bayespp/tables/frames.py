"""Records and Arrow tables to pandas frames, with no value lost."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}  # floats would round ids


def from_records(data: Any) -> pd.DataFrame | None:
    """One row as a dict or a Series, a dict of columns, or a list of rows."""
    if isinstance(data, pd.Series):
        if data.index.inferred_type != "string":
            return data.to_frame()  # one column
        return data.to_frame().T.infer_objects()
    if isinstance(data, Mapping):
        if any(map(pd.api.types.is_list_like, data.values())):
            return pd.DataFrame(dict(data))
        data = [data]
    if isinstance(data, list | tuple) and all(isinstance(r, Mapping | pd.Series) for r in data):
        given = pd.DataFrame(list(map(dict, data)), dtype=object)
        frame = given.infer_objects()
        long = [name for name, x in frame.select_dtypes(float).items() if x.abs().max() >= 2**53]
        frame[long] = given[long]  # ids beside a None, which floats would round
        return frame
    return None


def with_usable_types(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas can hold any Arrow type, but cannot select or count some, such as string_view."""
    for name, dtype in frame.dtypes.items():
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
