"""The column to be predicted: classes, or a number."""

from dataclasses import dataclass

import numpy as np

from bayespp.errors import DataError, listing
from bayespp.support import Array, Record, limits
from bayespp.tables import MISSING, UNSEEN, Label, Table, match_label


@dataclass(frozen=True)
class Target(Record):
    name: str
    classes: tuple[Label, ...] | None = None

    def read(self, table: Table) -> Array:
        """Numbers, or positions in `classes`, as floats; NaN where the target is missing."""
        if self.classes is None:
            return table.numbers(self.name)
        codes = table.codes(self.name, self.classes)
        if (codes == UNSEEN).any():
            row = int((codes == UNSEEN).argmax())
            raise DataError(
                f"{table.place(row)}: {self.name!r} is {table.raw(self.name).iloc[row]!r}, but the "
                f"classes are {listing(self.classes)}. Correct it, or leave the row out."
            )
        return np.where(codes == MISSING, np.nan, codes)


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
    classes = table.levels(name)
    limits.CLASSES.check(len(classes), f"The target {name!r}")
    if len(classes) < 2:
        raise DataError(
            f"The target {name!r} has only one class ({listing(classes)}). "
            "Add rows of the other classes."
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
