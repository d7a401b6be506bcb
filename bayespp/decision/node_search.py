"""The best numeric action under a condensed mixture.

A result is NaN unless two rules over the draws agree on it, as do two over the outcome.
"""

import numpy as np

from bayespp.decision.action_error import FARTHEST, error_of_swap
from bayespp.decision.actions import TIE, least
from bayespp.decision.node_risks import FINEST, NodeRisks
from bayespp.decision.scan import Bounds
from bayespp.decision.search import Solution, minimise
from bayespp.predictive import AGREEMENT, SLOPE_ALLOWANCE
from bayespp.support import Array

SCANS = {True: np.linspace(-3.3, 3.3, 11), False: np.linspace(-4, 4, 65)}  # by `is_smooth`
FAR = 4.0 ** np.array([-1, 1, 8])  # beyond the scan, in its widths
NEWTON_STEPS = 6
ACROSS = 5  # actions in a bracket, whose risks show a hidden jump
GAP = 1 / 400  # between the actions whose risks give a slope, over the width of their bracket
STENCIL = np.array([-1, 0, 1])
NEARBY = np.outer([-1, 1], np.geomspace(1e-5, 0.5, 15)).ravel()  # in spreads
THINNING = 1.3  # the ratio of the ranks of listed actions that are checked


def best_on_nodes(risks: NodeRisks, actions: Array, bounds: Bounds) -> Solution:
    """Among `actions` or, if there are none, on a line."""
    found = []
    for part in risks.parts():
        found.append(np.full((3, len(part.mixture)), np.nan))
        if len(rows := np.flatnonzero(part.is_hopeful())):
            own = part.take(rows)
            found[-1][:, rows] = _in_set(own, actions) if len(actions) else _on_line(own, bounds)
    return Solution(*np.hstack(found))


def best_of_each(risks: NodeRisks, actions: Array) -> Solution:
    """Among each row's own `actions`. A row in which the best two tie is refused."""
    found, start = [], 0
    for own in risks.parts():
        tried, start = actions[start : start + len(own.mixture)], start + len(own.mixture)
        first, second = np.sort(own(tried), axis=1).T[:2]
        found.append(
            np.where(second - first > 10 * TIE * abs(first), _among(own, tried, None), np.nan)
        )
    return Solution(*np.hstack(found))


def _on_line(risks: NodeRisks, bounds: Bounds) -> Array:
    if risks.mixture.support.discrete:
        return _by_sections(risks, bounds)
    found, is_regular = _by_newton(risks, bounds)
    if len(rows := np.flatnonzero(~is_regular)):
        found[:, rows] = _by_sections(risks.take(rows), bounds)
    return found


def _bracket(risks: NodeRisks, bounds: Bounds) -> tuple[Array, Array, Array, Array]:
    """A first action, one on each side, and whether it is plainly in the deepest dip."""
    grid = risks.outcomes(SCANS[risks.shape.is_smooth])
    far = (grid[:, -1:] - grid[:, :1]) * FAR
    grid = np.hstack([grid[:, :1] - far[:, ::-1], grid, grid[:, -1:] + far])
    if bounds:
        is_inside = (grid > bounds[0]) & (grid < bounds[1])
        is_inside[:, [0, -1]] = False
        grid = np.sort(np.where(is_inside, grid, np.linspace(*bounds, grid.shape[1])), axis=1)
    values = risks(grid, is_rough=True)
    rows, best = np.arange(len(grid))[:, None], np.fmin(values, np.inf).argmin(axis=1)
    around = best.clip(1, grid.shape[1] - 2)[:, None] + STENCIL
    (low, middle, high), (left, centre, right) = grid[rows, around].T, values[rows, around].T
    falls, rises = (left - centre) / (middle - low), (right - centre) / (high - middle)
    is_inner = around[:, 1] == best
    vertex = (low + middle + (high - low) * falls / (falls + rises)) / 2
    # Between the actions that were tried, another dip may be deeper.
    padded = np.hstack([values[:, 1:2], values, values[:, -2:-1]])
    sides = padded[:, :-2], padded[:, 2:]
    could_win = 2 * values - np.maximum(*sides) <= values[rows, best[:, None]]
    is_alone = (could_win & (values <= np.minimum(*sides))).sum(axis=1) == 1
    if risks.shape.steps and (breaks := risks.hints.breaks(grid, high - low, bounds).T).size:
        # One that is near the dip, or nearly as low, needs the search by sections.
        at_breaks = risks(np.where(np.isnan(breaks), low, breaks).T, is_rough=True).T
        is_lower = (at_breaks < np.maximum(left, right)) & ~np.isnan(breaks)
        is_alone &= ~(is_lower | (breaks >= low) & (breaks <= high)).any(axis=0)
    start = np.where(is_inner, vertex, grid[rows[:, 0], best])
    return start, low, high, is_alone & (is_inner | bool(bounds))


