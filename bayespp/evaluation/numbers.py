"""The evaluation of a policy over numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayespp.evaluation.base import Evaluation
from bayespp.support.arrays import Array

LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NumericEvaluation(Evaluation):
    means: Array
    # P(Y < y) and P(Y <= y). They differ for counts, whose rank is spread evenly between them.
    below: Array
    at_most: Array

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
