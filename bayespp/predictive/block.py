"""The unit of work: a few rows' distributions under every draw."""

from abc import ABC, abstractmethod

import numpy as np

from bayespp.predictive.averages import normalised
from bayespp.predictive.response import Response
from bayespp.support import Array


class Block(ABC):
    """`weights` (rows, draws) sum to one over the draws; None means that they are equal."""

    weights: Array | None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def log_likelihood(self, response: Response) -> Array:
        """log p(response | row, draw), as (rows, draws)."""

    @abstractmethod
    def weighted(self, weights: Array) -> "Block": ...

    @abstractmethod
    def take(self, rows: Array) -> "Block":
        """The block of the rows at these positions, which are in order."""

    def log_joint(self, response: Response) -> Array:
        """The whole row's log likelihood: a generative model's weights are p(columns | draw)."""
        return self.log_likelihood(response) + self._log_weights()

    def reweighted(self, log_factors: Array) -> "Block":
        return self.weighted(normalised(log_factors + self._log_weights()))

    def _log_weights(self) -> Array | float:
        weights = self.weights
        return 0.0 if weights is None else np.log(weights * weights.shape[1] + 1e-300)
