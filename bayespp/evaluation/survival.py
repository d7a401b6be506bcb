"""Predicted survival beside Kaplan-Meier's, at round times that give no row's own away."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd

from bayespp.evaluation.horizon import by
from bayespp.evaluation.outcomes import Outcomes
from bayespp.models.dependence.kaplan_meier import kaplan_meier
from bayespp.support import Array
from bayespp.support.formatting import FEWEST_ROWS

MOST_TIMES = 30
LEAST_AT_RISK = 0.03  # of the cases; the curve is mostly noise after that
COLUMNS = ["time", "predicted", "observed", "se", "at_risk"]


def survival_table(outcomes: Outcomes, among: Array) -> pd.DataFrame:
    """The prediction is for the rows still at risk in each step (Ederer's second method).

    Censoring that depends on the columns then bends both curves alike.
    """
    follow_up = outcomes.follow_up
    assert follow_up
    times, counts = follow_up.times[among], follow_up.counts[among]
    ended = ~follow_up.censored[among]
    curve, fewest = kaplan_meier(times, ended, counts), LEAST_AT_RISK * counts.sum()
    last = curve.times[curve.at_risk >= max(fewest, FEWEST_ROWS)].max(initial=times.min())
    grid = _round_times(times.min(), last, not (times % 1).any())
    before, predicted, shown, table = np.ones(len(times)), 1.0, 0.0, []
    for start, end in pairwise(grid):
        after = 1 - outcomes.predicted(by(end))[among].clip(max=1)
        exposed = counts * np.where(ended, times > start, (times - start) / (end - start)).clip(
            0, 1
        )
        predicted *= exposed @ (after / np.maximum(before, 1e-12)) / max(exposed.sum(), 1e-300)
        before, events = after, counts @ (ended & (times <= end))
        if events - shown >= FEWEST_ROWS and (at_risk := counts @ (times >= end)) >= FEWEST_ROWS:
            table.append((end, predicted, curve.survival(end), curve.error(end), at_risk))
            shown = events
    return pd.DataFrame(table, columns=COLUMNS, dtype=float)


def _round_times(first: float, last: float, are_whole: bool) -> Array:
    """Evenly spaced, from before `first` to at most `last`."""
    least = max((last - first) / MOST_TIMES, are_whole, 1e-12)
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * each for each in (1, 2, 5, 10) if unit * each >= least)
    return step * np.arange(math.ceil(first / step) - 1, math.floor(last / step) + 1)
