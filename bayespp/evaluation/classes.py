"""The evaluation of a policy over classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayespp.decision.rules import Cases
from bayespp.decision.rules.base import one_hot
from bayespp.deployment.strategy import ClassStrategy
from bayespp.errors import SpecError
from bayespp.evaluation.base import Evaluation
from bayespp.support.arrays import Array

MOST_BINS, FEWEST_ROWS_PER_BIN = 10, 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassEvaluation(Evaluation):
    strategy: ClassStrategy
    cases: Cases  # with the model's own probabilities
    action_shares: Array  # (rows, actions): of each row's cases
    probabilities: pd.DataFrame  # at any stated or estimated class priors

    @property
    def class_risks(self) -> pd.Series:
        return self.by_class["cost"]

    @property
    def by_class(self) -> pd.DataFrame:
        """The cost among the rows of each true class, with its standard error."""
        table = [
            (
                *self.mean_and_error(self.losses, self.cases.y == position),
                self.rows.counts[self.cases.y == position].sum(),
            )
            for position in range(len(self.strategy.classes))
        ]
        return pd.DataFrame(table, list(self.strategy.classes), ["cost", "se", "rows"])

    @property
    def confusion(self) -> pd.DataFrame:
        """How many rows of each true class (columns) got each action (rows)."""
        labels = self.strategy.labels
        cases = one_hot(self.cases.y, len(labels.classes)) * self.rows.counts[:, None]
        counts = self.action_shares.T @ cases
        return pd.DataFrame(
            counts if (counts % 1).any() else counts.astype(int),
            list(labels.actions),
            list(labels.classes),
        )

    def calibration(self) -> pd.DataFrame:
        """For each class, equal bins of its probability, and how often it then occurred."""
        bins = int(np.clip(self.rows.counts.sum() // FEWEST_ROWS_PER_BIN, 1, MOST_BINS))
        table = []
        for position, label in enumerate(self.strategy.classes):
            predicted = self.probabilities.iloc[:, position].to_numpy()
            occurred = self.cases.y == position
            edges = np.quantile(
                predicted,
                np.arange(1, bins) / bins,
                weights=self.rows.counts,
                method="inverted_cdf",
            )
            member = np.searchsorted(edges, predicted)
            for among in (member == number for number in np.unique(member)):
                mean = self.mean_and_error(predicted, among)[0]
                table.append(
                    (
                        label,
                        mean,
                        *self.mean_and_error(occurred, among),
                        self.rows.counts[among].sum(),
                    )
                )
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
        if positive is not None:
            position = self.strategy.labels.class_(positive)
        else:
            position = int(
                not isinstance(classes[0], str)
                or np.average(self.cases.y, weights=self.rows.counts) <= 0.5
            )
        risk, occurred = self.probabilities.iloc[:, position].to_numpy(), self.cases.y == position
        table = []
        for level in levels:
            benefit = np.where(occurred, 1, -level / (1 - level))
            table.append(
                (
                    level,
                    *self.mean_and_error(benefit * (risk >= level)),
                    self.mean_and_error(benefit)[0],
                    0.0,
                )
            )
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
        present, table = self.strategy.action_probabilities(cases.probabilities, cases.costs), []
        for action, truth in np.argwhere(np.nan_to_num(cases.costs).any(axis=0)):
            for factor in (0.5, 2.0):
                costs = cases.costs.copy()
                costs[:, action, truth] *= factor
                changed, realised = (
                    self.strategy.action_probabilities(cases.probabilities, costs),
                    costs[rows, :, cases.y],
                )
                figures = abs(changed - present) / 2, present * realised, changed * realised
                means = (self.mean_and_error(values.sum(axis=1))[0] for values in figures)
                table.append((labels.actions[action], labels.classes[truth], factor, *means))
        return pd.DataFrame(
            table, columns=["action", "class", "factor", "changed", "cost_if_kept", "cost"]
        )

    def _details(self) -> dict[str, Any]:
        return {
            "class_risks": self.class_risks.to_dict(),
            "class_risk_errors": self.by_class["se"].to_dict(),
            "actions_by_class": self.confusion.to_dict("index"),
            "rule": dict(self.strategy.lottery.findings),
        }
