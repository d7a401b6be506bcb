"""Each training row's predictive from a posterior that has not seen it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayespp.errors import DataError, NoDrawsError
from bayespp.fitting.result import Fit
from bayespp.models.base import Model
from bayespp.models.recipe import Recipe
from bayespp.models.rows import LabelledRows
from bayespp.models.training import train
from bayespp.predictive import Block, normalised
from bayespp.support import Array, task

HIGHEST_PARETO_K = 0.7
MILD_WEIGHT = 6  # times the mean; below this there is no tail to smooth
REFIT_BUDGET = 2e6  # rows times parameters, summed over the refits
REFIT_DRAWS = (500, 1000)  # the fewest and most in each of two chains
FEWEST_FOLDS, MOST_FOLDS, MOST_FOLDS_OF_A_SEARCH = 5, 100, 10


type Summarise = Callable[[Any, Array], list[Array]]  # a predictive, and its rows' positions


@dataclass(frozen=True)
class LeftOut:
    results: list[Array]
    method: str
    refitted_rows: int = 0


def stratified_folds(y: Array, folds: int, seed: int) -> Array:
    """Each row's fold, assigned in order of the target so that all folds are alike."""
    order = np.lexsort([np.random.default_rng(seed).random(len(y)), y])
    return np.argsort(order) % folds


def left_out(
    fit: Fit, rows: LabelledRows, summarise: Summarise, groups: Array | None = None
) -> LeftOut:
    """Summarise each row's leave-one-out predictive, or with `groups`, its leave-group-out one."""
    if rows.counts.sum() < 2:
        raise DataError("One row cannot be left out of one. Pass held-out rows.")
    everyone, folds = np.arange(len(rows)), _affordable_folds(fit, rows)
    y, seed = rows.response.value, fit.provenance.recipe.seed
    refitted = partial(_refitted, fit, rows, summarise)
    if groups is not None:
        folds = min(max(folds, 10), groups.max() + 1)
        largest_first = np.argsort(np.argsort(-np.bincount(groups), kind="stable"))
        results = _refitted(
            fit, rows, summarise, everyone, largest_first[groups] % folds, rows.counts
        )
        return LeftOut(results, f"leaving out whole groups, in {folds} refits", len(everyone))
    units = np.minimum(rows.counts, 1)
    if fit.provenance.recipe.selects:
        folds = min(folds, MOST_FOLDS_OF_A_SEARCH, len(everyone))
        method = f"{folds}-fold cross-validation of the whole fitting procedure"
        return LeftOut(refitted(everyone, stratified_folds(y, folds, seed), units), method, len(y))
    if (exact := fit.model.leave_one_out(fit.posterior, rows)) is not None:
        with suppress(NoDrawsError):  # the closed form gives only the mean over draws
            return LeftOut(summarise(exact, everyone), "exact leave-one-out")

    pareto_k = np.zeros(len(everyone))

    def reweighted(block: Block, at: slice) -> Block:
        log_weights, pareto_k[at] = _smoothed(units[at, None] * block.log_joint(rows.response[at]))
        return block.reweighted(log_weights)

    with task("Leaving each row out"):
        results = summarise(fit.predictive(rows.table).transformed(reweighted), everyone)
    limit = min(HIGHEST_PARETO_K, 1 - 1 / np.log10(fit.draw_count))
    unreliable = np.flatnonzero(~(pareto_k <= limit))
    if len(unreliable):
        repairs = refitted(unreliable, stratified_folds(y[unreliable], folds, seed), units)
        for result, repair in zip(results, repairs, strict=True):
            result[unreliable] = repair
    return LeftOut(results, "leave-one-out", len(unreliable))


def hold_back(fit: Fit, rows: LabelledRows, share: float) -> tuple[Fit, LabelledRows]:
    """A fit that has not seen this share of each class, and the rows it has not seen."""
    recipe = replace(fit.provenance.recipe, held_back=share)
    unseen = _held_back(rows, recipe)
    seen = rows.counted(rows.counts - unseen)
    # Even the terms are learned afresh, but a user's own model can only be sampled again.
    smaller = _refit(recipe, seen, fit.model if recipe.kind == "external" else None)
    choice = f"The rule keeps {share:.0%} of each class from the model, to set its limit on."
    choices, fingerprint = (*smaller.model.choices, choice), rows.fingerprint(smaller.model.columns)
    model = replace(smaller.model, choices=choices, remarks=fit.model.remarks)
    provenance = replace(smaller.provenance, rows=len(rows), fingerprint=fingerprint)
    return replace(smaller, model=model, provenance=provenance, training=rows), rows.counted(unseen)


def _held_back(rows: LabelledRows, recipe: Recipe) -> Array:
    """How many of each row's cases the model must not see."""
    rng, unseen = np.random.default_rng(recipe.seed), np.zeros(len(rows))
    for label in np.unique(rows.response.value) if recipe.held_back else ():
        cases = rows.counts[rows.response.value == label].astype(np.int64)
        count = min(int(np.ceil(recipe.held_back * cases.sum() - 1e-9)), max(cases.sum() - 1, 0))
        unseen[rows.response.value == label] = rng.multivariate_hypergeometric(cases, count)
    return unseen


def _smoothed(log_likelihood: Array) -> tuple[Array, Array]:
    """Log weights proportional to 1 / likelihood, with ArviZ's smoothing, and their Pareto k."""
    from arviz_stats.base import array_stats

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
    return int(np.clip(REFIT_BUDGET / (len(rows) * parameters), FEWEST_FOLDS, MOST_FOLDS))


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
            predictive = _refit(recipe, rest, fit.model).predictive(rows.table.take(members))
            parts.append(summarise(predictive, members))
            advance(1)
    return [np.concatenate(pieces)[np.argsort(order)] for pieces in zip(*parts, strict=True)]


def _refit(recipe: Recipe, rows: LabelledRows, like: Model | None) -> Fit:
    refit = Fit.of(train(recipe, rows, like), recipe, rows)
    refit.diagnostics.require_ok("be refitted without some of its rows")
    return refit
