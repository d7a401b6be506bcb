"""Standard errors and intervals of a weighted mean, over plain arrays."""

import numpy as np
from scipy.special import stdtrit

from bayespp.support import Array


def mean_and_error(
    values: Array, weights: Array, counts: Array, groups: Array | None
) -> tuple[float, float]:
    if not len(values):
        return np.nan, np.nan
    with np.errstate(invalid="ignore", over="ignore"):
        shares, copies = shares_of_error(values, weights, counts, groups)
        units = copies.sum()
        error = np.sqrt(copies @ shares**2 * units / (units - 1)) if units > 1 else np.nan
        return _mean(values, weights), float(error)


def shares_of_error(
    values: Array, weights: Array, counts: Array, groups: Array | None
) -> tuple[Array, Array]:
    """What each independent case, or group, adds to the mean's error; and how many are like it."""
    shares = weights * (values - _mean(values, weights)) / weights.sum()
    if groups is None:
        return shares / counts, counts
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], shares)
    return by_group, np.ones(len(by_group))


def error_for_next_period(error: float, means: Array, errors: Array) -> float:
    """From each period's mean and error. What chance does not explain will also move the next."""
    known = ~np.isnan(means)
    if known.sum() < 2:
        return error
    between = means[known].var(ddof=1)
    own = max(between - np.mean(np.nan_to_num(errors[known]) ** 2), 0)
    return float(np.sqrt(max(error**2, between / known.sum()) + own))


def skewed_interval(
    mean: float, error: float, shares: Array, copies: Array, degrees: float
) -> tuple[float, float]:
    """Student's 95% interval, stretched on the side of a long tail by its Edgeworth term."""
    with np.errstate(all="ignore"):
        standard = shares / np.sqrt(copies @ shares**2)
        skew, t = np.nan_to_num(copies @ standard**3), stdtrit(degrees, 0.975)
    stretch = skew * (2 * 1.96**2 + 1) / 6
    return mean - error * (t - min(stretch, 0)), mean + error * (t + max(stretch, 0))


def _mean(values: Array, weights: Array) -> float:
    return float(weights @ values / weights.sum() if np.ptp(values) else values[0])
