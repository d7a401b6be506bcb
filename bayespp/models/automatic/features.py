"""What the members see of a table's columns. None of it looks at the target."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayespp.models.automatic.bases import Clipped, Logged
from bayespp.models.automatic.trees import Bins
from bayespp.models.design import (
    CategoryColumn,
    Column,
    ColumnRegistry,
    CosineBasis,
    Dummies,
    Factor,
    GroupTerm,
    MissingIndicator,
    NumberColumn,
    Ranks,
    Term,
    Terms,
    check_size,
    formula,
    label,
    learn_group,
    learn_terms,
)
from bayespp.models.design.derived import CYCLE_DAYS
from bayespp.models.regression.monotone import SIGNS, Monotone, Signs
from bayespp.support import Array

REACH = 3  # of a short line, in deviations from its column's mean
COSINES, COSINE_DECAY = 18, 0.9
MOST_DENSE_LEVELS = 60  # a larger category becomes a group term
LEAST_SKEW = 0.5
FEWEST_CYCLES = 1.25  # with fewer, a season cannot be told from the trend


@dataclass(frozen=True)
class Feature:
    """One column, or one season of a date, with the additive model's terms for it."""

    column: Column
    terms: tuple[Term, ...]
    smooth: Term | None = None  # its cosines are cut to what the model can afford
    group: GroupTerm | None = None
    sign: int = 0  # if the mean must be monotone in it


@dataclass(frozen=True)
class Features:
    registry: ColumnRegistry
    features: tuple[Feature, ...]
    signs: Signs

    @classmethod
    def learn(cls, side: Terms, registry: ColumnRegistry, monotone: Monotone) -> Self:
        features: list[Feature] = []
        signs: dict[Term, tuple[int, ...]] = {}
        for [factor] in side.terms:
            if (column := registry.feature(factor)) is None:
                continue
            if factor.column in monotone.directions:
                feature, own = _monotone(factor, column, monotone)
                features.append(feature)
                signs |= own
            elif isinstance(column, CategoryColumn):
                features.append(_category(label(factor, ()), column, registry))
            elif isinstance(column, NumberColumn):
                features.append(_number(label(factor, ()), column, registry.values[column.key]))
                features += _seasons(column, registry) if column.date else []
        learned = cls(registry, tuple(features), signs)
        # With no formula to change, only the weights are limited, and not the rows.
        check_size(learned.terms(0), learned.groups, monotone.builder.outputs, 0, "The model")
        return learned

    @property
    def groups(self) -> tuple[GroupTerm, ...]:
        return tuple(each.group for each in self.features if each.group)

    def terms(self, budget: int) -> list[Term]:
        """Smooths share what the other terms leave of a `budget` of columns."""
        terms = [term for each in self.features for term in each.terms]
        smooths = [each.smooth for each in self.features if each.smooth]
        spare = (budget - sum(term.width for term in terms)) // max(len(smooths), 1)
        return terms + [_with_cosines(each, spare) for each in smooths if spare > 0]

    def narrowed(self, relevance: Array, budget: int) -> Self:
        """The most relevant features, whose terms before any smooth fit a `budget` of columns."""
        order = np.argsort(-relevance, kind="stable")
        widths = np.cumsum([sum(term.width for term in self.features[at].terms) for at in order])
        kept = np.sort(order[widths <= budget])
        return replace(self, features=tuple(self.features[at] for at in kept))

    @cached_property
    def bins(self) -> Bins:
        values = self.registry.values
        return Bins(tuple(_binned(each, values[each.column.key]) for each in self.features))

    def strongest(self, effects: Mapping[Term | GroupTerm, Array]) -> Array:
        """How much each feature's terms, together, vary over the rows."""
        by_label = {term.label: effect for term, effect in effects.items()}
        parts = ([t for t in (*f.terms, f.smooth, f.group) if t] for f in self.features)
        sums = (sum((by_label.get(t.label, 0) for t in own), np.zeros((1, 1))) for own in parts)
        return np.array([np.var(each, axis=0).sum() for each in sums])


