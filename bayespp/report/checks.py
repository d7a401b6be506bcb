"""Whether the policy can be trusted: a few tests, each with its verdict in plain words."""

import math
from typing import NamedTuple, cast

from scipy.special import chdtrc

from bayespp.decision.rules import Bayes
from bayespp.evaluation import CONSTANT, PERFECT, NumericEvaluation
from bayespp.report.context import ReportContext
from bayespp.support.formatting import count, figure, share

FEW_CASES = 100
# A miss is reported only if it is both beyond chance (about 1 in 100) and large enough to matter.
CHANCE, STANDARD_ERRORS = 0.01, 2.6
POINTS_THAT_MATTER, COST_SHARE_THAT_MATTERS = 0.02, 0.05


class Check(NamedTuple):
    passed: bool
    title: str
    detail: str


def checks(context: ReportContext) -> list[Check]:
    calibrated = _probabilities_hold if context.fit.classes else _ranges_hold
    found = [test(context) for test in (_beats_baselines, _keeps_promise, calibrated, _converged)]
    if context.cases < FEW_CASES:
        detail = f"It was tested on only {count(context.cases)}, so these checks can miss a lot."
        found.append(Check(False, "Few cases", detail))
    if undecided := context.evaluation.undecided:
        detail = f"No cost could be computed for {count(undecided)}; they are not counted."
        found.append(Check(False, "Some cases get no action", detail))
    return found


def _beats_baselines(context: ReportContext) -> Check:
    table = context.baselines.drop(PERFECT)
    constant = table.loc[CONSTANT]
    cheaper = table[table["saving"] < -2 * table["saving_se"]]
    if len(cheaper):
        price = "" if context.strategy.rule == Bayes() else " That may be the price of the rule."
        detail = f"{cheaper['name'].iloc[0]}: that cost less on these cases.{price}"
        return Check(False, "A simpler rule is cheaper", detail)
    if constant["saving"] > 2 * constant["saving_se"]:
        return Check(True, "The saving is clear", "It is too large to be chance.")
    return Check(False, "No clear saving", "One action for all cases may do as well.")


def _keeps_promise(context: ReportContext) -> Check:
    evaluation = context.evaluation
    gap, error = evaluation.mean_and_error(
        evaluation.losses.to_numpy() - evaluation.expected_losses.to_numpy()
    )
    error = max(error, evaluation.forecast_error)
    promised, cost = (figure(x, evaluation.se) for x in (evaluation.promised, evaluation.cost))
    detail = f"The model expected {promised} per case; it came to {cost}."
    if abs(gap) > max(STANDARD_ERRORS * error, COST_SHARE_THAT_MATTERS * abs(evaluation.cost)):
        return Check(False, f"Costs are {'higher' if gap > 0 else 'lower'} than forecast", detail)
    return Check(True, "Costs are as forecast", detail)


def _probabilities_hold(context: ReportContext) -> Check:
    """The Hosmer-Lemeshow test of each class, with a degree of freedom per bin: rows are unseen."""
    bins = context.evaluation.calibration().dropna(subset="predicted")
    gaps, rows = bins["observed"] - bins["predicted"], bins["rows"]
    # Adding 1 to the variance keeps one unlikely outcome from failing the test by itself.
    terms = (rows * gaps) ** 2 / (rows * bins["predicted"] * (1 - bins["predicted"]) + 1)
    tests = terms.groupby(bins["class"], sort=False).agg(["size", "sum"])
    chance = chdtrc(tests["size"], tests["sum"]).min() * len(tests)
    miss = (gaps.abs() * rows).sum() / context.evaluation.rows.counts.sum()
    miss /= min(len(tests), 2)  # what one class is given too much of, another lacks
    detail = f"They differ from observed rates by {100 * miss:.1f} points on average"
    if chance < CHANCE and miss > POINTS_THAT_MATTER:
        return Check(False, "Its probabilities are off", f"{detail}.")
    within = ", as chance allows" if miss > POINTS_THAT_MATTER else ""
    return Check(True, "Its probabilities hold", f"{detail}{within}.")


def _ranges_hold(context: ReportContext) -> Check:
    coverage = cast(NumericEvaluation, context.evaluation).coverage
    detail = f"Its 90% ranges held {share(coverage)} of outcomes."
    allowed = max(STANDARD_ERRORS * math.sqrt(0.9 * 0.1 / context.cases), POINTS_THAT_MATTER)
    if abs(coverage - 0.9) > allowed:
        return Check(False, f"Its ranges are too {'wide' if coverage > 0.9 else 'narrow'}", detail)
    return Check(True, "Its ranges hold", detail)


def _converged(context: ReportContext) -> Check:
    if context.fit.diagnostics.ok:
        return Check(True, "The computation is sound", "The sampler passed its checks.")
    return Check(False, "The computation did not settle", "Do not rely on these figures.")
