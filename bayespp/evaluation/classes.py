"""The evaluation of a policy over classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayespp.decision.actions import conditional_risks, one_hot
from bayespp.decision.risks import ClassRisks
from bayespp.decision.rules import Cases, TunedRule, at_class_priors
from bayespp.decision.strategies import ClassStrategy
from bayespp.deployment.batch import Stream
from bayespp.deployment.class_priors import at_batch_rates
from bayespp.deployment.tuning import cases_of, cross_fitted_actions, pooled_over_ties
from bayespp.errors import SpecError
from bayespp.evaluation.base import Evaluation
from bayespp.evaluation.baselines import finite_scores
from bayespp.evaluation.unseen import UnseenRows
from bayespp.support import Array

MOST_BINS, FEWEST_ROWS_PER_BIN = 10, 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassEvaluation(Evaluation):
    strategy: ClassStrategy
    cases: Cases  # with the model's own probabilities
    probabilities: pd.DataFrame  # at any stated or estimated class priors

    @classmethod
    def of(cls, unseen: UnseenRows, strategy: ClassStrategy) -> Self:
        fit, rows, rule = unseen.fit, unseen.rows, strategy.rule
        strategy = at_batch_rates(fit, strategy, Stream.of(rows.table))

        def of_block(risks: ClassRisks, _: slice) -> list[Array]:
            return [strategy.model_probabilities(risks), strategy.action_probabilities(risks)]

        found = unseen.run(lambda predictive, _: strategy.risks(predictive).collect(of_block))
        probabilities, chosen = found.results
        if isinstance(rule, TunedRule) and unseen.is_training and unseen.groups is None:
            probabilities = pooled_over_ties(fit, rows, probabilities)
        cases = cases_of(fit, strategy, rows, probabilities)
        believed = strategy.deployed(probabilities)
        if isinstance(rule, TunedRule):
            if strategy.tuned_on == rows.fingerprint(fit.model.columns):
                chosen = cross_fitted_actions(fit, strategy, rule, cases, unseen.groups)
            else:
                chosen = strategy.lottery.action_probabilities(probabilities, cases.costs)
            if not rule.takes_class_priors:  # its own are a precaution, and not a forecast
                believed = probabilities
        stated = strategy.class_priors if unseen.is_training else None
        weights = at_class_priors(
            cases.y, rows.counts, np.array(list(stated.values())) if stated else None
        )
        at, expected = np.arange(len(rows)), conditional_risks(believed, cases.costs)
        baseline = "most probable class", cases.costs[at, :, believed.argmax(axis=1)]
        chosen = strategy.within_limits(expected, chosen)
        return cls._of(
            unseen,
            found,
            finite_scores(strategy, rows, weights, expected, chosen, baseline),
            strategy=strategy,
            cases=cases,
            weights=weights,
            probabilities=pd.DataFrame(believed, rows.table.index, list(strategy.classes)),
            log_scores=np.log(believed[at, cases.y] + 1e-300),
        )

    @property
    def forecast_error(self) -> float:
        """Unlike `se`, this allows for mistakes too rare to have occurred."""
        taken = self.strategy.labels.positions(self.actions)
        costs = self.cases.costs[np.arange(len(taken)), taken]
        squares = (costs - self.scores.expected_losses[:, None]) ** 2
        variances = np.vecdot(self.probabilities.to_numpy(), squares)
        return math.sqrt(self.mean_and_error(variances)[0] / self.rows.counts.sum())

    @property
    def class_risks(self) -> pd.Series:
        return self.by_class["cost"]

    @property
    def by_class(self) -> pd.DataFrame:
        """The cost among the rows of each true class, with its standard error."""
        members = (self.cases.y == position for position in range(len(self.strategy.classes)))
        table = [self._mean_error_and_cases(self.losses, among) for among in members]
        return pd.DataFrame(table, list(self.strategy.classes), ["cost", "se", "rows"])

    @property
    def confusion(self) -> pd.DataFrame:
        """How many rows of each true class (columns) got each action (rows)."""
        labels = self.strategy.labels
        cases = one_hot(self.cases.y, len(labels.classes)) * self.rows.counts[:, None]
        counts = self.scores.action_shares.T @ cases
        table = pd.DataFrame(counts, list(labels.actions), list(labels.classes))
        return table if (counts % 1).any() else table.astype(int)

    def calibration(self) -> pd.DataFrame:
        """For each class, equal bins of its probability, and how often it then occurred."""
        bins = int(np.clip(self.rows.counts.sum() // FEWEST_ROWS_PER_BIN, 1, MOST_BINS))
        table, levels = [], np.arange(1, bins) / bins
        for position, label in enumerate(self.strategy.classes):
            predicted = self.probabilities.iloc[:, position].to_numpy()
            occurred = self.cases.y == position
            edges = np.quantile(predicted, levels, weights=self.rows.counts, method="inverted_cdf")
            member = np.searchsorted(edges, predicted)
            for among in (member == number for number in np.unique(member)):
                mean = self.mean_and_error(predicted, among)[0]
                table.append((label, mean, *self._mean_error_and_cases(occurred, among)))
        return pd.DataFrame(table, columns=["class", "predicted", "observed", "se", "rows"])

    def decision_curve(
        self, thresholds: Sequence[float] | None = None, positive: Any = None
    ) -> pd.DataFrame:
        """Net benefit of acting when P(positive) >= threshold (Vickers and Elkin, 2006).

        By default the positive class is the larger number, True, or else the rarer label.
        """
        classes = self.strategy.classes
        if len(classes) != 2:
            return super().decision_curve()
        levels = (
            np.arange(100) / 100 if thresholds is None else np.array(thresholds, float, ndmin=1)
        )
        if not ((levels >= 0) & (levels < 1)).all():
            raise SpecError("Thresholds must be at least 0 and below 1.")
        first, second = self.rows.class_counts()
        default = int(not isinstance(classes[0], str) or second <= first)
        position = default if positive is None else self.strategy.labels.class_(positive)
        risk, occurred = self.probabilities.iloc[:, position].to_numpy(), self.cases.y == position
        table = []
        for level in levels:
            benefit = np.where(occurred, 1, -level / (1 - level))
            by_model = self.mean_and_error(benefit * (risk >= level))
            table.append((level, *by_model, self.mean_and_error(benefit)[0], 0.0))
        curve = pd.DataFrame(
            table, columns=["threshold", "net_benefit", "se", "treat_all", "treat_none"]
        )
        curve.attrs["positive"] = classes[position]
        return curve

    def sensitivity(self) -> pd.DataFrame:
        """What if one cost is really half, or twice, what was stated?

        `changed` is the share of rows whose action would change; `cost_if_kept` is the true cost
        of the present actions, and `cost` that of the changed ones. A tuned rule is not retuned.
        """
        labels, cases, rows = self.strategy.labels, self.cases, np.arange(len(self.losses))

        def chosen(costs: Array) -> Array:
            risks = self.strategy.mean_risks(cases.probabilities, costs)
            return self.strategy.within_limits(
                risks.expected, self.strategy.action_probabilities(risks)
            )

        present, table = chosen(cases.costs), []
        for action, truth in np.argwhere(np.nan_to_num(cases.costs).any(axis=0)):
            for factor in (0.5, 2.0):
                costs = cases.costs.copy()
                costs[:, action, truth] *= factor
                changed, realised = chosen(costs), costs[rows, :, cases.y]
                figures = abs(changed - present) / 2, present * realised, changed * realised
                means = (self.mean_and_error(values.sum(axis=1))[0] for values in figures)
                table.append((labels.actions[action], labels.classes[truth], factor, *means))
        return pd.DataFrame(
            table, columns=["action", "class", "factor", "changed", "cost_if_kept", "cost"]
        )

    def _mean_error_and_cases(self, values: Any, among: Array) -> tuple[float, float, float]:
        return *self.mean_and_error(values, among), self.rows.counts[among].sum()

    def _details(self) -> dict[str, Any]:
        return {
            "class_risks": self.class_risks.to_dict(),
            "class_risk_errors": self.by_class["se"].to_dict(),
            "actions_by_class": self.confusion.to_dict("index"),
            "rule": dict(self.strategy.findings),
        }
