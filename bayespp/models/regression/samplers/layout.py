"""The PyMC model's posterior as a density over one plain vector, and that vector's variables."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bayespp.errors import SpecError
from bayespp.models.families import ArrayFamily
from bayespp.models.links import LINKS
from bayespp.models.priors import Prior
from bayespp.models.regression.builder import RegressionProblem, scale_prior
from bayespp.models.regression.coefficients import ETA, CoefficientSet
from bayespp.models.regression.samplers.gaussian import compressed
from bayespp.models.regression.samplers.likelihood import MOST_DENSE_EFFECTS, Likelihood, Predictor
from bayespp.models.regression.samplers.posterior import LogPosterior
from bayespp.support import Array


class Layout:
    """A prior with no array form gets a substitute, which serves only to check propriety."""

    def __init__(self, problem: RegressionProblem) -> None:
        self.problem, self.model = problem, problem.model
        self.by_row = _likelihood(problem)
        likelihood = compressed(self.by_row)
        size = likelihood.size
        self.places = {subset: self._places(subset, likelihood) for subset in self.model.sets}
        self.scaled = [subset for subset in self.model.sets if subset.learns_scale]

        value, mean, precision, signs = np.zeros((4, size))
        pools, is_free = np.zeros((size, len(self.scaled))), np.zeros(size, bool)
        scale_priors: list[Prior] = []
        of_parameters, noise = {}, None
        value[likelihood.spans[-1]][: self.model.outputs] = problem.defaults.centre
        for subset, places in self.places.items():
            is_free[places] = not subset.is_fixed
            signs[places] = np.reshape(subset.signs or 0, (-1, 1))
            if subset.kind == "parameter":
                default = problem.defaults.parameters[subset.predictor]
                start = subset.constant if subset.is_fixed else default.start
                value[places] = LINKS[subset.link].forward(start, np)
                if isinstance(subset.prior, Prior):
                    prior = subset.prior if subset.has_array_prior else default.prior
                    of_parameters[places.item()] = partial(prior.log_density, subset.link)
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
                    subset.prior if subset.has_array_prior else scale_prior(problem.defaults.unit)
                )
            else:
                substitute = 0.0, float(not subset.prior.is_improper)
                mean[places], precision[places] = subset.prior.as_cut_gaussian() or substitute
                signs[places] = subset.prior.sign if subset.has_array_prior else 0

        free = np.flatnonzero(is_free)
        self.position = np.cumsum(is_free) - 1
        self.posterior = LogPosterior(
            likelihood=likelihood,
            fixed=value,
            free=free,
            mean=mean[free],
            precision=precision[free],
            pools=pools[free],
            signs=signs[free],
            scalar_priors={int(self.position[at]): prior for at, prior in of_parameters.items()}
            | {at: partial(p.log_density, "log") for at, p in enumerate(scale_priors, len(free))},
            start=np.concatenate(
                [value[free], [self._scale_start(prior) for prior in scale_priors]]
            ),
            noise=None if noise is None else int(self.position[noise]),
            is_noise_orthogonal=noise is not None and self._is_noise_orthogonal(),
        )

    def positions(self, subset: CoefficientSet) -> Array:
        """Where a free set's coefficients are in theta: (columns, outputs)."""
        return self.position[self.places[subset]]

    def scale_position(self, subset: CoefficientSet) -> int:
        return len(self.posterior.free) + self.scaled.index(subset)

    def variables(self, theta: Array) -> dict[str, Array]:
        """The PyMC model's free variables (chain, draw, ...), from theta (chain, draw, size).

        They take over its memory, since a copy of many groups' draws costs as much as making them.
        """
        variables = {}
        for subset in self.model.sets:
            if subset.is_fixed:
                continue
            at = self.positions(subset)
            is_run = at.size and (np.diff(at.ravel()) == 1).all()
            values = theta[..., slice(at.flat[0], at.flat[-1] + 1) if is_run else at.ravel()]
            if subset.learns_scale:
                variables[subset.scale_variable] = np.exp(theta[..., self.scale_position(subset)])
                values /= variables[subset.scale_variable][..., None]
            elif subset.kind == "parameter":
                values = LINKS[subset.link].inverse(values, np)
            elif subset.kind == "pooled":
                values = values / subset.constant
            shape = subset.shape(self.model.outputs_of(subset))
            variables[subset.variable] = values.reshape(*theta.shape[:2], *shape)
        return variables

    def _places(self, subset: CoefficientSet, likelihood: Likelihood) -> Array:
        outputs = self.model.outputs_of(subset)
        own = subset.columns[:, None] * outputs + np.arange(subset.first_output, outputs)
        return likelihood.positions[subset.predictor][own]

    def _is_noise_orthogonal(self) -> bool:
        """Censoring ties it to eta, and the mean of its own group effects can stand in for it."""
        family = self.by_row.family
        own = self.model.submodels.get(family.noise or "")
        is_tied = self.by_row.response.is_censored or bool(own and own.groups)
        return family.has_orthogonal_noise and not is_tied

    def _scale_start(self, prior: Prior) -> float:
        """The prior's own mode, if it has one within reach."""
        grid = math.log(self.problem.defaults.unit) + np.linspace(-40, 40, 321)
        return grid[160 if prior.is_improper else prior.log_density("log", grid).argmax()]


def _predictor(problem: RegressionProblem, position: int, **options: Any) -> Predictor:
    design, dense = problem.model.designs[position], problem.matrices[position]
    values = problem.values
    if not (design and design.groups):
        return Predictor(dense, **options)
    starts = np.arange(len(dense) + 1)
    parts = [
        sparse.csr_array((g.multiplier(values), values[g.key], starts), (len(dense), g.width))
        for g in design.groups
    ]
    grouped = sparse.hstack(parts, format="csr")
    if grouped.shape[1] <= MOST_DENSE_EFFECTS:
        return Predictor(np.hstack([dense, grouped.toarray()]), **options)
    return Predictor(dense, grouped, [g.width for g in design.groups], **options)


def _likelihood(problem: RegressionProblem) -> Likelihood:
    model = problem.model
    predictors = [_predictor(problem, s.predictor, parameter=s) for s in model.parameter_sets]
    predictors.append(_predictor(problem, ETA, outputs=model.outputs, unit=problem.defaults.unit))
    if not issubclass(model.likelihood, ArrayFamily):
        raise SpecError(
            "Under a custom family, a flat prior cannot be checked for a proper posterior. "
            "Use a wide Normal prior, or the default."
        )
    return Likelihood(model.likelihood, problem.rows.response, predictors, problem.known)
