"""Class probabilities of a few rows under each draw, held in one of three ways."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayespp.errors import NoDrawsError
from bayespp.predictive.averages import batch_errors
from bayespp.predictive.block import Block
from bayespp.predictive.response import Response
from bayespp.support import Array

TINY = 1e-300


class ClassBlock(Block):
    probabilities: Array  # (rows, classes, draws)

    def __len__(self) -> int:
        return len(self.probabilities)

    @property
    def precision(self) -> np.dtype:
        return self.probabilities.dtype

    @cached_property
    def marginal(self) -> tuple[Array, Array]:
        """The probabilities (rows, classes), and each batch's share of their error."""
        weights = None if self.weights is None else self.weights[:, None]
        mean, shares = batch_errors(self.probabilities, weights)
        return mean / mean.sum(axis=1, keepdims=True), shares

    def least_risks(self, costs: Array) -> tuple[Array, Array]:
        """The rows where some draw gives `costs` (rows, options, classes) a negative mean, and
        each draw's least mean there (rows, draws). Only the negative ones need be exact."""
        least = (costs @ self.probabilities).min(axis=1)
        rows = np.flatnonzero(least.min(axis=1) < 0)
        return rows, least[rows]

    def log_likelihood(self, response: Response) -> Array:
        observed = self.probabilities[np.arange(len(self)), response.classes]
        return np.log(observed.astype(float) + TINY)

    def weighted(self, weights: Array) -> "ClassBlock":
        return DenseBlock(self.probabilities, weights)

    def take(self, rows: Array) -> "ClassBlock":
        return DenseBlock(
            self.probabilities[rows], None if self.weights is None else self.weights[rows]
        )

    def shifted(self, ratios: Array) -> "ClassBlock":
        """Multiply the class priors by `ratios` (classes,), and apply Bayes' rule."""
        probabilities, evidence = bayes_rule(self.probabilities, ratios[:, None])
        weights = evidence if self.weights is None else evidence * self.weights
        return DenseBlock(probabilities, weights / weights.sum(axis=1, keepdims=True))

    def tilted(self, ratios: Array) -> "ClassBlock":
        """The same for `ratios` (classes, draws) that were estimated with this row's help."""
        return DenseBlock(bayes_rule(self.probabilities, ratios)[0], self.weights)


@dataclass
class DenseBlock(ClassBlock):
    probabilities: Array
    weights: Array | None = None


@dataclass
class MarginalBlock(ClassBlock):
    """The marginal is known exactly. Draws cost far more, so are made only if they are read."""

    exact: Array  # (rows, classes)
    make_draws: Callable[[], ClassBlock] | None = None

    def __len__(self) -> int:
        return len(self.exact)

    @cached_property
    def draws(self) -> ClassBlock:
        if self.make_draws is None:
            raise NoDrawsError("This rule reads each draw's risks, but only their means are kept.")
        return self.make_draws()

    @cached_property
    def probabilities(self) -> Array:  # type: ignore[override]
        return self.draws.probabilities

    @cached_property
    def weights(self) -> Array | None:  # type: ignore[override]
        return self.draws.weights

    @cached_property
    def marginal(self) -> tuple[Array, Array]:
        return self.exact, np.zeros((*self.exact.shape, 1))

    def take(self, rows: Array) -> ClassBlock:
        return MarginalBlock(self.exact[rows], lambda: self.draws.take(rows))

    def shifted(self, ratios: Array) -> ClassBlock:
        return MarginalBlock(bayes_rule(self.exact, ratios)[0], lambda: self.draws.shifted(ratios))

    def tilted(self, ratios: Array) -> ClassBlock:
        exact = bayes_rule(self.exact[..., None], ratios)[0].mean(axis=2)
        return MarginalBlock(exact, lambda: self.draws.tilted(ratios))


class BinaryBlock(ClassBlock):
    """Two classes in one array, which halves the work of the commonest kind of decision.

    Only each row's rarer class is computed, so that subtracting it from one loses no digits.
    """

    weights = None

    def __init__(self, logits: Array) -> None:
        """`logits` (rows, draws) are for the second class. They are overwritten, for speed."""
        self.second_is_rare = np.einsum("rd->r", logits[:, :: max(logits.shape[1] // 32, 1)]) < 0
        signs = np.where(self.second_is_rare, -1, 1).astype(logits.dtype)
        rare = np.multiply(logits, signs[:, None], out=logits)
        with np.errstate(over="ignore"):
            np.exp(rare, out=rare)
        rare += 1
        self.rare = np.divide(1, rare, out=rare)

    def __len__(self) -> int:
        return len(self.rare)

    @cached_property
    def probabilities(self) -> Array:  # type: ignore[override]
        return self._by_class(self.rare, 1 - self.rare)

    @property
    def precision(self) -> np.dtype:
        return self.rare.dtype

    @cached_property
    def marginal(self) -> tuple[Array, Array]:
        mean, shares = batch_errors(self.rare, None)
        return self._by_class(mean, 1 - mean), self._by_class(shares, -shares)

    def least_risks(self, costs: Array) -> tuple[Array, Array]:
        of_rare, of_common = np.moveaxis(
            np.where(self.second_is_rare[:, None, None], costs[..., ::-1], costs), 2, 0
        )
        slope = of_rare - of_common
        extreme = np.where(
            slope > 0, self.rare.min(axis=1)[:, None], self.rare.max(axis=1)[:, None]
        )
        rows, options = np.nonzero(of_common + slope * extreme < 0)
        means = self.rare[rows]
        means *= slope[rows, options, None]
        means += of_common[rows, options, None]
        is_first = np.diff(rows, prepend=-1) > 0
        if is_first.all():
            return rows, means
        for at in np.flatnonzero(~is_first)[::-1]:
            np.minimum(means[at - 1], means[at], out=means[at - 1])
        return rows[is_first], means[is_first]

    def take(self, rows: Array) -> ClassBlock:
        part = BinaryBlock.__new__(BinaryBlock)
        part.rare, part.second_is_rare = self.rare[rows], self.second_is_rare[rows]
        return part

    def _by_class(self, of_rare: Array, of_common: Array) -> Array:
        both = np.stack([of_rare, of_common], axis=1)
        both[self.second_is_rare] = both[self.second_is_rare, ::-1]
        return both


def bayes_rule(probabilities: Array, ratios: Array) -> tuple[Array, Array]:
    """The probabilities (rows, classes, ...) at class priors times `ratios`, and the evidence."""
    joint = (probabilities.astype(float) + TINY) * ratios
    evidence = joint.sum(axis=1)
    return joint / evidence[:, None], evidence
