"""What a policy's actions, and simpler rules' actions, cost on each labelled row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayespp.decision.actions import NO_ACTION, one_hot, sample_actions
from bayespp.decision.labels import as_labels
from bayespp.decision.losses import NumericLoss
from bayespp.decision.rules import BatchRule, Population
from bayespp.decision.search import minimise
from bayespp.decision.strategies import FiniteStrategy
from bayespp.fitting.validation.unseen import UnseenRows
from bayespp.models.rows import LabelledRows
from bayespp.predictive import PointMasses, Sample
from bayespp.support import Array
from bayespp.tables import Label

CONSTANT, PERFECT = "best constant action", "perfect information"


class Scores(NamedTuple):
    actions: Any
    losses: Array
    expected_losses: Array
    baseline_losses: Mapping[str, Array]
    action_shares: Array  # (rows, actions): of each row's cases. An action on a line has none
    constant_action: Label | None = None  # None for a number, or if limits call for a mixture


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

    def remarks(self) -> list[str]:
        rule = self.strategy.rule
        if not (isinstance(rule, BatchRule) and rule.depends_on_size):
            return []
        return [f"The limits are taken to be for batches of {self.population.batch:,} rows."]


def finite_scores(
    limits: Limits, rows: LabelledRows, expected: Array, chosen: Array, baseline: tuple[str, Array]
) -> Scores:
    """`chosen` has the action probabilities; `baseline`, the losses at some point forecast."""
    strategy, weights, (name, if_forecast) = limits.strategy, limits.population.weights, baseline
    realised = strategy.realised(rows.table, rows.response)
    taken = sample_actions(chosen, strategy.uniforms(rows.table))
    # A row of many cases is split among the actions, since each case would have its own draw.
    shares = np.where(rows.counts[:, None] > 1, chosen, one_hot(taken, expected.shape[1]))
    blank = np.where(taken == NO_ACTION, np.nan, 0)
    on_average = weights @ np.nan_to_num(realised + blank[:, None]) / weights.sum()
    blind = np.average(limits.obeyed(np.tile(on_average, (len(rows), 1))), 0, weights)
    baselines = {
        CONSTANT: realised @ blind,
        name: np.vecdot(realised, limits.obeyed(if_forecast + blank[:, None])),
        PERFECT: np.vecdot(realised, limits.obeyed(realised + blank[:, None])),
    }
    losses, promised = (np.vecdot(each, shares) + blank for each in (realised, expected))
    labels = strategy.labels.actions
    constant = labels[blind.argmax()] if blind.max() > 1 - 1e-9 else None
    return Scores(as_labels(taken, labels), losses, promised, baselines, shares, constant)


def numeric_scores(
    loss: NumericLoss, rows: LabelledRows, action: Array, promised: Array, means: Array
) -> Scores:
    y, columns = rows.response.value, loss.read(rows.table)

    def if_certain_of(outcome: Array) -> Array:
        return loss(loss.solve(Sample(PointMasses(outcome[:, None])), columns).action, y, columns)

    def total(constant: Array) -> Array:
        counts = np.where(np.isnan(losses), 0, rows.counts)
        return np.array([counts @ np.where(counts > 0, loss(constant, y, columns), 0)])

    losses = np.where(np.isnan(action), np.nan, loss(action, y, columns))
    options = list(loss.numeric_actions()) or minimise(total, y[None], loss.action_bounds)
    constant = min(options, key=lambda each: total(np.array(each))[0])
    baselines = {
        CONSTANT: loss(np.full(len(y), constant), y, columns),
        "predictive mean": if_certain_of(means),
        PERFECT: if_certain_of(y),
    }
    return Scores(action, losses, promised, baselines, np.empty((len(y), 0)))
