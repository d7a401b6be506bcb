"""The game against nature, who picks the class priors: a linear programme over rules.

The best reply to any priors is their Bayes rule, so rules are generated as they are needed. The
lottery over those found bounds the game's value from above, and each best reply from below.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from bayespp.errors import SpecError
from bayespp.support import Array

type Reply = Callable[[Array], Array]  # class priors to the class risks of their Bayes rule

MOST_CORNERS = 5000
MOST_RULES = 1500
ACCEPTABLE_GAP = 1e-3  # relative; the search aims far lower


@dataclass(frozen=True)
class Equilibrium:
    shares: Array  # the lottery over Bayes rules
    rule_priors: Array  # (rules, classes): the priors that each is Bayes for
    class_risks: Array
    least_favourable: Array
    value: float
    gap: float  # between the upper and lower bounds on the value


@dataclass
class Game:
    """The worst case over a convex set of priors is at one of its `corners`."""

    reply: Reply
    corners: Array
    priors: list[Array] = field(default_factory=list)
    risks: list[Array] = field(default_factory=list)

    def best_risks(self) -> Array:
        """The Bayes risk at each corner. Regret is the excess over this."""
        return np.array([corner @ self._answer(corner) for corner in self.corners])

    def solve(self, allowances: Array, tolerance: float) -> Equilibrium:
        """Minimise the largest of corner @ class risks - allowance."""
        if not self.risks:
            self._add(self.corners.mean(axis=0))
        while True:
            payoffs = self.corners @ np.transpose(self.risks) - allowances[:, None]
            size = max(abs(payoffs).max(), abs(allowances).max()) or 1.0
            shares, nature = _matrix_game(payoffs / size)
            priors, value = nature @ self.corners, float((payoffs @ shares).max())
            risks = self._answer(priors)
            gap = max(value - (priors @ risks - nature @ allowances), 0.0)
            known = any(np.array_equal(risks, other) for other in self.risks)
            if gap <= tolerance * size or known or len(self.risks) >= MOST_RULES:
                break
            self._add(priors, risks)
        if gap > ACCEPTABLE_GAP * size:
            raise SpecError(
                f"The minimax programme stopped with a duality gap of {gap:.3g}. "
                "Merge classes, or narrow the bounds on their priors."
            )
        used = shares > 1e-9
        shares = shares[used] / shares[used].sum()
        class_risks = shares @ np.array(self.risks)[used]
        return Equilibrium(
            shares, np.array(self.priors)[used], class_risks, priors, value, float(gap)
        )

    def _add(self, priors: Array, risks: Array | None = None) -> None:
        self.priors.append(_interior(priors))
        self.risks.append(self._answer(priors) if risks is None else risks)

    def _answer(self, priors: Array) -> Array:
        return self.reply(_interior(priors))


def corners(low: Array, high: Array) -> Array:
    """The vertices of the priors between these bounds: all classes but one sit at a bound."""
    if low.sum() > 1 + 1e-9 or high.sum() < 1 - 1e-9:
        raise SpecError("No class priors within these bounds sum to 1. Widen them.")
    room, spare = high - low, 1 - low.sum()

    def fillings(raised: tuple[int, ...], left: float) -> Iterator[Array]:
        for last in set(range(len(low))) - set(raised):
            if left <= room[last] + 1e-12:
                corner = low.copy()
                corner[list(raised)] = high[list(raised)]
                corner[last] += left
                yield corner
            elif room[last] > 0 and last > max(raised, default=-1) and left <= room.sum():
                yield from fillings((*raised, last), left - room[last])

    found: dict[bytes, Array] = {}
    for count, corner in enumerate(fillings((), max(spare, 0))):
        found[corner.round(10).tobytes()] = corner
        if count > MOST_CORNERS:
            raise SpecError(
                f"These bounds have over {MOST_CORNERS:,} extreme cases. Bound fewer classes."
            )
    return np.array(list(found.values()))


def _interior(priors: Array) -> Array:
    """A class with no prior still breaks ties, so that no rule is needlessly bad for it."""
    return np.maximum(priors, 1e-8)


def _matrix_game(payoffs: Array) -> tuple[Array, Array]:
    """Optimal lotteries over the columns, which pay, and over the rows, which gain."""
    from scipy.optimize import linprog

    rows, columns = payoffs.shape
    result = linprog(
        np.append(np.zeros(columns), 1),
        A_ub=np.column_stack([payoffs, -np.ones(rows)]),
        b_ub=np.zeros(rows),
        A_eq=np.append(np.ones(columns), 0)[None],
        b_eq=[1],
        bounds=[(0, None)] * columns + [(None, None)],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    nature = np.maximum(-result.ineqlin.marginals, 0)
    return result.x[:-1], nature / nature.sum()
