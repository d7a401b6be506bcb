"""The event that an outcome is at most some value, such as a failure within thirty days."""

import numpy as np

from bayespp.decision.strategies import NamedStrategy, Strategy
from bayespp.evaluation.outcomes import OfOutcomes
from bayespp.support import Array
from bayespp.tables import Table

ROWS_TRIED = 8
SIZES = np.logspace(-6, 12, 200)


def by(horizon: float | Array) -> OfOutcomes:
    return lambda outcomes, _: outcomes <= horizon


def horizon_of(strategy: Strategy, table: Table) -> float | None:
    """The one value past which the named actions' losses change, if they change nowhere else."""
    if not isinstance(strategy, NamedStrategy):
        return None
    rows = min(len(table), ROWS_TRIED)
    columns = strategy.loss.read(table.take(np.linspace(0, len(table) - 1, rows).astype(int)))

    def changes(points: Array) -> Array:
        with np.errstate(all="ignore"):
            losses = strategy.losses_at(np.tile(points, (rows, 1)), columns)
            return np.flatnonzero((abs(np.diff(losses)) > 0).any(axis=(0, 1)))

    points = np.concatenate([-SIZES[::-1], [0], SIZES])
    for _ in range(7):
        if len(found := changes(points)) != 1:
            return None
        points = np.linspace(points[found[0]], points[found[0] + 1], 100)
    horizon = float(f"{round(points[-1], 15):.10g}")
    below = float(np.nextafter(horizon, -np.inf))
    return below if len(changes(np.array([below, horizon]))) else horizon
