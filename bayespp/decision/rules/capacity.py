"""The cheapest assignment of a batch when some actions are scarce."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from bayespp.arrays import Array
from bayespp.checks import number
from bayespp.decision.finite import NO_ACTION, least
from bayespp.decision.rules.base import Labels, Rule
from bayespp.errors import SpecError
from bayespp.tables import Label

DIRECT_ROWS = 1000
THINNING = 4


@dataclass(frozen=True)
class Capacity(Rule):
    """Limit actions to a share of the batch (a float up to 1.0) or a number of rows (an int)."""

    limits: Mapping[Label, float]

    is_about_batch = True

    def __post_init__(self) -> None:
        if not isinstance(self.limits, Mapping) or not self.limits:
            raise SpecError(
                "Capacity takes a limit for each scarce action, such as {'refer': 0.05}."
            )
        for action, limit in self.limits.items():
            if number(limit, f"The limit on {action!r}") < 0 or (limit > 1 and limit % 1):
                raise SpecError(
                    f"The limit on {action!r} must be a share or a whole number, not {limit}."
                )

    def check(self, labels: Labels) -> None:
        for action in self.limits:
            labels.action(action)

    def assign(self, risks: Array, labels: Labels) -> tuple[Array, Array]:
        room = np.full(len(labels.actions), np.inf)
        for action, limit in self.limits.items():
            is_count = isinstance(limit, Integral) or limit > 1
            room[labels.action(action)] = (
                limit if is_count else math.floor(limit * len(risks) + 1e-9)
            )
        actions = least(risks)
        valid = np.flatnonzero(actions != NO_ACTION)
        if (np.bincount(actions[valid], minlength=len(room)) <= room).all():
            return actions, np.zeros(len(room))
        if room.sum() < len(valid):
            raise SpecError(
                f"The limits leave room for {room.sum():,.0f} of {len(valid):,} rows. "
                "Raise one, or leave an action unlimited."
            )
        actions[valid], prices = cheapest_assignment(risks[valid], room)
        return actions, prices


def cheapest_assignment(risks: Array, room: Array) -> tuple[Array, Array]:
    """Solve the transportation problem exactly. Of equal rows, the earlier is served first."""
    regrets = risks - risks.min(axis=1, keepdims=True)
    kinds = pd.DataFrame(regrets).groupby(list(range(len(room))), sort=False).ngroup().to_numpy()
    rows = np.argsort(kinds, kind="stable")
    supply = np.bincount(kinds)
    regrets = regrets[rows[supply.cumsum() - supply]]
    unit = regrets.mean() or 1.0
    flows, prices = _transport(regrets / unit, supply, room)
    best_first = np.argsort(regrets, axis=1, kind="stable")
    counts = np.take_along_axis(flows, best_first, axis=1).round().astype(int)
    actions = np.empty(len(risks), int)
    actions[rows] = np.repeat(best_first.ravel(), counts.ravel())
    return actions, prices * unit


def _transport(costs: Array, supply: Array, room: Array) -> tuple[Array, Array]:
    """Flows (kinds, actions) and prices.

    A thinned problem's prices settle all but the close calls. Those alone go to the solver, and
    the answer stands once its prices confirm every other choice.
    """
    count = len(costs)
    if count <= DIRECT_ROWS:
        solved = _linear_programme(costs, supply, room)
        assert solved is not None
        return solved
    sample = np.random.default_rng(0).permutation(count)[: count // THINNING]
    _, prices = _transport(
        costs[sample], supply[sample], room * (supply[sample].sum() / supply.sum() + 1e-9)
    )
    choices = (costs + prices).argmin(axis=1)
    nearest = np.partition(costs + prices, 1, axis=1)
    closest_first = np.argsort(nearest[:, 1] - nearest[:, 0], kind="stable")
    is_open, size = np.zeros(count, bool), int(4 * math.sqrt(count))
    while True:
        is_open[closest_first[:size]] = True
        flows = np.zeros(costs.shape)
        flows[np.arange(count), choices] = supply * ~is_open
        if solved := _linear_programme(costs[is_open], supply[is_open], room - flows.sum(axis=0)):
            flows[is_open], prices = solved
            priced = costs + prices
            if (is_open | (priced[np.arange(count), choices] <= priced.min(axis=1) + 1e-9)).all():
                return flows, prices
        assert size < count
        size *= 2


def _linear_programme(costs: Array, supply: Array, room: Array) -> tuple[Array, Array] | None:
    from scipy import sparse
    from scipy.optimize import linprog

    count, actions = costs.shape
    limited = np.flatnonzero(np.isfinite(room))
    result = linprog(
        costs.ravel(),
        A_ub=sparse.kron(sparse.coo_array(np.ones((1, count))), np.eye(actions)[limited]),
        b_ub=room[limited],
        A_eq=sparse.kron(sparse.eye_array(count), np.ones((1, actions))),
        b_eq=supply,
        method="highs-ds",  # a vertex, which is whole since the constraints are unimodular
        options={"dual_feasibility_tolerance": 1e-10, "presolve": False},
    )
    if not result.success:
        return None
    prices = np.zeros(actions)
    prices[limited] = -result.ineqlin.marginals
    return result.x.reshape(count, actions), prices
