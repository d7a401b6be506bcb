"""Refusing flat priors where they would leave the posterior improper."""

import numpy as np

from bayespp.errors import SpecError, listing
from bayespp.models.priors import Prior
from bayespp.models.regression.coefficients import CoefficientSet
from bayespp.models.regression.model import Regression
from bayespp.models.regression.samplers.layout import Layout
from bayespp.models.regression.samplers.transport import Transport

UNBOUNDED = 300  # a posterior deviation of eta, in the family's units, that no data would leave


def flat_sets(model: Regression) -> list[CoefficientSet]:
    return [b for b in model.sets if isinstance(b.prior, Prior) and b.prior.is_improper]


def check_rank(layout: Layout) -> None:
    flat = [subset for subset in flat_sets(layout.model) if subset.kind == "direct"]
    for predictor in {subset.predictor for subset in flat}:
        sets = [subset for subset in flat if subset.predictor == predictor]
        matrix = layout.problem.matrices[predictor]
        columns = matrix[:, np.concatenate([subset.columns for subset in sets])]
        sizes = np.linalg.norm(columns, axis=0)
        if np.linalg.matrix_rank(columns / np.where(sizes > 0, sizes, 1), rtol=1e-9) < len(sizes):
            raise _improper(sets, "their columns are collinear, or outnumber the rows")


def check_tails(layout: Layout, transport: Transport) -> None:
    """Look for a direction in which the posterior does not fall off."""
    laplace, unit = transport.laplace, layout.problem.defaults.unit
    variances = np.zeros(transport.size)
    variances[laplace.latent] = laplace.gaussian.variances()
    can_separate = not layout.by_row.family.is_location_scale or layout.by_row.response.is_censored
    for subset in flat_sets(layout.model):
        if subset.kind == "direct":
            matrix = layout.problem.matrices[subset.predictor]
            sizes = abs(matrix[:, subset.columns]).max(axis=0)[:, None]
            reach = np.sqrt(variances[layout.positions(subset)]) * sizes
            if can_separate and not reach.max() < UNBOUNDED * unit:
                raise _improper([subset], "the columns separate the outcomes perfectly")
            continue
        of_scale = subset.learns_scale
        position = layout.scale_position(subset) if of_scale else layout.positions(subset).item()
        moves = np.outer(np.arange(transport.size) == position, [8.0, 16.0])
        with np.errstate(all="ignore"):
            if position in laplace.hyper:
                x = np.zeros_like(moves)
                x[: transport.hypers] = transport.totals.x(moves[laplace.hyper])
                near, far = transport.log_density(x)
            else:
                near, far = layout.posterior.log_density(layout.posterior.start[:, None] + moves)
        if far > near - 4:
            raise _improper([subset], "these data do not rule out arbitrarily large values")


def _improper(sets: list[CoefficientSet], reason: str) -> SpecError:
    return SpecError(
        f"With a flat prior on {listing(subset.key for subset in sets)} the posterior is improper: "
        f"{reason}. Use the default prior, or a proper one."
    )
