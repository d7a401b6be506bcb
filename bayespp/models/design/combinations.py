"""Which combinations of levels an interaction was trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayespp.models.design.bases import Dummies
from bayespp.models.design.columns import Values
from bayespp.models.design.inputs import Inputs
from bayespp.models.design.matrix import Term
from bayespp.predictive import Note
from bayespp.support import Array, Record


@dataclass(frozen=True, eq=False)
class Combinations(Record):
    keys: tuple[str, ...]
    seen: Array  # (combinations, keys): positions in each column's levels

    @classmethod
    def learn(cls, terms: Sequence[Term], values: Values) -> tuple[Self, ...]:
        """One for each set of categories that share a term, from the smallest set up."""
        sets = {}
        for term in terms:
            keys = tuple(dict.fromkeys(b.key for b in term.bases if isinstance(b, Dummies)))
            if len(keys) > 1:
                sets[frozenset(keys)] = keys
        return tuple(
            cls(keys, np.unique(np.column_stack([values[key] for key in keys]), axis=0))
            for keys in sorted(sets.values(), key=len)
        )

    def is_new(self, inputs: Inputs) -> Array:
        """A row with an unknown level has a note of its own, so does not count."""
        codes = np.column_stack([inputs.values[key] for key in self.keys])
        shape = np.maximum(self.seen.max(axis=0), codes.max(axis=0, initial=0)) + 1
        new = ~np.isin(*(np.ravel_multi_index(tuple(a.T), shape) for a in (codes, self.seen)))
        for key in inputs.unknown.keys() & set(self.keys):
            new &= ~inputs.unknown[key]
        return new


def combination_notes(combinations: Sequence[Combinations], inputs: Inputs) -> Iterator[Note]:
    """Each row is told of its first new combination, since any wider one is new as well."""
    names, told = {c.key: c.name for c in inputs.columns}, np.zeros(len(inputs.table), bool)
    for each in combinations:
        if (rows := each.is_new(inputs) & ~told).any():
            *first, last = (names[key] for key in each.keys)
            text = f"this combination of {', '.join(first)} and {last} was not seen in training"
            yield Note(last, text, rows)
            told = told | rows
