"""The column to be predicted: classes, or a number."""

import re
from dataclasses import dataclass

import numpy as np

from bayespp.errors import DataError, listing, quoted
from bayespp.support import Array, Record, limits
from bayespp.tables import MISSING, UNSEEN, Label, Table, match_label


@dataclass(frozen=True)
class Target(Record):
    name: str
    classes: tuple[Label, ...] | None = None
    event: str | None = None  # the column that is 1 where the target was seen, and 0 if censored

    def censored(self, table: Table, needed: Array) -> Array | None:
        """Whether each row's outcome is only a lower bound. The `needed` rows must say."""
        if self.event is None:
            return None
        codes = table.codes(self.event, (False, True, "no", "yes"))
        if (wrong := needed & (codes < 0)).any():
            row = int(wrong.argmax())
            cell = table.raw(self.event).iloc[row]
            found = "missing" if codes[row] == MISSING else quoted(cell)
            remedy = (
                "If 1 means censored and 2 seen, subtract 1"
                if found.strip("'") in ("2", "2.0")
                else "Recode it"
            )
            raise DataError(
                f"{table.place(row)}: the event {quoted(self.event)} is {found}. It must be 1 or "
                f"true where {quoted(self.name)} was seen, and 0 or false where it was censored. "
                f"{remedy}, or else correct the row."
            )
        return codes % 2 == 0

    def read(self, table: Table) -> Array:
        """Numbers, or positions in `classes`, as floats; NaN where the target is missing."""
        table.refuse_totals()
        if self.classes is None:
            return table.numbers(self.name)
        named = [label for label in self.classes if label != "Na"]  # sodium does not name NA
        is_text = any(isinstance(label, str) for label in self.classes)  # or `codes` knows the gaps
        gaps = table.gaps(self.name) if is_text else ()
        if missing := [gap for gap in gaps if match_label(gap, named) is None]:
            table.remark(
                f"In {quoted(self.name)}, {listing(missing)} is read as missing. If it is a class, "
                "name it in the loss's costs when fitting."
            )
        codes = table.codes(self.name, (*self.classes, *missing))
        if (codes == UNSEEN).any():
            row = int((codes == UNSEEN).argmax())
            raise DataError(
                f"{table.place(row)}: {quoted(self.name)} is "
                f"{quoted(table.raw(self.name).iloc[row])}, but the classes are "
                f"{listing(self.classes)}. Correct it, or leave the row out."
            )
        return np.where((codes == MISSING) | (codes >= len(self.classes)), np.nan, codes)


def holds_classes(name: str, table: Table) -> bool:
    """Text, booleans and any two values are classes."""
    kind = table.kind(name)
    if kind in ("date", "empty"):
        raise DataError(
            f"The target {name!r} {'holds dates' if kind == 'date' else 'is empty'}. "
            "Name a column of classes or numbers, such as a count of days."
        )
    if kind == "category":
        return True
    values = table.numbers(name)
    low, high = np.nanmin(values), np.nanmax(values)
    return bool(low < high and not ((values > low) & (values < high)).any())


def learn_classes(name: str, table: Table, order: tuple[str, ...] = ()) -> Target:
    classes = _classes(name, table, order)
    limits.CLASSES.check(len(classes), f"The target {name!r}")
    if len(classes) < 2:
        gaps = [gap for gap in table.gaps(name) if gap not in classes]
        raise DataError(
            f"The target {name!r} has only one class ({listing(classes)}). "
            "Add rows of the other classes."
            + (f" {listing(gaps)} is missing, unless the loss names it." if gaps else "")
        )
    if order:
        positions = [match_label(label, classes) for label in order]
        if len(positions) != len(classes) or set(positions) != set(range(len(classes))):
            raise DataError(
                f"ordered() lists {listing(order)}, but the classes of {name!r} are "
                f"{listing(classes)}. List each once, from lowest to highest."
            )
        classes = tuple(classes[position] for position in positions if position is not None)
    return Target(name, classes)


def _classes(name: str, table: Table, order: tuple[str, ...]) -> tuple[Label, ...]:
    """The target's labels. As in pandas and R, NA is missing in a text file, but "NA" is text."""
    levels, gaps, named = table.levels(name), table.gaps(name), order or table.named_classes
    slips = {f"{level}{mark}" for level in levels for mark in ".,;"} - {*(named or ()), *gaps}
    levels = tuple(level for level in levels if level not in slips)  # "good." is refused by row
    if not gaps:
        return levels
    classes = [level for level in levels if level not in gaps]
    are_values = all(re.fullmatch(r"(?i)-?\d+|true|false", str(label)) for label in classes)
    if named is None and not are_values:
        table.remark(
            f"In {quoted(name)}, the text {listing(gaps)} is a class. If it stands for a missing "
            "one, replace it with a missing value."
        )
        return levels
    for label in named or ():
        if label not in classes and any(match_label(gap, [label]) is not None for gap in gaps):
            classes.append(label)
    return tuple(classes)
