"""A user's own model as a `Model`: rows become a frame, and its graph gives the predictive."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pymc.printing import str_for_dist

from bayespp.errors import SpecError
from bayespp.inference import as_dataset, flattened, pooled
from bayespp.models.base import Model
from bayespp.models.design import IMPUTATIONS, Column, Inputs, NumberColumn, Values
from bayespp.models.external.source import Source
from bayespp.models.rows import LabelledRows
from bayespp.predictive import Predictive, block_rows
from bayespp.support import Array, slices

BLOCKS_PER_CALL = 8  # a call into the user's model costs more than a block's arithmetic
PROBE_ROWS = 64


@dataclass(frozen=True, eq=False, kw_only=True)
class External(Model):
    """Unlike other models, it holds its training rows: they are part of the user's graph."""

    source: Source
    training: LabelledRows

    def check_savable(self) -> None:
        raise SpecError(
            "A fit from your own PyMC or Bambi model cannot be saved: the model is code, and a "
            "saved file holds only data. Save the draws with idata.to_netcdf(path); later, build "
            "the model again and pass both to Fit.from_pymc or Fit.from_bambi."
        )

    def parameters(self, posterior: xr.Dataset) -> xr.DataArray:
        return flattened((str(name), values) for name, values in posterior.items()).astype(float)

    def priors(self) -> dict[str, str]:
        return {rv.name: str_for_dist(rv).split(" ~ ")[-1] for rv in self.source.model.free_RVs}

    def predictive(self, posterior: xr.Dataset, inputs: Inputs) -> Predictive:
        draws, outcome = one_chain(posterior), self.source.outcome
        size = block_rows(draws.sizes["draw"] * max(len(self.target.classes or ()), 2))
        probe = self.source.parameters(draws, self._training_frame(slice(PROBE_ROWS)))

        def blocks(span: slice) -> Iterator[Any]:
            positions = np.arange(span.start, span.stop)
            for call in slices(len(positions), size * BLOCKS_PER_CALL):
                count = call.stop - call.start
                found = self._parameters(draws, inputs, positions[call]) if count else probe
                for rows in slices(count, size):
                    own = [each if len(each) == 1 else each[rows] for each in found]
                    yield outcome.block(own, rows.stop - rows.start)

        return self._predictive(posterior, inputs, blocks, tails=outcome.tails(probe))

    def observed_variable(self, rows: int) -> tuple[str, dict[str, Array]]:
        model, name = self.source.model, self.source.outcome.rv.name
        dim = model.named_vars_to_dims.get(name, [None])[0] or f"{name}_dim_0"
        return name, {
            dim: pd.Index(model.coords.get(dim) or range(rows), tupleize_cols=False).to_numpy()
        }

    def restated(self, draws: xr.Dataset) -> xr.Dataset:
        return self.source.restated(draws)

    def log_prior(self, idata: xr.DataTree, definition: Any) -> xr.Dataset:
        return self.source.log_prior(idata) or super().log_prior(idata, definition)

    def _training_frame(self, rows: slice) -> pd.DataFrame:
        table = self.training.table.take(rows)
        return self._frame(Inputs.read(self.columns, table).values, len(table))

    def _parameters(self, draws: xr.Dataset, inputs: Inputs, rows: Array) -> list[Array]:
        """Where a value is unknown, draw s uses imputation s modulo IMPUTATIONS."""
        unknown, count = inputs.has_unknown[rows], draws.sizes["draw"]
        if not unknown.any():
            return self.source.parameters(draws, self._frame(inputs.at(rows), len(rows)))
        gaps = int(unknown.sum())
        variants = self._frame(inputs.variants(rows[unknown]), IMPUTATIONS * gaps)
        results: list[Array] = []

        def fill(where: Array, turn: slice, frame: pd.DataFrame) -> None:
            found = self.source.parameters(draws.isel(draw=turn), frame)
            if not results:
                results.extend(np.empty((len(rows), *each.shape[1:-1], count)) for each in found)
            for result, each in zip(results, found, strict=True):
                result[where, ..., turn] = each

        for turn, copy in enumerate(slices(len(variants), gaps)[:count]):
            fill(unknown, slice(turn, None, IMPUTATIONS), variants.iloc[copy])
        if not unknown.all():
            fill(~unknown, slice(None), self._frame(inputs.at(rows[~unknown]), len(rows) - gaps))
        return results

    def _frame(self, values: Values, count: int) -> pd.DataFrame:
        """The rows as the user's code saw them in training, however they were typed just now."""
        cells = {column.name: self._cells(column, values[column.key]) for column in self.columns}
        return pd.DataFrame(cells, pd.RangeIndex(count))

    def _cells(self, column: Column, values: Array) -> Any:
        seen = self.training.table.raw(column.name)
        if not isinstance(column, NumberColumn):
            return seen.array.take(self._first_rows[column.key][values])
        if column.date:
            return pd.to_datetime(values, unit="D")
        return values.astype(int) if seen.dtype.kind == "i" and not (values % 1).any() else values

    @cached_property
    def _first_rows(self) -> dict[str, Array]:
        """For each column of categories, the first training row of each level."""
        return {
            column.key: np.unique(column.read(self.training.table).values, return_index=True)[1]
            for column in self.columns
            if not isinstance(column, NumberColumn)
        }


def one_chain(posterior: xr.Dataset) -> xr.Dataset:
    """The chains end to end."""
    variables = {str(name): (each.dims[2:], pooled(each)[None]) for name, each in posterior.items()}
    return as_dataset(variables, posterior.drop_dims(["chain", "draw"]).coords)
