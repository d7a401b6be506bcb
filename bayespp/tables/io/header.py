"""Which row of a text file or sheet names the columns, and the rows under it."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain

import numpy as np
import pandas as pd

from bayespp.errors import DataError, listing, quoted
from bayespp.tables.labels import fold_name, trim
from bayespp.tables.origin import Origin

SEARCHED_ROWS = 200


def find_header(rows: Iterable[Iterable[object]], columns: Collection[str]) -> int | None:
    """The position of the first row that names expected `columns`, or of a fuller one below it.

    One name could be a value in a table that lacks the column, so it counts only in a row that is
    fuller than all above it.
    """
    expected = set(map(fold_name, columns))
    found, fullest, fullest_above, is_settled = None, -1, -1, False
    for position, row in enumerate(rows if expected else ()):
        cells = ["" if pd.isna(cell) else str(cell).strip() for cell in row]
        filled = sum(map(bool, cells[1:]))  # the first column may be unnamed
        if filled > fullest and any(cells) and not cells[0].startswith("# "):
            named = len(expected.intersection(fold_name(cell) for cell in cells if cell))
            if named > 1 or (named and filled > fullest_above):
                found, fullest, is_settled = position, filled, named > 1 or filled > 1
                continue
            fullest_above = max(filled, fullest_above)
        if is_settled:  # a header further down would be a second table's
            break
    return found


def remark_on_header(origin: Origin, row: int) -> None:
    origin.remark(f"{origin.place(row)} is the header. The rows above were skipped.")


def blank_rows(cells: pd.DataFrame) -> np.ndarray:
    blank = np.ones(len(cells), dtype=bool)
    for _, column in cells.items():
        undecided = column[blank]
        blank[blank] = undecided.isna() | (undecided.astype("str").str.strip() == "")
        if not blank.any():
            break
    return blank


def under_header(chunks: Iterator[pd.DataFrame], origin: Origin) -> Iterator[pd.DataFrame]:
    """Name the columns from the first row, and drop blank rows and unnamed empty columns."""
    first = next(chunks, None)
    if first is None or first.empty:
        raise DataError(f"{origin.source} is empty: there is no header to read.")
    header = np.array(["" if pd.isna(c) else trim(str(c)) for c in first.iloc[0]], dtype=object)
    named = header != ""
    unnamed = ~named
    unnamed[0] = False  # R and pandas write row labels there
    held = None
    is_ruled = len(header) > 1 and _is_a_rule(first.iloc[1:2])
    if is_ruled:
        origin.remark(f"{origin.place(first.index[1])} holds only dashes, so it was skipped.")
    chunks = chain([first.iloc[1 + is_ruled :]], chunks)
    del first
    for cells in chunks:
        if not (tidy := blank_rows(stray := cells.loc[:, unnamed])).all():
            row = stray.iloc[tidy.argmin()].dropna()
            raise DataError(
                f"{origin.place(row.name)}: {quoted(row.iloc[0])} is in a column with no name. "
                f"The header reads: {listing(header.tolist())}. Name the column or clear it. "
                f"{origin.advice}"
            )
        if len(header) > 1:
            kept = ~blank_rows(cells)
        else:  # an empty cell is a row here, unless only empty ones follow it
            cells = pd.concat([held, cells])
            kept = ~np.logical_and.accumulate(blank_rows(cells)[::-1])[::-1]
            held = cells[~kept]
        cells = cells if kept.all() else cells[kept]
        yield cells.loc[:, named].set_axis(header[named].tolist(), axis="columns")


def _is_a_rule(row: pd.DataFrame) -> bool:
    """A line under the header, or a row of units with none to give."""
    text = "".join(str(cell).strip() for cell in row.to_numpy().ravel() if not pd.isna(cell))
    return set(text) == {"-"}
