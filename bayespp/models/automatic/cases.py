"""The rows that the members learn from, with their columns and their folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayespp.models.automatic.folds import Folds, evenly
from bayespp.models.dependence import Dependence
from bayespp.models.design import Design, GroupTerm, Inputs, NumberColumn, Term, Values, standardise
from bayespp.models.regression.builder import Builder
from bayespp.predictive import Response
from bayespp.support import Array

LEARNING_NU = 30.0
LEAST_GROUP_SIZE = 1.8  # on average; smaller groups are not worth an effect each
OWN_GROUP = "the rows' own group"  # its effects keep repeated rows from counting as new evidence


@dataclass(frozen=True)
class Cases:
    builder: Builder
    folds: Folds

    @classmethod
    def dealt(cls, builder: Builder, dependence: Dependence, rng: np.random.Generator) -> Self:
        folds, rows, counts = Folds.deal(builder.rows.response, dependence, rng)
        registry, times = builder.registry, dependence.times
        numbers = (key for key, c in registry.columns.items() if isinstance(c, NumberColumn))
        if times is not None:
            same = (key for key in numbers if np.array_equal(registry.values[key], times, True))
            folds = replace(folds, time_key=next(same, None))
        return cls(_on(builder, rows, counts, folds), folds)

    def __len__(self) -> int:
        return len(self.builder.rows)

    @property
    def response(self) -> Response:
        return self.builder.rows.response

    @property
    def values(self) -> Values:
        return self.builder.registry.values

    def under(self, family: str) -> Self:
        return replace(self, builder=replace(self.builder, family=family, placed=None))

    def for_learning(self) -> Self:
        """Very heavy tails would let a member pass over all that it cannot fit at first."""
        held = {"nu": LEARNING_NU} if self.builder.family == "student" else {}
        return replace(self, builder=replace(self.builder, priors={**held, **self.builder.priors}))

    def take(self, rows: Array, counts: Array) -> Self:
        folds = self.folds.take(rows)
        return type(self)(_on(self.builder, rows, counts, folds), folds)

    def some(self, most: int, fold: int | None = None) -> Self:
        """Up to so many of a fold's rows, or of all. The priors stay those of all."""
        own = self.take(*self.thinned(most, self.folds.learned(fold)))
        return replace(own, builder=replace(own.builder, placed=self.builder.defaults))

    def inputs(self, rows: Array) -> Inputs:
        values = {key: each[rows] for key, each in self.values.items()}
        return Inputs(self.builder.rows.table.take(rows), (), values, {}, ())

    def thinned(self, most: int, among: Array) -> tuple[Array, Array]:
        """About `most` of the rows in a mask, and their counts. A rare class, or the few amounts
        among zeros, are kept whole, and the counts of the others make up for that."""
        y, counts = self.response.value, self.response.counts
        if among.sum() <= most:
            return np.flatnonzero(among), counts[among]
        kinds = y if self.builder.rows.target.classes else y == 0
        strata = [np.flatnonzero(among & (kinds == kind)) for kind in np.unique(kinds[among])]
        kept = [rows[evenly(y[rows], most // len(strata))] for rows in strata]
        factors = np.array([len(rows) / len(own) for rows, own in zip(strata, kept, strict=True)])
        rows = np.concatenate(kept)
        counts = counts[rows] * np.repeat(factors / factors.min(), [len(own) for own in kept])
        return np.sort(rows), counts[np.argsort(rows)]

    def design(self, terms: Sequence[Term], groups: Sequence[GroupTerm]) -> tuple[Design, Array]:
        own = self.folds.groups
        if own is not None and self.response.counts.sum() >= LEAST_GROUP_SIZE * (own.max() + 1):
            groups = *groups, GroupTerm(OWN_GROUP, OWN_GROUP, ("",) * (own.max() + 1))
        transform, matrix = standardise(terms, self.values, self.response.counts, (), True)
        return Design(tuple(terms), transform, tuple(groups)), matrix


def _on(builder: Builder, rows: Array, counts: Array, folds: Folds) -> Builder:
    own, registry = builder.rows.take(rows).counted(counts), builder.registry
    values = {key: each[rows] for key, each in registry.values.items()}
    if folds.groups is not None:
        values[OWN_GROUP] = folds.groups
    registry = replace(registry, table=own.table, counts=counts, values=values)
    return replace(builder, rows=own, registry=registry)
