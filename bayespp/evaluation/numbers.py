"""The evaluation of a policy over numbers."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayespp.decision.strategies import NamedStrategy, NumericStrategy
from bayespp.deployment.ties import shared_by_common_kinds, with_ties_kept
from bayespp.evaluation.base import Evaluation
from bayespp.evaluation.baselines import Limits, finite_scores, numeric_scores
from bayespp.fitting.validation.unseen import UnseenRows
from bayespp.predictive import Mixture, Response
from bayespp.support import Array

LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NumericEvaluation(Evaluation):
    # P(Y < y) and P(Y <= y). They differ at an atom, where the rank is spread evenly between them.
    below: Array
    at_most: Array

    @classmethod
    def of(
        cls, unseen: UnseenRows, strategy: NumericStrategy | NamedStrategy, batch: int | None
    ) -> Self:
        rows = unseen.rows

        def forecasts(mixture: Mixture, response: Response) -> list[Array]:
            at_most = mixture.cdf(y := response.value)
            below = mixture.cdf(np.nextafter(y, -np.inf)) if mixture.has_atoms else at_most
            return [mixture.log_score(response), mixture.mean, below, at_most]

        def summarise(predictive: Any, positions: Array) -> list[Array]:
            choices, seen = strategy.choices(predictive), rows.response[positions]
            return predictive.collect(lambda b, at: [*choices(b, at), *forecasts(b, seen[at])])

        found = unseen.run(summarise)
        chosen, expected, log_scores, means, below, at_most = found.results
        remarks: list[str] = []
        with np.errstate(all="ignore"):
            if isinstance(strategy, NumericStrategy):
                scores = numeric_scores(strategy.loss, rows, chosen, expected, means)
            else:
                at_means = strategy.realised(rows.table, replace(rows.response, value=means))
                baseline = "predictive mean", at_means
                limits = Limits.of(unseen, strategy, rows.counts, batch)
                if limits.are_on_the_batch:
                    chosen = limits.obeyed(with_ties_kept(expected, unseen, strategy.loss))
                else:
                    chosen = shared_by_common_kinds(chosen, unseen, strategy.loss)
                scores = finite_scores(limits, rows, expected, chosen, baseline)
                remarks = limits.remarks()
        own = {"log_scores": log_scores, "below": below, "at_most": at_most}
        return cls._of(
            unseen, found, scores, remarks, strategy=strategy, weights=rows.counts, **own
        )

    @property
    def coverage(self) -> float:
        """The share of outcomes inside their central 90% predictive interval."""
        return self.mean_and_error(self.ranks_within(0.05, 0.95))[0]

    def calibration(self) -> pd.DataFrame:
        """How often central predictive intervals held the outcome."""
        table = [
            (level, *self.mean_and_error(self.ranks_within((1 - level) / 2, (1 + level) / 2)))
            for level in LEVELS
        ]
        return pd.DataFrame(table, columns=["predicted", "observed", "se"])

    def ranks_within(self, low: float, high: float) -> Array:
        """Each row's probability that its randomised predictive rank lies in this range."""
        width = self.at_most - self.below
        overlap = np.clip(self.at_most, low, high) - np.clip(self.below, low, high)
        inside = (self.at_most >= low) & (self.at_most <= high)
        return np.where(width > 1e-12, overlap / np.maximum(width, 1e-12), inside)

    def _details(self) -> dict[str, Any]:
        return {"coverage_90": self.coverage}
