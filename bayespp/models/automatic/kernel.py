"""The kernel member: a Gaussian process for each fold, in a metric learned without that fold."""

from collections.abc import Iterator

import numpy as np

from bayespp.models.automatic.bagging import bagged, inherited, learning_folds
from bayespp.models.automatic.cases import Cases
from bayespp.models.automatic.features import Features
from bayespp.models.automatic.learned import Member, affordable_columns
from bayespp.models.automatic.metric import Metric
from bayespp.models.automatic.smooth import Smooth, pools_by_kind

WEIGHTS, FEWEST_COLUMNS = 170, 40
WAVE_SHARE = 0.8  # of the columns; the others are lines and levels
METRIC_ROWS, MOST_ROWS = 2000, 16_000


def kernel(
    cases: Cases, features: Features, forest: Member, rng: np.random.Generator
) -> Member | None:
    """The forest tells it which columns matter. None if it has no columns, or too few rows."""
    folds, rows = cases.folds, min(len(cases), MOST_ROWS)
    columns = min(affordable_columns(cases.builder, WEIGHTS, rows), rows + FEWEST_COLUMNS)
    few = cases.some(METRIC_ROWS)
    metric = Metric.of(features, forest.relevance, few.values)
    if not (metric and columns >= FEWEST_COLUMNS and folds.all_learn):
        return None
    width = round(WAVE_SHARE * columns)
    plain = features.narrowed(forest.relevance, columns - width)
    return bagged("kernel", _by_fold(cases, few, plain, metric, width, rng), cases, forest, rng)


def _by_fold(
    cases: Cases, few: Cases, plain: Features, metric: Metric, width: int, rng: np.random.Generator
) -> Iterator[Smooth]:
    """A first fit, on a few rows, shows each fold where the function is steep."""
    waves, folds = metric.waves(width, rng), cases.folds
    design, matrix = few.design(waves, ())
    last = Smooth.fit(few.builder, design, matrix, pools_by_kind(few.builder, design, waves), {})
    for fold, weights in zip(learning_folds(folds), last.weights_by_fold(few.folds), strict=False):
        own = cases.some(MOST_ROWS, fold)
        waves = metric.along(weights).waves(width, rng)
        design, matrix = own.design([*plain.terms(0), *waves], plain.groups)
        pools = inherited(pools_by_kind(own.builder, design, waves), last, fold)
        yield (last := Smooth.fit(own.builder, design, matrix, pools, plain.signs))
