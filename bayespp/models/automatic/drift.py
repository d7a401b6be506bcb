"""In a series: a random walk that takes every row away from what the members have learned.

Each scored period has a step of its own, as a group effect, so the periods tell its size.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayespp.models.automatic.cases import Cases
from bayespp.models.automatic.members import DRAWS, standard_normals
from bayespp.models.design import GroupTerm, Values
from bayespp.models.design.bases import Polynomial
from bayespp.support import Array, Record

PERIOD, WALK = "the row's period", "the root of the spans since the last known row"


@dataclass(frozen=True, eq=False)
class Drift(Record):
    key: str | None  # of the time; if the model cannot read it, each row is half a span ahead
    start: float  # where the training rows end
    span: float  # in which it moves by one deviation
    steps: Array  # (outputs, DRAWS)

    @classmethod
    def of(cls, cases: Cases, rng: np.random.Generator) -> Self | None:
        builder, folds, key = cases.builder, cases.folds, cases.folds.time_key
        if folds.ahead is None:
            return None
        span, steps = float(folds.ahead.max()), standard_normals((builder.outputs, DRAWS), rng)
        if key is None or builder.registry.columns[key].name in builder.monotone:
            return cls(None, 0.0, span, steps)
        mean, step = np.nanmean(cases.values[key]), span / 16  # so that it is no row's own time
        start = mean + step * ((np.nanmax(cases.values[key]) - mean) // step)
        return cls(key, float(start), span, steps)

    def by_period(self, cases: Cases) -> tuple[GroupTerm, Values]:
        """The term for scored rows, and the values that it reads."""
        assert cases.folds.ahead is not None
        found, periods = np.unique(cases.folds.periods, return_inverse=True)
        levels = tuple(f"period {at + 1}" for at in range(len(found)))
        term = GroupTerm("drift", PERIOD, levels, Polynomial("", WALK, (0.0,)))
        return term, {PERIOD: periods, WALK: np.sqrt(cases.folds.ahead / self.span)}

    def ahead(self, values: Values, count: int) -> Array:
        """Each new row's deviation, in those of a span."""
        times = np.full(count, np.nan) if self.key is None else values[self.key]
        return np.sqrt(np.nan_to_num((times - self.start) / self.span, nan=0.5).clip(0))
