"""One action for the whole posterior: ship A or B, recall a batch or not."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from bayespp.decision.actions import least
from bayespp.decision.losses import Cost, as_expression, require_choice
from bayespp.decision.smoothing import expected_margin
from bayespp.errors import SpecError, suggestion
from bayespp.fitting.result import Fit
from bayespp.inference import diagnose, diverging_in, flattened, pooled, posterior_of, sampler_of
from bayespp.predictive import average_and_error
from bayespp.support import Array
from bayespp.tables import Label

type ParameterLoss = Cost | Callable[[Mapping[str, Array]], Any]


def decide_on_parameters(
    posterior: Any, losses: Mapping[Label, ParameterLoss]
) -> "ParameterDecision":
    """The action a that minimises E[loss(a, parameters) | data].

    Parameters
    ----------
    posterior
        A `Fit`, or anyone's draws as a DataTree or Dataset. ArviZ's checks must pass.
    losses
        Each action's loss: a number; arithmetic on parameters, such as
        ``"1000 * (`rate[B]` - `rate[A]`)"``; or a function from a mapping of names to draws
        (on the first axis) to one loss per draw. Gains are negative. A tie goes to the first.
    """
    if not isinstance(losses, Mapping):
        raise SpecError("Give each action's loss in a dict: {'recall': 500, 'ship': '9e4 * rate'}.")
    require_choice(list(losses))
    draws = _Draws(posterior)
    by_action = {
        action: draws.evaluate(loss, f"The loss of {action!r}") for action, loss in losses.items()
    }
    return ParameterDecision(tuple(by_action), np.array(list(by_action.values())), draws)


@dataclass(frozen=True, eq=False, repr=False)
class ParameterDecision:
    """The Bayes action, how sure the posterior is of it, and what more knowledge would be worth."""

    actions: tuple[Label, ...]
    losses: Array  # (actions, draws)
    draws: "_Draws"

    @property
    def action(self) -> Label:
        return self.actions[self._best]

    @property
    def expected_loss(self) -> float:
        return float(self.losses[self._best].mean())

    @property
    def p_best(self) -> float:
        """The posterior probability that no other action is better."""
        return float(self.table["p_best"].iloc[self._best])

    @property
    def table(self) -> pd.DataFrame:
        """By action, with Monte Carlo errors. `margin` is the excess over the best action."""
        loss, error = average_and_error(self.losses, None)
        margin, margin_error = average_and_error(self.losses - self.losses[self._best], None)
        columns = {
            "expected_loss": loss,
            "mcse": error,
            "margin": margin,
            "margin_mcse": margin_error,
            "p_best": (self.losses == self.losses.min(axis=0)).mean(axis=1),
        }
        return pd.DataFrame(columns, pd.Index(self.actions, name="action"))

    @property
    def evpi(self) -> float:
        """The expected value of perfect information: what knowing every parameter would save."""
        return float(self._regret.mean())

    @property
    def evpi_mcse(self) -> float:
        return float(average_and_error(self._regret, None)[1])

    def evppi(self, parameter: ParameterLoss) -> float:
        """What knowing one parameter would save; or one expression or function of several.

        Each action's expected loss given the parameter is estimated by regressing the draws of
        its loss on it. The result is what acting on those estimates saves over the draws.
        """
        is_name = isinstance(parameter, str) and parameter in self.draws
        known = self.draws.evaluate(
            f"`{parameter}`" if is_name else parameter, "The known quantity"
        )
        margins = self.losses - self.losses[self._best]
        margins = margins[(margins < 0).any(axis=1)]  # of the rivals that are ever better
        expected = [np.zeros(len(known)), *(expected_margin(each, known) for each in margins)]
        margins = np.vstack([np.zeros(len(known)), margins])
        return max(0.0, -float(margins[np.argmin(expected, axis=0), np.arange(len(known))].mean()))

    @property
    def _best(self) -> int:
        return int(least(self.losses.mean(axis=1)[None], abs(self.losses).mean(axis=1)[None])[0])

    @property
    def _regret(self) -> Array:
        return self.losses[self._best] - self.losses.min(axis=0)

    def __repr__(self) -> str:
        diagnostics = self.draws.diagnostics
        return (
            f"Choose {self.action!r}: its expected loss is {self.expected_loss:.4g}, and it is "
            f"best with probability {self.p_best:.3f}.\nKnowing every parameter would save "
            f"{self.evpi:.4g} (Monte Carlo error {self.evpi_mcse:.2g}).\n"
            + self.table.to_string(float_format="{:.4g}".format)
            + ("" if diagnostics.is_vouched_for else f"\n{diagnostics}")
        )


class _Draws(dict[str, Array]):
    """Whole variables, and their entries under the names that the summary gives them."""

    def __init__(self, given: Any) -> None:
        if isinstance(given, Fit):
            whole, diagnostics = given.posterior, given.diagnostics
            entries = given.model.parameters(whole)
        else:
            whole = posterior_of(given)
            entries = flattened((str(name), each) for name, each in whole.items()).astype(float)
            diagnostics = diagnose(entries, sampler_of(given), diverging_in(given))
        diagnostics.require_ok("decide")
        self.diagnostics = diagnostics
        self.update({str(name): pooled(values) for name, values in whole.items()})
        self.update(zip(entries["parameter"].to_numpy(), pooled(entries).T, strict=True))
        self.count = whole.sizes["chain"] * whole.sizes["draw"]

    def evaluate(self, quantity: ParameterLoss, name: str) -> Array:
        function = quantity if callable(quantity) else as_expression(quantity, name)
        values = np.asarray(function(MappingProxyType(self)), float)
        if values.shape not in ((), (self.count,)):
            raise SpecError(
                f"{name} has the shape {values.shape}, not one value for each of {self.count:,} "
                "draws. Name one entry of a vector in backticks, as in `rate[A]`."
            )
        if bad := int((~np.isfinite(values)).sum()):
            raise SpecError(f"{name} is not finite under {bad:,} draws. Define it for all of them.")
        return np.broadcast_to(values, self.count)

    def __missing__(self, name: str) -> Array:
        raise SpecError(f"There is no parameter {name!r}. {suggestion(name, self)}")
