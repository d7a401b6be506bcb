"""The sections after the first screen, in order."""

from bayespp.report import model, performance, policy
from bayespp.report.context import Subject
from bayespp.report.panels import Block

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


def sections(subject: Subject) -> dict[str, list[Block]]:
    """Those that have something to say about this subject."""
    return {title: blocks for title, make in SECTIONS.items() if (blocks := list(make(subject)))}
