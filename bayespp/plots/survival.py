"""Predicted survival against Kaplan-Meier's estimate."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayespp.errors import SpecError
from bayespp.evaluation import Evaluation, NumericEvaluation
from bayespp.plots.canvas import INK, axes, brief, colour, finish, percent


def survival(evaluation: Evaluation, *, bands: int | None = None, ax: Axes | None = None) -> Axes:
    """The share of outcomes above each value: left-out predictions, and Kaplan-Meier's points.

    Rows are put in `bands` by their predicted mean. Bars are two standard errors each way.
    """
    if not isinstance(evaluation, NumericEvaluation):
        raise SpecError("Survival curves need censored rows, as in Surv(time, event) ~ x.")
    table, ax, name = evaluation.survival(bands), axes(ax), brief(evaluation.rows.target.name)
    legend: dict[str, Any] = {
        "Predicted": Line2D([], [], color=INK, lw=1.6),
        "Kaplan-Meier": Line2D([], [], color=INK, marker="o", ms=3.5, ls=""),
    }
    for band, own in table.groupby("band"):
        x, y, reach, hue = own["time"], own["observed"], 2 * own["se"], colour(band)
        ax.vlines(x, (y - reach).clip(0), (y + reach).clip(upper=1), hue, alpha=0.35, lw=1)
        ax.plot(x, y, "o", color=hue, ms=3.5)
        [line] = ax.plot(x, own["predicted"], color=hue, lw=1.6)
        if table["band"].nunique() > 1 and band in (0, table["band"].max()):
            legend["Highest forecasts" if band else "Lowest forecasts"] = line
    ax.set_ylim(top=1)
    percent(ax.yaxis)
    return finish(ax, name, "Share of outcomes above", legend)
