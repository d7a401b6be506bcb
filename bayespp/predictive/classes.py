"""The predictive distribution of a class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayespp.errors import DataError
from bayespp.predictive.averages import batch_errors
from bayespp.predictive.base import GivenDraws, Predictive, other_labels
from bayespp.support.arrays import Array
from bayespp.tables import Label

TINY = 1e-300


@dataclass(frozen=True)
class ClassBlock:
    """Class probabilities of a few rows under each draw."""

    probabilities: Array  # (rows, classes, draws)
    weights: Array | None = None  # (rows, draws), summing to one over the draws
    exact: Array | None = None  # (rows, classes): the marginal, where it has a closed form

    def __len__(self) -> int:
        return len(self.probabilities)

    @property
    def precision(self) -> np.dtype:
        return self.probabilities.dtype

    def marginal(self) -> tuple[Array, Array]:
        """The probabilities (rows, classes), and each batch's share of their error."""
        if self.exact is not None:
            return self.exact, np.zeros((*self.exact.shape, 1))
        weights = None if self.weights is None else self.weights[:, None]
        mean, shares = batch_errors(self.probabilities, weights)
        return mean / mean.sum(axis=1, keepdims=True), shares

    def regrets(self, costs: Array) -> tuple[Array, Array]:
        """The rows where some draw's average of `costs` (rows, options, classes) is negative.

        With them come those rows' averages under each draw, (rows, options, draws).
        """
        averages = costs @ self.probabilities
        rows = np.flatnonzero(averages.min(axis=(1, 2)) < 0)
        return rows, averages[rows]

    def log_likelihood(self, observed: Array) -> Array:
        """log p(observed class | draw), for class positions (rows,)."""
        return np.log(self.probabilities[np.arange(len(self)), observed].astype(float) + TINY)

    def weighted(self, weights: Array) -> "ClassBlock":
        return ClassBlock(self.probabilities, weights)

    def shifted(self, ratios: Array) -> "ClassBlock":
        """Multiply the class priors by `ratios` (classes,), and apply Bayes' rule."""
        probabilities, evidence = _reweighed(self.probabilities, ratios[:, None])
        weights = evidence if self.weights is None else evidence * self.weights
        exact = None if self.exact is None else _reweighed(self.exact, ratios)[0]
        return ClassBlock(probabilities, weights / weights.sum(axis=1, keepdims=True), exact)

    def tilted(self, ratios: Array) -> "ClassBlock":
        """The same with `ratios` (classes, draws) that already take this row into account."""
        exact = (
            None
            if self.exact is None
            else _reweighed(self.exact[..., None], ratios)[0].mean(axis=2)
        )
        return ClassBlock(_reweighed(self.probabilities, ratios)[0], self.weights, exact)


def _reweighed(probabilities: Array, ratios: Array) -> tuple[Array, Array]:
    joint = (probabilities.astype(float) + TINY) * ratios
    evidence = joint.sum(axis=1)
    return joint / evidence[:, None], evidence


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassPredictive(Predictive[ClassBlock]):
    """p(class | row, data): the mean over draws of p(class | row, draw)."""

    classes: tuple[Label, ...]

    def probabilities(self) -> pd.DataFrame:
        """Rows by classes."""
        [values] = self.collect(lambda block, _: block.marginal()[:1])
        return pd.DataFrame(values, self.index, list(self.classes))

    def to_xarray(self) -> xr.DataArray:
        """Each draw's probabilities (chain, draw, row, class), all in memory.

        Where draws have unequal weights, these are the coordinate `weight`.
        """
        values, *weights = self.collect(
            lambda block, _: [a for a in (block.probabilities, block.weights) if a is not None]
        )
        labelled = self._as_xarray(values.astype(float), **{"class": list(self.classes)})
        return labelled.assign_coords(weight=self._as_xarray(*weights)) if weights else labelled

    @classmethod
    def from_draws(
        cls,
        probabilities: Any,
        classes: Sequence[Label] | None = None,
        rows: Any = None,
        log_weights: Any = None,
    ) -> Self:
        """Wrap anyone's draws of class probabilities.

        `probabilities` is (draws, rows, classes), or a DataArray with `chain` and `draw`.
        Without the last axis it is the probability of the second of two classes. `rows` is an
        index, or a table whose columns per-row costs may use.
        """
        if isinstance(probabilities, xr.DataArray) and "class" in probabilities.dims:
            probabilities = probabilities.transpose(..., "class")
        labels = other_labels(probabilities)[1:]
        if labels and classes is not None and set(classes) == set(labels[0]):
            probabilities = probabilities.sel({labels[0].name: list(classes)})
        elif labels and classes is None:
            classes = labels[0].tolist()
        given = GivenDraws.of(probabilities, rows, log_weights)
        values = given.values
        if values.ndim == 2:
            values = np.stack([1 - values, values], axis=1)
        if values.ndim != 3 or (values < 0).any() or (abs(values.sum(axis=1) - 1) > 1e-4).any():
            raise DataError(
                "Class probabilities must be (draws, rows, classes), not negative, "
                "and sum to one over the classes."
            )
        names = tuple(pd.Index(range(values.shape[1]) if classes is None else classes).tolist())
        if len(set(names)) != values.shape[1] or len(names) != values.shape[1]:
            raise DataError(f"The draws have {values.shape[1]} classes; give each one label.")
        given = GivenDraws(values, given.log_weights, given.arguments)
        return cls(
            blocks=lambda span: (ClassBlock(*piece) for piece in given.pieces(span)),
            classes=names,
            **given.arguments,
        )
