"""The panels on what the policy does: its actions, its loss and its rule."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from bayespp import plots
from bayespp.decision.rules import BatchRule, Bayes
from bayespp.decision.strategies import AtEstimatedRates, FiniteStrategy
from bayespp.report.context import ReportContext
from bayespp.report.panels import Facts, Panel, Picture
from bayespp.support.formatting import figure, rates

BY_CLASS = ("class_risks", "class_risk_errors")  # "Cost in detail" has these, cross-fitted
OTHERS = " Other columns are held at typical values."


def actions(context: ReportContext) -> Iterator[Panel]:
    if not (columns := context.influential):
        return
    settled = replace(context, strategy=context.evaluation.strategy)
    shown, note = columns[:1], "The action, and the range in which 90% of outcomes are expected."
    if isinstance(context.strategy, FiniteStrategy):
        shown, note = context.mapped, "Each colour is an action."
    note += OTHERS if len(columns) > len(shown) else ""
    if isinstance(context.strategy.rule, BatchRule):
        note += " Limits on the batch are not applied."
    draw = partial(plots.regions, settled, *shown, at=context.typical_costs)
    yield Picture.of(f"The action by {' and '.join(shown)}", note, draw)


def loss_in_words(context: ReportContext) -> Iterator[Panel]:
    yield Facts("What mistakes cost", context.strategy.loss.in_words())


def rule(context: ReportContext) -> Iterator[Panel]:
    strategy = context.evaluation.strategy
    facts = {
        name.replace("_", " ").capitalize(): _finding(value)
        for name, value in strategy.findings.items()
        if name not in BY_CLASS
    }
    if isinstance(strategy, AtEstimatedRates):
        for label, (mean, low, high) in strategy.rate_intervals().iterrows():
            facts[f"Estimated rate of {label}"] = f"{mean:.1%} (90%: {low:.1%} to {high:.1%})"
    if facts or strategy.rule != Bayes():
        note = "This assumes that each class's cases look as they did in training." if facts else ""
        facts = {"Aim": strategy.aim(), "Rule": repr(strategy.rule), **facts}
        yield Facts("What the rule settled on", facts, note)


def _finding(value: Any) -> str:
    if isinstance(value, Mapping):
        return rates(value)
    return figure(value) if isinstance(value, float) else str(value)
