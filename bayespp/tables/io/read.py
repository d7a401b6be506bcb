"""Files to tables, whole or in chunks. No row is dropped unless it is blank."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook, CellError, CellErrorType

from bayespp.errors import DataError, SpecError, listing, suggestion
from bayespp.tables.cells import Conventions
from bayespp.tables.io.delimited import read_delimited
from bayespp.tables.io.options import ReadOptions
from bayespp.tables.io.totals import refusing_totals
from bayespp.tables.labels import trim
from bayespp.tables.table import Origin, Table, from_arrow

PARQUET_SUFFIXES = (".parquet", ".pq")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_DEFAULTS = ReadOptions()


def read_table(path: str | Path, options: ReadOptions = _DEFAULTS) -> Table:
    """Read a CSV, TSV, xlsx or Parquet file, or a folder of Parquet files."""
    origin, chunks = _open(Path(path), options, rows=1_000_000)
    frame = pd.concat(chunks)
    return Table(frame.reset_index(drop=True), origin, frame.index.to_numpy())


def read_chunks(
    path: str | Path, options: ReadOptions = _DEFAULTS, rows: int = 100_000
) -> Iterator[Table]:
    """The rows of `read_table` in at least one chunk, each of at most `rows` rows."""
    if rows < 1:
        raise SpecError(f"A chunk needs at least one row, not {rows}.")
    origin, chunks = _open(Path(path), options, rows)
    done = 0
    for chunk in chunks:
        for start in range(0, len(chunk), rows):
            part = chunk.iloc[start : start + rows]
            index = pd.RangeIndex(done, done + len(part))
            yield Table(part.set_axis(index), origin, part.index.to_numpy())
            done += len(part)
    if not done:
        yield Table(chunk.reset_index(drop=True), origin, chunk.index.to_numpy())


def _open(path: Path, options: ReadOptions, rows: int) -> tuple[Origin, Iterator[pd.DataFrame]]:
    """A file's origin, and at least one frame of its cells, indexed by row number."""
    suffix = path.suffix.lower()
    conventions = Conventions(options.decimal)
    if suffix in PARQUET_SUFFIXES or path.is_dir():
        return Origin(str(path), "", conventions), _parquet(path, rows)
    advice = "If that is not the header, set the `skip_rows` or `{}` option."
    if suffix in _WORKBOOK_SUFFIXES:
        conventions.assume_point = False
        origin = Origin(str(path), advice.format("sheet"), conventions)
        cells = _workbook(path, options)
    else:
        origin = Origin(str(path), advice.format("sep"), conventions)
        cells = _text(path, origin, options, rows)
    return origin, refusing_totals(_under_header(cells, origin), origin)


@contextmanager
def _reading(path: Path, form: str) -> Iterator[None]:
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


def _text(path: Path, origin: Origin, options: ReadOptions, rows: int) -> Iterator[pd.DataFrame]:
    encoding = options.encoding or "utf-8-sig"
    with _reading(path, "CSV"), path.open(encoding=encoding, newline="") as lines:
        try:
            yield from read_delimited(lines, origin, options, rows)
        except UnicodeError:
            raise DataError(
                f"{path} is not {options.encoding or 'UTF-8'} text. Save it as CSV UTF-8, or set "
                "the `encoding` option, for example to 'cp1252', 'utf-16' or 'gbk'."
            ) from None


def _workbook(path: Path, options: ReadOptions) -> Iterator[pd.DataFrame]:
    with (
        _reading(path, "a workbook"),
        path.open("rb") as file,
        CalamineWorkbook.from_filelike(file) as book,
    ):
        names = book.sheet_names
        sheets = {str(position): name for position, name in enumerate(names, 1)}
        sheets |= {name: name for name in names}
        wanted = names[0] if options.sheet is None else str(options.sheet)
        if wanted not in sheets:
            raise DataError(f"{path} has no sheet {wanted!r}. {suggestion(wanted, names)}")
        sheet = book.get_sheet_by_name(sheets[wanted], load_merged_cells=False)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    cells = pd.DataFrame([list(map(_workbook_cell, row)) for row in rows], dtype=object)
    cells = cells.set_axis(cells.index + 1).iloc[options.skip_rows :]
    cells = cells.mask(cells == "")
    if not (blank := _blank_rows(cells)).all():
        yield cells.iloc[blank.argmin() :]


