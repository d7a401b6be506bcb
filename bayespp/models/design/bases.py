"""Bases: each turns columns' values into a few design columns, in the data's own units."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayespp.errors import DataError
from bayespp.models.design.columns import NumberColumn, Values
from bayespp.support import Array, Record, namespace


@dataclass(frozen=True, eq=False)
class Basis(Record, ABC):
    label: str

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def matrix(self, values: Values) -> Array:
        """The values are arrays or, in the PyMC model, tensors."""

    def root(self, matrix: Array, shares: Array, centred: bool) -> Array:
        """R such that the default prior on this basis's weights is R times independent normals."""
        return np.eye(len(self.names))


@dataclass(frozen=True, eq=False)
class Polynomial(Basis):
    """x, x**2, ..., with each power's training mean in place of a missing value."""

    key: str
    fills: tuple[float, ...]

    @classmethod
    def learn(cls, label: str, key: str, values: Array, counts: Array, degree: int = 1) -> Self:
        present = ~np.isnan(values)
        with np.errstate(over="ignore", invalid="ignore"):
            powers = _powers(values[present], degree)
            fills = counts[present] @ powers / counts[present].sum()
        if not abs(powers).max() < 1e150:
            raise DataError(f"The powers in {label} overflow. Rescale the column.")
        return cls(label, key, tuple(fills.tolist()))

    @property
    def names(self) -> list[str]:
        degree = len(self.fills)
        return [self.label] if degree == 1 else [f"{self.label}[{k + 1}]" for k in range(degree)]

    def matrix(self, values: Values) -> Array:
        xp = namespace(powers := _powers(values[self.key], len(self.fills)))
        return xp.where(xp.isnan(powers), np.array(self.fills), powers)

    def root(self, matrix: Array, shares: Array, centred: bool) -> Array:
        """Orthonormal polynomials, so that the prior does not depend on units or origin."""
        spread = (matrix - self.fills if centred else matrix) * np.sqrt(shares)[:, None]
        sizes = np.linalg.norm(spread, axis=0)
        if len(sizes) == 1:
            return 1 / np.where(sizes > 0, sizes, 1)[None]
        triangle = np.linalg.qr(spread / np.where(sizes > 0, sizes, 1), mode="r")
        if len(triangle) < len(sizes) or abs(np.diag(triangle)).min() < 1e-11:
            raise DataError(
                f"The powers in {self.label} cannot be told apart. Lower the degree, subtract a "
                "central value from the column, or use s()."
            )
        return np.linalg.inv(triangle) / sizes[:, None]


@dataclass(frozen=True, eq=False)
class MissingIndicator(Basis):
    """1 where a number is missing."""

    key: str

    @classmethod
    def of(cls, column: NumberColumn) -> Self:
        return cls(f"{column.name}[(missing)]", column.key)

    @property
    def names(self) -> list[str]:
        return [self.label]

    def matrix(self, values: Values) -> Array:
        return namespace(x := values[self.key]).isnan(x)[:, None].astype(float)

    def root(self, matrix: Array, shares: Array, centred: bool) -> Array:
        return np.array([[2.0]])  # as for a standardised column that is 0 and 1 equally often


@dataclass(frozen=True, eq=False)
class Dummies(Basis):
    """An indicator for each level; with `contrasts`, for each but the first."""

    key: str
    levels: tuple[str, ...]
    contrasts: bool

    @property
    def names(self) -> list[str]:
        return [f"{self.label}[{level}]" for level in self.levels[self.contrasts :]]

    def matrix(self, values: Values) -> Array:
        wanted = np.arange(int(self.contrasts), len(self.levels))
        return namespace(x := values[self.key]).equal(x[:, None], wanted).astype(float)

    def root(self, matrix: Array, shares: Array, centred: bool) -> Array:
        """Contrasts of independent level effects, so that the reference level is not special."""
        return np.linalg.cholesky(np.eye(matrix.shape[1]) + self.contrasts)