def _by_newton(risks: NodeRisks, bounds: Bounds) -> tuple[Array, Array]:
    """For a risk with one smooth dip. Also returns which rows have that, or failed a check."""
    mixture, (action, low, high, is_regular) = risks.mixture, _bracket(risks, bounds)
    gap, is_open = GAP * (high - low), is_regular
    for _ in range(NEWTON_STEPS):
        action = action.clip(low + gap, high - gap)
        # This gap is smaller, so that any error in the differences shows as a last step.
        slope, bend = _differences(risks(action[:, None] + gap[:, None] / 4 * STENCIL))
        moved = (action - gap / 4 * slope / abs(bend)).clip(low + gap, high - gap)
        action, is_open = (
            np.where(is_open, moved, action),
            is_open & (abs(moved - action) > 2 * gap),
        )
        if not is_open.any():
            break
    if risks.shape.is_opaque:  # the steps may have crossed a jump, into a higher dip
        across = np.column_stack([action, np.linspace(low, high, ACROSS).T])
        values = risks(across)
        is_regular = is_regular & (
            values[:, 0] <= values[:, 1:].min(axis=1) + 0.01 * np.ptp(values, axis=1)
        )
        is_regular &= (np.diff(values[:, 1:], 2) > 0).all(axis=1)
    checked = risks.checked(action[:, None] + gap[:, None] * STENCIL)
    slope, bend = _differences(checked.risks)
    slope_error, bend_error = (
        mixture.average_and_error(a)[1] for a in _differences(checked.by_node)
    )
    allowed = AGREEMENT * slope_error + FINEST / GAP * abs(bend)
    step, error = -slope / bend * gap, slope_error / bend * gap
    is_settled, place = (bend > 0) & (abs(slope) <= allowed), np.ones(len(gap), int)
    found = np.array([action + step, checked.risks[:, 1], error])
    for end, bound in zip((0, 2), bounds or (), strict=False):
        outwards = slope * (1 - end) - abs(bend) > FARTHEST * slope_error
        is_pinned = (abs(action - bound) < 1.5 * gap) & outwards
        found = np.where(is_pinned, [bound + 0 * gap, checked.risks[:, end], 0 * gap], found)
        is_settled, place = is_settled | is_pinned, np.where(is_pinned, end, place)
        allowed = np.where(is_pinned, abs(slope) / 2, allowed)
    # Where the rules' slopes happen to cross, their bends still differ.
    doubt = abs(_differences(checked.checks[0])[1] - bend) - 1e-4 * abs(bend)
    is_sound = (place != 1) | (doubt <= SLOPE_ALLOWANCE * AGREEMENT * bend_error)
    is_sound &= risks.agree(checked, place)
    for each in checked.checks:
        is_sound &= abs(_differences(each)[0] - slope) <= allowed
    return np.where(is_sound, found, np.nan), is_regular & (is_settled | ~is_sound)


def _differences(risks: Array) -> tuple[Array, Array]:
    return (risks[:, 2] - risks[:, 0]) / 2, risks[:, 2] - 2 * risks[:, 1] + risks[:, 0]


def _by_sections(risks: NodeRisks, bounds: Bounds) -> Array:
    """For any risk: its least may be at a break, or nearly tie with another dip."""
    scanned: list[tuple[Array, Array]] = []

    def remembered(action: Array) -> Array:
        scanned.append((action, risks(action[:, None])[:, 0]))
        return scanned[-1][1]

    spread = np.ptp(risks.outcomes(np.array([-1, 1])), axis=1, keepdims=True) / 2
    grid = risks.outcomes(np.linspace(-5, 5, 33))
    action = minimise(remembered, grid, bounds, risks.hints)[:, None]
    if risks.mixture.support.discrete:  # the least risk is often at a kink, which is a count
        whole = action.round().clip(*bounds) if bounds else action.round()
        action = np.where(risks(whole) <= risks(action), whole, action)
    actions, values = (np.column_stack(each) for each in zip(*scanned, strict=True))
    is_away = (abs(actions - action) > spread / 2) & ~np.isnan(values)
    rival = np.where(is_away, values, np.inf).argmin(axis=1, keepdims=True)
    tried = np.hstack([action, np.take_along_axis(actions, rival, 1), action + spread * NEARBY])
    return _among(risks, tried.clip(*bounds) if bounds else tried, spread[:, 0])


def _in_set(risks: NodeRisks, actions: Array) -> Array:
    """The leaders are checked, and ever fewer of the others, which serve to measure the error."""
    values = risks(np.broadcast_to(actions, (len(risks.mixture), len(actions))))
    ranks = np.unique(np.round(THINNING ** np.arange(100))) - 1
    checked = np.argsort(values, axis=1, kind="stable")[:, ranks[ranks < len(actions)].astype(int)]
    found = _among(risks, actions[np.sort(checked, axis=1)], None)
    return np.where(np.isnan(values).any(axis=1), np.nan, found)


def _among(risks: NodeRisks, tried: Array, spread: Array | None) -> Array:
    """The best of a list; or, given the outcomes' `spread`, the first, which a search found."""
    mixture, rows, checked = risks.mixture, np.arange(len(tried)), risks.checked(tried)
    best = least(checked.risks, checked.sizes) if spread is None else 0 * rows
    action, risk = tried[rows, best], checked.risks[rows, best]
    moves = np.square(tried - action[:, None])
    extra = checked.risks - risk[:, None] + TIE * checked.sizes[rows, best, None] * (moves > 0)
    by_node = checked.by_node - checked.by_node[rows, best][:, None]
    winners = (extra[..., None] + mixture.reseeded(by_node)).argmin(axis=1)
    error = np.sqrt(np.take_along_axis(moves, winners, axis=1).mean(axis=1))
    if spread is None:
        rival = np.where(moves > 0, extra, np.inf).argmin(axis=1)
        doubt = mixture.average_and_error(by_node[rows, rival])[1]
        error = error_of_swap(extra[rows, rival], doubt, np.sqrt(moves[rows, rival]), error)
    allowed = AGREEMENT * error + (0 if spread is None else FINEST * spread)
    is_sound = risks.agree(checked, best)
    for each in checked.checks:  # the others must be worse by more than the rules differ
        doubt = abs((change := each - checked.risks) - change[rows, best][:, None])
        is_sound &= ((extra >= doubt) | (np.sqrt(moves) <= allowed[:, None])).all(axis=1)
    return np.where(is_sound & ~np.isnan(extra).any(axis=1), [action, risk, error], np.nan)
