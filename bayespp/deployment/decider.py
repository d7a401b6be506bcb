"""From a batch to what decides each chunk of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayespp.decision.rules import Allocation, BatchRule
from bayespp.decision.strategies import FiniteStrategy, Strategy
from bayespp.deployment.batch import Batch
from bayespp.deployment.class_priors import at_batch_rates
from bayespp.deployment.reasons import reason_columns
from bayespp.fitting.result import Fit
from bayespp.predictive import Audit
from bayespp.tables import Table


@dataclass(frozen=True)
class Decider:
    fit: Fit
    strategy: Strategy
    allocation: Allocation | None
    reasons: int

    @classmethod
    def of(cls, fit: Fit, strategy: Strategy, batch: Batch, reasons: int = 0) -> Self:
        """Goes over the batch first, if the class priors or the rule depend on all of it."""
        strategy, allocation = at_batch_rates(fit, strategy, batch), None
        if isinstance(strategy, FiniteStrategy) and isinstance(strategy.rule, BatchRule):
            expected = batch.map(lambda table, _: strategy.expected_losses(fit.predictive(table)))
            allocation = strategy.rule.allocate(np.concatenate(list(expected)), strategy.labels)
        return cls(fit, strategy, allocation, reasons)

    def __call__(self, table: Table, start: int) -> tuple[pd.DataFrame, Audit]:
        fit, strategy, whole = self.fit, self.strategy, self.allocation
        predictive = fit.predictive(table)
        allocation = whole and whole._replace(actions=whole.actions[start:])
        decisions = strategy.decide(predictive, allocation)
        if self.reasons:
            reasons = reason_columns(fit, strategy, table, decisions, self.reasons)
            decisions = decisions.assign(**reasons)
        if strategy.id is not None:
            name = f"{strategy.id}_id" if strategy.id in decisions else strategy.id
            decisions.insert(0, name, table.raw(strategy.id).array)
        return decisions, Audit.of(predictive.notes, len(table))
