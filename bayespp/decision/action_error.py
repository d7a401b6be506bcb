"""How far a searched action would move under another seed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy.special import ndtr

from bayespp.decision.actions import TIE
from bayespp.decision.tails import misses_tails
from bayespp.predictive import average, batch_totals
from bayespp.support import Array

type NodeLosses = Callable[[Array], Array]  # an action per row to the loss at each node

RESAMPLES = 256
FARTHEST = 4  # standard errors, behind which an action wins no resample
AGREEMENT = 1.7  # the factor by which the noise of resampling alone can move an error
NEARBY = np.outer([-1, 1], [0.9, 1.6, 2.4, 3.4]).ravel()  # in errors


@dataclass
class RiskCurve:
    """The risk as a function of the action. It remembers what each batch of draws added to it."""

    losses: NodeLosses
    weights: Array
    actions: list[Array] = field(default_factory=list)
    totals: list[Array] = field(default_factory=list)

    def __call__(self, action: Array) -> Array:
        self.actions.append(action)
        self.totals.append(batch_totals(self.losses(action), self.weights))
        return self.totals[-1].sum(axis=1)

    def resampled_error(self, action: Array, at_action: Array, resamples: int = RESAMPLES) -> Array:
        """How far from `action` the best one tried so far lies, over resamples of the batches.

        It assumes no smoothness, so it holds for jumps, bounds, and dips that nearly tie.
        `at_action` has the losses of `action`.
        """
        own = batch_totals(at_action, self.weights)
        if (batches := own.shape[1]) == 1:
            return np.zeros(len(action))
        excess = np.stack(self.totals, axis=1) - (own - TIE * abs(own))[:, None]
        moves = np.square(np.stack(self.actions, axis=1) - action[:, None])
        mean = excess.sum(axis=2)
        could_win = mean * abs(mean) < FARTHEST**2 * (np.vecdot(excess, excess) - mean**2 / batches)
        errors, counts = np.zeros(len(action)), _resamples(batches)[:resamples]
        for row in np.flatnonzero(could_win.any(axis=1)):
            risks = counts @ excess[row, could_win[row]].T
            best = risks.argmin(axis=1)
            errors[row] = moves[row, could_win[row]][best] @ (risks[np.arange(resamples), best] < 0)
        return np.sqrt(errors / resamples)


def error_on_line(
    curve: RiskCurve, action: Array, outcomes: Array, bounds: tuple[float, float] | None
) -> Array:
    """Infinite where the draws cannot tell."""
    weights, (low, high) = curve.weights, bounds or (-np.inf, np.inf)
    step = 0.25 * average(abs(outcomes - average(outcomes, weights)[:, None]), weights)
    error, tried, losses = error_by_steps(
        curve, action, np.minimum(step, (high - low) / 2), (low, high)
    )
    return np.where(misses_tails(tried, losses, outcomes, weights), np.inf, error)


def error_by_steps(
    curve: RiskCurve, action: Array, step: Array | float, bounds: tuple[float, float]
) -> tuple[Array, Array, list[Array]]:
    """Also the three actions, a step apart, that it tried, and their losses."""
    weights, (low, high) = curve.weights, bounds
    middle = np.clip(action, low + step, high - step)
    tried = np.clip([middle - step, middle, middle + step], low, high)
    below, at, above = losses = [curve.losses(each) for each in tried]
    # The error of the risk's slope over its curvature, by differences that step over kinks.
    _, slope_error = _average_and_error(above - below, weights)
    if_smooth = step * slope_error / (2 * abs(average(above - 2 * at + below, weights)))
    # The search tried few actions at the distance that matters, so some more are tried there.
    own = at if (middle == action).all() else curve.losses(action)
    rough = curve.resampled_error(action, own, RESAMPLES // 4)
    for offset in NEARBY:
        curve(np.clip(action + offset * rough, low, high))
    return _confirmed(if_smooth, curve.resampled_error(action, own)), tried, losses


def error_in_set(curve: RiskCurve, action: Array, rival: Array, outcomes: Array) -> Array:
    """The same, once the curve has tried every allowed action."""
    allowed, weights = np.unique([each[:1] for each in curve.actions]), curve.weights
    resampled = curve.resampled_error(action, curve.losses(action))
    error = error_of_choice(curve.losses, weights, action, rival, resampled)
    if len(allowed) < 3:
        return error
    tried = allowed[allowed.searchsorted(action).clip(1, len(allowed) - 2) + np.c_[-1:2]]
    losses = [curve.losses(each) for each in tried]
    return np.where(misses_tails(tried, losses, outcomes, weights), np.inf, error)


def error_of_choice(
    losses: NodeLosses, weights: Array, action: Array, rival: Array, resampled: Array
) -> Array:
    """From the chance of swapping with the rival, unless `resampled` shows more in the running."""
    margin, error = _average_and_error(losses(rival) - losses(action), weights)
    return error_of_swap(margin, error, abs(rival - action), resampled)


def error_of_swap(margin: Array, error: Array, gap: Array, resampled: Array) -> Array:
    """The same, from the rival's extra risk, that figure's error, and the rival's distance."""
    swap = ndtr(np.where(error > 0, -margin / error, -np.inf))
    of_two = gap * np.sqrt(swap * (1 - swap))
    return np.where(resampled > np.maximum(AGREEMENT * of_two, gap / 4), resampled, of_two)


def _average_and_error(values: Array, weights: Array) -> tuple[Array, Array]:
    mean = average(values, weights)
    shares = batch_totals(values - mean[:, None], weights)
    batches = shares.shape[1]
    return mean, np.linalg.norm(shares, axis=1) * np.sqrt(batches / max(batches - 1, 1))


def _confirmed(formula: Array, resampled: Array) -> Array:
    """A formula is the more precise where it holds."""
    agree = (formula < AGREEMENT * resampled) & (resampled < AGREEMENT * formula)
    return np.where(agree, formula, resampled)


@cache
def _resamples(batches: int) -> Array:
    """How often each batch is taken, (resamples, batches). The same for every row."""
    rng = np.random.default_rng(0)
    return rng.multinomial(batches, np.full(batches, 1 / batches), RESAMPLES).astype(float)
