"""A workbook's sheet to cells, as its owner sees them."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import date, datetime
from typing import IO
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
import python_calamine as calamine

from bayespp.errors import DataError, suggestion
from bayespp.tables.io.header import SEARCHED_ROWS, blank_rows, find_header, remark_on_header
from bayespp.tables.io.options import ReadOptions
from bayespp.tables.origin import Origin

_FORMULA = re.compile(rb"<f\b[^>]*?(?:/>|>[^<]*</f>)\s*(?:<v ?/?>([^<]*))?")
_ODS_MERGE = re.compile(rb'number-rows-spanned="(?!1")')


def read_workbook(
    file: IO[bytes], origin: Origin, options: ReadOptions, columns: Collection[str]
) -> Iterator[pd.DataFrame]:
    """The cells from the header on, indexed by row number."""
    origin.advice = "If that is not the header, set the `skip_rows` or `sheet` option."
    origin.assume_point = False
    with calamine.CalamineWorkbook.from_filelike(file) as book:
        name = _sheet_name(book, options.sheet, origin)
        xml = _markup(file, name)
        may_merge = not xml or b"mergeCells>" in xml  # looking takes as long as reading the cells
        sheet = book.get_sheet_by_name(name, load_merged_cells=may_merge)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    cells = np.array([list(map(_cell, row)) for row in rows], dtype=object, ndmin=2)
    merged = [[*first, *last] for first, last in sheet.merged_cell_ranges] if may_merge else []
    merged = [each for each in merged if each[0] < cells.shape[0] and each[1] < cells.shape[1]]
    for top, left, bottom, _ in merged:  # downward first, as a header may be two rows tall
        cells[top : bottom + 1, left] = cells[top, left]
    start = options.skip_rows
    start += find_header(cells[start:][:SEARCHED_ROWS], columns) or 0
    if pd.notna(cells[options.skip_rows : start]).any():
        remark_on_header(origin, start + 1)
    _refuse_unknown_cells(xml, start, origin)
    if not (blank := blank_rows(pd.DataFrame(cells[start:], dtype=object))).all():
        start += int(blank.argmin())
        _spread_across(cells, merged, start)
        yield pd.DataFrame(cells[start:], np.arange(start, len(cells)) + 1, dtype=object)


def _sheet_name(book: calamine.CalamineWorkbook, sheet: str | int | None, origin: Origin) -> str:
    names = book.sheet_names
    if sheet is None:
        shown = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
        return next((s.name for s in book.sheets_metadata if (s.typ, s.visible) == shown), names[0])
    sheets = {str(position): name for position, name in enumerate(names, 1)}
    sheets |= {name: name for name in names}
    if str(sheet) not in sheets:
        raise DataError(f"{origin.source} has no sheet {sheet!r}. {suggestion(sheet, names)}")
    return sheets[str(sheet)]


def _spread_across(cells: np.ndarray, merged: list[list[int]], header: int) -> None:
    """Repeat merged values across the named columns, and clear a tall header's repeats."""
    named = np.flatnonzero(pd.notna(cells[header]))
    for top, left, bottom, right in merged:
        covered, value = named[(named >= left) & (named <= right)], cells[top, left]
        if top <= header:
            cells[header + 1 : bottom + 1, left] = np.nan
        elif len(covered) < len(named) or not isinstance(value, str):  # or it is a heading or note
            cells[top : bottom + 1, covered] = value


def _cell(cell: object) -> object:
    """An error stays as its text, as in a CSV export, so that it cannot pass for a gap."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    if isinstance(cell, calamine.CellError):
        return np.nan if cell.type == calamine.CellErrorType.NA else cell.value
    if type(cell) is date:
        return datetime(cell.year, cell.month, cell.day)
    return np.nan if cell == "" else cell


def _markup(file: IO[bytes], sheet: str) -> bytes:
    """The XML of an xlsx sheet and its workbook, or of an ODS file. Empty for other formats."""
    with suppress(BadZipFile, KeyError), ZipFile(file) as parts:
        if "content.xml" in parts.namelist():
            return parts.read("content.xml")
        book = parts.read("xl/workbook.xml")
        entries = ElementTree.fromstring(book).iterfind(".//{*}sheet")
        entry = {each.get("name"): each for each in entries}[sheet]
        link = {key.rpartition("}")[2]: value for key, value in entry.items()}["id"]
        links = ElementTree.fromstring(parts.read("xl/_rels/workbook.xml.rels"))
        target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
        return book + parts.read(target[1:] if target.startswith("/") else f"xl/{target}")
    return b""


def _refuse_unknown_cells(xml: bytes, skipped: int, origin: Origin) -> None:
    """Refuse what calamine gives as empty: formulas never calculated, and merges in ODS."""
    if _ODS_MERGE.search(xml):
        raise DataError(f"{origin.source} has merged cells. Unmerge them, or save it as xlsx.")
    formulas = list(_FORMULA.finditer(xml))
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet to calculate them.
    zeros = all(formula[1] == b"0" for formula in formulas) and b'fullCalcOnLoad="1"' in xml
    for formula in (each for each in formulas if zeros or not each[1]):
        tag = xml[xml.rfind(b"<c ", 0, formula.start()) : formula.start()].decode()
        cell = re.search(r'\br="([A-Z]+)(\d+)"', tag)
        is_empty_text = 't="str"' in tag and formula[1] == b""
        if cell and int(cell[2]) > skipped and not is_empty_text:
            raise DataError(
                f"{origin.place(cell[2])}, column {cell[1]}: the formula has no stored value. "
                "Open the workbook in a spreadsheet and save it, or write values in its place."
            )
