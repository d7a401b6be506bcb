"""A row's draws as a cloud in the space of its distribution's parameters, and rules to average it.

Each axis gets the Gauss nodes of its own draws. The grid of those nodes is weighted so that it has
the draws' mixed moments. The average of a smooth function then needs only a few nodes.
"""

from collections.abc import Sequence
from dataclasses import fields
from functools import cache, lru_cache, reduce
from typing import NamedTuple, Self

import numpy as np

from bayespp.predictive.averages import batch_errors
from bayespp.predictive.distribution import Distribution, Scale
from bayespp.predictive.gauss import GaussRule, gauss_rules, shared_gauss_rules
from bayespp.support import Array

type Order = tuple[int, int]  # the nodes along the first axis, and along each other

STRIDE = 31  # between the draws that set an axis's origin and unit; no pattern has this period


class Rules(NamedTuple):
    """A fine rule and a coarse one, whose nodes lie end to end on the last axis."""

    components: Distribution
    weights: Array  # the fine rule's. Under strong dependence between the axes, a few are negative
    doubts: Array  # the fine rule's weights, less the coarse one's
    # The scores are uncorrelated: polynomials in the first axis, and then a line in each other.
    loadings: Array  # (rows, scores, nodes): from values to their slopes on the scores
    shares: Array  # (rows, scores, scores): a root of the covariance of their Monte Carlo errors


class Cloud(NamedTuple):
    """All that is kept of some rows' draws. No row's rounding depends on another row."""

    axes: Array  # (rows, axes, any): an origin, a unit, and the moments in those
    mixed: Array  # (rows, powers of the first axis, of the second, ...)
    shares: Array  # (rows, any, batches): of the first axis's powers, then of the other axes
    known: Array  # (rows, the fields that are no axis)

    @classmethod
    def of(cls, parts: Distribution, weights: Array | None, order: Order, precision: type) -> Self:
        """Enough for rules up to this order, which has three nodes or more."""
        given, scales = fields_of(parts), parts.axes()
        rows, counts = max(map(len, given.values())), counts_of(order, len(scales))
        found: list[_Axis] = []
        for (name, scale), count in zip(scales.items(), counts, strict=True):
            values = given.pop(name)
            if found and len(values) == 1 and weights is None:
                found.append(_shared_axis(_Draws(values), scale, count, precision))
            else:
                found.append(_axis(values, scale, count, precision, weights))
        mixed = _mixed(found, weights is not None).reshape(-1, *counts)
        axes = np.zeros((rows, len(found), found[0].summary.shape[1]))
        shares = np.empty((rows, counts[0] + len(found) - 2, found[0].shares.shape[2]))
        shares[:, : counts[0] - 1] = found[0].shares
        for at, each in enumerate(found):
            axes[:, at, : each.summary.shape[1]] = each.summary
            if at:
                shares[:, at - len(found)] = each.shares[:, 0]
        known = np.empty((rows, len(given)))
        for at, values in enumerate(given.values()):
            known[:, at] = values[:, 0]
        return cls(axes, mixed, shares, known)

    def take(self, rows: Array) -> "Cloud":
        return self if len(rows) == len(self.axes) else Cloud(*(each[rows] for each in self))

    def rules(self, kind: type[Distribution], fine: Order, coarse: Order, rounding: float) -> Rules:
        rows, scales = len(self.axes), kind.axes()
        counts = counts_of(fine, len(scales)), counts_of(coarse, len(scales))
        positions = _positions(*counts)
        size = int(np.prod(counts[0]))
        weights = [self.mixed[:, *map(slice, own)] for own in counts]
        given, first = {}, fine[0] - 1
        scores = np.zeros((rows, first + len(scales) - 1, positions.shape[1]))
        shares = np.empty((*scores.shape[:2], self.shares.shape[2]))
        for at, (name, *own) in enumerate(zip(scales, *counts, strict=True)):
            nodes, pair = _nodes(self.axes[:, at], tuple(own), rounding)
            given[name] = scales[name].inverse(nodes).take(positions[at], axis=1)
            place, degrees = ([at - len(scales)], 1) if at else (slice(first), first)
            scores[:, place, :size] = pair[0].scores[:, :degrees].take(positions[at, :size], axis=2)
            shares[:, place] = pair[0].polynomials[:, :degrees, :degrees] @ self.shares[:, place]
            # Each turn trades the first axis of powers for a last axis of nodes.
            for which, rule in enumerate(pair):
                weights[which] = weights[which].reshape(rows, own[which], -1).mT @ rule.lagrange
        doubts = np.concatenate([weights[0].reshape(rows, -1), -weights[1].reshape(rows, -1)], 1)
        fine_weights = doubts.copy()
        fine_weights[:, size:] = 0
        others = (each.name for each in fields(kind) if each.name not in scales)
        components = kind(**given, **dict(zip(others, self.known.T[..., None], strict=True)))
        regression = _regression(scores, _triangular(shares), fine_weights, first)
        return Rules(components, fine_weights, doubts, *regression)


def fields_of(parts: Distribution) -> dict[str, Array]:
    """By name. Each axis has a value for every draw, even if it is a constant."""
    given = {each.name: getattr(parts, each.name) for each in fields(parts)}
    draws = max(values.shape[1] for values in given.values())
    return given | {n: given[n].repeat(draws, 1) for n in parts.axes() if given[n].shape[1] < draws}


def counts_of(order: Order, axes: int) -> tuple[int, ...]:
    return order[0], *[order[1]] * (axes - 1)


class _Axis(NamedTuple):
    summary: Array
    shares: Array
    powers: Array  # (rows, powers, draws)
    weighted: Array


