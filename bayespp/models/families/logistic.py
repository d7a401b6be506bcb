"""P(second class) = 1 / (1 + exp(-eta))."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit

from bayespp.models.families.base import LOGIT_UNIT, ClassFamily, Defaults
from bayespp.predictive import BinaryBlock, ClassBlock, Support
from bayespp.support import Array

LARGEST_LOGIT = 80  # its exponential, and the reciprocal of that, fit single precision


@dataclass(frozen=True)
class Logistic(ClassFamily):
    """Fitting spends its time here, so the arithmetic is done in place."""

    eta: Array

    support = Support("one of two classes (for more, use family='softmax')", 0, 1, discrete=True)
    precision = np.float32

    @classmethod
    def at(cls, eta: Array, *parameters: Array) -> Self:
        return cls(eta[:, 0])

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        odds = (counts @ y + 0.5) / (counts @ (1 - y) + 0.5)
        return Defaults(float(np.log(odds)), LOGIT_UNIT)

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        return pm.Bernoulli, {"logit_p": eta[:, 0]}

    def logpdf(self, y: Array) -> Array:
        against = self.eta * (1 - 2 * y)
        loss = against.clip(-LARGEST_LOGIT, LARGEST_LOGIT)
        np.exp(loss, out=loss)
        loss += 1
        np.log(loss, out=loss)
        np.maximum(loss, against, out=loss)
        return np.negative(loss, out=loss)

    def score(self, y: Array) -> list[Array]:
        sign = 2 * y - 1
        odds = self.eta * sign
        with np.errstate(over="ignore"):  # infinite odds rightly give a score of zero
            np.exp(odds, out=odds)
        odds += 1
        return [np.divide(sign, odds, out=odds)]

    def probabilities(self) -> Array:
        return np.stack([expit(-self.eta), expit(self.eta)], axis=1)

    def block(self) -> ClassBlock:
        return BinaryBlock.of_logits(self.eta)
