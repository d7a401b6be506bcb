"""The panels on a censored target: its survival curves, and its risks at the loss's horizon."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from bayespp import plots
from bayespp.evaluation import FollowUpError, NumericEvaluation
from bayespp.report.context import ReportContext
from bayespp.report.panels import Facts, Panel, Picture
from bayespp.report.performance import ERRORS
from bayespp.support.formatting import FEWEST_ROWS, count, share


def survival(context: ReportContext[NumericEvaluation]) -> Iterator[Panel]:
    evaluation = context.evaluation
    if not (follow_up := evaluation.outcomes.follow_up):
        return
    if len(evaluation.survival()):
        note = (
            f"Lines should pass through the points. {ERRORS} Points are at round values, with at "
            f"least {FEWEST_ROWS} outcomes between them."
        )
        yield Picture.of(
            "Predicted and observed survival", note, partial(plots.survival, evaluation)
        )
    censored, bands = follow_up.censored, len(follow_up.curves)
    by_columns = f"Differs with the columns, so it is estimated in {bands} bands"
    facts = {
        "Censored rows": f"{count(censored.sum())} of {count(len(censored))} "
        f"({share(censored.mean())})",
        "Assumed": "Among cases with the same columns, those censored at some value would have "
        "gone on like those that were followed past it. The data cannot test this.",
        "Chance of censoring": by_columns if bands > 1 else "Shows no link to the columns",
        "A censored case's cost": "Is taken from the model, and corrected by the like cases that "
        "were followed further",
    }
    yield Facts("What was censored", facts)


def at_horizon(context: ReportContext[NumericEvaluation]) -> Iterator[Panel]:
    evaluation = context.evaluation
    if not evaluation.outcomes.follow_up or (horizon := evaluation.horizon) is None:
        return
    with suppress(FollowUpError):
        note = f"Observed shares allow for censoring. {ERRORS}"
        draw = partial(plots.calibration, evaluation, horizon=horizon)
        yield Picture.of("Calibration at the horizon", note, draw)
        note = "The gain from acting when the risk passes a threshold, in events caught per case."
        yield Picture.of("Decision curve", note, partial(plots.decision_curve, evaluation))
