"""A member as it comes from learning, and how large it may be."""

import math
from typing import NamedTuple

from bayespp.models.automatic.members import Part
from bayespp.models.automatic.objective import Objective
from bayespp.models.automatic.smooth import shared_predictors
from bayespp.models.regression.builder import Builder
from bayespp.support import Array

WORK = 2e9  # rows times the square of the weights, beyond which there are fewer


class Member(NamedTuple):
    name: str
    parts: tuple[Part, ...]  # that add up to it
    mean: Array  # (rows, channels), without each row's fold
    variance: Array
    objective: Objective
    relevance: Array  # of each feature
    by_fold: Array | None = None  # as `Smooth.by_fold` gives them, if trees may start from it


def affordable_columns(builder: Builder, weights: int, rows: int) -> int:
    """`weights` are for one channel. Several channels get a few more between them."""
    channels = builder.outputs + len(shared_predictors(builder)) - 1
    return int(min(weights * channels**0.3, math.sqrt(WORK / rows)) / channels)
