"""What a saved fit keeps of its training rows, so as to notice them again."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayespp.models.design.columns import stable_hash
from bayespp.support import Array, Record, Sketch
from bayespp.tables import Table

LATE = (0.9, 0.95)  # quantiles of the training times, whose mean is kept


@dataclass(frozen=True, eq=False)
class Traces(Record):
    rows: Sketch
    groups: Sketch | None
    late: float | None

    @classmethod
    def of(cls, values: Array, labels: Array | None, times: Array | None) -> Self:
        groups = None if labels is None else Sketch.of(labels, are_codes=True)
        late = None if times is None else float(np.quantile(times, LATE).mean())
        return cls(Sketch.of(values), groups, late)


def label_values(table: Table, name: str) -> Array:
    """Each distinct label as two whole numbers that single precision holds."""
    hashes = np.array([stable_hash(label) for label in table.levels(name)], dtype=np.int64)
    return np.column_stack([hashes % 2**20, hashes // 2**20 % 2**20]).astype(float)
