"""Reading anyone's draws. Unlike its neighbours, this does not import PyMC."""

from typing import Any

import xarray as xr

from bayespp.errors import SpecError
from bayespp.support.arrays import Array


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
