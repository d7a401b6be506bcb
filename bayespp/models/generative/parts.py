"""The factors of p(columns | class), which are independent given the class."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import xarray as xr

from bayespp.inference import pooled
from bayespp.models.design import Inputs, privacy
from bayespp.support import Array, Record

type Variables = dict[str, Array]  # the PyMC model's free variables, each (chain, draw, ...)
# From rows' values and a precision, to log densities (rows, classes, draws). In single precision
# they need only be right up to a constant for each row.
type Densities = Callable[[Array, type], Array]

UNKNOWN = -1


class Removal(NamedTuple):
    """For each row, the training cases to forget before predicting it."""

    values: Array
    units: Array  # (rows, classes)


class Part(Record, ABC):
    """A conjugate prior and the training statistics that update it."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of parameters."""

    @abstractmethod
    def strengthened(self, factor: float) -> "Part":
        """With a prior that is worth `factor` times as many cases."""

    @abstractmethod
    def read(self, inputs: Inputs) -> Array: ...

    @abstractmethod
    def recorded(self, values: Array, y: Array, counts: Array) -> Array:
        """The training values as they enter the statistics, which blur those of a tiny class."""

    @abstractmethod
    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Variables:
        """Independent draws, given the statistics."""

    @abstractmethod
    def densities(self, posterior: xr.Dataset) -> Densities: ...

    @abstractmethod
    def log_predictive(self, values: Array, without: Removal | None = None) -> Array:
        """The log density (rows, classes), with the parameters integrated out."""

    @abstractmethod
    def dims(self) -> dict[str, tuple[str, ...]]:
        """Of each variable, after chain and draw."""

    @abstractmethod
    def coords(self) -> dict[str, list[str]]: ...

    @abstractmethod
    def parameters(self, posterior: xr.Dataset) -> Iterator[tuple[str, xr.DataArray]]: ...


@dataclass(frozen=True, eq=False)
class CategoryPart(Part):
    """A column's levels, with Dirichlet shares in each class.

    With `is_missing`, the levels say whether any of some numeric columns is missing.
    """

    variable: str
    name: str
    keys: tuple[str, ...]
    levels: tuple[str, ...]
    is_missing: bool
    prior: Array  # (classes, levels)
    counts: Array

    @property
    def size(self) -> int:
        return self.prior.size

    def strengthened(self, factor: float) -> "CategoryPart":
        return replace(self, prior=factor * self.prior)

    def read(self, inputs: Inputs) -> Array:
        values = [inputs.values[key] for key in self.keys]
        codes = np.isnan(values).any(axis=0).astype(int) if self.is_missing else values[0]
        for key in inputs.unknown.keys() & set(self.keys):
            codes = np.where(inputs.unknown[key], UNKNOWN, codes)
        return codes

    def recorded(self, values: Array, y: Array, counts: Array) -> Array:
        return np.where(privacy.in_large_classes(counts > 0, y, counts), values, UNKNOWN)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Variables:
        return {self.variable: dirichlet(self.prior + self.counts, shape, rng)}

    def densities(self, posterior: xr.Dataset) -> Densities:
        logs = np.log(pooled(posterior[self.variable]).T, order="C")
        stored = cache(np.concatenate([logs, np.zeros_like(logs[:1])]).astype)
        return lambda values, precision: stored(precision)[values]  # UNKNOWN reads the last

    def log_predictive(self, values: Array, without: Removal | None = None) -> Array:
        totals = self.prior + self.counts
        removed = 0 if without is None else without.units * (without.values != UNKNOWN)[:, None]
        known = (values != UNKNOWN)[:, None]
        return np.log(np.where(known, (totals.T[values] - removed) / (totals.sum(1) - removed), 1))

    def dims(self) -> dict[str, tuple[str, ...]]:
        return {self.variable: ("class", f"{self.variable}_level")}

    def coords(self) -> dict[str, list[str]]:
        return {f"{self.variable}_level": [f"{self.name}={level}" for level in self.levels]}

    def parameters(self, posterior: xr.Dataset) -> Iterator[tuple[str, xr.DataArray]]:
        yield "share", posterior[self.variable][..., int(self.is_missing) :]


def dirichlet(concentration: Array, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    gammas = rng.gamma(concentration, size=shape + concentration.shape)
    np.maximum(gammas, 1e-290, out=gammas)
    return np.divide(gammas, gammas.sum(axis=-1, keepdims=True), out=gammas)
