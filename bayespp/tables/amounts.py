"""A column as numbers, with one decimal mark for its source and one unit for itself."""

import numpy as np
import pandas as pd

from bayespp.errors import quoted
from bayespp.tables import dates, numbers
from bayespp.tables.cells import Cells

_SHEET_ERROR = r"#[A-Z/0]+[!?]"  # #DIV/0!, #NAME?, #WERT!
_POINT_CURRENCIES = ["$", "£", "¥", "₹"]  # $1,200 is never 1.2


def read_numbers(cells: Cells) -> np.ndarray:
    if cells.column.dtype.kind in "biuf":
        values = cells.column.to_numpy(dtype=float, na_value=np.nan)
    elif cells.plain_numbers is not None and not cells.origin.units.get(cells.name):
        values = cells.plain_numbers
        if (np.abs(values) > 0).any():
            cells.origin.units[cells.name] = ""
    else:
        truth = cells.text.str.lower().map({"true": 1.0, "false": 0.0}).to_numpy(dtype=float)
        readable = numbers.is_number(cells.amounts[0]) | numbers.is_absent(cells.text)
        if (words := ~readable & np.isnan(truth)).any():
            cells.refuse(words, _fault(cells.text[words].head(1)))
        _settle_unit(cells)
        values = cells.spread(np.where(readable, cells.read(distinct_numbers), truth), np.nan)
    cells.refuse_rows(np.isinf(values), "is infinite. Correct it or leave the cell empty.")
    return values


def _fault(cell: pd.Series) -> str:
    if numbers.matches(cell, _SHEET_ERROR).all():
        return "is a spreadsheet error. Mend its formula, or leave the cell empty."
    if numbers.is_quantity(cell).all():
        return "is not a number. Write bare numbers, with any unit in the column's name."
    if dates.is_date(cell).all():
        return (
            "is a date, but the column is used as numbers. If the training table has a "
            "spreadsheet's day numbers here, such as 45306, format them as dates."
        )
    return (
        "is not a number. Write a bare number or leave the cell empty; if the column holds "
        "categories, say so with C(...) in the formula."
    )


def _settle_unit(cells: Cells) -> None:
    """A column is all bare numbers, all percentages or all in one currency."""
    units = cells.amounts[1]
    counted = np.abs(cells.read(distinct_numbers)) > 0  # zero needs no unit
    if not counted.any():
        return
    commonest = pd.Series(cells.counts[counted]).groupby(units[counted]).sum().idxmax()
    unit = cells.origin.units.setdefault(cells.name, commonest)
    cells.refuse(
        counted & (units != unit),
        f"is not a number like the column's others, which have {unit or 'no unit'}. "
        "Write them all in one unit.",
    )
    if unit == "%":
        cells.origin.remark(f"In column {quoted(cells.name)}, 1% is read as 0.01.")


def distinct_numbers(cells: Cells) -> np.ndarray:
    """The number in each distinct cell, or NaN."""
    typed = [np.nan if isinstance(cell, str) else cell for cell in cells.distinct]
    values = np.array(typed, dtype=float)  # a spreadsheet's real numbers have no spelling
    text, units = cells.amounts
    spelled = np.isnan(values) & numbers.is_number(text)
    mark = cells.origin.decimal or _settle_mark(cells, spelled)
    cells.refuse(
        spelled & ~numbers.is_number(text, mark),
        f"does not fit the decimal {numbers.MARK_NAMES[mark]} that this table is read with. "
        "Write all its numbers one way, and name the mark with the `decimal` option.",
    )
    if (percent := units == "%").any():  # dividing by 100 would round twice
        text = text.mask(percent, text + "e-2")
    values[spelled] = numbers.parse(text[spelled], mark)
    return values


def _settle_mark(cells: Cells, spelled: np.ndarray) -> str:
    """Settle the source's decimal mark if this column depends on it."""
    text, units = cells.amounts
    ambiguous = spelled & numbers.is_ambiguous(text)
    if shown := numbers.marks_shown(text[spelled]):
        marks = {max(shown, key=shown.__getitem__)}
    elif not ambiguous.any():
        return "."
    elif not (marks := _marks_in_table(cells.evidence)):
        commas = text[ambiguous].str.contains(",").to_numpy()
        grouped = commas & np.isin(units[ambiguous], _POINT_CURRENCIES)
        money = ~np.isin(units[ambiguous], ["", "%"])  # seldom has three decimals
        if grouped.all() or (cells.origin.assume_point and not (commas | money).any()):
            marks = {"."}
    if len(marks) != 1:
        cells.refuse(
            ambiguous,
            "is ambiguous: its mark could set off decimals or thousands. Set the `decimal` "
            "option to '.' or ',', or write the numbers without thousands separators.",
        )
    cells.origin.decimal = mark = marks.pop()
    return mark


def _marks_in_table(frame: pd.DataFrame) -> set[str]:
    """The decimal marks shown by the columns that are all numbers."""
    marks: set[str] = set()
    for _, column in frame.select_dtypes(["object", "string"]).items():
        spelled = {cell for cell in column.tolist() if isinstance(cell, str)}
        text, _ = numbers.split_units(numbers.tidy(pd.Series(list(spelled), dtype="str")))
        if (numbers.is_number(text) | numbers.is_absent(text)).all():
            marks.update(numbers.marks_shown(text))
    return marks
