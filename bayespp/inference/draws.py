"""Reading and reshaping anyone's draws."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayespp.errors import SpecError
from bayespp.support import Array

UNKNOWN_METHOD = "an unknown method"
# Statistics that only a sampler with Markov steps records.
CHAIN_STATISTICS = frozenset(
    {"diverging", "energy", "n_steps", "step_size", "tree_depth"}  # Hamiltonian
    | {"accept", "accept_rate", "acceptance_rate", "accepted", "p_jump"}  # Metropolis
    | {"nstep_out"}  # slice
)


def posterior_of(idata: Any) -> xr.Dataset:
    """The draws of a DataTree or Dataset, with chain and draw first."""
    if isinstance(idata, xr.DataTree):
        idata = (idata["posterior"] if "posterior" in idata.children else idata).to_dataset()
    if not isinstance(idata, xr.Dataset) or not {"chain", "draw"} <= set(idata.dims):
        raise SpecError(
            "Expected draws with the dimensions chain and draw, such as pm.sample returns."
        )
    names = [name for name, values in idata.items() if {"chain", "draw"} <= set(values.dims)]
    return idata[names].transpose("chain", "draw", ...)


def sampler_of(idata: Any) -> str:
    """The library that ran the chains; UNKNOWN_METHOD if there is no sign that any were run."""
    attrs = posterior_of(idata).attrs
    if "tuning_steps" in attrs or any(name in _statistics(idata) for name in CHAIN_STATISTICS):
        return str(attrs.get("inference_library", "your sampler"))
    return UNKNOWN_METHOD


def diverging_in(idata: Any) -> Array | None:
    if "diverging" not in (stats := _statistics(idata)):
        return None
    return stats["diverging"].transpose("chain", "draw").to_numpy().copy()


def _statistics(idata: Any) -> Any:
    return idata["sample_stats"] if "sample_stats" in idata else {}  # noqa: SIM401


def pooled(values: xr.DataArray) -> Array:
    """A read-only view with the chains end to end: (draws, ...)."""
    joined = values.to_numpy().reshape(values.shape[0] * values.shape[1], *values.shape[2:])
    joined.flags.writeable = False
    return joined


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


def as_dataset(variables: Mapping[str, tuple[Any, Array]], coords: Any) -> xr.Dataset:
    """From each variable's dimensions after chain and draw, and its values."""
    draws = xr.Dataset(
        {k: (("chain", "draw", *dims), v) for k, (dims, v) in variables.items()}, coords
    )
    return draws.assign_coords({dim: range(draws.sizes[dim]) for dim in ("chain", "draw")})
