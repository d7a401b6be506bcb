"""From a formula and a table to a `Fit`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayespp.errors import DataError, SpecError, listing, suggestion, warn
from bayespp.fitting.result import Fit
from bayespp.models.base import LabelledRows, Recipe
from bayespp.models.design.formula import Formula, parse
from bayespp.models.design.inputs import Inputs
from bayespp.models.design.target import Target, holds_classes, learn_classes
from bayespp.models.families import FAMILIES, ClassFamily
from bayespp.models.priors import Prior
from bayespp.models.training import GENERATIVE, train
from bayespp.tables import Table


def fit(
    formula: str,
    data: Any,
    *,
    family: str | None = None,
    priors: Mapping[str, Prior | float] | None = None,
    case_weights: str | None = None,
    draws: int = 1000,
    chains: int = 4,
    sampler: str = "auto",
    seed: int | np.random.Generator | None = None,
) -> Fit:
    """Draw from the posterior of a model for one column of a table, given the others.

    Parameters
    ----------
    formula
        Such as ``"Status ~ Income + s(Age) + (1 | Branch)"``. A bare target asks for the
        automatic model over all other columns.
    data
        A pandas, Polars or Arrow table.
    family
        The likelihood. Left out, it follows from the target.
    priors
        By term, ``"Intercept"``, ``"weights"`` or a family's parameter. A number fixes it.
    case_weights
        The name of a column that counts the cases each row stands for.
    draws, chains
        The number of draws in each chain, and of chains.
    sampler
        ``"auto"`` takes the quickest exact route; ``"nuts"`` samples the PyMC model itself.
    """
    return fit_recipe(
        Recipe.of(formula, family, priors, case_weights, draws, chains, sampler, seed), data
    )


def fit_recipe(recipe: Recipe, data: Any) -> Fit:
    table = Table.of(data)
    if recipe.case_weights is not None:
        recipe = replace(recipe, ignored=(*recipe.ignored, table.find(recipe.case_weights)))
    formula = parse(recipe.formula, table, recipe.ignored)
    rows = LabelledRows.read(table, _target(formula, table, recipe.family), recipe.case_weights)
    trained = train(recipe, rows)
    remarks = list(trained.model.remarks)
    if unlabelled := int(np.isnan(rows.target.read(table)).sum()):
        remarks.insert(
            0,
            f"{unlabelled:,} of {len(table):,} rows have no {formula.target!r}, so were left out.",
        )
    if remarks:
        warn(" ".join(remarks))
    if not trained.diagnostics.ok:
        warn(str(trained.diagnostics))
    model = replace(trained.model, remarks=tuple(remarks))
    fingerprint = rows.fingerprint(Inputs.read(model.columns, rows.table).values)
    return Fit.of(replace(trained, model=model), recipe, rows, fingerprint)


def _target(formula: Formula, table: Table, family: str | None) -> Target:
    name, known = formula.target, [*FAMILIES, *GENERATIVE]
    if family is not None and family not in known:
        raise SpecError(f"There is no family {family!r}. {suggestion(family, known)}")
    if not len(table):
        raise DataError(f"{table.source or 'The table'} has no rows to learn from.")
    classes = formula.as_classes or holds_classes(name, table)
    if family is not None:
        classes = family in GENERATIVE or issubclass(FAMILIES[family], ClassFamily)
    if not classes:
        return Target(name)
    target = learn_classes(name, table, formula.order)
    assert target.classes
    in_order = formula.order or table.is_ordered(name) or len(target.classes) == 2
    if family == "ordinal" and not in_order and any(isinstance(c, str) for c in target.classes):
        raise SpecError(
            f"The classes of {name!r} ({listing(target.classes)}) have no order. List them from "
            f"lowest to highest, as in ordered({name}, low, middle, high) ~ ..., or use an "
            "ordered Categorical."
        )
    return target
