"""Probability tables and SciPy's two styles of distribution, brought to two plain forms."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayespp.errors import SpecError
from bayespp.support import Array, number
from bayespp.support.limits import Limit
from bayespp.tables import Label

TAIL = 1e-12  # of a discrete distribution, left out at each end
VALUES = Limit(1_000_000, "likely values", "Give a continuous distribution, or a coarser table.")


class Discrete(NamedTuple):
    values: list[Any]
    log_probability: Callable[[pd.Index], Array]


class Continuous(NamedTuple):
    log_density: Callable[[Array], Array]
    cdf: Callable[[Array], Array]
    quantile: Callable[[Array], Array]
    support: tuple[float, float]


def class_likelihood(label: Label, given: Any) -> Discrete | Continuous:
    subject = f"The likelihood of {label!r}"
    if isinstance(given, Mapping | pd.Series):
        return _table(subject, list(given.items()))
    if isinstance(given, Sequence | np.ndarray) and not isinstance(given, str):
        return _table(subject, list(enumerate(given)))
    try:
        quantile = given.ppf if hasattr(given, "ppf") else given.icdf
        support = np.array(given.support(), dtype=float)
    except (AttributeError, TypeError):
        support = np.empty(0)
    if support.shape != (2,) or np.isnan(support).any():
        raise SpecError(
            f"{subject} must be a table of probabilities, or one SciPy distribution of one number "
            "with valid parameters, such as scipy.stats.norm(0, 1)."
        )
    bases = {base.__name__ for base in type(given).__mro__}
    if hasattr(given, "pdf") and "DiscreteDistribution" not in bases:
        return Continuous(given.logpdf, given.cdf, quantile, (support[0], support[1]))
    if (listed := getattr(getattr(given, "dist", given), "xk", None)) is not None:
        values = listed + (support[0] - listed[0])
    else:
        # Doubling is safe where a quantile is not: SciPy sums a heavy tail term by term.
        middle, reach = float(quantile(0.5)), 1
        while given.cdf(middle + reach) - given.cdf(middle - reach) < 1 - TAIL:
            reach *= 2
            VALUES.check(reach, subject)
        values = np.arange(max(middle - reach, support[0]), min(middle + reach, support[1]) + 1)
        values = values[given.pmf(values) > TAIL / len(values)]
    values = values if (values % 1).any() else values.astype(int)
    return Discrete(
        values.tolist(), lambda x: given.logpmf(pd.to_numeric(x, errors="coerce").to_numpy(float))
    )


def _table(subject: str, entries: list[tuple[Any, Any]]) -> Discrete:
    table = {value: number(chance, f"{subject} at {value!r}") for value, chance in entries}
    total = sum(table.values())
    if abs(total - 1) > 1e-6 or min(table.values()) < 0:
        raise SpecError(
            f"{subject} must give every value one probability, not negative, and these must sum "
            f"to 1; they sum to {total:.6g}."
        )

    def log_probability(x: pd.Index) -> Array:
        with np.errstate(divide="ignore"):
            return np.log([table.get(value, 0) / total for value in x])

    return Discrete(list(table), log_probability)
