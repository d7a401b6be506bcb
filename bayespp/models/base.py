"""What every kind of model offers a `Fit`, and what it is trained from."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayespp.errors import DataError, SpecError
from bayespp.inference.diagnostics import Diagnostics
from bayespp.inference.settings import Settings
from bayespp.models.design.columns import Column
from bayespp.models.design.inputs import Inputs
from bayespp.models.design.target import Target
from bayespp.models.priors import Prior
from bayespp.predictive import Predictive
from bayespp.support.arrays import Array
from bayespp.support.checks import number, whole_number
from bayespp.support.records import Record
from bayespp.tables import Table


@dataclass(frozen=True)
class Recipe(Record):
    """The arguments of `fit`, less the data: enough to fit again on other rows."""

    formula: str
    family: str | None = None
    priors: Mapping[str, Prior | float] = field(default_factory=dict)
    case_weights: str | None = None
    settings: Settings = field(default_factory=Settings)
    seed: int = 0
    ignored: tuple[str, ...] = ()  # columns that are never features
    held_back: float = 0.0  # the share of each class that a rule keeps from the model

    @classmethod
    def of(
        cls,
        formula: str,
        family: str | None = None,
        priors: Mapping[str, Prior | float] | None = None,
        case_weights: str | None = None,
        draws: int = 1000,
        chains: int = 4,
        sampler: str = "auto",
        seed: int | np.random.Generator | None = None,
    ) -> Self:
        if not isinstance(case_weights, str | None):
            raise SpecError("case_weights is the name of a column. Add the weights to the table.")
        if not isinstance(priors, Mapping | None):
            raise SpecError("priors is a dict, such as {'weights': Prior('Normal', sigma=2)}.")
        checked = {
            str(key): prior
            if isinstance(prior, Prior)
            else number(prior, f"If not a Prior, priors[{key!r}]")
            for key, prior in (priors or {}).items()
        }
        if seed is None or isinstance(seed, np.random.Generator):
            seed = int(np.random.default_rng(seed).integers(2**62))
        settings = Settings(draws, chains, sampler)
        return cls(formula, family, checked, case_weights, settings, whole_number(seed, "seed", 0))


@dataclass(frozen=True)
class LabelledRows:
    """The rows of a table that have a target, each standing for `counts` cases."""

    table: Table
    target: Target
    y: Array
    counts: Array

    @classmethod
    def read(cls, table: Table, target: Target, case_weights: str | None = None) -> Self:
        y = target.read(table)
        counts = table.numbers(case_weights) if case_weights else np.ones(len(y))
        if (bad := ~np.isnan(y) & ~(counts >= 0)).any():
            raise DataError(
                f"{table.place(int(bad.argmax()))}: the case weight {case_weights!r} is "
                f"{counts[bad.argmax()]:g}. It must count the row's cases: zero or more."
            )
        rows = cls(table, target, y, counts).counted(np.where(np.isnan(y), 0, counts))
        if not len(rows.y):
            where = table.source or "The table"
            raise DataError(f"{where} has no row with a value of {target.name!r} to learn from.")
        return rows

    def counted(self, counts: Array) -> Self:
        """The same rows with other counts. Those counted zero times are dropped."""
        kept = np.flatnonzero(counts > 0)
        table = self.table if len(kept) == len(counts) else self.table.take(kept)
        return type(self)(table, self.target, self.y[kept], counts[kept])

    def fingerprint(self, values: Mapping[str, Array]) -> str:
        """Recognises these rows in any order and from any file format, and reveals none of them."""
        hashes = np.zeros(len(self.y), np.uint64)
        for column in (self.y, self.counts, *values.values()):
            rounded = np.nan_to_num(column.astype(np.float32), nan=1e-30) + np.float32(0)
            hashes = pd.util.hash_array(hashes + rounded.view(np.uint32))
        return hashlib.sha256(np.sort(hashes).tobytes()).hexdigest()


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(Record, ABC):
    """Everything but the draws that is needed to predict. It holds no training row."""

    family: str
    target: Target
    columns: tuple[Column, ...]
    remarks: tuple[str, ...] = ()  # what was done with the data
    # What was chosen by looking at the targets. With any, reweighting the draws to leave a row
    # out would flatter the model, so it is evaluated by refitting.
    choices: tuple[str, ...] = ()

    @abstractmethod
    def predictive(self, posterior: xr.Dataset, inputs: Inputs) -> Predictive: ...

    @abstractmethod
    def parameters(self, posterior: xr.Dataset) -> xr.DataArray:
        """The draws (chain, draw, parameter) that a user reads, in the data's own units."""

    @abstractmethod
    def priors(self) -> dict[str, str]:
        """Each prior in words, by the key that sets it."""

    def retrained(self, recipe: Recipe, rows: LabelledRows) -> "Trained | None":
        """The same model on other rows, if the recipe alone cannot rebuild it."""
        return None

    def class_shares(self, class_counts: Array) -> Array:
        return class_counts / class_counts.sum()

    def class_share_draws(self, posterior: xr.Dataset) -> Array | None:
        """The class priors (classes, draws), if they are parameters of the model."""
        return None

    def leave_one_out(self, posterior: xr.Dataset, rows: LabelledRows) -> Predictive | None:
        """Each training row's predictive without that row, if it has a closed form."""
        return None


@dataclass(frozen=True)
class Trained:
    model: Model
    posterior: xr.Dataset
    diagnostics: Diagnostics
    diverging: Array | None
    define: Callable[[], Any]  # builds the PyMC model


def predictive_arguments(posterior: xr.Dataset, inputs: Inputs) -> dict[str, Any]:
    """The arguments that every predictive takes."""
    sizes = posterior.sizes
    return {
        "table": inputs.table,
        "notes": inputs.notes,
        "chains": sizes["chain"],
        "draws": sizes["draw"],
    }


def flattened(variables: Iterable[tuple[str, xr.DataArray]]) -> xr.DataArray:
    """One (chain, draw, parameter) array, each entry named `key[label][label]`.

    An empty key lets the first labels stand alone.
    """
    names, columns = [], []
    for key, values in variables:
        labels = [key]
        for dim in values.dims[2:]:
            labels = [f"{a}[{b}]" if a else str(b) for a in labels for b in values[dim].to_numpy()]
        names += labels
        columns.append(values.to_numpy().reshape(*values.shape[:2], len(labels)))
    coords = {"parameter": np.array(names, dtype=object)}
    return xr.DataArray(np.concatenate(columns, axis=2), coords, ("chain", "draw", "parameter"))


@dataclass(frozen=True)
class Provenance(Record):
    """What a saved fit remembers of its training."""

    recipe: Recipe
    fingerprint: str
    rows: int
    class_counts: tuple[float, ...]
    diverging: Array | None
