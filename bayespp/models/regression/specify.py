"""From a formula's terms and the user's priors to a regression ready to sample."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayespp.errors import SpecError
from bayespp.models.custom_family import CustomFamily
from bayespp.models.design import (
    CategoryColumn,
    ColumnRegistry,
    Design,
    Group,
    Term,
    Terms,
    check_size,
    label,
    learn_group,
    learn_terms,
    parse_right,
)
from bayespp.models.families import FAMILIES, WithZeros
from bayespp.models.priors import Prior
from bayespp.models.recipe import Recipe
from bayespp.models.regression.builder import (
    Builder,
    RegressionProblem,
    Submodel,
    direct_set,
    pooled_set,
    scale_prior,
)
from bayespp.models.regression.coefficients import ETA, CoefficientSet
from bayespp.models.regression.confounding import deconfounded, pool_of
from bayespp.models.regression.exposure import exposures, require_family
from bayespp.models.regression.known import offset_design, trials_design
from bayespp.models.regression.monotone import Monotone, Signs, with_signs
from bayespp.models.rows import LabelledRows
from bayespp.models.treatment import EFFECT_WIDTH, Assignment

MOST_DENSE_LEVELS = 500  # a larger category that `.` brings in becomes a group term
INTERACTION_SIZE = 0.3  # that the prior expects of a treatment's, beside other weights
MOST_UNASKED_EFFECTS = 6000  # beyond this their draws take gigabytes, so the user must ask


def specify(
    recipe: Recipe, rows: LabelledRows, family: str | CustomFamily, assign: Assignment | None = None
) -> RegressionProblem:
    require_family(recipe, rows)
    registry = ColumnRegistry(rows.table, rows.counts, exposures=exposures(recipe, rows, family))
    trials = trials_design(recipe.trials, registry) if recipe.trials else None
    builder = Builder(rows, family, recipe.priors, registry, known=trials)
    names = dict.fromkeys(["noise", "zeros", *builder.parameters])
    side = _with_wide_columns_grouped(
        parse_right(recipe.formula, rows.table, recipe.ignored, names), builder
    )
    terms = learn_terms(side, registry, builder.given.reserved)
    monotone = Monotone.of(recipe.monotone, side, builder)
    groups = tuple(learn_group(group, registry) for group in side.groups)
    if assign:
        for inner in side.submodels.values():  # the propensity may need their columns too
            learn_terms(inner, registry, builder.given.reserved)
        builder = replace(builder, treatment=assign(registry, rows))
    offsets = [term for term in terms if term.role == "offset"]
    if offsets and builder.likelihood.with_offset().known == "offset":
        builder = replace(builder, known=offset_design(offsets, registry))
    given, defaults, outputs = builder.given, builder.defaults, builder.outputs
    # Without an intercept, the weights must reach the target's level too.
    unit = defaults.unit if side.intercept else math.hypot(defaults.unit, defaults.centre)
    # A term that is left out, being constant in these rows, may still have a prior.
    given.take(*(":".join(label(factor, given.reserved) for factor in term) for term in side.terms))

    terms, signs = monotone.constrain(terms, groups)
    check_size(terms, groups, outputs, len(rows), "The model")
    if outputs > 1 and offsets:
        raise SpecError("An offset cannot favour one class of a softmax. Use it as a plain term.")
    own = {term: given.take(term.label, "weights") for term in terms if term.role == "weight"}
    raw = with_signs({term: prior for term, prior in own.items() if prior is not None}, signs)
    raw |= dict.fromkeys(offsets, 1.0)
    design, matrix = deconfounded(
        builder, monotone, terms, groups, raw, signs, bool(side.intercept)
    )
    intercept = given.take("Intercept") if side.intercept else 0.0
    if intercept not in (None, Prior("Flat")):
        # That prior is for columns at zero, not at their means.
        matrix[:, 1:] -= design.transform[0, 1:]
        design = replace(
            design, transform=np.vstack([np.eye(1, design.width), design.transform[1:]])
        )

    sets = (*_term_sets(builder, design, raw, signs, unit), *_group_sets(builder, design, unit))
    submodels = {ETA: Submodel(design, matrix, sets)}
    submodels |= _parameter_submodels(builder, side, monotone)
    problem = replace(builder, submodels=submodels, monotone=monotone.directions).build(intercept)
    given.refuse_unused(builder.parameters)
    return problem


def _with_wide_columns_grouped(side: Terms, builder: Builder) -> Terms:
    """Group terms stay sparse. A column with a prior or a second role is left as it was asked."""
    if not side.intercept:
        return side
    registry, uses = builder.registry, Counter(factor.column for factor in side.factors())
    terms, groups = [], list(side.groups)
    for term in side.terms:
        name = term[0].column
        is_free = len(term) == uses[name] == 1 and not {name, "weights"} & builder.priors.keys()
        column = registry.feature(term[0]) if is_free and term[0].from_dot else None
        levels = len(column.levels) if isinstance(column, CategoryColumn) else 0
        if column and MOST_DENSE_LEVELS < levels <= MOST_UNASKED_EFFECTS / builder.outputs:
            registry.remark(f"Column {name!r} has many levels, so it was fitted as (1 | {name}).")
            registry.forget(column)
            groups.append(Group(name))
        else:
            terms.append(term)
    return replace(side, terms=tuple(terms), groups=tuple(groups))


def _parameter_submodels(
    builder: Builder, side: Terms, monotone: Monotone
) -> Iterator[tuple[int, Submodel]]:
    registry, given, noise = builder.registry, builder.given, builder.likelihood.noise
    if "noise" in side.submodels and noise is None:
        able = ", ".join(name for name, each in FAMILIES.items() if each.noise)
        raise SpecError(f"The {builder.family} family has no noise to model. Use {able}.")
    if "zeros" in side.submodels and "zeros" not in builder.parameters:
        able = ", ".join(name for name, each in FAMILIES.items() if issubclass(each, WithZeros))
        raise SpecError(f"The {builder.family} family has no extra zeros to model. Use {able}.")
    if {"noise", noise} <= side.submodels.keys():
        raise SpecError(f"noise() stands for {noise}() in this family. Put their columns in one.")
    for position, parameter in enumerate(builder.defaults.parameters):
        alias = builder.likelihood.alias(parameter.name)
        inner = side.submodels.get(alias) or side.submodels.get(parameter.name)
        is_fixed = isinstance(given.take(parameter.name), float)
        if inner is None and parameter.shares_terms and not is_fixed:
            features = (term for term in side.terms if term[0].function != "offset")
            inner = Terms(tuple(features), side.groups, intercept=True)
        if inner is None:
            continue
        terms = learn_terms(inner, registry, given.reserved)
        groups = tuple(learn_group(group, registry) for group in inner.groups)
        if not (terms or groups):
            continue
        terms, signs = monotone.constrain(terms, groups, parameter.name)
        check_size(terms, groups, 1, len(builder.rows), f"{alias}()")
        is_shared = parameter.shares_terms and _favours_no_sign(given.take("weights"))
        keys = [f"{alias}(weights)", *["weights"] * is_shared]
        own = {t: given.take(f"{alias}({t.label})", *keys) for t in terms if t.role == "weight"}
        raw = with_signs({term: prior for term, prior in own.items() if prior is not None}, signs)
        of_mean = builder if parameter.shares_terms else replace(builder, treatment=None)
        design, matrix = deconfounded(of_mean, monotone, terms, groups, raw, signs, True)
        sets = (
            *_term_sets(builder, design, raw, signs, parameter.unit, position),
            *_group_sets(builder, design, parameter.unit, position),
        )
        yield position, Submodel(design, matrix, sets)


def _favours_no_sign(prior: Prior | float | None) -> bool:
    """Such a prior on the weights means the same for the zeros as for the mean."""
    gaussian = prior.as_gaussian() if isinstance(prior, Prior) else None
    return gaussian is not None and gaussian[0] == 0


def _named(builder: Builder, predictor: int, name: str, label: str) -> tuple[str, str]:
    """A set's variable, and its term as users write it, within a parameter's terms or eta's."""
    if predictor == ETA:
        return name, label
    alias = builder.likelihood.alias(builder.parameters[predictor])
    return f"{alias}_{name}", f"{alias}({label})"


