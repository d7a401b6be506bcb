"""Inverting many increasing functions at once.

Each entry is iterated until it alone has converged, so that it does not depend on its neighbours.
"""

from collections.abc import Callable

import numpy as np

from bayespp.support import Array

MOST_STEPS = 200
# Newton's error after a step is about the square of that step.
LAST_STEP, ROUGH_STEP = 3e-4, 0.03
NEWTON_TURNS = 12  # after which a count's bracket is halved instead
ROOT_STEPS = 12
TIE = 1e-6  # a rise and a difference of two values agree to about this


def newton(
    excess: Callable[[Array, Array], tuple[Array, Array, Array]], start: Array, scale: Array
) -> Array:
    """Solve excess(x) = 0, by Newton steps kept inside a bracket.

    `excess(x, entries)` gives, for the entries still open, the values, the slopes, and the values
    so small that one more step is enough. `scale` is the distance over which a slope changes.
    """
    found = start.astype(float)
    entries = np.flatnonzero(np.isfinite(found))
    at, scale = found[entries], scale[entries]
    low, high = at - np.inf, at + np.inf
    for doubling in range(MOST_STEPS):
        if not len(entries):
            break
        value, slope, small = excess(at, entries)
        low, high = np.where(value < 0, at, low), np.where(value < 0, high, at)
        reach = scale * 2.0**doubling
        step = np.where(value == 0, 0, np.minimum(np.maximum(-value / slope, -reach), reach))
        inside = (at + step >= low) & (at + step <= high)
        found[entries] = following = np.where(inside, at + step, (low + high) / 2)
        # Testing the value keeps stepping where the components are far narrower than the mixture.
        size, value = abs(step) / scale, abs(value)
        close = (np.maximum(size, value) < LAST_STEP) | (value < small) & (size < ROUGH_STEP)
        goes_on = ~(close & inside) & (following != at) & np.isfinite(following)
        if not goes_on.any():
            break
        entries, at, scale, low, high = (a[goes_on] for a in (entries, following, scale, low, high))
    return found


def least_count(excess: Callable[[Array, Array], tuple[Array, Array]], start: Array) -> Array:
    """The least whole k >= 0 at which an excess is not negative. It is the last that is tried.

    `excess(k, entries)` gives the values, and their rises since k - 1.
    """
    found = np.round(np.maximum(start, 0))
    entries: Array = np.flatnonzero(np.isfinite(found))
    at = found[entries]
    low, high = np.zeros_like(at), at + np.inf  # the answer is among these
    for turn in range(MOST_STEPS):
        if not len(entries):
            break
        value, rise = excess(at, entries)
        found[entries] = np.where(np.isnan(value), np.nan, at)
        is_last = (value >= 0) & (value < rise * (1 - TIE))
        low, high = np.where(value < 0, at + 1, low), np.where(value < 0, high, at)
        goes_on = ~is_last & ((low < high) | (high > at)) & ~np.isnan(value)
        if not goes_on.any():
            break
        reach = (at + 1) * 2.0 ** (turn - 1)
        step = np.fmin(np.fmax(-value / rise, -reach), reach)
        following = np.where(value < 0, np.ceil(at + step), np.minimum(np.ceil(at + step), at - 1))
        is_slow = (following < low) | (following > high) | (turn > NEWTON_TURNS)
        halved = np.where(np.isinf(high), 2 * low, (low + high) // 2)
        at = np.where(is_slow, halved, following)
        entries, at, low, high = (a[goes_on] for a in (entries, at, low, high))
    else:
        found[entries] = np.nan
    return found


def roots_between(function: Callable[[Array], Array], points: Array) -> list[Array]:
    """A root wherever the sign changes between points, which are in order along the first axis.

    Entries with fewer roots than others repeat their last point.
    """
    values = function(points)
    changes = (values[:-1] < 0) != (values[1:] < 0)
    found, size = [], points[0].size
    offsets = np.arange(size).reshape(1, *points.shape[1:])
    while (has_root := changes.any(axis=0, keepdims=True)).any():
        at = changes.argmax(axis=0) * size + offsets
        changes.put(at, False)
        far, root = points.take(at), points.take(at + size)
        at_far, at_root = values.take(at), values.take(at + size)
        is_open, small = has_root, 1e-11 * (abs(at_far) + abs(at_root))
        for _ in range(ROOT_STEPS):  # Anderson and Björck's false position: one step for a line
            new = root - np.where(is_open, at_root * (root - far) / (at_root - at_far), 0)
            if not (is_open := is_open & (abs(at_new := function(new)) > small)).any():
                break
            crossed, shrunk = (at_new < 0) != (at_root < 0), 1 - at_new / at_root
            at_far = np.where(crossed, at_root, at_far * np.where(shrunk > 0, shrunk, 0.5))
            far, root, at_root = np.where(crossed, root, far), new, at_new
        found.append(np.where(has_root & np.isfinite(new), new, points[-1:]))
    return found


def with_roots(function: Callable[[Array], Array], points: Array) -> Array:
    """The points and those roots, in order."""
    joined = np.concatenate([points, *roots_between(function, points)])
    for start in range(len(points), len(joined)):  # each root sinks to its place
        root, before = joined[start].copy(), joined[:start].copy()
        joined[:start], joined[start] = np.minimum(before, root), root
        np.maximum(joined[1 : start + 1], before, out=joined[1 : start + 1])
    return joined
