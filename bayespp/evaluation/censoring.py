"""Whether the follow-up is long enough to score a loss, and what to say of it."""

import math
from typing import Any

import numpy as np

from bayespp.errors import DataError
from bayespp.evaluation.base import Evaluation
from bayespp.evaluation.baselines import PERFECT, POLICY, Scores
from bayespp.evaluation.horizon import by
from bayespp.evaluation.outcomes import OfOutcomes, Outcomes
from bayespp.models.rows import LabelledRows
from bayespp.support import Array
from bayespp.support.formatting import share

MOST_UNSETTLED = 0.2  # of the cases
MOST_DOUBT = 1 / 3  # of the size of the loss
LEAST_UNSETTLED = 0.002  # that is worth a remark
ROWS_TRIED = 2000


class FollowUpError(DataError):
    """The loss depends too much on outcomes beyond the follow-up to be measured.

    `evaluation` has what could be: the actions, the calibration and the survival curves.
    """

    evaluation: Any = None


def measured[E: Evaluation](evaluation: E) -> E:
    if evaluation.refusal:
        error = FollowUpError(evaluation.refusal)
        error.evaluation = evaluation
        raise error
    return evaluation


def verdict(
    rows: LabelledRows, outcomes: Outcomes, scores: Scores, losses: OfOutcomes
) -> tuple[str, list[str]]:
    """The refusal, if there is one, and the remarks. `losses` are those of the scored actions."""
    censored = ~rows.response.seen
    said = [
        f"{share(np.average(censored, weights=rows.counts))} of the cases are censored. Given the "
        "model's columns, censoring is taken to say nothing of the outcome."
    ]
    if not (counts := rows.counts * ~np.isnan(scores.losses)).any():
        return "", said
    unsettled = _mean(outcomes.unsettled(losses, scores.action_shares.shape[1] or 1), counts)
    # A policy may act on every row, and then only the baselines' losses are in doubt.
    doubt = max(
        _mean(abs(scores.doubts[name]), counts) for name in {POLICY, PERFECT} & {*scores.doubts}
    )
    if _is_too_much(unsettled, doubt, _mean(abs(scores.expected_losses), counts)):
        last = _reach(outcomes)
        return (
            f"The cost cannot be measured on these rows: it depends on values of "
            f"{rows.target.name!r} that censoring hides, and would rest on the model's guess at "
            f"them. A loss that is settled by {last} can be scored, such as one in `outcome <= "
            f"{last}` or `min(outcome, {last})`. This one needs some rows of every kind to be "
            "censored much later, as by longer follow-up or ample stock."
        ), said
    if unsettled > LEAST_UNSETTLED:
        said.append(
            f"In {share(unsettled)} of cases the outcome lies where too few rows were followed. "
            "That part of the cost is counted from the model, and the error allows for it."
        )
    return "", said


def require_followed(rows: LabelledRows, outcomes: Outcomes, horizon: float) -> None:
    occurred, doubts = outcomes.estimate(by(horizon))
    each = outcomes.unsettled(by(horizon)), abs(doubts), occurred
    unsettled, doubt, size = (_mean(values, rows.counts) for values in each)
    # Past the last row, what is called observed would be the model's own forecast.
    is_past = horizon > outcomes.values.max() and unsettled > LEAST_UNSETTLED
    if is_past or _is_too_much(unsettled, doubt, size):
        raise FollowUpError(
            f"Too few rows were followed as far as {horizon:g}. Take a horizon up to "
            f"{_reach(outcomes)}."
        )


def _is_too_much(unsettled: float, doubt: float, size: float) -> bool:
    return unsettled > MOST_UNSETTLED or doubt > MOST_DOUBT * abs(size)


def _mean(values: Array, counts: Array) -> float:
    return float(np.average(np.nan_to_num(values), weights=counts))


def _reach(outcomes: Outcomes) -> str:
    """A round value up to which nearly every kind of row was followed."""
    follow_up = outcomes.follow_up
    assert follow_up
    rows = slice(None, None, -(-len(outcomes.values) // ROWS_TRIED))
    tried = np.quantile(follow_up.times, np.linspace(0, 0.99, 100), method="lower")
    unseen = follow_up.weights(np.tile(tried, (len(follow_up.times[rows]), 1)), rows)[1]
    last = tried[unseen.mean(axis=0) <= 0.05].max(initial=tried[0])
    unit = 10.0 ** (math.floor(math.log10(abs(last) or 1)) - 1)
    return f"{math.floor(last / unit + 1e-9) * unit:.12g}"
