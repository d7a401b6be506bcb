"""Bases whose effect rises with a column wherever their coefficients are positive."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayespp.models.design import Basis, CosineBasis, Dummies, Ranks, Values
from bayespp.support import Array

KNOTS = 10  # between the two ends


@dataclass(frozen=True, eq=False)
class Ramps(Basis):
    """A broken line. Each weight is its rise from one knot to the next.

    Beyond the knots it goes on at its average slope. A missing value is put at the middle knot.
    """

    ranks: Ranks

    @classmethod
    def instead_of(cls, smooth: CosineBasis) -> Self:
        """The knots are evenly spread over the rows."""
        key, knots, ranks = smooth.ranks.key, smooth.ranks.knots, smooth.ranks.ranks
        gaps = abs(np.subtract.outer(ranks[1:-1], np.linspace(0, 1, KNOTS)))
        kept = [0, *np.unique(1 + gaps.round(9).argmin(axis=0)), -1]
        return cls(
            smooth.label, Ranks(key, *(tuple(each[at] for at in kept) for each in (knots, ranks)))
        )

    @property
    def names(self) -> list[str]:
        return [f"{self.label}[{k}]" for k in range(1, len(self.ranks.knots))]

    def matrix(self, values: Values) -> Array:
        knots, x = np.array(self.ranks.knots), values[self.ranks.key][:, None]
        x = np.where(np.isnan(x), np.median(knots), x)
        beyond = (x - x.clip(knots[0], knots[-1])) / np.ptp(knots)
        return ((x - knots[:-1]) / np.diff(knots)).clip(0, 1) + beyond

    def root(self, matrix: Array, shares: Array, centred: bool) -> Array:
        """A ramp may rise further the more it covers, of the rows and of the range."""
        of_rows = np.diff(self.ranks.ranks)
        of_range = np.diff(self.ranks.knots) / np.ptp(self.ranks.knots)
        return np.diag(of_rows + of_range)


@dataclass(frozen=True, eq=False)
class Steps(Dummies):
    """Contrasts that add up steps from level to level. A level for missing values stands apart."""

    steps: int

    def root(self, matrix: Array, shares: Array, centred: bool) -> Array:
        root = np.eye(matrix.shape[1])
        root[: self.steps, : self.steps] = np.tri(self.steps) / np.sqrt(self.steps)
        return np.sqrt(2) * root  # as for a contrast of two independent levels
