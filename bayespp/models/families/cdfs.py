"""Distribution functions for rows times draws, where SciPy's would dominate the time."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from bayespp.support import Array

MOST_SUMMED_COUNT = 80
VALUES_PER_STEP = 30  # that SciPy works out while Python takes one step of a sum
DEGREE = 16
FARTHEST = 9.0  # in normal deviations; the tail beyond is under 1e-18
BEND = 12.0


def count_cdf(
    y: Array, first: Array, growth: Callable[[int], Array], exact: Callable[[], Array]
) -> Array:
    """Adds up small counts' probabilities, from P(0) = `first` and P(k) / P(k - 1) = growth(k)."""
    highest = y.max(initial=0)
    if not highest <= min(MOST_SUMMED_COUNT, first.size / VALUES_PER_STEP):
        return np.where(y < 0, 0, exact())
    term, total = first.copy(), first * (y >= 0)
    for k in range(1, int(highest) + 1):
        term *= growth(k)
        total += term if (y >= k).all() else term * (y >= k)
    return total


def student_cdf(nu: Array, z: Array) -> Array:
    """Accurate to 1e-9. `nu` is (rows or 1, draws).

    w = sqrt(nu log(1 + z**2 / nu)) is nearly a standard normal deviate. The factor that makes it
    exactly one is a smooth function of w, interpolated once for each draw's nu.
    """
    if len(nu) > 1 or not ((nu >= 1) & (nu < 1e8)).all():
        return stdtr(nu, z)
    squared = nu * np.log1p(z * z / nu)
    position = _position(squared.clip(0, FARTHEST**2))
    coefficients = _coefficients(nu.astype(float).tobytes())
    factor = coefficients[0] * position
    for coefficient in coefficients[1:-1]:
        factor += coefficient
        factor *= position
    return ndtr(np.copysign(np.sqrt(squared) * (factor + coefficients[-1]), z))


def _position(squared: Array) -> Array:
    """w**2 mapped onto [-1, 1], crowded where the factor changes least."""
    return squared / (squared + BEND) * (2 + 2 * BEND / FARTHEST**2) - 1


@lru_cache(maxsize=16)
def _coefficients(nu_bytes: bytes) -> Array:
    nu = np.frombuffer(nu_bytes)
    nodes = np.polynomial.chebyshev.chebpts1(DEGREE + 1)
    share = (nodes[:, None] + 1) / (2 + 2 * BEND / FARTHEST**2)
    squared = BEND * share / (1 - share)
    factors = -ndtri(stdtr(nu, -np.sqrt(nu * np.expm1(squared / nu)))) / np.sqrt(squared)
    return np.linalg.solve(np.vander(nodes), factors)
