"""The totals row that a spreadsheet keeps under its table, which must not pass for a case."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayespp.errors import DataError
from bayespp.tables import numbers
from bayespp.tables.labels import fold
from bayespp.tables.table import Origin

_LABELS = {"total", "totals", "grand total", "subtotal", "sum", "total général", "total general"}
_LABELS |= {"total geral", "totale", "totaal", "summe", "gesamt", "gesamtergebnis", "ergebnis"}
_LABELS |= {"summa", "suma", "razem", "celkem", "toplam", "итого", "всего", "合计", "总计", "合計"}
_LABELS |= {"總計", "総計", "합계", "총계", "المجموع"}
_FEWEST_TERMS = 5  # fewer numbers add up to the next one by chance
_SCREENED_ROWS = 50


def refusing_totals(chunks: Iterator[pd.DataFrame], origin: Origin) -> Iterator[pd.DataFrame]:
    """The chunks unchanged, and then an error if their last row totals the others."""
    last, rows = pd.DataFrame(), 0
    for chunk in chunks:
        if len(chunk):
            last, rows = chunk, rows + len(chunk)
        yield chunk
    if rows < 2 or last.shape[1] < 2:
        return
    if sign := _label(last) or (len(last) == rows and _sums(last)):
        raise DataError(
            f"{origin.place(last.index[-1])} looks like a totals row: {sign}. "
            "Remove it, and any subtotals above. If it is a real case, move it above another row."
        )


def _label(cells: pd.DataFrame) -> str | None:
    """Says so if the last row starts with a word for "total" that is not one of the categories."""
    position = int(cells.iloc[-1].notna().to_numpy().argmax())
    column = cells.iloc[:, position]
    word = fold(str(column.iloc[-1]))
    if word.rstrip(": ") not in _LABELS:
        return None
    if any(fold(str(cell)) == word for cell in column.iloc[:-1].unique()):
        return None
    return f"it starts with {column.iloc[-1]!r}"


def _sums(cells: pd.DataFrame) -> str | None:
    """Says so if each number in the last row is its column's sum, and that cannot be chance."""
    row = _text(cells.iloc[-1])
    numeric = np.flatnonzero(numbers.is_number(row))
    if len(numeric) < (1 if (row == "").any() else 2):
        return None
    if all(any(_is_sum(cells.iloc[:, each], mark) for mark in ".,") for each in numeric):
        return f"its {cells.columns[numeric[0]]!r} is the sum of the rows above"
    return None


def _is_sum(column: pd.Series, mark: str) -> bool:
    recent = _values(column.iloc[-_SCREENED_ROWS:], mark)  # spares parsing an ordinary column
    if (recent >= 0).all() and recent[:-1].sum() > 1.001 * recent[-1:].sum():
        return False
    values = _values(column, mark)
    terms = values[:-1]
    if not values[-1] or np.count_nonzero(terms) < _FEWEST_TERMS:
        return False
    return bool(np.isclose(terms.sum(), values[-1], rtol=1e-6, atol=0))


def _values(cells: pd.Series, mark: str) -> np.ndarray:
    """The cells as numbers, with 0 for any other cell."""
    text = _text(cells)
    return numbers.parse(text.where(numbers.is_number(text, mark), "0"), mark).clip(-1e300, 1e300)


def _text(cells: pd.Series) -> pd.Series:
    return numbers.tidy(cells.astype("str").fillna("").reset_index(drop=True))
