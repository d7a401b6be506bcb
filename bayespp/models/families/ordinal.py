"""Proportional odds: P(class <= k) = 1 / (1 + exp(eta - cut[k])).

The first cut is 0, since eta has an intercept; the parameters are the gaps between cuts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit

from bayespp.models.families.base import LOGIT_UNIT, ClassFamily, Defaults, Parameter
from bayespp.models.priors import Prior
from bayespp.support import Array


@dataclass(frozen=True)
class Ordinal(ClassFamily):
    eta: Array
    edges: Array  # (rows or 1, classes + 1, draws): the cuts, between -inf and inf

    @classmethod
    def at(cls, eta: Array, *parameters: Array) -> Self:
        zero = np.zeros((1, eta.shape[-1]))
        cuts = accumulate(parameters, initial=zero)
        return cls(eta[:, 0], np.stack(np.broadcast_arrays(-np.inf, *cuts, np.inf), axis=1))

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        below = np.cumsum(np.bincount(y.astype(int), counts, classes) + 0.5)
        cuts = np.log(below[:-1] / (below[-1] - below[:-1]))
        gaps = (
            Parameter(f"gap{k + 1}", Prior("LogNormal", mu=np.log(gap), sigma=1.5), start=gap)
            for k, gap in enumerate(np.diff(cuts))
        )
        return Defaults(-cuts[0], LOGIT_UNIT, tuple(gaps))

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        zero = pm.math.zeros_like(sum(parameters, pm.math.constant(0.0)))
        cuts = pm.math.stack([zero + cut for cut in accumulate(parameters, initial=0.0)], axis=-1)
        return pm.OrderedLogistic, {"eta": eta[:, 0], "cutpoints": cuts, "compute_p": False}

    @classmethod
    def derived(cls, intercept: Any, *parameters: Any) -> dict[str, Any]:
        """The cuts as other packages report them, for a predictor with no intercept."""
        cuts = accumulate(parameters, initial=-intercept)
        return {f"cutpoint{k + 1}": cut for k, cut in enumerate(cuts)}

    @classmethod
    def underived(cls, derived: Sequence[Any]) -> list[Any]:
        return [-derived[0], *(high - low for low, high in pairwise(derived))]

    def logpdf(self, y: Array) -> Array:
        low, high = self._around(y)
        return (
            log_expit(high - self.eta) + log_expit(self.eta - low) + np.log(-np.expm1(low - high))
        )

    def score(self, y: Array) -> list[Array]:
        low, high = self._around(y)
        width = 1 / np.expm1(high - low)
        by_high, by_low = expit(self.eta - high) + width, -expit(low - self.eta) - width
        # The k-th gap moves the upper edge of classes from k on, and the lower edge of those above.
        gaps = [by_high * (y >= k) + by_low * (y > k) for k in range(1, self.edges.shape[1] - 2)]
        return [-by_high - by_low, *gaps]

    def probabilities(self) -> Array:
        """P(class <= k) P(class >= k) (1 - exp(-gap)), which loses no digits in either tail.

        In single precision, rounding could move a monotone effect's mean the wrong way.
        """
        cuts = self.edges[:, 1:-1]
        odds = self.eta[:, None] - cuts
        np.exp(odds.clip(-700, 700, out=odds), out=odds)
        found = np.empty((len(odds), odds.shape[1] + 1, odds.shape[2]))
        at_most = np.divide(1, np.add(odds, 1, out=found[:, :-1]), out=found[:, :-1])
        above = np.multiply(odds, at_most, out=odds)
        found[:, -1] = above[:, -1]
        found[:, 1:-1] *= above[:, :-1]
        found[:, 1:-1] *= -np.expm1(-np.diff(cuts, axis=1))
        return found

    def _around(self, y: Array) -> tuple[Array, Array]:
        rows, positions = np.arange(len(y)) % len(self.edges), y[:, 0].astype(int)
        return self.edges[rows, positions], self.edges[rows, positions + 1]
