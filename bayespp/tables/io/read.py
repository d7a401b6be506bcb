"""Files to tables, whole or in chunks. No row is dropped unless it is blank."""

import csv
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from bayespp.errors import DataError, DiskError, SpecError, listing
from bayespp.tables.io.delimited import read_delimited
from bayespp.tables.io.header import under_header
from bayespp.tables.io.options import ReadOptions
from bayespp.tables.io.parquet import parquet_files, read_parquet
from bayespp.tables.io.workbook import read_workbook
from bayespp.tables.labels import Label
from bayespp.tables.origin import Origin
from bayespp.tables.table import Table
from bayespp.tables.totals import refuse_totals

PARQUET_SUFFIXES = (".parquet", ".pq")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_DEFAULTS = ReadOptions()


class Piped:
    """Standard input or a pipe, kept in a temporary file because some rules read it twice."""

    def __init__(self, path: Path) -> None:
        self._name = "standard input" if str(path) == "-" else str(path)
        source = nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb")
        try:
            self._copy = NamedTemporaryFile(suffix=path.suffix, buffering=0)  # noqa: SIM115
            with source as stream, open(self, "wb") as copy:
                shutil.copyfileobj(stream, copy)
        except OSError as error:
            raise DiskError(f"Cannot keep a copy of {self}: {error}. Set TMPDIR.") from None

    def __fspath__(self) -> str:
        return self._copy.name

    def __str__(self) -> str:
        return self._name


type File = str | Path | Piped


def rereadable(path: Path) -> File:
    """A path that can be read more than once. "-" is standard input."""
    with _reading(path, "a file"):
        return Piped(path) if str(path) == "-" or path.is_fifo() else path


def read_table(
    path: File,
    options: ReadOptions = _DEFAULTS,
    columns: Collection[str] = (),
    classes: tuple[Label, ...] = (),
) -> Table:
    """Read a CSV, TSV, xlsx or Parquet file, or a folder of Parquet files.

    The expected `columns` locate the header. For `classes`, see `Table.named_classes`.
    """
    origin = Origin(str(path), classes=classes, decimal=options.decimal)
    return _table(pd.concat(_frames(path, origin, options, columns, 1_000_000)), origin)


def read_chunks(
    path: File, options: ReadOptions = _DEFAULTS, rows: int = 100_000, columns: Collection[str] = ()
) -> Iterator[Table]:
    """The rows of `read_table` in at least one chunk, each of at most `rows` rows."""
    if rows < 1:
        raise SpecError(f"A chunk needs at least one row, not {rows}.")
    origin = Origin(str(path), classes=(), decimal=options.decimal)
    done = 0
    for chunk in _frames(path, origin, options, columns, rows):
        for start in range(0, len(chunk), rows):
            yield _table(chunk.iloc[start : start + rows], origin, done + start)
        done += len(chunk)
    if not done:
        yield _table(chunk, origin)


def _table(cells: pd.DataFrame, origin: Origin, start: int = 0) -> Table:
    index = pd.RangeIndex(start, start + len(cells))
    return Table(cells.set_axis(index), origin, cells.index.to_numpy())


def _frames(
    file: File, origin: Origin, options: ReadOptions, columns: Collection[str], rows: int
) -> Iterator[pd.DataFrame]:
    """At least one frame of a file's cells, indexed by row number."""
    path = Path(file)
    if path.suffix.lower() in PARQUET_SUFFIXES or path.is_dir():
        origin.classes = origin.classes or None  # Parquet has missing values of its own
        yield from _parquet(path, rows)
        return
    is_workbook = path.suffix.lower() in _WORKBOOK_SUFFIXES
    read = read_workbook if is_workbook else read_delimited
    with _reading(file, "a workbook" if is_workbook else "CSV"), open(file, "rb") as stream:
        chunks = under_header(read(stream, origin, options, columns), origin)
        for number, chunk in enumerate(chunks):
            refuse_totals(chunk, _table(chunk, origin).place, first=number == 0)
            yield chunk


@contextmanager
def _reading(path: File, form: str) -> Iterator[None]:
    """Turn a library's complaint about a file into advice."""
    try:
        yield
    except DataError:
        raise
    except UnicodeEncodeError:
        raise DataError(
            f"This locale cannot spell the path {path}. Rename the file, or set PYTHONUTF8=1."
        ) from None
    except (OSError, ValueError, csv.Error, pa.ArrowException, CalamineError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        raise DataError(f"{path} cannot be read as {form} ({error}). Export it again.") from None


def _parquet(path: Path, rows: int) -> Iterator[pd.DataFrame]:
    with _reading(path, "Parquet"):
        parts = parquet_files(path) if path.is_dir() else [path]
    names, done = None, 0
    for part in parts:
        with _reading(part, "Parquet"):
            for frame in read_parquet(part, path, rows):
                names = names or list(frame)
                if differing := set(names) ^ set(frame):
                    raise DataError(
                        f"{part} differs from the files before it in the columns "
                        f"{listing(sorted(differing))}. Keep one table in a folder."
                    )
                yield frame.set_axis(np.arange(len(frame)) + done + 1)
                done += len(frame)
