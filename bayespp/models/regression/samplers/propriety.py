"""Refusing flat priors where they would leave the posterior improper."""

import numpy as np

from bayespp.errors import SpecError, listing
from bayespp.models.priors import Prior
from bayespp.models.regression.coefficients import Block
from bayespp.models.regression.samplers.layout import Density
from bayespp.models.regression.samplers.transport import Transport

UNBOUNDED = 300  # a posterior deviation of eta, in the family's units, that no data would leave


def flat_blocks(density: Density) -> list[Block]:
    return [b for b in density.model.blocks if isinstance(b.prior, Prior) and b.prior.is_improper]


def check_rank(density: Density) -> None:
    blocks = [block for block in flat_blocks(density) if block.kind == "direct"]
    if not blocks:
        return
    matrix = density.specified.matrices[-1]
    assert matrix is not None
    columns = matrix[:, np.concatenate([block.columns for block in blocks])]
    sizes = np.linalg.norm(columns, axis=0)
    if np.linalg.matrix_rank(columns / np.where(sizes > 0, sizes, 1), rtol=1e-9) < len(sizes):
        raise _improper(blocks, "their columns are collinear, or outnumber the rows")


def check_tails(density: Density, transport: Transport) -> None:
    """Look for a direction in which the posterior does not fall off."""
    laplace, unit = transport.laplace, density.specified.defaults.unit
    variances = np.zeros(transport.size)
    variances[laplace.latent] = laplace.gaussian.variances()
    matrix = density.specified.matrices[-1]
    assert matrix is not None
    gaussian = density.model.likelihood.noise_is_scale
    for block in flat_blocks(density):
        if block.kind == "direct":
            reach = (
                np.sqrt(variances[density.positions(block)])
                * abs(matrix[:, block.columns]).max(axis=0)[:, None]
            )
            if not gaussian and not reach.max() < UNBOUNDED * unit:
                raise _improper([block], "the columns separate the outcomes perfectly")
            continue
        position = (
            density.scale_position(block) if block.learns_scale else density.positions(block).item()
        )
        moves = np.outer(np.arange(transport.size) == position, [8.0, 16.0])
        with np.errstate(all="ignore"):
            if position in laplace.hyper:
                x = np.zeros_like(moves)
                x[: transport.hypers] = moves[laplace.hyper] / laplace.hyper_sd[:, None]
                near, far = transport.log_density(x)
            else:
                near, far = density.posterior.log_density(density.posterior.start[:, None] + moves)
        if far > near - 4:
            raise _improper([block], "these data do not rule out arbitrarily large values")


def _improper(blocks: list[Block], reason: str) -> SpecError:
    return SpecError(
        f"With a flat prior on {listing(block.key for block in blocks)} the posterior is improper: "
        f"{reason}. Use the default prior, or a proper one."
    )
