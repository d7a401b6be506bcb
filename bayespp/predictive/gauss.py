"""Gauss's quadrature for any distribution, from its moments (Golub and Welsch, 1969)."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayespp.support import Array

MOST_ROUNDING = 1e-4  # in the norm of the last orthonormal polynomial


class GaussRule(NamedTuple):
    """The nodes are on the last axis, and the rows on the first."""

    nodes: Array  # NaN in a row whose moments do not fix them
    scores: Array  # (rows, degrees, nodes): the orthonormal polynomials, from the first degree
    polynomials: Array  # (rows, degrees, powers): their coefficients, from the first power
    lagrange: Array  # (rows, powers, nodes): each polynomial is one at its node, and zero at others


def gauss_rules(moments: Array, counts: tuple[int, ...], rounding: float) -> list[GaussRule]:
    """A rule for each count of nodes.

    `moments` (rows, powers) start at the power of zero, and `rounding` is their relative error.
    """
    centres, steps, polynomials = _recurrence(moments, most := max(counts))
    growth = np.vecdot(abs(polynomials[:, -1]), np.sqrt(moments[:, : 2 * most : 2])) ** 2
    centres[~(growth * rounding < MOST_ROUNDING)] = np.nan
    rules = []
    for count in counts:
        jacobi = np.zeros((len(moments), count * count))
        jacobi[:, :: count + 1] = centres[:, :count]
        jacobi[:, count :: count + 1] = steps[:, : count - 1]
        jacobi[is_broken := ~np.isfinite(jacobi.sum(axis=1))] = 0
        nodes, vectors = np.linalg.eigh(jacobi.reshape(-1, count, count))
        nodes[is_broken], first = np.nan, vectors[:, 0]
        lagrange = polynomials[:, :count, :count].mT @ (vectors * first[:, None])
        scores = vectors[:, 1:] / first[:, None]
        rules.append(GaussRule(nodes, scores, polynomials[:, 1:count, 1:count], lagrange))
    return rules


@lru_cache(maxsize=64)
def shared_gauss_rules(moments: bytes, counts: tuple[int, ...], rounding: float) -> list[GaussRule]:
    """The same for one row's moments, which many rows have."""
    return gauss_rules(np.frombuffer(moments)[None], counts, rounding)


def _recurrence(moments: Array, count: int) -> tuple[Array, Array, Array]:
    """Chebyshev's algorithm.

    Returns the diagonal and the subdiagonal of Jacobi's matrix, and the coefficients
    (rows, degrees, powers) of the orthonormal polynomials.
    """
    # Each polynomial's moments, highest first, and then its coefficients. Multiplying the
    # polynomial by x shifts both by one place.
    table = np.zeros((count + 1, 3 * count + 1, len(moments)))
    table[0, : 2 * count], table[0, 2 * count + 1] = moments.T[2 * count - 1 :: -1], 1
    centres, norms, last = np.empty((count, len(moments))), np.ones((count, len(moments))), 0
    for k in range(count):
        now, at = table[k], 2 * count - 1 - k
        norms[k], ratio = now[at], now[at - 1] / now[at]
        centres[k], last = ratio - last, ratio
        if k < count - 1:
            following = table[k + 1]
            following[1:] = now[:-1]
            following -= centres[k] * now + norms[k] / norms[k - 1] * table[k - 1]
            following[2 * count] = 0
    roots = np.sqrt(norms)
    polynomials = table[:count, 2 * count + 1 :] / roots[:, None]
    return centres.T, (roots[1:] / roots[:-1]).T, polynomials.transpose(2, 0, 1).copy()
