"""What a treatment does to each row's outcome, and whether a model lets it do anything."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtrc

from bayespp.errors import SpecError, quoted, warn
from bayespp.models.base import Arms, Model
from bayespp.models.design import column_words
from bayespp.models.recipe import Recipe
from bayespp.models.rows import LabelledRows, read_times
from bayespp.models.treatment import Treatment, stated_chances
from bayespp.predictive import Audit
from bayespp.support import Array
from bayespp.support.formatting import rates
from bayespp.tables import Label, Table

CHANCE = 0.001  # of shares as far from those stated
PROBE_ROWS, PROBE_DRAWS = 200, 4


def effects(
    model: Model,
    posterior: xr.Dataset,
    table: Table,
    treatments: Sequence[Label] | None = None,
    weights: Array | None = None,
) -> pd.DataFrame:
    """Row by row or, with `weights` that sum to one, on average."""
    treatment, classes = treatment_of(model), model.target.classes or ()
    first, *others = compared = _compared(treatment, treatments)
    inputs = model.inputs_to_decide(table)
    Audit.of(inputs.notes, len(table)).conclude()
    under = Arms(model, posterior, inputs).under
    (reference, lacking), *arms = (under(np.full(len(table), each)) for each in compared)
    if not classes and not cast(Any, reference).tails.power > 1:
        raise SpecError(f"{model.target.name!r} has no mean under this model. Use lighter tails.")
    shown = slice(len(classes) == 2, None)

    def of_block(undefined: Array, pair: Any, rows: slice) -> list[Array]:
        before, after = (
            b.probabilities[:, shown] if classes else b.means[:, None] for b in pair.blocks
        )
        gaps = np.where(undefined[rows, None, None], np.nan, after.astype(float) - before)
        return [_summary(gaps) if weights is None else np.tensordot(weights[rows], gaps, 1)[None]]

    found = [
        reference.beside(arm).collect(partial(of_block, own | lacking))[0] for arm, own in arms
    ]
    if weights is not None:
        found = [_summary(each.sum(axis=0, keepdims=True)) for each in found]
    result = pd.DataFrame(np.stack(found, axis=1).reshape(-1, 3), columns=["mean", "q05", "q95"])
    levels = {"treatment": others, "class": classes[shown]}
    inner = {name: labels for name, labels in levels.items() if len(labels) > 1}
    outer = table.index if weights is None else pd.Index(["average"])
    index = pd.MultiIndex.from_product([outer.to_flat_index(), *inner.values()])
    result.index = index.set_names([outer.name, *inner]) if inner else outer
    own = f"{_shown(others[0])} " if len(others) == 1 else ""
    on = f"P({classes[1]})" if len(classes) == 2 else model.target.name
    return result.rename_axis(columns=f"{own}against {_shown(first)}, on {on}")


def _summary(draws: Array) -> Array:
    return np.stack([draws.mean(axis=2), *np.quantile(draws, [0.05, 0.95], axis=2)], axis=2)


def treatment_of(model: Model) -> Treatment:
    if model.treatment is None:
        raise SpecError("Effects are those of a treatment. Name one with fit(..., treatment=).")
    return model.treatment


def check_treatment(recipe: Recipe, rows: LabelledRows) -> list[str]:
    """Refuse, before the work, one that cannot be learned. Returns any remarks."""
    if recipe.treatment is None:
        return []
    table, name = rows.table, rows.table.find(recipe.treatment)
    roles = rows.target.name, rows.target.event, recipe.groups, recipe.time, *recipe.ignored
    if name in (table.find(each) for each in roles if each):
        raise SpecError(f"{name!r} cannot be the treatment, as it has another role in this fit.")
    if recipe.kind == "generative":
        raise SpecError(
            f"The {recipe.family} family models the columns, and cannot set one. For a treatment, "
            "use family='logistic' or 'softmax'."
        )
    words = [table.find(word) for word in column_words(recipe.formula) if table.has(word)]
    if recipe.kind == "formula" and name not in words and "." not in recipe.formula:
        raise _no_effect(name)
    treatment = Treatment.of(name, recipe.propensity, rows)
    treatment.require_cases(rows)
    if isinstance(recipe.propensity, str):
        stated_chances(table, recipe.propensity, not treatment.levels)
    return [
        *_of_shares(recipe, treatment, rows),
        *_of_lacking_terms(recipe, treatment, rows, words),
    ]


def _of_shares(recipe: Recipe, treatment: Treatment, rows: LabelledRows) -> Iterator[str]:
    if isinstance(recipe.propensity, Mapping) and not recipe.groups:
        cases = np.bincount(treatment.given(rows.table), rows.counts)
        expected = treatment.shares * cases.sum()
        if chdtrc(len(cases) - 1, ((cases - expected) ** 2 / expected).sum()) < CHANCE:
            found = rates(dict(zip(treatment.levels, cases / cases.sum(), strict=True)))
            yield f"The shares of {treatment.name!r} ({found}) are not those given as propensity."


def _of_lacking_terms(
    recipe: Recipe, treatment: Treatment, rows: LabelledRows, words: Sequence[str]
) -> Iterator[str]:
    """`groups` and `time` change how a formula is tested, but add nothing to it."""
    table, name = rows.table, treatment.name
    if recipe.kind != "formula":
        return
    if recipe.groups and table.find(recipe.groups) not in words:
        yield (
            f"The formula takes the rows of one {recipe.groups!r} as unrelated, so the effect of "
            f"{name!r} may seem surer than it is. Add (1 | {recipe.groups})."
        )
    if recipe.time and table.find(recipe.time) not in words and "." not in recipe.formula:
        ranks = pd.DataFrame({0: read_times(table, recipe.time), 1: treatment.given(table)})
        if chdtrc(1, len(rows) * ranks.corr("spearman").iloc[0, 1] ** 2) < CHANCE:
            yield f"{name!r} changed over time, and may pass for a trend. Add s({recipe.time})."


def require_an_effect(model: Model, posterior: xr.Dataset, rows: LabelledRows) -> None:
    """By trying it, so that no way of leaving the treatment out is missed."""
    if (treatment := model.treatment) is None:
        return
    rows = rows.take(np.arange(0, len(rows), -(-len(rows) // PROBE_ROWS)))
    arms = Arms(model, posterior.isel(draw=slice(PROBE_DRAWS)), model.inputs_to_decide(rows.table))
    found = []
    for label in treatment.levels or treatment.quartiles:
        predictive, undefined = arms.under(np.full(len(rows), label))
        if undefined.all():
            raise SpecError(
                f"The model does not keep {treatment.name!r} = {quoted(label)}, as it has few "
                f"rows. Write C({treatment.name}) in the formula, or leave those rows out."
            )
        found += predictive.collect(lambda block, at: [block.log_likelihood(rows.response[at])])
    if all(np.array_equal(found[0], each, equal_nan=True) for each in found):
        raise _no_effect(treatment.name)


def _no_effect(name: str) -> SpecError:
    return SpecError(
        f"In this model the treatment {name!r} cannot change the outcome, so every action would "
        f"seem to do nothing. Give it a term: `+ {name}` for one effect, or `+ {name} * x` for an "
        "effect that varies with x."
    )


def _compared(treatment: Treatment, asked: Sequence[Label] | None) -> list[Label]:
    if asked is None:
        return list(treatment.contrasted)
    if isinstance(asked, str) or not np.iterable(asked) or len(asked) < 2:
        raise SpecError("treatments lists two or more. The others are set against the first.")
    compared = [treatment.meant(each) for each in asked]
    if treatment.is_outside(np.array(compared)).any():
        warn(f"An effect outside the {treatment.name} seen in training is the model's guess.")
    return compared


def _shown(label: Label) -> str:
    return f"{label:.6g}" if isinstance(label, float) else str(label)
