"""What stands in for each row's outcome, so that any function of it can be averaged over rows.

Where rows are censored, f(outcome) is replaced by its doubly robust estimate. With W(u) the inverse
chance of being uncensored through u, and Q(u) the left-out predictive's mean of f beyond u, a row
that was last seen at y gets

    W(y) * (f(y) if it ended there, else Q(y)) - the integral of Q dW up to y.

Its mean is that of f if either W or Q is right. It is linear in f, so a row is kept as signed
masses on a few quantiles of its predictive, which are called nodes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bayespp.evaluation.follow_up import FollowUp
from bayespp.predictive import Mixture
from bayespp.predictive.base import BLOCK_VALUES
from bayespp.support import Array, slices

type OfOutcomes = Callable[[Array, slice], Array]  # (some rows, points) to (some rows, ..., points)

FEWEST_NODES, MOST_NODES, ALL_NODES = 32, 128, 2**22  # for a row, and for the table
QUADRATURE_DRAWS = 500
SPARE_NODES, SPARE_REACH = 12, 1.5  # past the quantiles, for a model whose tail is too light
PRIOR_ROWS = 0.5  # that the model counts for at each node, beside the rows that reached it
HAZARD_ERROR = 0.7  # of the model's log hazard, where no row was followed
NEVER = 1e30


class Estimates(NamedTuple):
    values: Array
    doubts: Array  # the change in each if the hazard beyond the follow-up were one error higher


@dataclass(frozen=True)
class Outcomes:
    values: Array
    # These are (rows, nodes). Without censoring there are no nodes.
    nodes: Array
    masses: Array
    doubts: Array
    chances: Array  # of each node, by the model as the rows' ranks correct it
    follow_up: FollowUp | None = None

    @classmethod
    def exact(cls, values: Array) -> Self:
        none = np.empty((len(values), 0))
        return cls(values, none, none, none, np.empty(0))

    @classmethod
    def censored(cls, values: Array, quantiles: Array, follow_up: FollowUp) -> Self:
        """`quantiles` are from `nodes_of`."""
        nodes = _extended(quantiles, values)
        chances = _recalibrated(nodes, follow_up)
        beyond = _from_each_on(chances)
        masses, doubts = np.empty((2, *nodes.shape), np.float32)
        for at in slices(len(nodes), BLOCK_VALUES // len(chances)):
            weights, _ = follow_up.weights(nodes[at], at)
            is_lost = follow_up.censored[at, None] & (nodes[at] > follow_up.times[at, None])
            weights = np.minimum(weights, follow_up.own_weights(at)) * ~is_lost
            masses[at] = -chances * (np.diff(weights, prepend=1) / beyond).cumsum(axis=1)
            unseen = _unseen(follow_up, nodes, beyond, at)
            scores = unseen - (unseen * chances / beyond).cumsum(axis=1)
            doubts[at] = HAZARD_ERROR * chances * scores
        return cls(values, nodes, masses, doubts, chances, follow_up)

    def estimate(self, function: OfOutcomes, width: int = 1) -> Estimates:
        """Row by row. The function gives `width` values at each point."""
        parts = []
        for at in self._blocks(width):
            found = function(np.hstack([self.values[at, None], self.nodes[at]]), at).astype(float)
            # The rest of the mass is on the row's own value. Far nodes may have no loss.
            changes = np.nan_to_num(found[..., 1:] - found[..., :1], posinf=0, neginf=0)
            value, doubt = (
                np.einsum("r...n,rn->r...", changes, each[at])
                for each in (self.masses, self.doubts)
            )
            parts.append((found[..., 0] + value, doubt))
        return Estimates(*map(np.concatenate, zip(*parts, strict=True)))

    def predicted(self, function: OfOutcomes) -> Array:
        """Each row's mean of the function by the model alone, to the precision of the nodes."""
        parts = (function(self.nodes[at], at) for at in self._blocks())
        return np.concatenate([part @ _model_chances(len(self.chances)) for part in parts])

    def unsettled(self, function: OfOutcomes, width: int = 1) -> Array:
        """Each row's chance of an outcome beyond the follow-up, where the function still varies."""
        if (follow_up := self.follow_up) is None:
            return np.zeros(len(self.values))
        parts, beyond = [], _from_each_on(self.chances)
        for at in self._blocks(width):
            nodes = self.nodes[at]
            found = function(np.pad(nodes, [(0, 0), (0, 1)], constant_values=NEVER), at)
            varies = (found[..., :-1] != found[..., -1:]).reshape(len(nodes), width, -1).any(axis=1)
            parts.append((_unseen(follow_up, self.nodes, beyond, at) * varies) @ self.chances)
        return np.concatenate(parts)

    def completed(self) -> Array:
        """One plausible outcome for each row: a censored one is drawn from the model."""
        if (follow_up := self.follow_up) is None:
            return self.values
        rows, beyond = np.arange(len(self.values)), _from_each_on(self.chances)
        first = (self.nodes <= follow_up.times[:, None]).sum(axis=1).clip(max=len(beyond) - 1)
        levels = beyond[first] * np.random.default_rng(0).random(len(rows))
        drawn = self.nodes[rows, np.searchsorted(-beyond, -levels, "right") - 1]
        return np.where(follow_up.censored, drawn, self.values)

    def _blocks(self, width: int = 1) -> list[slice]:
        return slices(len(self.values), BLOCK_VALUES // (width * (len(self.chances) + 1)))


def nodes_of(mixture: Mixture, table_rows: int) -> Array:
    """A few quantiles of each row's predictive, (rows, nodes)."""
    edges = _edges(int(np.clip(ALL_NODES // table_rows, FEWEST_NODES, MOST_NODES)))
    step = max(mixture.means.shape[1] // QUADRATURE_DRAWS, 1) | 1  # odd: imputed values cycle
    weights = None if mixture.weights is None else mixture.weights[:, ::step] + 1e-300
    fewer = type(mixture)(mixture.components.apply(lambda each: each[..., ::step]), weights)
    outcomes, masses = fewer.quadrature()
    order, middles = np.argsort(outcomes, axis=1), (edges[:-1] + edges[1:]) / 2
    reached = np.take_along_axis(masses, order, axis=1).cumsum(axis=1)
    picks = np.array([row[:-1].searchsorted(middles) for row in reached])
    return np.take_along_axis(outcomes, np.take_along_axis(order, picks, 1), 1).clip(-NEVER, NEVER)


def _extended(quantiles: Array, values: Array) -> Array:
    """With spare nodes, each further from the row's median, until they are past every row."""
    are_whole, middle = not (quantiles % 1).any(), quantiles[:, [quantiles.shape[1] // 2]]
    spans = np.maximum(quantiles[:, -1:] - middle, 1 if are_whole else 1e-300)
    furthest = SPARE_REACH * np.clip(((values[:, None] - middle) / spans).max(), 1, 1e6)
    spare = middle + spans * furthest ** (np.arange(1, SPARE_NODES + 1) / SPARE_NODES)
    return np.hstack([quantiles, np.ceil(spare) if are_whole else spare])


def _recalibrated(nodes: Array, follow_up: FollowUp) -> Array:
    """The nodes' chances by Kaplan-Meier over the rows' ranks, drawn toward the model's.

    Rows that were followed far into their tails so correct the tails of those that were not.
    """
    stated, counts = _model_chances(nodes.shape[1]), follow_up.counts
    ends, at_risk = PRIOR_ROWS * stated / _from_each_on(stated), np.full(len(stated), PRIOR_ROWS)
    for at in slices(len(nodes), BLOCK_VALUES // len(stated)):
        gaps, censored = nodes[at] - follow_up.times[at, None], follow_up.censored[at]
        nearest = stated * (abs(gaps) == abs(gaps).min(axis=1, keepdims=True))
        ended = (counts[at] * ~censored / nearest.sum(axis=1)) @ nearest
        ends += ended
        at_risk += _from_each_on(ended) + (counts[at] * censored) @ (gaps <= 0)
    hazards = np.append((ends / at_risk)[:-1], 1)
    return hazards * np.append(1, (1 - hazards[:-1]).cumprod())


def _model_chances(nodes: int) -> Array:
    return np.append(np.diff(_edges(nodes - SPARE_NODES)), 1e-5 / 2.0 ** np.arange(SPARE_NODES))


def _from_each_on(chances: Array) -> Array:
    return chances[::-1].cumsum()[::-1]


def _unseen(follow_up: FollowUp, nodes: Array, beyond: Array, at: slice) -> Array:
    """The share of each node that no row stands for, times how much likelier the row's own record
    makes reaching it. A model with too light a tail would otherwise think that little is unseen.
    """
    is_passed = nodes[at] <= follow_up.times[at, None]
    last = beyond[is_passed.sum(axis=1, keepdims=True).clip(max=len(beyond) - 1)]
    ratios = np.where(is_passed, 1 / beyond, follow_up.censored[at, None] / last)
    return follow_up.weights(nodes[at], at)[1] * ratios


def _edges(count: int) -> Array:
    """Of the nodes' shares of probability, which are finer in the tails."""
    return np.sin(np.linspace(0, np.pi / 2, count + 1)) ** 2
