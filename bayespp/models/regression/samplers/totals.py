"""Scales that the rows tell apart poorly move as their total variance and their ratios.

With one row in each group, or more weights than rows, the data fix only sigma**2 + sd**2. In the
log scales that is a thin ridge with a right angle in it, and a sampler that settles in one arm
never sees the other. In the total and the log ratio it is straight. The map between them is a
shear, so its Jacobian is constant.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from bayespp.support import Array

CONFOUNDED = 0.5  # the correlation in two log deviations' information
PRIOR_PRECISION = 0.8  # of a log deviation, roughly
LEAST_RATE = 0.25  # a noise that moves the spread less than this takes no part


@dataclass(frozen=True)
class Totals:
    """From x to the hyperparameters' moves. A set's leader holds its total; the others, ratios."""

    sd: Array  # (hypers, 1): of each total or ratio
    rates: Array  # (hypers, 1): how fast each hyperparameter moves a log deviation
    leaders: Array  # of each one's set. Most are alone
    shares: Array  # (hypers, hypers): in the total variance of each one's set

    @classmethod
    def of(cls, hyper_sd: Array, rates: Array, information: Array) -> Self:
        """`information` is half of Fisher's, in the log deviations."""
        takes_part, own = abs(rates) > LEAST_RATE, information.diagonal()
        is_tied = information**2 > CONFOUNDED**2 * np.outer(own, own)
        sets = connected_components(is_tied & np.outer(takes_part, takes_part), directed=False)[1]
        same, at = np.equal.outer(sets, sets), np.arange(len(sets))
        weights = same * (information * same).sum(axis=0)
        leaders = weights.argmax(axis=1) if len(at) else at
        sizes, axes = np.linalg.eigh(2 * information * same)
        roots = axes / np.sqrt(sizes.clip(0) + PRIOR_PRECISION)
        of_ratios = np.square(roots - roots[leaders]).sum(axis=1)
        of_totals = 1 / (2 * weights.sum(axis=1) + PRIOR_PRECISION)
        is_alone = np.bincount(sets)[sets] == 1
        sd = np.where(is_alone, hyper_sd, np.where(leaders == at, of_totals, of_ratios) ** 0.5)
        shares = weights / weights.sum(axis=1, keepdims=True)
        return cls(sd[:, None], np.where(is_alone, 1, rates)[:, None], leaders, shares)

    def moves(self, x: Array) -> Array:
        ratios = self._ratios(x)
        totals = (self.sd * x)[self.leaders] - np.log(self.shares @ np.exp(2 * ratios)) / 2
        return (totals + ratios) / self.rates

    def x(self, moves: Array) -> Array:
        logs = moves * self.rates
        totals = np.log(self.shares @ np.exp(2 * logs)) / 2
        return np.where(self._leads, totals, logs - logs[self.leaders]) / self.sd

    def back(self, x: Array, by_moves: Array) -> Array:
        """The gradient by x."""
        by_logs, variances = by_moves / self.rates, np.exp(2 * self._ratios(x))
        by_totals = (self.shares > 0) @ by_logs
        parts = self.shares.diagonal()[:, None] * variances / (self.shares @ variances)
        return self.sd * np.where(self._leads, by_totals, by_logs - parts * by_totals)

    @property
    def _leads(self) -> Array:
        return (self.leaders == np.arange(len(self.leaders)))[:, None]

    def _ratios(self, x: Array) -> Array:
        return np.where(self._leads, 0, self.sd * x)
