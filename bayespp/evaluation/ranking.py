"""Ranking policies on the same rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayespp.decision.strategies import Treating
from bayespp.errors import SpecError, warn
from bayespp.evaluation.base import Evaluation
from bayespp.evaluation.censoring import measured
from bayespp.fitting.result import Fit
from bayespp.fitting.validation.unseen import UnseenRows
from bayespp.support import Array
from bayespp.tables import Rows


def compare(policies: Mapping[str, Any], rows: Rows | None = None, **options: Any) -> pd.DataFrame:
    """Rank policies, or their evaluations, from cheapest to dearest.

    `difference` is the extra cost over the cheapest. Its standard error is paired row by row, and
    so is usually far smaller than either cost's own. The `options` are those of `Policy.evaluate`.
    """
    named = list(policies.values()) if isinstance(policies, Mapping) else []
    if not named or not all(isinstance(p, Evaluation) or hasattr(p, "evaluate") for p in named):
        raise SpecError("compare takes named policies: compare({'small': policy, 'large': other}).")
    if all(options.get(name) is None for name in ("groups", "time")):
        options |= _strictest(
            [each.fit for each in named if not isinstance(each, Evaluation)], rows
        )
    evaluations = {
        name: measured(each) if isinstance(each, Evaluation) else each.evaluate(rows, **options)
        for name, each in policies.items()
    }
    evaluations = _on_shared_rows(evaluations)
    ranked = sorted(evaluations, key=lambda name: evaluations[name].cost)
    best, table = evaluations[ranked[0]], []
    for rank, name in enumerate(ranked):
        each = evaluations[name]
        order = _aligned(each, best, f"{name!r} and {ranked[0]!r}")
        extra = each.losses.to_numpy()[order] - best.losses.to_numpy()
        doubts = each.doubts()[order] - best.doubts()
        difference, error = best.forecast(extra, ~np.isnan(extra), doubts)
        error = np.hypot(error, each.model_error(other=best))
        table.append((rank, each.cost, each.se, difference, error))
    return pd.DataFrame(table, ranked, ["rank", "cost", "se", "difference", "difference_se"])


def _on_shared_rows(evaluations: dict[str, Evaluation]) -> dict[str, Evaluation]:
    """A policy must not look cheap for giving no action on the dear rows."""
    (name, first), *_ = evaluations.items()
    orders = {k: _aligned(each, first, f"{k!r} and {name!r}") for k, each in evaluations.items()}
    undecided = [each.losses.isna().to_numpy()[orders[k]] for k, each in evaluations.items()]
    if ((left_out := np.any(undecided, axis=0)) == undecided).all():
        return evaluations
    if left_out.all():
        raise SpecError("No row gets an action from all these policies, so they cannot be paired.")
    warn(f"{left_out.sum():,} rows get no action from some policy, so count for none.")
    return {
        k: replace(each, losses=each.losses.mask(left_out[np.argsort(orders[k])]))
        for k, each in evaluations.items()
    }


def _strictest(fits: Sequence[Fit], rows: Rows | None) -> dict[str, Any]:
    """The groups and time that satisfy every fit, if they would not all use the same."""
    found = [UnseenRows.of(fit, rows) for fit in fits]
    found = [each for each in found if each.training is each.given]
    if len({len(each.given) for each in found}) != 1:
        return {}  # they are held out, or cannot be paired anyway
    index, shared = found[0].given.table.index, {}
    groups, times = (
        [getattr(each.dependence, name) for each in found] for name in ("groups", "times")
    )
    if all(_same(each, groups[0]) for each in groups) and all(_same(t, times[0]) for t in times):
        return {}
    if groups := [each for each in groups if each is not None]:
        shared["groups"] = pd.Series(_joined(groups), index)
    if times := [each for each in times if each is not None]:
        if not all(_same(each, times[0]) for each in times):
            raise SpecError("These policies go by different times. Name one with time=.")
        # An undated row is put first, where it is only learned from.
        shared["time"] = pd.Series(np.nan_to_num(times[0], nan=np.nanmin(times[0])), index)
    return shared


def _same(first: Array | None, second: Array | None) -> bool:
    if first is None or second is None:
        return first is second
    return np.array_equal(first, second, equal_nan=True)


def _joined(groupings: Sequence[Array]) -> Array:
    """Rows are together if any grouping links them, however indirectly."""
    joined, before = pd.Series(np.arange(len(groupings[0]))), None
    while before is None or not joined.equals(before):
        before = joined
        for groups in groupings:
            joined = joined.groupby(groups).transform("min")
    return joined.to_numpy()


def _aligned(each: Evaluation, best: Evaluation, names: str) -> np.ndarray:
    """The positions in `each` of the rows of `best`."""
    if isinstance(each.strategy, Treating) != isinstance(best.strategy, Treating):
        raise SpecError(
            f"Of {names}, only one takes its actions to change the outcome, so their costs mean "
            "different things. Fit both with treatment=."
        )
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
            "paired. Pass one labelled table as rows=, and any groups= and time= for them all."
        )
    if not np.array_equal(each.rows.response.seen[order], best.rows.response.seen):
        raise SpecError(
            f"{names} do not take the same rows to be censored, so are scored on different "
            "outcomes. Give both the same Surv(value, event)."
        )
    return order


def _outcomes(evaluation: Evaluation) -> np.ndarray:
    y, classes = evaluation.rows.response.value, evaluation.rows.target.classes
    return y if classes is None else np.array(classes, dtype=object)[y.astype(int)]
