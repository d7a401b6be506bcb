"""Choosing the family: each that could have produced the target predicts rows it has not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayespp.models.automatic.cases import Cases
from bayespp.models.automatic.features import Features
from bayespp.models.automatic.smooth import Smooth, pools_by_kind
from bayespp.models.families import FAMILIES, NumericFamily, Student, WithZeros
from bayespp.models.regression.targets import LARGE_COUNT
from bayespp.predictive import Response
from bayespp.support import Array, threaded

MOST_ROWS, MOST_WEIGHTS = 1500, 120
LEAST_VARIATION = 0.01  # of a target, below which its log is as good as linear
IMPOSSIBLE_COST = 20  # in deviance, of a prediction where the target cannot be
PARAMETER_COST = 4  # in deviance over all the rows, so that a near tie goes to the plainer family
CLEAR_BIAS = 3  # standard errors of the mean residual
MEDIAN_GAP = 0.75  # the standard error of the mean less the median, in that of the mean
MOST_TIED = 1 / 3  # of the rows; Student noise would shrink onto a commoner value
NARROW_CELL = -4  # a log probability below which the density is level across a cell


class Standing(NamedTuple):
    """In order of merit."""

    bias: float  # beyond what chance explains
    score: float


def entrants(response: Response) -> list[str]:
    y = response.value
    if y.std() <= LEAST_VARIATION * abs(y.mean()):
        return ["normal", "student"] if np.ptp(y) else ["normal"]

    def could_be(family: type[NumericFamily]) -> bool:
        if family.known or not family.accepts(y).all():
            return False
        if issubclass(family, WithZeros) and y.all():
            return False
        if family is Student:
            return bool(np.unique(y, return_counts=True)[1].max() <= MOST_TIED * len(y))
        if family.support.discrete:
            return np.median(y[y > 0]) <= LARGE_COUNT
        return family.support.high > 1 or _are_shares(y)

    return [n for n, each in FAMILIES.items() if issubclass(each, NumericFamily) and could_be(each)]


def contest(
    cases: Cases, features: Features, families: Sequence[str], rng: np.random.Generator
) -> Smooth:
    """A small additive model under the best of the families."""
    few = cases.some(MOST_ROWS)
    design, matrix = few.design(
        features.terms(MOST_WEIGHTS // few.builder.outputs), features.groups
    )

    def fitted(family: str) -> Smooth:
        builder = few.under(family).for_learning().builder
        return Smooth.fit(builder, design, matrix, pools_by_kind(builder, design), features.signs)

    def entry(family: str) -> tuple[Standing, Smooth | None]:
        try:
            with np.errstate(all="ignore"):
                smooth = fitted(family)
                return _standing(smooth, few, np.random.default_rng(seed)), smooth
        except np.linalg.LinAlgError:  # it is too far from the target to be fitted
            return Standing(np.inf, np.inf), None

    if len(families) == 1:
        return fitted(families[0])
    seed = rng.integers(2**62)
    return min(threaded(entry, families), key=lambda each: each[0])[1] or fitted(families[0])


def _standing(smooth: Smooth, cases: Cases, rng: np.random.Generator) -> Standing:
    """The score is a deviance plus the log of the squared error: two proper scores, whose
    differences have no unit. The first suits atoms and tails, and the second guards the mean."""
    folds, y = cases.folds, cases.response.value
    rows = np.flatnonzero(folds.of_rows >= 0)
    levels = smooth.by_fold(folds, rng)[0][rows, :, folds.of_rows[rows], None]
    objective = smooth.objective.take(rows)
    predicted, response = objective.at(levels), objective.response
    assert isinstance(predicted, NumericFamily)
    step, cases_in_all = np.diff(np.unique(y)).min(), response.counts.sum()
    deviance = -2 * _log_probability(predicted, response, step)
    if y.min() >= 0 and predicted.support.low < 0:
        deviance += IMPOSSIBLE_COST * predicted.cdf(np.zeros((1, 1)))[:, 0]
    if _are_shares(y):
        deviance += IMPOSSIBLE_COST * (1 - predicted.cdf(np.ones((1, 1)))[:, 0])
    score = (response.counts @ deviance + PARAMETER_COST * len(objective.parameters)) / cases_in_all
    slant = 0.0
    if not response.is_censored:
        errors = response.value - predicted.mean()[:, 0]
        score += np.log(np.average(errors**2, weights=response.counts) + step**2 / 12)
        groups = None if folds.groups is None else folds.groups[rows]
        if isinstance(predicted, Student):  # once its tails are free, it centres near the median
            middle = np.quantile(errors, 0.5, weights=response.counts, method="inverted_cdf")
            slant = _bias(errors - middle, response.counts, groups) / MEDIAN_GAP
        elif folds.ahead is None:  # in a series, drift is no fault of the family
            slant = _bias(errors, response.counts, groups)
    if not np.isfinite(score):
        return Standing(np.inf, np.inf)
    return Standing(slant if slant > CLEAR_BIAS else 0, score)


def _log_probability(predicted: NumericFamily, response: Response, step: float) -> Array:
    """Of each outcome as it was recorded, to the nearest `step`. Atoms and densities then agree."""
    logs, y = predicted.log_likelihood(response)[:, 0], response.value[:, None]
    if predicted.support.discrete:
        return logs
    is_density = response.seen & ~np.isin(response.value, predicted.support.atoms)
    logs = logs + is_density * np.log(step)
    if (is_wide := is_density & (logs > NARROW_CELL)).any():
        cells = predicted.cdf(y + step / 2) - predicted.cdf(y - step / 2)
        logs = np.where(is_wide, np.log(cells[:, 0]), logs)
    return logs


def _are_shares(y: Array) -> bool:
    return bool(y.min() >= 0 and 0.5 < y.max() <= 1)


def _bias(errors: Array, counts: Array, groups: Array | None) -> float:
    """The size of their mean, in standard errors."""
    totals = counts * errors if groups is None else np.bincount(groups, counts * errors)
    return float(abs(totals.sum()) / (np.linalg.norm(totals) or 1))
