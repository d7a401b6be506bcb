"""Keeping rows with equal columns tied, after each has been left out.

New rows of one kind all get one prediction. Leaving a row out moves its prediction away from its
outcome, so whatever then sorts a kind's rows sorts them by outcome, the wrong way round.
"""

import numpy as np
import pandas as pd

from bayespp.decision.losses import Loss
from bayespp.fitting.validation.overlap import NO_TWIN
from bayespp.fitting.validation.unseen import UnseenRows
from bayespp.models.dependence.near_copies import cluster_means
from bayespp.support import Array, row_hashes

COMMON_SHARE, COMMON_CASES = 0.05, 30  # of such a kind, one case hardly counts


def with_ties_kept(values: Array, unseen: UnseenRows, loss: Loss | None = None) -> Array:
    """`values` (rows, any), with each kind's mean in place of its rows' own.

    A small kind keeps its own if they span more cases of other kinds than it has. There, leaving a
    row out truly changes its rank.
    """
    if (kinds := _kinds(unseen, loss)) is None:
        return values
    counts = unseen.rows.counts
    sizes = np.bincount(kinds, counts)
    means, passed = cluster_means(values, kinds, counts), np.zeros(len(sizes))
    spans = pd.DataFrame(values).groupby(kinds)
    for mean, low, high in zip(
        means.T, spans.min().to_numpy().T, spans.max().to_numpy().T, strict=True
    ):
        order = np.argsort(mean)
        below = np.append(0, sizes[order].cumsum())
        first, last = np.searchsorted(mean[order], low, "right"), np.searchsorted(mean[order], high)
        passed = np.maximum(passed, below[last] - below[np.minimum(first, last)] - sizes)
    pooled = (passed < sizes) | _is_common(sizes)
    return np.where(pooled[kinds, None], means[kinds], values)


def shared_by_common_kinds(action_probabilities: Array, unseen: UnseenRows, loss: Loss) -> Array:
    """Where leaving one case out tips a common kind's action, all its rows share the doubt."""
    if (kinds := _kinds(unseen, loss)) is None:
        return action_probabilities
    counts = unseen.rows.counts
    common = _is_common(np.bincount(kinds, counts))[kinds, None]
    return np.where(
        common, cluster_means(action_probabilities, kinds, counts)[kinds], action_probabilities
    )


def _is_common(sizes: Array) -> Array:
    return sizes >= max(COMMON_SHARE * sizes.sum(), COMMON_CASES)


def _kinds(unseen: UnseenRows, loss: Loss | None) -> Array | None:
    """A number for each row, shared by those whose prediction, and costs, would be the same.

    None if no rows are alike, or none was left out.
    """
    if (unseen.twins == NO_TWIN).all():
        return None
    rows = unseen.rows
    columns = [*rows.values(unseen.fit.model.columns).T[1:], unseen.twins == NO_TWIN]
    columns += [] if unseen.periods is None else [unseen.periods]
    columns += [] if loss is None else loss.read(rows.table).values()
    kinds = pd.factorize(row_hashes(np.array(columns, dtype=float).T))[0]
    return kinds if kinds.max() < len(kinds) - 1 else None
