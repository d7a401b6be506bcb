"""Inverting many increasing functions at once.

Each entry is iterated until it alone has converged, so that it does not depend on its neighbours.
"""

from collections.abc import Callable

import numpy as np

from bayespp.support import Array

MOST_STEPS = 200
# Newton's error after a step is about the square of that step.
LAST_STEP = 3e-4


def newton(
    excess: Callable[[Array, Array], tuple[Array, Array]], start: Array, scale: Array
) -> Array:
    """Solve excess(x) = 0, by Newton steps kept inside a bracket.

    `excess(x, entries)` gives the values and slopes of the entries still open. `scale` is the
    distance over which a slope changes.
    """
    x, reach = start.astype(float), scale.astype(float)
    low, high = np.full_like(x, -np.inf), np.full_like(x, np.inf)
    entries = np.flatnonzero(np.isfinite(x))
    for _ in range(MOST_STEPS):
        if not len(entries):
            break
        at = x[entries]
        value, slope = excess(at, entries)
        below = low[entries] = np.where(value < 0, at, low[entries])
        above = high[entries] = np.where(value < 0, high[entries], at)
        step = np.where(value == 0, 0, np.clip(-value / slope, -reach[entries], reach[entries]))
        inside = (at + step >= below) & (at + step <= above)
        x[entries] = np.where(inside, at + step, (below + above) / 2)
        reach[entries] *= 2
        # The second test keeps stepping where the components are far narrower than the mixture.
        close = inside & (abs(step) < LAST_STEP * scale[entries]) & (abs(value) < LAST_STEP)
        entries = entries[~close & (x[entries] != at)]
    return x


def least_count(reaches: Callable[[Array, Array], Array], start: Array) -> Array:
    """The least whole k >= 0 for which `reaches(k, entries)` holds: gallop, then bisect."""
    probe = np.round(np.maximum(start, 0))
    low, high = np.full_like(probe, np.nan), np.full_like(probe, np.nan)
    entries = np.flatnonzero(np.isfinite(probe))
    for doubling in range(MOST_STEPS):
        if not len(entries):
            break
        at = probe[entries]
        reached = reaches(at, entries)
        below = low[entries] = np.where(reached, low[entries], at)
        above = high[entries] = np.where(reached, at, high[entries])
        gallop = np.maximum(at + np.where(reached, -1, 1) * 2.0**doubling, 0)
        probe[entries] = np.where(np.isnan(above - below), gallop, (below + above) // 2)
        entries = entries[~((above - below <= 1) | (above == 0))]
    return high
