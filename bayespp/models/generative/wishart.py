"""The normal-Wishart distribution, over plain arrays.

The columns fall into independent cliques of equal width, and the classes into pools that share a
covariance. The data enter through `moments` (..., classes, cliques, 1 + width, 1 + width): the sums
of outer products of [1, row]. Leading axes, such as chains, broadcast.
"""

from collections.abc import Iterator
from functools import cache
from math import prod
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import gammaln

from bayespp.support import LARGEST_SINGLE_SUM, Array, tiled_product


class NormalWishart(NamedTuple):
    """precision ~ Wishart(df, inverse of scatter); mean ~ Normal(centre, covariance / cases)."""

    centre: Array  # (..., classes, cliques, width)
    cases: Array  # (..., classes, cliques)
    scatter: Array  # (..., pools, cliques, width, width)
    df: Array  # (..., pools, cliques)

    @classmethod
    def given(cls, moments: Array, pooled: bool, mean_cases: float, spread_cases: float) -> Self:
        """The posterior, from a prior with mean zero and the identity as expected covariance."""
        counts, sums, width = moments[..., 0, 0], moments[..., 0, 1:], moments.shape[-1] - 1
        cases = counts + mean_cases
        centre = sums / cases[..., None]
        scatter = moments[..., 1:, 1:] - outer(sums, centre)
        if pooled:
            scatter, counts = scatter.sum(-4, keepdims=True), counts.sum(-2, keepdims=True)
        df = width + 1 + spread_cases + counts
        return cls(centre, cases, scatter + spread_cases * np.eye(width), df)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> tuple[Array, Array]:
        """Means, and lower Cholesky factors of precisions, by Bartlett's decomposition."""
        at = np.arange(self.centre.shape[-1])
        bartlett = np.tril(rng.standard_normal(shape + self.scatter.shape), -1)
        squares = rng.chisquare(self.df[..., None] - at, bartlett.shape[:-1])
        bartlett[..., at, at] = np.sqrt(squares)
        root = np.linalg.cholesky(np.linalg.inv(self.scatter)) @ bartlett
        noise = rng.standard_normal(shape + self.centre.shape) / np.sqrt(self.cases)[..., None]
        return self.centre + np.vecmat(noise, np.linalg.inv(root)), root

    def log_predictive(self, rows: Array, seen: Array) -> Array:
        """Student's log density (rows, classes) of the `seen` entries of (rows, cliques, width).

        `seen` is one mask for all the rows, or one each.
        """
        rows, seen = rows[:, None], seen[:, None]
        scatter, count = confined(self.scatter, seen), seen.sum(axis=-1)
        residual = np.where(seen, rows - self.centre, 0)
        distance = np.vecdot(residual, np.matvec(np.linalg.inv(scatter), residual))
        df, inflation = self.df - rows.shape[-1] + 1, 1 + 1 / self.cases
        constant = gammaln((df + count) / 2) - gammaln(df / 2)
        volume = count * np.log(np.pi * inflation) + np.linalg.slogdet(scatter).logabsdet
        return (constant - (volume + (df + count) * np.log1p(distance / inflation)) / 2).sum(-1)


def outer(left: Array, right: Array) -> Array:
    return left[..., :, None] * right[..., None, :]


def confined(matrices: Array, kept: Array) -> Array:
    """The identity, but for the `kept` rows and columns: a submatrix that keeps its shape."""
    return np.where(outer(kept, kept), matrices, np.eye(kept.shape[-1]))


def with_ones(rows: Array) -> Array:
    """[1, row] for each clique of each row, with zero for what is missing."""
    present = ~np.isnan(rows).all(axis=-1, keepdims=True)
    return np.concatenate([present, np.nan_to_num(rows)], axis=-1)


def moments_of(rows: Array, counts: Array) -> Array:
    """(cliques, 1 + width, 1 + width). A clique that is wholly missing drops out."""
    extended = with_ones(rows).swapaxes(0, 1)
    return (extended.mT * counts) @ extended


