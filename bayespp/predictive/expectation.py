"""E[f(Y) | row, draw] for functions f that may jump, such as a named action's loss.

Fixed quadrature nodes cannot place a jump, and sampling would blur the differences between draws.
So f is replaced, row by row, by a few straight pieces and steps. Their expectations are closed
forms in each draw's CDF and lower partial moment. The mean of what the pieces miss is added back.
"""

from collections.abc import Callable

import numpy as np

from bayespp.predictive.averages import average
from bayespp.predictive.distribution import Distribution
from bayespp.support import Array

type Functions = Callable[[Array], Array]  # outcomes (rows, points) to (rows, functions, points)

GRID = 96  # of the nodes, at which f is compared with its pieces
STEEPEST = 16  # further pairs of nodes, between which f changes most
_TAILS = 10.0 ** -np.arange(3, 12.1, 0.5)  # for further points, where nodes are few or none
FAR_LEVELS = np.append(_TAILS, 1 - _TAILS)
BISECTIONS = 22
TOLERANCE = 0.005  # of the pieces' error, over f's mean absolute deviation
MOST_KNOTS = 80


def expectations(
    of: Functions,
    components: Distribution,
    quadrature: tuple[Array, Array],
    far: Array,
    stepwise: bool = False,
) -> Array:
    """(rows, functions, draws); NaN in a row where one is infinite or out of reach.

    `far` (rows, levels) has the quantiles at FAR_LEVELS. If `stepwise`, only the CDF is used.
    """
    nodes, weights = _in_order(*quadrature)
    at_nodes, discrete = of(nodes), components.support.discrete
    deviations = abs(at_nodes - average(at_nodes, weights[:, None])[..., None])
    spread = average(deviations + 1e-12 * abs(at_nodes), weights[:, None])[..., None] + 1e-100
    # Far beyond every node, a function may be undefined, as the log of a normal outcome is.
    far = np.where(np.isnan(of(far)).any(axis=1), nodes[:, [0]], far.round() if discrete else far)
    grid, tails = _grid(nodes, weights, far, abs(np.diff(at_nodes / spread)).sum(axis=1))
    sizes = abs(of(grid))
    # Where f varies only beyond the nodes, rounding errors must not look large beside its spread.
    spread = np.maximum(spread, 1e-10 * (sizes * tails[:, None] ** 0.25).max(axis=2, keepdims=True))
    points = _with_jumps(lambda y: of(y) / spread, grid, discrete)
    values, importance = of(points), tails.repeat(3, axis=1)[:, None, :-2] ** 0.75 / spread
    if not discrete:  # both ends of a jump must be knots, to make it a step
        before, across, after = (abs(np.diff(values))[..., start::3] for start in range(3))
        for end in (1, 2):
            importance[..., end::3] *= np.where(across > 10 * (before + after), 1e4, 1)
    at = _knots(points, values, importance)
    if stepwise:
        at = np.sort(np.hstack([at, np.tile(np.arange(0, points.shape[1], 3), (len(at), 1))]))
    knots, heights = np.take_along_axis(points, at, 1), np.take_along_axis(values, at[:, None], 2)
    is_step = (np.diff(at) == 1) & (at[:, :-1] % 3 == 1)
    if stepwise:  # each line becomes a step at its middle
        knots[:, :-1] += np.where(is_step, 0, np.diff(knots) / 2)

    means = _of_pieces(components, knots, heights, is_step | stepwise, nodes.shape[1])
    for row, function in np.ndindex(means.shape[:2]):
        y, x, height = nodes[row], knots[row], heights[row, function]
        pieces = height[x[:-1].searchsorted(y)] if stepwise else np.interp(y, x, height)
        means[row, function] += weights[row] @ (at_nodes[row, function] - pieces)
    means[_is_unbounded(sizes, tails, values)] = np.nan
    return means


def _is_unbounded(sizes: Array, tails: Array, values: Array) -> Array:
    """The rows with a pole, or whose last points matter so much that what lies beyond may too."""
    inside = np.minimum(abs(values[..., 1::3]), abs(values[..., 2::3]))
    around = np.maximum(sizes[..., :-1], sizes[..., 1:])
    has_pole = inside > 1e4 * around + 1e-9 * sizes.max(axis=2, keepdims=True)
    shares = (sizes * tails[:, None]).max(axis=1)
    goes_on = ~(shares[:, [0, -1]].max(axis=1) <= 4 * TOLERANCE * shares.max(axis=1))
    return has_pole.any(axis=(1, 2)) | goes_on & (shares * (tails > 1e-6)).any(axis=1)


