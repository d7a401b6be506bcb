"""Ranking policies on the same rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayespp.errors import SpecError
from bayespp.evaluation.base import Evaluation
from bayespp.fitting.result import Fit
from bayespp.fitting.unseen import UnseenRows
from bayespp.tables import Rows


def compare(policies: Mapping[str, Any], rows: Rows | None = None, **options: Any) -> pd.DataFrame:
    """Rank policies, or their evaluations, from cheapest to dearest.

    `difference` is the extra cost over the cheapest. Its standard error is paired row by row, and
    so is usually far smaller than either cost's own. The `options` are those of `Policy.evaluate`.
    """
    named = list(policies.values()) if isinstance(policies, Mapping) else []
    if not named or not all(isinstance(p, Evaluation) or hasattr(p, "evaluate") for p in named):
        raise SpecError("compare takes named policies: compare({'small': policy, 'large': other}).")
    if rows is None and all(options.get(name) is None for name in ("groups", "time")):
        options |= _strictest([each.fit for each in named if not isinstance(each, Evaluation)])
    evaluations = {
        name: each if isinstance(each, Evaluation) else each.evaluate(rows, **options)
        for name, each in policies.items()
    }
    ranked = sorted(evaluations, key=lambda name: evaluations[name].cost)
    best, table = evaluations[ranked[0]], []
    for rank, name in enumerate(ranked):
        each = evaluations[name]
        extra = _aligned(each, best, f"{name!r} and {ranked[0]!r}") - best.losses.to_numpy()
        table.append((rank, each.cost, each.se, *best.forecast(extra, ~np.isnan(extra))))
    return pd.DataFrame(table, ranked, ["rank", "cost", "se", "difference", "difference_se"])


def _strictest(fits: Sequence[Fit]) -> dict[str, Any]:
    """The groups and times that any of the fits needs, if they would not all use the same."""
    found = [UnseenRows.of(fit, None) for fit in fits]
    shared: dict[str, Any] = {}
    for argument, name in (("groups", "groups"), ("time", "times")):
        arrays = [getattr(each.dependence, name) for each in found]
        if any(not np.array_equal(each, arrays[0]) for each in arrays):
            own = next(each for each in found if getattr(each.dependence, name) is not None)
            values = getattr(own.dependence, name)
            known = np.nan_to_num(values, nan=np.nanmin(values))  # so an undated row is too early
            shared[argument] = pd.Series(known, own.given.table.index)
    return shared


def _aligned(each: Evaluation, best: Evaluation, names: str) -> np.ndarray:
    own, wanted = each.losses.index, best.losses.index
    order = (
        np.arange(len(own)) if own.equals(wanted) or not own.is_unique else own.get_indexer(wanted)
    )
    same = (
        len(own) == len(wanted)
        and (order >= 0).all()
        and np.array_equal(_outcomes(each)[order], _outcomes(best))
    )
    if not (same and np.allclose(each.weights[order], best.weights)):
        raise SpecError(
            f"{names} were not evaluated on the same rows at the same class priors, so cannot be "
            "paired. Pass one labelled table as rows=."
        )
    return each.losses.to_numpy()[order]


def _outcomes(evaluation: Evaluation) -> np.ndarray:
    y, classes = evaluation.rows.response.value, evaluation.rows.target.classes
    return y if classes is None else np.array(classes, dtype=object)[y.astype(int)]
