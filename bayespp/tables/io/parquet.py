"""A Parquet file, or a folder of them, to chunks of cells."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bayespp.errors import DataError
from bayespp.tables.frames import from_arrow, with_index

_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def read_parquet(path: Path, folder: Path, rows: int) -> Iterator[pd.DataFrame]:
    """One file's rows, with the columns kept in its path, as in region=north/part.0."""
    pairs = (part.split("=", 1) for part in path.relative_to(folder).parent.parts if "=" in part)
    keys = {unquote(k): unquote(v).replace("__HIVE_DEFAULT_PARTITION__", "") for k, v in pairs}
    with path.open("rb") as file:
        # Spark's INT96 dates overflow nanoseconds after 2262.
        reader = pq.ParquetFile(
            file, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us"
        )
        total, done = reader.metadata.num_rows, 0
        for batch in reader.iter_batches(rows, use_threads=False) if total else [reader.read()]:
            yield from_arrow(with_index(pa.table(batch), total, done)).assign(**keys)
            done += len(batch)


def parquet_files(folder: Path) -> list[Path]:
    """The files that Arrow takes for a folder's data, with part.2 before part.10."""
    from pyarrow.dataset import dataset

    for log, form in _LOGS.items():
        if any(any(place.glob(log)) for place in (folder, *folder.resolve().parents)):
            raise DataError(
                f"{folder} belongs to a {form} table, whose files include deleted rows. Read it "
                f"with a {form} reader, and export the rows as Parquet."
            )
    if broken := next((path for path in folder.rglob("[!._]*") if not path.exists()), None):
        raise DataError(f"{broken} is a link to nothing. Mend it or remove it.")
    names = dataset(folder.absolute(), pa.schema([]), format="parquet").files
    names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    files: dict[Path, Path] = {}
    for file in (folder / Path(name).relative_to(folder.absolute()) for name in names):
        if (same := files.setdefault(file.resolve(), file)) != file:
            raise DataError(f"{same} and {file} are one file. Remove the link that repeats it.")
    if not files:
        raise DataError(f"{folder} is a folder with no Parquet files in it.")
    return list(files.values())
