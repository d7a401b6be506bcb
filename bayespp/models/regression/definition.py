"""A regression as a PyMC model. This is its definition: every sampler draws from its posterior."""

from typing import Any

import numpy as np

from bayespp.models.priors import Prior
from bayespp.models.regression.specify import RegressionProblem


def define(problem: RegressionProblem) -> Any:
    import pymc as pm
    import pytensor.tensor as pt

    model, rows = problem.model, problem.rows
    with pm.Model(coords=model.coords()) as definition:
        free = {}
        for subset in model.sets:
            shape = subset.shape(model.outputs_of(subset))
            if subset.kind == "pooled":
                free[subset.variable] = pm.Normal(subset.variable, shape=shape)
            if not isinstance(subset.prior, Prior):
                continue
            if subset.kind == "direct":
                free[subset.variable] = subset.prior.variable(subset.variable, shape=shape)
            else:
                name = subset.scale_variable if subset.learns_scale else subset.variable
                free[name] = subset.prior.positive_variable(name)
        coefficients = model.coefficients(free, pt.ones((1, 1)), pt)
        for name, (dims, values) in model.quantities(coefficients, pt).items():
            if name not in free:
                pm.Deterministic(name, values, dims=dims or None)

        *of_parameters, of_eta = coefficients
        *noise_matrices, matrix = problem.matrices
        eta = pm.Data("design", matrix) @ of_eta[: model.design.width]
        spans = model.design.spans()[len(model.design.terms) :]
        for number, (group, span) in enumerate(zip(model.design.groups, spans, strict=True), 1):
            members = pm.Data(f"group{number}_member", span.start + problem.values[group.key])
            multiplier = pm.Data(f"group{number}_multiplier", group.multiplier(problem.values))
            eta += of_eta[members] * multiplier[:, None]
        parameters = [
            subset.lower
            + pt.exp(log[0, 0] if noise is None else pm.Data("noise_design", noise) @ log[:, 0])
            for subset, log, noise in zip(
                model.positive, of_parameters, noise_matrices, strict=True
            )
        ]
        distribution, arguments = model.likelihood.in_pymc(pm, eta, *parameters)
        whole = getattr(model.likelihood, "discrete", True)
        y = pm.Data("observed", rows.y.astype(np.int64) if whole else rows.y)
        outcome = distribution("outcome", **arguments, observed=y, shape=eta.shape[:1])
        if (rows.counts != 1).any():
            further = pm.Data("case_weights", rows.counts) - 1
            pm.Potential("further_cases", (further * pm.logp(outcome, y)).sum())
    return definition
