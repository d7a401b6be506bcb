"""A user's own model as a `Model`: rows fill its containers, and its graph gives the predictive."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from math import isqrt
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pymc.printing import str_for_dist

from bayespp.errors import SpecError, warn
from bayespp.inference import pooled
from bayespp.models.design import IMPUTATIONS, CategoryColumn, Inputs
from bayespp.models.design.columns import stable_hash
from bayespp.models.external.groups import Draws
from bayespp.models.external.lookups import Lookup
from bayespp.models.external.rows import RowView
from bayespp.models.external.saved import OwnModel
from bayespp.models.external.signature import signature_of
from bayespp.models.external.source import Source
from bayespp.models.rows import LabelledRows
from bayespp.predictive import Note, Predictive, Tails, block_rows
from bayespp.support import Array, slices

BLOCKS_PER_CALL = 8  # a call into the user's model costs more than a block's arithmetic
PAIRS_PER_CALL = 256  # of a turn's row and a turn's draws


@dataclass(frozen=True, eq=False, kw_only=True)
class External(OwnModel):
    """Unless it was loaded, it holds its training rows: they are part of the user's graph."""

    source: Source
    training: LabelledRows | None = None

    def saved(self, posterior: xr.Dataset) -> OwnModel:
        state = {each.name: getattr(self, each.name) for each in fields(OwnModel)}
        state["containers"] = {k: replace(v, function=None) for k, v in self.containers.items()}
        state["signature"] = signature_of(self, self.source.model, posterior)
        return OwnModel(**state)

    def require_scorable(self, are_training_rows: bool) -> None:
        if self.hidden_rows and are_training_rows:
            raise SpecError(
                f"The training rows cannot be scored: {self.hidden_rows}. If rows are censored "
                "from above, observe them all in one pm.Censored variable. Or else pass held-out "
                "rows whose outcomes are all known."
            )
        if self.hidden_rows and not self.target.event:
            warn(
                f"In training, {self.hidden_rows}. These rows' outcomes are all taken as known. "
                "If some are only lower bounds, wrap the model again with event=."
            )

    def priors(self) -> dict[str, str]:
        return {rv.name: str_for_dist(rv).split(" ~ ")[-1] for rv in self.source.model.free_RVs}

    def predictive(self, posterior: xr.Dataset, inputs: Inputs) -> Predictive:
        rows, outcome = _Rows(self, posterior, inputs), self.source.outcome
        size = block_rows(rows.count * max(len(self.target.classes or ()), 2))

        def blocks(span: slice) -> Iterator[Any]:
            positions = np.arange(span.start, span.stop)
            for call in slices(len(positions), size * BLOCKS_PER_CALL):
                found = rows.parameters(positions[call])
                for part in slices(call.stop - call.start, size):
                    own = [each if len(each) == 1 else each[part] for each in found]
                    yield outcome.block(own, part.stop - part.start)

        everyone = np.ones(len(inputs.table), bool)
        notes = (
            Note(name, f"{name} is taken to be a z-score", everyone) for name in self.standardised
        )
        noted = replace(inputs, notes=(*inputs.notes, *notes))
        return self._predictive(posterior, noted, blocks, tails=Tails(self.power, self.exponential))

    def observed_variable(self, rows: int) -> tuple[str, dict[str, Array]]:
        model, name = self.source.model, self.observed
        dim = model.named_vars_to_dims.get(name, [None])[0] or f"{name}_dim_0"
        return name, {
            dim: pd.Index(model.coords.get(dim) or range(rows), tupleize_cols=False).to_numpy()
        }

    def restated(self, draws: xr.Dataset) -> xr.Dataset:
        return self.source.restated(draws)

    def in_pymc_form(self, posterior: xr.Dataset) -> xr.Dataset:
        return self.source.in_pymc_form(posterior)

    def log_prior(self, idata: xr.DataTree, definition: Any) -> xr.Dataset:
        return self.source.log_prior(idata) or super().log_prior(idata, definition)


