"""E[f(Y) | row, draw] for every draw, from a few integrals.

As a function of the parameters it is smooth even where f is not. So it is integrated on a Chebyshev
grid that spans a row's draws, and interpolated. The last coefficients show the error.
"""

from collections.abc import Sequence
from functools import cache, reduce

import numpy as np
from numpy.polynomial import chebyshev
from numpy.polynomial.polynomial import polyvander

from bayespp.predictive.cloud import Order, counts_of, fields_of, products
from bayespp.predictive.distribution import Distribution
from bayespp.predictive.integrals import OfOutcomes, Panels, Points, densities, integrals
from bayespp.support import Array

TOLERANCE = 0.002  # of the spread between the draws: an eighth of the error of 4,000 draws' mean
FINEST = 1e-7  # of the result
POLE = 100  # times the largest value elsewhere
MOST_IN_SINGLE = 9  # powers, in single precision


class Surface:
    """A grid for some rows."""

    def __init__(self, parts: Distribution, order: Order) -> None:
        given, scales = fields_of(parts), parts.axes()
        self.rows, self.counts = max(map(len, given.values())), counts_of(order, len(scales))
        self.precision: type = np.float32 if order[0] <= MOST_IN_SINGLE else np.float64
        places = np.indices(self.counts).reshape(len(scales), -1)
        nodes, middles, tables = dict(given), dict(given), []
        for (name, scale), count, place in zip(scales.items(), self.counts, places, strict=True):
            values = scale.forward(given[name])
            low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
            middle, half = (low + high) / 2, (high - low) / 2
            nodes[name], middles[name] = (
                scale.inverse(middle + half * _chebyshev(count)[0][place]),
                scale.inverse(middle),
            )
            scaled = (values - middle) * np.where(half == 0, 0, 1 / half)
            tables.append(scaled.astype(self.precision))
        self.scaled, *others = tables
        powers = (polyvander(x, n - 1).mT for x, n in zip(others, self.counts[1:], strict=True))
        self.others = reduce(
            products, powers, np.ones((1, 1, self.scaled.shape[1]), self.precision)
        )
        self.nodes, typical = type(parts)(**nodes), type(parts)(**middles)
        # The grid's first and last nodes are some four standard deviations from its middle.
        means = self.nodes.mean() + np.zeros((self.rows, 1))
        between = np.square(np.ptp(means, axis=1) / 8)
        widening = np.sqrt(1 + between / (typical.variance()[:, 0] + 1e-300))
        self.panels = Panels.of(self.nodes, typical, widening)

    def expectations(self, f: OfOutcomes, switches: Sequence[OfOutcomes]) -> Array:
        """(rows, draws); NaN in a row that fails a check."""
        panels, count = self.panels, self.counts[0] + 1
        if panels.support.discrete:
            values, doubt = integrals(f, self.nodes, panels.counts(), TOLERANCE), 0.0
        else:
            cuts = panels.cuts(switches, 1)
            inner, outer = (panels.points(cuts, count, is_check) for is_check in (False, True))
            values = integrals(f, self.nodes, inner, TOLERANCE)
            # The corners of the grid are the hardest to integrate.
            corners = np.arange(len(values)).reshape(self.counts)
            corners = corners[np.ix_(*[[0, -1]] * corners.ndim)].ravel()
            hardest = self.nodes.apply(lambda a: a if a.shape[1] == 1 else a[:, corners])
            doubt = abs(integrals(f, hardest, outer, TOLERANCE) - values[corners]).max(axis=0)[0]
            # Only the second rule comes close to a cut, where there may be a pole.
            usual, largest = (abs(f(each.outcomes)).max(axis=(0, 1)) for each in (inner, outer))
            doubt[largest > POLE * usual] = np.nan
        y, slopes = panels.ends()
        ends = Points(y, slopes * densities(self.nodes, y).max(axis=0))
        doubt = doubt + (abs(f(y)) * ends.weights).sum(axis=0)[0]

        values = values[:, 0].T
        middle, unit = values.mean(axis=1), np.ptp(values, axis=1) + 1e-300
        coefficients = ((values - middle[:, None]) / unit[:, None]).reshape(-1, *self.counts)
        for axis, size in enumerate(self.counts, start=1):
            terms = np.moveaxis(coefficients, axis, -1) @ _chebyshev(size)[2]
            third, second, last = abs(terms).reshape(self.rows, -1, 3).max(axis=1).T
            # Symmetry can make every other term vanish.
            doubt = doubt + unit * np.maximum(last, second * np.fmin(second / third, 1))
        for size in self.counts:  # each turn trades the first axis of nodes for a last of powers
            coefficients = coefficients.reshape(self.rows, size, -1).mT @ _chebyshev(size)[1].T
        sizes = abs(coefficients).reshape(self.rows, -1).sum(axis=1)
        doubt = doubt + unit * sizes * float(np.finfo(self.precision).eps)
        by_power = (
            coefficients.reshape(self.rows, self.counts[0], -1).astype(self.precision) @ self.others
        )
        total = by_power[:, -1]
        for power in range(self.counts[0] - 2, -1, -1):
            total = total * self.scaled
            total += by_power[:, power]
        mean = np.einsum("rd->r", total) / total.shape[1]
        spread = unit * np.sqrt(np.maximum(np.vecdot(total, total) / total.shape[1] - mean**2, 0))
        is_sound = doubt <= TOLERANCE * spread + FINEST * abs(middle + unit * mean)
        return total * unit[:, None] + np.where(is_sound, middle, np.nan)[:, None]


@cache
def _chebyshev(count: int) -> tuple[Array, Array, Array]:
    """The nodes; and from values there, to the coefficients of powers and of the last terms."""
    nodes = chebyshev.chebpts1(count)
    last = np.linalg.inv(chebyshev.chebvander(nodes, count - 1))[-3:].T
    return nodes, np.linalg.inv(np.vander(nodes, increasing=True)), last
