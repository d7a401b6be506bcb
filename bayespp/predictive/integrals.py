"""E[f(Y)] under a few components, for functions f whose kinks and jumps can be found.

Counts are summed. Other outcomes are integrated over panels that widen away from the median, and
that are cut again wherever f has a break. Arrays are (points, cases, rows): with so few points,
NumPy is quick only along the rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial import chebyshev, legendre
from scipy.special import expit, logit, ndtr

from bayespp.predictive.distribution import Distribution, Support
from bayespp.predictive.roots import with_roots
from bayespp.support import Array

type OfOutcomes = Callable[[Array], Array]  # f, or a switch: f may break where that changes sign

_SIDE = np.array([0.7, 1.4, 2.1, 2.8, 3.8, 5.5, 8, 12])
EDGES = np.r_[-_SIDE[::-1], 0, _SIDE]  # a position is asinh of spreads from the median
NEGLIGIBLE = 1e-13  # the density of a position, at which the panels end
MOST_COUNTS = 2048


class Points(NamedTuple):
    outcomes: Array
    weights: Array


@dataclass(frozen=True)
class Panels:
    """Where some rows' outcomes lie. A row that cannot be covered has NaN."""

    support: Support
    centre: Array  # on the link's scale
    spreads: tuple[Array, Array]  # below and above
    edges: Array  # (any, 1, rows), in order. The outer ones may repeat
    first: int = 0  # the place of the first among EDGES

    @classmethod
    def of(cls, parts: Distribution, typical: Distribution, widening: Array) -> Self:
        """They cover all `parts`, which together are `widening` times as wide as a typical one."""
        support = parts.support
        levels = ndtr(np.minimum(widening, 5)[:, None] * np.array([-1, 0, 1]))
        if support.atoms:
            atom = typical.cdf(np.full((1, 1), support.low))
            levels = atom + (1 - atom) * levels
        low, centre, high = _link(support)[0](typical.quantile(levels)).T.copy()
        spreads = centre - low, high - centre
        if support.discrete:
            spreads = (np.sqrt(typical.variance()[:, 0]) * widening + 0.5,) * 2
        whole = cls(support, centre, spreads, EDGES[:, None, None] + 0 * centre)
        y, slopes = whole.outcomes(whole.edges)
        matters = (densities(parts, y).max(axis=0) * slopes > NEGLIGIBLE) | (whole.edges == 0)
        first = np.maximum(matters.argmax(axis=0) - 1, 0)
        last = np.minimum(len(EDGES) - matters[::-1].argmax(axis=0), len(EDGES) - 1)
        used = np.arange(first.min(), last.max() + 1)[:, None, None].clip(first, last)
        return replace(whole, edges=EDGES[used] + 0 * centre, first=int(first.min()))

    def outcomes(self, positions: Array) -> Points:
        """The weights are their slopes."""
        growth = np.exp(positions)
        falling = np.where(positions < 0, *self.spreads) / (2 * growth)
        rising = falling * growth * growth
        y, slopes = _link(self.support)[1](self.centre + (rising - falling))
        return Points(y, slopes * (rising + falling))

    def ends(self) -> Points:
        """Less lies beyond the panels than at these two points."""
        y, slopes = self.outcomes(self.edges[[0, -1]])
        return Points(y.clip(self.support.low), slopes * (y >= self.support.low))

    def counts(self) -> Points:
        low, high = self.ends().outcomes
        sizes = np.where(high - low < MOST_COUNTS, high - low + 1, 0)
        steps = np.arange(max(sizes.max(), 1))[:, None, None]
        return Points(np.minimum(low + steps, high), np.where(sizes, steps < sizes, np.nan))

    def cuts(self, switches: Sequence[OfOutcomes], cases: int) -> Array:
        """The positions of the edges and the breaks."""
        if not switches:
            return self.edges
        y = self.outcomes(self.edges).outcomes.repeat(cases, axis=1)
        for switch in switches:  # inner ones come first, so each is smooth between these points
            y = with_roots(switch, y)
        distances = _link(self.support)[0](y) - self.centre
        cuts = np.arcsinh(distances / np.where(distances < 0, *self.spreads))
        return np.minimum(np.maximum(cuts, self.edges[0]), self.edges[-1])

    def points(self, cuts: Array, count: int, is_check: bool = False) -> Points:
        """A rule with `count` points between cuts. Its weights leave out the density."""
        positions, weights = _rule(cuts, count, is_check)
        y, slopes = self.outcomes(positions)
        return self.with_atoms(y, slopes * weights, np.ones(len(self.support.atoms)))

    def with_atoms(self, y: Array, weights: Array, masses: Array) -> Points:
        y, weights = (each.reshape(-1, *y.shape[-2:]) for each in (y, weights))
        for atom, mass in zip(self.support.atoms, masses, strict=True):
            y, weights = (
                np.concatenate([a, 0 * a[:1] + b]) for a, b in ((y, atom), (weights, mass))
            )
        return Points(y, weights)


