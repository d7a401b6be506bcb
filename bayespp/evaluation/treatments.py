"""The evaluation of a policy whose actions change the outcome."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayespp.decision.strategies import (
    Options,
    Treating,
    TreatmentStrategy,
)
from bayespp.errors import SpecError, listing
from bayespp.evaluation.base import Evaluation
from bayespp.evaluation.baselines import POLICY
from bayespp.evaluation.leaning import Leaning
from bayespp.evaluation.overlap import Overlap
from bayespp.evaluation.precision import shares_of_error
from bayespp.evaluation.robust import Robust, every_loss, mixed
from bayespp.fitting.effects import treatment_of
from bayespp.fitting.validation.unseen import UnseenRows
from bayespp.models.dependence.near_copies import cluster_means
from bayespp.support import Array
from bayespp.support.formatting import count, figure, share

LEAST_UNSUPPORTED, MOST_UNSUPPORTED = 0.005, 0.05  # of the cases: worth a remark, and a warning
TIPPING = 2  # between that of a sudden change of action, about 1.5, and of a gradual one, 4


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TreatmentEvaluation(Evaluation):
    """`losses` are the doubly robust estimates. Only their averages mean anything."""

    strategy: Treating
    overlap: Overlap
    robust: Robust
    leaning: Leaning

    @classmethod
    def of(cls, unseen: UnseenRows, strategy: Treating, batch: int | None) -> Self:
        overlap = Overlap.of(unseen, treatment_of(unseen.fit.model))
        robust = Robust.of(unseen, strategy, overlap, batch)
        evaluation = cls._of(
            unseen,
            robust.found,
            robust.scores,
            robust.remarks,
            strategy=strategy,
            overlap=overlap,
            robust=robust,
            leaning=Leaning.of(unseen, strategy, robust),
            log_scores=robust.forecasts.log_scores,
            refusal=robust.refusal,
            weights=unseen.rows.counts,
        )
        return replace(evaluation, remarks=(*evaluation.remarks, *evaluation._cautions()))

    @property
    def forecasts(self) -> Any:
        """An evaluation of the predictions, at the treatments that were given."""
        return self.robust.forecasts

    @property
    def options(self) -> Options:
        return self.robust.options

    def model_error(self, name: str = POLICY, other: Any = None, its: str = POLICY) -> float:
        theirs = None if other is None else other.leaning
        return self.leaning.error(name, theirs, its)

    @property
    def se(self) -> float:
        return max(super().se, self.forecast_error)

    @property
    def forecast_error(self) -> float:
        """Of classes. It allows for outcomes too rare to have occurred."""
        return math.sqrt(self._moment(2, self.options.taken))

    @property
    def interval(self) -> tuple[float, float]:
        (low, high), costs = super().interval, self._costs
        if costs is None or self.refusal:
            return low, high
        least, most = (mixed(f(costs, axis=2), self.options.taken) for f in (np.min, np.max))
        return max(low, self.mean_and_error(least)[0]), min(high, self.mean_and_error(most)[0])

    @cached_property
    def instability(self) -> float:
        """Near a tie, each fold's outcomes tip the other folds' actions, which `se` cannot see.

        It shows as folds that treat different shares of their rows.
        """
        if (folds := self.robust.found.folds) is None:
            return 0.0
        taken, estimates = self.options.taken, np.nan_to_num(self.robust.estimates)
        mixes = cluster_means(taken, folds, self.weights)
        errors = [self.mean_and_error(estimates @ mix)[1] for mix in mixes - mixes.mean(axis=0)]
        return math.sqrt(TIPPING * np.mean(np.square(errors)))

    def _steps(self) -> Array:
        """Large weights give large errors both ways, so only their skew widens the interval."""
        shares, copies = shares_of_error(*self._used(self.losses))
        third, second = (self._moment(power, self.options.taken) for power in (3, 2))
        return np.array([0, copies @ shares**3 / (copies @ shares**2 or 1), third / (second or 1)])

    @cached_property
    def _costs(self) -> Array | None:
        """(rows, options, classes)."""
        if not (classes := self.strategy.classes):
            return None
        every = np.tile(np.arange(len(classes)), (len(self.rows), 1))
        return every_loss(self.strategy, self.rows.table, self.options.choices)(every, slice(None))

    def _moment(self, power: int, mix: Array) -> float:
        """Of the error in a mix's cost that chance outcomes give, if the model is right."""
        if self._costs is None:
            return 0.0
        chances, cases = self.forecasts.probabilities.to_numpy(), self.weights * self.losses.notna()
        losses = np.einsum("ro,roc->rc", self.robust.weights * mix, np.nan_to_num(self._costs))
        errors = (losses - np.vecdot(losses, chances)[:, None]) / cases.sum()
        return float(np.asarray(cases) @ np.vecdot(errors**power, chances))

    @property
    def unsupported_share(self) -> float:
        """Of the cases, those whose action was almost never given to like ones."""
        return self._unsupported(POLICY)

    def gain_curve(self) -> pd.DataFrame:
        """The saving per case over treating no one, by the share treated, best prospects first.

        Not treating is the action that costs least at equal outcomes or, of several, does worst.
        It is `attrs["untreated"]`.
        """
        strategy, (_, expected, _) = self.strategy, self.options
        if not isinstance(strategy, TreatmentStrategy):
            raise SpecError("A gain curve needs finitely many actions. See constant_costs().")
        stated = np.nanmean(strategy.realised(self.rows.table, self.rows.response), axis=0)
        worth = np.nanmean(expected, axis=0)
        control, rows = np.lexsort([-worth, stated])[0], np.arange(len(expected))
        others = np.where(np.arange(len(stated)) == control, np.inf, np.nan_to_num(expected))
        best = others.argmin(axis=1)
        gains = self.robust.estimates[:, control] - self.robust.estimates[rows, best]
        prospects = np.nan_to_num(expected[:, control] - expected[rows, best])
        doubts = self.robust.doubts[:, control] - self.robust.doubts[rows, best]
        by_option = [self.leaning.error(at, self.leaning, control) for at in range(len(stated))]
        leaning = self.mean_and_error(np.array(by_option)[best])[0]
        folds = self.robust.found.folds
        before, after = _places(prospects, self.weights, 0 * rows if folds is None else folds)
        table = []
        for treated in np.linspace(0, 1, 21):
            inside = ((treated - before) / (after - before)).clip(0, 1)
            gain, error = self.forecast(gains * inside, doubts=doubts * inside)
            table.append((treated, gain, np.hypot(error, treated * leaning)))
        curve = pd.DataFrame(table, columns=["share", "gain", "se"])
        curve.attrs["untreated"] = strategy.actions[control]
        curve.attrs["treated"] = 1 - self.mean_and_error(self.options.taken[:, control])[0]
        return curve

    def constant_costs(self) -> pd.DataFrame:
        """The cost per case if all got one action. Within bounds, a few are tried."""
        strategy, choices = self.strategy, self.options.choices[0]
        actions = strategy.actions if isinstance(strategy, TreatmentStrategy) else choices[:-1]
        table = []
        for at in range(len(actions)):
            cost, error = self.forecast(
                self.robust.estimates[:, at], doubts=self.robust.doubts[:, at]
            )
            by_chance = math.sqrt(self._moment(2, np.arange(len(choices)) == at))
            table.append((cost, max(np.hypot(error, self.leaning.error(at)), by_chance)))
        return pd.DataFrame(table, pd.Index(actions, name="action"), ["cost", "se"])

    def calibration(self, horizon: float | None = None) -> pd.DataFrame:
        """Of the predictions at the treatments that were given."""
        return self.forecasts.calibration(horizon)

    def _event(self, positive: Any, horizon: float | None) -> Any:
        raise SpecError("A decision curve takes the outcome as fixed. Use gain_curve().")

    def sensitivity(self) -> pd.DataFrame:
        raise SpecError("With a treatment, try other costs by making a Policy with each.")

    def _details(self) -> dict[str, Any]:
        return {"unsupported_share": self.unsupported_share, "model_error": self.model_error()}

    def _unsupported(self, name: str) -> float:
        return self.mean_and_error(mixed(self.robust.is_unsupported, self.robust.mixes[name]))[0]

    def _cautions(self) -> list[str]:
        overlap, name = self.overlap, self.overlap.treatment.name
        said = [overlap.assumption]
        if overlap.is_refuted:
            said.append("The stated propensity does not fit these rows, so it was estimated.")
        if self.unsupported_share > LEAST_UNSUPPORTED:
            said.append(
                f"In {share(self.unsupported_share)} of cases the chosen {name} was almost never "
                "given to like ones. Their cost is the model's guess, which the data cannot check."
            )
        others = (key for key in self.robust.mixes if key not in (POLICY, *self.scores.repeated))
        if untried := [key for key in others if self._unsupported(key) > MOST_UNSUPPORTED]:
            said.append(f"For {listing(untried)}, some of the cost is the model's guess.")
        if not self.refusal and not _is_exact(self.strategy, overlap):
            weights = mixed(self.robust.weights, self.options.taken)
            cases = self.weights @ weights**2
            nearby = (self.weights @ weights) ** 2 / cases if cases else 0
            said.append(
                f"The cost leans on the model: alone it expects {figure(self.promised, self.se)}, "
                f"and that is corrected by cases near their chosen {name}, which are worth "
                f"{count(nearby)} of the {count(self.weights.sum())}."
            )
        return said


def _is_exact(strategy: Treating, overlap: Overlap) -> bool:
    """Whether every action is a level that was given."""
    levels = set(overlap.treatment.levels)
    return isinstance(strategy, TreatmentStrategy) and levels.issuperset(strategy.treatments)


def _places(values: Array, counts: Array, folds: Array) -> tuple[Array, Array]:
    """The share of its fold's cases above each value, and the share at least as high."""
    rows = pd.DataFrame({"fold": folds, "value": -values, "cases": counts})
    ties = rows.groupby(["fold", "value"])["cases"]
    sizes, totals = ties.sum(), rows.groupby("fold")["cases"].transform("sum").to_numpy()
    after = sizes.groupby("fold").cumsum().to_numpy()[ties.ngroup()]
    return (after - sizes.to_numpy()[ties.ngroup()]) / totals, after / totals
