"""Any family under a log link, for a block in which some rows are certain to be zero."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from bayespp.models.families.base import NumericFamily
from bayespp.support import Array

UNEXPOSED_ETA = -600.0  # stands for the log of zero, which would turn averages into NaN


@cache
def allowing_unexposed(family: Any) -> Any:
    class Unexposed(family):
        support = replace(family.support, atoms=() if family.support.discrete else (0.0,))

        def mean(self) -> Array:
            return self._or(0, self._plain.mean())

        def variance(self) -> Array:
            return self._or(0, self._plain.variance())

        def logpdf(self, y: Array) -> Array:
            return self._or(np.where(y == 0, 0, -np.inf), self._plain.logpdf(y))

        def cdf(self, y: Array) -> Array:
            return self._or(y >= 0, self._plain.cdf(y))

        def quantile(self, level: Array) -> Array:
            return self._or(0, self._plain.quantile(level))

        def lower_partial_moment(self, y: Array) -> Array:
            return self._or(np.maximum(y, 0), self._plain.lower_partial_moment(y))

        def log_mgf(self, t: float) -> Array | None:
            logs = self._plain.log_mgf(t)
            return None if logs is None else self._or(0, logs)

        @property
        def _plain(self) -> NumericFamily:
            return family(**vars(self))

        def _or(self, if_zero: Any, otherwise: Array) -> Array:
            return np.where(self.eta < 0.9 * UNEXPOSED_ETA, if_zero, otherwise)

    return Unexposed