@dataclass(frozen=True, eq=False)
class Ranks(Record):
    """A number's approximate rank among the training rows, from 0 to 1; level beyond them."""

    key: str
    knots: tuple[float, ...]
    ranks: tuple[float, ...]

    @classmethod
    def of(cls, column: NumberColumn, values: Array) -> Self:
        profile = np.array(column.profile)
        # Slices of tied values differ only by rounding.
        tie = np.concatenate([[0], np.cumsum(np.diff(profile) > 1e-9 * column.sd)])
        knots = np.bincount(tie, profile) / np.bincount(tie)
        ranks = np.bincount(tie, np.arange(len(profile)) + 0.5) / np.bincount(tie) / len(profile)
        # The ends lie outside the rows, at a round number of quarter deviations.
        step = column.sd / 4
        low = knots[0] - step * (np.floor((knots[0] - np.nanmin(values)) / step + 1e-6) + 1)
        high = knots[-1] + step * (np.floor((np.nanmax(values) - knots[-1]) / step + 1e-6) + 1)
        return cls(
            column.key, (float(low), *knots.tolist(), float(high)), (0.0, *ranks.tolist(), 1.0)
        )

    def __call__(self, values: Values) -> Array:
        """A missing value is given the middle rank."""
        xp = namespace(x := values[self.key])
        return xp.where(xp.isnan(x), 0.5, xp.interp(x, np.array(self.knots), np.array(self.ranks)))


@dataclass(frozen=True, eq=False)
class CosineBasis(Basis):
    """Cosines of a number's rank, whose prior sizes fall with frequency as a cubic spline's do.

    Working in ranks puts the flexibility where the rows are, and keeps outliers harmless.
    """

    ranks: Ranks
    count: int
    decay: float = 2.0

    @property
    def names(self) -> list[str]:
        return [f"{self.label}[{k + 1}]" for k in range(self.count)]

    def matrix(self, values: Values) -> Array:
        angles = np.pi * self.ranks(values)[:, None] * np.arange(1, self.count + 1)
        return cosines_and_sines(angles)[0]

    def root(self, matrix: Array, shares: Array, centred: bool) -> Array:
        return np.diag(np.arange(1, self.count + 1) ** -self.decay)


@dataclass(frozen=True, eq=False)
class FourierBasis(Basis):
    """A sine and a cosine for each harmonic of a cycle. A missing phase gets the cycle's mean."""

    key: str
    harmonics: int
    decay: float = 1.5  # slower than a spline's, since weekends and Decembers are sharp

    @classmethod
    def learn(cls, label: str, key: str, phases: Array, most: int) -> Self:
        """No wave is shorter than two steps between the phases: it would pass for a longer one."""
        distinct = np.unique(phases[~np.isnan(phases)])
        step = np.diff(distinct, append=distinct[0] + 1).min()
        return cls(label, key, min(round(1 / step) // 2, most))

    @property
    def names(self) -> list[str]:
        waves = ("sin", "cos")
        return [f"{self.label}[{wave}{k + 1}]" for wave in waves for k in range(self.harmonics)]

    def matrix(self, values: Values) -> Array:
        angles = 2 * np.pi * values[self.key][:, None] * np.arange(1, self.harmonics + 1)
        xp = namespace(angles)
        return xp.nan_to_num(xp.concatenate([xp.sin(angles), xp.cos(angles)], axis=1))

    def root(self, matrix: Array, shares: Array, centred: bool) -> Array:
        return np.diag(np.tile(np.arange(1, self.harmonics + 1) ** -self.decay, 2))


def cosines_and_sines(angles: Array) -> tuple[Array, Array]:
    """From the half angle's tangent, which NumPy vectorises in double precision, unlike these."""
    tangents = namespace(angles).tan(angles / 2)
    doubled = 2 / (1 + tangents * tangents)
    return doubled - 1, doubled * tangents


def _powers(values: Array, degree: int) -> Array:
    return values[:, None] if degree == 1 else values[:, None].repeat(degree, 1).cumprod(1)
