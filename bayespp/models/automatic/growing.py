"""The compiled loops that grow and walk trees. `Trees` describes the arrays."""

from typing import NamedTuple

import numpy as np
from numba import njit

from bayespp.support import Array

compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")

BLOCK = 256  # rows that walk a tree together


class Shape(NamedTuple):
    depth: int
    fewest: float  # cases in a leaf
    tries: int  # columns for each split
    cuts: int  # random places in each of them
    rate: float
    sampled: float  # the share of the rows that each tree sees


@compiled
def totals(bins: Array, roots: Array, nodes: Array, values: Array) -> Array:
    """Each run's sum over its trees, (rows, channels, runs)."""
    count = bins.shape[1]
    result = np.zeros((count, values.shape[1], len(roots)))
    at, sums = np.empty(BLOCK, np.int32), np.empty((values.shape[1], BLOCK))
    places = np.empty(BLOCK, np.uint8)
    for start in range(0, count, BLOCK):
        size = min(BLOCK, count - start)
        for run in range(len(roots)):
            sums[:] = 0
            for root in roots[run]:
                if not _scan(bins, start, size, root, nodes, places, at):
                    _walk(bins, start, size, root, nodes, at)
                for channel in range(values.shape[1]):
                    for row in range(size):
                        leaf = np.uint32(nodes[np.uint32(at[row]), 3])
                        sums[channel, row] += values[leaf, channel]
            for channel in range(values.shape[1]):
                for row in range(size):
                    result[start + row, channel, run] = sums[channel, row]
    return result


@compiled
def _scan(
    bins: Array, start: int, size: int, root: int, nodes: Array, places: Array, at: Array
) -> bool:
    """Find the rows' leaves by showing every node to all of them, many rows to an instruction.

    Returns False if the tree has too many nodes for that to pay.
    """
    node, last, most = root, root, root + min(255, 4 * size)
    while node <= last <= most:  # a tree's nodes are together, with children after parents
        last = max(last, nodes[node, 3] + 1 if nodes[node, 0] >= 0 else 0)
        node += 1
    if last > most:
        return False
    places[:] = 0
    for node in range(root, last + 1):
        if nodes[node, 0] >= 0:
            own = bins[nodes[node, 0], start : start + size]
            low, high = np.uint8(nodes[node, 1]), np.uint8(nodes[node, 2])
            here, inside = np.uint8(node - root), np.uint8(nodes[node, 3] - root)
            outside = np.uint8(inside + 1)
            for row in range(size):
                child = outside if (own[row] < low) | (own[row] > high) else inside
                places[row] = child if places[row] == here else places[row]
    for row in range(size):
        at[row] = root + places[row]
    return True


@compiled
def _walk(bins: Array, start: int, size: int, root: int, nodes: Array, at: Array) -> None:
    """Find the rows' leaves a level at a time, so that no row waits for another's branch."""
    at[:size] = root
    moving = True
    while moving:
        moving = False
        for row in range(size):
            node = np.uint32(at[row])
            column = nodes[node, 0]
            own = bins[np.uint32(max(column, 0)), np.uint32(start + row)]
            outside = (own < nodes[node, 1]) | (own > nodes[node, 2])
            at[row] = np.int32(node) if column < 0 else nodes[node, 3] + outside
            moving |= column >= 0


