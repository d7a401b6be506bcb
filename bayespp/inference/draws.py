"""Reading and reshaping anyone's draws."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayespp.errors import SpecError
from bayespp.support import Array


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


def diverging_in(idata: Any) -> Array | None:
    stats = idata["sample_stats"] if "sample_stats" in idata else {}  # noqa: SIM401
    if "diverging" not in stats:
        return None
    return stats["diverging"].transpose("chain", "draw").to_numpy().copy()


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
