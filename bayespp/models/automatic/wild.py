"""Finding a target so far from all the others that it is most likely mistyped."""

import numpy as np

from bayespp.models.design import NumberColumn
from bayespp.models.design.registry import ColumnRegistry
from bayespp.models.rows import LabelledRows
from bayespp.support import Array

FEWEST_VALUES = 20  # distinct ones; with fewer, a wide gap may be chance
MOST_CASES = 3  # more than this are a part of the distribution
GAP, LOG_GAP = 4, 2.5  # to the other values, in their range


def wild_rows(rows: LabelledRows, registry: ColumnRegistry) -> Array:
    """Their positions. The gap must be wide on the log scale too, so a heavy tail is kept.

    So is a row with a number that is as extreme as its target, and may explain it.
    """
    y = rows.response.value
    order = np.flatnonzero(y)[np.argsort(y[y != 0], kind="stable")]
    if len(np.unique(y[order])) < FEWEST_VALUES:
        return order[:0]
    numbers = [c.key for c in registry.columns.values() if isinstance(c, NumberColumn)]
    found = []
    for ranked in (order, order[::-1]):
        for count in range(MOST_CASES, 0, -1):
            own, rest = ranked[:count], ranked[count:]
            gaps = _gaps(y, own, rest) / GAP
            if y[order[0]] > 0:
                gaps = np.minimum(gaps, _gaps(np.log(y.clip(y[order[0]])), own, rest) / LOG_GAP)
            if gaps.min() > 1 and rows.counts[own].sum() <= MOST_CASES:
                explained = [_gaps(registry.values[key], own, rest) > 0.5 for key in numbers]
                found += list(own[~np.any([np.zeros(count, bool), *explained], axis=0)])
                break
    return np.unique(found).astype(int)


def wild_remark(rows: LabelledRows, position: int) -> str:
    return (
        f"{rows.table.place(position)}: {rows.target.name!r} is so far from all other values that "
        "it looks mistyped, so the model did not learn from it. Correct it or, if it is right, "
        "name a family."
    )


def _gaps(values: Array, own: Array, rest: Array) -> Array:
    """How far some rows lie outside the range of the rest, in that range."""
    low, high = np.fmin.reduce(values[rest]), np.fmax.reduce(values[rest])
    with np.errstate(all="ignore"):
        return np.maximum(low - values[own], values[own] - high) / (high - low)
