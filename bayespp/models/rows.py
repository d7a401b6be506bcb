"""The rows that a model learns from, or is scored on."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bayespp.errors import DataError
from bayespp.models.design import Column, Inputs, Target
from bayespp.predictive import Response
from bayespp.support import Array
from bayespp.tables import Table


@dataclass(frozen=True)
class LabelledRows:
    """The rows of a table that have a target."""

    table: Table
    target: Target
    response: Response

    def __len__(self) -> int:
        return len(self.response)

    @property
    def counts(self) -> Array:
        return self.response.counts

    @classmethod
    def read(cls, table: Table, target: Target, case_weights: str | None = None) -> Self:
        y = target.read(table)
        counts = table.numbers(case_weights) if case_weights else np.ones(len(y))
        if (bad := ~np.isnan(y) & ~(counts >= 0)).any():
            raise DataError(
                f"{table.place(int(bad.argmax()))}: the case weight {case_weights!r} is "
                f"{counts[bad.argmax()]:g}. It must count the row's cases: zero or more."
            )
        rows = cls(table, target, Response(y, counts)).counted(np.where(np.isnan(y), 0, counts))
        if not len(rows):
            where = table.source or "The table"
            raise DataError(f"{where} has no row with a value of {target.name!r} to learn from.")
        return rows

    def counted(self, counts: Array) -> Self:
        """The same rows with other counts. Those counted zero times are dropped."""
        kept = np.flatnonzero(counts > 0)
        table = self.table if len(kept) == len(counts) else self.table.take(kept)
        return type(self)(table, self.target, replace(self.response, counts=counts)[kept])

    def class_counts(self) -> Array:
        """Empty for a numeric target."""
        count = len(self.target.classes or ())
        return np.bincount(self.response.classes, self.counts, count) if count else np.empty(0)

    def hashes(self, columns: Sequence[Column], counted: bool = True) -> Array:
        """One for each row, the same from any file format."""
        hashes, values = np.zeros(len(self), np.uint64), Inputs.read(columns, self.table).values
        for column in (self.response.value, self.counts**counted, *values.values()):
            rounded = np.nan_to_num(column.astype(np.float32), nan=1e-30) + np.float32(0)
            hashes = pd.util.hash_array(hashes + rounded.view(np.uint32))
        return hashes

    def fingerprint(self, columns: Sequence[Column]) -> str:
        """Recognises these rows in any order, and reveals none of them."""
        return hashlib.sha256(np.sort(self.hashes(columns)).tobytes()).hexdigest()
