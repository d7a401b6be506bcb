"""Whether the policy can be trusted: a few tests, each with its verdict in plain words."""

import math
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy.special import chdtrc, logit

from bayespp.decision.rules import Bayes
from bayespp.decision.strategies import FiniteStrategy
from bayespp.deployment.actions import idle_actions
from bayespp.evaluation import CONSTANT, PERFECT, NumericEvaluation
from bayespp.evaluation.precision import reach
from bayespp.fitting.validation.giveaways import giveaway_remark
from bayespp.report.context import ReportContext
from bayespp.support import Array
from bayespp.support.formatting import count, figure, share

FEW_CASES = 100
# A miss is reported only if it is both beyond chance (about 1 in 100) and large enough to matter.
CHANCE = 0.01
POINTS_THAT_MATTER, COST_SHARE_THAT_MATTERS = 0.02, 0.05
KNOTS = np.arange(-5, 6)  # log odds around which misses are summed


class Check(NamedTuple):
    passed: bool
    title: str
    detail: str


def checks(context: ReportContext) -> list[Check]:
    calibrated = _probabilities_hold if context.fit.classes else _ranges_hold
    found = [test(context) for test in (_beats_baselines, _keeps_promise, calibrated, _converged)]
    if names := context.evaluation.giveaways:
        found.append(Check(False, "A column may give the outcome away", giveaway_remark(names)))
    if isinstance(strategy := context.strategy, FiniteStrategy):
        found += [
            Check(False, "An idle action", s) for s in idle_actions(context.fit, strategy)[:2]
        ]
    if (units := context.evaluation.independent_units) < FEW_CASES:
        what = "" if units == context.cases else " groups"
        detail = f"It was tested on only {count(units)}{what}, so these checks can miss a lot."
        found.append(Check(False, "Few cases", detail))
    if undecided := context.evaluation.undecided:
        detail = f"No cost could be computed for {count(undecided)}; they are not counted."
        found.append(Check(False, "Some cases get no action", detail))
    return found


def _beats_baselines(context: ReportContext) -> Check:
    table = context.baselines.drop(PERFECT)
    constant = table.loc[CONSTANT]
    evaluation, own = context.evaluation, context.evaluation.losses.to_numpy()
    savings = (evaluation.scores.baseline_losses[name] - own for name in table.index)
    is_clear = [evaluation.is_beyond_chance(each, CHANCE) for each in savings]
    cheaper = table[(table["saving"] < 0) & np.array(is_clear)]
    if len(cheaper):
        price = "" if context.strategy.rule == Bayes() else " That may be the price of the rule."
        detail = f"{cheaper['name'].iloc[0]}: that cost less on these cases.{price}"
        return Check(False, "A simpler rule is cheaper", detail)
    if constant["saving"] > 2 * constant["saving_se"]:
        return Check(True, "The saving is clear", "It is too large to be chance.")
    return Check(False, "No clear saving", "A rule that ignores every column may do as well.")


def _keeps_promise(context: ReportContext) -> Check:
    evaluation = context.evaluation
    gap = evaluation.cost - evaluation.promised
    gaps = evaluation.losses.to_numpy() - evaluation.expected_losses.to_numpy()
    promised, cost = (figure(x, evaluation.se) for x in (evaluation.promised, evaluation.cost))
    detail = f"The model expected {promised} per case; it came to {cost}."
    matters = abs(gap) > COST_SHARE_THAT_MATTERS * abs(evaluation.cost)
    if matters and evaluation.is_beyond_chance(gaps, CHANCE, evaluation.forecast_error):
        return Check(False, f"Costs are {'higher' if gap > 0 else 'lower'} than forecast", detail)
    return Check(True, "Costs are as forecast", detail)


def _probabilities_hold(context: ReportContext) -> Check:
    """Sums of outcome less probability, over smooth and overlapping bands of each probability.

    Unlike bins, bands are not upset by the small shifts that leaving a row out brings.
    """
    evaluation: Any = context.evaluation
    used = evaluation.losses.notna().to_numpy()
    weights = evaluation.weights * used / evaluation.weights[used].sum()
    probabilities, chances, misses = evaluation.probabilities.to_numpy(), [], []
    classes = probabilities.shape[1]
    for position in range(classes == 2, classes):
        predicted = probabilities[:, position]
        log_odds = np.clip(logit(predicted), KNOTS[0], KNOTS[-1])
        bands = np.maximum(1 - abs(log_odds[:, None] - KNOTS), 0)
        terms = bands * (weights * ((evaluation.cases.y == position) - predicted))[:, None]
        occurs = np.broadcast_to(np.eye(classes)[position], probabilities.shape)
        covariance = bands.T @ (bands * evaluation.variances_by_chance(occurs)[:, None])
        # One more case's variance keeps a single unlikely outcome from failing the test.
        covariance += np.eye(len(KNOTS)) * (weights / evaluation.rows.counts).max() ** 2
        if evaluation.groups is not None:
            by_group = pd.DataFrame(terms).groupby(evaluation.groups).sum().to_numpy()
            if np.trace(clustered := by_group.T @ by_group) > np.trace(covariance):
                covariance = clustered + np.diag(np.maximum(np.diag(covariance - clustered), 0))
        chances.append(_chance(terms.sum(axis=0), covariance))
        misses.append(abs(terms.sum(axis=0)).sum())
    miss = sum(misses) / min(len(misses), 2)  # what one class is given too much of, another lacks
    detail = f"They differ from observed rates by {100 * miss:.1f} points on average"
    if min(chances) * len(chances) < CHANCE and miss > POINTS_THAT_MATTER:
        return Check(False, "Its probabilities are off", f"{detail}.")
    within = ", as chance allows" if miss > POINTS_THAT_MATTER else ""
    return Check(True, "Its probabilities hold", f"{detail}{within}.")


def _chance(sums: Array, covariance: Array) -> float:
    """Of squared z-scores this large, by Satterthwaite's approximation. Empty bands are skipped."""
    used, errors = sums != 0, np.sqrt(np.diag(covariance))
    correlation = (covariance / np.outer(errors, errors))[np.ix_(used, used)]
    scale = (correlation**2).sum() / max(used.sum(), 1)
    return float(chdtrc(used.sum() / scale, ((sums / errors) ** 2).sum() / scale)) if scale else 1.0


def _ranges_hold(context: ReportContext) -> Check:
    evaluation = cast(NumericEvaluation, context.evaluation)
    coverage, error = evaluation.mean_and_error(evaluation.ranks_within(0.05, 0.95))
    detail = f"Its 90% ranges held {share(coverage)} of outcomes."
    by_chance = math.sqrt(0.9 * 0.1 / evaluation.effective_cases)
    error = by_chance if evaluation.groups is None else max(error, by_chance)
    allowed = reach(error, 0, evaluation.independent_units - 1, CHANCE)
    if abs(coverage - 0.9) > max(allowed, POINTS_THAT_MATTER):
        return Check(False, f"Its ranges are too {'wide' if coverage > 0.9 else 'narrow'}", detail)
    return Check(True, "Its ranges hold", detail)


def _converged(context: ReportContext) -> Check:
    diagnostics = context.fit.diagnostics
    if diagnostics.is_vouched_for:
        return Check(True, "The computation is sound", "The sampler passed its checks.")
    if diagnostics.ok:
        return Check(False, "The computation cannot be checked", "The draws may be approximate.")
    return Check(False, "The computation did not settle", "Do not rely on these figures.")
