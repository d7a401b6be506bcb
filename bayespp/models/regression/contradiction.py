"""Finding where the data clearly go against a monotone effect."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import LinAlgError
from scipy.special import ndtri

from bayespp.errors import quoted
from bayespp.models.regression.builder import RegressionProblem
from bayespp.models.regression.coefficients import ETA
from bayespp.models.regression.monotone import reads
from bayespp.models.regression.ramps import Ramps
from bayespp.models.regression.samplers.laplace import approximate
from bayespp.models.regression.samplers.layout import Layout
from bayespp.support import Array

FALSE_ALARMS = 0.001  # at most, for a term whose true effect is flat


def contradictions(problem: RegressionProblem) -> Iterator[str]:
    """Remarks, from the Laplace approximation of the same model without its signs."""
    model, layout = problem.model, Layout(problem)
    posterior, columns = layout.posterior, {column.key: column for column in model.columns}
    if not posterior.signs.any():
        return
    try:
        free = approximate(replace(posterior, signs=0 * posterior.signs))
    except LinAlgError:  # sampling will say why
        return
    for predictor, design in zip(model.predictors, model.designs, strict=True):
        for term, span in design.spans.items() if design else ():
            places = posterior.likelihood.positions[predictor][span]
            at = np.flatnonzero(np.isin(posterior.free, places) & (posterior.signs != 0))
            if not (design and len(at)):
                continue
            heights = np.tri(len(at) + 1, len(at), -1)
            if isinstance(ramps := term.bases[0], Ramps):
                heights = ramps.local_means(problem.values, problem.rows.counts)
            heights *= posterior.signs[at] * design.transform.diagonal()[span][: len(at)]
            among = np.flatnonzero(np.isin(free.latent, at))
            covariance = free.gaussian.covariance[np.ix_(among, among)]
            if _falls_somewhere(heights, free.theta[at], covariance):
                part = "" if predictor == ETA else ", in the chance of zero"
                yield from (
                    f"The data clearly go against monotone={{{quoted(name)}: {direction!r}}}{part}"
                    ", so the effect is nearly flat where they do. Check the direction."
                    for name, direction in model.monotone.items()
                    if reads(term, name, columns)
                )


def _falls_somewhere(heights: Array, mean: Array, covariance: Array) -> bool:
    """Whether some row of `heights @ coefficients` is clearly below an earlier one."""
    earlier, later = np.triu_indices(len(heights), 1)
    rises = heights[later] - heights[earlier]
    deviations = np.sqrt(np.einsum("ri,ri->r", rises @ covariance, rises))
    return bool((rises @ mean < ndtri(FALSE_ALARMS / len(rises)) * deviations).any())
