"""A rule for known distributions, and what it costs."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from bayespp.decision.rules import Rule
from bayespp.support.formatting import one_line
from bayespp.tables import Label


@dataclass(frozen=True, eq=False, repr=False)
class KnownSolution:
    """What `KnownClasses.solve` finds.

    Attributes
    ----------
    risk, class_risks
        The expected loss at `class_priors`, and within each true class.
    class_priors
        Those given or, under `Minimax`, the least favourable.
    regions
        A row for each `value`, or interval from `low` to `high`, and each `action` taken there,
        with its `probability`: below one where the rule randomises.
    action_rates
        p(action | class), as actions by classes.
    threshold
        For two classes and two actions. Where the first class's likelihood over the second's is
        above it, the action is the one that costs less in the first class.
    probability_of_mistake
        Of taking an action that is the cheapest for another class but not for the true one.
        Rejecting or referring is thus no mistake.
    regret
        The risk, less the Bayes risk at `class_priors`.
    duality_gap
        A bound on how far the rule is from the best under its criterion.
    """

    rule: Rule
    risk: float
    class_risks: Mapping[Label, float]
    class_priors: Mapping[Label, float]
    regions: pd.DataFrame
    action_rates: pd.DataFrame
    threshold: float | None
    probability_of_mistake: float
    regret: float
    duality_gap: float

    def __repr__(self) -> str:
        lines = [
            f"{self.rule!r}: risk {self.risk:.6g}, "
            f"probability of a mistake {self.probability_of_mistake:.6g}",
            f"Class priors: {one_line(self.class_priors, 6)}",
            f"Risk by class: {one_line(self.class_risks, 6)}",
        ]
        if self.threshold is not None:
            first, second = self.class_priors
            lines.append(f"Threshold on p(x | {first}) / p(x | {second}): {self.threshold:.6g}")
        return "\n".join([*lines, self.regions.to_string(index=False, max_rows=30)])