def _with_cosines(smooth: Term, most: int) -> Term:
    [basis] = smooth.bases
    assert isinstance(basis, CosineBasis)
    return replace(smooth, bases=(replace(basis, count=min(basis.count, most)),))


def _category(name: str, column: CategoryColumn, registry: ColumnRegistry) -> Feature:
    if len(column.levels) > MOST_DENSE_LEVELS:
        return Feature(column, (), group=learn_group(formula.Group(column.name), registry))
    return Feature(column, (Term((Dummies(name, column.key, column.level_names, True),)),))


def _number(name: str, column: NumberColumn, values: Array) -> Feature:
    gaps = [Term((MissingIndicator.of(column),))] * column.had_missing
    if not column.sd:
        return Feature(column, tuple(gaps))
    present, ranks = values[~np.isnan(values)], Ranks.of(column, values)
    count = min(len(np.unique(present)), len(ranks.knots), COSINES + 2) - 2
    smooth = Term((CosineBasis(f"s({name})", ranks, count, COSINE_DECAY),), "smooth")
    lines = [Term((each,)) for each in _lines(name, column, present)]
    return Feature(column, (*lines, *gaps), smooth if count else None)


def _lines(name: str, column: NumberColumn, present: Array) -> Iterator[Clipped]:
    """A line over the whole range; one that spares a long tail; and for an amount, its log."""
    key, mean, sd = column.key, column.mean, column.sd
    yield Clipped(name, key, mean, column.low, column.high, give=sd)
    low, high = mean - REACH * sd, mean + REACH * sd
    if present.min() < low - sd or present.max() > high + sd:
        yield Clipped(f"clip({name})", key, mean, low, high)
    skew = np.mean(((present - mean) / sd) ** 3)
    if not column.date and present.min() >= 0 and skew > LEAST_SKEW and len(np.unique(present)) > 4:
        # Slices of zeros differ from zero by rounding.
        small = next(value for value in column.profile if value > 1e-9 * sd)
        yield Logged(f"log({name})", key, mean, max(low, 0), column.high, small / 2)


def _seasons(date: NumberColumn, registry: ColumnRegistry) -> Iterator[Feature]:
    """Each cycle that the dates go round, and are finer than."""
    days = np.unique(registry.values[date.key][~np.isnan(registry.values[date.key])])
    for period, length in CYCLE_DAYS.items():
        if np.ptp(days) >= FEWEST_CYCLES * length and np.diff(days).min() < length / 2:
            factor = Factor(date.name, "season", period=period)
            if column := registry.feature(factor):
                yield Feature(column, tuple(_formula_terms(factor, registry)[:1]))


def _monotone(factor: Factor, column: Column, monotone: Monotone) -> tuple[Feature, Signs]:
    """As a formula would have s(x), or the category itself."""
    is_number = isinstance(column, NumberColumn)
    shaped = replace(factor, function="s") if is_number else factor
    terms, signs = monotone.constrain(_formula_terms(shaped, monotone.builder.registry), ())
    return Feature(column, tuple(terms), sign=SIGNS[monotone.directions[factor.column]]), signs


def _formula_terms(factor: Factor, registry: ColumnRegistry) -> list[Term]:
    return learn_terms(Terms(((factor,),), intercept=True), registry, ())


def _binned(feature: Feature, values: Array) -> Ranks | tuple[str, Array]:
    column = feature.column
    if isinstance(column, NumberColumn):
        constant = Ranks(column.key, (column.mean,), (0.5,))
        return Ranks.of(column, values) if column.sd else constant
    assert isinstance(column, CategoryColumn)
    if feature.sign:  # the levels' order must count; a missing one is last, and stays apart
        count = len(column.labels)
        return column.key, np.r_[1 + np.arange(count), [0] * (len(column.levels) - count)]
    return column.key, np.argsort(np.argsort(-column.shares, kind="stable"))