@compiled
def grow(
    bins: Array,
    is_ordered: Array,
    signs: Array,
    newton: Array,
    weights: Array,
    counts: Array,
    ridge: Array,
    reach: Array,
    shape: Shape,
    rng: np.random.Generator,
    gains: Array,
) -> tuple[Array, Array, Array]:
    """One tree for each run, as roots, nodes and values. Each split's gain is added to `gains`.

    `newton` is (runs, rows, 2 * channels): gradients, then curvatures. `weights` are (runs, rows).
    `signs` (columns, channels) keep the tree monotone, and no leaf goes beyond its `reach`.
    """
    runs, count, channels = len(weights), bins.shape[1], len(ridge)
    most = min(2**shape.depth, count)
    roots, nodes = np.empty(runs, np.int32), np.empty((2 * most * runs, 4), np.int32)
    values = np.empty((most * runs, channels), np.float32)
    rows, spare = np.empty(count, np.int32), np.empty(count, np.int32)
    terms = np.empty((2 * channels + 1, count), np.float32)  # the last is the count of cases
    own = np.empty(count, np.float32)
    whole, part = np.empty(len(terms)), np.empty(len(terms))
    steps, best_steps = np.empty((2, channels)), np.empty((2, channels))
    waiting = np.empty((shape.depth + 2, 4), np.int64)  # node, first row, last row, depth
    bounds = np.empty((shape.depth + 2, 2, channels))
    size = leaves = 0
    for run in range(runs):
        kept = 0
        for row in range(count):
            rows[kept] = row
            kept += (weights[run, row] > 0) & (rng.random() < shape.sampled)
        roots[run], top = size, 0
        waiting[0, 0], waiting[0, 1], waiting[0, 2], waiting[0, 3] = size, 0, kept, 0
        for c in range(channels):
            bounds[0, 0, c], bounds[0, 1, c] = -reach[c], reach[c]
        size += 1
        while top >= 0:
            node, first, last, depth = waiting[top]
            length = last - first
            for k in range(length):
                row = rows[first + k]
                for term in range(2 * channels):
                    terms[term, k] = newton[run, row, term] * weights[run, row]
                terms[2 * channels, k] = counts[row]
                own[k] = 0
            _sums(terms, own, length, 0, 0, whole)
            unsplit = _step(whole, ridge, bounds[top], steps[0])
            best, column, low, high = unsplit + 1e-9, -1, 0, 0
            can_split = depth < shape.depth and whole[-1] >= 2 * shape.fewest
            for _ in range(shape.tries if can_split else 0):
                tried, least, largest = int(rng.random() * len(bins)), 255, 0
                for k in range(length):
                    value = bins[tried, rows[first + k]]
                    own[k], least, largest = value, min(least, value), max(largest, value)
                for _ in range(shape.cuts if least < largest else 0):
                    if not is_ordered[tried]:
                        start = end = int(own[int(rng.random() * length)])
                    elif least == 0 and rng.random() < 0.25:  # the missing values alone
                        start = end = 0
                    else:  # they go to either side
                        start = int(least == 0 and rng.random() < 0.5)
                        end = least + int(rng.random() * (largest - least))
                    _sums(terms, own, length, start, end, part)
                    if min(part[-1], whole[-1] - part[-1]) < shape.fewest:
                        continue
                    gain = _step(part, ridge, bounds[top], steps[0])
                    for term in range(len(part)):
                        part[term] = whole[term] - part[term]
                    gain += _step(part, ridge, bounds[top], steps[1])
                    for c in range(channels):
                        gain *= signs[tried, c] * (steps[1, c] - steps[0, c]) >= 0
                    if gain > max(best, 0):
                        best, column, low, high = gain, tried, start, end
                        steps, best_steps = best_steps, steps
            nodes[node, 0], nodes[node, 1], nodes[node, 2] = column, low, high
            if column < 0:
                _step(whole, ridge, bounds[top], steps[0])
                for c in range(channels):
                    values[leaves, c] = shape.rate * steps[0, c]
                nodes[node, 3] = leaves
                leaves, top = leaves + 1, top - 1
                continue

            gains[column] += best - unsplit
            middle, others = first, 0
            for k in range(first, last):
                row = rows[k]
                inside = (bins[column, row] >= low) & (bins[column, row] <= high)
                rows[middle] = spare[others] = row
                middle, others = middle + inside, others + 1 - inside
            for k in range(others):
                rows[middle + k] = spare[k]
            nodes[node, 3] = size
            for side in (1, 0):
                at = top + side
                waiting[at, 0], waiting[at, 3] = size + side, depth + 1
                waiting[at, 1], waiting[at, 2] = (middle, last) if side else (first, middle)
                for c in range(channels):
                    bounds[at, 0, c], bounds[at, 1, c] = bounds[top, 0, c], bounds[top, 1, c]
                    if signs[column, c]:  # neither side may later pass the point between them
                        wall = int((signs[column, c] > 0) != side)
                        bounds[at, wall, c] = (best_steps[0, c] + best_steps[1, c]) / 2
            size, top = size + 2, top + 1
    return roots, nodes[:size].copy(), values[:leaves].copy()


@compiled
def _sums(terms: Array, bins: Array, length: int, low: int, high: int, sums: Array) -> None:
    """Of each term, over the rows whose bin is from `low` to `high`."""
    start, end = np.float32(low), np.float32(high)
    for term in range(len(terms)):
        total = np.float32(0)
        for k in range(length):
            total += terms[term, k] * np.float32((bins[k] >= start) & (bins[k] <= end))
        sums[term] = total


@compiled
def _step(sums: Array, ridge: Array, bounds: Array, steps: Array) -> float:
    """Write each channel's Newton step, within its bounds, and return their gain."""
    gain = 0.0
    for c in range(len(steps)):
        curvature = max(sums[len(steps) + c], 0) + ridge[c]
        steps[c] = min(max(sums[c] / curvature, bounds[0, c]), bounds[1, c])
        gain += steps[c] * (sums[c] - curvature * steps[c] / 2)
    return gain
