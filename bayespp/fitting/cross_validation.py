"""Each training row's predictive from a posterior that has not seen it."""

from dataclasses import replace
from typing import Any

import numpy as np
from arviz_stats.base import array_stats

from bayespp.errors import DataError
from bayespp.fitting.folds import LeftOut, Summarise, stratified_folds
from bayespp.fitting.result import Fit
from bayespp.models.base import LabelledRows, Recipe, Trained
from bayespp.models.training import retrain, train
from bayespp.predictive import Predictive
from bayespp.predictive.averages import normalised
from bayespp.support.arrays import Array
from bayespp.support.progress import task

HIGHEST_PARETO_K = 0.7
MILD_WEIGHT = 6  # times the mean; below this there is no tail to smooth
REFIT_BUDGET = 2e6  # rows times parameters, summed over the refits
REFIT_DRAWS = (500, 1000)  # the fewest and most in each of two chains
FEWEST_FOLDS, MOST_FOLDS, MOST_FOLDS_OF_A_SEARCH = 5, 100, 10


def left_out(
    fit: Fit, rows: LabelledRows, summarise: Summarise, groups: Array | None = None
) -> LeftOut:
    """Summarise each row's leave-one-out predictive, or with `groups`, its leave-group-out one."""
    if rows.counts.sum() < 2:
        raise DataError("One row cannot be left out of one. Pass held-out rows.")
    everyone, folds = np.arange(len(rows.y)), _affordable_folds(fit, rows)
    if groups is not None:
        folds = min(max(folds, 10), groups.max() + 1)
        largest_first = np.argsort(np.argsort(-np.bincount(groups), kind="stable"))
        results = _refitted(
            fit, rows, summarise, everyone, largest_first[groups] % folds, rows.counts
        )
        return LeftOut(results, f"leaving out whole groups, in {folds} refits", len(everyone))
    units = np.minimum(rows.counts, 1)
    if fit.model.choices:
        folds = min(folds, MOST_FOLDS_OF_A_SEARCH, len(everyone))
        assignment = stratified_folds(rows.y, folds, fit.provenance.recipe.seed)
        results = _refitted(fit, rows, summarise, everyone, assignment, units)
        return LeftOut(
            results, f"{folds}-fold cross-validation of the whole fitting procedure", len(everyone)
        )
    if (exact := fit.model.leave_one_out(fit.posterior, rows)) is not None:
        return LeftOut(summarise(exact, everyone), "exact leave-one-out")

    pareto_k = np.zeros(len(everyone))

    def reweighted(block: Any, at: slice) -> Any:
        y = rows.y[at] if fit.classes is None else rows.y[at].astype(int)
        # Where weights hold p(columns | draw), it belongs to the row's likelihood, then returns.
        own = 0.0 if block.weights is None else np.log(block.weights + 1e-300)
        log_weights, pareto_k[at] = _smoothed(units[at, None] * (block.log_likelihood(y) + own))
        return block.weighted(normalised(log_weights + own))

    with task("Leaving each row out"):
        results = summarise(fit.predictive(rows.table).transformed(reweighted), everyone)
    limit = min(HIGHEST_PARETO_K, 1 - 1 / np.log10(fit.draw_count))
    unreliable = np.flatnonzero(~(pareto_k <= limit))
    if len(unreliable):
        assignment = stratified_folds(rows.y[unreliable], folds, fit.provenance.recipe.seed)
        repairs = _refitted(fit, rows, summarise, unreliable, assignment, units)
        for result, repair in zip(results, repairs, strict=True):
            result[unreliable] = repair
    return LeftOut(results, "leave-one-out", len(unreliable))


def hold_back(fit: Fit, rows: LabelledRows, share: float) -> tuple[Fit, LabelledRows]:
    """A fit that has not seen this share of each class, and the rows it has not seen."""
    recipe = replace(fit.provenance.recipe, held_back=share)
    unseen = _held_back(rows, recipe)
    seen = rows.counted(rows.counts - unseen)
    smaller = _trusted(fit.model.retrained(recipe, seen) or train(recipe, seen), recipe, seen)
    choice = f"The rule keeps {share:.0%} of each class from the model, to set its limit on."
    choices, fingerprint = (*smaller.model.choices, choice), smaller.fingerprint(rows)
    model = replace(smaller.model, choices=choices, remarks=fit.model.remarks)
    provenance = replace(smaller.provenance, rows=len(rows.y), fingerprint=fingerprint)
    return replace(smaller, model=model, provenance=provenance, training=rows), rows.counted(unseen)


def _held_back(rows: LabelledRows, recipe: Recipe) -> Array:
    """How many of each row's cases the model must not see."""
    rng, unseen = np.random.default_rng(recipe.seed), np.zeros(len(rows.y))
    for label in np.unique(rows.y) if recipe.held_back else ():
        cases = rows.counts[rows.y == label].astype(np.int64)
        count = min(int(np.ceil(recipe.held_back * cases.sum() - 1e-9)), max(cases.sum() - 1, 0))
        unseen[rows.y == label] = rng.multivariate_hypergeometric(cases, count)
    return unseen


def _smoothed(log_likelihood: Array) -> tuple[Array, Array]:
    """Log weights proportional to 1 / likelihood, with ArviZ's smoothing, and their Pareto k."""
    log_likelihood = np.maximum(log_likelihood, -1e300)
    log_weights, pareto_k = -log_likelihood, np.zeros(len(log_likelihood))
    largest = normalised(log_weights).max(axis=1, initial=0) * log_weights.shape[1]
    for row in np.flatnonzero(largest > MILD_WEIGHT):
        try:
            # psislw negates its argument itself.
            log_weights[row], pareto_k[row] = array_stats.psislw(log_likelihood[row])
        except ValueError:  # the largest weights are all equal: the likelihood has underflowed
            pareto_k[row] = np.inf
    return log_weights, pareto_k


def _affordable_folds(fit: Fit, rows: LabelledRows) -> int:
    parameters = fit.model.parameters(fit.posterior.isel(draw=[0])).sizes["parameter"]
    return int(np.clip(REFIT_BUDGET / (len(rows.y) * parameters), FEWEST_FOLDS, MOST_FOLDS))


def _refitted(
    fit: Fit,
    rows: LabelledRows,
    summarise: Summarise,
    positions: Array,
    folds: Array,
    removed: Array,
) -> list[Array]:
    """Results for `positions`, each from a fit without `removed` cases of every row in its fold."""
    recipe, draws = fit.provenance.recipe, int(np.clip(fit.draw_count // 2, *REFIT_DRAWS))
    recipe = replace(recipe, settings=replace(recipe.settings, chains=2, draws=draws))
    parts, order = [], np.argsort(folds, kind="stable")
    with task("Refitting", len(np.unique(folds))) as advance:
        for fold in np.unique(folds):
            members = positions[folds == fold]
            counts = rows.counts.copy()
            counts[members] -= removed[members]
            rest = rows.counted(counts)
            rest = rest.counted(rest.counts - _held_back(rest, recipe))
            refit = _trusted(
                fit.model.retrained(recipe, rest) or retrain(fit.model, recipe, rest), recipe, rest
            )
            predictive: Predictive = refit.predictive(rows.table.take(members))
            parts.append(summarise(predictive, members))
            advance(1)
    return [np.concatenate(pieces)[np.argsort(order)] for pieces in zip(*parts, strict=True)]


def _trusted(trained: Trained, recipe: Recipe, rows: LabelledRows) -> Fit:
    refit = Fit.of(trained, recipe, rows)
    refit.diagnostics.require_ok("be refitted without some of its rows")
    return refit
