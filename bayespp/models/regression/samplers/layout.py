"""The PyMC model's posterior as a density over one plain vector, and that vector's variables."""

import math

import numpy as np
from scipy import sparse

from bayespp.models.priors import Prior
from bayespp.models.regression.coefficients import CoefficientSet
from bayespp.models.regression.samplers.likelihood import Likelihood, Predictor
from bayespp.models.regression.samplers.posterior import LogPosterior
from bayespp.models.regression.specify import RegressionProblem, scale_prior
from bayespp.support.arrays import Array

MOST_DENSE_EFFECTS = 64  # few group effects are treated like weights, which samples them better


class Layout:
    """Where `exact` is false, a prior has no array form and `posterior` is only a rough guide."""

    def __init__(self, problem: RegressionProblem) -> None:
        self.problem, self.model = problem, problem.model
        self.exact = True
        self.by_row = _likelihood(problem)
        likelihood = self.by_row.compressed()
        size = likelihood.spans[-1].stop
        self.places = {subset: self._places(subset, likelihood) for subset in self.model.sets}
        self.scaled = [subset for subset in self.model.sets if subset.learns_scale]

        value, mean, precision = np.zeros((3, size))
        pools, is_free = np.zeros((size, len(self.scaled))), np.zeros(size, bool)
        scale_priors: list[Prior] = []
        positive, noise = {}, None
        value[likelihood.spans[-1]][: self.model.outputs] = problem.defaults.centre
        for subset, places in self.places.items():
            is_free[places] = not subset.is_fixed
            if subset.kind == "positive":
                default = problem.defaults.parameters[subset.predictor]
                value[places] = np.log(subset.constant if subset.is_fixed else default.start)
                if isinstance(subset.prior, Prior):
                    positive[places.item()] = self._positive(subset.prior, default.prior)
                    if subset.name == self.model.likelihood.noise:
                        noise = places.item()
            elif not isinstance(subset.prior, Prior):
                if subset.is_fixed:
                    value[places] = subset.prior
                else:
                    precision[places] = subset.prior**-2.0
            elif subset.kind == "pooled":
                pools[places, len(scale_priors)] = 1
                scale_priors.append(
                    self._positive(subset.prior, scale_prior(problem.defaults.unit))
                )
            else:
                mean[places], precision[places] = self._gaussian(subset.prior)

        free = np.flatnonzero(is_free)
        self.position = np.cumsum(is_free) - 1
        self.posterior = LogPosterior(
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

    def positions(self, subset: CoefficientSet) -> Array:
        """Where a free set's coefficients are in theta: (columns, outputs)."""
        return self.position[self.places[subset]]

    def scale_position(self, subset: CoefficientSet) -> int:
        return len(self.posterior.free) + self.scaled.index(subset)

    def variables(self, theta: Array) -> dict[str, Array]:
        """The PyMC model's free variables (chain, draw, ...), from theta (size, chain, draw)."""
        variables, theta = {}, np.moveaxis(theta, 0, -1)
        for subset in self.model.sets:
            if subset.is_fixed:
                continue
            values = theta[..., self.positions(subset)]
            if subset.learns_scale:
                scale = variables[subset.scale_variable] = np.exp(
                    theta[..., self.scale_position(subset)]
                )
                values = values / scale[..., None, None]
            elif subset.kind != "direct":
                values = np.exp(values) if subset.kind == "positive" else values / subset.constant
            shape = subset.shape(self.model.outputs_of(subset))
            variables[subset.variable] = values.reshape(*theta.shape[:2], *shape)
        return variables

    def _places(self, subset: CoefficientSet, likelihood: Likelihood) -> Array:
        outputs = self.model.outputs_of(subset)
        start = likelihood.spans[subset.predictor].start
        return start + subset.columns[:, None] * outputs + np.arange(subset.first_output, outputs)

    def _positive(self, prior: Prior, substitute: Prior) -> Prior:
        self.exact &= prior.has_positive_density
        return prior if prior.has_positive_density else substitute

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
        grid = math.log(self.problem.defaults.unit) + np.linspace(-40, 40, 321)
        return grid[160 if prior.is_improper else prior.density_of_log(grid).argmax()]


def _likelihood(problem: RegressionProblem) -> Likelihood:
    model, rows = problem.model, problem.rows
    *of_parameters, dense = problem.matrices
    assert dense is not None
    grouped = None
    if model.design.groups:
        starts = np.arange(len(rows.y) + 1)
        grouped = sparse.hstack(
            [
                sparse.csr_array(
                    (group.multiplier(problem.values), problem.values[group.key], starts),
                    shape=(len(rows.y), len(group.levels)),
                )
                for group in model.design.groups
            ],
            format="csr",
        )
        if grouped.shape[1] <= MOST_DENSE_EFFECTS:
            dense, grouped = np.hstack([dense, grouped.toarray()]), None
    predictors = [
        *(
            Predictor(matrix, lower=b.lower)
            for b, matrix in zip(model.positive, of_parameters, strict=True)
        ),
        Predictor(dense, grouped, model.outputs, unit=problem.defaults.unit),
    ]
    return Likelihood(model.likelihood, rows.y, rows.counts, predictors)
