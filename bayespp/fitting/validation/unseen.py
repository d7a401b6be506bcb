"""Labelled rows, each to be predicted by a posterior that has not seen it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayespp.errors import DataError
from bayespp.fitting.result import Fit
from bayespp.fitting.validation.leaving_out import LeftOut, Summarise, Validation, in_row_order
from bayespp.fitting.validation.overlap import NO_TWIN
from bayespp.fitting.validation.recognition import recognise
from bayespp.models.dependence import TOO_EARLY, Dependence
from bayespp.models.rows import LabelledRows
from bayespp.predictive import in_order_of
from bayespp.support import Array
from bayespp.tables import Rows


@dataclass(frozen=True)
class UnseenRows:
    """A row's twin is the training row that must be left out to predict it."""

    fit: Fit
    given: LabelledRows
    rows: LabelledRows  # those that can be scored: all but any that are too early
    twins: Array
    groups: Array | None
    periods: Array | None
    training: LabelledRows | None
    dependence: Dependence  # of the training rows
    remarks: tuple[str, ...]

    @classmethod
    def of(cls, fit: Fit, data: Rows | None, groups: Any = None, time: Any = None) -> Self:
        """`groups` and `time` default to the fit's own."""
        given, recipe, columns = fit.labelled_rows(data), fit.provenance.recipe, fit.model.columns
        wanted = recipe.groups if groups is None else groups, recipe.time if time is None else time
        training, twins, recognition = recognise(fit, given, *wanted)
        seen, theirs = twins != NO_TWIN, Dependence()
        if training is given:
            own = theirs = Dependence.of(given, columns, *wanted)
        else:
            own = _of_other_rows(fit, given, groups, time)
            if training is not None and seen.any():
                shared = [
                    _of_training(wanted[at], training, given, twins, at == 1) for at in (0, 1)
                ]
                theirs = Dependence.of(training, columns, *shared)

        own_groups, periods, kept = own.groups, theirs.periods, np.arange(len(given))
        if own_groups is None and theirs.groups is not None:
            own_groups = np.where(seen, theirs.groups[twins], -1 - kept)
        if periods is not None:
            periods = np.where(seen, periods[twins], periods.max())
            kept = np.flatnonzero(periods != TOO_EARLY)
            periods = periods[kept]
        if not len(kept):
            raise DataError(
                "These rows are among the earliest that were trained on, so they cannot be "
                "predicted from earlier ones. Pass later rows, or set time=False."
            )
        if seen.mean() < 0.5:
            periods = own.take(kept).periods_from(0)
        found = theirs.remark or (own.remark and "Near-copies count as one in the error.")
        remarks, own_groups = (
            tuple(filter(None, [recognition, found])),
            Dependence(own_groups).take(kept).groups,
        )
        return cls(
            fit,
            given,
            given.take(kept),
            twins[kept],
            own_groups,
            periods,
            training,
            theirs,
            remarks,
        )

    @property
    def is_held_out(self) -> bool:
        """Whether most of the rows are new to the fit."""
        return bool((self.twins == NO_TWIN).mean() > 0.5)

    def remembered(self) -> "UnseenRows":
        """The same, left out in folds once and for all, so that no later `run` refits."""
        parts = []

        def keep(predictive: Any, positions: Array) -> list[Array]:
            parts.append((predictive, positions))
            return [positions]

        found = self.run(keep, in_folds=True)
        return _Remembered(**vars(self), parts=parts, found=found)

    def run(self, summarise: Summarise, in_folds: bool = False) -> LeftOut:
        seen, new = (np.flatnonzero(test(self.twins, NO_TWIN)) for test in (np.not_equal, np.equal))
        parts = []
        if len(seen):
            assert self.training
            parts.append(
                Validation(self.fit, self.training, self.dependence).left_out(
                    self.rows.take(seen),
                    self.twins[seen],
                    lambda predictive, positions: summarise(predictive, seen[positions]),
                    in_folds,
                )
            )
        if len(new):
            predictive = self.fit.predict(self.rows.take(new).table)
            parts.append(LeftOut(summarise(predictive, new), "holding out"))
        return LeftOut(
            in_row_order((part.results for part in parts), [seen, new]),
            " and ".join(part.method for part in parts),
            parts[0].refitted_rows,
            None if len(new) else parts[0].folds,
        )


@dataclass(frozen=True)
class _Remembered(UnseenRows):
    parts: list[tuple[Any, Array]]  # each predictive, and its rows' positions
    found: LeftOut

    def run(self, summarise: Summarise, in_folds: bool = False) -> LeftOut:
        results = (summarise(*part) for part in self.parts)
        positions = [each for _, each in self.parts]
        return replace(self.found, results=in_row_order(results, positions))


def _of_training(
    wanted: Any, training: LabelledRows, given: LabelledRows, twins: Array, is_time: bool
) -> Any:
    """`groups` or `time` for the training rows: by name, or else the values of their twins."""
    if (
        wanted is None
        or wanted is False
        or (isinstance(wanted, str) and training.table.has(wanted))
    ):
        return wanted
    own = given.table.raw(wanted) if isinstance(wanted, str) else wanted
    values = pd.Series(in_order_of(given.table.index, own), twins)
    known = values[~values.index.duplicated()].reindex(range(len(training)))
    return (known.fillna(known.max()) if is_time else known).to_numpy()


def _of_other_rows(fit: Fit, rows: LabelledRows, groups: Any, time: Any) -> Dependence:
    """They need not have the columns that only the fit named, and their dates are not searched."""
    recipe = fit.provenance.recipe
    if groups is None and recipe.groups is not None:
        groups = recipe.groups and rows.table.has(recipe.groups) and recipe.groups
    if time is None:
        time = bool(recipe.time and rows.table.has(recipe.time)) and recipe.time
    return Dependence.of(rows, fit.model.columns, groups, time)
