"""Newton boosting of any family, in many runs at once.

Each run learns from one fold's rows, under Bayesian bootstrap weights (Rubin, Annals of Statistics
9, 1981), so the runs differ as draws from a posterior do. Splits are the best of a few random ones.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bayespp.models.automatic.folds import Folds
from bayespp.models.automatic.growing import Shape, grow, totals
from bayespp.models.automatic.objective import Objective, identified
from bayespp.models.automatic.trees import Bins, Trees
from bayespp.models.design import Ranks, Values
from bayespp.support import Array, stop_if_abandoned

# Each number of runs divides the imputations, and is used up to so many rows times channels.
RUNS = {50: 1500, 20: 12_000, 10: math.inf}
FEWEST_RUNS = min(RUNS)
BOOTSTRAP_SHAPE = 8.0
MOST_TREE_ROWS = 10_000
LARGEST_STEP = 4  # of a leaf, in its channel's units
PATIENCE = 0.6  # rounds without a better score, times the rate


class Style(NamedTuple):
    depth: int
    fewest: float  # cases in a leaf
    share: float  # of the columns, that each split tries
    cuts: int
    rate: float
    sampled: float
    ridge: float  # in typical cases
    rounds: int
    runs: int = 20  # at most


class Boosted(NamedTuple):
    trees: Trees
    mean: Array  # (rows, channels), of the runs that score each row; with their start
    variance: Array
    gains: Array  # by column
    improvement: float  # in the scored rows' log likelihood


@dataclass(frozen=True)
class Runs:
    """In a series, the final runs are further ones that learn from every row."""

    folds: Array  # each run's, or -1 for all the rows
    weights: Array  # (runs, rows)
    scoring: Array  # (rows, runs for each fold); negative if no fold scores the row
    final: Array

    @classmethod
    def of(
        cls, folds: Folds, counts: Array, channels: int, most: int, rng: np.random.Generator
    ) -> Self:
        total = min(
            next(runs for runs, size in RUNS.items() if len(counts) * channels <= size), most
        )
        is_series = folds.ahead is not None
        each = -(-FEWEST_RUNS // len(folds)) if is_series else total // len(folds)
        own = np.r_[np.arange(len(folds)).repeat(each), [-1] * (FEWEST_RUNS * is_series)].astype(
            int
        )
        learns = np.vstack([folds.learns, np.ones(folds.learns.shape[1], bool)])
        if folds.groups is None:
            weights = rng.gamma(BOOTSTRAP_SHAPE * counts, size=(len(own), len(counts)))
        else:
            by_group = rng.gamma(BOOTSTRAP_SHAPE, size=(len(own), folds.groups.max() + 1))
            weights = by_group[:, folds.groups] * counts
        weights *= learns[own][:, folds.cells] / BOOTSTRAP_SHAPE
        final = np.flatnonzero(own < 0) if is_series else np.arange(len(own))
        scoring = folds.of_rows[:, None] * each + np.arange(each)
        return cls(own, np.ascontiguousarray(weights, np.float32), scoring, final)

    def unseen(self, levels: Array) -> Array:
        """From (rows, channels, runs), those of the runs that score each row."""
        return np.take_along_axis(levels, self.scoring[:, None], axis=2)


def boost(
    objective: Objective,
    bins: Bins,
    values: Values,
    signs: Array,
    folds: Folds,
    start: Array,
    style: Style,
    rng: np.random.Generator,
) -> Boosted:
    """`start` is (rows, channels, folds and then all rows). It stops where the folds score best."""
    counts, channels = objective.response.counts, start.shape[1]
    runs, binned = Runs.of(folds, counts, channels, style.runs, rng), bins(values)
    is_ordered = np.array([isinstance(each, Ranks) for each in bins.columns]) | signs.any(axis=1)
    levels, scored = start[..., runs.folds], counts * (folds.of_rows >= 0)
    tries = math.ceil(max(style.share * len(binned), min(len(binned), 3)))
    sampled = min(style.sampled, MOST_TREE_ROWS / len(counts))
    shape = Shape(style.depth, float(style.fewest), tries, style.cuts, style.rate, sampled)

    def score() -> float:
        mean = runs.unseen(levels).mean(axis=2, keepdims=True)
        return float(scored @ np.where(scored, objective.log_likelihood(mean)[:, 0], 0))

    typical = np.average(objective.newton(start[..., -1:])[1][..., 0], axis=0, weights=counts)
    ridge, reach = style.ridge * typical + 1e-3 / objective.units**2, LARGEST_STEP * objective.units
    cases, gains = counts.astype(np.float32), np.zeros(len(binned))
    units = np.r_[objective.units, objective.units**2][:, None]  # so single precision is enough
    rounds: list[tuple[Array, Array, Array]] = []
    scores, best, unseen = [score()], 0, runs.unseen(levels)
    while len(rounds) < min(style.rounds, 1.15 * best + PATIENCE / style.rate):
        stop_if_abandoned()
        newton = np.nan_to_num(np.concatenate(objective.newton(levels), axis=1) * units)
        newton = np.ascontiguousarray(newton.clip(-1e20, 1e20).transpose(2, 0, 1), np.float32)
        roots, nodes, leaves = grow(
            binned, is_ordered, signs, newton, runs.weights, cases,
            ridge * objective.units**2, reach / objective.units, shape, rng, gains,
        )  # fmt: skip
        leaves = identified(leaves * objective.units, objective.family, 1).astype(np.float32)
        levels += totals(binned, roots[:, None], nodes, leaves)
        rounds.append((roots, nodes, leaves))
        scores.append(score())
        if scores[-1] > scores[best]:
            best, unseen = len(rounds), runs.unseen(levels)
    trees = _joined(bins, rounds[:best], runs.final, channels)
    variance = unseen.var(axis=2, ddof=unseen.shape[2] > 1)
    return Boosted(trees, unseen.mean(axis=2), variance, gains, scores[best] - scores[0])


def _joined(
    bins: Bins, rounds: list[tuple[Array, Array, Array]], final: Array, channels: int
) -> Trees:
    """The `final` runs' trees, end to end. Those runs come last in each round."""
    roots, nodes = np.zeros((len(final), len(rounds)), np.int32), [np.empty((0, 4), np.int32)]
    values, size, leaves = [np.empty((0, channels), np.float32)], 0, 0
    for number, (own_roots, own, own_values) in enumerate(rounds):
        first = own_roots[final[0]]
        own, is_leaf = own[first:], own[first:, 0] < 0
        own[:, 3] += np.where(is_leaf, leaves + is_leaf.sum() - len(own_values), size - first)
        roots[:, number] = own_roots[final] + size - first
        nodes.append(own)
        values.append(own_values[-is_leaf.sum() :])
        size, leaves = size + len(own), leaves + int(is_leaf.sum())
    return Trees(bins, roots, np.vstack(nodes), np.vstack(values))
