"""Class rates inferred from an unlabelled batch, taking p(columns | class) to be as in training.

The batch's likelihood is the product over rows of rates @ p(row | class), under a uniform prior.
It is solved once for each of several posterior draws, so that the result carries the model's
uncertainty as well as the batch's. The batch never updates the model.
"""

import numpy as np
from scipy.special import softmax

from bayespp.support import Array

PROPOSALS = 160
PROPOSAL_DEGREES = 5


def rate_draws(
    whole: Array, part: Array, part_by_draw: Array, count: int, rng: np.random.Generator
) -> Array:
    """Draws of the rates (classes, count).

    Each argument is proportional to p(row | class): `whole` (rows, classes) for the batch, `part`
    for an even subset of it, and `part_by_draw` (rows, classes, draws) for that subset by draw.
    """
    models = part_by_draw.shape[2]
    offset = _mode(whole)[0] - _mode(part)[0]
    narrowing = np.sqrt(max(len(part), 1) / max(len(whole), 1))
    draws = []
    for model in range(models):
        likelihoods = np.ascontiguousarray(part_by_draw[..., model])
        centre, information = _mode(likelihoods)
        sampled = _resampled(likelihoods, centre, information, -(-count // models), rng)
        draws.append(centre + offset + narrowing * (sampled - centre))
    rates = np.maximum(np.concatenate(draws)[rng.permutation(count)], 1e-12)
    return (rates / rates.sum(axis=1, keepdims=True)).T


def _log_posterior(likelihoods: Array, rates: Array) -> Array:
    """In the coordinates log(rate / last rate), for rates (proposals, classes)."""
    return np.log(likelihoods @ rates.T + 1e-300).sum(axis=0) + np.log(rates + 1e-300).sum(axis=1)


def _mode(likelihoods: Array) -> tuple[Array, Array]:
    """Newton's method on the simplex, where the log posterior is concave."""
    classes = likelihoods.shape[1]
    rates = np.full(classes, 1 / classes)
    along = np.vstack([np.eye(classes - 1), -np.ones(classes - 1)])
    for _ in range(200):
        ratios = likelihoods / (likelihoods @ rates + 1e-300)[:, None]
        gradient = along.T @ (ratios.sum(axis=0) + 1 / rates)
        information = along.T @ (ratios.T @ ratios + np.diag(rates**-2)) @ along
        step = np.linalg.solve(information, gradient)
        if (decrement := gradient @ step) < 1e-10:
            break
        # The function is self-concordant, so the damped step always stays inside and improves.
        trials = rates + np.outer([1 / (1 + np.sqrt(decrement)), 0.25, 0.5, 1], along @ step)
        trials = trials[(trials > 0).all(axis=1)]
        rates = trials[_log_posterior(likelihoods, trials).argmax()]
    jacobian = (np.diag(rates) - np.outer(rates, rates))[:-1, :-1]
    return rates, jacobian @ information @ jacobian


def _resampled(
    likelihoods: Array, mode: Array, information: Array, count: int, rng: np.random.Generator
) -> Array:
    size = len(information)
    spread = np.sqrt(PROPOSAL_DEGREES / rng.chisquare(PROPOSAL_DEGREES, (PROPOSALS, 1)))
    standard = rng.standard_normal((PROPOSALS, size)) * spread
    moves = np.linalg.solve(np.linalg.cholesky(information).T, standard.T).T
    rates = softmax(np.log(mode) + np.pad(moves, ((0, 0), (0, 1))), axis=1)
    proposal = (
        -(PROPOSAL_DEGREES + size) / 2 * np.log1p((standard**2).sum(axis=1) / PROPOSAL_DEGREES)
    )
    return rates[
        rng.choice(PROPOSALS, count, p=softmax(_log_posterior(likelihoods, rates) - proposal))
    ]
