"""Averages over draws and their Monte Carlo error. Draws are always the last axis.

Weights, where given, are per row and draw and sum to one over the draws.
"""

import numpy as np

from bayespp.support import Array

BATCHES = 40


def average(values: Array, weights: Array | None) -> Array:
    if weights is not None:
        return np.einsum("...i,...i->...", values, weights)
    draws = values.shape[-1]
    if values.dtype == np.float32:  # short runs are added in single precision, and they in double
        return _batch_sums(values, min(BATCHES, draws)).sum(axis=-1) / draws
    return values.sum(axis=-1) / draws


def batch_errors(values: Array, weights: Array | None) -> tuple[Array, Array]:
    """The average, and each batch's share of its error, with batches on the last axis.

    Batches of consecutive draws are nearly independent even where draws are not, so the norm
    of the shares is the Monte Carlo standard error. Shares combine linearly, as averages do.
    """
    draws = values.shape[-1]
    batches = min(BATCHES, draws)
    if weights is None:
        totals = _batch_sums(values, batches) / draws
        sizes = (draws // batches + (np.arange(batches) < draws % batches)) / draws
    else:
        totals, sizes = _batch_sums(values * weights, batches), _batch_sums(weights, batches)
    mean = totals.sum(axis=-1)
    shares = totals - mean[..., None] * sizes
    return mean, shares * np.sqrt(batches / max(batches - 1, 1))


def average_and_error(values: Array, weights: Array | None) -> tuple[Array, Array]:
    mean, shares = batch_errors(values, weights)
    return mean, np.linalg.norm(shares, axis=-1)


def batch_totals(values: Array, weights: Array) -> Array:
    """What each batch of a quadrature's nodes adds to the average, with batches on the last axis.

    A Fibonacci number of nodes has evenly spread levels, so these batches differ by their draws.
    Others would also differ by their levels, which no seed changes.
    """
    size, following = 1, 2
    while size * following * BATCHES**2 < values.shape[-1] ** 2:
        size, following = following, size + following
    batches = values.shape[-1] // size
    whole = batches * size
    by_batch = (a[..., :whole].reshape(*a.shape[:-1], batches, size) for a in (values, weights))
    rest = np.einsum("...i,...i->...", values[..., whole:], weights[..., whole:])
    return np.einsum("...i,...i->...", *by_batch) + rest[..., None] / batches


def batch_means(values: Array, weights: Array | None) -> tuple[Array, Array]:
    """Those batches as the nodes of a smaller quadrature, with the same average and error."""
    ones = np.ones((1, values.shape[-1]))
    weights = ones / ones.size if weights is None else weights
    totals, shares = batch_totals(values, weights), batch_totals(ones, weights)
    return totals / np.maximum(shares, 1e-300), np.broadcast_to(shares, totals.shape)


def effective_draws(terms: Array) -> Array:
    """Over how many draws a sum of positive terms is spread (Kish's effective sample size)."""
    shares = terms / terms.sum(axis=-1, keepdims=True)
    return 1 / np.vecdot(shares, shares)


def normalised(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def _batch_sums(values: Array, batches: int) -> Array:
    *leading, draws = values.shape
    size = draws // batches
    whole = values[..., : size * batches].reshape(*leading, batches, size)
    sums = np.einsum("...i->...", whole).astype(float)  # einsum adds in SIMD lanes; sum does not
    sums[..., : draws - size * batches] += values[..., size * batches :]
    return sums
