"""A normal approximation about the bulk of some draws, where that is far from the mode.

Rows of classes say little each, so with many weights the mode has too small a scale and too much
curvature. A larger scale also lets the weights separate the classes, and the likelihood then acts
like a wall, which says nothing of their size: in a probit model, the weights grow as
sqrt(1 + scale**2). `softness` has each scale's share under that root.
"""

from dataclasses import replace

import numpy as np

from bayespp.models.regression.samplers.laplace import Laplace, NormalApproximation, information_on
from bayespp.models.regression.samplers.posterior import LogPosterior
from bayespp.support import Array

FAR_DEVIATIONS, FAR_LOG = 1.5, 0.25  # both, of a log scale from its estimate
MOST_SOFTNESS = 0.9


def recentred(posterior: LogPosterior, laplace: Laplace, theta: Array) -> Laplace | None:
    """From `theta` (size, draws). None if the present one will do."""
    theta = theta[:, np.isfinite(theta).all(axis=0)]
    if posterior.signs.any() or theta.shape[1] < 4 * len(laplace.hyper) + 4:
        return None
    centre, latent, hyper = np.median(theta, axis=1), laplace.latent, laplace.hyper
    if (
        abs(centre - laplace.theta)[hyper] < np.maximum(FAR_DEVIATIONS * laplace.hyper_sd, FAR_LOG)
    ).all():
        return None
    likelihood, points = posterior.likelihood, posterior.coefficients(theta).T
    information = information_on(
        posterior.free[latent], likelihood, points, cautious=likelihood.predictors[-1].outputs == 1
    )
    prior = (
        posterior.prior_precisions(centre[:, None])[:, 0]
        + posterior.scalar_curvatures(centre)[: len(posterior.free)]
    )
    softness = np.zeros(len(hyper))
    if likelihood.family.link == "logit":
        # A row's mean curvature falls as one over the spread of eta.
        rows = slice(0, len(likelihood.response))
        logs = np.log([likelihood.row_curvatures(each, rows)[:, -1, -1].sum() for each in points])
        moves = theta[hyper].T - theta[hyper].mean(axis=1)
        softness = np.nan_to_num(-np.linalg.pinv(moves) @ logs).clip(0) * (
            hyper >= len(posterior.free)
        )
        softness *= MOST_SOFTNESS / max(softness.sum(), MOST_SOFTNESS)
    return replace(
        laplace,
        theta=centre,
        gaussian=NormalApproximation(information, prior[latent]),
        hyper_sd=theta[hyper].std(axis=1),
        softness=softness,
    )
