"""The sections after the first screen, in order, and what makes each one's panels."""

from collections.abc import Callable, Iterator
from typing import Any

from bayespp.report import censoring, classes, model, performance, policy
from bayespp.report.context import ReportContext
from bayespp.report.panels import Panel

type Sections = dict[str, list[Callable[[Any], Iterator[Panel]]]]

_OF_MODEL: Sections = {
    "What drives the predictions": [model.effects],
    "Model and data": [model.model],
    "Parameters": [model.parameters],
    "Sampling": [model.sampling],
}
_FOR_CLASSES: Sections = {
    "How it decides": [policy.actions, classes.costs_and_actions],
    "The rule": [policy.rule, classes.risk_curve],
    "Cost in detail": [performance.costs, classes.by_class],
    "If the costs are wrong": [classes.sensitivity],
    "Predictive checks": [performance.calibration, classes.class_rates],
}
_FOR_NUMBERS: Sections = {
    "How it decides": [policy.actions, policy.loss_in_words],
    "The rule": [policy.rule],
    "Cost in detail": [performance.costs],
    "Censoring": [censoring.survival, censoring.at_horizon],
    "Predictive checks": [performance.calibration, performance.ranks],
}


def sections(context: ReportContext) -> dict[str, list[Panel]]:
    """Those that have something to say."""
    makers = (_FOR_CLASSES if context.fit.classes else _FOR_NUMBERS) | _OF_MODEL
    made = {
        title: [panel for make in own for panel in make(context)] for title, own in makers.items()
    }
    return {title: panels for title, panels in made.items() if panels}
