"""What the members see of a table's columns. None of it looks at the target."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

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
    GroupColumn,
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
from bayespp.models.treatment import Treatment
from bayespp.support import Array

REACH = 3  # of a short line, in deviations from its column's mean
COSINES, COSINE_DECAY = 18, 0.9
MOST_DENSE_LEVELS = 60  # a larger category becomes a group term
INTERACTION_WEIGHTS = 150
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
    treatment: Feature | None = None
    adjustment: tuple[Term, ...] = ()

    @classmethod
    def as_read(cls, registry: ColumnRegistry) -> Self:
        """Of the columns that another model has already learned."""
        features = []
        for key, column in registry.columns.items():
            if isinstance(column, GroupColumn):
                features.append(Feature(column, (), group=GroupTerm(key, key, column.level_names)))
            elif isinstance(column, CategoryColumn):
                features.append(_category(key, column))
            elif isinstance(column, NumberColumn) and np.ptp(np.nan_to_num(registry.values[key])):
                features.append(_number(key, column, registry.values[key]))
        return cls(registry, tuple(features), {})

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

    def treated(self, treatment: Treatment, monotone: Mapping[str, str]) -> Self:
        features, own = list(self.features), None
        for at, each in enumerate(features):
            if each.column.name == treatment.name and each.terms and not each.sign:
                main = replace(each.terms[0], role="effect")
                features[at] = own = replace(each, terms=(main, *each.terms[1:]))
        adjustment = tuple(treatment.adjustment(monotone))
        return replace(self, features=tuple(features), treatment=own, adjustment=adjustment)

    @property
    def effects(self) -> list[Term]:
        """The terms that every member has, and none shrinks."""
        return [*(self.treatment.terms[:1] if self.treatment else ()), *self.adjustment]

    @property
    def groups(self) -> tuple[GroupTerm, ...]:
        return tuple(each.group for each in self.features if each.group)

    def terms(self, budget: int) -> list[Term]:
        """Smooths share what the other terms leave of a `budget` of columns."""
        terms = [term for each in self.features for term in each.terms]
        smooths = [each.smooth for each in self.features if each.smooth]
        spare = (budget - sum(term.width for term in terms)) // max(len(smooths), 1)
        terms += [_with_cosines(each, spare) for each in smooths if spare > 0]
        return [*terms, *self.adjustment, *self._interactions()]

    def _interactions(self) -> list[Term]:
        """The treatment times each other column's line or levels; the narrowest, if not all fit.

        The propensity's interactions take what the treatment's would otherwise stand in for.
        """
        if self.treatment is None:
            return []
        others = (f for f in self.features if f.terms and not f.sign and f is not self.treatment)
        lines = sorted((each.terms[0] for each in others), key=lambda term: term.width)
        widths = np.cumsum([term.width * self.effects[0].width for term in lines])
        lines = lines[: widths.searchsorted(INTERACTION_WEIGHTS, "right")]
        roles: Any = "interaction", "confounding"
        return [
            Term((*main.bases, *line.bases), role)
            for main, role in zip(self.effects, roles, strict=False)
            for line in lines
        ]

    def narrowed(self, relevance: Array, budget: int) -> Self:
        """The most relevant features, whose terms before any smooth fit a `budget` of columns."""
        order = np.argsort(-relevance, kind="stable")
        widths = np.cumsum([sum(term.width for term in self.features[at].terms) for at in order])
        is_treatment = [self.features[at] is self.treatment for at in order]
        kept = np.sort(order[(widths <= budget) | np.array(is_treatment, bool)])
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


def _category(name: str, column: CategoryColumn, registry: ColumnRegistry | None = None) -> Feature:
    """With a registry, a wide one is read again as a group, whose new labels get fresh effects."""
    if len(column.levels) > MOST_DENSE_LEVELS:
        group = GroupTerm(name, column.key, column.level_names)
        group = learn_group(formula.Group(column.name), registry) if registry else group
        return Feature(column, (), group=group)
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
