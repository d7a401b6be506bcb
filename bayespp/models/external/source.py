"""What bayespp needs of a user's model, whichever package it was written in."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayespp.inference import Nuts
from bayespp.models.graphs.outcome import Outcome
from bayespp.models.graphs.reading import copied
from bayespp.support import Array

ROW_COUNTS = "bayespp_row_counts"


@dataclass(eq=False, kw_only=True)
class Source(ABC):
    model: Any  # a private copy of the PyMC model, holding the training rows
    outcome: Outcome
    variables: Sequence[str]  # of the posterior: those that are not about single rows

    @abstractmethod
    def values(self, draws: xr.Dataset, rows: pd.DataFrame) -> Mapping[str, Array]:
        """What `outcome` asks for, from one chain of draws."""

    def restated(self, draws: xr.Dataset) -> xr.Dataset:
        """Draws from the PyMC model, in the form of the user's posterior."""
        return draws[list(self.variables)]

    def log_prior(self, idata: xr.DataTree) -> xr.Dataset | None:
        """If PyMC cannot compute it from draws in the user's form."""
        return None

    def parameters(self, draws: xr.Dataset, rows: pd.DataFrame) -> list[Array]:
        return self.outcome.parameters(self.values(draws, rows), len(rows), draws.sizes["draw"])

    @cached_property
    def nuts(self) -> Nuts:
        """Rows are left out by their ROW_COUNTS, so shapes and priors stay, and it compiles once.

        A group whose rows all have no weight is drawn from its population, as a new one would be.
        """
        with copied(self.model) as model:
            rv = model[self.outcome.rv.name]
            logp = pm.logp(rv, model.rvs_to_values[rv])
            weights = pm.Data(ROW_COUNTS, np.ones(logp.shape.eval(mode="FAST_COMPILE")))
            model.observed_RVs.remove(rv)
            pm.Potential("bayespp_likelihood", pm.math.where(weights > 0, weights * logp, 0).sum())
        names = list(dict.fromkeys([*(each.name for each in model.free_RVs), *self.variables]))
        # The diagonal mass matrix is the one that its user's own sampling is likely to have had.
        return Nuts(model, names, mass_matrix={})
