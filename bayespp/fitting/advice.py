"""Noticing that the family which was assumed plainly does not suit the target."""

import numpy as np

from bayespp.fitting.result import Fit
from bayespp.models.regression.targets import has_spike_at_zero, suitable_family

MOST_ROWS, DRAWS = 500, 100
MOST_BELOW_ZERO = 0.05  # of the predictive's mass
FEWEST_EXPECTED = 5  # negative values; with fewer, there may be none by chance


def family_advice(fit: Fit) -> list[str]:
    rows, recipe = fit.labelled_rows(), fit.provenance.recipe
    y, name = rows.response.value, rows.target.name
    if recipe.family or fit.family not in ("normal", "student") or y.min() < 0 or not np.ptp(y):
        return []
    if has_spike_at_zero(y):
        found = f"is exactly 0 in {np.average(y == 0, weights=rows.counts):.0%} of the cases"
    else:
        some = rows.take(np.arange(0, len(rows), -(-len(rows) // MOST_ROWS)))
        lowest = 0 if (y % 1).any() else -0.5  # what rounds to zero is no miss
        below = fit.thinned(DRAWS).predictive(some.table).cdf(lowest)
        share = np.average(below, weights=some.counts)
        if not share > max(MOST_BELOW_ZERO, FEWEST_EXPECTED / rows.counts.sum()):
            return []
        found = f"is never negative, yet {share:.0%} of the predicted outcomes are"
    remedy = f"Give family={suitable_family(y)!r}"
    return [f"{name!r} {found}, so the {fit.family} family does not suit it. {remedy}."]
