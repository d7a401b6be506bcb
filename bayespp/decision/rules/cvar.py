"""Caution about each row's worst outcomes."""

from dataclasses import dataclass

import numpy as np

from bayespp.decision.actions import NO_ACTION, TIE, least
from bayespp.decision.expression import Columns
from bayespp.decision.losses import Linear, NumericLoss, per_node
from bayespp.decision.risks import Risks
from bayespp.decision.rules.base import Rule
from bayespp.decision.search import Solution, action_error, minimise
from bayespp.predictive import Mixture, average
from bayespp.support import Array, number
from bayespp.support.formatting import as_stated


@dataclass(frozen=True)
class CVaR(Rule):
    """Minimise the mean of the `worst` share of each row's loss. At 1 this is the Bayes rule."""

    worst: float = 0.05

    def __post_init__(self) -> None:
        if self.worst != 1:
            number(self.worst, "worst", 0, 1)

    def choose(self, risks: Risks) -> Array:
        losses, weights = risks.outcomes()
        edge = self._value_at_risk(losses, np.broadcast_to(weights[:, None], losses.shape))
        return _safest(edge + risks.mean_excess(edge) / self.worst, risks.expected)

    def aim(self) -> str:
        return f"Each action is the cheapest over its worst {as_stated(self.worst)} of outcomes"

    def solve(self, loss: NumericLoss, mixture: Mixture, columns: Columns) -> Solution:
        outcomes, weights = mixture.quadrature()

        def losses(action: Array) -> Array:
            return loss(action[:, None], outcomes, per_node(columns))

        def tail(action: Array) -> Array:
            return self._tail_mean(losses(action), weights)

        def excess(action: Array) -> Array:
            """Node by node; its average is the tail mean (Rockafellar and Uryasev)."""
            edge = self._value_at_risk(losses(action), weights)[:, None]
            return edge + np.maximum(losses(action) - edge, 0) / self.worst

        if len(allowed := loss.numeric_actions()):
            options = np.tile(allowed, (len(mixture), 1))
        else:
            options = minimise(tail, outcomes, loss.action_bounds)[:, None]
            if mixture.support.discrete and isinstance(loss, Linear):
                options = np.hstack([np.floor(options), np.ceil(options)])
        tails = np.column_stack([tail(option) for option in options.T])
        risks = np.column_stack([average(losses(option), weights) for option in options.T])
        best, rows = _safest(tails, risks), np.arange(len(mixture))
        action = np.where(best == NO_ACTION, np.nan, options[rows, best])
        return Solution(action, risks[rows, best], action_error(excess, action, outcomes, weights))

    def _tail_mean(self, losses: Array, weights: Array) -> Array:
        ordered, masses = self._tail(losses, weights)
        return (ordered * masses).sum(axis=-1) / self.worst

    def _value_at_risk(self, losses: Array, weights: Array) -> Array:
        """v, the least loss in the tail. The tail's mean is v + E max(loss - v, 0) / worst."""
        ordered, masses = self._tail(losses, weights)
        return np.where(masses > 0, ordered, np.inf).min(axis=-1)

    def _tail(self, losses: Array, weights: Array) -> tuple[Array, Array]:
        """The losses from worst to best, and how much of each one's weight is in the tail."""
        order = np.argsort(-losses, axis=-1)
        reached = np.minimum(
            np.take_along_axis(weights, order, axis=-1).cumsum(axis=-1), self.worst
        )
        return np.take_along_axis(losses, order, axis=-1), np.diff(reached, axis=-1, prepend=0)


def _safest(tails: Array, risks: Array) -> Array:
    """The least tail loss; among ties, the least expected loss."""
    tied = tails - TIE * abs(tails) <= tails.min(axis=1, keepdims=True)
    return np.where(np.isnan(tails).any(axis=1), NO_ACTION, least(np.where(tied, risks, np.inf)))
