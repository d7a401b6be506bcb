"""The kernel member: a Gaussian process for each fold, in a metric learned without that fold."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from bayespp.models.automatic.cases import Cases
from bayespp.models.automatic.features import Features
from bayespp.models.automatic.folds import FOLDS
from bayespp.models.automatic.learned import Member, affordable_columns
from bayespp.models.automatic.members import DRAWS, Bagged, Weights
from bayespp.models.automatic.metric import Metric
from bayespp.models.automatic.smooth import Smooth, pools_by_kind

WEIGHTS, FEWEST_COLUMNS = 170, 40
WAVE_SHARE = 0.8  # of the columns; the others are lines and levels
METRIC_ROWS, MOST_ROWS = 2000, 16_000
# A fold's variance is too large by its missing rows, and the folds differ by as much again.
NARROWING = np.sqrt(1 - 2 / FOLDS)
TETHER_SHARE = 0.99  # of the rows, whose draws the tether leaves nearly alone


def kernel(
    cases: Cases, features: Features, forest: Member, rng: np.random.Generator
) -> Member | None:
    """The forest tells it which columns matter. None if it has no columns, or too few rows."""
    folds, rows = cases.folds, min(len(cases), MOST_ROWS)
    columns = min(affordable_columns(cases.builder, WEIGHTS, rows), rows + FEWEST_COLUMNS)
    few = cases.some(METRIC_ROWS)
    metric = Metric.of(features, forest.relevance, few.values)
    if not (metric and columns >= FEWEST_COLUMNS and folds.learns[:, folds.cells].any(1).all()):
        return None
    width = round(WAVE_SHARE * columns)
    plain = features.narrowed(forest.relevance, columns - width)
    mean, variance, bag = forest.mean.copy(), np.zeros_like(forest.mean), []
    for fold, smooth in enumerate(_by_fold(cases, few, plain, metric, width, rng)):
        if fold == len(folds):  # in a series, the kernel of all the rows stands alone
            bag = [smooth.draws(rng)]
            break
        own, scored = smooth.draws(rng, DRAWS // FOLDS), np.flatnonzero(folds.of_rows == fold)
        if len(scored):
            blocks = own.predictor().blocks(cases.inputs(scored), slice(0, len(scored)))
            levels = np.vstack(list(blocks))
            mean[scored], variance[scored] = levels.mean(axis=2), levels.var(axis=2)
        centre = own.values.mean(axis=0)
        bag.append(replace(own, values=centre + NARROWING * (own.values - centre)))
    parts = (Bagged(tuple(bag)),)
    return Member("kernel", parts, mean, variance, forest.objective, forest.relevance)


def tethered(kernel: Member, additive: Member) -> Member:
    """Kept as near the additive member as it is on the training rows."""
    gaps = (kernel.mean - additive.mean)[:, 0]
    widths = (abs(gaps) + 2 * np.sqrt(kernel.variance[:, 0]))[kernel.objective.response.value > 0]
    reach = float(np.quantile(widths, TETHER_SHARE, method="lower")) if len(widths) else 0.0
    mean, variance = kernel.mean.copy(), kernel.variance.copy()
    mean[:, 0] += gaps.clip(-reach, reach) - gaps
    variance[:, 0] = variance[:, 0].clip(0, reach**2)
    [bag], [anchor] = kernel.parts, additive.parts
    assert isinstance(bag, Bagged)
    assert isinstance(anchor, Weights)
    parts = (Bagged(bag.regressions, anchor, reach),)
    return kernel._replace(parts=parts, mean=mean, variance=variance)


def _by_fold(
    cases: Cases, few: Cases, plain: Features, metric: Metric, width: int, rng: np.random.Generator
) -> Iterator[Smooth]:
    """A first fit, on a few rows, shows each fold where the function is steep."""
    waves, folds = metric.waves(width, rng), cases.folds
    design, matrix = few.design(waves, ())
    last = Smooth.fit(few.builder, design, matrix, pools_by_kind(few.builder, design, waves), {})
    count = len(folds) + (folds.ahead is not None)
    for fold, weights in enumerate(islice(last.weights_by_fold(few.folds), count)):
        own = cases.some(MOST_ROWS, fold if fold < len(folds) else None)
        waves = metric.along(weights).waves(width, rng)
        design, matrix = own.design([*plain.terms(0), *waves], plain.groups)
        learns_scales = fold in (0, len(folds))  # the other folds keep the first's
        pools = [
            replace(p, median=last.scales(p.name) or p.median, spread=learns_scales * p.spread)
            for p in pools_by_kind(own.builder, design, waves)
        ]
        yield (last := Smooth.fit(own.builder, design, matrix, pools, plain.signs))
