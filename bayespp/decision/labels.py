"""Actions and classes: their labels for users, and their positions for arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from bayespp.decision.actions import NO_ACTION
from bayespp.errors import SpecError, listing, suggestion
from bayespp.support import Array, number
from bayespp.tables import Label, match_label


@dataclass(frozen=True)
class Labels:
    actions: tuple[Label, ...]
    classes: tuple[Label, ...]

    def action(self, label: Label) -> int:
        return _position(label, self.actions, "action")

    def class_(self, label: Label) -> int:
        return _position(label, self.classes, "class")

    def positions(self, actions: Any) -> Array:
        """The inverse of `as_labels`."""
        return pd.Index(self.actions, dtype=object).get_indexer(pd.Series(actions).astype(object))

    def by_class(self, values: Array) -> dict[Label, float]:
        return dict(zip(self.classes, values.tolist(), strict=True))

    def class_priors(self, given: Mapping[Label, float]) -> Array:
        """Rates by label as an array, checked to cover the classes and sum to one."""
        if not isinstance(given, Mapping):
            raise SpecError(f"class_priors gives each class its rate, as a dict; not {given!r}.")
        rates = {self.class_(c): number(rate, f"The prior of {c!r}") for c, rate in given.items()}
        if len(rates) != len(self.classes) or len(given) != len(rates):
            raise SpecError(
                f"class_priors names {listing(given)}; "
                f"give one rate for each of {listing(self.classes)}."
            )
        priors = np.array([rates[position] for position in range(len(rates))])
        if (priors < 0).any() or abs(priors.sum() - 1) > 1e-6:
            raise SpecError(
                "Class priors must not be negative, and must sum to 1; "
                f"these sum to {priors.sum():.6g}."
            )
        return priors / priors.sum()


def as_labels(actions: Array, labels: Sequence[Label]) -> Any:
    """Positions as labels, in the labels' own type, with NO_ACTION as missing."""
    values = _as_array(*labels)
    if values.dtype.kind in "ib" and (actions == NO_ACTION).any():
        values = pd.Series(values).convert_dtypes().array
    return values.take(actions, allow_fill=True)


@lru_cache(maxsize=16, typed=True)
def _as_array(*labels: Label) -> Any:
    return pd.Series(list(labels)).array


def _position(label: Label, known: Sequence[Label], kind: str) -> int:
    position = match_label(label, known)
    if position is None:
        raise SpecError(f"There is no {kind} {label!r}. {suggestion(label, known)}")
    return position
