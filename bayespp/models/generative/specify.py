"""From a formula, the training rows and the user's priors to a generative model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayespp.errors import SpecError, listing, suggestion
from bayespp.models.design import (
    CategoryColumn,
    Column,
    ColumnRegistry,
    Factor,
    Inputs,
    NumberColumn,
    label,
    parse_right,
    privacy,
)
from bayespp.models.generative.augmentation import MissingPatterns
from bayespp.models.generative.gaussian import GaussianPart
from bayespp.models.generative.model import Generative
from bayespp.models.generative.parts import UNKNOWN, CategoryPart, Part
from bayespp.models.generative.wishart import is_partial, moments_of
from bayespp.models.priors import Prior
from bayespp.models.recipe import Recipe
from bayespp.models.rows import LabelledRows
from bayespp.support import Array, number
from bayespp.support.limits import Limit

PRIORS = ("class_concentration", "category_concentration", "mean_cases", "covariance_cases")
MEAN_CASES = 0.01
LEAST_CONCENTRATION = 0.05
# Lower than for a regression: each covariance passes through several square copies.
STORED_VALUES = Limit(
    50_000_000,
    "values (parameters times draws)",
    "Ask for fewer draws, drop columns, or share covariances with lda or naive_bayes.",
)
SHARES = Limit(
    25_000_000,
    "shares (levels times classes times draws)",
    "Leave it out, ask for fewer draws, or write (1 | column) under logistic or softmax.",
)


def specify(recipe: Recipe, rows: LabelledRows) -> tuple[Generative, MissingPatterns | None]:
    """The model, and the rows that its statistics lack because they are missing in part."""
    family, given = str(recipe.family), _checked(recipe.priors)
    registry = ColumnRegistry(rows.table, rows.counts, rows.response.classes)
    for factor in _factors(rows, recipe):
        registry.feature(factor)
    columns = tuple(registry.columns.values())
    inputs = Inputs.read(columns, rows.table)
    numbers = [column for column in columns if isinstance(column, NumberColumn) and column.sd]
    discrete = _discrete(inputs)

    classes, y = rows.target.classes or (), rows.response.classes
    width = 1 if family == "naive_bayes" else len(numbers)
    covariances = (1 if family == "lda" else len(classes)) * len(numbers) * (width + 1) // 2
    levels = sum(len(_levels(group[0])) for group in discrete)
    size = covariances + len(classes) * (1 + len(numbers) + levels)
    draws = recipe.settings.draws * recipe.settings.chains
    for column, *_ in discrete:
        SHARES.check(len(classes) * len(_levels(column)) * draws, f"Column {column.name!r}")
    STORED_VALUES.check(size * draws, "The posterior")

    class_counts = rows.class_counts()
    concentration = given.get("class_concentration", 1.0)
    described = {"class_concentration": f"Dirichlet({concentration:g}) on the class priors"}
    parts: list[Part] = []
    gaps = None
    if numbers:
        units = [_within_class_sd(column, registry, y) for column in numbers]
        unit = np.reshape(units, (-1, width))
        gaussian, gaps = _gaussian(numbers, unit, family == "lda", given, inputs, rows)
        parts.append(gaussian)
        described["mean_cases"] = f"Normal about the overall means, worth {gaussian.mean_cases:g}"
        described["covariance_cases"] = (
            f"Inverse Wishart about the within-class variances, worth {gaussian.spread_cases:g}"
        )
    stated = given.get("category_concentration")
    for position, group in enumerate(discrete, 1):
        parts.append(_category(f"shares{position}", group, stated, inputs, rows))
        described["category_concentration"] = (
            f"Dirichlet({stated:g})" if stated else "Dirichlet, 1 for a typical class and level,"
        ) + " on the shares of a column's levels and gaps"

    large = privacy.in_large_classes(rows.counts > 0, y, rows.counts)
    if tiny := [classes[at] for at in np.unique(y[~large])]:
        registry.remark(
            f"With under {privacy.FEWEST_CASES} rows, class {listing(tiny)} is learned only "
            "roughly: its numbers are rounded coarsely, and its categories are not counted."
        )
    model = Generative(
        family=family,
        target=rows.target,
        columns=columns,
        remarks=tuple(registry.remarks),
        class_concentration=concentration,
        class_counts=class_counts,
        parts=tuple(parts),
        is_conjugate=gaps is None,
        described=described,
    )
    return model, gaps


def _factors(rows: LabelledRows, recipe: Recipe) -> list[Factor]:
    side = parse_right(recipe.formula, rows.table, recipe.ignored, ["noise"])
    refused = [
        ":".join(label(factor, ()) for factor in term)
        for term in side.terms
        if len(term) > 1 or term[0].expression or term[0].function not in ("", "C")
    ]
    refused += [f"(... | {group.column})" for group in side.groups]
    refused += [f"{name}(...)" for name in side.submodels] + ([] if side.intercept else ["0 +"])
    if refused:
        raise SpecError(
            f"The {recipe.family} family models the columns themselves, so it takes plain columns, "
            f"log() and C(), not {listing(refused)}. Leave that out, or use logistic or softmax."
        )
    return side.factors()


def _checked(priors: Mapping[str, Prior | float]) -> dict[str, float]:
    for key, prior in priors.items():
        if key not in PRIORS:
            raise SpecError(
                f"A generative model has nothing called {key!r} to take a prior. "
                + suggestion(key, PRIORS)
            )
        if isinstance(prior, Prior):
            raise SpecError(
                f"priors[{key!r}] is the strength of a conjugate prior. Give a number of cases, "
                f"not {prior!r}."
            )
    return {key: number(prior, f"priors[{key!r}]", 1e-6, 1e12) for key, prior in priors.items()}


def _gaussian(
    columns: list[NumberColumn],
    unit: Array,
    pooled: bool,
    given: Mapping[str, float],
    inputs: Inputs,
    rows: LabelledRows,
) -> tuple[GaussianPart, MissingPatterns | None]:
    y, classes = rows.response.classes, len(rows.target.classes or ())
    width = unit.shape[1]
    part = GaussianPart(
        names=tuple(label(Factor(column.name, log=column.log), ()) for column in columns),
        keys=tuple(column.key for column in columns),
        origin=np.reshape([column.mean for column in columns], (-1, width)),
        unit=unit,
        pooled=pooled,
        mean_cases=given.get("mean_cases", MEAN_CASES),
        spread_cases=given.get("covariance_cases", width + 2.0),
        moments=np.zeros((classes, len(columns) // width, width + 1, width + 1)),
    )
    values = part.recorded(part.read(inputs), y, rows.counts)
    partial = is_partial(values)
    members = [(y == k) & ~partial for k in range(classes)]
    part = replace(part, moments=np.stack([moments_of(values[m], rows.counts[m]) for m in members]))
    return part, MissingPatterns.of(values, y, rows.counts) if partial.any() else None


def _within_class_sd(column: NumberColumn, registry: ColumnRegistry, y: Array) -> float:
    """Pooled over the classes, with one more case at the overall spread, so never zero."""
    present = ~np.isnan(values := registry.values[column.key])
    present &= registry.summarised(present)
    y, counts = y[present], registry.counts[present]
    scaled, sizes = (values[present] - column.mean) / column.sd, np.bincount(y, counts)
    residuals = scaled - np.bincount(y, counts * scaled)[y] / sizes[y]
    return column.sd * np.sqrt((counts @ residuals**2 + 1) / ((sizes - 1).clip(min=0).sum() + 1))


def _discrete(inputs: Inputs) -> list[list[Column]]:
    """Each category, then the numbers with gaps. Those always missing together count once."""
    by_gaps: dict[bytes, list[Column]] = {}
    for column in inputs.columns:
        if isinstance(column, NumberColumn) and column.had_missing:
            by_gaps.setdefault(np.isnan(inputs.values[column.key]).tobytes(), []).append(column)
    alone: list[list[Column]] = [[c] for c in inputs.columns if isinstance(c, CategoryColumn)]
    return [*alone, *by_gaps.values()]


def _levels(column: Column) -> tuple[str, ...]:
    return column.level_names if isinstance(column, CategoryColumn) else ("(present)", "(missing)")


def _category(
    variable: str,
    group: list[Column],
    concentration: float | None,
    inputs: Inputs,
    rows: LabelledRows,
) -> CategoryPart:
    y, levels, class_counts = rows.response.classes, _levels(group[0]), rows.class_counts()
    counts = np.zeros((len(class_counts), len(levels)))
    name, keys = ", ".join(dict.fromkeys(c.name for c in group)), tuple(c.key for c in group)
    part = CategoryPart(
        variable, name, keys, levels, isinstance(group[0], NumberColumn), counts, counts
    )
    values = part.recorded(part.read(inputs), y, rows.counts)
    np.add.at(counts, (y, values), rows.counts * (values != UNKNOWN))
    if concentration:
        return replace(part, prior=np.full(counts.shape, concentration))
    # Adding one to every count would make any rare level look like evidence of a rare class.
    level_counts = counts.sum(axis=0) if counts.any() else np.ones(len(levels))
    prior = np.add.outer(class_counts / class_counts.mean(), level_counts / level_counts.mean()) / 2
    return replace(part, prior=np.maximum(prior, LEAST_CONCENTRATION))