def _workbook_cell(cell: object) -> object:
    """An error stays as its text, as in a CSV export, so that it cannot pass for a gap."""
    if isinstance(cell, CellError):
        return "" if cell.type == CellErrorType.NA else cell.value
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return datetime(cell.year, cell.month, cell.day) if type(cell) is date else cell


def _blank_rows(cells: pd.DataFrame) -> np.ndarray:
    blank = np.ones(len(cells), dtype=bool)
    for _, column in cells.items():
        undecided = column[blank]
        blank[blank] = undecided.isna() | (undecided.astype("str").str.strip() == "")
        if not blank.any():
            break
    return blank


def _under_header(chunks: Iterator[pd.DataFrame], origin: Origin) -> Iterator[pd.DataFrame]:
    """Name the columns from the first row, and drop blank rows and unnamed empty columns."""
    first = next(chunks, None)
    if first is None or first.empty:
        raise DataError(f"{origin.source} is empty: there is no header to read.")
    header = np.array(["" if pd.isna(cell) else trim(str(cell)) for cell in first.iloc[0]])
    named = header != ""
    unnamed = ~named
    unnamed[0] = False  # R and pandas write row labels there
    held = None
    chunks = chain([first.iloc[1:]], chunks)
    del first
    for cells in chunks:
        if not (tidy := _blank_rows(stray := cells.loc[:, unnamed])).all():
            row = stray.iloc[tidy.argmin()].dropna()
            raise DataError(
                f"{origin.place(row.name)}: {row.iloc[0]!r} is in a column with no name. The "
                f"header reads: {listing(header.tolist())}. Name the column or clear it. "
                f"{origin.advice}"
            )
        if len(header) > 1:
            kept = ~_blank_rows(cells)
        else:  # an empty cell is a row here, unless only empty ones follow it
            cells = pd.concat([held, cells])
            kept = ~np.logical_and.accumulate(_blank_rows(cells)[::-1])[::-1]
            held = cells[~kept]
        cells = cells if kept.all() else cells[kept]
        yield cells.loc[:, named].set_axis(header[named].tolist(), axis="columns")


def _parquet(path: Path, rows: int) -> Iterator[pd.DataFrame]:
    names, done = None, 0
    for part in _parquet_files(path) if path.is_dir() else [path]:
        with _reading(part, "Parquet"), part.open("rb") as file:
            reader = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
            batches = reader.iter_batches(rows, use_threads=False)
            for batch in batches if reader.metadata.num_rows else [reader.read()]:
                frame = from_arrow(pa.table(batch)).assign(**_partition(part.relative_to(path)))
                names = names or list(frame)
                if differing := set(names) ^ set(frame):
                    raise DataError(
                        f"{part} differs from the files before it in the columns "
                        f"{listing(sorted(differing))}. Keep one table in a folder."
                    )
                yield frame.set_axis(np.arange(len(frame)) + done + 1)
                done += len(frame)


def _parquet_files(folder: Path) -> list[Path]:
    """A folder's data files, with part.2 before part.10. Markers such as _SUCCESS are not data."""

    def is_data(file: Path) -> bool:
        hidden = any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
        return file.is_file() and not hidden

    if not (files := list(filter(is_data, folder.rglob("*")))):
        raise DataError(f"{folder} is a folder with no Parquet files in it.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def _partition(file: Path) -> dict[str, str]:
    """The columns that a partitioned folder keeps in its paths, as in region=north/part.0."""
    pairs = (unquote(part).split("=", 1) for part in file.parent.parts if "=" in part)
    return {name: value.replace("__HIVE_DEFAULT_PARTITION__", "") for name, value in pairs}
