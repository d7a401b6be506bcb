"""P(class c) is proportional to exp(eta[c])."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayespp.models.families.base import LOGIT_UNIT, ClassFamily, Defaults
from bayespp.models.families.logistic import LARGEST_LOGIT
from bayespp.predictive import ClassBlock, DenseBlock, softmax_in_place
from bayespp.support import Array


@dataclass(frozen=True)
class Softmax(ClassFamily):
    """Every class has its own weights, so that no class is special in the default prior."""

    eta: Array

    precision = np.float32

    @classmethod
    def at(cls, eta: Array, *parameters: Array) -> Self:
        return cls(eta)

    @classmethod
    def outputs(cls, classes: int) -> int:
        return classes

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        return Defaults(0.0, LOGIT_UNIT)

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        return pm.Categorical, {"logit_p": eta}

    def logpdf(self, y: Array) -> Array:
        highest, _, total = self._exponentials
        return self.eta[np.arange(len(y)), y[:, 0].astype(int)] - (highest + np.log(total))[:, 0]

    def score(self, y: Array) -> list[Array]:
        _, odds, total = self._exponentials
        residual = odds * (-1 / total)
        residual[np.arange(len(y)), y[:, 0].astype(int)] += 1
        return [residual]

    def probabilities(self) -> Array:
        _, odds, total = self._exponentials
        return odds / total

    def block(self) -> ClassBlock:
        """It overwrites eta, for speed."""
        softmax_in_place(self.eta)
        return DenseBlock(self.eta)

    @cached_property
    def _exponentials(self) -> tuple[Array, Array, Array]:
        highest = self.eta.max(axis=1, keepdims=True)
        odds = self.eta - highest
        np.exp(odds.clip(-LARGEST_LOGIT, 0, out=odds), out=odds)
        return highest, odds, odds.sum(axis=1, keepdims=True)
