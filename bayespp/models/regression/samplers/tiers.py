"""The normal approximation as a chain of tiers, each given those before it and not those after.

A tier is a pool of dense weights, the weights with no learned scale, or a large group term. It has
axes along which its prior's precision and the rest of its precision are both diagonal. That rest
is what the rows say once the later tiers are integrated out, so its variance is a sum of parts: one
from the noise, and one from each later tier that could explain the same rows. An intercept is the
plainest case, with variance sigma**2 / rows + sd**2 / groups.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, eigh, solve_triangular

from bayespp.models.regression.samplers.laplace import NormalApproximation
from bayespp.support import Array


@dataclass(frozen=True)
class Tier:
    """Its values are `root` times its axes' values, whose mean follows the earlier tiers."""

    span: slice
    root: Array  # a matrix, or a column for a diagonal one
    follows: list[tuple[slice, Array | sparse.csr_array]]
    prior_share: Array  # of the precision along each axis
    later_shares: Array  # (axes, sources): the later tiers' priors' shares, by their scales
    mixing: Array | None = None  # a root of the correlations between the axes

    def values(self, along: Array) -> Array:
        return self.root @ along if self.root.shape[1] > 1 else self.root * along

    def whitened(self, values: Array) -> Array:
        """Along the axes, what is left of its values once it has followed the earlier ones."""
        own = values[self.span]
        along = np.linalg.solve(self.root, own) if self.root.shape[1] > 1 else own / self.root
        return along - sum(follow @ values[earlier] for earlier, follow in self.follows)

    def along(self, gradient: Array) -> Array:
        return self.root.T @ gradient if self.root.shape[1] > 1 else self.root * gradient


def dense_tiers(
    gaussian: NormalApproximation, order: Array, kinds: Array, priors: Array
) -> Iterator[Tier]:
    """`priors` (values, sources) and `kinds` are in `order`. A run of one kind is a tier."""
    dense = len(gaussian.covariance)
    at = order[:dense]
    lower = cholesky(gaussian.covariance[np.ix_(at, at)], lower=True)
    inverse = solve_triangular(lower, np.eye(dense), lower=True)
    for start, stop in pairwise(np.flatnonzero(np.diff(kinds[:dense], prepend=-1, append=-1))):
        own, root = slice(start, stop), lower[start:stop, start:stop]
        shares, rotation = eigh((root.T * priors[own].sum(axis=1)) @ root, driver="evd")
        moves = lower[start:, own] @ rotation
        later = np.vstack([moves[stop - start :], gaussian.slopes[:, at[start:]] @ moves])
        follows = [(slice(0, start), -rotation.T @ inverse[own, :start])] if start else []
        yield Tier(own, root @ rotation, follows, shares.clip(0, 1), later.T**2 @ priors[stop:])


def grouped_tiers(gaussian: NormalApproximation, order: Array, priors: Array) -> Iterator[Tier]:
    dense, among = len(gaussian.covariance), gaussian.among
    if among is None:
        return
    slopes, priors = gaussian.slopes[:, order[:dense]], priors[dense:]
    later = among.responses.power(2).T @ priors
    for number, (own, follow) in enumerate(zip(among.tiers, among.follows, strict=True)):
        roots = among.precisions[own, None] ** 0.5
        follows = [(slice(0, dense), roots * (slopes[own] - follow @ slopes[: own.start]))]
        if follow.nnz:
            follows.append(
                (slice(dense, dense + own.start), sparse.diags_array(roots[:, 0]) @ follow)
            )
        yield Tier(
            slice(dense + own.start, dense + own.stop),
            1 / roots,
            follows,
            np.minimum(priors[own].sum(axis=1) / among.precisions[own], 1),
            later[own] / roots**2,
            among.mixing(number),
        )