@dataclass(frozen=True)
class Table:
    """A mixture's density, as a polynomial on each panel, so that its components cost nothing.

    The polynomial is of the eighth root, which keeps some digits far into the tails.
    """

    panels: Panels
    coefficients: Array  # (2, powers, panels, rows): in full, and less the last Chebyshev term
    masses: Array  # of the atoms

    @classmethod
    def of(cls, panels: Panels, parts: Distribution, weights: Array, degree: int) -> Self:
        def density(y: Array) -> Array:
            return np.einsum("kpcr,kr->pcr", densities(parts, y), weights.T.copy())

        nodes, to_coefficients = _interpolation(degree)
        edges = panels.edges[:, 0]
        y, slopes = panels.outcomes(
            edges[:-1] + np.diff(edges, axis=0) * (1 + nodes[:, None, None]) / 2
        )
        roots = np.sqrt(np.sqrt(np.sqrt(abs(density(y) * slopes))))
        atoms = np.array(panels.support.atoms)[:, None, None] + 0 * panels.centre
        masses = density(atoms) if len(atoms) else atoms
        return cls(panels, np.tensordot(to_coefficients, roots, 1), masses)

    def points(self, cuts: Array, count: int, is_check: bool = False) -> Points:
        """Their weights are probabilities."""
        coefficients = self.coefficients[int(is_check)]
        _, panels, rows = coefficients.shape
        own = EDGES[self.panels.first :][: panels + 1]
        panel = own[1:-1].searchsorted((cuts[:-1] + cuts[1:]) / 2)
        taken = coefficients.reshape(-1, panels * rows).take(panel * rows + np.arange(rows), axis=1)
        positions, weights = _rule(cuts, count, is_check)
        within = positions - ((own[:-1] + own[1:]) / 2)[panel]
        within *= (2 / np.diff(own))[panel]
        density = taken[-1] * within
        for each in taken[-2:0:-1]:
            density += each
            density *= within
        density += taken[0]
        for _ in range(3):
            density *= density
        density *= weights
        return self.panels.with_atoms(
            self.panels.outcomes(positions).outcomes, density, self.masses
        )


def densities(parts: Distribution, y: Array) -> Array:
    """(components, points, cases, rows)."""
    return parts.apply(lambda values: values.T[:, None, None].copy()).density(y[None])


def integrals(f: OfOutcomes, parts: Distribution, points: Points, missed: float) -> Array:
    """(components, cases, rows). NaN where the points' probability is off by more than `missed`."""
    masses = densities(parts, points.outcomes)
    masses *= points.weights
    found = np.einsum("kpcr,pcr->kcr", masses, f(points.outcomes))
    return np.where(abs(masses.sum(axis=1) - 1) < missed, found, np.nan)


def _link(support: Support) -> tuple[OfOutcomes, Callable[[Array], tuple[Array, Array | float]]]:
    """From outcomes to the whole line; and back, with the slope. No point falls on a bound."""
    if support.discrete or support.low < 0:
        return lambda y: y, lambda u: (u.round() if support.discrete else u, 1.0)
    if np.isinf(support.high):
        return np.log, lambda u: (y := np.exp(u.clip(-300, 300)), y)
    return logit, lambda u: (y := expit(u.clip(-300, 35)), y * (1 - y))


def _rule(cuts: Array, count: int, is_check: bool) -> tuple[Array, Array]:
    """Positions and weights, (count, panels, cases, rows)."""
    (nodes, weights), widths = _unit_rule(count, is_check), cuts[1:] - cuts[:-1]
    return cuts[:-1] + nodes * widths, weights * widths


@cache
def _unit_rule(count: int, is_check: bool) -> tuple[Array, Array]:
    """Gauss's or, to check it, Lobatto's.

    Their errors have opposite signs, and only Lobatto's sees a jump close to a panel's end.
    """
    nodes, weights = legendre.leggauss(count)
    if is_check:
        polynomial = legendre.Legendre.basis(count)
        nodes = np.r_[-1, polynomial.deriv().roots().real, 1]
        nodes, weights = (
            nodes.clip(-1 + 1e-8, 1 - 1e-8),
            2 / (count * (count + 1) * polynomial(nodes) ** 2),
        )
    return (1 + nodes[:, None, None, None]) / 2, weights[:, None, None, None] / 2


@cache
def _interpolation(degree: int) -> tuple[Array, Array]:
    """Nodes, and the matrices from values there to the two sets of coefficients."""
    nodes = chebyshev.chebpts1(degree + 1)
    basis = chebyshev.chebvander(nodes, degree)
    shortened = basis[:, :-1] @ np.linalg.inv(basis)[:-1]
    inverse = np.linalg.inv(np.vander(nodes, increasing=True))
    return nodes, np.array([inverse, inverse @ shortened])
