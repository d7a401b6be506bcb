"""Any loss a user can write down."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayespp.decision.expression import Columns, Expression
from bayespp.decision.losses.base import ClassLoss, NumericLoss, per_node, require_choice, stacked
from bayespp.errors import SpecError, listing
from bayespp.predictive import Mixture, Tails
from bayespp.support.arrays import Array
from bayespp.support.checks import number
from bayespp.tables import Label

FAR = 1e6  # how many predictive spreads away a loss's growth is measured


@dataclass(frozen=True, repr=False)
class CustomLoss(NumericLoss, ClassLoss):
    """A vectorised function `(action, outcome)`, or an expression in those two and columns.

    The best action is sought among `actions`, within `bounds`, or else on the whole line.
    For a class target the actions default to the classes. Only an expression can be saved.
    """

    loss: str | Callable[[Any, Any], Any]
    actions: Sequence[Label] | None = None
    bounds: tuple[float, float] | None = None

    grows_as_a_power = False

    def __post_init__(self) -> None:
        if not (callable(self.loss) or isinstance(self.loss, str)):
            raise SpecError("A custom loss is a function (action, outcome) or an expression.")
        if self._expression and "action" not in self._expression.columns:
            raise SpecError(f"The loss {self.loss!r} must depend on `action`.")
        if self.actions is not None and self.bounds is not None:
            raise SpecError("Give a custom loss either actions or bounds, not both.")
        if self.actions is not None:
            actions = np.array(self.actions, dtype=object, ndmin=1).ravel()
            object.__setattr__(self, "actions", tuple(np.array(a).item() for a in actions))
            require_choice(self.actions)
        if self.bounds is not None:
            if not isinstance(self.bounds, Sequence | np.ndarray) or len(self.bounds) != 2:
                raise SpecError(f"bounds must be (lowest, highest), not {self.bounds!r}.")
            low = number(self.bounds[0], "The lower bound")
            object.__setattr__(
                self, "bounds", (low, number(self.bounds[1], "The upper bound", low))
            )

    @cached_property
    def _expression(self) -> Expression | None:
        return Expression(self.loss) if isinstance(self.loss, str) else None

    @property
    def columns(self) -> tuple[str, ...]:
        names = self._expression.columns if self._expression else []
        return tuple(name for name in names if name not in ("action", "outcome"))

    def check_savable(self) -> None:
        if callable(self.loss):
            raise SpecError(
                "A custom loss given as a Python function cannot be saved, because saved files "
                "hold no code. Write it as an expression, such as 'abs(action - outcome) ** 1.5'."
            )

    def __call__(self, action: Array, outcome: Array, columns: Columns) -> Array:
        action, outcome = np.broadcast_arrays(action, outcome)
        if callable(self.loss):
            values = np.asarray(self.loss(action, outcome), dtype=float)
            if values.shape != action.shape:
                raise SpecError("A custom loss must return one loss for each action and outcome.")
            return values
        assert self._expression
        return self._expression({**columns, "action": action, "outcome": outcome})

    def action_labels(self, classes: Sequence[Label]) -> tuple[Label, ...]:
        labels = tuple(self.actions or classes)
        words = [label for label in (*labels, *classes) if isinstance(label, str)]
        if self.bounds or (self._expression and words):
            raise SpecError(
                f"This custom loss is for numbers, but the classes are {listing(classes)}. "
                "Use a CostMatrix."
            )
        return labels

    def matrix(self, classes: Sequence[Label], columns: Columns) -> Array:
        def typed(label: Label) -> Array:
            if isinstance(label, str):
                return np.array([label])
            return np.array([label]) + (0.0 if self._expression else 0)  # booleans become numbers

        actions = self.action_labels(classes)
        return stacked([[self(typed(a), typed(c), columns) for c in classes] for a in actions])

    @property
    def action_bounds(self) -> tuple[float, float] | None:
        return self.bounds

    def numeric_actions(self) -> Array:
        return np.array([number(a, "An action for a numeric target") for a in self.actions or ()])

    def has_finite_expectation(self, tails: Tails, mixture: Mixture, columns: Columns) -> bool:
        """Measure the power at which the loss grows, far out in each heavy tail."""
        centre = mixture.quantile(0.5)[:, None]
        spread = mixture.quantile(0.9)[:, None] - centre + abs(centre)
        actions = self.numeric_actions() if self.actions else self.bounds or [centre]
        heavy = [side for side, light in zip((-1, 1), tails.exponential, strict=True) if not light]
        for side in heavy:
            outcomes = centre + side * spread * np.array([FAR, FAR**2])
            for action in actions:
                near, far = abs(self(np.asarray(action), outcomes, per_node(columns))).T
                # Rounding to a tenth sees past lower-order terms.
                growth = np.round(np.log(far / near) / np.log(FAR), 1)
                if (np.isinf(far) | ((near > 0) & (growth >= tails.power))).any():
                    return False
        return True