def is_partial(rows: Array) -> Array:
    """The rows in which a clique is missing only in part."""
    gaps = np.isnan(rows)
    return (gaps.any(axis=-1) & ~gaps.all(axis=-1)).any(axis=-1)


def patterns(rows: Array, among: Array) -> Iterator[tuple[Array, Array]]:
    """Each set of missing entries (cliques, width) `among` the rows, and the rows that have it."""
    positions = np.flatnonzero(among)
    gaps = np.isnan(rows[positions])
    codes = pd.factorize(np.array([each.tobytes() for each in gaps], dtype=object))[0]
    order = np.argsort(codes, kind="stable")
    for members in np.split(order, np.bincount(codes).cumsum())[:-1]:
        yield gaps[members[0]], positions[members]


class NormalDraws:
    """Normal log densities under many draws, as matrix products with the rows' monomials."""

    def __init__(self, mean: Array, root: Array) -> None:
        precision = root @ root.mT
        shift = np.matvec(precision, mean)
        constant = np.log(np.linalg.diagonal(root) / np.sqrt(2 * np.pi)) - mean * shift / 2
        self.pairs = first, second = np.triu_indices(mean.shape[-1])
        linear = np.concatenate([constant.sum(axis=-1, keepdims=True), shift], axis=-1)
        quadratic = precision[..., first, second] * np.where(first == second, -0.5, -1)
        # All are (cliques, ..., classes or pools, draws).
        self.linear, self.quadratic, self.precision = (
            np.ascontiguousarray(np.moveaxis(each, (1, 0), (-2, -1)))
            for each in (linear, quadratic, precision)
        )
        both = [each.reshape(-1, *each.shape[-2:]) for each in (self.linear, self.quadratic)]
        self.largest = np.concatenate([abs(each).max(axis=(1, 2)) for each in both])
        self._weights = cache(lambda precision: [np.asarray(each, precision) for each in both])

    def __call__(self, rows: Array, precision: type) -> Array:
        """(rows, classes, draws), with missing entries integrated out."""
        extended = with_ones(rows)
        filled = extended[..., 1:]
        products = filled[..., self.pairs[0]] * filled[..., self.pairs[1]]
        monomials = [each.reshape(len(rows), prod(each.shape[1:])) for each in (extended, products)]
        is_large = np.vecdot(abs(np.hstack(monomials)), self.largest) > LARGEST_SINGLE_SUM
        is_large &= precision is np.float32
        if is_large.all():
            logs = np.empty((len(rows), *self.linear.shape[-2:]), precision)
        else:
            logs, quadratic = (
                tiled_product(np.where(is_large[:, None], 0, own), weights)
                for own, weights in zip(monomials, self._weights(precision), strict=True)
            )
            logs += quadratic
        for [gaps], members in patterns(rows, is_partial(rows) & ~is_large):
            logs[members] += self._integral(filled[members, 0], np.flatnonzero(gaps))
        if is_large.any():
            exact = self(rows[is_large], np.float64)
            exact -= exact.max(axis=(1, 2), keepdims=True)
            logs[is_large] = exact.clip(-1e30, 0, out=exact)
        return logs

    def _integral(self, filled: Array, gaps: Array) -> Array:
        """The log of the density integrated over the gaps, less its log with them at zero."""
        precision = self.precision[0, gaps]
        slopes = self.linear[0, 1 + gaps] - np.tensordot(filled, precision, (1, 1))
        curvature, total = precision[:, gaps], np.zeros(())
        for _ in gaps:  # Gaussian elimination, a column at a time
            slope, pivot = slopes[:, 0], curvature[0, 0]
            total = total + (slope**2 / pivot - np.log(pivot / (2 * np.pi))) / 2
            ratios = curvature[1:, 0] / pivot
            slopes = slopes[:, 1:] - ratios * slope[:, None]
            curvature = curvature[1:, 1:] - ratios[:, None] * curvature[0, 1:]
        return total
