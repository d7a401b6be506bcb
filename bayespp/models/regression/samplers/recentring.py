"""The coordinates to sample in: fitted about the mode, and again about the bulk if that is far.

Rows of classes say little each, so with many weights the mode has too small a scale and too much
curvature. A larger scale also lets the weights separate the classes. The likelihood is then a wall,
which says nothing of their size: in a probit model they grow as sqrt(1 + scale**2). `softness` has
each scale's share under that root.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import LinAlgError

from bayespp.models.regression.samplers.laplace import Laplace, NormalApproximation, information_on
from bayespp.models.regression.samplers.posterior import LogPosterior
from bayespp.models.regression.samplers.preconditioner import Preconditioned
from bayespp.models.regression.samplers.transport import Transport
from bayespp.support import Array

MOST_RECENTRINGS, POINTS = 3, 64
FAR_DEVIATIONS, FAR_LOG = 1.5, 0.25  # both, of a log scale from its estimate
FEW_ROWS = 5  # for each weight, with which classes may be separated
MOST_SOFTNESS = 0.9


def fitted_density(
    posterior: LogPosterior, transport: Transport, rng: np.random.Generator
) -> Preconditioned:
    """`posterior` is the transport's own in double precision, which curvatures need."""
    density = Preconditioned.learn(transport, rng)
    has_classes = posterior.likelihood.family.link == "logit" and posterior.noise is None
    applies = has_classes and transport.hypers and not posterior.signs.any()
    for _ in range(MOST_RECENTRINGS if applies else 0):
        with np.errstate(all="ignore"):
            theta = density.theta(
                rng.standard_normal((transport.size, POINTS + 4 * transport.hypers))
            )
            if not (np.isfinite(theta).all() and _is_stale(posterior, transport.laplace, theta)):
                break
            try:
                transport = Transport(
                    transport.posterior, _about(posterior, transport.laplace, theta)
                )
            except LinAlgError:  # the map that there is costs only time
                break
        density = Preconditioned.learn(transport, rng)
    return density


def _is_stale(posterior: LogPosterior, laplace: Laplace, theta: Array) -> bool:
    moved = abs(np.median(theta[laplace.hyper], axis=1) - laplace.theta[laplace.hyper])
    if (moved > np.maximum(FAR_DEVIATIONS * laplace.hyper_sd, FAR_LOG)).any():
        return True
    is_separable = FEW_ROWS * posterior.likelihood.size > posterior.likelihood.counts.sum()
    return is_separable and laplace.softness is None


def _about(posterior: LogPosterior, laplace: Laplace, theta: Array) -> Laplace:
    """With the mean curvature over `theta` (size, draws)."""
    likelihood, points = posterior.likelihood, posterior.coefficients(theta).T
    centre, latent, hyper = np.median(theta, axis=1), laplace.latent, laplace.hyper
    cautious = likelihood.predictors[-1].outputs == 1
    information = information_on(posterior.free[latent], likelihood, points, cautious)
    prior = posterior.prior_precisions(centre[:, None])[latent, 0]
    prior += posterior.scalar_curvatures(centre)[latent]
    # A row's mean curvature falls as one over the spread of eta.
    rows = slice(0, len(likelihood.response))
    logs = np.log([likelihood.row_curvatures(each, rows)[:, -1, -1].sum() for each in points])
    slopes = np.linalg.pinv(theta[hyper].T - theta[hyper].mean(axis=1)) @ logs
    softness = np.where(slopes < 0, -slopes, 0)
    softness *= MOST_SOFTNESS / max(softness.sum(), MOST_SOFTNESS)
    gaussian, hyper_sd = NormalApproximation(information, prior), theta[hyper].std(axis=1)
    return replace(laplace, theta=centre, gaussian=gaussian, hyper_sd=hyper_sd, softness=softness)
