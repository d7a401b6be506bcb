"""Simulation from a fit, and the groups that ArviZ's checks need."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayespp.errors import SpecError, suggestion, warn
from bayespp.models.base import LabelledRows
from bayespp.predictive import ClassBlock, NumericPredictive, Predictive
from bayespp.predictive.numeric import Seed
from bayespp.support.arrays import Array
from bayespp.tables import Table

if TYPE_CHECKING:
    from bayespp.fitting.result import Fit

PRIOR_DRAWS = 1000


def idata_with(fit: "Fit", groups: tuple[str, ...], seed: Seed) -> xr.DataTree:
    rows, _ = fit.labelled_rows()
    entropy = (
        fit.provenance.recipe.seed if seed is None else np.random.default_rng(seed).integers(2**62)
    )
    # A stream for each use, so that a group does not depend on which others were asked for.
    for_prior, before, after = np.random.default_rng(entropy).spawn(3)
    prior = cache(lambda: _prior_fit(fit, PRIOR_DRAWS, for_prior))
    makers: dict[str, Callable[[], xr.Dataset]] = {
        "log_likelihood": lambda: _by_row(fit, _log_likelihood(fit, rows)),
        "posterior_predictive": lambda: _by_row(fit, _outcomes(fit.predictive(rows.table), after)),
        "prior": lambda: prior().posterior,
        "prior_predictive": lambda: _by_row(
            prior(), _outcomes(prior().predictive(rows.table), before)
        ),
        "log_prior": lambda: _log_prior(fit),
    }
    for group in groups:
        if group not in makers:
            raise SpecError(f"There is no group {group!r} to add. {suggestion(group, makers)}")
    if "log_likelihood" in groups and fit.model.choices:
        warn(
            "This model was chosen by looking at the targets, so az.loo and az.compare will "
            "flatter it. Policy.evaluate repeats that choice without the rows it scores."
        )
    idata = fit.idata.copy()
    for group in groups:
        idata[group] = makers[group]()
    return idata


def simulate(fit: "Fit", rows: Any, seed: Seed, prior: bool) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    table = fit.labelled_rows()[0].table if rows is None else Table.of(rows)
    if prior:
        world = _prior_fit(fit, 1, rng)
    else:
        fit.diagnostics.require_ok("simulate")
        one = {dim: [rng.integers(fit.posterior.sizes[dim])] for dim in ("chain", "draw")}
        world = replace(fit, posterior=fit.posterior.isel(one))
    outcomes: Any = _outcomes(world.predict(table), rng)[:, 0]
    if fit.classes is not None:
        outcomes = pd.Series(fit.classes).array.take(outcomes, allow_fill=True)
    name = fit.model.target.name
    return table.frame.assign(**{table.find(name) if table.has(name) else name: outcomes})


def observed_data(fit: "Fit", rows: LabelledRows) -> xr.Dataset:
    """Classes are their positions in `fit.classes`."""
    name, coords = _observed(fit, len(rows.y))
    return xr.Dataset({name: (list(coords), _whole_if_possible(rows.y.copy()))}, coords)


def _observed(fit: "Fit", rows: int) -> tuple[str, dict[str, Array]]:
    """The observed variable's name and coordinates, as PyMC would give them."""
    if (source := _own_source(fit)) is None:
        return "outcome", {"outcome_dim_0": np.arange(rows)}
    name = source.outcome.rv.name
    dim = source.model.named_vars_to_dims.get(name, [None])[0] or f"{name}_dim_0"
    labels = pd.Index(source.model.coords.get(dim) or range(rows), tupleize_cols=False)
    return name, {dim: labels.to_numpy()}


def _own_source(fit: "Fit") -> Any:
    """The user's own model, if the fit came from one."""
    return getattr(fit.model, "source", None)


def _by_row(fit: "Fit", values: Array) -> xr.Dataset:
    """From (rows, draws) to ArviZ's layout."""
    name, of_rows = _observed(fit, len(values))
    coords = {dim: fit.posterior[dim].to_numpy() for dim in ("chain", "draw")} | of_rows
    shaped = values.T.reshape([len(labels) for labels in coords.values()])
    return xr.Dataset({name: (list(coords), shaped)}, coords)


def _log_likelihood(fit: "Fit", rows: LabelledRows) -> Array:
    y = rows.y if fit.classes is None else rows.y.astype(int)

    def of_block(block: Any, at: slice) -> list[Array]:
        # A generative model's weights are each draw's density of the columns, over its mean.
        own = 0 if block.weights is None else np.log(block.weights * fit.draw_count + 1e-300)
        return [block.log_likelihood(y[at]) + own]

    return fit.predictive(rows.table).collect(of_block)[0]


def _outcomes(predictive: Predictive, rng: np.random.Generator) -> Array:
    """One outcome for each row and draw, (rows, draws). A class is its position, or -1 if none."""
    if isinstance(predictive, NumericPredictive):
        values = predictive.sample(rng).to_numpy()
        return _whole_if_possible(values.reshape(predictive.chains * predictive.draws, -1).T)
    entropy = int(rng.integers(2**63))

    def pick(block: ClassBlock, at: slice) -> list[Array]:
        below = block.probabilities[:, :-1].cumsum(axis=1)
        uniforms = np.random.default_rng([entropy, at.start]).random(below[:, :1].shape)
        return [np.where(np.isnan(below[:, -1]), -1, (below <= uniforms).sum(axis=1))]

    return predictive.collect(pick)[0]


def _whole_if_possible(values: Array) -> Array:
    """ArviZ tells counts and classes from measurements by their type."""
    whole = (abs(values) < 2**53).all() and (values % 1 == 0).all()
    return values.astype(np.int64) if whole else values


def _prior_fit(fit: "Fit", draws: int, rng: np.random.Generator) -> "Fit":
    """The same model with draws from its prior."""
    import pymc as pm

    model, source = fit.pymc_model, _own_source(fit)
    names = [
        each.name
        for each in model.unobserved_RVs
        if each in model.free_RVs or each.name in fit.posterior
    ]
    try:
        with _quiet_pymc():
            idata = pm.sample_prior_predictive(
                draws,
                model,
                var_names=names,
                random_seed=rng,
                compile_kwargs={"mode": "FAST_COMPILE"},  # compiling would take longer than this
            )
    except NotImplementedError as error:
        raise SpecError(
            f"The prior cannot be drawn from: {str(error).splitlines()[0]}. Replace any Flat or "
            "HalfFlat prior with a proper one."
        ) from error
    prior = idata["prior"].to_dataset()
    return replace(fit, posterior=prior if source is None else source.restated(prior))


def _log_prior(fit: "Fit") -> xr.Dataset:
    import pymc as pm

    idata = xr.DataTree.from_dict({"posterior": fit.posterior.copy(deep=True)})
    with _quiet_pymc():
        if (source := _own_source(fit)) is not None:
            return source.log_prior(idata)
        return pm.stats.compute_log_prior(
            idata, model=fit.pymc_model, extend_inferencedata=False, progressbar=False
        )


@contextmanager
def _quiet_pymc() -> Iterator[None]:
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            # Case weights are a potential, but no part of the prior.
            warnings.filterwarnings("ignore", "The effect of Potentials")
            yield
    finally:
        logger.setLevel(level)
