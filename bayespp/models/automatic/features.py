"""The additive model's terms, for every column of a table. They never look at the target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayespp.models.automatic.bases import Clipped, Logged
from bayespp.models.automatic.forest import Splits
from bayespp.models.design import (
    CategoryColumn,
    ColumnRegistry,
    CosineBasis,
    Design,
    Dummies,
    GroupTerm,
    MissingIndicator,
    NumberColumn,
    Ranks,
    Term,
    check_size,
    formula,
    label,
    learn_group,
    standardise,
)
from bayespp.models.regression.builder import Builder
from bayespp.support import Array

SHORT_REACH, LONG_REACH = 3, 12  # of a line, in deviations from its column's mean
COSINES, COSINE_DECAY = 16, 1.25
FEWEST_WEIGHTS, WEIGHTS_PER_ROW, MOST_WEIGHTS = 400, 3, 1500  # smooths get what other terms leave
MOST_DENSE_LEVELS = 60  # a larger category becomes a group term
MOST_FLAGS = 32
LEAST_SKEW = 0.5


@dataclass(frozen=True)
class Features:
    registry: ColumnRegistry
    design: Design
    matrix: Array
    splits: Splits
    clips: bool  # whether some training value lies beyond its line's reach

    @classmethod
    def learn(cls, side: formula.Terms, builders: Sequence[Builder], reach: float) -> Self:
        """Straight lines level off `reach` deviations from their column's mean."""
        registry, outputs = builders[0].registry, builders[0].outputs
        reserved = {"forests", *(name for each in builders for name in each.given.reserved)}
        terms: list[Term] = []
        groups: list[GroupTerm] = []
        ranks, smooths, flags, clips = [], [], [], False
        for [factor] in side.terms:
            column, name = registry.feature(factor), label(factor, reserved)
            if isinstance(column, CategoryColumn):
                common = np.argsort(-column.shares, kind="stable")
                flags.append((column.key, common[: 1 if len(common) == 2 else MOST_FLAGS]))
                if len(common) > MOST_DENSE_LEVELS:
                    groups.append(learn_group(formula.Group(column.name), registry))
                else:
                    terms.append(Term((Dummies(name, column.key, column.level_names, True),)))
            elif isinstance(column, NumberColumn):
                if column.had_missing:
                    terms.append(Term((MissingIndicator.of(column),)))
                if column.sd:
                    values = registry.values[column.key]
                    low, high = column.mean - reach * column.sd, column.mean + reach * column.sd
                    terms.append(Term((Clipped(name, column.key, column.mean, low, high),)))
                    clips |= bool(((values < low) | (values > high)).any())
                    terms += _logs(column, values)
                    ranks.append(Ranks.of(column, values))
                    distinct = len(np.unique(values[~np.isnan(values)]))
                    most = min(distinct, len(ranks[-1].knots)) - 2
                    smooths.append((f"s({column.name})", ranks[-1], most))
        taken = outputs * (1 + sum(term.width for term in terms))
        # With no formula to change, only the weights are limited, and not the rows.
        check_size(terms, groups, outputs, 0, "The model")
        cases = int(registry.counts.sum())
        budget = min(max(FEWEST_WEIGHTS, WEIGHTS_PER_ROW * cases * outputs), MOST_WEIGHTS)
        affordable = min((budget - taken) // outputs // max(len(smooths), 1), COSINES)
        terms += [
            Term((CosineBasis(name, of_rank, count, COSINE_DECAY),), "smooth")
            for name, of_rank, most in smooths
            if (count := min(affordable, most)) > 0
        ]
        transform, matrix = standardise(terms, registry.values, registry.counts, (), True)
        design = Design(tuple(terms), transform, tuple(groups))
        return cls(registry, design, matrix, Splits(tuple(ranks), tuple(flags)), clips)

    def kinds(self) -> Array:
        """For each term: 0 for a straight line, 1 for a smooth, 2 for indicators."""
        kind = {Clipped: 0, Logged: 0, CosineBasis: 1}
        return np.array([kind.get(type(term.bases[0]), 2) for term in self.design.terms], int)


def _logs(column: NumberColumn, values: Array) -> list[Term]:
    """A line in the log of an amount: a number with a long upper tail, never below zero."""
    present = values[~np.isnan(values)]
    skew = np.mean(((present - column.mean) / column.sd) ** 3)
    if column.date or present.min() < 0 or skew < LEAST_SKEW or len(np.unique(present)) < 5:
        return []
    # Slices of zeros differ from zero by rounding.
    small = next(value for value in column.profile if value > 1e-9 * column.sd)
    low, high = max(column.mean - SHORT_REACH * column.sd, 0), column.mean + LONG_REACH * column.sd
    return [Term((Logged(f"log({column.name})", column.key, column.mean, low, high, small / 2),))]
