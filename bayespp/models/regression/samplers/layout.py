"""The PyMC model's posterior as a density over one plain vector, and that vector's variables."""

import math

import numpy as np
from scipy import sparse

from bayespp.models.priors import Prior
from bayespp.models.regression.coefficients import Block
from bayespp.models.regression.samplers.likelihood import Likelihood, Predictor
from bayespp.models.regression.samplers.posterior import Posterior
from bayespp.models.regression.specify import Specified, scale_prior
from bayespp.support.arrays import Array

MOST_DENSE_EFFECTS = 64  # few group effects are treated like weights, which samples them better


class Density:
    """Where `exact` is false, a prior has no array form and `posterior` is only a rough guide."""

    def __init__(self, specified: Specified) -> None:
        self.specified, self.model = specified, specified.model
        self.exact = True
        self.by_row = _likelihood(specified)
        likelihood = self.by_row.compressed()
        size = likelihood.spans[-1].stop
        self.places = {block: self._places(block, likelihood) for block in self.model.blocks}
        self.scaled = [block for block in self.model.blocks if block.learns_scale]

        value, mean, precision = np.zeros((3, size))
        pools, is_free = np.zeros((size, len(self.scaled))), np.zeros(size, bool)
        scale_priors: list[Prior] = []
        positive, noise = {}, None
        value[likelihood.spans[-1]][: self.model.outputs] = specified.defaults.centre
        for block, places in self.places.items():
            is_free[places] = not block.is_fixed
            if block.kind == "positive":
                default = specified.defaults.parameters[block.predictor]
                value[places] = np.log(block.constant if block.is_fixed else default.start)
                if isinstance(block.prior, Prior):
                    positive[places.item()] = self._positive(block.prior, default.prior)
                    if block.name == self.model.likelihood.noise:
                        noise = places.item()
            elif not isinstance(block.prior, Prior):
                if block.is_fixed:
                    value[places] = block.prior
                else:
                    precision[places] = block.prior**-2.0
            elif block.kind == "pooled":
                pools[places, len(scale_priors)] = 1
                scale_priors.append(
                    self._positive(block.prior, scale_prior(specified.defaults.unit))
                )
            else:
                mean[places], precision[places] = self._gaussian(block.prior)

        free = np.flatnonzero(is_free)
        self.position = np.cumsum(is_free) - 1
        self.posterior = Posterior(
            likelihood=likelihood,
            fixed=value,
            free=free,
            mean=mean[free],
            precision=precision[free],
            pools=pools[free],
            positive={int(self.position[at]): prior for at, prior in positive.items()}
            | dict(enumerate(scale_priors, len(free))),
            start=np.concatenate(
                [value[free], [self._scale_start(prior) for prior in scale_priors]]
            ),
            noise=None if noise is None else int(self.position[noise]),
        )

    def positions(self, block: Block) -> Array:
        """Where a free block's coefficients are in theta: (columns, outputs)."""
        return self.position[self.places[block]]

    def scale_position(self, block: Block) -> int:
        return len(self.posterior.free) + self.scaled.index(block)

    def variables(self, theta: Array) -> dict[str, Array]:
        """The PyMC model's free variables (chain, draw, ...), from theta (size, chain, draw)."""
        variables, theta = {}, np.moveaxis(theta, 0, -1)
        for block in self.model.blocks:
            if block.is_fixed:
                continue
            values = theta[..., self.positions(block)]
            if block.learns_scale:
                scale = variables[block.scale_variable] = np.exp(
                    theta[..., self.scale_position(block)]
                )
                values = values / scale[..., None, None]
            elif block.kind != "direct":
                values = np.exp(values) if block.kind == "positive" else values / block.constant
            shape = block.shape(self.model.outputs_of(block))
            variables[block.variable] = values.reshape(*theta.shape[:2], *shape)
        return variables

    def _places(self, block: Block, likelihood: Likelihood) -> Array:
        outputs = self.model.outputs_of(block)
        start = likelihood.spans[block.predictor].start
        return start + block.columns[:, None] * outputs + np.arange(block.first_output, outputs)

    def _positive(self, prior: Prior, stand_in: Prior) -> Prior:
        self.exact &= prior.has_positive_density
        return prior if prior.has_positive_density else stand_in

    def _gaussian(self, prior: Prior) -> tuple[float, float]:
        if gaussian := prior.as_gaussian():
            return gaussian
        self.exact = False
        if prior.is_improper:
            return 0.0, 0.0
        low, middle, high = prior.rough_quantiles([0.16, 0.5, 0.84])
        return middle, ((high - low) / 2) ** -2

    def _scale_start(self, prior: Prior) -> float:
        """The prior's own mode, if it has one within reach."""
        grid = math.log(self.specified.defaults.unit) + np.linspace(-40, 40, 321)
        return grid[160 if prior.is_improper else prior.density_of_log(grid).argmax()]


def _likelihood(specified: Specified) -> Likelihood:
    model, rows = specified.model, specified.rows
    *of_parameters, dense = specified.matrices
    assert dense is not None
    scattered = None
    if model.design.groups:
        starts = np.arange(len(rows.y) + 1)
        scattered = sparse.hstack(
            [
                sparse.csr_array(
                    (group.multiplier(specified.values), specified.values[group.key], starts),
                    shape=(len(rows.y), len(group.levels)),
                )
                for group in model.design.groups
            ],
            format="csr",
        )
        if scattered.shape[1] <= MOST_DENSE_EFFECTS:
            dense, scattered = np.hstack([dense, scattered.toarray()]), None
    predictors = [
        *(
            Predictor(matrix, lower=b.lower)
            for b, matrix in zip(model.positive, of_parameters, strict=True)
        ),
        Predictor(dense, scattered, model.outputs, unit=specified.defaults.unit),
    ]
    return Likelihood(model.likelihood, rows.y, rows.counts, predictors)
