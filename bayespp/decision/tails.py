"""When the draws miss the tails that decide an action."""

import numpy as np

from bayespp.decision.actions import TIE
from bayespp.predictive import effective_draws
from bayespp.support import Array

# The effective draws that an average needs, and those if its terms' tail falls about as slowly as
# one that has no mean.
FEWEST_DRAWS, FEWEST_IF_HEAVY = 30, 150
HEAVY = 0.95  # Hill's estimate of the Pareto shape


def rests_on_few_draws(terms: Array, weights: Array | None) -> Array:
    """Whether so few draws carry the average of `terms` that those not drawn would change it."""
    available = terms.shape[1] if weights is None else effective_draws(weights)
    terms = terms if weights is None else terms * weights
    carrying = effective_draws(terms)
    few = carrying < np.minimum(FEWEST_IF_HEAVY, available / 20)
    if few.any():
        # A sample that happens to lack its largest terms looks steadiest, but its tail still shows.
        largest = np.log(np.sort(terms[few])[:, -terms.shape[1] // 20 :])
        is_light = largest.mean(axis=1) - largest[:, 0] < HEAVY
        few[few] = ~is_light | (carrying[few] < FEWEST_DRAWS)
    return few


def misses_tails(actions: Array, losses: list[Array], outcomes: Array, weights: Array) -> Array:
    """Whether a steep loss's slope or curvature, at three actions, rests on a few far outcomes."""
    share = ((actions[1] - actions[0]) / (actions[2] - actions[0]))[:, None]
    bends = abs((1 - share) * losses[0] + share * losses[2] - losses[1])
    bends[bends < TIE * (abs(losses[0]) + abs(losses[2]))] = 0
    sharpest = outcomes[np.arange(len(outcomes)), bends.argmax(axis=1)]
    is_extreme = (sharpest == outcomes.min(axis=1)) | (sharpest == outcomes.max(axis=1))
    # A kink or a jump bends the loss of a few outcomes about equally, and of the others not at all.
    grows = effective_draws(bends) < np.maximum(np.count_nonzero(bends, axis=1) / 3, 4)
    slopes = abs(losses[2] - losses[0])
    few = rests_on_few_draws(bends, weights) | rests_on_few_draws(slopes, weights)
    return is_extreme & grows & few
