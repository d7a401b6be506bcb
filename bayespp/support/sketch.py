"""A noisy summary of a table's rows. It shows a large overlap, and hides any single row.

Each distinct row adds 1 or -1 to one counter, both picked by its hash (Charikar, Chen and
Farach-Colton, 2002). Noise is then added to every counter.
"""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayespp.support.types import Array, Record

NOISE = 1.5  # so one row moves its counter by two thirds of a standard deviation
MOST_COUNTERS = 2**14
MOST_MEASURED_COLUMNS = 12  # each is another chance for rounding to change a row's cell
MOST_CODES = 20
OFF_CENTRE = 0.37  # keeps round values away from the cells' edges
NOTICEABLE, NEARLY_ALL = 3.7, 0.9  # in standard errors; as a share


@dataclass(frozen=True, eq=False)
class Sketch(Record):
    widths: Array  # of a cell in each column; zero where a column is not used
    counters: Array
    cells: int  # that hold a row
    coincidence: float  # the chance that a fresh row's cell holds a row already

    @classmethod
    def of(cls, values: Array, are_codes: bool = False) -> Self:
        """`values` are (rows, columns), with NaN where missing."""
        widths = np.ones(values.shape[1]) if are_codes else _widths(values)
        keys, counts = np.unique(row_hashes(_cells(values, widths)), return_counts=True)
        # Only someone who has all the rows can reproduce the noise.
        rng = np.random.default_rng(int.from_bytes(hashlib.sha256(keys.tobytes()).digest()))
        counters = rng.normal(0, NOISE, min(4 * len(keys), MOST_COUNTERS))
        np.add.at(counters, *_counters_and_signs(keys, len(counters)))
        twinned = 1 - (counts == 1).sum() / (len(values) + 1)  # Good and Turing's estimate
        return cls(widths, counters.astype(np.float16), len(keys), float(twinned))

    def overlap(self, values: Array) -> float:
        """The share of these rows that were sketched; zero if chance could explain it."""
        share, error, cells = self._shared(values)
        by_chance = self.coincidence * (1 - self.coincidence) * (1 / cells + 2 / self.cells)
        noticed = share - self.coincidence > NOTICEABLE * np.sqrt(error**2 + by_chance)
        return min(share, 1.0) if noticed else 0.0

    def is_nearly(self, values: Array) -> bool:
        """Whether these are the sketched rows, give or take a few."""
        return self.could_hold(values) and self.overlap(values) > 0

    def could_hold(self, values: Array) -> bool:
        """Whether nothing speaks against that."""
        share, error, cells = self._shared(values)
        as_many = NEARLY_ALL <= cells / self.cells <= 1 / NEARLY_ALL
        return as_many and share + 2 * error >= NEARLY_ALL

    def _shared(self, values: Array) -> tuple[float, float, int]:
        """The share of their cells that hold a sketched row, its standard error, and how many."""
        keys = np.unique(row_hashes(_cells(values, self.widths)))
        at, signs = _counters_and_signs(keys, len(self.counters))
        own = np.bincount(at, signs, len(self.counters))
        spread = np.sqrt(NOISE**2 + self.cells / len(self.counters))
        share, error = np.array([own @ self.counters, spread * np.linalg.norm(own)]) / len(keys)
        return share, error, len(keys)


def row_hashes(values: Array) -> Array:
    """One for each row of (rows, columns). Values count as equal in single precision."""
    hashes = np.zeros(len(values), np.uint64)
    for column in values.T:
        with np.errstate(over="ignore"):
            rounded = np.nan_to_num(column.astype(np.float32), nan=1e-30) + np.float32(0)
        hashes = pd.util.hash_array(hashes + rounded.view(np.uint32))
    return hashes


def may_be_rounded(values: Array) -> Array:
    """For each column, whether it holds measurements. A few whole numbers are counts or codes."""
    many = [len(pd.unique(column)) > MOST_CODES for column in values.T]
    return (np.nan_to_num(values) % 1).any(axis=0) | many


def _widths(values: Array) -> Array:
    """Cells just fine enough to tell the rows apart, so that most rounding stays within one."""
    measured = np.flatnonzero(may_be_rounded(values))
    widths, used = np.ones(values.shape[1]), measured[:MOST_MEASURED_COLUMNS]
    widths[measured] = 0
    per_deviation = max((256 * len(values)) ** (1 / max(len(used), 1)) / 3.5, 2)
    deviations = np.nanstd(values[:, used], axis=0) + 1e-300
    widths[used] = 2 ** np.log2(deviations / per_deviation).round()
    return widths


def _cells(values: Array, widths: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.floor(values[:, widths > 0] / widths[widths > 0] + OFF_CENTRE)


def _counters_and_signs(keys: Array, count: int) -> tuple[Array, Array]:
    return (keys >> np.uint64(1)).astype(int) % count, (keys & np.uint64(1)) * 2.0 - 1
