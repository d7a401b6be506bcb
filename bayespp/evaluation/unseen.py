"""Labelled rows, each to be predicted by a posterior that has not seen it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayespp.errors import DataError
from bayespp.fitting.cross_validation import LeftOut, Summarise, left_out
from bayespp.fitting.result import Fit
from bayespp.models.rows import LabelledRows
from bayespp.predictive import in_order_of
from bayespp.support import Array
from bayespp.tables import Rows, Table


@dataclass(frozen=True)
class UnseenRows:
    fit: Fit
    rows: LabelledRows
    is_training: bool
    groups: Array | None

    @classmethod
    def of(cls, fit: Fit, data: Rows | None, groups: Any) -> Self:
        rows, is_training = fit.labelled_rows(data)
        return cls(fit, rows, is_training, None if groups is None else _group_codes(groups, rows))

    def run(self, summarise: Summarise) -> LeftOut:
        if self.is_training:
            return left_out(self.fit, self.rows, summarise, self.groups)
        predictive = self.fit.predict(self.rows.table)
        return LeftOut(summarise(predictive, np.arange(len(self.rows))), "holding out")


def _group_codes(groups: Any, rows: LabelledRows) -> Array:
    if isinstance(groups, str):
        table, name = rows.table, groups
    else:
        table, name = Table.of({"group": in_order_of(rows.table.index, groups)}), "group"
    codes = table.codes(name, table.levels(name))
    if len(codes) != len(rows):
        raise DataError(
            f"groups has {len(codes):,} labels for {len(rows):,} labelled rows. "
            "Name a column instead."
        )
    codes = np.unique(codes, return_inverse=True)[1]
    if codes.max() == 0:
        raise DataError("All rows are in one group, so none can be left out.")
    return codes
