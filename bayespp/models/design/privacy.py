"""Which summaries would be about so few rows that a saved file should not hold them."""

import numpy as np

from bayespp.models.design.columns import FEWEST_ROWS_PER_SLICE, CategoryColumn
from bayespp.support import Array

FEWEST_CASES = 3  # fewer can be worked out from their mean and spread
# A column of many labels may name people, who often have a few rows each.
MANY_LABELS, FEWEST_CASES_AMONG_MANY = 12, 5


def cases(counts: Array) -> Array:
    """A row is at least one case, however light its weight."""
    return np.maximum(counts, 1)


def fewest_cases(column: CategoryColumn) -> int:
    """That a label needs, to be kept."""
    return FEWEST_CASES_AMONG_MANY if len(column.labels) > MANY_LABELS else FEWEST_CASES


def in_large_classes(present: Array, classes: Array, counts: Array) -> Array:
    """Whether each row's class has enough cases among those `present` to hide any one of them."""
    return np.bincount(classes, present * cases(counts))[classes] >= FEWEST_CASES


def stands_out(values: Array, counts: Array) -> bool:
    """Whether all but one or two cases share a value, so that a mean and spread show the rest."""
    middle = values == np.partition(values, len(values) // 2)[len(values) // 2]
    alike, others = (cases(counts[rows]).sum() for rows in (middle, ~middle))
    return bool(alike >= FEWEST_ROWS_PER_SLICE and 0 < others < FEWEST_CASES)
