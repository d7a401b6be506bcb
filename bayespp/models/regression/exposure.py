"""Exposures: the x of offset(log(x)) under a link. Where one is zero, nothing can happen."""

from dataclasses import fields
from typing import Any

import numpy as np

from bayespp.errors import DataError, SpecError
from bayespp.models.custom_family import CustomFamily, likelihood_of
from bayespp.models.design import logged_offsets
from bayespp.models.families import NumericFamily
from bayespp.models.families.unexposed import UNEXPOSED_ETA, allowing_unexposed
from bayespp.models.recipe import Recipe
from bayespp.models.rows import LabelledRows
from bayespp.predictive import Mixture
from bayespp.support import Array


def exposures(recipe: Recipe, rows: LabelledRows, family: str | CustomFamily) -> list[str]:
    is_linked = likelihood_of(family).link != "identity"
    factors = logged_offsets(recipe.formula, rows.table) if is_linked else []
    return [name for factor in factors for name in factor.multipliers]


def require_family(recipe: Recipe, rows: LabelledRows) -> None:
    factors = logged_offsets(recipe.formula, rows.table)
    is_normal = not (recipe.family or recipe.trials or rows.target.classes or rows.target.event)
    if factors and is_normal:
        raise SpecError(
            f"offset({factors[0].written}) scales a rate, but with no family {rows.target.name!r} "
            "would be normal, and the offset would be added to it. Give family='poisson' or "
            "'negbin' for counts, 'gamma' or 'hurdle_gamma' for amounts, or 'normal' to add it."
        )


def exposed(rows: LabelledRows, names: list[str]) -> LabelledRows:
    """The rows that say something: with no exposure, no events are certain under any draw."""
    target, y, counts = rows.target, rows.response.value, rows.counts
    for name in names:
        exposure = rows.table.numbers(name)
        if (wrong := (exposure < 0) | ((exposure == 0) & (y != 0))).any():
            row = int(wrong.argmax())
            outcome = repr(target.classes[int(y[row])]) if target.classes else f"{y[row]:g}"
            problem = "it cannot be negative" if exposure[row] else f"{target.name!r} is {outcome}"
            raise DataError(
                f"{rows.table.place(row)}: the exposure {name!r} is {exposure[row]:g}, but "
                f"{problem}. Events need an exposure above zero. Correct the row, or leave it out."
            )
        counts = np.where(exposure == 0, 0, counts)
        if not counts.any():
            raise DataError(f"The exposure {name!r} is 0 in every row. Add rows that have some.")
    return rows.counted(counts)


def with_certain_zeros(block: Any, unexposed: Array) -> Any:
    """The block, with these rows' vanishing rates made exactly zero."""
    if not isinstance(block, Mixture) or not isinstance(family := block.components, NumericFamily):
        return block  # classes and simulated outcomes are exact already
    parts = {each.name: getattr(family, each.name) for each in fields(family)}
    # A custom family's first argument need not be its mean, which then stays as it is.
    vanishes = unexposed[:, None] & ~(parts["eta"] > UNEXPOSED_ETA / 2)
    if family.link != "log" or not vanishes.any():
        return block
    parts["eta"] = np.where(vanishes, UNEXPOSED_ETA, parts["eta"])
    return Mixture(allowing_unexposed(type(family))(**parts))