class _Rows:
    """The outcome's parameters for the rows of one input."""

    def __init__(self, model: External, posterior: xr.Dataset, inputs: Inputs) -> None:
        self.model, self.inputs, self.source = model, inputs, model.source
        self.draws = {str(name): pooled(values) for name, values in posterior.items()}
        self.count = posterior.sizes["chain"] * posterior.sizes["draw"]
        optional = {each.key for each in inputs.columns if each.name in self.source.optional}
        unknown = {key: rows for key, rows in inputs.unknown.items() if key not in optional}
        self.lookups = {each: each.read(inputs.table) for each in model.lookups}
        self.imputed = replace(inputs, unknown=unknown)

    def parameters(self, positions: Array) -> list[Array]:
        """Rows go together if they are of the same new groups, and all or none need imputing."""
        if not len(positions):
            view = RowView.of(Inputs.made_up(self.model.columns, 1), self.model.typings)
            return self.source.parameters(self.draws, view, self.count)
        groups = [self.inputs.values[key][positions].clip(max=0) for key in self.model.populations]
        kinds = np.column_stack([self.imputed.has_unknown[positions], *groups])
        if not kinds.any():
            view = RowView.of(self.inputs, self.model.typings, positions)
            return self.source.parameters(self.draws, view, self.count)
        results: list[Array] = []
        looked_up = [
            np.where(self.inputs.values[each.group][positions] < 0, values[positions], np.inf)
            for each, values in self.lookups.items()
        ]
        keys = pd.DataFrame(dict(enumerate([*kinds.T, *looked_up])))
        for members in keys.groupby(list(keys), dropna=False).indices.values():
            (has_unknown, *codes), first = kinds[members[0]].tolist(), members[0]
            new = {k: -code for k, code in zip(self.model.populations, codes, strict=True) if code}
            pairs = zip(self.lookups, looked_up, strict=True)
            given = {lookup: own[first] for lookup, own in pairs if np.isfinite(own[first])}
            with self.source.holding(
                {k.container: v for k, v in given.items() if k.of_groups is None}
            ):
                for turn, found in self._turns(positions[members], has_unknown, new, given):
                    if not results:
                        results = [
                            np.empty((len(kinds), *f.shape[1:-1], self.count)) for f in found
                        ]
                    for result, each in zip(results, found, strict=True):
                        result[members, ..., turn] = each
        return results

    def _turns(
        self, positions: Array, has_unknown: bool, new: dict[str, int], given: dict[Lookup, float]
    ) -> Iterator[tuple[slice, list[Array]]]:
        """Draws take turns at each imputation, and at each known group's place. A new group
        draws the values in that place afresh, from a seed of its own."""
        draws: Draws = self.draws
        places = {}
        for column in (each for each in self.inputs.columns if each.key in new):
            assert isinstance(column, CategoryColumn)
            population = self.source.population(self.model.populations[column.key])
            seed = stable_hash((column.name, new[column.key]))
            draws = {**draws, **population.draw(draws, self.count, seed)}
            alike = np.arange(len(column.levels))
            for lookup, value in given.items():
                if lookup.group == column.key and lookup.of_groups is not None:
                    matches = alike[lookup.of_groups[alike] == value]
                    alike = matches if len(matches) else alike
            taken_in_turn = alike[self.source.stand_ins(len(alike))]
            places[column.key] = np.random.default_rng(seed).permutation(taken_in_turn)
        turns = IMPUTATIONS if has_unknown else max(map(len, places.values()), default=1)
        variants = self.imputed.variants(positions) if has_unknown else self.inputs.at(positions)
        count, turn_of = len(positions), np.arange(self.count) % turns
        # One call gives every row of some turns all their draws, and the spare pairs are dropped.
        for together in slices(min(turns, self.count), isqrt(PAIRS_PER_CALL // count)):
            numbers = np.arange(together.start, together.stop)
            at = (numbers[:, None] * count * has_unknown + np.arange(count)).ravel()
            values = {key: each[at] for key, each in variants.items()}
            values |= {k: own[numbers % len(own)].repeat(count) for k, own in places.items()}
            view = RowView(
                self.inputs, self.model.typings, np.tile(positions, len(numbers)), values
            )
            taken = np.flatnonzero((turn_of >= together.start) & (turn_of < together.stop))
            found = self.source.parameters(
                {k: v[taken] for k, v in draws.items()}, view, len(taken)
            )
            for own, turn in enumerate(numbers):
                rows, kept = slice(own * count, (own + 1) * count), slice(own, None, len(numbers))
                parts = [(each if len(each) == 1 else each[rows])[..., kept] for each in found]
                yield slice(turn, None, turns), parts
