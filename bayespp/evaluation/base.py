"""An evaluation keeps per-row results, and derives every total from them."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Self

import numpy as np
import pandas as pd

from bayespp.decision.strategies import Strategy
from bayespp.errors import DataError, SpecError
from bayespp.evaluation.baselines import PERFECT, Scores
from bayespp.evaluation.unseen import UnseenRows
from bayespp.fitting.cross_validation import LeftOut
from bayespp.models.rows import LabelledRows
from bayespp.support import Array
from bayespp.support.formatting import estimate, figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(ABC):
    """The realised cost of a policy's actions, row by row. Rows with no action have NaN."""

    strategy: Strategy  # with any class priors that were estimated from these rows
    method: str
    is_held_out: bool
    refitted_rows: int
    rows: LabelledRows
    weights: Array  # of each row in an average: its cases, reweighted to any stated class priors
    groups: Array | None
    actions: pd.Series
    losses: pd.Series
    expected_losses: pd.Series  # what the predictive promised for those actions
    log_scores: Array
    scores: Scores

    @classmethod
    def _of(cls, unseen: UnseenRows, found: LeftOut, scores: Scores, **own: Any) -> Self:
        if np.isnan(scores.losses).all():
            raise DataError(
                "No row has a cost that can be computed. Check the columns that the loss uses."
            )
        rows = unseen.rows
        for name in ("actions", "losses", "expected_losses"):
            own[name] = pd.Series(getattr(scores, name), name=name).set_axis(rows.table.index)
        own |= {"method": found.method, "refitted_rows": found.refitted_rows, "rows": rows}
        return cls(is_held_out=not unseen.is_training, groups=unseen.groups, scores=scores, **own)

    @property
    def cost(self) -> float:
        """The mean loss per row."""
        return self.mean_and_error(self.losses)[0]

    @property
    def se(self) -> float:
        return self.mean_and_error(self.losses)[1]

    @property
    def promised(self) -> float:
        """The mean expected loss. A calibrated model keeps this promise."""
        return self.mean_and_error(self.expected_losses)[0]

    @property
    def forecast_error(self) -> float:
        """The standard error of the cost if the model is right; zero where that is not known."""
        return 0.0

    @property
    def log_score(self) -> float:
        """The mean log predictive probability, or density, of what happened."""
        return self.mean_and_error(self.log_scores)[0]

    @property
    def undecided(self) -> int:
        return int(self.losses.isna().sum())

    @property
    def baselines(self) -> pd.DataFrame:
        """Each baseline's cost, and the policy's saving over it with its paired standard error."""
        own = self.losses.to_numpy()
        table = {
            name: (
                *self.mean_and_error(losses),
                *self.mean_and_error(np.where(np.isclose(losses, own, 1e-9, 0), 0, losses - own)),
            )
            for name, losses in self.scores.baseline_losses.items()
        }
        return pd.DataFrame.from_dict(table, "index", columns=["cost", "se", "saving", "saving_se"])

    @property
    def class_risks(self) -> pd.Series | None:
        """The cost by true class; None for a numeric target."""
        return None

    @abstractmethod
    def calibration(self) -> pd.DataFrame: ...

    def decision_curve(
        self, thresholds: Sequence[float] | None = None, positive: Any = None
    ) -> pd.DataFrame:
        raise SpecError("A decision curve needs a target with two classes.")

    def sensitivity(self) -> pd.DataFrame:
        raise SpecError("Sensitivity to the costs needs a target with classes.")

    def mean_and_error(self, values: Any, among: Array | None = None) -> tuple[float, float]:
        """The weighted mean over decided rows. Its error takes cases or groups as independent."""
        values = np.asarray(values, dtype=float)
        used = (
            self.losses.notna().to_numpy() & (self.weights > 0) & (True if among is None else among)
        )
        if not used.any():
            return np.nan, np.nan
        values, weights, counts = values[used], self.weights[used], self.rows.counts[used]
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            mean = weights @ values / weights.sum() if np.ptp(values) else values[0]
            shares = weights * (values - mean) / weights.sum()
            if self.groups is None:
                variance, units = (shares**2 / counts).sum(), counts.sum()
            else:
                variance = (np.bincount(self.groups[used], shares) ** 2).sum()
                units = len(np.unique(self.groups[used]))
            error = np.sqrt(variance * units / (units - 1)) if units > 1 else np.nan
        return float(mean), float(error)

    def to_dict(self) -> dict[str, Any]:
        """The totals as strict JSON data. No row's own result is included."""
        totals = {
            "method": self.method,
            "rows": len(self.losses),
            "undecided_rows": self.undecided,
            "refitted_rows": self.refitted_rows,
            **{name: getattr(self, name) for name in ("cost", "se", "promised", "log_score")},
            "baselines": self.baselines.to_dict("index"),
            **self._details(),
        }
        return json.loads(json.dumps(totals), parse_constant=lambda _: None)

    @abstractmethod
    def _details(self) -> dict[str, Any]: ...

    def __repr__(self) -> str:
        count = len(self.losses)
        refits = f" ({self.refitted_rows:,} by refitting)" if 0 < self.refitted_rows < count else ""
        lines = [
            f"Cost per row: {estimate(self.cost, self.se)} "
            f"(the model expected {figure(self.promised, self.se)})",
            f"Measured on {count:,} rows{refits}, by {self.method}. For comparison:",
        ]
        for name, row in self.baselines.iterrows():
            saving = f" (the policy saves {estimate(row.saving, row.saving_se)})"
            cost = figure(row.cost, self.se)
            lines.append(f"  {name}: {cost}{'' if name == PERFECT else saving}")
        if self.undecided:
            lines.append(f"{self.undecided:,} rows have no action, so are not counted.")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        cost, method, *rest = (escape(line) for line in repr(self).splitlines() if line[0] != " ")
        table = self.baselines.to_html(float_format="{:.4g}".format)
        return f"<p><b>{cost}</b><br>{method}</p>{table}{''.join(rest)}"
