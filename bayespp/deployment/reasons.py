"""Why a row got its action: what would change if each column were typical instead."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayespp.decision.actions import NO_ACTION
from bayespp.decision.api import cost_columns, solved
from bayespp.decision.losses import NumericLoss
from bayespp.decision.rules import Rule
from bayespp.fitting.result import Fit
from bayespp.models.design.inputs import Inputs, typical_row
from bayespp.support.arrays import Array
from bayespp.tables import Table

DRAWS = 200  # pushes are differences under the same draws, so few are enough

# From the predictives of the rows as they are, and with one column typical, to that column's
# push on each row and its rank among the columns.
type Measure = Callable[[Any], Callable[[Any], tuple[Array, Array]]]


def class_measure(
    costs: Array, taken: Array, rival: Array, deployed: Callable[[Array], Array]
) -> Measure:
    """A push is the column's share of the action's lead over the runner-up, in the loss's units."""
    rows = np.arange(len(costs))
    extra = np.where((taken == NO_ACTION)[:, None], np.nan, costs[rows, rival] - costs[rows, taken])
    extra_over_best = extra - extra.max(axis=1, keepdims=True)  # keeps tiny probabilities' digits

    def lead(predictive: Any) -> Array:
        return np.einsum("rc,rc->r", extra_over_best, deployed(predictive.marginal()))

    def against(actual: Any) -> Callable[[Any], tuple[Array, Array]]:
        own = lead(actual)
        return lambda typical: (push := own - lead(typical), push)

    return against


def numeric_measure(loss: NumericLoss, rule: Rule, table: Table) -> Measure:
    """A push is how far the column moves the action, in the target's units, either way."""
    columns = cost_columns(loss, table)

    def action(predictive: Any) -> Array:
        return predictive.collect(
            lambda mixture, rows: solved(
                predictive, loss, rule, mixture, {k: v[rows] for k, v in columns.items()}
            )[:1]
        )[0]

    def against(actual: Any) -> Callable[[Any], tuple[Array, Array]]:
        own = action(actual)
        return lambda typical: (push := own - action(typical), abs(push))

    return against


def reason_columns(fit: Fit, table: Table, measure: Measure, count: int) -> dict[str, Any]:
    """`reason_k` in words, `column_k` and `push_k`; empty where fewer columns push that way."""
    model, posterior = fit.model, fit.thinned(DRAWS).posterior
    inputs, typical = Inputs.read(model.columns, table), typical_row(model.columns)
    names = np.array(typical.columns, dtype=object)
    compare = measure(model.predictive(posterior, inputs))
    pushes, ranks = np.zeros((2, len(table), len(names)))
    for position, name in enumerate(names):
        pushes[:, position], ranks[:, position] = compare(
            model.predictive(posterior, inputs.with_typical(name))
        )
    order, rows = np.argsort(-ranks, axis=1, kind="stable"), np.arange(len(table))

    columns: dict[str, Any] = {}
    for place in range(min(count, len(names))):
        chosen = order[:, place]
        pushing = ranks[rows, chosen] > 0
        words = np.full(len(table), None, dtype=object)
        for position in np.unique(chosen[pushing]):
            name, where = names[position], pushing & (chosen == position)
            words[where] = (
                f"{name} is "
                + _shown(table.raw(name)[where])
                + f" (typical: {_shown(typical[name])[0]})"
            )
        columns[f"reason_{place + 1}"] = pd.array(words, dtype="str")
        columns[f"column_{place + 1}"] = pd.Series(names[chosen], dtype="str").where(pushing).array
        columns[f"push_{place + 1}"] = np.where(pushing, pushes[rows, chosen], np.nan)
    return columns


def _shown(cells: pd.Series) -> Array:
    codes, distinct = pd.factorize(cells)
    words = [
        np.format_float_positional(
            cell, max(4, len(f"{abs(cell):.0f}")), fractional=False, trim="-"
        )
        if isinstance(cell, float)
        else str(cell).strip().removesuffix(" 00:00:00") or "missing"
        for cell in distinct.tolist()
    ]
    return np.array([*words, "missing"], dtype=object)[codes]
