"""The design columns that only the automatic model uses."""

from dataclasses import dataclass

import numpy as np

from bayespp.models.automatic.forest import Forest
from bayespp.models.design import Basis, Values
from bayespp.support import Array

# Training rows carry their forest summaries in `values`, under this and a name.
OUT_OF_BAG = "out of bag"
NOISE_RANGE = 2.5


@dataclass(frozen=True, eq=False)
class Clipped(Basis):
    """A number, held between two bounds so that outliers have no leverage."""

    key: str
    fill: float
    low: float
    high: float

    @property
    def names(self) -> list[str]:
        return [self.label]

    def matrix(self, values: Values) -> Array:
        return np.clip(np.nan_to_num(values[self.key], nan=self.fill), self.low, self.high)[:, None]

    def root(self, matrix: Array, shares: Array, centred: bool) -> Array:
        return np.array([[1 / (self.high - self.low)]])


@dataclass(frozen=True, eq=False)
class Logged(Clipped):
    """The log of a clipped number plus `shift`, so that ratios and powers are straight lines."""

    shift: float

    def matrix(self, values: Values) -> Array:
        return np.log(super().matrix(values) + self.shift)

    def root(self, matrix: Array, shares: Array, centred: bool) -> Array:
        return np.eye(1)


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
        levels = [forest_summary(forest, values)[0] for forest in self.forests]
        return np.tensordot(self.weights, levels, 1)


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
        standard = (np.hstack(forest_summary(self.forest, values)) - self.centre) / self.spread
        return np.clip(standard, -NOISE_RANGE, NOISE_RANGE)


def forest_summary(forest: Forest, values: Values) -> list[Array]:
    """The level and the trees' log sd, each (rows, outputs)."""
    known = values.get(f"{OUT_OF_BAG}:{forest.name}")
    return np.hsplit(forest(values) if known is None else known, 2)
