"""The sections on what the policy does: its costs, its regions and its rule."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from bayespp import plots
from bayespp.decision.losses import Absolute, CostMatrix, Linear, Loss, Squared, ZeroOne
from bayespp.decision.rules import Bayes, Minimax
from bayespp.evaluation import ClassEvaluation
from bayespp.report.context import ReportContext
from bayespp.report.panels import Facts, Grid, Panel, Picture
from bayespp.report.summary import aim
from bayespp.support.formatting import count, figure, rates

MOST_CLASSES_ACROSS = 12
BY_CLASS = ("class_risks", "class_risk_errors")  # "Cost in detail" has these, cross-fitted


def decisions(context: ReportContext) -> Iterator[Panel]:
    evaluation, loss, columns = context.evaluation, context.strategy.loss, context.influential
    others = " Other columns are held at typical values."
    if not isinstance(evaluation, ClassEvaluation):
        if columns:
            note = "The action, and the range in which 90% of outcomes are expected."
            draw = partial(plots.curve, context, columns[0], at=context.typical_costs)
            yield Picture.of(
                f"The action by {columns[0]}", note + others * (len(columns) > 1), draw
            )
        yield Facts("What mistakes cost", _loss_in_words(loss))
        return

    labels = evaluation.strategy.labels
    if columns:
        # The evaluation's strategy knows any class priors that were estimated from its rows.
        settled, shown = replace(context, strategy=evaluation.strategy), context.mapped
        note = "Each colour is an action." + others * (len(columns) > 2)
        note += " Limits on the batch are not applied." * context.strategy.rule.is_about_batch
        draw = partial(plots.regions, settled, *shown, at=context.typical_costs)
        yield Picture.of(f"The action by {' and '.join(shown)}", note, draw)
    if len(labels.classes) > MOST_CLASSES_ACROSS:
        yield Facts("What mistakes cost", _loss_in_words(loss))
        return
    wide = len(labels.classes) > 4
    if isinstance(loss, CostMatrix):
        rows = []
        for action, costs in loss.costs.items():
            by_position = {labels.class_(label): cost for label, cost in costs.items()}
            rows.append([action, *(by_position[at] for at in range(len(labels.classes)))])
        note = f"The stated cost of each action, by the true {context.target}."
        yield Grid("What each action costs", ["Action", *labels.classes], rows, note, wide)
    else:
        yield Facts("What mistakes cost", _loss_in_words(loss))
    rows = [[action, *map(count, row)] for action, row in evaluation.confusion.iterrows()]
    note = f"The number of evaluated cases, by the true {context.target}."
    yield Grid("Who gets each action", ["Action", *labels.classes], rows, note, wide)


def rule(context: ReportContext) -> Iterator[Panel]:
    evaluation, rule = context.evaluation, context.strategy.rule
    facts = {}
    if isinstance(evaluation, ClassEvaluation):
        strategy = evaluation.strategy
        facts = {
            name.replace("_", " ").capitalize(): _finding(value)
            for name, value in strategy.lottery.findings.items()
            if name not in BY_CLASS
        }
        if strategy.rate_draws is not None:
            for label, (mean, low, high) in strategy.rate_intervals().iterrows():
                facts[f"Estimated rate of {label}"] = f"{mean:.1%} (90%: {low:.1%} to {high:.1%})"
    if facts or rule != Bayes():
        note = "This assumes that each class's cases look as they did in training." * bool(facts)
        facts = {"Aim": aim(context.strategy), "Rule": repr(rule), **facts}
        yield Facts("What the rule settled on", facts, note)
    if isinstance(rule, Minimax):
        note = "The ordinary rule is the cheapest at the evaluated rates, but not if they change."
        if len(context.fit.classes or ()) == 2:
            note += " The curve is the least that any rule could cost if the rate were known."
        yield Picture.of("If the class rates change", note, partial(plots.risk_curve, evaluation))


def _finding(value: Any) -> str:
    if isinstance(value, Mapping):
        return rates(value)
    return figure(value) if isinstance(value, float) else str(value)


def _loss_in_words(loss: Loss) -> dict[str, str]:
    match loss:
        case Squared():
            words = {"A miss costs": "Its size, squared"}
        case Absolute():
            words = {"A miss costs": "Its size"}
        case Linear(under=under, over=over):
            words = {"Each unit too low": str(under), "Each unit too high": str(over)}
        case ZeroOne(reject=reject):
            words = {"A wrong class": "1"} | ({} if reject is None else {"Rejecting": str(reject)})
        case CostMatrix():
            return {"Loss": "A cost matrix that is too large to show"}
        case _:
            words = {}
    return words | {"Loss": repr(loss)}
