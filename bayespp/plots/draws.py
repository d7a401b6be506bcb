"""ArviZ's plots of a fit's parameters, on the caller's axes and in the data's own units."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bayespp.errors import SpecError, suggestion
from bayespp.fitting.result import Fit
from bayespp.plots.canvas import BLUE, GREY, SIZE, axes, brief, colour, finish, literal, name_ticks
from bayespp.support import whole_number


def weights(
    fit: Fit, names: Sequence[str] | None = None, *, most: int = 20, ax: Axes | None = None
) -> Axes:
    """`arviz.plot_forest`: means, with 50% and 90% intervals.

    It shows the parameters in `names`, or else the `most` that are most clearly not zero.
    """
    from arviz_plots import plot_forest

    draws, ax = _chosen(fit, names, most), axes(ax)
    places = -np.arange(draws.sizes["parameter"])
    data: Any = draws.to_dataset(name="value")
    panels = xr.DataArray(np.array([ax, ax]), {"column": ["labels", "forest"]})
    collection = _collection(data, panels, ax, aes={"y": ["parameter"]}, y=places)
    plot_forest(
        data,
        combined=True,
        point_estimate="mean",
        ci_kind="eti",
        ci_probs=(0.5, 0.9),
        labels=[],
        plot_collection=collection,
        visuals={
            "twig": {"color": BLUE, "width": 1.2},
            "trunk": {"color": BLUE, "width": 3.5},
            "point_estimate": {"color": BLUE, "size": 16},
            "remove_axis": False,
            "ticklabels": False,
        },
    )
    ax.axvline(0, color=GREY, lw=1, zorder=0)
    name_ticks(ax.yaxis, [brief(name) for name in draws["parameter"].to_numpy()], list(places))
    ax.set_ylim(places[-1] - 0.7, 0.7)
    return finish(ax, "Value, in the data's own units")


def traces(fit: Fit, names: Sequence[str] | None = None, *, most: int = 4, ax: Any = None) -> Any:
    """`arviz.plot_trace`: each chain's draws in order, which should look like one band of noise.

    Parameters are chosen as in `weights`. `ax` is one axes for each, and so is the result.
    """
    from arviz_plots import plot_trace

    draws = _chosen(fit, names, most if ax is None else np.size(ax))
    count = draws.sizes["parameter"]
    if ax is None:
        from matplotlib import pyplot

        size = SIZE[0], 0.6 + 1.1 * count
        ax = pyplot.subplots(count, sharex=True, figsize=size, layout="constrained")[1]
    if np.size(ax) < count:
        raise SpecError(f"{count} parameters need {count} axes, not {np.size(ax)}.")
    panels = [axes(panel) for panel in np.ravel(ax)[:count]]
    data: Any = draws.to_dataset(name="value")
    collection = _collection(
        data,
        xr.DataArray(np.array(panels), {"parameter": draws["parameter"]}),
        panels[0],
        aes={"color": ["chain"]},
        color=[colour(chain) for chain in range(draws.sizes["chain"])],
    )
    hidden = dict.fromkeys(("divergence", "title", "xlabel", "ticklabels"), False)
    visuals: Any = {"trace": {"width": 0.5, "alpha": 0.7}, **hidden}
    plot_trace(data, plot_collection=collection, visuals=visuals)
    for panel, name in zip(panels, draws["parameter"].to_numpy(), strict=True):
        literal([panel.set_title(brief(name), loc="left", fontsize="medium", pad=2)])
        panel.margins(x=0)
    finish(panels[-1], "Draw")
    return ax


def clearest(draws: xr.DataArray, most: int) -> xr.DataArray:
    """The parameters that are most deviations from zero, in their own order. Fixed ones are not."""
    values = draws.to_numpy()
    free = np.flatnonzero(np.ptp(values, axis=(0, 1)) > 0)
    clarity = abs(values.mean(axis=(0, 1))[free]) / values.std(axis=(0, 1))[free]
    return draws.isel(parameter=np.sort(free[np.argsort(-clarity, kind="stable")[:most]]))


def _chosen(fit: Fit, names: Sequence[str] | None, most: int) -> xr.DataArray:
    draws = fit.model.parameters(fit.posterior)
    if names is None:
        draws = clearest(draws, whole_number(most, "most", 1))
    else:
        known, names = draws["parameter"].to_numpy(), [names] if isinstance(names, str) else names
        for name in set(names) - set(known):
            raise SpecError(f"There is no parameter {name!r}. {suggestion(name, known)}")
        draws = draws.sel(parameter=list(names))
    if not draws.sizes["parameter"]:
        raise SpecError("There is no free parameter to plot.")
    return draws.assign_coords(chain=range(draws.sizes["chain"]), draw=fit.posterior["draw"])


def _collection(data: xr.Dataset, panels: xr.DataArray, ax: Axes, **aesthetics: Any) -> Any:
    """Tells ArviZ to draw on axes that already exist."""
    from arviz_plots import PlotCollection

    targets = xr.Dataset({"figure": np.array(ax.figure, dtype=object), "plot": panels})
    return PlotCollection(data, xr.DataTree(targets), backend="matplotlib", **aesthetics)
