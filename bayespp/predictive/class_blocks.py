"""Class probabilities of a few rows under each draw, held in whichever way is cheapest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np

from bayespp.errors import NoDrawsError
from bayespp.predictive.averages import batch_errors
from bayespp.predictive.block import Block
from bayespp.predictive.response import Response
from bayespp.support import Array

TINY = 1e-300
MANY_OPTIONS = 12  # from here on, it pays to find the few that can be best


class Contested(NamedTuple):
    """The rows where some draw gives an option a negative mean cost."""

    rows: Array
    least: Array  # (rows, draws): each draw's least mean. Only the negative ones need be exact
    weights: Array | None


class ClassBlock(Block):
    probabilities: Array  # (rows, classes, draws)

    def __len__(self) -> int:
        return len(self.probabilities)

    @cached_property
    def marginal(self) -> tuple[Array, Array]:
        """The probabilities (rows, classes), and each batch's share of their error."""
        weights = None if self.weights is None else self.weights[:, None]
        mean, shares = batch_errors(self.probabilities, weights)
        return mean / mean.sum(axis=1, keepdims=True), shares

    def least_risks(self, costs: Array) -> Contested:
        """`costs` (rows, options, classes) are at most one in size."""
        costs = costs.astype(self.probabilities.dtype)
        if costs.shape[1] < MANY_OPTIONS:
            means = costs @ self.probabilities
            least = means.min(axis=1) if costs.shape[1] > 1 else means[:, 0]
        else:
            least = _least_of_many(costs, self.probabilities)
        rows = np.flatnonzero(least.min(axis=1) < 0)
        return Contested(rows, least[rows], None if self.weights is None else self.weights[rows])

    def mean_of(self, values: Array) -> Array:
        """Each draw's mean (rows, draws) of one value for each class."""
        return np.einsum("c,rcd->rd", values.astype(self.probabilities.dtype), self.probabilities)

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
        return ShiftedBlock(self, ratios)

    def tilted(self, ratios: Array) -> "ClassBlock":
        """The same for `ratios` (classes, draws) that were estimated with this row's help."""
        return DenseBlock(bayes_rule(self.probabilities, ratios)[0], self.weights)


@dataclass
class DenseBlock(ClassBlock):
    probabilities: Array
    weights: Array | None = None


@dataclass
class ShiftedBlock(ClassBlock):
    """A block at other class priors. Bayes' rule is linear, so deciding shifts few draws."""

    unshifted: ClassBlock
    ratios: Array

    def __len__(self) -> int:
        return len(self.unshifted)

    @cached_property
    def _draws(self) -> tuple[Array, Array]:
        probabilities, evidence = bayes_rule(self.unshifted.probabilities, self.ratios[:, None])
        return probabilities, _reweighted(self.unshifted.weights, evidence)

    @cached_property
    def probabilities(self) -> Array:  # type: ignore[override]
        return self._draws[0]

    @cached_property
    def weights(self) -> Array:  # type: ignore[override]
        return self._draws[1]

    @cached_property
    def marginal(self) -> tuple[Array, Array]:
        mean, shares = self.unshifted.marginal
        mean, evidence = bayes_rule(mean, self.ratios)
        shares = shares * self.ratios[:, None] / evidence[:, None, None]
        return mean, shares - mean[..., None] * shares.sum(axis=1, keepdims=True)

    def least_risks(self, costs: Array) -> Contested:
        rows, least, weights = self.unshifted.least_risks(costs * (self.ratios / self.ratios.max()))
        evidence = self._evidence(self.unshifted.take(rows))
        return Contested(rows, least / evidence, _reweighted(weights, evidence))

    def tilted(self, ratios: Array) -> ClassBlock:
        """Both changes at once, in the unshifted block's precision."""
        given, both = self.unshifted, ratios * self.ratios[:, None]
        joint = given.probabilities + np.finfo(given.probabilities.dtype).tiny
        joint *= (both / both.max(axis=0)).astype(joint.dtype)
        joint /= joint.sum(axis=1, keepdims=True)
        return DenseBlock(joint, _reweighted(given.weights, self._evidence(given)))

    def _evidence(self, block: ClassBlock) -> Array:
        evidence = block.mean_of(self.ratios / self.ratios.max())
        return evidence + np.finfo(evidence.dtype).tiny

    def take(self, rows: Array) -> ClassBlock:
        return ShiftedBlock(self.unshifted.take(rows), self.ratios)


@dataclass
class MarginalBlock(ClassBlock):
    """The marginal is known exactly. Draws cost far more, so are made only if they are read."""

    exact: Array  # (rows, classes)
    make_draws: Callable[[type], ClassBlock] | None = None  # in a given precision

    def __len__(self) -> int:
        return len(self.exact)

    @cached_property
    def _made(self) -> Callable[[type], ClassBlock]:
        if self.make_draws is None:
            raise NoDrawsError("This rule reads each draw's risks, but only their means are kept.")
        return cache(self.make_draws)

    @cached_property
    def probabilities(self) -> Array:  # type: ignore[override]
        return self._made(np.float64).probabilities

    @cached_property
    def weights(self) -> Array | None:  # type: ignore[override]
        return self._made(np.float64).weights

    @cached_property
    def marginal(self) -> tuple[Array, Array]:
        return self.exact, np.zeros((*self.exact.shape, 1))

    def least_risks(self, costs: Array) -> Contested:
        return self._made(np.float32).least_risks(costs)

    def take(self, rows: Array) -> ClassBlock:
        return self._changed(self.exact[rows], lambda draws: draws.take(rows))

    def shifted(self, ratios: Array) -> ClassBlock:
        return self._changed(bayes_rule(self.exact, ratios)[0], lambda draws: draws.shifted(ratios))

    def tilted(self, ratios: Array) -> ClassBlock:
        exact = bayes_rule(self.exact[..., None], ratios)[0].mean(axis=2)
        return self._changed(exact, lambda draws: draws.tilted(ratios))

    def _changed(self, exact: Array, change: Callable[[ClassBlock], ClassBlock]) -> ClassBlock:
        return MarginalBlock(exact, lambda precision: change(self._made(precision)))


