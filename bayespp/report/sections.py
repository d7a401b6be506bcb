"""The sections after the first screen, in order."""

from bayespp.report import model, performance, policy
from bayespp.report.context import ReportContext
from bayespp.report.panels import Panel

SECTIONS = {
    "How it decides": policy.decisions,
    "The rule": policy.rule,
    "Cost in detail": performance.costs,
    "If the costs are wrong": performance.sensitivity,
    "Predictive checks": performance.predictions,
    "What drives the predictions": model.effects,
    "Model and data": model.model,
    "Parameters": model.parameters,
    "Sampling": model.sampling,
}


def sections(context: ReportContext) -> dict[str, list[Panel]]:
    """Those that have something to say about this subject."""
    return {title: panels for title, make in SECTIONS.items() if (panels := list(make(context)))}
