"""The forests of automatic models saved in format 1, which are offsets in a regression.

They only predict. Each is a mean over trees under a link, which no sum of `Trees` can express.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import logit

from bayespp.models.design import Basis, Ranks, Values
from bayespp.support import Array, Record, slices

BINS, OFF_CENTRE, DEPTH = 64, 0.37, 24
FLOOR = 0.01  # of the target's size; keeps the log of a prediction of zero finite
NOISE_RANGE = 2.5


@dataclass(frozen=True, eq=False)
class Splits(Record):
    """What trees split on: a number's bin (0 if missing), and a flag per common level."""

    ranks: tuple[Ranks, ...]
    flags: tuple[tuple[str, Array], ...]

    def __call__(self, values: Values) -> Array:
        bins = [
            np.where(np.isnan(values[r.key]), 0, 1 + r(values) * BINS + OFF_CENTRE)
            for r in self.ranks
        ]
        flags = [values[key][:, None] == levels for key, levels in self.flags]
        return np.column_stack([*bins, *flags]).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Forest(Record):
    """The nodes of all trees, end to end. A leaf is both of its own children."""

    name: str
    splits: Splits
    roots: Array
    column: Array
    threshold: Array
    children: Array  # (nodes, 2)
    value: Array  # (nodes, outputs)
    link: Literal["identity", "log", "logit"]
    size: float  # of a typical target
    centre: float

    def __call__(self, values: Values) -> Array:
        """Each row's level on the scale of eta, then its trees' log sd: (2, rows, outputs)."""
        inputs = self.splits(values)
        return np.hstack([self._summary(inputs[rows]) for rows in slices(len(inputs), 256)])

    def _summary(self, inputs: Array) -> Array:
        nodes = np.tile(self.roots, (len(inputs), 1))
        starts = np.arange(len(inputs))[:, None] * inputs.shape[1]
        for _ in range(DEPTH):
            right = inputs.take(starts + self.column.take(nodes)) > self.threshold.take(nodes)
            nodes = self.children.take(2 * nodes + right)
        each = self.value[nodes]
        level = each.mean(axis=1, dtype=float) + self.centre
        spread, floor = each.std(axis=1, dtype=float), FLOOR * self.size
        match self.link:
            case "log":
                spread = spread / (level + floor) * self.size
                level = np.log(np.maximum(level, 0) + floor)
            case "logit":
                level = logit(FLOOR + (1 - 2 * FLOOR) * level)
        return np.stack([level, np.log(spread + floor)])


@dataclass(frozen=True, eq=False)
class ForestOffset(Basis):
    """A weighted sum of forests' predictions on the scale of eta, one column for each output."""

    forests: tuple[Forest, ...]
    weights: tuple[float, ...]

    @property
    def names(self) -> list[str]:
        outputs = self.forests[0].value.shape[1]
        return [self.label] if outputs == 1 else [f"{self.label}[{k + 1}]" for k in range(outputs)]

    def matrix(self, values: Values) -> Array:
        return np.tensordot(self.weights, [forest(values)[0] for forest in self.forests], 1)


@dataclass(frozen=True, eq=False)
class ForestNoise(Basis):
    """Two standardised signs of a row's noise: a forest's prediction, and its trees' log sd."""

    forest: Forest
    centre: Array
    spread: Array

    @property
    def names(self) -> list[str]:
        return [f"{self.label}[level]", f"{self.label}[discord]"]

    def matrix(self, values: Values) -> Array:
        standard = (np.hstack(list(self.forest(values))) - self.centre) / self.spread
        return np.clip(standard, -NOISE_RANGE, NOISE_RANGE)
