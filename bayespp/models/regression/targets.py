"""Whether a family can have produced a target, and which family would suit it."""

import numpy as np

from bayespp.errors import DataError
from bayespp.models.families import FAMILIES, Defaults, Family, WithZeros
from bayespp.models.families.censoring import completed
from bayespp.models.rows import LabelledRows
from bayespp.support import Array

LARGE_COUNT = 100  # whole numbers beyond this are more likely amounts
SPIKE, FEWEST_ZEROS = 2.5, 8


def informative(rows: LabelledRows, family: type[Family]) -> LabelledRows:
    """Without the rows that were censored at the lowest possible value, which say nothing."""
    response = rows.response
    if response.censored is None:
        return rows
    if response.censored.all():
        raise DataError(
            f"Every row is censored: the event {rows.target.event!r} is never 1. It must be 1 or "
            f"true where {rows.target.name!r} was seen. Recode it, or add such rows."
        )
    return rows.counted(rows.counts * ~(response.censored & (response.value == family.support.low)))


def defaults_for(
    family: type[Family], name: str, rows: LabelledRows, known: list[Array]
) -> Defaults:
    """The family's defaults for this target, which it must be able to model."""
    target, y = rows.target, rows.response.value
    trials = known[0][:, 0] if family.known == "trials" else None
    accepted, wanted = family.accepts(y), family.support.in_words
    if trials is not None:
        accepted, wanted = accepted & (y <= trials), "a whole number from zero to the row's trials"
    if not accepted.all():
        row = int(accepted.argmin())
        value = target.classes[int(y[row])] if target.classes else float(y[row])
        raise DataError(
            f"{rows.table.place(row)}: {target.name!r} is {value!r}, but the {name} family "
            f"needs it to be {wanted}. Correct it, or {_alternative(family, name, rows)}."
        )
    if abs(y).max() > 1e100:
        raise DataError(f"The target {target.name!r} holds values beyond 1e100. Rescale it.")
    if issubclass(family, WithZeros) and not y.any():
        raise DataError(f"The target {target.name!r} is 0 in every row. Add rows where it is not.")
    if trials is not None:
        return family.defaults(y / np.maximum(trials, 1), rows.counts * trials, 0)
    return family.defaults(completed(family, rows.response), rows.counts, len(target.classes or ()))


def suitable_family(y: Array) -> str:
    """One that can produce every value."""
    if y.min() < 0:
        return "normal"
    if not (y % 1).any() and np.median(y[y > 0] if y.any() else y) < LARGE_COUNT:
        return "zero_inflated_negbin" if has_spike_at_zero(y) else "negbin"
    if y.min() == 0:
        return "hurdle_gamma"
    return "beta" if y.max() < 1 else "gamma"


def has_spike_at_zero(y: Array) -> bool:
    """Whether zero is the least value, and far commoner than the next two lead one to expect."""
    values, rows = np.unique(y, return_counts=True)
    zeros, first, second = np.append(rows, [1, 1])[:3].astype(float)
    expected = first * max(first / second, 1)
    return bool(values[0] == 0 and zeros >= max(SPIKE * expected, len(y) / 50, FEWEST_ZEROS))


def _alternative(family: type[Family], name: str, rows: LabelledRows) -> str:
    y = rows.response.value
    if family.known == "trials" and y.min() >= 0 and y.max() <= 1:
        return "multiply these shares by the trials, to count the successes"
    if name == "beta" and y.min() >= 0 and y.max() <= 100:
        if y.max() > 1:
            return "divide these percentages by 100"
        return "if the shares come from counts, use family='binomial' on the counts, with trials="
    if rows.target.classes or family.known == "trials":
        return "choose another family"
    other = (
        f"hurdle_{name}" if f"hurdle_{name}" in FAMILIES and y.min() == 0 else suitable_family(y)
    )
    return f"choose another family, such as {other!r}"
