"""Which of some labelled rows are copies of training rows, exact or rounded.

Fresh rows can match training rows by coincidence, so matches count only if there are too many.
"""

import numpy as np
import pandas as pd
from scipy.special import bdtrc, betainc, chdtr

from bayespp.support import Array, may_be_rounded, row_hashes

NO_TWIN = -1
CHANCE = 1e-4
TOLERANCES = (1e-4, 1e-3, 1e-2, 0.05, 0.25)  # in standard deviations, in every column
PROBES = 1000
FAR = 1e3  # where a missing value is put


def twins(
    training: Array,
    training_counts: Array,
    given: Array,
    counts: Array,
    labelled: Array | None = None,
) -> Array:
    """For each given row, the position of its training row, or NO_TWIN.

    Rows are (rows, any). `labelled` is the training row with the same index label, or NO_TWIN.
    """
    kinds = pd.factorize(np.concatenate([row_hashes(training), row_hashes(given)]))[0]
    theirs, own = np.split(kinds, [len(training)])
    firsts = np.unique(theirs, return_index=True)[1]
    exact = np.where(own < len(firsts), firsts.take(own, mode="clip"), NO_TWIN)

    twinned = (np.bincount(theirs)[theirs] > 1).mean()
    chance = max(twinned, -np.expm1(-len(training) * _chance_of_equality(training)))
    if not (
        _too_many((exact != NO_TWIN).sum(), len(given), chance, len(training))
        or _too_alike(theirs, training_counts, own, counts)
    ):
        exact[:] = NO_TWIN
    if labelled is not None:
        same, shares = (
            (labelled != NO_TWIN) & (theirs[labelled] == own),
            np.bincount(theirs) / len(theirs),
        )
        tried = int((labelled != NO_TWIN).sum())
        if (
            bdtrc(int(same.sum()) - 1, tried, min(shares @ shares, 1)) < CHANCE
            and same.sum() > tried / 2
        ):
            exact = np.where(same, labelled, exact)
    rest = np.flatnonzero(exact == NO_TWIN)
    if len(rest):
        near = _rounded_twins(training[firsts], given[rest], chance)
        exact[rest] = np.where(near == NO_TWIN, NO_TWIN, firsts[near])
    return exact


def _rounded_twins(training: Array, given: Array, least_chance: float) -> Array:
    """At the tolerance that finds the most matches beyond those among the training rows."""
    from scipy.spatial import KDTree

    measured = may_be_rounded(training)
    if not measured.any():
        return np.full(len(given), NO_TWIN)
    centre, units = np.nanmean(training, axis=0), np.nanstd(training, axis=0)
    units = np.where(measured & (units > 0), units, 1)
    training, given = (
        np.nan_to_num(np.clip((each - centre) / units, -1e30, 1e30), nan=FAR + 0.5)
        for each in (training, given)
    )
    tree = KDTree(training, balanced_tree=False)

    def nearest(rows: Array, rank: int, within: float) -> tuple[Array, Array]:
        distances, positions = tree.query(rows, [rank], p=np.inf, distance_upper_bound=within)
        return distances[:, 0], positions[:, 0]

    among, across = (
        nearest(rows[:: -(-len(rows) // PROBES)], rank, TOLERANCES[-1])[0]
        for rows, rank in ((training, 2), (given, 1))
    )
    best, most = 0.0, 0.0
    for tolerance in TOLERANCES:
        chance = max(((among < tolerance).sum() + 1) / (len(among) + 1), least_chance)
        matches = int((across < tolerance).sum())
        excess = matches - chance * len(across)
        if excess > most and _too_many(matches, len(across), chance, len(among)):
            best, most = tolerance, excess
    distances, positions = nearest(given, 1, best)
    return np.where(np.isfinite(distances), positions, NO_TWIN)


def _chance_of_equality(rows: Array) -> float:
    """Of two rows, if the columns were independent."""
    shares = (np.bincount(pd.factorize(column)[0] + 1) / len(rows) for column in rows.T)
    return float(np.prod([each @ each for each in shares]))


def _too_many(matches: int, tried: int, chance: float, known: int) -> bool:
    """A negative binomial test, as `chance` was itself estimated from pairs among `known` rows."""
    pairs = known / 2
    return (
        matches > 0 and betainc(matches, chance * pairs + 1e-300, tried / (tried + pairs)) < CHANCE
    )


def _too_alike(theirs: Array, their_counts: Array, own: Array, own_counts: Array) -> bool:
    """Whether the commoner kinds of row occur in more nearly equal shares than in two samples."""
    kinds = max(theirs.max(), own.max()) + 1
    table = np.array(
        [np.bincount(theirs, their_counts, kinds), np.bincount(own, own_counts, kinds)]
    )
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    common = expected.min(axis=0) >= 1
    # The 1/12 is the variance that counts lose by being whole.
    terms = ((table - expected) ** 2 + 1 / 12) / expected
    return bool(common.sum() > 1 and chdtr(common.sum() - 1, terms[:, common].sum()) < CHANCE)
