"""scikit-learn estimators whose prediction is the action of least expected loss."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from bayespp.decision.losses import Loss, Squared, ZeroOne
from bayespp.decision.rules import Rule
from bayespp.errors import DataError, SpecError
from bayespp.fitting.api import fit
from bayespp.models.custom_family import CustomFamily
from bayespp.models.priors import Prior
from bayespp.policy import Policy
from bayespp.predictive import Response
from bayespp.support import Array
from bayespp.tables import Label, Table


class _Decisions:
    loss: Loss | None
    rule: Rule | None
    formula: str
    family: str | CustomFamily | None
    priors: Mapping[str, Prior | float] | None
    monotone: Mapping[str, str] | None
    draws: int
    chains: int
    random_state: Any

    def decide(self, X: Any) -> pd.DataFrame:
        """The whole decision table, of which `predict` gives the actions."""
        rows = self._rows(X)
        return self.policy_.decide(rows)

    def predict(self, X: Any) -> Array:
        """Each row's action. A row that gets none is an error here; `decide` keeps it."""
        decisions = self.decide(X)
        if (undecided := decisions["action"].isna()).any():
            why = decisions["notes"][undecided].iloc[0]
            raise DataError(
                f"{undecided.sum():,} rows cannot be decided ({why}). "
                "Fill in or remove them, or call decide(), which keeps them with a note."
            )
        return decisions["action"].to_numpy(copy=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Minus the mean loss of the actions; or, if no loss was given, accuracy or R squared."""
        if self.loss is None:
            return super().score(X, y, sample_weight)  # type: ignore[misc]
        target = self.fit_.model.target
        seen = target.read(Table.of({target.name: self._target(y, None)}))
        losses = self.policy_.strategy.losses(
            Table.of(self._rows(X)), self.predict(X), Response(seen, np.ones(len(seen)))
        )
        return -float(np.average(losses, weights=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = True
        return tags

    def _fit(
        self, X: Any, y: Any, family: str | CustomFamily | None, loss: Loss, **options: Any
    ) -> Self:
        """The target is called "y", with underscores added until no column has that name."""
        rows, target = self._rows(X, reset=True), "y"
        check_consistent_length(rows, y)
        if len(rows) < 2:
            raise DataError("There is only 1 sample to learn from. Add more rows.")
        if not isinstance(self.formula, str) or "~" in self.formula:
            raise SpecError("formula is a right-hand side, such as 's(age) + income', or 'auto'.")
        while Table.of(rows).has(target):
            target += "_"
        self.fit_ = fit(
            target if self.formula == "auto" else f"{target} ~ {self.formula}",
            rows.assign(**{target: y}),
            family=family,
            priors=self.priors,
            monotone=self.monotone,
            draws=self.draws,
            chains=self.chains,
            seed=int(check_random_state(self.random_state).randint(2**31)),
        )
        self.policy_ = Policy(self.fit_, self.loss or loss, self.rule, **options)
        return self

    def _rows(self, X: Any, reset: bool = False) -> pd.DataFrame:
        """A table keeps its types, text included. An array's columns are called x0, x1, ..."""
        if not reset:
            check_is_fitted(self, "policy_")
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            rows = Table.of(X).frame
        else:
            rows = pd.DataFrame(validate_data(self, X, reset=reset, ensure_all_finite="allow-nan"))
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(rows.shape[1])])
        return rows.set_axis(list(names), axis="columns")

    def _target(self, y: Any, dtype: Any) -> Array:
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        y = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
        return column_or_1d(y, warn=True)


class DecisionClassifier(_Decisions, ClassifierMixin, BaseEstimator):
    """A Bayesian classifier that predicts the best action: by default, the most probable class.

    Parameters
    ----------
    loss
        Such as a `CostMatrix`, whose actions need not be classes. The default is `ZeroOne()`.
    rule, class_priors
        As for `Policy`.
    formula
        A formula's right-hand side, or "auto" for the automatic model. The default is linear in
        every column. The columns of an array are called x0, x1, ...
    family, priors, monotone, draws, chains
        As for `bayespp.fit`.

    Attributes
    ----------
    fit_, policy_
        The `Fit` and the `Policy`.
    """

    def __init__(
        self,
        loss: Loss | None = None,
        rule: Rule | None = None,
        *,
        class_priors: Mapping[Label, float] | str | None = None,
        formula: str = ".",
        family: str | CustomFamily | None = None,
        priors: Mapping[str, Prior | float] | None = None,
        monotone: Mapping[str, str] | None = None,
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
    ) -> None:
        self.loss, self.rule, self.class_priors = loss, rule, class_priors
        self.formula, self.family, self.priors, self.monotone = formula, family, priors, monotone
        self.draws, self.chains, self.random_state = draws, chains, random_state

    def fit(self, X: Any, y: Any) -> Self:
        y = self._target(y, None)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        family = self.family or ("logistic" if len(self.classes_) == 2 else "softmax")
        return self._fit(X, y, family, ZeroOne(), class_priors=self.class_priors)

    def predict_proba(self, X: Any) -> Array:
        """Rows by `classes_`, at the class priors that the decisions are made at."""
        probabilities = self.decide(X).filter(regex=r"^p\[").to_numpy()
        target = self.fit_.model.target
        return probabilities[:, target.read(Table.of({target.name: self.classes_})).astype(int)]


class DecisionRegressor(_Decisions, RegressorMixin, BaseEstimator):
    """A Bayesian regression that predicts the best action: by default, the predictive mean.

    Parameters and attributes are as for `DecisionClassifier`. The default loss is `Squared()`.
    """

    def __init__(
        self,
        loss: Loss | None = None,
        rule: Rule | None = None,
        *,
        formula: str = ".",
        family: str | CustomFamily | None = None,
        priors: Mapping[str, Prior | float] | None = None,
        monotone: Mapping[str, str] | None = None,
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
    ) -> None:
        self.loss, self.rule = loss, rule
        self.formula, self.family, self.priors, self.monotone = formula, family, priors, monotone
        self.draws, self.chains, self.random_state = draws, chains, random_state

    def fit(self, X: Any, y: Any) -> Self:
        y = self._target(y, np.float64)
        # Left to itself, `fit` would take a target with only two values for classes.
        choose = self.formula == "auto" and len(np.unique(y)) > 2
        return self._fit(X, y, self.family or (None if choose else "normal"), Squared())
