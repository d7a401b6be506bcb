"""What bayespp needs of a user's model, whichever package it was written in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayespp.inference.draws import diverging_in
from bayespp.inference.settings import Run, Settings
from bayespp.models.external.graphs import copied
from bayespp.models.external.outcome import Outcome
from bayespp.support.arrays import Array

ROW_COUNTS = "bayespp_row_counts"
# Lengths and acceptance rates. The last is for models that their users had to sample at length.
ATTEMPTS = ((1, 0.85), (3, 0.97), (12, 0.99))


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

    def log_prior(self, idata: xr.DataTree) -> xr.Dataset:
        return pm.stats.compute_log_prior(
            idata, model=self.model, extend_inferencedata=False, progressbar=False
        )

    def parameters(self, draws: xr.Dataset, rows: pd.DataFrame) -> list[Array]:
        return self.outcome.parameters(self.values(draws, rows), len(rows), draws.sizes["draw"])

    def runs(self, counts: Array, settings: Settings, seed: int) -> Iterator[Run[xr.Dataset]]:
        """The posterior with each training row counted so often; then more careful runs."""
        for length, acceptance in ATTEMPTS:
            trace = self._sampler(
                counts,
                draws=settings.draws * length,
                tune=min(500 * length, 2000),
                chains=settings.chains,
                target_accept=acceptance,
                seed=seed % 2**31,
            )
            yield Run("nuts", self.restated(trace["posterior"].to_dataset()), diverging_in(trace))

    @cached_property
    def _sampler(self) -> Callable[..., xr.DataTree]:
        """Rows are left out by weight, so shapes and priors stay, and one compilation serves.

        A group whose rows all have no weight is drawn from its population, as a new one would be.
        """
        import nutpie

        with copied(self.model) as model:
            rv = model[self.outcome.rv.name]
            logp = pm.logp(rv, model.rvs_to_values[rv])
            weights = pm.Data(ROW_COUNTS, np.ones(logp.shape.eval(mode="FAST_COMPILE")))
            model.observed_RVs.remove(rv)
            pm.Potential("bayespp_likelihood", pm.math.where(weights > 0, weights * logp, 0).sum())
        names = list(dict.fromkeys([*(each.name for each in model.free_RVs), *self.variables]))

        def with_discrete_steps(counts: Array, seed: int, **options: Any) -> xr.DataTree:
            weights.set_value(counts)
            return pm.sample(model=model, var_names=names, random_seed=seed, quiet=True, **options)

        if model.discrete_value_vars:
            return with_discrete_steps
        compiled = nutpie.compile_pymc_model(model, var_names=names)
        return lambda counts, **options: nutpie.sample(
            compiled.with_data(**{weights.name: counts}),
            save_warmup=False,
            progress_bar=False,
            **options,
        )
