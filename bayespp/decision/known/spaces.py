"""The values that an observation can take, and how a Bayes rule divides them among the actions.

A rule is given by its stakes (actions, classes): the costs times the class priors.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit

from bayespp.decision.actions import bayes_actions, one_hot
from bayespp.decision.known.likelihoods import Continuous, Discrete
from bayespp.errors import DataError
from bayespp.support import Array

SECTIONS, ROUNDS = 64, 6  # each round narrows a boundary's bracket by this factor
UNDERFLOW = (-746, -700)  # a log density here may be the log of a number with few digits left

type WeightedStakes = Sequence[tuple[float, Array]]  # each rule's share and stakes


class Space(ABC):
    @abstractmethod
    def log_likelihoods(self, x: pd.Index) -> Array:
        """(values, classes)."""

    @abstractmethod
    def rates(self, stakes: Array) -> Array:
        """p(action | class), as (actions, classes)."""

    @abstractmethod
    def regions(self, lottery: WeightedStakes) -> pd.DataFrame:
        """Where each action, by position, is taken, and with what probability."""


class FiniteSpace(Space):
    def __init__(self, likelihoods: Sequence[Discrete]) -> None:
        self.likelihoods = likelihoods
        values = dict.fromkeys(value for each in likelihoods for value in each.values)
        self.values = pd.Index(list(values), tupleize_cols=False)
        if self.values.dtype.kind in "if":
            self.values = self.values.sort_values()
        self.logs = self.log_likelihoods(self.values)

    def log_likelihoods(self, x: pd.Index) -> Array:
        return np.column_stack([each.log_probability(x) for each in self.likelihoods])

    def rates(self, stakes: Array) -> Array:
        return self._chosen(stakes).T @ np.exp(self.logs)

    def regions(self, lottery: WeightedStakes) -> pd.DataFrame:
        chosen = np.sum([share * self._chosen(stakes) for share, stakes in lottery], axis=0)
        if (mixed := np.count_nonzero(chosen, axis=1) > 1).sum() > 1:
            chosen[mixed] = _least_random(chosen[mixed], np.exp(self.logs[mixed]))
        return _listed(chosen, value=self.values)

    def _chosen(self, stakes: Array) -> Array:
        return one_hot(_actions(self.logs, stakes), len(stakes))


class _Partition(NamedTuple):
    edges: Array  # from -inf to inf
    actions: Array  # between them


class RealLine(Space):
    """Boundaries are bracketed on a grid of every class's quantiles, then narrowed."""

    def __init__(self, likelihoods: Sequence[Continuous]) -> None:
        self.likelihoods = likelihoods
        levels = np.append(expit(np.linspace(-27, 27, 500)), np.linspace(0, 1, 1001))
        supports = np.array([each.support for each in likelihoods])
        self.ends = supports[np.isfinite(supports)]
        with np.errstate(all="ignore"):
            grid = np.concatenate([each.quantile(levels) for each in likelihoods])
        grid = np.unique(grid[np.isfinite(grid)])
        self.spread = np.subtract(*np.quantile(grid, [0.75, 0.25]))
        # Unequal variances can cross again far out, where there is no probability to speak of.
        steps = self.spread * np.geomspace(0.01, 1e3, 100)
        far = np.append(grid[0] - steps, grid[-1] + steps)
        logs = self.log_likelihoods(far)
        lost = np.isinf(logs) | ((logs > UNDERFLOW[0]) & (logs < UNDERFLOW[1]))
        inside = (supports[:, 0] < far[:, None]) & (far[:, None] < supports[:, 1])
        between = (grid[1:] + grid[:-1]) / 2  # reaches any gap between supports
        self.grid = np.unique([*grid, *between, *far[~(lost & inside).any(axis=1)]])
        self.logs = self.log_likelihoods(self.grid)

    def log_likelihoods(self, x: Any) -> Array:
        try:
            values = np.asarray(x, dtype=float)
        except (TypeError, ValueError):
            raise DataError("These distributions are over numbers, so x must be numbers.") from None
        with np.errstate(all="ignore"):
            logs = np.column_stack([each.log_density(values) for each in self.likelihoods])
        return np.minimum(logs, 1e300)  # a density may be infinite at the end of its support

    def rates(self, stakes: Array) -> Array:
        edges, actions = self._partition(stakes)
        masses = np.diff([each.cdf(edges) for each in self.likelihoods])
        return one_hot(actions, len(stakes)).T @ masses.T

    def regions(self, lottery: WeightedStakes) -> pd.DataFrame:
        partitions = [self._partition(stakes) for _, stakes in lottery]
        lows = np.unique(np.concatenate([each.edges[:-1] for each in partitions]))
        chosen = np.zeros((len(lows), len(lottery[0][1])))
        for (share, stakes), (edges, actions) in zip(lottery, partitions, strict=True):
            chosen += share * one_hot(actions[edges.searchsorted(lows, "right") - 1], len(stakes))
        starts = np.append(True, np.diff(chosen, axis=0).any(axis=1))
        return _listed(chosen[starts], low=lows[starts], high=np.append(lows[starts][1:], np.inf))

    def _partition(self, stakes: Array) -> _Partition:
        points, actions = self.grid[None], _actions(self.logs, stakes)[None]
        first = actions[0, 0]
        for _ in range(ROUNDS):
            changes = actions[:, 1:] != actions[:, :-1]
            points = np.linspace(points[:, :-1][changes], points[:, 1:][changes], SECTIONS + 1).T
            actions = _actions(self.log_likelihoods(points.ravel()), stakes).reshape(points.shape)
        changes = actions[:, 1:] != actions[:, :-1]
        cuts = points[:, 1:][changes]
        for end in self.ends:
            cuts[abs(cuts - end) < 1e-12 * self.spread] = end
        edges = np.concatenate([[-np.inf], cuts, [np.inf]])
        return _Partition(edges, np.append(first, actions[:, 1:][changes]))


def _actions(logs: Array, stakes: Array) -> Array:
    """NO_ACTION for a value that no class can give."""
    with np.errstate(invalid="ignore"):
        likelihoods = np.exp(logs - logs.max(axis=1, keepdims=True))
    return bayes_actions(likelihoods, np.broadcast_to(stakes, (len(logs), *stakes.shape)))


def _least_random(chosen: Array, likelihoods: Array) -> Array:
    """The same rates of each action in each class, with lots at few values: a vertex of the set."""
    values, actions = chosen.shape
    totals = sparse.kron(sparse.eye_array(values), np.ones((1, actions)))
    constraints = sparse.vstack([totals, sparse.kron(likelihoods.T, sparse.eye_array(actions))])
    used = chosen.ravel() > 0
    vertex = linprog(
        np.zeros(used.size),
        A_eq=constraints,
        b_eq=constraints @ chosen.ravel(),
        bounds=np.column_stack([0 * used, used]),
        method="highs-ds",
    )
    return vertex.x.reshape(chosen.shape).round(9) if vertex.success else chosen


def _listed(chosen: Array, **places: Any) -> pd.DataFrame:
    place, action = np.nonzero(chosen)
    columns = {name: values[place] for name, values in places.items()}
    probability = chosen[place, action].round(12)
    return pd.DataFrame(columns | {"action": action, "probability": probability})
