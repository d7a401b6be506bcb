"""Files to tables, whole or in chunks. No row is dropped unless it is blank."""

import csv
import io
import json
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
from bayespp.tables.cells import Conventions
from bayespp.tables.io.delimited import read_delimited
from bayespp.tables.io.header import under_header
from bayespp.tables.io.options import ReadOptions
from bayespp.tables.io.parquet import parquet_files, read_parquet
from bayespp.tables.io.workbook import read_workbook
from bayespp.tables.labels import Label
from bayespp.tables.table import Origin, Table
from bayespp.tables.totals import refuse_totals

PARQUET_SUFFIXES = (".parquet", ".pq")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_FEWEST_LINES = 100_000  # parsed at once, so that totals are seen beside the rows that they add up
_DEFAULTS = ReadOptions()


class Piped:
    """Standard input or a pipe, kept in a temporary file because some rules read it twice."""

    def __init__(self, path: Path) -> None:
        self._name = "standard input" if str(path) == "-" else str(path)
        with _reading(self, "a stream"):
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
    origin, chunks = _open(path, options, 1_000_000, columns, classes)
    frame = pd.concat(chunks)
    return Table(frame.reset_index(drop=True), origin, frame.index.to_numpy())


def read_chunks(
    path: File, options: ReadOptions = _DEFAULTS, rows: int = 100_000, columns: Collection[str] = ()
) -> Iterator[Table]:
    """The rows of `read_table` in at least one chunk, each of at most `rows` rows."""
    if rows < 1:
        raise SpecError(f"A chunk needs at least one row, not {rows}.")
    origin, chunks = _open(path, options, rows, columns, ())
    done = 0
    for chunk in chunks:
        for start in range(0, len(chunk), rows):
            part = chunk.iloc[start : start + rows]
            index = pd.RangeIndex(done, done + len(part))
            yield Table(part.set_axis(index), origin, part.index.to_numpy())
            done += len(part)
    if not done:
        yield Table(chunk.reset_index(drop=True), origin, chunk.index.to_numpy())


def _open(
    file: File,
    options: ReadOptions,
    rows: int,
    columns: Collection[str],
    classes: tuple[Label, ...],
) -> tuple[Origin, Iterator[pd.DataFrame]]:
    """A file's origin, and at least one frame of its cells, indexed by row number."""
    path, conventions = Path(file), Conventions(options.decimal)
    if path.suffix.lower() in PARQUET_SUFFIXES or path.is_dir():
        return Origin(str(file), "", conventions, classes or None), _parquet(path, rows)
    advice = "If that is not the header, set the `skip_rows` or `{}` option."
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        conventions.assume_point = False
        origin = Origin(str(file), advice.format("sheet"), conventions, classes)
        cells = _workbook(file, origin, options, columns)
    else:
        origin = Origin(str(file), advice.format("sep"), conventions, classes)
        cells = _text(file, origin, options, columns, max(rows, _FEWEST_LINES))
    return origin, _refusing_totals(under_header(cells, origin), origin)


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


def _text(
    path: File, origin: Origin, options: ReadOptions, columns: Collection[str], rows: int
) -> Iterator[pd.DataFrame]:
    codec = _CODECS.get(Path(path).suffix.lower())
    with _reading(path, f"{codec} CSV" if codec else "CSV"), open(path, "rb") as file:
        stream = io.BufferedReader(pa.input_stream(file, codec)) if codec else file
        start = stream.peek(1024)[:1024]
        encoding = options.encoding or json.detect_encoding(start)  # UTF-8, -16 or -32
        try:
            with io.TextIOWrapper(stream, encoding, newline="") as lines:
                yield from read_delimited(lines, origin, options, columns, rows)
        except UnicodeError:
            if b"\0" in start and encoding == "utf-8":
                raise DataError(
                    f"{path} is not text. Unpack it if it is an archive or is compressed. A "
                    "workbook or Parquet file needs a name that ends in .xlsx or .parquet."
                ) from None
            raise DataError(
                f"{path} is not {options.encoding or 'UTF-8'} text. Save it as CSV UTF-8, or set "
                "the `encoding` option, for example to 'cp1252' or 'gbk'."
            ) from None


def _workbook(
    path: File, origin: Origin, options: ReadOptions, columns: Collection[str]
) -> Iterator[pd.DataFrame]:
    with _reading(path, "a workbook"), open(path, "rb") as file:
        yield from read_workbook(file, origin, options, columns)


def _refusing_totals(chunks: Iterator[pd.DataFrame], origin: Origin) -> Iterator[pd.DataFrame]:
    """The chunks, each held until the next one shows that it is not the last."""

    def checked(last: bool) -> pd.DataFrame:
        refuse_totals(held, lambda at: origin.place(held.index[at]), first, last)
        return held

    held, first = next(chunks), True
    for chunk in filter(len, chunks):
        yield checked(last=False)
        held, first = chunk, False
    yield checked(last=True)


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
