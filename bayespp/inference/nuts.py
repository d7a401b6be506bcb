"""The No-U-Turn sampler (Hoffman and Gelman, arXiv:1111.4246) for any PyMC model, by nutpie.

nutpie compiles the model's own log density, and runs a chain on each core.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from bayespp.inference.draws import diverging_in
from bayespp.inference.settings import Run, Settings
from bayespp.support import cores, serial_blas, task

type Attempt = tuple[int, float]  # a run's relative length, and its acceptance rate
type Data = Mapping[str, Any]  # new values for the model's `pm.Data`

TUNING_DRAWS = 400
PILOT = Settings(draws=200, chains=2)
ATTEMPTS = ((1, 0.85), (3, 0.97))
LOW_RANK = {"adaptation": "low_rank", "mass_matrix_eigval_cutoff": 2}  # learns correlations too


@dataclass(eq=False)
class Nuts:
    model: Any
    variables: list[str]  # those to record
    mass_matrix: Mapping[str, Any] = field(default_factory=LOW_RANK.copy)

    def runs(
        self,
        settings: Settings,
        rng: np.random.Generator,
        data: Data | None = None,
        adapt: Callable[[xr.Dataset], Data] | None = None,
        attempts: Sequence[Attempt] = ATTEMPTS,
    ) -> Iterator[Run]:
        """Ever longer and more careful runs. `adapt` sets data for each from the draws before."""
        data = adapt(self._run(PILOT, rng, {}, ATTEMPTS[0]).draws) if adapt else data or {}
        for attempt in attempts:
            yield (run := self._run(settings, rng, data, attempt))
            data = adapt(run.draws) if adapt else data

    @cached_property
    def _compiled(self) -> Any:
        import nutpie

        with task("Compiling the PyMC model"):
            return nutpie.compile_pymc_model(self.model, var_names=self.variables)

    def _run(
        self, settings: Settings, rng: np.random.Generator, data: Data, attempt: Attempt
    ) -> Run:
        sample = self._with_discrete_steps if self.model.discrete_value_vars else self._with_nutpie
        (length, acceptance), seed = attempt, int(rng.integers(2**31))
        sizes = {"draws": settings.draws * length, "tune": TUNING_DRAWS * min(length, 5)}
        trace = sample(data, seed, chains=settings.chains, target_accept=acceptance, **sizes)
        return Run("nuts", trace["posterior"].to_dataset()[self.variables], diverging_in(trace))

    def _with_discrete_steps(self, data: Data, seed: int, **options: Any) -> xr.DataTree:
        import pymc as pm

        with self.model:
            pm.set_data(dict(data))
            return pm.sample(var_names=self.variables, random_seed=seed, quiet=True, **options)

    def _with_nutpie(self, data: Data, seed: int, **options: Any) -> xr.DataTree:
        import nutpie

        compiled, reported = self._compiled.with_data(**data), 0

        def report(chains: list[Any]) -> None:
            nonlocal reported
            before, reported = reported, sum(chain.finished_draws for chain in chains)
            advance(reported - before)

        total = options["chains"] * (options["draws"] + options["tune"])
        with task("Sampling with NUTS", total) as advance, serial_blas():
            sampler = nutpie.sample(
                compiled,
                cores=cores(),
                seed=seed,
                save_warmup=False,
                progress_bar=False,
                progress_callback=report,
                blocking=False,  # or nutpie swallows Ctrl-C and returns the draws so far
                **self.mass_matrix,
                **options,
            )
            try:
                return sampler.wait()
            except BaseException:
                sampler.cancel()
                raise
