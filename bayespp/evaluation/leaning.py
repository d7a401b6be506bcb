"""The error that a doubly robust estimate takes from the model, and that its rows do not show.

The estimate is t - b + the weighted losses, where t is the model's mean loss under the actions and
b its weighted mean under the treatments given. If the weights are right, t and b move together
from draw to draw. Where they are wrong, or no row got an action, the rest is the model's own doubt.
"""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from bayespp.decision.risks import Risks
from bayespp.decision.strategies import Treating
from bayespp.evaluation.robust import Robust
from bayespp.fitting.result import Fit
from bayespp.fitting.validation.unseen import UnseenRows
from bayespp.support import Array

DRAWS = 200


@dataclass(frozen=True)
class Leaning:
    fit: Fit
    is_held_out: bool
    # t and b (2, draws), by a policy's name or an option's position.
    totals: Mapping[Hashable, Array]

    @classmethod
    def of(cls, unseen: UnseenRows, strategy: Treating, robust: Robust) -> Self:
        (choices, _, taken), weights, mixes = robust.options, robust.weights, robust.mixes
        decided = taken.any(axis=1)
        given = unseen.fit.thinned(DRAWS).predictive(unseen.rows.table)
        assert given.counterfactuals
        shares = unseen.rows.counts * decided / ((unseen.rows.counts @ decided) or 1)
        totals: dict[Hashable, Array] = {name: np.zeros((2, given.draw_count)) for name in mixes}
        for at, own in enumerate(choices.T):
            parts = np.array([shares, *(mix[:, at] * shares for mix in mixes.values())])
            [t] = strategy.arm(given.counterfactuals, own).collect(partial(_total, parts))
            risks = given.transformed(strategy.risks_of(given, own))
            [b] = risks.collect(partial(_total, parts * weights[:, at]))
            totals[at], *others = np.stack([t.sum(axis=0), b.sum(axis=0)], axis=1)
            for name, each in zip(mixes, others, strict=True):
                totals[name] += each
        return cls(unseen.fit, unseen.is_held_out, totals)

    def error(self, name: Hashable, other: "Leaning | None" = None, its: Hashable = "") -> float:
        """Of one policy's cost, or of that less another's."""
        if other is not None and other.fit is not self.fit:
            return math.hypot(self.error(name), other.error(its))
        nothing = np.zeros((2, 1))
        t, b = self.totals.get(name, nothing) - (other.totals.get(its, nothing) if other else 0)
        # On its own training rows, the model also errs with the weighted losses.
        return math.sqrt(max(np.var(t - b), 0 if self.is_held_out else np.var(t) - np.var(b)))


def _total(parts: Array, risks: Risks, rows: slice) -> list[Array]:
    return [(parts[:, rows] @ np.nan_to_num(risks.estimates[0][:, 0]))[None]]
