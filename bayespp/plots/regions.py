"""Which action a policy takes, over one or two columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from bayespp.decision.actions import NO_ACTION
from bayespp.decision.api import numeric_table
from bayespp.deployment.strategy import ClassStrategy, NumericStrategy
from bayespp.errors import SpecError
from bayespp.fitting.result import Fit
from bayespp.plots.canvas import COLOURS, INK, axes, brief, finish, literal, percent
from bayespp.plots.predictions import curve, shown_classes
from bayespp.plots.slices import PolicyLike, Slice, Sweep
from bayespp.support.arrays import Array
from bayespp.tables import Table

DRAWS = 400
POINTS_ON_A_LINE, POINTS_A_SIDE = 300, 120
POINTS_A_SIDE_FOR_NUMBERS = 20  # each of these actions is a search
DASHES, MARKERS = ("-", "--", ":", "-."), ("o", "x", "^", "+")
OTHER_TINT = (0.9, 0.9, 0.9)


def regions(
    policy: PolicyLike,
    x: str,
    y: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The action over `x` and `y`; over `x` alone, behind the model's class probabilities.

    Other columns are typical, or as given in `at`. A rule that randomises shows its likeliest
    action, and a rule about the batch what it does before any limit binds.
    """
    if isinstance(policy, Fit) or x == y:
        raise SpecError("regions takes a Policy, and one column or two different ones.")
    fit, strategy = policy.fit.thinned(DRAWS), policy.strategy
    others = Slice.of(fit, strategy, at)
    if isinstance(strategy, NumericStrategy):
        if y is None:
            return curve(policy, x, at=at, ax=ax)
        across, up = (others.sweep(name, POINTS_A_SIDE_FOR_NUMBERS) for name in (x, y))
        return _numeric_map(axes(ax), fit, strategy, others.rows(up, across), across, up)

    assert isinstance(strategy, ClassStrategy)
    if y is None:
        across = others.sweep(x, POINTS_ON_A_LINE)
        taken, probabilities = _decided(fit, strategy, others.rows(across))
        legend = _paint(ax := axes(ax), strategy, taken[None], _ends(across), (0, 1))
        lines = {
            f"P({brief(strategy.classes[c])})": probabilities[:, c]
            for c in shown_classes(fit.class_shares)
        }
        if len(lines) > len(DASHES):
            lines = {"P(likeliest class)": probabilities.max(axis=1)}
        styles = MARKERS if across.is_discrete else DASHES
        for (name, line), style in zip(lines.items(), styles, strict=False):
            [legend[name]] = ax.plot(across.places, line, style, color=INK)
        percent(ax.yaxis)
        return finish(ax, across.mark(ax.xaxis), "Probability", legend)
    across, up = (others.sweep(name, POINTS_A_SIDE) for name in (x, y))
    taken = _decided(fit, strategy, others.rows(up, across))[0].reshape(len(up.places), -1)
    legend = _paint(ax := axes(ax), strategy, taken, _ends(across), _ends(up))
    return finish(ax, across.mark(ax.xaxis), up.mark(ax.yaxis), legend)


def _decided(fit: Fit, strategy: ClassStrategy, rows: Table) -> tuple[Array, Array]:
    predictive: Any = fit.predictive(rows)
    probabilities = predictive.probabilities().to_numpy()
    action_probabilities = strategy.rule.action_probabilities(
        strategy.lottery, probabilities, strategy.costs(rows)
    )
    return np.where(
        action_probabilities.any(axis=1), action_probabilities.argmax(axis=1), NO_ACTION
    ), probabilities


def _paint(
    ax: Axes, strategy: ClassStrategy, taken: Array, xs: Sequence[float], ys: Sequence[float]
) -> dict[str, Any]:
    """Tint each cell by its action, leaving blank any with none. Returns the legend."""
    actions = strategy.labels.actions
    areas = np.bincount(taken[taken != NO_ACTION], minlength=len(actions))
    # With more actions than colours, the largest regions get them.
    named = np.sort(np.argsort(-areas, kind="stable")[: len(COLOURS)])
    tints = np.tile(OTHER_TINT, (len(actions), 1))
    tints[named] = 1 - 0.55 * (1 - to_rgba_array(COLOURS[: len(named)])[:, :3])
    cells = np.where(taken[..., None] == NO_ACTION, 1, tints[taken])
    extent = (xs[0], xs[1], ys[0], ys[1])
    ax.imshow(cells, extent=extent, origin="lower", aspect="auto", interpolation="nearest")
    legend = {brief(actions[at]): Patch(color=tuple(tints[at])) for at in named if areas[at]}
    return legend | ({"(others)": Patch(color=OTHER_TINT)} if np.delete(areas, named).any() else {})


def _numeric_map(
    ax: Axes, fit: Fit, strategy: NumericStrategy, rows: Table, across: Sweep, up: Sweep
) -> Axes:
    predictive: Any = fit.predictive(rows)
    actions = numeric_table(predictive, strategy.loss, strategy.rule)["action"].to_numpy()
    mesh = ax.pcolormesh(
        across.places, up.places, actions.reshape(len(up.places), -1), cmap="Blues", rasterized=True
    )
    bar = ax.figure.colorbar(mesh, ax=ax, label=f"Action on {brief(fit.model.target.name)}")
    literal([bar.ax.yaxis.label])
    return finish(ax, across.mark(ax.xaxis), up.mark(ax.yaxis))


def _ends(sweep: Sweep) -> tuple[float, float]:
    """The outer edges of the cells centred on a sweep's places."""
    half = 0.5 if sweep.is_discrete else (sweep.places[1] - sweep.places[0]) / 2
    return sweep.places[0] - half, sweep.places[-1] + half
