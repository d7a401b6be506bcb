"""Random forests as plain arrays. scikit-learn grows them; nothing but NumPy predicts.

Trees split on coarse ranks and category flags, and a leaf is an average over several rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import logit

from bayespp.models.design import Ranks, Values
from bayespp.support import Array, Record, cores, slices

type Link = Literal["identity", "log", "logit"]

BINS = 64
OFF_CENTRE = 0.37  # keeps round ranks away from the bins' edges, where rounding would decide
TREES = 150
ROWS_PER_TREE = 8000
COLUMN_SHARE = 1 / 3
DEPTH = 24
FLOOR = 0.01  # of the target's size; keeps the log of a prediction of zero finite


@dataclass(frozen=True, eq=False)
class Splits(Record):
    """What trees may split on: a number's bin (0 if missing), and a flag per common level."""

    ranks: tuple[Ranks, ...]
    flags: tuple[tuple[str, Array], ...]

    def __call__(self, values: Values) -> Array:
        bins = [
            np.where(np.isnan(values[r.key]), 0, 1 + r(values) * BINS + OFF_CENTRE)
            for r in self.ranks
        ]
        flags = [values[key][:, None] == levels for key, levels in self.flags]
        return np.column_stack([*bins, *flags]).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Forest(Record):
    """The nodes of all trees, end to end. A leaf is both of its own children."""

    name: str
    splits: Splits
    roots: Array
    column: Array
    threshold: Array
    children: Array  # (nodes, 2)
    value: Array  # (nodes, outputs)
    link: Link
    size: float  # of a typical target
    centre: float

    def __call__(self, values: Values) -> Array:
        """Each row's level on the scale of eta, then its trees' log sd: (rows, 2 * outputs)."""
        inputs = self.splits(values)
        return np.vstack(
            [self.summarise(self._leaves(inputs[rows])) for rows in slices(len(inputs), 256)]
        )

    def summarise(self, leaves: Array, counted: Array | bool = True) -> Array:
        each, counted = self.value[leaves], np.broadcast_to(counted, leaves.shape)[..., None]
        level = each.mean(axis=1, where=counted, dtype=float) + self.centre
        spread, floor = each.std(axis=1, where=counted, dtype=float), FLOOR * self.size
        match self.link:
            case "log":
                spread = spread / (level + floor) * self.size
                level = np.log(np.maximum(level, 0) + floor)
            case "logit":
                level = logit(FLOOR + (1 - 2 * FLOOR) * level)
        return np.hstack([level, np.log(spread + floor)])

    def _leaves(self, inputs: Array) -> Array:
        nodes = np.tile(self.roots, (len(inputs), 1))
        starts = np.arange(len(inputs))[:, None] * inputs.shape[1]
        for _ in range(DEPTH):
            right = inputs.take(starts + self.column.take(nodes)) > self.threshold.take(nodes)
            nodes = self.children.take(2 * nodes + right)
        return nodes


def grow(
    name: str,
    splits: Splits,
    values: Values,
    target: Array,
    counts: Array,
    link: Link,
    leaf: int,
    seed: int,
) -> tuple[Forest, Array]:
    """A forest for `target` (rows, outputs), and its out-of-bag summary of those rows."""
    from sklearn.ensemble import RandomForestRegressor

    inputs = splits(values)
    centre = float(target.mean()) if link == "identity" else 0.0
    size = float(abs(target - centre).mean()) or 1.0
    grown = RandomForestRegressor(
        TREES,
        max_depth=DEPTH,
        min_samples_leaf=leaf,
        max_features=COLUMN_SHARE,
        max_samples=min(len(inputs), ROWS_PER_TREE),
        n_jobs=cores(),
        random_state=seed % 2**32,
    )
    # Rounded in units of its own, so that the user's units do not decide between tied splits.
    standard = ((target - centre) / size).round(6)
    grown.fit(inputs, standard.squeeze(), sample_weight=counts if np.ptp(counts) else None)
    trees = [estimator.tree_ for estimator in grown]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])]).astype(np.int32)
    is_leaf = _joined(trees, "children_left") < 0
    children = np.column_stack([_joined(trees, "children_left"), _joined(trees, "children_right")])
    children += np.repeat(roots, [tree.node_count for tree in trees])[:, None]
    forest = Forest(
        name,
        splits,
        roots,
        np.maximum(_joined(trees, "feature"), 0).astype(np.int16),
        np.maximum(_joined(trees, "threshold"), 0).astype(np.uint8),
        np.where(is_leaf[:, None], np.arange(len(is_leaf))[:, None], children).astype(np.int32),
        (_joined(trees, "value")[..., 0] * is_leaf[:, None] * size).astype(np.float32),
        link,
        size if target.shape[1] == 1 else 1.0,
        centre,
    )
    unseen = np.ones((len(inputs), TREES), bool)
    for tree, rows in enumerate(grown.estimators_samples_):
        unseen[rows, tree] = False
    unseen[~unseen.any(axis=1)] = True  # a row with so many cases that every tree drew it
    summaries = [
        forest.summarise(grown.apply(inputs[rows]) + roots, unseen[rows])
        for rows in slices(len(inputs), 2**16 // target.shape[1])
    ]
    return forest, np.vstack(summaries)


def _joined(trees: Sequence[object], attribute: str) -> Array:
    return np.concatenate([getattr(tree, attribute) for tree in trees])
