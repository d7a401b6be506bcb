"""The precision of many group effects, factored a tier at a time: (I - F)' D (I - F).

A tier is one group term, whose effects share no row. The term with most levels is integrated out
first, then the next, so F says how each tier's mean follows the tiers before it. For nested terms,
and a group's intercept and slopes, that adds no entry to the matrix and is exact. Crossed terms
would fill it. Those entries are dropped (an incomplete Cholesky factor), and conjugate gradients
make up for them.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError, lapack

from bayespp.support import Array

MOST_STEPS = 300
SOLVED = 1e-16  # of the squared residual, beside its first value
MOST_MIXED = 5000  # levels of a crossed tier, for which its correlations are worth a dense matrix


class Elimination:
    """`tiers` are consecutive spans of the effects, from the fewest levels to the most."""

    def __init__(self, information: sparse.csr_array, prior: Array, tiers: Sequence[slice]) -> None:
        self.matrix, self.tiers = information + sparse.diags_array(prior), tiers
        self.precisions = self.matrix.diagonal()  # D
        self.follows: list[sparse.csr_array] = []  # each tier's rows of F
        if not (self.precisions > 0).all():
            raise LinAlgError
        left = self.matrix
        for own in reversed(tiers):
            earlier = slice(0, own.start)
            precisions = self.precisions[own] = np.maximum(self.precisions[own], prior[own])
            among = left[own, earlier]
            follow = sparse.diags_array(-1 / precisions) @ among
            self.follows.insert(0, follow)
            self.precisions[earlier] -= among.power(2).T @ (1 / precisions)
            if own.start > tiers[0].stop:  # only the entries between tiers are read again
                left = left[earlier, earlier]
                left = left + (among.T @ follow).multiply(left != 0)

    @cached_property
    def responses(self) -> sparse.csr_array:
        """How far each effect (row) moves with the own part of each earlier one: inv(I - F) - I."""
        found = sparse.csr_array((0, len(self.precisions)))
        for follow in self.follows:
            direct = follow.copy()
            direct.resize(follow.shape[0], len(self.precisions))
            indirect = (follow @ found).multiply(direct != 0) if found.nnz else 0
            found = sparse.vstack([found, direct + indirect], format="csr")
        return found

    def variances(self) -> Array:
        return 1 / self.precisions + self.responses.power(2) @ (1 / self.precisions)

    def solve(self, right: Array) -> Array:
        """Of (effects, any), by conjugate gradients. An exact factor needs one step."""
        solution, residual = np.zeros_like(right), right.copy()
        direction = self._solve_roughly(residual)
        first = size = np.einsum("ij,ij->j", residual, direction)
        for _ in range(MOST_STEPS):
            image = self.matrix @ direction
            bend = np.einsum("ij,ij->j", direction, image)
            if not (bend >= 0).all():
                raise LinAlgError
            step = size / np.maximum(bend, 1e-300)
            solution += step * direction
            residual -= step * image
            rough, before = self._solve_roughly(residual), size
            size = np.einsum("ij,ij->j", residual, rough)
            if (size <= SOLVED * first).all():
                break
            direction = rough + size / np.maximum(before, 1e-300) * direction
        return solution

    def mixing(self, tier: int) -> Array | None:
        """A root of what a tier's dropped entries add to its covariance, in units of 1 / D."""
        own = self.tiers[tier]
        if own.stop - own.start > MOST_MIXED:
            return None
        block = self.matrix[own, own]
        for later, follow in zip(self.tiers[tier + 1 :], self.follows[tier + 1 :], strict=True):
            part = sparse.diags_array(self.precisions[later] ** 0.5) @ follow[:, own]
            block = block - part.T @ part
        if block.nnz <= block.shape[0]:
            return None
        sizes = self.precisions[own] ** 0.5
        factor, failed = lapack.dpotrf(block.toarray() / sizes / sizes[:, None], overwrite_a=True)
        return None if failed else lapack.dtrtri(factor, overwrite_c=True)[0]

    @cached_property
    def _steps(self) -> list[tuple[slice, sparse.csr_array, sparse.csc_array]]:
        return [(own, f, f.T) for own, f in zip(self.tiers[1:], self.follows[1:], strict=True)]

    def _solve_roughly(self, right: Array) -> Array:
        values = right.copy()
        for own, _, back in reversed(self._steps):
            values[: own.start] += back @ values[own]
        values /= self.precisions[:, None]
        for own, follow, _ in self._steps:
            values[own] += follow @ values[: own.start]
        return values
