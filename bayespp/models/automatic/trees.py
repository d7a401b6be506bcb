"""Boosted trees as plain arrays: what is saved of them, and how they predict."""

from dataclasses import dataclass

import numpy as np

from bayespp.models.design import IMPUTATIONS, Inputs, Ranks, Values
from bayespp.support import Array, Record

BINS = 128
OFF_CENTRE = 0.37  # keeps round ranks away from the bins' edges, where rounding would decide
LAST_BIN = 255  # shared by the rarest levels of a large category


@dataclass(frozen=True, eq=False)
class Bins(Record):
    """Each column as a small whole number: a coarse rank (0 if missing), or a level's own."""

    columns: tuple[Ranks | tuple[str, Array], ...]

    def __call__(self, values: Values) -> Array:
        """(columns, rows)."""
        bins = [
            np.where(np.isnan(values[each.key]), 0, 1 + each(values) * BINS + OFF_CENTRE)
            if isinstance(each, Ranks)
            else np.minimum(each[1][values[each[0]]], LAST_BIN)
            for each in self.columns
        ]
        return np.array(bins).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Trees(Record):
    """Several runs of boosting, each of which is one draw of the function.

    A node sends a row to `child` if its bin is from `low` to `high`, and else to the next node.
    A leaf has the column -1, and its `child` is its place among the `values`.
    """

    bins: Bins
    roots: Array  # (runs, trees)
    nodes: Array  # (nodes, 4): column, low, high, child
    values: Array  # (leaves, channels)

    def draws(self, inputs: Inputs, rows: slice, more: Values) -> Array:
        """(rows, channels, IMPUTATIONS): draw s has imputation s, and run s modulo the runs."""
        from bayespp.models.automatic.growing import totals  # Numba is slow to import

        runs, values = np.arange(IMPUTATIONS) % len(self.roots), {**inputs.at(rows), **more}
        draws = totals(self.bins(values), self.roots, self.nodes, self.values)[..., runs]
        if len(unknown := np.flatnonzero(inputs.has_unknown[rows])):
            variants = {key: np.tile(each[unknown], IMPUTATIONS) for key, each in more.items()}
            bins = self.bins({**inputs.variants(rows.start + unknown), **variants})
            for draw, own in enumerate(np.split(bins, IMPUTATIONS, axis=1)):
                roots = self.roots[runs[draw], None]
                draws[unknown, :, draw] = totals(own.copy(), roots, self.nodes, self.values)[..., 0]
        return draws
