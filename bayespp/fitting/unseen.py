"""Labelled rows, each to be predicted by a posterior that has not seen it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayespp.errors import DataError, warn
from bayespp.fitting import overlap
from bayespp.fitting.cross_validation import LeftOut, Summarise, Validation
from bayespp.fitting.dependence import TOO_EARLY, Dependence, read_times
from bayespp.fitting.overlap import NO_TWIN
from bayespp.fitting.result import Fit
from bayespp.models.rows import LabelledRows
from bayespp.predictive import in_order_of
from bayespp.support import Array
from bayespp.tables import Rows, Table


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
        training, twins, recognition = _recognised(fit, given)
        wanted = recipe.groups if groups is None else groups, recipe.time if time is None else time
        if training is given:
            own = theirs = Dependence.of(given, columns, *wanted)
        else:
            # Held-out rows need not have the columns that only the fit named.
            at_hand = (
                False if asked is None and name and not given.table.has(name) else name
                for asked, name in zip((groups, time), wanted, strict=True)
            )
            own_groups, own_time = at_hand
            own = Dependence.of(given, columns, own_groups, False if own_time is None else own_time)
            theirs = Dependence()
            if training is not None:
                twins = _with_relatives(twins, training.table, given.table, *wanted)
            if training is not None and (twins != NO_TWIN).any():
                shared = (
                    _of_training(wanted[at], training, given, twins, at == 1) for at in (0, 1)
                )
                theirs = Dependence.of(training, columns, *shared)

        seen, periods, own_groups = twins != NO_TWIN, theirs.periods, own.groups
        if own_groups is None and theirs.groups is not None:
            own_groups = np.where(seen, theirs.groups[twins], -1 - np.arange(len(given)))
        if periods is not None:
            periods = np.where(seen, periods[twins], periods.max())
        elif own.times is not None:
            periods = own.periods_from(0)
        kept = np.arange(len(given)) if periods is None else np.flatnonzero(periods != TOO_EARLY)
        if not len(kept):
            raise DataError(
                "These rows are among the earliest that were trained on, so they cannot be "
                "predicted from earlier ones. Pass later rows, or set time=False."
            )
        remarks = [
            recognition,
            theirs.remark or (own.remark and "Near-copies count as one in the error."),
        ]
        if training is not given and seen.any():
            remarks.append(
                f"{seen.sum():,} of these {len(given):,} rows are not new to the fit, so each of "
                "them was predicted without the training rows that would give it away."
            )
        return cls(
            fit,
            given,
            given.take(kept),
            twins[kept],
            Dependence(own_groups).take(kept).groups,
            None if periods is None else periods[kept],
            training,
            theirs,
            tuple(filter(None, remarks)),
        )

    @property
    def is_held_out(self) -> bool:
        """Whether most of the rows are new to the fit."""
        return bool((self.twins == NO_TWIN).mean() > 0.5)

    def run(self, summarise: Summarise) -> LeftOut:
        seen, new = (np.flatnonzero(test(self.twins, NO_TWIN)) for test in (np.not_equal, np.equal))
        parts = []
        if len(seen):
            assert self.training
            parts.append(
                Validation(self.fit, self.training, self.dependence).left_out(
                    self.rows.take(seen),
                    self.twins[seen],
                    lambda predictive, positions: summarise(predictive, seen[positions]),
                )
            )
        if len(new):
            predictive = self.fit.predict(self.rows.take(new).table)
            parts.append(LeftOut(summarise(predictive, new), "holding out"))
        order = np.argsort(np.concatenate([seen, new]))
        pieces = zip(*(part.results for part in parts), strict=True)
        return LeftOut(
            [np.concatenate(each)[order] for each in pieces],
            " and ".join(part.method for part in parts),
            parts[0].refitted_rows,
        )


def _recognised(fit: Fit, given: LabelledRows) -> tuple[LabelledRows | None, Array, str]:
    """The training rows, each given row's copy among them, and any remark on that."""
    known, columns, training = fit.provenance, fit.model.columns, fit.training
    if given is training or (
        len(given) == known.rows and given.fingerprint(columns) == known.fingerprint
    ):
        return given, np.arange(len(given)), ""
    values = given.values(columns)
    if training is not None:
        twins = overlap.twins(training.values(columns), training.counts, values, given.counts)
        return training, twins, ""
    if not (known.sketch and (share := known.sketch.overlap(values))):
        return None, np.full(len(given), NO_TWIN), ""
    remark = "These are nearly the training rows, so each was left out."
    if not known.sketch.is_nearly(values):
        warn(
            remark := f"About {share:.0%} of these {len(given):,} rows were trained on. A "
            "saved file cannot tell which, so each was left out, and the cost errs on the dear "
            "side. Pass only held-out rows, or the whole training table."
        )
    return given, np.arange(len(given)), remark


def _with_relatives(twins: Array, training: Table, given: Table, groups: Any, time: Any) -> Array:
    """A row is not new either if its group was trained on, or rows as late as it is."""

    def is_shared(name: Any) -> bool:
        return isinstance(name, str) and training.has(name) and given.has(name)

    if is_shared(groups):
        levels = training.levels(groups)
        theirs, own = training.codes(groups, levels), given.codes(groups, levels)
        members = np.flatnonzero(theirs >= 0)[np.unique(theirs[theirs >= 0], return_index=True)[1]]
        twins = np.where((twins == NO_TWIN) & (own >= 0), members[np.maximum(own, 0)], twins)
    if is_shared(time):
        theirs, own = read_times(training, time), read_times(given, time)
        order = np.argsort(theirs, kind="stable")
        next_row = np.append(order, NO_TWIN)[np.searchsorted(theirs[order], own)]
        twins = np.where(twins == NO_TWIN, next_row, twins)
    return twins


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
