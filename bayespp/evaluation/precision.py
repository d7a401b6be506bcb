"""Standard errors and intervals of a weighted mean, over plain arrays."""

import numpy as np
from scipy.special import ndtri, stdtrit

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


def error_for_next_period(mean: float, error: float, means: Array, errors: Array) -> float:
    """From each period's mean and error.

    What chance does not explain will move the next period too: both the spread between periods,
    and the last one's distance from the mean, which may persist.
    """
    means, chance = means[~np.isnan(means)], np.nan_to_num(errors[~np.isnan(means)]) ** 2
    if len(means) < 2:
        return error
    between = means.var(ddof=1)
    unexplained = max(between - chance.mean(), 0) + max((means[-1] - mean) ** 2 - chance[-1], 0)
    hidden = chance.mean() / 2  # so much could pass for chance in a few periods
    return float(np.sqrt(max(error**2, between / len(means)) + max(unexplained, hidden)))


def reach(error: float, step: float, degrees: float, chance: float = 0.05) -> float:
    """How far an interval goes to one side, where one more case could move the mean by `step`.

    It is the score interval for a count of such steps, which is Student's when they are small.
    """
    shift = ndtri(chance / 2) ** 2 * step / 2
    return float(shift + np.hypot(stdtrit(degrees, chance / 2) * error, shift))


def _mean(values: Array, weights: Array) -> float:
    return float(weights @ values / weights.sum() if np.ptp(values) else values[0])
