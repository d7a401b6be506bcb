"""The best numeric action where no closed form exists: a search, with risks by quadrature."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayespp.decision.action_error import (
    NodeLosses,
    RiskCurve,
    error_by_steps,
    error_in_set,
    error_on_line,
)
from bayespp.decision.actions import NO_ACTION, least
from bayespp.decision.scan import Bounds, Hints, Risk, Scan, scanned
from bayespp.predictive import average
from bayespp.support import Array

GRID = 33
WIDENINGS = 12
GOLDEN, GOLDEN_STEPS = (3 - np.sqrt(5)) / 2, 26
MOST_DIPS = 4
NO_HINTS = Hints()
ROUGH_GRID, ROUGH_STEPS = 9, 12  # the risk is flat at its minimum, so needs fewer than the action


class Solution(NamedTuple):
    """One value per row; NaN where there is no action."""

    action: Array
    expected_loss: Array
    action_mcse: Array  # infinite where the draws miss the tails that decide the action


def minimise(risk: Risk, outcomes: Array, bounds: Bounds = None, hints: Hints = NO_HINTS) -> Array:
    """Scan a grid over the outcomes, so that several dips cannot mislead, then refine the best.

    The result is NaN where the risk keeps falling however far the action goes.
    """
    grid = np.quantile(outcomes, np.linspace(0, 1, GRID), axis=1).T
    bulk = grid[:, [0, -1]]
    if bounds is None:
        width = np.ptp(grid, axis=1, keepdims=True)
        far = np.where(width > 0, width, 1) * 4.0 ** np.arange(-2, WIDENINGS - 2)
        grid = np.hstack([grid[:, :1] - far, grid, grid[:, -1:] + far])
    else:
        even = np.linspace(*bounds, GRID)
        grid = np.hstack([np.clip(grid, *bounds), np.tile(even, (len(grid), 1))])

    scan = scanned(risk := _finite(risk), grid, bulk, bounds, hints)
    middle = np.median(outcomes, axis=1, keepdims=True)
    return _refined(risk, scan, middle, bounds is None, GOLDEN_STEPS, MOST_DIPS, hints.is_opaque)


def minimise_roughly(risk: Risk, outcomes: Array, bounds: Bounds) -> Array:
    """The same, where only the least risk matters. It seeks far only if the outcomes' ends win."""
    ordered = np.sort(outcomes, axis=1)
    grid = ordered[:, np.linspace(0, outcomes.shape[1] - 1, ROUGH_GRID).astype(int)]
    grid = np.clip(grid, *bounds) if bounds else grid
    scan = Scan.of(risk := _finite(risk), grid)
    action = _refined(risk, scan, grid[:, [ROUGH_GRID // 2]], True, ROUGH_STEPS)
    if (lost := np.isnan(action)).any():
        return np.where(lost, minimise(risk, outcomes, bounds), action)
    return action


def minimise_within(
    risk: Risk,
    rows: int,
    bounds: tuple[float, float],
    steps: int = GOLDEN_STEPS,
    hints: Hints = NO_HINTS,
) -> Array:
    """The same for an action that is not in the outcome's units."""
    grid = np.tile(np.linspace(*bounds, GRID // 2 + 1), (rows, 1))
    scan = scanned(risk := _finite(risk), grid, grid[:, [0, -1]], bounds, hints)
    dips = MOST_DIPS if hints.steps or hints.is_opaque else 1
    return _refined(risk, scan, sum(bounds) / 2, False, steps, dips, hints.is_opaque)


def _finite(risk: Risk) -> Risk:
    return lambda action: np.nan_to_num(risk(action), nan=np.inf, posinf=np.inf, neginf=-np.inf)


def _refined(
    risk: Risk,
    scan: Scan,
    middle: Array | float,
    is_open: bool,
    steps: int,
    dips: int = 1,
    is_opaque: bool = False,
) -> Array:
    """The best action in the lowest few `dips` of a scan."""
    (grid, risks), rows = scan, np.arange(len(scan.actions))
    lowest, (below, above) = risks.min(axis=1), scan.sides()
    # Among equally good actions, the one nearest the middle is taken.
    first = np.where(risks == lowest[:, None], abs(grid - middle), np.inf).argmin(axis=1)
    action, at = grid[rows, first], first
    runaway = is_open & ((action == grid[:, 0]) | (action == grid[:, -1]))
    is_lost, is_left = runaway | ~np.isfinite(lowest), scan.dips()
    for _ in range(dips):
        low, high = below.actions[rows, at], above.actions[rows, at]
        refined, value = _golden_section(risk, low, high, low + GOLDEN * (high - low), steps)
        if is_opaque and (is_astray := value > risks[rows, at]).any():
            # A hidden jump may have led it away. It cannot stray from the best action known.
            again = _golden_section(risk, low, high, grid[rows, at], steps)
            refined, value = np.where(is_astray, again, (refined, value))
        is_better = value < lowest
        action, lowest = np.where(is_better, refined, action), np.where(is_better, value, lowest)
        is_left &= grid != grid[rows, at, None]
        if not is_left.any():
            break
        at = np.where(is_left.any(axis=1), np.where(is_left, risks, np.inf).argmin(axis=1), first)
    return np.where(is_lost, np.nan, action)


def best_on_line(
    losses: NodeLosses,
    outcomes: Array,
    weights: Array,
    bounds: Bounds = None,
    hints: Hints = NO_HINTS,
) -> Solution:
    action = minimise(curve := RiskCurve(losses, weights), outcomes, bounds, hints)
    risk = average(losses(action), weights)
    return Solution(action, risk, error_on_line(curve, action, outcomes, bounds))


def best_within(
    losses: NodeLosses, weights: Array, bounds: tuple[float, float], hints: Hints
) -> tuple[Array, Array]:
    """For an action that is not in the outcome's units. Returns it and its Monte Carlo error."""
    curve = RiskCurve(losses, weights)
    action = minimise_within(curve, len(weights), bounds, hints=hints)
    return action, error_by_steps(curve, action, (bounds[1] - bounds[0]) / (GRID // 2), bounds)[0]


def best_in_set(
    losses: NodeLosses,
    outcomes: Array,
    weights: Array,
    actions: Array,
    choose: Callable[[Array], Array] = least,
) -> Solution:
    """`choose` takes the risks (rows, actions) to each row's position in `actions`."""
    curve, rows = RiskCurve(losses, weights), np.arange(len(weights))
    risks = np.column_stack([curve(np.full(len(rows), at)) for at in actions])
    best = choose(risks)
    rival = least(np.where(np.arange(len(actions)) == best[:, None], np.inf, risks))
    error = error_in_set(curve, actions[best], actions[rival], outcomes)
    undecided = np.where((best == NO_ACTION) | ~np.isfinite(risks[rows, best]), np.nan, 0)
    return Solution(actions[best] + undecided, risks[rows, best] + undecided, error + undecided)


def _golden_section(
    risk: Risk, low: Array, high: Array, inner: Array, steps: int
) -> tuple[Array, Array]:
    inner_risk = risk(inner)
    for _ in range(steps):
        near, far = np.where(abs(high - inner) >= abs(low - inner), [low, high], [high, low])
        probe = inner + GOLDEN * (far - inner)
        probe_risk = risk(probe)
        better = probe_risk < inner_risk
        low, high = np.where(better, inner, probe), np.where(better, far, near)
        inner, inner_risk = np.where(better, probe, inner), np.minimum(probe_risk, inner_risk)
    return inner, inner_risk
