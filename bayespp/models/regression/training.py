"""The quickest trustworthy route to a regression's posterior."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
import xarray as xr
from scipy.linalg import LinAlgError

from bayespp.errors import DataError, SpecError
from bayespp.inference.convergence import first_trusted
from bayespp.inference.nuts import nuts_runs
from bayespp.inference.settings import Run, Settings
from bayespp.models.base import Trained
from bayespp.models.regression.definition import define
from bayespp.models.regression.samplers import propriety
from bayespp.models.regression.samplers.hamiltonian import hamiltonian
from bayespp.models.regression.samplers.laplace import Laplace, approximate
from bayespp.models.regression.samplers.layout import Layout
from bayespp.models.regression.samplers.metropolis import independence_metropolis
from bayespp.models.regression.samplers.posterior import LogPosterior
from bayespp.models.regression.samplers.transport import Transport
from bayespp.models.regression.specify import RegressionProblem
from bayespp.support import limits
from bayespp.support.arrays import Array
from bayespp.support.progress import task

LARGEST_SINGLE_SUM = 100  # of the sizes of the terms in eta, for single precision to be enough
MOST_SINGLE_CASES = 1e7


def sample(
    problem: RegressionProblem,
    settings: Settings,
    rng: np.random.Generator,
    attempts: int | None = None,
) -> Trained:
    model, layout = problem.model, Layout(problem)
    limits.STORED_VALUES.check(
        layout.posterior.size * settings.draws * settings.chains, "The posterior"
    )
    if not layout.exact and not settings.allows("nuts"):
        raise SpecError("These priors can be sampled only by NUTS. Use sampler='auto' or 'nuts'.")
    with task("Finding the posterior's bulk"):
        transport = locate(layout)
    definition = cache(lambda: define(problem))
    reduced = len(layout.posterior.likelihood.y) < len(problem.rows.y)

    def runs() -> Iterator[Run[xr.Dataset]]:
        for run in _array_runs(transport, settings, rng) if layout.exact else ():
            draws = model.as_posterior(layout.variables(run.draws), *run.draws.shape[1:])
            name = run.sampler + " on sufficient statistics" * reduced
            yield Run(name, draws, run.diverging, run.least_efficiency)
        if settings.allows("nuts") and transport.size:
            count = int(np.clip(4 * transport.size, 1000, 2e7 / transport.size + 100))
            pilot = layout.variables(
                transport.theta(rng.standard_normal((transport.size, count)))[:, None]
            )
            scales = {subset.variable: subset.scale_variable for subset in layout.scaled}
            for each in nuts_runs(definition(), pilot, settings, rng, scales):
                assert each.diverging is not None
                draws = model.as_posterior(each.draws, *each.diverging.shape)
                yield Run(each.sampler, draws, each.diverging)

    run, diagnostics = first_trusted(islice(runs(), attempts), model.parameters)
    return Trained(model, run.draws, diagnostics, run.diverging, definition)


def locate(layout: Layout) -> Transport:
    propriety.check_rank(layout)
    flat = bool(propriety.flat_sets(layout))
    try:
        laplace = approximate(layout.posterior, tolerance=1e-10 if flat else 1e-2)
        transport = Transport(_in_least_precision(layout.posterior, laplace), laplace)
    except LinAlgError:
        cause = (
            "is improper under these flat priors" if flat else "is too ill-conditioned to sample"
        )
        raise DataError(
            f"The posterior {cause}: columns are collinear, or predict the target exactly. "
            "Drop a term, centre very large columns, or use the default priors."
        ) from None
    propriety.check_tails(layout, transport)
    return transport


def _array_runs(
    transport: Transport, settings: Settings, rng: np.random.Generator
) -> Iterator[Run[Array]]:
    if not transport.size:
        yield Run(
            "no sampler, as every parameter is fixed",
            np.empty((0, settings.chains, settings.draws)),
        )
        return
    if settings.allows("metropolis"):
        if run := independence_metropolis(transport, settings, rng):
            yield run
        elif settings.sampler == "metropolis":
            raise SpecError(
                "This posterior is too far from normal for sampler='metropolis'. Use 'auto'."
            )
    if settings.allows("hamiltonian"):
        for effort in (1, 3):
            yield hamiltonian(transport, settings, rng, effort)


def _in_least_precision(posterior: LogPosterior, laplace: Laplace) -> LogPosterior:
    """Single precision, where the family allows it and rounding cannot build up."""
    likelihood = posterior.likelihood
    eta, precision = likelihood.predictors[-1], likelihood.family.precision
    assert eta.dense is not None
    sizes = abs(posterior.coefficients(laplace.theta[:, None])[:, 0])
    sizes[posterior.free[laplace.latent]] += np.sqrt(laplace.gaussian.variances())
    sizes = sizes[likelihood.spans[-1]].reshape(-1, eta.outputs)[: eta.dense_width].max(axis=1)
    typical = np.sqrt(np.einsum("ij,ij->j", eta.dense, eta.dense) / len(eta.dense))
    counts = likelihood.counts
    if np.linalg.norm(sizes * typical) > LARGEST_SINGLE_SUM or counts @ counts > MOST_SINGLE_CASES:
        precision = np.float64
    return replace(posterior, likelihood=likelihood.in_precision(precision))
