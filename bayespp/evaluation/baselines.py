"""What a policy's actions, and simpler rules' actions, cost on each labelled row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd

from bayespp.decision.actions import NO_ACTION, one_hot, sample_actions
from bayespp.decision.labels import as_labels
from bayespp.decision.losses import Linear, Linex, Minkowski, NumericLoss, per_node, rows_of
from bayespp.decision.rules import BatchRule, Population
from bayespp.decision.search import NO_HINTS, minimise
from bayespp.decision.strategies import FiniteStrategy
from bayespp.evaluation.outcomes import Estimates, OfOutcomes, Outcomes
from bayespp.fitting.validation.unseen import UnseenRows
from bayespp.models.rows import LabelledRows
from bayespp.predictive import PointMasses, Sample
from bayespp.support import Array
from bayespp.support.expression import Columns
from bayespp.tables import Label

POLICY, CONSTANT, PERFECT = "policy", "best constant action", "perfect information"
PRICED_ROWS = 20_000
SEARCH_WIDTH = 16  # a search holds many values for each outcome


class Scores(NamedTuple):
    actions: Any
    losses: Array
    expected_losses: Array
    baseline_losses: Mapping[str, Array]
    action_shares: Array  # (rows, actions): of each row's cases. An action on a line has none
    doubts: Mapping[str, Array]  # of the policy's and the baselines' losses, as in `Estimates`
    constant_action: Label | None = None  # None for a number, or if limits call for a mixture

    @property
    def repeated(self) -> list[str]:
        """The baselines that another shows under a plainer name."""
        return [CONSTANT] * (always(self.constant_action) in self.baseline_losses)


def sole_action(mix: Array, labels: Sequence[Label]) -> Label | None:
    return labels[int(mix.argmax())] if mix.max() > 1 - 1e-9 else None


def always(action: object) -> str:
    return f"always {action}"


@dataclass(frozen=True)
class Limits:
    """The rule's limits, as they bear on the rows that are scored. Each period is a batch."""

    strategy: FiniteStrategy
    population: Population
    periods: Array | None

    @classmethod
    def of(
        cls, unseen: UnseenRows, strategy: FiniteStrategy, weights: Array, batch: int | None
    ) -> Self:
        batch = batch or max(round(unseen.given.counts.sum()), 1)
        return cls(strategy, Population(unseen.rows.response.value, weights, batch), unseen.periods)

    @property
    def are_on_the_batch(self) -> bool:
        return isinstance(self.strategy.rule, BatchRule)

    def obeyed(self, expected: Array) -> Array:
        """The action probabilities of going by these expected losses as far as is allowed."""
        (outcomes, weights, batch), strategy = self.population, self.strategy
        is_split = self.periods is not None and self.are_on_the_batch
        batches, chosen = (
            self.periods if is_split else np.zeros(len(weights)),
            np.zeros(expected.shape),
        )
        for own in (batches == each for each in pd.unique(np.asarray(batches))):
            part = Population(outcomes[own], weights[own], batch)
            chosen[own] = strategy.rule.within_limits(expected[own], strategy.labels, part)
        return chosen

    def drawn(self, chosen: Array, rows: LabelledRows) -> tuple[Array, Array]:
        """From action probabilities, each row's action, and each action's share of its cases."""
        taken = sample_actions(chosen, self.strategy.uniforms(rows.table))
        # A row of many cases is split among the actions, since each case would have its own draw.
        return taken, np.where(rows.counts[:, None] > 1, chosen, one_hot(taken, chosen.shape[1]))

    def blind(self, losses: Array) -> Array:
        """The best mix of actions for rows that all seem to have these losses."""
        weights = self.population.weights
        return np.average(self.obeyed(np.tile(losses, (len(weights), 1))), 0, weights)

    def levelled(self, expected: Array, folds: Array) -> Array:
        """Shifted so that all folds have the same shadow prices. Rows then compete within folds."""
        rule, labels = cast(BatchRule, self.strategy.rule), self.strategy.labels
        (_, weights, batch), members = self.population, np.unique(folds, return_inverse=True)[1]
        cases = (
            _as_cases(expected[members == k], weights[members == k])
            for k in range(members.max() + 1)
        )
        prices = np.array([rule.allocate(each, labels, batch).prices for each in cases])
        return expected + (prices - prices.mean(axis=0))[members]

    def with_foresight(self, losses: OfOutcomes, outcomes: Outcomes) -> Estimates:
        """Each row's least loss, where censored rows cannot be sorted by it.

        A scarce action is charged its shadow price instead, and the charge is then returned. That
        cost is at its greatest at the right prices, so rough ones will do.
        """
        rule, labels, (_, weights, batch) = (
            self.strategy.rule,
            self.strategy.labels,
            self.population,
        )
        prices, charged = np.zeros(len(labels.actions)), 0.0
        if isinstance(rule, BatchRule):
            completed = losses(outcomes.completed()[:, None], slice(None))[..., 0]
            taken, prices = rule.allocate(_as_cases(completed, weights), labels, batch)
            charged = prices[taken[taken != NO_ACTION]].mean()
        return outcomes.estimate(
            lambda *at: (losses(*at) + prices[:, None]).min(axis=1) - charged, len(prices)
        )

    def remarks(self) -> list[str]:
        rule = self.strategy.rule
        if not (isinstance(rule, BatchRule) and rule.depends_on_size):
            return []
        return [f"The limits are taken to be for batches of {self.population.batch:,} rows."]


