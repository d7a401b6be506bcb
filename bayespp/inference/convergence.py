"""Running ArviZ's checks on draws."""

import warnings

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from bayespp.inference.diagnostics import Diagnostics
from bayespp.support import Array

MOST_CHECKED = 64


def diagnose(parameters: xr.DataArray, sampler: str, diverging: Array | None) -> Diagnostics:
    """`parameters` is (chain, draw, parameter). Constant ones are not checked."""
    values, names = parameters.to_numpy(), parameters["parameter"].to_numpy()
    total = values.shape[0] * values.shape[1]
    divergences = 0 if diverging is None else int(diverging.sum())
    if values.shape[1] < 8 or not np.isfinite(values).all():
        return Diagnostics(sampler, total, np.inf, 0.0, 0.0, divergences, "every parameter")
    varying = np.flatnonzero(np.ptp(values, axis=(0, 1)) > 1e-13 * abs(values).max(axis=(0, 1)))
    if not len(varying):
        stuck = divergences or not values.size
        return Diagnostics(
            sampler, total, 1.0, 0.0 if stuck else total, total, divergences, "every parameter"
        )
    checked = varying[_most_suspect(values[..., varying])]
    chains = np.ascontiguousarray(np.moveaxis(values[..., checked], -1, 0))
    if chains.shape[1] == 1:  # R-hat needs two chains
        chains = chains[..., : total // 2 * 2].reshape(len(checked), 2, -1)
    with warnings.catch_warnings(action="ignore"):
        rhat, bulk = array_stats.rhat(chains), np.nan_to_num(array_stats.ess(chains))
        tail = np.nan_to_num(array_stats.ess(chains, method="tail", prob=(0.05, 0.95)))
    worst = str(names[checked[np.minimum(bulk, tail).argmin()]])
    return Diagnostics(
        sampler, total, float(rhat.max()), float(bulk.min()), float(tail.min()), divergences, worst
    )


def _most_suspect(values: Array) -> Array:
    """ArviZ takes milliseconds per parameter, so of very many it sees those that mix worst.

    They are ranked by how much the level or the spread of short and long runs of draws varies.
    """
    chains, draws, count = values.shape
    if count <= MOST_CHECKED:
        return np.arange(count)
    standard = ((values - values.mean(axis=(0, 1))) / values.std(axis=(0, 1))).astype(np.float32)
    ranks = []
    for series in (standard, abs(standard)):
        for runs in (2, max(draws // 25, 2)):
            means = series[:, : draws // runs * runs].reshape(chains * runs, -1, count).mean(axis=1)
            ranks.append(np.argsort(np.argsort(-means.var(axis=0) / series.var(axis=(0, 1)))))
    return np.argsort(np.min(ranks, axis=0), kind="stable")[:MOST_CHECKED]
