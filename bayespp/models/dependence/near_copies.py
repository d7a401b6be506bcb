"""Finding clusters of near-copies among rows, such as several visits by one person.

Rows may also be alike by chance, or by design, and then new rows will be like them too. So clusters
count only if their numbers agree beyond chance. Unless that is plain, their outcomes must also
agree more than with a nearby cluster's.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayespp.support import Array, slices

FEWEST_VALUES = 8  # of a column that could tell people apart
FEWEST_CLUSTERS = 10
LEAST_CLUSTERED = 0.4  # of the cases
LARGEST_CLUSTER = 0.1  # of the cases; a larger one is a common value, such as zero
SEED_COLUMNS = 3
LEAST_LIFT, LEAST_TOTAL_LIFT = 2, 8  # of the number of tied pairs over that by chance
PROBES, NEIGHBOURS = 300, 40
GAP = 1.4  # the rise in distance that brings only a fifth more neighbours
CLOSER, STANDARD_ERRORS = 0.75, 2.5
PLAIN_COLUMNS, SMALL_CLUSTER = 4, 20  # small clusters that agree in so many need no more proof
STRANGER = 3  # the rank of the cluster to compare with; nearer ones may be the same, rounded
MOST_DISTANCES = 2**23  # held at once


def near_copies(numbers: Array, outcomes: Array, counts: Array) -> Array | None:
    """Each row's cluster, or None. `numbers` and `outcomes` are (rows, any)."""
    numbers = numbers[:, [len(pd.unique(column)) >= FEWEST_VALUES for column in numbers.T]]
    if not numbers.size:
        return None
    standard = np.nan_to_num((numbers - np.nanmean(numbers, axis=0)) / np.nanstd(numbers, axis=0))
    standard = standard.astype(np.float32)
    for candidates in (_by_ties(standard, counts), _by_distance(standard)):
        for clusters, columns in candidates:
            if len(columns) >= PLAIN_COLUMNS and _are_small(clusters, counts):
                return clusters
            residuals = _residuals(outcomes, np.delete(standard, columns, axis=1))
            if _outcomes_agree(clusters, standard[:, columns], residuals, counts):
                return clusters
    return None


def cluster_means(values: Array, clusters: Array, counts: Array) -> Array:
    """From (rows, any) to (clusters, any)."""
    totals = [np.bincount(clusters, counts * column) for column in values.T]
    return np.column_stack(totals) / np.bincount(clusters, counts)[:, None]


def _by_ties(numbers: Array, counts: Array) -> Iterator[tuple[Array, list[int]]]:
    """Rows that are equal in some columns, while the others may vary freely."""
    codes = [pd.factorize(column)[0] for column in numbers.T]
    tied = [at for at, own in enumerate(codes) if _clustered(own, counts).any()]
    tied.sort(key=lambda at: -codes[at].max())
    by_chance = {at: _chance_of_a_tie(numbers[:, at], codes[at], counts) for at in tied}
    for seed in tied[:SEED_COLUMNS]:
        clusters, columns, expected = codes[seed], [seed], by_chance[seed]
        for at in (at for at in tied if at != seed):
            finer = pd.factorize(clusters * (codes[at].max() + 1) + codes[at])[0]
            lift = _tied_pairs(finer, counts) / _tied_pairs(clusters, counts) / by_chance[at]
            if lift >= LEAST_LIFT and _clustered(finer, counts).any():
                clusters, columns, expected = finer, [*columns, at], expected * by_chance[at]
        if _tied_pairs(clusters, counts) >= LEAST_TOTAL_LIFT * expected:
            yield _without_common_values(clusters, counts), columns


