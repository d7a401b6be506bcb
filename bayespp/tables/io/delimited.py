"""Delimited text to chunks of text cells, parsed by Arrow.

Arrow is handed whole records a chunk at a time. That bounds memory, and catches a quote that is
never closed, which Arrow would let swallow the rows after it.
"""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from bayespp.errors import DataError, quoted
from bayespp.tables.io.header import SEARCHED_ROWS, find_header, remark_on_header
from bayespp.tables.io.options import ReadOptions
from bayespp.tables.origin import Origin

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_SEPARATORS = "\t;|,"  # the comma is last, as it also turns up inside names and numbers
_SEPARATOR_LINE = re.compile(r'"?sep=([\t;|,:^~])"?\s*', re.IGNORECASE)  # written for Excel
_CHUNK_CHARACTERS = 8_000_000  # parsing takes about ten times a chunk's size
_LONGEST_CELL = 131_072
_PADDING = ' \t\r\n,;|"`\x1a\xa0\ufeff'


def read_delimited(
    file: io.BufferedReader, origin: Origin, options: ReadOptions, columns: Collection[str]
) -> Iterator[pd.DataFrame]:
    """Chunks of cells from the header on, indexed by row number."""
    origin.advice = "If that is not the header, set the `skip_rows` or `sep` option."
    if codec := _CODECS.get(Path(file.name).suffix.lower()):
        file = io.BufferedReader(pa.input_stream(file, codec))
    start = file.peek(1024)[:1024]
    encoding = options.encoding or json.detect_encoding(start)  # UTF-8, -16 or -32
    try:
        with io.TextIOWrapper(file, encoding, newline="") as stream:
            yield from _chunks(stream, origin, options, columns)
    except UnicodeError:
        if b"\0" in start and encoding == "utf-8":
            raise DataError(
                f"{origin.source} is not text. Unpack it if it is an archive or is compressed. A "
                "workbook or Parquet file needs a name that ends in .xlsx or .parquet."
            ) from None
        raise DataError(
            f"{origin.source} is not {options.encoding or 'UTF-8'} text. Save it as CSV UTF-8, or "
            "set the `encoding` option, for example to 'cp1252' or 'gbk'."
        ) from None


def _chunks(
    stream: io.TextIOWrapper, origin: Origin, options: ReadOptions, columns: Collection[str]
) -> Iterator[pd.DataFrame]:
    first_row = options.skip_rows + 1
    declared = None
    for header in islice(stream, options.skip_rows, None):
        if hint := _SEPARATOR_LINE.fullmatch(header):
            declared = hint[1]
        elif header.strip(_PADDING):
            break
        first_row += 1
    else:
        return
    if "\0" in header:
        raise UnicodeError("NUL in the header")
    sample = [header.removeprefix("\ufeff"), *islice(stream, SEARCHED_ROWS)]
    given = options.sep or declared
    rows_above, lines_above = _above_header(sample, given or _SEPARATORS, columns)
    sample, first_row = sample[lines_above:], first_row + rows_above
    if rows_above:
        remark_on_header(origin, first_row)
    sep = given or _separator(sample)
    origin.assume_point = sep == ","
    width = _widths(sample, sep)[0]
    while text := "".join(sample) + stream.read(_CHUNK_CHARACTERS) + stream.readline():
        sample.clear()
        text, closed = _finish_record(text, stream, sep)
        cells, count = _parse(text, sep, width, origin, first_row)
        first_row += count
        if not closed:
            raise DataError(
                f'{origin.place(first_row)}: a quote (") opens a cell and is not closed at the '
                "cell's end. Close it or remove it."
            )
        yield cells


def _records(sample: list[str], sep: str) -> dict[int, list[str]]:
    """The first records, by the position of the line that each starts on."""
    reader = csv.reader((line[:_LONGEST_CELL] for line in sample), delimiter=sep)
    records, line = {}, 0
    with suppress(csv.Error):  # a cell too long for Python's reader, though not for Arrow's
        for record in reader:
            records[line], line = record, reader.line_num
    return records


def _above_header(sample: list[str], separators: str, columns: Collection[str]) -> tuple[int, int]:
    """The numbers of rows and of lines above the header, split whichever way makes it widest."""
    found = [(0, 0, 0)]
    for sep in separators if columns else ():
        records = _records(sample, sep)
        if (row := find_header(records.values(), columns)) is not None:
            line = list(records)[row]
            found.append((len(records[line]), row, line))
    return max(found)[1:]


def _widths(sample: list[str], sep: str) -> list[int]:
    return [len(each) for each in _records(sample, sep).values() if "".join(each).strip()] or [1]


def _separator(sample: list[str]) -> str:
    """The separator that splits the header, and the most rows to the same width."""

    def merit(sep: str) -> tuple[int, bool]:
        header, *rest = _widths(sample, sep)
        return (rest.count(header), True) if header > 1 else (0, False)

    best = max(_SEPARATORS, key=merit)
    if merit(best)[1]:
        return best
    body = "".join(sample[1:])  # one column, where a bare comma can only be part of a number
    return ";" if "," in body and re.fullmatch(r"([-+\d.]*,?[\d.]*\s+)*+[-+\d.,]*", body) else ","


def _finish_record(text: str, lines: Iterator[str], sep: str) -> tuple[str, bool]:
    """Extend text that stops inside a quoted cell. If the cell never closes, cut before its row."""
    if '"' not in text:
        return text, True
    edge = rf"{re.escape(sep)}\r\n"
    cell = rf'"[^"]*+(?:""[^"]*+)*+"(?= *(?:[{edge}]|\Z))'
    harmless = rf'(?<=[^{edge}])"|"(?:[^"\r\n]|"")*+"'  # as in: 5" nails, "Big" Joe
    sound = re.compile(rf'[^"]*+(?:(?:(?<![^{edge}]){cell}|{harmless})[^"]*+)*+')

    def unsound_end(part: str) -> str:
        return part[sound.match(part).end() :]  # type: ignore[union-attr]

    pieces, rest = [text], unsound_end(text)
    while rest and len(rest) < _LONGEST_CELL and (line := next(lines, "")):
        pieces.append(line)
        rest = unsound_end(rest + line)
    text = "".join(pieces)
    if not rest:
        return text, True
    text = text[: -len(rest)]
    return text[: max(text.rfind("\n"), text.rfind("\r")) + 1], False


def _parse(
    text: str, sep: str, width: int, origin: Origin, first_row: int
) -> tuple[pd.DataFrame, int]:
    """The cells of whole records, and the number of records, blank ones included."""
    blank: list[int] = []
    ragged: list[arrow_csv.InvalidRow] = []

    def on_wrong_width(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(_PADDING + sep):
            ragged.append(row)
            return "error"
        blank.append(row.number - 2)
        return "skip"

    names = [str(position) for position in range(width)]
    data = (sep.join(names) + "\n" + text).encode()
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(
                delimiter=sep,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_wrong_width,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        raise DataError(
            f"{origin.place(first_row + row.number - 2)} has {row.actual_columns} cell(s), but "
            f"the header has {width}: {quoted(row.text)}. Remove the row if it is a note, or "
            f"mend it, quoting any cell that holds {sep!r}. If a title is above the header, set "
            f"the `skip_rows` option; if the separator is not {sep!r}, set `sep`."
        ) from None
    count = len(table) + len(blank)
    return table.to_pandas().set_axis(first_row + np.delete(np.arange(count), blank)), count