def _in_order(points: Array, weights: Array) -> tuple[Array, Array]:
    order = np.argsort(points, axis=1)
    return np.take_along_axis(points, order, axis=1), np.take_along_axis(weights, order, axis=1)


def _of_pieces(
    components: Distribution, knots: Array, heights: Array, is_step: Array, draws: int
) -> Array:
    """f(last knot) + sum of bend * E max(knot - Y, 0) - sum of rise * P(Y <= knot)."""
    rises, widths, is_step = np.diff(heights), np.diff(knots)[:, None], is_step[:, None]
    bends = np.diff(np.where(is_step | (widths == 0), 0, rises / widths), prepend=0, append=0)
    means, kind = heights[..., -1:] + np.zeros(draws), type(components)
    for factors, integral in ((bends, kind.lower_partial_moment), (-rises * is_step, kind.cdf)):
        for k in np.flatnonzero(factors.any(axis=(0, 1))):
            rows = np.flatnonzero(factors[..., k].any(axis=1))
            own = integral(components.take(rows), knots[rows, k, None])
            means[rows] += factors[rows, :, k, None] * own[:, None]
    return means


def _grid(nodes: Array, weights: Array, far: Array, changes: Array) -> tuple[Array, Array]:
    """Points in order, and roughly the probability of the tail beyond each."""
    crowded_at_ends = (np.sin(np.linspace(0, np.pi / 2, GRID)) ** 2 * changes.shape[1]).round()
    steep, rows = np.argsort(changes, axis=1)[:, -STEEPEST:], np.arange(len(nodes))[:, None]
    picked = np.hstack([np.tile(crowded_at_ends.astype(int), (len(nodes), 1)), steep, steep + 1])
    below = (weights.cumsum(axis=1) - weights / 2)[rows, picked]
    levels = np.hstack([below, np.broadcast_to(FAR_LEVELS, far.shape)])
    return _in_order(np.hstack([nodes[rows, picked], far]), abs(np.minimum(levels, 1 - levels)))


def _with_jumps(of: Functions, points: Array, discrete: bool) -> Array:
    """After each point come the two ends of a tiny interval, around any jump before the next."""
    low, high = points[:, :-1], points[:, 1:]
    at_low, at_high = of(low), of(high)
    for _ in range(BISECTIONS):
        middle = (low + high) // 2 if discrete else (low + high) / 2
        at = of(middle)
        upper = (abs(at_high - at) - abs(at - at_low)).sum(axis=1) >= 0
        low, high = np.where(upper, middle, low), np.where(upper, high, middle)
        at_low = np.where(upper[:, None], at, at_low)
        at_high = np.where(upper[:, None], at_high, at)
    triples = np.dstack([points[:, :-1], low, high]).reshape(len(points), 3 * low.shape[1])
    return np.hstack([triples, points[:, -1:]])


def _knots(points: Array, values: Array, importance: Array) -> Array:
    """The positions of the points to join. Each round adds a row's worst (Douglas and Peucker)."""
    rows, last = np.arange(len(points))[:, None], points.shape[1] - 1
    chosen, position = np.tile([0, last], (len(points), 1)), np.arange(last + 1)
    share = np.nan_to_num((points - points[:, :1]) / np.ptp(points, axis=1, keepdims=True))
    errors = values - values[..., :1] - (values[..., -1:] - values[..., :1]) * share[:, None]
    for _ in range(MOST_KNOTS):
        sizes = (abs(errors) * importance).max(axis=1)
        needed = sizes.max(axis=1, keepdims=True) > TOLERANCE
        if not needed.any():
            break
        new = np.where(needed, sizes.argmax(axis=1, keepdims=True), last)
        left = np.where(chosen < new, chosen, 0).max(axis=1, keepdims=True)
        right = np.where(chosen > new, chosen, last).min(axis=1, keepdims=True)
        foot = points[rows, np.where(position < new, left, right)]
        hat = np.nan_to_num((points - foot) / (points[rows, new] - foot), nan=1)
        hat = np.where(needed & (position > left) & (position < right), hat, 0)
        errors -= np.take_along_axis(errors, new[:, None], axis=2) * hat[:, None]
        chosen = np.hstack([chosen, new])
    return np.sort(chosen, axis=1)