def _by_distance(numbers: Array) -> Iterator[tuple[Array, list[int]]]:
    """Rows that are linked at a distance beyond which there is a gap."""
    probes = numbers[:: -(-len(numbers) // PROBES)]
    nearest = np.sort(_nearest(probes, numbers, NEIGHBOURS + 1)[0][:, 1:], axis=None)
    within = np.arange(int(LEAST_CLUSTERED * len(probes)), len(nearest) // 2)
    # Exact ties, whose distance is only rounding error, are left to `_by_ties`.
    within = within[nearest[within] > 0.003 * np.sqrt(numbers.shape[1])]
    gaps = nearest[(1.2 * within).astype(int)] / nearest[within]
    if gaps.max(initial=0) < GAP:
        return
    from scipy.sparse.csgraph import connected_components
    from sklearn.neighbors import radius_neighbors_graph

    radius = nearest[within[gaps.argmax()]] * min(np.sqrt(gaps.max()), 2)
    distinct, rows = np.unique(numbers, axis=0, return_inverse=True)
    clusters = connected_components(radius_neighbors_graph(distinct, radius), directed=False)[1]
    ones = np.ones(len(rows))
    yield _without_common_values(clusters[rows], ones), list(range(numbers.shape[1]))


def _residuals(outcomes: Array, free: Array) -> Array:
    """Less the effects of the columns that vary within clusters, which would hide any agreement."""
    if not 0 < free.shape[1] < len(free) / 10:
        return outcomes
    ranks = pd.DataFrame(free).rank(pct=True).to_numpy() - 0.5
    return outcomes - ranks @ np.linalg.lstsq(ranks, outcomes - outcomes.mean(axis=0))[0]


def _outcomes_agree(clusters: Array, numbers: Array, outcomes: Array, counts: Array) -> bool:
    """Whether two outcomes of a cluster differ less than one does from a nearby cluster's."""
    sizes, tested = np.bincount(clusters, counts), np.flatnonzero(_clustered(clusters, counts))
    if len(tested) < FEWEST_CLUSTERS:
        return False

    tested, centres = tested[:: -(-len(tested) // PROBES)], cluster_means(numbers, clusters, counts)
    other = _nearest(centres[tested], centres, STRANGER + 1)[1][:, -1]
    levels = cluster_means(outcomes, clusters, counts)
    spreads = (cluster_means(outcomes**2, clusters, counts) - levels**2).sum(axis=1)
    within = 2 * spreads[tested] * sizes[tested] / (sizes[tested] - 1)
    across = spreads[tested] + spreads[other] + ((levels[tested] - levels[other]) ** 2).sum(axis=1)
    gain = across - within
    is_clear = gain.mean() > STANDARD_ERRORS * gain.std() / np.sqrt(len(gain))
    return bool(is_clear and within.sum() < CLOSER * across.sum())


def _are_small(clusters: Array, counts: Array) -> bool:
    sizes = np.bincount(clusters, counts)[_clustered(clusters, counts)]
    return bool(len(sizes) >= FEWEST_CLUSTERS and sizes.mean() <= SMALL_CLUSTER)


def _clustered(clusters: Array, counts: Array) -> Array:
    """Which clusters hold copies; none, if those hold too few of the cases."""
    sizes, total = np.bincount(clusters, counts), counts.sum()
    with_copies = (sizes >= 2) & (sizes <= LARGEST_CLUSTER * total)
    return with_copies & (sizes[with_copies].sum() >= LEAST_CLUSTERED * total)


def _without_common_values(clusters: Array, counts: Array) -> Array:
    common = np.bincount(clusters, counts)[clusters] > LARGEST_CLUSTER * counts.sum()
    return pd.factorize(np.where(common, -1 - np.arange(len(clusters)), clusters))[0]


def _tied_pairs(clusters: Array, counts: Array) -> float:
    """As a share of all pairs of cases."""
    sizes, total = np.bincount(clusters, counts), counts.sum()
    return float(sizes @ np.maximum(sizes - 1, 0) / (total * (total - 1)))


def _chance_of_a_tie(column: Array, codes: Array, counts: Array) -> float:
    """Ties are natural on a grid, such as whole years, and not among values that leave it empty."""
    gaps = np.diff(np.unique(column))
    return _tied_pairs(codes, counts) * float(gaps.min() / np.median(gaps))


def _nearest(probes: Array, points: Array, count: int) -> tuple[Array, Array]:
    """The distances to each probe's nearest points, and their positions, nearest first."""
    squares, count, parts = np.vecdot(points, points), min(count, len(points)), []
    for rows in slices(len(probes), MOST_DISTANCES // len(points)):
        distances = squares - 2 * probes[rows] @ points.T
        parts.append(np.argpartition(distances, count - 1, axis=1)[:, :count].copy())
    near = np.vstack(parts)
    distances = np.linalg.norm(points[near] - probes[:, None], axis=2)
    return np.sort(distances, axis=1), np.take_along_axis(near, distances.argsort(axis=1), axis=1)
