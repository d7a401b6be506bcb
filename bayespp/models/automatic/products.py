"""The products member: for each fold, a regression on a few products of steps and lines.

Where an effect jumps with a few columns, it finds the jumps. Where none does, it adds nothing.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayespp.models.automatic.bagging import bagged, inherited, learning_folds
from bayespp.models.automatic.bases import Centred, Condition
from bayespp.models.automatic.cases import Cases
from bayespp.models.automatic.features import Feature, Features
from bayespp.models.automatic.folds import evenly
from bayespp.models.automatic.learned import Member, affordable_columns
from bayespp.models.automatic.objective import Objective
from bayespp.models.automatic.selection import LINE, Factor, Selection
from bayespp.models.automatic.smooth import Smooth, pools_by_kind
from bayespp.models.automatic.trees import BINS, OFF_CENTRE
from bayespp.models.design import Basis, NumberColumn, Ranks, Term, Values
from bayespp.support import Array

SELECTING_ROWS, MOST_ROWS, MOST_CELLS = 8000, 30_000, 1_000_000  # cells are rows times columns
PRODUCTS, PLAIN_WEIGHTS = 80, 30
MOST_CHANNELS = 4  # for which products are sought
LEAST_CURVATURE = 0.1  # of a row, over the typical one
REACH = 5  # of a line, in deviations from its column's mean
BELOW_ALL = -1e300  # only a missing number is at most this


class _Cuts(NamedTuple):
    """One column's bins. Bin k ends at `edges[k]` or, for a category, is the level `edges[k]`."""

    key: str
    bins: Array
    edges: Array
    line: Centred | None

    def basis(self, factor: Factor) -> Basis:
        if factor.cut == LINE:
            assert self.line
            return self.line
        high = float(self.edges[min(factor.cut, len(self.edges) - 1)])
        low = None if self.line else high
        return Condition(
            f"{self.key} {factor.cut} {factor.holds}", self.key, low, high, factor.holds
        )


def products(
    cases: Cases, features: Features, additive: Member, rng: np.random.Generator
) -> Member | None:
    """The additive member tells it each row's weight. None if some fold has no rows."""
    folds, starts = cases.folds, additive.by_fold
    if starts is None or not folds.all_learn:
        return None
    plain = features.narrowed(additive.relevance, PLAIN_WEIGHTS)

    def smooths() -> Iterator[Smooth]:
        last = None
        for fold in learning_folds(folds):
            levels = starts[..., -1 if fold is None else fold, None]
            chosen = chosen_products(
                cases, features, additive.objective, levels, folds.learned(fold)
            )
            own = cases.some(MOST_ROWS, fold)
            design, matrix = own.design([*plain.terms(0), *chosen], plain.groups)
            pools = inherited(pools_by_kind(own.builder, design), last, fold)
            yield (last := Smooth.fit(own.builder, design, matrix, pools, plain.signs))

    return bagged("products", smooths(), cases, additive, rng)


def chosen_products(
    cases: Cases, features: Features, objective: Objective, levels: Array, among: Array
) -> list[Term]:
    """By least squares on the rows in a mask, taking the likelihood as quadratic at `levels`."""
    usable = [each for each in features.features if each.terms and not each.sign]
    if not usable:
        return []
    rows = np.flatnonzero(among)
    most_rows = max(min(SELECTING_ROWS, MOST_CELLS // len(usable)), SELECTING_ROWS // 4)
    rows = rows[evenly(cases.response.value[rows], most_rows)]
    values, counts = cases.inputs(rows).values, cases.response.counts[rows]
    cuts = [_cuts(each, features.registry.values, values) for each in usable]
    lines = [c.line.matrix(values)[:, 0] if c.line else np.zeros(len(rows)) for c in cuts]
    fixed = np.hstack([np.ones((len(rows), 1)), *(t.matrix(values) for t in features.effects)])
    bins, is_ordered = np.array([c.bins for c in cuts]), np.array([bool(c.line) for c in cuts])
    favoured = list(_of_treatment(cuts, usable, features.treatment))
    gradient, curvature = (
        np.nan_to_num(a[..., 0]) for a in objective.take(rows).newton(levels[rows])
    )
    channels = np.argsort(-levels[rows, :, 0].var(axis=0), kind="stable")[:MOST_CHANNELS]
    most = affordable_columns(cases.builder, PRODUCTS, len(rows)) // len(channels)
    found = []
    for channel in channels:
        typical = np.average(curvature[:, channel], weights=counts) + 1e-300
        own = np.maximum(curvature[:, channel], LEAST_CURVATURE * typical)
        y, weights = levels[rows, channel, 0] + gradient[:, channel] / own, counts * own / typical
        y -= np.average(y, weights=weights)
        selection = Selection(bins, is_ordered, np.array(lines), weights, fixed, favoured)
        found += selection.chosen(y / (y.std() or 1), counts.sum(), min(most, len(rows) // 4))
    return [
        Term(tuple(cuts[each.column].basis(each) for each in product), "product")
        for product in dict.fromkeys(found)
    ]


def _cuts(feature: Feature, everyone: Values, values: Values) -> _Cuts:
    """The edges come from the column's summary, so none is a row's own value."""
    column, own = feature.column, values[feature.column.key]
    if not isinstance(column, NumberColumn):
        edges, bins = np.unique(own, return_inverse=True)
        return _Cuts(column.key, bins, edges, None)
    edges = np.array([BELOW_ALL, -BELOW_ALL])
    if column.sd:
        ranks = Ranks.of(column, everyone[column.key])
        inner = np.interp((np.arange(BINS) + 1 - OFF_CENTRE) / BINS, ranks.ranks, ranks.knots)
        edges = np.insert(edges, 1, inner)
    used, bins = np.unique(
        edges.searchsorted(np.nan_to_num(own, nan=BELOW_ALL)), return_inverse=True
    )
    middles = np.where(used[:-1], (used[:-1] + used[1:] - 1) // 2, 0)
    reach = REACH * (column.sd or 1)
    line = Centred(column.key, column.key, column.mean, column.mean - reach, column.mean + reach)
    return _Cuts(column.key, bins, edges[[*middles, -1]], line)


def _of_treatment(
    cuts: Sequence[_Cuts], features: Sequence[Feature], treatment: Feature | None
) -> Iterator[Factor]:
    for at, own in enumerate(cuts):
        if features[at] is not treatment:
            continue
        if len(own.edges) == 2:
            yield from (Factor(at, 0, holds) for holds in (True, False))
        elif own.line:
            yield Factor(at, LINE)
        else:
            yield from (Factor(at, level) for level in range(len(own.edges)))
