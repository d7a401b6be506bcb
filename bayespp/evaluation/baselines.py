"""What a policy's actions, and simpler rules' actions, cost on each labelled row."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayespp.decision.actions import NO_ACTION, least, one_hot, sample_actions
from bayespp.decision.labels import as_labels
from bayespp.decision.losses import NumericLoss
from bayespp.decision.search import minimise
from bayespp.decision.strategies import FiniteStrategy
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
    constant_action: Label | None = None


def finite_scores(
    strategy: FiniteStrategy,
    rows: LabelledRows,
    weights: Array,
    expected: Array,
    chosen: Array,
    baseline: tuple[str, Array],
) -> Scores:
    """`chosen` has the action probabilities; `baseline`, the losses at some point forecast."""
    realised, (name, if_forecast) = strategy.realised(rows.table, rows.response), baseline
    taken = sample_actions(chosen, strategy.uniforms(rows.table))
    # A row of many cases is split among the actions, since each case would have its own draw.
    shares = np.where(rows.counts[:, None] > 1, chosen, one_hot(taken, expected.shape[1]))
    blank = np.where(taken == NO_ACTION, np.nan, 0)
    [constant] = least((weights @ np.nan_to_num(realised + blank[:, None]))[None])
    baselines = {
        CONSTANT: realised[:, constant],
        name: realised[np.arange(len(rows)), least(if_forecast)],
        PERFECT: realised.min(axis=1),
    }
    losses, promised = (np.vecdot(each, shares) + blank for each in (realised, expected))
    labels = strategy.labels.actions
    return Scores(as_labels(taken, labels), losses, promised, baselines, shares, labels[constant])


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
