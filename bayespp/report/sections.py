"""The sections after the first screen, in order."""

from bayespp.report import fitting, performance, policy
from bayespp.report.blocks import Block
from bayespp.report.subject import Subject

SECTIONS = {
    "How it decides": policy.decisions,
    "The rule": policy.rule,
    "Cost in detail": performance.costs,
    "If the costs are wrong": performance.sensitivity,
    "Predictive checks": performance.predictions,
    "What drives the predictions": fitting.effects,
    "Model and data": fitting.model,
    "Parameters": fitting.parameters,
    "Sampling": fitting.sampling,
}


def sections(subject: Subject) -> dict[str, list[Block]]:
    """Those that have something to say about this subject."""
    return {title: blocks for title, make in SECTIONS.items() if (blocks := list(make(subject)))}
