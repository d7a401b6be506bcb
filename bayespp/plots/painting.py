"""A policy's actions as tinted regions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from bayespp.decision.actions import NO_ACTION
from bayespp.decision.strategies import FiniteStrategy
from bayespp.fitting.result import Fit
from bayespp.plots.canvas import COLOURS, brief
from bayespp.plots.slices import Sweep
from bayespp.tables import Table

OTHER_TINT = (0.9, 0.9, 0.9)


def paint(
    ax: Axes,
    fit: Fit,
    strategy: FiniteStrategy,
    rows: Table,
    across: Sweep,
    up: Sweep | None = None,
) -> dict[str, Any]:
    """Tint each row's cell by its likeliest action, if it has one. Returns the legend."""
    risks, actions = strategy.risks(fit.predictive(rows)), strategy.labels.actions
    [chosen] = risks.collect(lambda block, _: [strategy.action_probabilities(block)])
    taken = np.where(chosen.any(axis=1), chosen.argmax(axis=1), NO_ACTION).reshape(
        -1, len(across.places)
    )
    areas = np.bincount(taken[taken != NO_ACTION], minlength=len(actions))
    # With more actions than colours, the largest regions get them.
    named = np.sort(np.argsort(-areas, kind="stable")[: len(COLOURS)])
    tints = np.tile(OTHER_TINT, (len(actions), 1))
    tints[named] = 1 - 0.55 * (1 - to_rgba_array(COLOURS[: len(named)])[:, :3])
    cells = np.where(taken[..., None] == NO_ACTION, 1, tints[taken])
    extent = (*_ends(across), *(_ends(up) if up else ax.get_ylim()))
    ax.imshow(cells, extent=extent, origin="lower", aspect="auto", interpolation="nearest")
    legend = {brief(actions[at]): Patch(color=tuple(tints[at])) for at in named if areas[at]}
    return legend | ({"(others)": Patch(color=OTHER_TINT)} if np.delete(areas, named).any() else {})


def _ends(sweep: Sweep) -> tuple[float, float]:
    """The outer edges of the cells centred on a sweep's places."""
    half = 0.5 if sweep.is_discrete else (sweep.places[1] - sweep.places[0]) / 2
    return sweep.places[0] - half, sweep.places[-1] + half
