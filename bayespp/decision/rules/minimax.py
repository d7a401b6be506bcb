"""The least worst case over unknown class priors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayespp.decision.actions import bayes_actions
from bayespp.decision.game import Equilibrium, Game, Reply, corners
from bayespp.decision.labels import Labels
from bayespp.decision.rules.tuned import Cases, RandomisedRule, TunedRule, at_class_priors
from bayespp.errors import DataError, SpecError
from bayespp.support import Array, number
from bayespp.support.formatting import FEWEST_ROWS, as_stated, roughly
from bayespp.tables import Label

CORRECTION_ROUNDS = 5
# The worst of several uncertain risks is likelier to come from the most uncertain one.
CAUTION = 0.5  # standard errors


@dataclass(frozen=True)
class Minimax(TunedRule):
    """Minimise the worst expected cost over all class priors, or those within `bounds`.

    `bounds` gives some classes a (lowest, highest) rate. With `regret`, what is minimised is the
    worst excess over the rule that knows the priors. p(columns | class) is taken to stay the same.
    """

    bounds: Mapping[Label, Sequence[float]] | None = None
    regret: bool = False

    takes_class_priors = False

    def __post_init__(self) -> None:
        if not isinstance(self.regret, bool) or not isinstance(self.bounds, Mapping | None):
            raise SpecError(
                "Minimax takes bounds={class: (lowest, highest)} and regret=True or False."
            )
        for label, pair in (self.bounds or {}).items():
            is_pair = isinstance(pair, Sequence | np.ndarray) and len(pair) == 2
            if not (is_pair and 0 <= number(pair[0], "A bound") <= number(pair[1], "A bound") <= 1):
                raise SpecError(
                    f"The bounds on {label!r} must be (lowest, highest), from 0 to 1, not {pair!r}."
                )

    def check(self, labels: Labels) -> None:
        self._corners(labels)

    def aim(self) -> str:
        worst = "extra cost of not knowing the rates" if self.regret else "average cost"
        bounds = (self.bounds or {}).items()
        ranges = " and ".join(
            f"“{c}” from {as_stated(low)} to {as_stated(high)}" for c, (low, high) in bounds
        )
        scope = f"for any rate of {ranges}" if ranges else "however common each outcome becomes"
        return f"Actions keep the worst {worst} as low as possible, {scope}"

    def game(self, reply: Reply, labels: Labels) -> tuple[Game, Array]:
        """The game, and what is subtracted from the cost at each of its corners."""
        game = Game(reply, self._corners(labels))
        return game, game.best_risks() if self.regret else np.zeros(len(game.corners))

    def tune(
        self, lottery: RandomisedRule, cases: Cases, labels: Labels, seed: int
    ) -> RandomisedRule:
        """Solve the game on the model's probabilities, corrected by what the labels show."""
        for absent in set(range(len(labels.classes))) - set(cases.y.tolist()):
            raise DataError(
                "Minimax needs rows of every class to tune on; "
                f"there are none of {labels.classes[absent]!r}."
            )
        reply, shares = bayes_reply(cases)
        game, allowances = self.game(reply, labels)

        def adopted(solved: Equilibrium) -> RandomisedRule:
            prices = np.zeros((len(solved.shares), *cases.costs.shape[1:]))
            return RandomisedRule(solved.shares, solved.rule_priors / shares, prices)

        bias = np.zeros(len(shares))
        for done in range(CORRECTION_ROUNDS):
            solved = game.solve(allowances - game.corners @ bias, tolerance=1e-6)
            realised, errors = cases.class_risks(
                adopted(solved).action_probabilities(cases.probabilities, cases.costs)
            )
            discrepancy = realised + CAUTION * errors - solved.class_risks
            # A bias cancels in the regret, which is a difference between two rules' risks.
            if self.regret or np.allclose(discrepancy, bias, rtol=0, atol=0.1 * errors.min()):
                break
            bias += (discrepancy - bias) / (1 + done / 2)
        worst = game.corners[(game.corners @ realised - allowances).argmax()]
        findings: dict[str, Any] = {
            "least_favourable_priors": labels.by_class(solved.least_favourable),
            "class_risks": labels.by_class(realised),
            "class_risk_errors": labels.by_class(errors),
            "worst_regret" if self.regret else "worst_cost": float(
                (game.corners @ realised - allowances).max()
            ),
            "worst_case_error": float(np.linalg.norm(worst * errors)),
            "duality_gap": solved.gap,
        }
        if np.bincount(cases.y).min() < FEWEST_ROWS and np.ptp(cases.costs, axis=0).any():
            # Exact figures would spell out the costs of that class's few rows.
            for name in findings.keys() - {"least_favourable_priors", "duality_gap"}:
                own = findings[name]
                is_one = isinstance(own, float)
                findings[name] = roughly(own) if is_one else {c: roughly(x) for c, x in own.items()}
        return replace(adopted(solved), findings=findings)

    def _corners(self, labels: Labels) -> Array:
        low, high = np.zeros(len(labels.classes)), np.ones(len(labels.classes))
        for label, pair in (self.bounds or {}).items():
            low[labels.class_(label)], high[labels.class_(label)] = pair
        return corners(low, high)


def bayes_reply(cases: Cases) -> tuple[Reply, Array]:
    """The class risks of the Bayes rule at any priors, and the cases' own class shares.

    Each row stands for each class in proportion to its probability of it, which is far less noisy
    than going by its label, and makes the Bayes rule exactly the best reply.
    """
    masses = (
        cases.probabilities * at_class_priors(cases.y, cases.counts, cases.class_priors)[:, None]
    )
    shares = masses.sum(axis=0) / masses.sum()
    likelihoods = masses / masses.sum(axis=0)
    rows = np.arange(len(masses))

    def reply(priors: Array) -> Array:
        actions = bayes_actions(cases.probabilities * (priors / shares), cases.costs)
        return np.einsum("rc,rc->c", cases.costs[rows, actions], likelihoods)

    return reply, shares