def _as_cases(values: Array, weights: Array) -> Array:
    """The rows, repeated in proportion to their weights."""
    places = (np.arange(PRICED_ROWS) + 0.5) / PRICED_ROWS * weights.sum()
    return values[np.searchsorted(weights.cumsum(), places)]


def finite_scores(
    limits: Limits,
    rows: LabelledRows,
    expected: Array,
    chosen: Array,
    baseline: tuple[str, Array],
    censored: tuple[Estimates, Estimates] | None = None,
) -> Scores:
    """`chosen` has the action probabilities; `baseline`, the losses at some point forecast.

    `censored` has the estimates of every action's loss, and of the loss with perfect information.
    """
    strategy, weights, (name, if_forecast) = limits.strategy, limits.population.weights, baseline
    realised = censored[0].values if censored else strategy.realised(rows.table, rows.response)
    taken, shares = limits.drawn(chosen, rows)
    blank = np.where(taken == NO_ACTION, np.nan, 0)
    on_average = weights @ np.nan_to_num(realised + blank[:, None]) / weights.sum()
    blind = limits.blind(on_average)
    on_forecast, doubts = limits.obeyed(if_forecast + blank[:, None]), {}
    baselines = {CONSTANT: realised @ blind, name: np.vecdot(realised, on_forecast)}
    if censored:
        mixes = {POLICY: shares, CONSTANT: blind, name: on_forecast}
        doubts = {key: np.vecdot(censored[0].doubts, mix) for key, mix in mixes.items()}
        baselines[PERFECT], doubts[PERFECT] = censored[1]
    else:
        baselines[PERFECT] = np.vecdot(realised, limits.obeyed(realised + blank[:, None]))
    losses, promised = (np.vecdot(each, shares) + blank for each in (realised, expected))
    labels = strategy.labels.actions
    constant = sole_action(blind, labels)
    return Scores(as_labels(taken, labels), losses, promised, baselines, shares, doubts, constant)


def numeric_scores(
    loss: NumericLoss,
    rows: LabelledRows,
    action: Array,
    promised: Array,
    means: Array,
    outcomes: Outcomes,
) -> Scores:
    y, columns = rows.response.value, loss.read(rows.table)

    def of(actions: Array) -> Estimates:
        return outcomes.estimate(losses_of(loss, np.broadcast_to(actions, len(y)), columns))

    def if_certain_of(points: Array, at: slice) -> Array:
        if isinstance(loss, Linear | Linex | Minkowski):
            return points
        own = {name: each.repeat(points.shape[1]) for name, each in rows_of(columns, at).items()}
        actions = loss.solve(Sample(PointMasses(points.reshape(-1, 1))), own).action
        return actions.reshape(points.shape)

    def with_foresight(points: Array, at: slice) -> Array:
        return loss(if_certain_of(points, at), points, per_node(rows_of(columns, at)))

    def total(constant: Array) -> Array:
        counts = np.where(np.isnan(losses), 0, rows.counts)
        return np.array([counts @ np.where(counts > 0, of(constant).values, 0)])

    own = of(action)
    losses = np.where(np.isnan(action), np.nan, own.values)
    hints = NO_HINTS if columns else loss.shape.hints({})  # a column gives each row its own breaks
    options = list(loss.numeric_actions()) or minimise(total, y[None], loss.action_bounds, hints)
    found = {
        CONSTANT: of(min(options, key=lambda each: total(np.array(each))[0])),
        "predictive mean": of(if_certain_of(means[:, None], slice(None))[:, 0]),
        PERFECT: outcomes.estimate(with_foresight, SEARCH_WIDTH),
    }
    baselines = {name: each.values for name, each in found.items()}
    doubts = {name: each.doubts for name, each in (found | {POLICY: own}).items()}
    doubts = doubts if outcomes.follow_up else {}
    return Scores(action, losses, promised, baselines, np.empty((len(y), 0)), doubts)


def losses_of(loss: NumericLoss, actions: Array, columns: Columns) -> OfOutcomes:
    """Of one action for each row."""
    return lambda points, at: loss(actions[at, None], points, per_node(rows_of(columns, at)))
