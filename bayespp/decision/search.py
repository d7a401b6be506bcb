"""The best numeric action where no closed form exists: a search, with risks by quadrature."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayespp.decision.actions import NO_ACTION, least
from bayespp.predictive import average, average_and_error
from bayespp.support import Array

type Risk = Callable[[Array], Array]  # an action per row to its risk
type NodeLosses = Callable[[Array], Array]  # an action per row to the loss at each node

GRID = 33
WIDENINGS = 12
GOLDEN_STEPS = 26


class Solution(NamedTuple):
    """One value per row; NaN where there is no action."""

    action: Array
    expected_loss: Array
    action_mcse: Array


def minimise(risk: Risk, outcomes: Array, bounds: tuple[float, float] | None = None) -> Array:
    """Scan a grid over the outcomes, so that several dips cannot mislead, then refine the best.

    The result is NaN where the risk keeps falling however far the action goes.
    """
    grid = np.quantile(outcomes, np.linspace(0, 1, GRID), axis=1).T
    if bounds is None:
        width = np.ptp(grid, axis=1, keepdims=True)
        far = np.where(width > 0, width, 1) * 4.0 ** np.arange(-2, WIDENINGS - 2)
        grid = np.hstack([grid[:, :1] - far, grid, grid[:, -1:] + far])
    else:
        even = np.linspace(*bounds, GRID)
        grid = np.hstack([np.clip(grid, *bounds), np.tile(even, (len(grid), 1))])

    def finite_risk(action: Array) -> Array:
        return np.nan_to_num(risk(action), nan=np.inf, posinf=np.inf, neginf=-np.inf)

    risks = np.column_stack([finite_risk(action) for action in grid.T])
    lowest = risks.min(axis=1)
    # Among equally good actions, the one nearest the middle outcome is taken.
    distance = abs(grid - np.median(outcomes, axis=1, keepdims=True))
    position = np.where(risks == lowest[:, None], distance, np.inf).argmin(axis=1)
    best = grid[np.arange(len(grid)), position]
    low = np.where(grid < best[:, None], grid, grid.min(axis=1, keepdims=True)).max(axis=1)
    high = np.where(grid > best[:, None], grid, grid.max(axis=1, keepdims=True)).min(axis=1)
    refined = _golden_section(finite_risk, low, high)
    runaway = (bounds is None) & ((best == low) | (best == high))
    action = np.where(finite_risk(refined) < lowest, refined, best)
    return np.where(runaway | ~np.isfinite(lowest), np.nan, action)


def best_on_line(
    losses: NodeLosses, outcomes: Array, weights: Array, bounds: tuple[float, float] | None = None
) -> Solution:
    action = minimise(lambda at: average(losses(at), weights), outcomes, bounds)
    return Solution(
        action, average(losses(action), weights), action_error(losses, action, outcomes, weights)
    )


def action_error(losses: NodeLosses, action: Array, outcomes: Array, weights: Array) -> Array:
    """The error of the risk's slope over its curvature, by differences that step over kinks."""
    step = 0.25 * average(abs(outcomes - average(outcomes, weights)[:, None]), weights)
    below, at, above = losses(action - step), losses(action), losses(action + step)
    _, slope_error = average_and_error(above - below, weights)
    curvature = abs(average(above - 2 * at + below, weights))
    return np.nan_to_num(step * slope_error / (2 * curvature), posinf=0)


def best_in_set(losses: NodeLosses, actions: Array, weights: Array) -> Solution:
    count = len(weights)
    risks = np.column_stack([average(losses(np.full(count, at)), weights) for at in actions])
    best = least(risks)
    rows = np.arange(count)
    rival = least(np.where(np.arange(len(actions)) == best[:, None], np.inf, risks))
    margin, error = average_and_error(losses(actions[rival]) - losses(actions[best]), weights)
    swap = ndtr(np.where(error > 0, -margin / error, -np.inf))
    spread = abs(actions[rival] - actions[best]) * np.sqrt(swap * (1 - swap))
    undecided = np.where((best == NO_ACTION) | ~np.isfinite(risks[rows, best]), np.nan, 0)
    return Solution(actions[best] + undecided, risks[rows, best] + undecided, spread + undecided)


def _golden_section(risk: Risk, low: Array, high: Array) -> Array:
    share = (3 - np.sqrt(5)) / 2
    inner = low + share * (high - low)
    inner_risk = risk(inner)
    # `low` is the end nearer to `inner`; the ends swap places as the bracket shrinks.
    for _ in range(GOLDEN_STEPS):
        probe = inner + share * (high - inner)
        probe_risk = risk(probe)
        better = probe_risk < inner_risk
        low, high = np.where(better, inner, probe), np.where(better, high, low)
        inner, inner_risk = np.where(better, probe, inner), np.minimum(probe_risk, inner_risk)
    return inner
