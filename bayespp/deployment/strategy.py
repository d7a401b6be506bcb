"""A loss and a rule, settled for one fit: how a block of rows becomes a decision table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from bayespp.decision.actions import NO_ACTION, ActionComparison, compare_actions, conditional_risks
from bayespp.decision.api import class_table, cost_columns, cost_matrices, numeric_table
from bayespp.decision.losses import ClassLoss, Loss, NumericLoss
from bayespp.decision.rules import Bayes, Labels, RandomisedRule, Rule
from bayespp.decision.rules.base import one_hot, sample_actions
from bayespp.deployment.batch import Batch, estimated_rates
from bayespp.deployment.reasons import Measure, class_measure, numeric_measure, reason_columns
from bayespp.fitting.result import Fit
from bayespp.predictive import Audit, ClassBlock, ClassPredictive, NumericPredictive, Predictive
from bayespp.support.arrays import Array
from bayespp.support.records import Record
from bayespp.tables import Label, Table

type Decider = Callable[[Table, int], tuple[pd.DataFrame, Audit]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Strategy(Record, ABC):
    loss: Loss
    rule: Rule
    id: str | None = None

    def decider(self, fit: Fit, batch: Batch, reasons: int = 0) -> Decider:
        """Learn what the rule needs from the whole batch; return what decides each block of it."""
        return partial(self._for_batch(fit, batch)._decide, fit, reasons)

    def describe(self) -> str:
        rule = "the least expected loss for each row" if self.rule == Bayes() else repr(self.rule)
        return f"Loss: {self.loss.describe()}\nRule: {rule}"

    def _for_batch(self, fit: Fit, batch: Batch) -> "Strategy":
        return self

    @abstractmethod
    def _table(self, predictive: Predictive, start: int) -> pd.DataFrame: ...

    @abstractmethod
    def _measure(self, table: Table, decisions: pd.DataFrame) -> Measure: ...

    def _decide(
        self, fit: Fit, reasons: int, table: Table, start: int
    ) -> tuple[pd.DataFrame, Audit]:
        predictive = fit.predictive(table)
        decisions = self._table(predictive, start)
        if reasons:
            decisions = decisions.assign(
                **reason_columns(fit, table, self._measure(table, decisions), reasons)
            )
        if self.id is not None:
            name = f"{self.id}_id" if self.id in decisions else self.id
            decisions.insert(0, name, table.raw(self.id).array)
        return decisions, Audit.of(predictive.notes, len(table))


@dataclass(frozen=True, eq=False, kw_only=True)
class NumericStrategy(Strategy):
    loss: NumericLoss

    def _table(self, predictive: Predictive, start: int) -> pd.DataFrame:
        assert isinstance(predictive, NumericPredictive)
        return numeric_table(predictive, self.loss, self.rule)

    def _measure(self, table: Table, decisions: pd.DataFrame) -> Measure:
        return numeric_measure(self.loss, self.rule, table)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassStrategy(Strategy):
    loss: ClassLoss
    classes: tuple[Label, ...]
    lottery: RandomisedRule
    seed: int
    class_priors: Mapping[Label, float] | None = None
    share_draws: Array | None = None  # set if the class priors are estimated from each batch
    tuned_on: str = ""  # the fingerprint of those rows
    # These two are learned from one batch, and are never saved.
    rate_draws: Array | None = None  # (classes, draws)
    assigned: Array | None = None

    @property
    def labels(self) -> Labels:
        return Labels(self.loss.action_labels(self.classes), self.classes)

    def describe(self) -> str:
        priors = "estimated from each batch" if self.share_draws is not None else self.class_priors
        shown = (
            {"class priors": priors, **self.lottery.findings} if priors else self.lottery.findings
        )
        lines = [
            f"{name.replace('_', ' ').capitalize()}: {_brief(value)}"
            for name, value in shown.items()
        ]
        return "\n".join([super().describe(), *lines])

    def costs(self, table: Table) -> Array:
        return cost_matrices(self.loss, self.classes, cost_columns(self.loss, table), len(table))

    def uniforms(self, table: Table) -> Array:
        """A uniform number per row, from the seed and the row's id alone."""
        if not self.rule.needs_tuning:
            return np.zeros(len(table))
        has_id = self.id is not None and table.has(self.id)
        ids = table.raw(self.id or "") if has_id else table.index.to_flat_index()
        text = pd.Series(ids.array).astype("str").fillna("").str.strip().str.removesuffix(".0")
        hashes = pd.util.hash_array(
            text.to_numpy(object), hash_key=f"{self.seed % 2**64:016x}", categorize=False
        )
        return (hashes >> np.uint64(11)) / 2.0**53

    def action_probabilities(self, probabilities: Array, costs: Array) -> Array:
        """A whole batch's chances of each action, from the model's probabilities alone."""
        if not self.rule.is_about_batch:
            return self.rule.action_probabilities(self.lottery, probabilities, costs)
        risks = conditional_risks(self.deployed(probabilities), costs)
        return one_hot(self.rule.assign(risks, self.labels)[0], costs.shape[1])

    def model_probabilities(self, block: ClassBlock) -> Array:
        """At the training class priors, but softened by any doubt about estimated ones."""
        if self.rate_draws is None:
            return block.marginal[0]
        undone = self._shifted(block).marginal[0] / self.lottery.mean_ratios
        return undone / undone.sum(axis=1, keepdims=True)

    def deployed(self, probabilities: Array) -> Array:
        """The model's probabilities at the class priors that the rule settled on."""
        shifted = (probabilities + 1e-300) * self.lottery.mean_ratios
        return shifted / shifted.sum(axis=1, keepdims=True)

    def rates(self, fit: Fit, batch: Batch) -> Array:
        assert self.share_draws is not None
        parts = batch.map(lambda table, _: _classes(fit.predictive(table)).marginal())
        return estimated_rates(fit, self.share_draws, np.concatenate(list(parts)), batch, self.seed)

    def at_rates(self, rates: Array) -> "ClassStrategy":
        assert self.share_draws is not None
        lottery = RandomisedRule.plain(
            self.labels, rates.mean(axis=1) / self.share_draws.mean(axis=1)
        )
        return replace(self, lottery=lottery, rate_draws=rates)

    def rate_intervals(self) -> pd.DataFrame:
        assert self.rate_draws is not None
        rates = pd.DataFrame(self.rate_draws.T, columns=self.classes)
        return pd.DataFrame(
            {"mean": rates.mean(), "q05": rates.quantile(0.05), "q95": rates.quantile(0.95)}
        )

    def _for_batch(self, fit: Fit, batch: Batch) -> "ClassStrategy":
        strategy = self if self.share_draws is None else self.at_rates(self.rates(fit, batch))
        if not self.rule.is_about_batch:
            return strategy
        risks = np.concatenate(list(batch.map(partial(strategy._risks, fit))))
        assigned, prices = self.rule.assign(risks, self.labels)
        lottery = replace(strategy.lottery, prices=strategy.lottery.prices + prices[:, None])
        return replace(strategy, lottery=lottery, assigned=assigned.astype(np.int16))

    def _risks(self, fit: Fit, table: Table, start: int) -> Array:
        predictive = _classes(fit.predictive(table)).transformed(
            lambda block, _: self._shifted(block)
        )
        return conditional_risks(predictive.marginal(), self.costs(table))

    def _shifted(self, block: ClassBlock) -> ClassBlock:
        ratios = self.lottery.mean_ratios
        block = block.shifted(ratios) if (ratios != 1).any() else block
        if self.rate_draws is None:
            return block
        rates = self.rate_draws.take(range(block.probabilities.shape[2]), axis=1, mode="wrap")
        return block.tilted(rates / self.rate_draws.mean(axis=1, keepdims=True))

    def _table(self, predictive: Predictive, start: int) -> pd.DataFrame:
        if self.rule == Bayes():
            table = class_table(
                _classes(predictive).transformed(lambda block, _: self._shifted(block)), self.loss
            )
        else:
            table = self._ruled_table(predictive, start)
        if self.rate_draws is not None:
            table.attrs["class_priors"] = self.rate_intervals().to_dict("index")
        return table

    def _ruled_table(self, predictive: Predictive, start: int) -> pd.DataFrame:
        uniforms, prices = self.uniforms(predictive.table), self.lottery.mean_prices

        def judge(
            block: ClassBlock, costs: Array, rows: slice
        ) -> tuple[ActionComparison, *tuple[Array, ...]]:
            shifted, extras = self._shifted(block), []
            if self.assigned is not None:
                action = self.assigned[start:][rows].astype(int)
            else:
                action_probabilities = self.rule.action_probabilities(
                    self.lottery, self.model_probabilities(block), costs
                )
                action = sample_actions(action_probabilities, uniforms[rows])
                chance = np.minimum(
                    action_probabilities[np.arange(len(block)), action].round(12), 1
                )
                extras = [np.where(action == NO_ACTION, np.nan, chance)] * self.rule.needs_tuning
            verdict = compare_actions(shifted, costs + prices, action)
            # Prices steer the choice, but nobody pays them.
            paid = np.einsum(
                "rc,rc->r", costs[np.arange(len(block)), action], verdict.probabilities
            )
            return verdict._replace(
                expected_loss=np.where(action == NO_ACTION, np.nan, paid)
            ), *extras

        return class_table(
            _classes(predictive), self.loss, judge, ["action_probability"] * self.rule.needs_tuning
        )

    def _measure(self, table: Table, decisions: pd.DataFrame) -> Measure:
        actions = pd.Index(self.labels.actions, dtype=object)
        taken, rival = (
            actions.get_indexer(decisions[name].astype(object)) for name in ("action", "runner_up")
        )
        return class_measure(
            self.costs(table) + self.lottery.mean_prices, taken, rival, self.deployed
        )


def _classes(predictive: Predictive) -> ClassPredictive:
    assert isinstance(predictive, ClassPredictive)
    return predictive


def _brief(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {_brief(item)}" for key, item in value.items())
    return f"{value:.4g}" if isinstance(value, float) else str(value)
