"""What was unusual about each row, and the tally of it over a whole input."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from bayespp.errors import DataError, listing, warn
from bayespp.support import Array

LARGE_INPUT = 50


@dataclass(frozen=True)
class Note:
    """One remark about the rows in a mask. `example` is set where the values were unknown."""

    column: str
    text: str
    rows: Array
    example: str | None = None
    is_missing: bool = False


def per_row(notes: Iterable[Note], count: int) -> Array:
    texts = np.full(count, "", dtype=object)
    for note in notes:
        earlier = texts[note.rows]
        texts[note.rows] = np.where(earlier == "", note.text, earlier + f"; {note.text}")
    return texts


@dataclass
class Audit:
    """Counts of unknown values, summed over chunks so that the verdict is about the whole input."""

    rows: int = 0
    unknown: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    missing: Counter[str] = field(default_factory=Counter)  # in columns that had some in training

    @classmethod
    def of(cls, notes: Iterable[Note], rows: int) -> "Audit":
        masks: dict[str, Array] = {}
        examples: dict[str, str] = {}
        missing: Counter[str] = Counter()
        for note in notes:
            if note.is_missing:
                missing[note.column] = int(note.rows.sum())
            if note.example is not None:
                masks[note.column] = masks.get(note.column, False) | note.rows
                examples.setdefault(note.column, note.example)
        unknown = Counter({name: int(mask.sum()) for name, mask in masks.items()})
        return cls(rows, unknown, examples, missing)

    def __add__(self, later: "Audit") -> "Audit":
        unknown, missing = self.unknown + later.unknown, self.missing + later.missing
        return Audit(self.rows + later.rows, unknown, later.examples | self.examples, missing)

    def conclude(self) -> None:
        """Refuse if most of a column is unknown; otherwise warn once."""
        for name, count in self.unknown.items():
            if self.rows >= LARGE_INPUT and count > self.rows / 2:
                raise DataError(
                    f"Column {name!r} is unlike the training data in {count:,} of {self.rows:,} "
                    f"rows ({self.examples[name]}). Code it as it was in training, or fit again "
                    "on rows like these."
                )
        emptied = [
            name for name, count in self.missing.items() if count == self.rows >= LARGE_INPUT
        ]
        if emptied:
            warn(
                f"Every row lacks {listing(emptied)}, and being missing counts as evidence. "
                "If the values were lost on the way here, restore them."
            )
        if self.unknown:
            columns = "; ".join(
                f"{name!r} in {count:,} of {self.rows:,} rows ({self.examples[name]})"
                for name, count in self.unknown.items()
            )
            warn(f"Scored as unknown: {columns}.")
