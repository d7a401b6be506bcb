"""Independence Metropolis (Tierney, Annals of Statistics 22, 1994), with proposals made in bulk.

A proposal z' from q replaces z with probability min(1, r(z') / r(z)), where r = posterior / q. A
rejection repeats a draw in place, so R-hat and the effective sample size mean what they always do.
Chopin and Ridgway (arXiv:1506.08640) compare such samplers.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import gammaln

from bayespp.inference import Run, Settings
from bayespp.models.regression.samplers.preconditioner import Preconditioned
from bayespp.models.regression.samplers.transport import Transport
from bayespp.support import Array, task, threaded

PROPOSALS = 512
FITTING_POINTS = 64
HEAVY_SHARE, HEAVY_DEGREES = 0.08, 4  # of the proposals, from a Student distribution
WARY_SHARE, WARY_WIDTH, FEW_VALUES = 0.7, 1.15, 12  # a second try, which only few values afford
HYPER_DEGREES = 12  # the log scales are skewed, so their proposals are always Student
LEAST_EFFICIENCY = 0.25
HIGHEST_PROPOSAL_K = 0.6
MOST_EXCESS = 0.002
WARM_UP = 24


def independence_metropolis(
    transport: Transport, settings: Settings, rng: np.random.Generator
) -> Run | None:
    """Draws of theta (size, chains, draws), or None if the proposals do not fit the posterior."""
    density = Preconditioned.around(transport)
    for _ in range(2):
        z = rng.standard_normal((transport.size, FITTING_POINTS))
        pairs = threaded(partial(_gradient, density), [z, -z])
        density = density.refitted(np.hstack([z, -z]), np.hstack(pairs))
    run = _run(density, settings, HEAVY_SHARE, rng)
    if run is None and transport.size <= FEW_VALUES:
        return _run(replace(density, scale=WARY_WIDTH * density.scale), settings, WARY_SHARE, rng)
    return run


def _run(
    density: Preconditioned, settings: Settings, heavy: float, rng: np.random.Generator
) -> Run | None:
    batches = _weighed(density, heavy, rng, 2)
    efficiency = _efficiency(np.concatenate([weights for _, weights in batches]))
    if not efficiency >= LEAST_EFFICIENCY:
        return None
    # Thinned to keep about half an effective draw per draw.
    thin = math.ceil((3 / efficiency - 1.5) / 2.4)
    length = WARM_UP + settings.draws * thin
    batches += _weighed(
        density, heavy, rng, math.ceil(settings.chains * length / PROPOSALS) - len(batches)
    )
    log_weights = np.concatenate([weights for _, weights in batches])
    if not _has_light_tail(log_weights):
        return None

    starts = np.arange(settings.chains) * length
    states = [start + _chain(log_weights[start : start + length], rng) for start in starts]
    kept = np.array(states)[:, WARM_UP + thin - 1 :: thin]
    proposals = np.hstack([z for z, _ in batches])[:, kept.ravel()]
    theta = np.hstack(
        threaded(density.theta, np.array_split(proposals, settings.chains * 2, axis=1))
    )
    return Run("independence Metropolis", theta.reshape(-1, *kept.shape))


def _gradient(density: Preconditioned, z: Array) -> Array:
    with np.errstate(all="ignore"):
        return density.with_gradient(z, value=False)[1]


def _weighed(
    density: Preconditioned, heavy: float, rng: np.random.Generator, batches: int
) -> list[tuple[Array, Array]]:
    """Batches of proposals, each with its log importance weights."""

    def weigh(rng: np.random.Generator) -> tuple[Array, Array]:
        z, log_proposal = _propose(density.transport.size, density.transport.hypers, heavy, rng)
        with np.errstate(all="ignore"):
            log_weights = density.log_density(z) - log_proposal
        advance(1)
        return z, log_weights

    with task("Sampling", batches) as advance:
        return threaded(weigh, rng.spawn(max(batches, 0)))


def _propose(size: int, hypers: int, heavy: float, rng: np.random.Generator) -> tuple[Array, Array]:
    of_hypers = rng.standard_t(HYPER_DEGREES, (hypers, PROPOSALS))
    log_density = -(HYPER_DEGREES + 1) / 2 * np.log1p(of_hypers**2 / HYPER_DEGREES).sum(axis=0)
    size -= hypers
    stretch = np.sqrt(HEAVY_DEGREES / rng.chisquare(HEAVY_DEGREES, PROPOSALS))
    latent = rng.standard_normal((size, PROPOSALS)) * np.where(
        rng.random(PROPOSALS) < heavy, stretch, 1
    )
    squares = np.einsum("is,is->s", latent, latent)
    normal = -squares / 2 - size / 2 * np.log(2)
    student = (
        gammaln((HEAVY_DEGREES + size) / 2)
        - gammaln(HEAVY_DEGREES / 2)
        - size / 2 * np.log(HEAVY_DEGREES)
        - (HEAVY_DEGREES + size) / 2 * np.log1p(squares / HEAVY_DEGREES)
    )
    log_density += np.logaddexp(np.log1p(-heavy) + normal, np.log(heavy) + student)
    return np.vstack([of_hypers, latent]), log_density


def _efficiency(log_weights: Array) -> float:
    with np.errstate(invalid="ignore"):
        weights = np.exp(log_weights - log_weights.max())
    return float(weights.mean() ** 2 / (weights**2).mean())


def _has_light_tail(log_weights: Array) -> bool:
    """Whether no part of the posterior is visited too seldom, judging by the largest weights."""
    weights = np.exp(log_weights - log_weights.max())
    if np.maximum(weights - 8 * weights.mean(), 0).sum() < MOST_EXCESS * weights.sum():
        return True  # hardly any weight is far above the mean
    _, pareto_k = array_stats.psislw(-np.maximum(log_weights, log_weights.max() - 700))
    return bool(pareto_k < HIGHEST_PROPOSAL_K)


def _chain(log_weights: Array, rng: np.random.Generator) -> Array:
    """The position of the chain's state after each proposal."""
    weights = log_weights.tolist()
    hurdles = (log_weights + rng.exponential(size=len(weights))).tolist()
    state, states = 0, []
    for proposal, hurdle in enumerate(hurdles):
        if hurdle > weights[state]:
            state = proposal
        states.append(state)
    return np.array(states)