class BinaryBlock(ClassBlock):
    """Two classes in one array, which halves the work of the commonest kind of decision.

    Only each row's rarer class is computed, so that subtracting it from one loses no digits.
    """

    weights = None

    def __init__(self, rare: Array, second_is_rare: Array) -> None:
        self.rare, self.second_is_rare = rare, second_is_rare

    @classmethod
    def of_logits(cls, logits: Array) -> Self:
        """`logits` (rows, draws) are for the second class. They are overwritten, for speed."""
        second_is_rare = _rough_mean(logits) < 0
        signs = np.where(second_is_rare, -1, 1).astype(logits.dtype)
        rare = np.multiply(logits, signs[:, None], out=logits)
        with np.errstate(over="ignore"):
            np.exp(rare, out=rare)
        rare += 1
        return cls(np.divide(1, rare, out=rare), second_is_rare)

    @classmethod
    def of_probabilities(cls, of_second: Array) -> Self:
        second_is_rare = _rough_mean(of_second) < 0.5
        rare = of_second - np.where(second_is_rare, 0.0, 1.0)[:, None]
        return cls(np.abs(rare, out=rare), second_is_rare)

    def __len__(self) -> int:
        return len(self.rare)

    @cached_property
    def probabilities(self) -> Array:  # type: ignore[override]
        return self._by_class(self.rare, 1 - self.rare)

    @cached_property
    def marginal(self) -> tuple[Array, Array]:
        mean, shares = batch_errors(self.rare, None)
        return self._by_class(mean, 1 - mean), self._by_class(shares, -shares)

    def least_risks(self, costs: Array) -> Contested:
        of_rare, of_common = self._by_rarity(costs)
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
            return Contested(rows, means, None)
        for at in np.flatnonzero(~is_first)[::-1]:
            np.minimum(means[at - 1], means[at], out=means[at - 1])
        return Contested(rows[is_first], means[is_first], None)

    def mean_of(self, values: Array) -> Array:
        of_rare, of_common = self._by_rarity(values)
        return self.rare * (of_rare - of_common) + of_common

    def take(self, rows: Array) -> ClassBlock:
        return BinaryBlock(self.rare[rows], self.second_is_rare[rows])

    def _by_rarity(self, values: Array) -> tuple[Array, Array]:
        """From values (rows, any, classes), those of each row's rare class and of its other."""
        both = np.where(self.second_is_rare[:, None, None], values[..., ::-1], values)
        both = both.astype(self.rare.dtype)
        return both[..., 0], both[..., 1]

    def _by_class(self, of_rare: Array, of_common: Array) -> Array:
        both = np.stack([of_rare, of_common], axis=1)
        both[self.second_is_rare] = both[self.second_is_rare, ::-1]
        return both


def bayes_rule(probabilities: Array, ratios: Array) -> tuple[Array, Array]:
    """The probabilities (rows, classes, ...) at class priors times `ratios`, and the evidence."""
    joint = (probabilities.astype(float) + TINY) * ratios
    evidence = joint.sum(axis=1)
    return joint / evidence[:, None], evidence


def softmax_in_place(logs: Array) -> tuple[Array, Array]:
    """Turns `logs` (rows, classes, draws) into probabilities.

    Returns each draw's highest log, and its sum of exponentials once that is subtracted.
    """
    peak = logs.max(axis=1)
    logs -= peak[:, None]
    np.exp(above_underflow(logs), out=logs)
    total = logs.sum(axis=1)
    logs *= (1 / total)[:, None]
    return peak, total


def above_underflow(logs: Array) -> Array:
    """Logs of at most zero, raised in place to where their exponentials stay quick to compute."""
    return logs.clip(-80 if logs.dtype == np.float32 else -700, 0, out=logs)


def _rough_mean(values: Array) -> Array:
    some = values[:, :: max(values.shape[1] // 32, 1)]
    return np.einsum("rd->r", some) / some.shape[1]


def _reweighted(weights: Array | None, factors: Array) -> Array:
    factors = factors if weights is None else factors * weights
    return factors / factors.sum(axis=1, keepdims=True)


def _least_of_many(costs: Array, probabilities: Array) -> Array:
    """Skips the options whose mean is positive even at each class's least favourable draw."""
    low, high = probabilities.min(axis=2)[:, None], probabilities.max(axis=2)[:, None]
    may_win = (costs * np.where(costs > 0, low, high)).sum(axis=2) < 0
    least = np.zeros_like(probabilities[:, 0])
    for row in np.flatnonzero(may_win.any(axis=1)):
        own = costs[row, may_win[row]]
        used = own.any(axis=0)
        least[row] = (own[:, used] @ probabilities[row, used]).min(axis=0)
    return least
