"""Checks on the numbers that users pass as settings."""

import math
from numbers import Integral, Real
from typing import Any

from bayespp.errors import SpecError


def number(value: object, name: str, above: float = -math.inf, below: float = math.inf) -> float:
    """`value` as a float, which must be finite and strictly between the bounds."""
    real: Any = value
    if (
        isinstance(value, Real)
        and not isinstance(value, bool)
        and max(above, -1e308) < real < min(below, 1e308)
    ):
        return float(real)
    bounds = [
        f"{word} {at:g}" for word, at in (("above", above), ("below", below)) if abs(at) < math.inf
    ]
    raise SpecError(
        f"{name} must be a finite number {' and '.join(bounds)}".strip() + f", not {value!r}."
    )


def whole_number(value: object, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise SpecError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)
