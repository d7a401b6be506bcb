"""Deciding labelled rows as if they were new, and scoring the actions."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayespp.decision.actions import NO_ACTION, conditional_risks, least
from bayespp.decision.api import as_labels, cost_columns, solved
from bayespp.decision.expression import Columns
from bayespp.decision.losses import NumericLoss
from bayespp.decision.rules.base import at_class_priors, one_hot, sample_actions
from bayespp.decision.search import minimise
from bayespp.deployment.batch import Stream
from bayespp.deployment.strategy import ClassStrategy, NumericStrategy, Strategy
from bayespp.deployment.tuning import cases_of, cross_fitted_actions, pooled_over_ties
from bayespp.errors import DataError
from bayespp.evaluation.base import Evaluation
from bayespp.evaluation.classes import ClassEvaluation
from bayespp.evaluation.numbers import NumericEvaluation
from bayespp.fitting.cross_validation import LeftOut, Summarise, left_out
from bayespp.fitting.result import Fit
from bayespp.models.rows import LabelledRows
from bayespp.predictive import Mixture, NumericPredictive
from bayespp.predictive.base import in_order_of
from bayespp.predictive.sample import PointMasses, Sample
from bayespp.support.arrays import Array
from bayespp.tables import Table


def evaluate(fit: Fit, strategy: Strategy, data: Any = None, groups: Any = None) -> Evaluation:
    rows, is_training = fit.labelled_rows(data)
    clusters = None if groups is None else _group_codes(groups, rows)

    def unseen(summarise: Summarise) -> LeftOut:
        if is_training:
            return left_out(fit, rows, summarise, clusters)
        return LeftOut(summarise(fit.predict(rows.table), np.arange(len(rows))), "holding out")

    kind: type[Evaluation]
    if isinstance(strategy, NumericStrategy):
        found = unseen(partial(_numeric_results, strategy, rows.response.value))
        kind, fields = NumericEvaluation, _numeric_fields(strategy.loss, rows, *found.results)
    else:
        assert isinstance(strategy, ClassStrategy)
        if strategy.share_draws is not None:
            strategy = strategy.at_rates(strategy.rates(fit, Stream(lambda: [rows.table])))
        read = strategy.model_probabilities
        found = unseen(lambda predictive, _: predictive.collect(lambda block, _: [read(block)]))
        [probabilities] = found.results
        if is_training and clusters is None and strategy.rule.needs_tuning:
            probabilities = pooled_over_ties(fit, rows, probabilities)
        kind = ClassEvaluation
        fields = _class_fields(fit, strategy, rows, probabilities, is_training, clusters)
    for name in ("actions", "losses", "expected_losses"):
        fields[name] = pd.Series(fields[name], name=name).set_axis(rows.table.index)
    if fields["losses"].isna().all():
        raise DataError(
            "No row has a cost that can be computed. Check the columns that the loss uses."
        )
    return kind(
        method=found.method, refitted_rows=found.refitted_rows, rows=rows, groups=clusters, **fields
    )


def _class_fields(
    fit: Fit,
    strategy: ClassStrategy,
    rows: LabelledRows,
    probabilities: Array,
    is_training: bool,
    groups: Array | None,
) -> dict[str, Any]:
    cases = cases_of(fit, strategy, rows, probabilities)
    stated = strategy.class_priors if is_training else None
    weights = at_class_priors(
        cases.y, rows.counts, np.array(list(stated.values())) if stated else None
    )
    if strategy.tuned_on and strategy.tuned_on == rows.fingerprint(fit.model.columns):
        action_probabilities = cross_fitted_actions(fit, strategy, cases, groups)
    else:
        action_probabilities = strategy.action_probabilities(probabilities, cases.costs)
    taken = sample_actions(action_probabilities, strategy.uniforms(rows.table))
    # One lot cannot speak for the many cases of a weighted row.
    shares = np.where(
        rows.counts[:, None] > 1,
        action_probabilities,
        one_hot(taken, action_probabilities.shape[1]),
    )

    # Minimax's priors are a precaution and not a forecast, so its promise is at the model's own.
    believed = (
        strategy.deployed(probabilities) if strategy.rule.takes_class_priors else probabilities
    )
    at, undecided = np.arange(len(taken)), np.where(taken == NO_ACTION, np.nan, 0)
    realised = cases.costs[at, :, cases.y]
    constant = least((weights @ np.nan_to_num(realised + undecided[:, None]))[None])[0]
    if_most_probable = least(cases.costs[at, :, believed.argmax(axis=1)])
    return {
        "strategy": strategy,
        "cases": cases,
        "action_shares": shares,
        "probabilities": pd.DataFrame(believed, rows.table.index, list(strategy.classes)),
        "weights": weights,
        "actions": as_labels(taken, strategy.labels.actions),
        "losses": (realised * shares).sum(axis=1) + undecided,
        "expected_losses": (conditional_risks(believed, cases.costs) * shares).sum(axis=1)
        + undecided,
        "log_scores": np.log(believed[at, cases.y] + 1e-300),
        "baseline_losses": {
            "best constant action": realised[:, constant],
            "most probable class": realised[at, if_most_probable],
            "perfect information": realised.min(axis=1),
        },
    }


def _numeric_results(
    strategy: NumericStrategy, every_y: Array, predictive: NumericPredictive, positions: Array
) -> list[Array]:
    y, columns = every_y[positions], cost_columns(strategy.loss, predictive.table)

    def visit(mixture: Mixture, rows: slice) -> list[Array]:
        own = {name: values[rows] for name, values in columns.items()}
        action, promised, _ = solved(predictive, strategy.loss, strategy.rule, mixture, own)
        log_score, at_most = mixture.logpdf(y[rows]), mixture.cdf(y[rows])
        below = mixture.cdf(np.nextafter(y[rows], -np.inf)) if mixture.has_atoms else at_most
        return [action, promised, log_score, mixture.mean, below, at_most]

    return predictive.collect(visit)


def _numeric_fields(loss: NumericLoss, rows: LabelledRows, *results: Array) -> dict[str, Any]:
    action, promised, log_scores, means, below, at_most = results
    y, columns = rows.response.value, cost_columns(loss, rows.table)

    def if_certain_of(outcome: Array) -> Array:
        return loss(loss.solve(Sample(PointMasses(outcome[:, None])), columns).action, y, columns)

    with np.errstate(all="ignore"):
        losses = np.where(np.isnan(action), np.nan, loss(action, y, columns))
        constant = _best_constant(loss, y, columns, np.where(np.isnan(losses), 0, rows.counts))
        baselines = {
            "best constant action": loss(np.full(len(y), constant), y, columns),
            "predictive mean": if_certain_of(means),
            "perfect information": if_certain_of(y),
        }
    return {
        "weights": rows.counts,
        "actions": action,
        "losses": losses,
        "expected_losses": promised,
        "log_scores": log_scores,
        "baseline_losses": baselines,
        "means": means,
        "below": below,
        "at_most": at_most,
    }


def _best_constant(loss: NumericLoss, y: Array, columns: Columns, weights: Array) -> float:
    def total(action: Array) -> Array:
        return np.array([weights @ np.where(weights > 0, loss(action, y, columns), 0)])

    if len(actions := loss.numeric_actions()):
        return min(actions, key=lambda action: total(np.array(action))[0])
    return minimise(total, y[None], loss.action_bounds)[0]


def _group_codes(groups: Any, rows: LabelledRows) -> Array:
    if isinstance(groups, str):
        table, name = rows.table, groups
    else:
        table, name = Table.of({"group": in_order_of(rows.table.index, groups)}), "group"
    codes = table.codes(name, table.levels(name))
    if len(codes) != len(rows):
        raise DataError(
            f"groups has {len(codes):,} labels for {len(rows):,} labelled rows. "
            "Name a column instead."
        )
    codes = np.unique(codes, return_inverse=True)[1]
    if codes.max() == 0:
        raise DataError("All rows are in one group, so none can be left out.")
    return codes
