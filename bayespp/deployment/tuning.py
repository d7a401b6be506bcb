"""Settling a loss and a rule for one fit, on labelled rows where the rule needs them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayespp.decision.rules import Cases, RandomisedRule, TunedRule
from bayespp.decision.strategies import ClassStrategy, Strategy
from bayespp.deployment.class_priors import SHARE_DRAWS, class_share_draws
from bayespp.errors import DataError, SpecError
from bayespp.fitting.cross_validation import hold_back, left_out, stratified_folds
from bayespp.fitting.result import Fit
from bayespp.models.rows import LabelledRows
from bayespp.support import Array
from bayespp.tables import Rows

COMMON_ROWS = 30
TUNING_FOLDS = 10


def settle(
    fit: Fit, strategy: Strategy, class_priors: Any, tune_on: Rows | None
) -> tuple[Fit, Strategy]:
    """The strategy, and the fit to use with it: another one, if the rule holds rows back."""
    name = type(strategy.rule).__name__
    tuned = strategy.rule if isinstance(strategy.rule, TunedRule) else None
    estimating = isinstance(class_priors, str) and class_priors == "estimate"
    if tune_on is not None and not (tuned or estimating):
        raise SpecError(f"{name} needs no tuning, so tune_on would be ignored. Leave it out.")
    if not isinstance(strategy, ClassStrategy):
        if class_priors is None:
            return fit, strategy
        raise SpecError(
            f"class_priors is for a target with classes, but {fit.model.target.name!r} is a number."
        )
    if tuned and class_priors is not None and not tuned.takes_class_priors:
        raise SpecError(
            f"{name} treats the class priors as unknown. Give it bounds, not class_priors."
        )
    if estimating:
        if tuned:
            raise SpecError(
                f"{name} is tuned once, so it cannot estimate class priors from each batch. "
                "State them."
            )
        shares = fit.model.class_share_draws(fit.thinned(SHARE_DRAWS).posterior)
        if shares is None:
            shares = class_share_draws(fit, fit.labelled_rows(tune_on)[0], strategy.seed)
        return fit, replace(strategy, share_draws=shares)
    if class_priors is not None:
        priors = strategy.labels.class_priors(class_priors)
        ratios = np.maximum(priors, 1e-12) / fit.class_shares
        lottery = RandomisedRule.plain(strategy.labels, ratios)
        strategy = replace(strategy, lottery=lottery, class_priors=strategy.labels.by_class(priors))
    return _tuned(fit, strategy, tuned, tune_on) if tuned else (fit, strategy)


def cases_of(fit: Fit, strategy: ClassStrategy, rows: LabelledRows, probabilities: Array) -> Cases:
    costs = strategy.costs(rows.table)
    return Cases(probabilities, costs, rows.response.classes, rows.counts, fit.class_shares)


def pooled_over_ties(fit: Fit, rows: LabelledRows, left_out: Array) -> Array:
    """Leave-one-out probabilities, but the fit's own for any kind of row that is common.

    New rows of one kind all get one probability, and a rule may have to split them by lot. Leaving
    each out would instead split them by their labels, for no gain: one row of many hardly counts.
    """
    own = fit.predictive(rows.table).marginal()
    kinds = pd.DataFrame(own).groupby(list(range(own.shape[1])), sort=False).ngroup().to_numpy()
    return np.where(np.bincount(kinds, rows.counts)[kinds, None] >= COMMON_ROWS, own, left_out)


def cross_fitted_actions(
    fit: Fit, strategy: ClassStrategy, rule: TunedRule, cases: Cases, groups: Array | None
) -> Array:
    """Each fold's action probabilities, by the rule as tuned on the other folds.

    A row that stands for many cases is spread over as many folds.
    """
    first = stratified_folds(cases.y, TUNING_FOLDS, strategy.seed) if groups is None else groups
    spread = np.clip(cases.counts // 1, 1, TUNING_FOLDS if groups is None else 1)
    usable = ~np.isnan(cases.costs).any(axis=(1, 2))
    stated = strategy.lottery.mean_ratios if strategy.class_priors else None
    start = RandomisedRule.plain(strategy.labels, stated)
    chosen, rng = np.zeros(cases.costs.shape[:2]), np.random.default_rng(strategy.seed)
    for fold in range(TUNING_FOLDS):
        scored = ((fold - first) % TUNING_FOLDS < spread) / spread
        counts = cases.counts * (1 - scored) * usable
        if share := fit.provenance.recipe.held_back:  # as few rows as the real rule was tuned on
            counts = rng.binomial(counts.round().astype(int), share / (1 - 1 / TUNING_FOLDS))
        others = replace(cases, counts=counts).take(np.flatnonzero(counts))
        try:
            lottery = rule.tune(start, others, strategy.labels, strategy.seed + fold)
        except DataError:  # every row of some class is needed to tune at all
            lottery = strategy.lottery
        own = np.flatnonzero(scored)
        of_fold = lottery.action_probabilities(cases.probabilities[own], cases.costs[own])
        chosen[own] += scored[own, None] * of_fold
    return chosen


def _tuned(
    fit: Fit, strategy: ClassStrategy, rule: TunedRule, tune_on: Rows | None
) -> tuple[Fit, ClassStrategy]:
    fit.diagnostics.require_ok("tune a rule")
    rows, is_training = fit.labelled_rows(tune_on)
    share = tune_on is None and rule.share_to_hold_back(strategy.labels, rows.class_counts())
    fingerprint = rows.fingerprint(fit.model.columns)
    if share:
        fit, rows = hold_back(fit, rows, share)
        fingerprint = fit.provenance.fingerprint
    if share or not is_training:
        probabilities = fit.predictive(rows.table).marginal()
    else:
        [found] = left_out(fit, rows, lambda predictive, _: [predictive.marginal()]).results
        probabilities = pooled_over_ties(fit, rows, found)
    cases = cases_of(fit, strategy, rows, probabilities)
    cases = cases.take(np.flatnonzero(~np.isnan(cases.costs).any(axis=(1, 2))))
    lottery = rule.tune(strategy.lottery, cases, strategy.labels, strategy.seed)
    return fit, replace(strategy, lottery=lottery, tuned_on=fingerprint)
