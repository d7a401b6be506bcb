"""Deciding on a target with classes, at the class priors that hold in deployment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayespp.decision.labels import Labels
from bayespp.decision.losses import ClassLoss, Loss
from bayespp.decision.risks import ClassRisks
from bayespp.decision.rules import Allocation, RandomisedRule, Rule, TunedRule
from bayespp.decision.strategies.finite import FiniteStrategy
from bayespp.errors import SpecError, listing
from bayespp.predictive import ClassBlock, MarginalBlock, Predictive, Response, bayes_rule
from bayespp.support import Array, Sketch
from bayespp.support.formatting import one_line, rates
from bayespp.tables import Label, Table


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassStrategy(FiniteStrategy):
    loss: ClassLoss
    classes: tuple[Label, ...]
    lottery: RandomisedRule  # a tuned rule's solution; for any other, just the class priors
    class_priors: Mapping[Label, float] | None = None
    share_draws: Array | None = None  # of the training classes, if priors are estimated by batch
    tuned_on: str = ""  # the fingerprint of those rows
    tuning_sketch: Sketch | None = None

    @classmethod
    def untuned(
        cls, loss: Loss, rule: Rule, classes: Sequence[Label], id: str | None = None, seed: int = 0
    ) -> Self:
        if not isinstance(loss, ClassLoss):
            raise SpecError(
                f"{loss!r} is a loss for numbers, but the target has classes "
                f"({listing(classes)}). Use CostMatrix or ZeroOne, or fit a numeric family."
            )
        rule.check(labels := Labels(loss.action_labels(classes), tuple(classes)))
        plain = RandomisedRule.plain(labels)
        return cls(loss=loss, rule=rule, id=id, seed=seed, classes=labels.classes, lottery=plain)

    @cached_property
    def labels(self) -> Labels:
        return Labels(self.loss.action_labels(self.classes), self.classes)

    @property
    def findings(self) -> Mapping[str, Any]:
        return self.lottery.findings

    def describe(self) -> str:
        priors = "estimated from each batch" if self.share_draws is not None else self.class_priors
        shown = {"class priors": priors, **self.findings} if priors else self.findings
        lines = [
            f"{name.replace('_', ' ').capitalize()}: {one_line(v)}" for name, v in shown.items()
        ]
        return "\n".join([super().describe(), *lines])

    def aim(self) -> str:
        if self.share_draws is not None:
            return f"{self.rule.aim()}, at outcome rates estimated from each batch."
        stated = self.class_priors and f", at stated outcome rates ({rates(self.class_priors)})"
        return f"{self.rule.aim()}{stated or ''}."

    def costs(self, table: Table) -> Array:
        return self.loss.costs_of(table, self.classes)

    def risks(self, predictive: Any) -> Predictive[ClassRisks]:
        costs, draws = self.costs(predictive.table), predictive.chains * predictive.draws
        return predictive.transformed(
            lambda block, rows: self._risks(self._shifted(block, draws), costs[rows], block),
            per_draw=len(self.labels.actions),
        )

    def mean_risks(self, probabilities: Array, costs: Array) -> ClassRisks:
        """From the model's probabilities alone, with no draws."""
        unshifted = MarginalBlock(probabilities)
        return self._risks(unshifted.shifted(self.lottery.mean_ratios), costs, unshifted)

    def choose(self, risks: Any) -> Array:
        if not isinstance(self.rule, TunedRule):
            return super().choose(risks)
        return self.lottery.action_probabilities(risks.unshifted.marginal[0], risks.costs)

    def realised(self, table: Table, response: Response) -> Array:
        return self.costs(table)[np.arange(len(table)), :, response.classes]

    def model_probabilities(self, risks: ClassRisks) -> Array:
        """Those that `deployed` takes to the block's own."""
        return risks.unshifted.marginal[0]

    def deployed(self, probabilities: Array) -> Array:
        """The model's probabilities at the class priors that the rule settled on."""
        return bayes_rule(probabilities, self.lottery.mean_ratios)[0]

    def _risks(self, block: ClassBlock, costs: Array, unshifted: ClassBlock) -> ClassRisks:
        return ClassRisks(self.labels.actions, block, costs, self.lottery.mean_prices, unshifted)

    def _shifted(self, block: ClassBlock, draws: int) -> ClassBlock:
        ratios = self.lottery.mean_ratios
        return block.shifted(ratios) if (ratios != 1).any() else block

    def _summary(self, predictive: Any, block: ClassBlock) -> dict[str, Array]:
        return {f"p[{label}]": block.marginal[0][:, at] for at, label in enumerate(self.classes)}

    def _lead(self, table: Table, taken: Array, rival: Array) -> Callable[[Any], Array]:
        costs, rows = self.costs(table) + self.lottery.mean_prices, np.arange(len(table))
        extra = costs[rows, rival] - costs[rows, taken]
        extra -= extra.max(axis=1, keepdims=True)  # keeps tiny probabilities' digits
        return lambda predictive: np.vecdot(extra, self.deployed(predictive.marginal()))


@dataclass(frozen=True, eq=False, kw_only=True)
class AtEstimatedRates(ClassStrategy):
    """A strategy for one batch, whose class rates were estimated from it. It is never saved."""

    rate_draws: Array  # (classes, draws)

    @classmethod
    def of(cls, strategy: ClassStrategy, rate_draws: Array, ratios: Array) -> Self:
        settings = {each.name: getattr(strategy, each.name) for each in fields(ClassStrategy)}
        settings["lottery"] = RandomisedRule.plain(strategy.labels, ratios)
        return cls(**settings, rate_draws=rate_draws)

    def decide(self, predictive: Any, allocation: Allocation | None = None) -> pd.DataFrame:
        decisions = super().decide(predictive, allocation)
        decisions.attrs["class_priors"] = self.rate_intervals().to_dict("index")
        return decisions

    def model_probabilities(self, risks: ClassRisks) -> Array:
        return bayes_rule(risks.block.marginal[0], 1 / self.lottery.mean_ratios)[0]

    def rate_intervals(self) -> pd.DataFrame:
        draws = pd.DataFrame(self.rate_draws.T, columns=self.classes)
        return pd.DataFrame(
            {"mean": draws.mean(), "q05": draws.quantile(0.05), "q95": draws.quantile(0.95)}
        )

    def _shifted(self, block: ClassBlock, draws: int) -> ClassBlock:
        ratios = self.rate_draws / self.rate_draws.mean(axis=1, keepdims=True)
        return super()._shifted(block, draws).tilted(ratios.take(range(draws), 1, mode="wrap"))
