"""Which rows each fit learns from and which it predicts, so that its errors are a new row's."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayespp.models.dependence import TOO_EARLY, Dependence
from bayespp.predictive import Response
from bayespp.support import Array

FOLDS = 5
GROUP_FOLDS_IN_A_PERIOD = 2
FEWEST_ROWS, LEAST_SHARE = 8, 0.1  # on each side of the first forecast


@dataclass(frozen=True)
class Folds:
    """The rows are dealt into cells. A fold learns from some cells, and is scored on one."""

    cells: Array  # each row's
    learns: Array  # (folds, cells)
    scored: Array  # each fold's cell
    groups: Array | None = None
    ahead: Array | None = None  # with a time: how long after its fold's last row each row is
    time_key: str | None = None  # of the column that holds it, if the model reads one

    @classmethod
    def deal(
        cls, response: Response, dependence: Dependence, rng: np.random.Generator
    ) -> tuple[Self, Array, Array]:
        """The folds; and for each of their rows, its position in `response` and its count.

        A row that counts several separate cases is split, as those cases would have been.
        """
        rows, counts, groups = np.arange(len(response)), response.counts, dependence.groups
        if groups is not None and groups.max() == len(groups) - 1:
            # Each row is one unit, so the weights say how much it matters, not how much it shows.
            groups, counts = None, counts * min(counts.sum() / (counts @ counts), 1)
        elif groups is not None and not groups.any():
            groups = None
        if _is_series(dependence):
            return cls._forward(dependence, groups), rows, counts
        if groups is not None:
            cells = _dealt(np.bincount(groups, response.value) / np.bincount(groups), rng)[groups]
        else:
            cells = _dealt(response.value, rng)
            if dependence.groups is None and counts.max() >= 2:
                rows, cells, counts = _split(cells, counts, rng)
        scored = np.arange(FOLDS)
        return cls(cells, scored[:, None] != scored, scored, groups), rows, counts

    @classmethod
    def _forward(cls, dependence: Dependence, groups: Array | None) -> Self:
        periods, times = dependence.periods, dependence.times
        assert periods is not None
        assert times is not None
        sides = 1 if groups is None else GROUP_FOLDS_IN_A_PERIOD
        cells = (periods - TOO_EARLY) * sides + (0 if groups is None else groups % sides)
        period, side = np.divmod(np.arange(cells.max() + 1), sides)
        scored = np.unique(cells[periods != TOO_EARLY])
        learns = (period < period[scored, None]) & ((side != side[scored, None]) | (sides == 1))
        ends = np.array([np.nanmax(times[periods < at]) for at in range(periods.max() + 1)])
        ahead = np.where(periods == TOO_EARLY, 0, times - ends[periods])
        return cls(cells, learns, scored, groups, ahead)

    def __len__(self) -> int:
        return len(self.scored)

    @property
    def of_rows(self) -> Array:
        """The fold that scores each row, or -1 if none does."""
        folds = np.full(self.learns.shape[1], -1)
        folds[self.scored] = np.arange(len(self))
        return folds[self.cells]

    @property
    def periods(self) -> Array:
        """With a time, each row's period. One period has several cells if there are groups too."""
        return self.cells // (1 if self.groups is None else GROUP_FOLDS_IN_A_PERIOD)

    @property
    def all_learn(self) -> bool:
        """Whether every fold has a row to learn from."""
        return bool(self.learns[:, self.cells].any(axis=1).all())

    def learned(self, fold: int | None) -> Array:
        """Whether a fold learns from each row. None learns from all."""
        return np.ones(len(self.cells), bool) if fold is None else self.learns[fold][self.cells]

    def take(self, rows: Array) -> Self:
        groups = (
            None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1]
        )
        ahead = None if self.ahead is None else self.ahead[rows]
        return replace(self, cells=self.cells[rows], groups=groups, ahead=ahead)


def evenly(y: Array, most: int) -> Array:
    """The positions of at most so many rows, spread evenly over the order of `y`."""
    count = min(len(y), most)
    return np.sort(np.argsort(y, kind="stable")[(2 * np.arange(count) + 1) * len(y) // (2 * count)])


def _is_series(dependence: Dependence) -> bool:
    """Whether there are enough rows both to learn from first, and to score later."""
    if dependence.times is None or np.nanmin(dependence.times) == np.nanmax(dependence.times):
        return False
    sides = np.bincount(np.asarray(dependence.periods) != TOO_EARLY, minlength=2)
    return bool(sides.min() >= max(FEWEST_ROWS, LEAST_SHARE * sides.sum()))


def _dealt(y: Array, rng: np.random.Generator) -> Array:
    """Cells in which the outcomes are alike."""
    places = np.argsort(np.lexsort([rng.random(len(y)), y]))
    turns = rng.permuted(np.tile(np.arange(FOLDS), (len(y) // FOLDS + 1, 1)), axis=1)
    return turns.ravel()[places]


def _split(cells: Array, counts: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """A row's first case keeps its cell, and the others fall at random."""
    others = np.maximum(counts - 1, 0).astype(np.int64)
    by_cell = rng.multinomial(others, np.full(FOLDS, 1 / FOLDS)).astype(float)
    by_cell[np.arange(len(cells)), cells] += counts - others
    rows, cells = np.nonzero(by_cell)
    return rows, cells, by_cell[rows, cells]
