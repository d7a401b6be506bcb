"""Which actions a search tries before it refines any. Actions are (rows, any)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from bayespp.predictive import roots_between, with_roots
from bayespp.support import Array

type Risk = Callable[[Array], Array]  # an action per row to its risk
type Bounds = tuple[float, float] | None

BESIDE = 1e-8  # of a break: how far from it an action is plainly on one side, in the bulk's widths
AROUND_A_COUNT = np.array([-1, -0.5, 0, 1e-3, 0.5, 1])
MOST_COUNTS, FINE_GRID = 512, 129
BULGE = 1e-6  # above a chord, as a share of its rise, that is not an error of integration
ROUNDING = 1e-14  # of a risk


class Hints(NamedTuple):
    """What is known of where a risk may jump."""

    steps: Sequence[Callable[[Array], Array]] = ()  # of actions (any, rows): at their roots
    is_count: bool = False  # wherever the action passes an outcome, too
    is_opaque: bool = False  # anywhere, as the loss is a Python function

    def breaks(self, grid: Array, width: Array, bounds: Bounds) -> Array:
        """Each root of a step within the grid, and an action on either side; padded with NaN."""
        if bounds:  # a break at a bound is found only from beyond it
            grid = np.hstack([grid, bounds + np.outer(width, [-1, 1])])
        points, found = np.sort(grid, axis=1).T.copy(), [grid[:, :0].T]
        for step in self.steps:
            for root in roots_between(step, points):
                gap = BESIDE * width + 8 * np.spacing(abs(root))
                # A loss such as `action != 20` needs the root to the last digit.
                exact = root - step(root) * 2 * gap / (step(root + gap) - step(root - gap))
                exact = np.where(abs(step(exact)) < abs(step(root)), exact, root)
                exact = np.where(root < points[-1], exact, np.nan)
                found += [exact - gap, exact, exact + gap]
            points = with_roots(step, points)
        breaks, (low, high) = np.concatenate(found).T, bounds or (-np.inf, np.inf)
        return np.where((breaks >= low) & (breaks <= high), breaks, np.nan)


class Scan(NamedTuple):
    """The actions that were tried, in order, and their risks."""

    actions: Array
    risks: Array

    @classmethod
    def of(cls, risk: Risk, actions: Array) -> Self:
        actions = np.sort(actions, axis=1)
        is_new = np.r_[True, (actions[:, 1:] != actions[:, :-1]).any(axis=0)]
        risks = np.column_stack([risk(action) for action in actions.T[is_new]])
        return cls(actions, risks[:, is_new.cumsum() - 1])

    @property
    def best(self) -> Array:
        return np.take_along_axis(self.actions, self.risks.argmin(axis=1, keepdims=True), 1)

    def joined(self, other: "Scan") -> "Scan":
        actions, risks = map(np.hstack, zip(self, other, strict=True))
        order = np.argsort(actions, axis=1)
        return Scan(*(np.take_along_axis(each, order, 1) for each in (actions, risks)))

    def sides(self) -> tuple["Scan", "Scan"]:
        """Each action's nearest different one below, and above; at an end, itself."""
        places, rises = np.arange(self.actions.shape[1]), np.diff(self.actions) > 0
        below = np.where(np.pad(rises, ((0, 0), (1, 0))), places - 1, 0)
        above = np.where(np.pad(rises, ((0, 0), (0, 1))), places + 1, places[-1])
        lower, upper = (
            Scan(*(np.take_along_axis(each, at, 1) for each in self))
            for at in (
                np.maximum.accumulate(below, axis=1),
                np.minimum.accumulate(above[:, ::-1], axis=1)[:, ::-1],
            )
        )
        return lower, upper

    def dips(self) -> Array:
        """Where an action beats its neighbours, and one between them might be the best of all."""
        below, above = (side.risks for side in self.sides())
        higher, lowest = np.maximum(below, above), self.risks.min(axis=1, keepdims=True)
        is_dip = (self.risks <= np.minimum(below, above)) & (2 * self.risks - higher <= lowest)
        is_dip &= higher - self.risks > ROUNDING * abs(self.risks)
        return is_dip & (np.diff(self.actions, prepend=-np.inf) > 0)

    def is_convex(self) -> Array:
        below, above = self.sides()
        share = (self.actions - below.actions) / (above.actions - below.actions)
        chord = below.risks + share * (above.risks - below.risks)
        allowed = ROUNDING * abs(self.risks) + BULGE * abs(above.risks - below.risks)
        return ~(self.risks - chord > allowed).any(axis=1)


def scanned(risk: Risk, grid: Array, bulk: Array, bounds: Bounds, hints: Hints) -> Scan:
    """The grid, the breaks, and in rows whose risk is rugged, a finer grid between `bulk`'s ends.

    A row with fewer actions to try than others repeats one, so they do not change its answer.
    """

    def tried(actions: Array) -> Scan:
        actions = np.where(np.isnan(actions), grid[:, :1], actions)
        return Scan.of(risk, actions.clip(*bounds) if bounds else actions)

    low, high = np.hsplit(bulk.clip(*bounds) if bounds else bulk, 2)
    scan = tried(np.hstack([grid, hints.breaks(grid, np.ptp(bulk, axis=1), bounds)]))
    is_rugged = hints.is_opaque & ~scan.is_convex()
    if hints.is_count:
        near = tried(scan.best.round() + AROUND_A_COUNT)
        jumps = ~near.is_convex()
        is_rugged |= jumps | (scan.dips().sum(axis=1) > 1)
        scan, finer = scan.joined(near), _multiples(np.where(jumps, 0.5, 1), low, high, is_rugged)
    else:
        finer = low + (high - low) * np.linspace(0, 1, FINE_GRID)
    if not is_rugged.any():
        return scan
    return scan.joined(tried(np.where(is_rugged[:, None], finer, np.nan)))


def _multiples(unit: Array, low: Array, high: Array, is_wanted: Array) -> Array:
    """Every multiple of a row's unit between its two ends or, if they are too many, some."""
    first, last = np.floor(low / unit[:, None]), np.ceil(high / unit[:, None])
    count = np.nan_to_num(last - first)[is_wanted].max(initial=0) + 1
    shares = np.linspace(0, 1, int(min(count, MOST_COUNTS)))
    return (first + (last - first) * shares).round() * unit[:, None]
