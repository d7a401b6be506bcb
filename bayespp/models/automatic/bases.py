"""The design columns that only the automatic model uses."""

from dataclasses import dataclass, field

import numpy as np

from bayespp.models.design import Basis, Term, Values
from bayespp.models.design.bases import cosines_and_sines
from bayespp.support import Array, namespace


@dataclass(frozen=True, eq=False)
class Clipped(Basis):
    """A number that beyond two bounds grows only as a log does, so outliers have little leverage.

    It starts to bend about `give` past a bound. With no give it stops there.
    """

    key: str
    fill: float
    low: float
    high: float
    give: float = field(default=0.0, kw_only=True)

    @property
    def names(self) -> list[str]:
        return [self.label]

    def matrix(self, values: Values) -> Array:
        xp = namespace(x := values[self.key][:, None])
        x = xp.where(xp.isnan(x), self.fill, x)
        inside = xp.minimum(xp.maximum(x, self.low), self.high)
        return inside + self.give * xp.arcsinh((x - inside) / self.give) if self.give else inside

    def root(self, matrix: Array, shares: Array, centred: bool) -> Array:
        return np.array([[1 / (self.high - self.low)]])


@dataclass(frozen=True, eq=False)
class Logged(Clipped):
    """The log of a clipped number plus `shift`, so that ratios and powers are straight lines."""

    shift: float

    def matrix(self, values: Values) -> Array:
        return namespace(x := super().matrix(values)).log(x + self.shift)

    def root(self, matrix: Array, shares: Array, centred: bool) -> Array:
        return np.eye(1)


@dataclass(frozen=True, eq=False)
class Centred(Clipped):
    """About its mean and near one in size, so that its products depend on no origin or unit."""

    def matrix(self, values: Values) -> Array:
        return (super().matrix(values) - self.fill) * 10 / (self.high - self.low)

    def root(self, matrix: Array, shares: Array, centred: bool) -> Array:
        return np.eye(1)


@dataclass(frozen=True, eq=False)
class Condition(Basis):
    """1 where a value is from `low` to `high`, or if not `holds`, elsewhere. Missing is lowest."""

    key: str
    low: float | None
    high: float
    holds: bool

    @property
    def names(self) -> list[str]:
        return [self.label]

    def matrix(self, values: Values) -> Array:
        x = values[self.key][:, None]
        outside = x > self.high if self.low is None else (x < self.low) | (x > self.high)
        return (~outside if self.holds else outside).astype(float)


@dataclass(frozen=True, eq=False)
class RandomWaves(Basis):
    """Sines and cosines along random directions through the columns of some terms.

    With normal weights they approximate a Gaussian process (Rahimi and Recht, NeurIPS 2007). Unlike
    a kernel's centres, they hold no training row.
    """

    terms: tuple[Term, ...]
    directions: Array  # (1 + the terms' columns, waves); the first row is each wave's phase

    @property
    def names(self) -> list[str]:
        return [f"{self.label}[{k + 1}]" for k in range(2 * self.directions.shape[1])]

    def matrix(self, values: Values) -> Array:
        xp = namespace(*(parts := [term.matrix(values) for term in self.terms]))
        angles = self.directions[0] + xp.concatenate(parts, axis=1) @ self.directions[1:]
        return xp.concatenate(cosines_and_sines(angles), axis=1)

    def slopes(self, columns: Array, weights: Array) -> Array:
        """Of the waves times `weights` (width, channels), as (channels, rows, the columns)."""
        cosines, sines = cosines_and_sines(self.directions[0] + columns @ self.directions[1:])
        of_cosines, of_sines = np.split(weights.T[:, None], 2, axis=2)
        return (cosines * of_sines - sines * of_cosines) @ self.directions[1:].T