def _term_sets(
    builder: Builder,
    design: Design,
    raw: Mapping[Term, Prior | float],
    signs: Signs,
    unit: float,
    predictor: int = ETA,
) -> Iterator[CoefficientSet]:
    """`raw` has the priors that are in the data's own units. Other terms learn a scale."""
    outputs = builder.outputs if predictor == ETA else 1

    def learned(
        name: str, of: str, terms: Sequence[Term], default: Prior | float
    ) -> CoefficientSet:
        is_term = name.startswith("smooth")
        name, shown = _named(builder, predictor, name, of)
        key = f"sd({shown})"
        prior = builder.given.take(key, shown if is_term else key, link="log")
        columns = [column for term in terms for column in design.spans[term]]
        sides = tuple(sign for term in terms for sign in signs.get(term, [0] * term.width))
        subset = pooled_set(name, key, prior or default, columns, predictor)
        return replace(subset, signs=sides) if any(sides) else subset

    shared: dict[str, list[Term]] = {}
    for number, (term, span) in enumerate(design.spans.items(), 1):
        if term in raw:
            names = _named(builder, predictor, f"term{number}", term.label)
            yield direct_set(*names, raw[term], span, outputs, predictor)
        elif term.role == "smooth":
            yield learned(f"smooth{number}", term.label, [term], scale_prior(unit / 5))
        else:
            shared.setdefault(pool_of(builder, term), []).append(term)
    for name, terms in shared.items():
        # The prior spread of eta is about one unit, however many terms there are.
        median = (
            unit / math.sqrt(len(terms) + 1) * (INTERACTION_SIZE if name == "interactions" else 1)
        )
        default = EFFECT_WIDTH * unit if name == "treatment" else scale_prior(median)
        yield learned(name, name, terms, default)


def _group_sets(
    builder: Builder, design: Design, unit: float, predictor: int = ETA
) -> Iterator[CoefficientSet]:
    for number, (group, span) in enumerate(design.group_spans.items(), 1):
        squares = group.multiplier(builder.registry.values) ** 2
        size = math.sqrt(np.average(squares, weights=builder.rows.counts)) or 1
        name, shown = _named(builder, predictor, f"group{number}", group.label)
        key, prior = f"sd({shown})", scale_prior(unit / 2 / size)
        of = builder.likelihood if predictor == ETA else builder.defaults.parameters[predictor]
        if of.link == "log":
            # A new group's moments grow as exp(sd**2), so the prior's tail must fall faster.
            prior = Prior("Weibull", alpha=2.5, beta=1.2 * unit / size)
        given = builder.given.take(key, shown, f"({shown})", link="log")
        yield pooled_set(name, key, given or prior, span, predictor)