def _axis(values: Array, scale: Scale, count: int, precision: type, weights: Array | None) -> _Axis:
    values = scale.forward(values)
    few = values[:, ::STRIDE] - values[:, :1]
    origin = few.sum(axis=1) / few.shape[1]
    unit = np.sqrt(np.vecdot(few, few) / few.shape[1] - origin * origin)
    origin += values[:, 0]
    if not (varies := unit.all()):
        unit = np.where(unit == 0, np.ptp(values, axis=1), unit)
    table: Array = np.empty((count + 1, *values.shape), precision)
    table[0] = 1
    np.subtract(values, origin[:, None], out=table[1], casting="same_kind")
    table[1] *= (1 / (unit if varies else np.where(unit, unit, 1))).astype(precision)[:, None]
    for power in range(2, count + 1):
        np.multiply(table[power - 1], table[1], out=table[power])
    powers = table.swapaxes(0, 1)
    weighted = (
        powers[:, :-1] if weights is None else powers[:, :-1] * weights.astype(precision)[:, None]
    )
    summary = np.zeros((len(weighted), 2 + 2 * count))
    summary[:, 0], summary[:, 1], moments = origin, unit, summary[:, 2:]
    means, shares = batch_errors(table[1:-1], weights)
    moments[:, 3::2] = np.vecdot(weighted[:, 1:], powers[:, 2:])
    moments[:, 4::2] = np.vecdot(weighted[:, 2:], powers[:, 2:-1])
    moments /= values.shape[1] if weights is None else 1
    moments[:, 0], moments[:, 1:3] = 1, means[:2].T
    if not varies:  # any nodes will do for a constant, so it gets a normal's
        moments[summary[:, 1] == 0] = _normal_moments(2 * count)
    return _Axis(summary, shares.swapaxes(0, 1), powers[:, :-1], weighted)


def _mixed(axes: Sequence[_Axis], is_weighted: bool) -> Array:
    """The means of products of their powers: (rows, the first axis's, all the others')."""
    first, *rest = axes
    own = first.summary[:, 2 : 2 + first.powers.shape[1], None]
    if not rest:
        return own
    others = reduce(products, (each.powers for each in rest))[:, None, 1:]
    found = np.empty((max(len(own), len(others)), own.shape[1], 1 + others.shape[2]))
    # A matrix product would round each moment differently for each order.
    found[:, :1, 1:] = np.vecdot(first.weighted[: None if is_weighted else 1, :1, None], others)
    found[:, 1:, 1:] = np.vecdot(first.weighted[:, 1:, None], others)
    found[..., 1:] /= 1 if is_weighted else others.shape[3]
    found[..., :1] = own
    return found


class _Draws:
    """One row of draws, as the key of a cache."""

    def __init__(self, values: Array) -> None:
        self.values, self.data = values.copy(), values.tobytes()

    def __hash__(self) -> int:
        return hash(self.data[:64])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Draws) and self.data == other.data


@lru_cache(maxsize=8)
def _shared_axis(draws: _Draws, scale: Scale, count: int, precision: type) -> _Axis:
    """Most parameters have the same draws in every row."""
    return _axis(draws.values, scale, count, precision, None)


def _triangular(shares: Array) -> Array:
    """A square matrix with the same products between its rows, which is quicker to carry around."""
    found = np.zeros((*shares.shape[:2], shares.shape[1]))
    for at in range(shares.shape[1]):
        own = shares[:, at]
        overlaps = np.vecdot(shares[:, at:], own[:, None])
        size = np.sqrt(overlaps[:, :1]) + 1e-300
        found[:, at:, at] = overlaps / size
        shares[:, at + 1 :] -= (found[:, at + 1 :, at] / size)[..., None] * own[:, None]
    return found


def _regression(scores: Array, shares: Array, weights: Array, first: int) -> tuple[Array, Array]:
    """The loadings and the shares, once each score after the `first` few is cleared of others."""
    loadings = scores * weights[:, None]
    for at in range(first, scores.shape[1]):
        overlap = np.vecdot(loadings[:, :at], scores[:, [at]])
        scores[:, at] -= np.vecmat(overlap, scores[:, :at])
        # An axis that is constant, or follows the others, has nothing left.
        size = np.sqrt(np.maximum(np.vecdot(scores[:, at] ** 2, weights), 1e-4))[:, None]
        scores[:, at] /= size
        shares[:, at] = (shares[:, at] - np.vecmat(overlap, shares[:, :at])) / size
        loadings[:, at] = scores[:, at] * weights
    return loadings, shares


def _nodes(
    summary: Array, counts: tuple[int, ...], rounding: float
) -> tuple[Array, Sequence[GaussRule]]:
    """One axis's nodes under both rules. If the rows agree, there is just one row of them."""
    if (summary == summary[0]).all():
        summary = summary[:1]
        pair = shared_gauss_rules(summary[0, 2:].tobytes(), counts, rounding)
    else:
        pair = gauss_rules(summary[:, 2:], counts, rounding)
    nodes = np.concatenate([each.nodes for each in pair], axis=1)
    return summary[:, :1] + summary[:, 1:2] * nodes, pair


def products(first: Array, second: Array) -> Array:
    """Of every pair of functions, given as (rows or 1, functions, draws)."""
    both = first[:, :, None] * second[:, None]
    return both.reshape(len(both), -1, both.shape[-1])


@cache
def _positions(fine: tuple[int, ...], coarse: tuple[int, ...]) -> Array:
    """(axes, nodes): where each node of the two grids is among each axis's own nodes."""
    first, second = (np.indices(counts).reshape(len(counts), -1) for counts in (fine, coarse))
    return np.hstack([first, second + np.array(fine)[:, None]])


def _normal_moments(count: int) -> Array:
    is_odd = np.arange(count) % 2
    return np.where(is_odd, 0, np.cumprod(np.where(is_odd, np.arange(count), 1.0)))
