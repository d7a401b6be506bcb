"""P(second class) = 1 / (1 + exp(-eta))."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayespp.arrays import Array
from bayespp.families.base import LOGIT_UNIT, ClassFamily, Defaults

LARGEST_LOGIT = 80  # its exponential, and the reciprocal of that, fit single precision


@dataclass(frozen=True)
class Logistic(ClassFamily):
    """Written in place, pass by pass, since fitting and deciding spend their time here."""

    eta: Array

    requirement = "one of two classes (for more, use family='softmax')"
    precision = np.float32

    @classmethod
    def at(cls, eta: Array, *parameters: Array) -> Self:
        return cls(eta[:, 0])

    @classmethod
    def accepts(cls, y: Array) -> Array:
        return y < 2

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        odds = (counts @ y + 0.5) / (counts @ (1 - y) + 0.5)
        return Defaults(float(np.log(odds)), LOGIT_UNIT)

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        return pm.Bernoulli, {"logit_p": eta[:, 0]}

    def logpdf(self, y: Array) -> Array:
        against = self.eta * (1 - 2 * y)
        loss = np.minimum(against, LARGEST_LOGIT)
        np.exp(loss, out=loss)
        loss += 1
        np.log(loss, out=loss)
        np.maximum(loss, against, out=loss)
        return np.negative(loss, out=loss)

    def score(self, y: Array) -> list[Array]:
        sign = 2 * y - 1
        odds = self.eta * sign
        np.exp(odds, out=odds)
        odds += 1
        return [np.divide(sign, odds, out=odds)]

    def probabilities(self) -> Array:
        """Neither class is found by subtraction, so both stay accurate when tiny."""
        both = np.empty((2, *self.eta.shape), self.eta.dtype)
        first, second = both
        np.clip(self.eta, -LARGEST_LOGIT, LARGEST_LOGIT, out=second)
        np.exp(second, out=second)
        np.add(second, 1, out=first)
        np.divide(1, first, out=first)
        second *= first
        return both.transpose(1, 0, 2)
