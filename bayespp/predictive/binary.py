"""Two classes in one array, which halves the work of the commonest kind of decision."""

from functools import cached_property

import numpy as np

from bayespp.predictive.averages import batch_errors
from bayespp.predictive.classes import ClassBlock
from bayespp.support.arrays import Array


class BinaryBlock(ClassBlock):
    """Only each row's rarer class is computed, so that subtracting it from one loses no digits."""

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
    def probabilities(self) -> Array:
        return self._by_class(self.rare, 1 - self.rare)

    @property
    def precision(self) -> np.dtype:
        return self.rare.dtype

    def marginal(self) -> tuple[Array, Array]:
        mean, shares = batch_errors(self.rare, None)
        return self._by_class(mean, 1 - mean), self._by_class(shares, -shares)

    def regrets(self, costs: Array) -> tuple[Array, Array]:
        of_rare, of_common = np.moveaxis(
            np.where(self.second_is_rare[:, None, None], costs[..., ::-1], costs), 2, 0
        )
        slope = of_rare - of_common
        extreme = np.where(
            slope > 0, self.rare.min(axis=1)[:, None], self.rare.max(axis=1)[:, None]
        )
        rows = np.flatnonzero((of_common + slope * extreme < 0).any(axis=1))
        averages = slope[rows, :, None] * self.rare[rows, None]
        averages += of_common[rows, :, None]
        return rows, averages

    def _by_class(self, of_rare: Array, of_common: Array) -> Array:
        both = np.stack([of_rare, of_common], axis=1)
        both[self.second_is_rare] = both[self.second_is_rare, ::-1]
        return both
