"""A regression as a PyMC model. This is its definition: every sampler draws from its posterior."""

from typing import Any

import numpy as np

from bayespp.models.priors import Prior
from bayespp.models.regression.specify import Specified


def define(specified: Specified) -> Any:
    import pymc as pm
    import pytensor.tensor as pt

    model, rows = specified.model, specified.rows
    with pm.Model(coords=model.coords()) as definition:
        free = {}
        for block in model.blocks:
            shape = block.shape(model.outputs_of(block))
            if block.kind == "pooled":
                free[block.variable] = pm.Normal(block.variable, shape=shape)
            if not isinstance(block.prior, Prior):
                continue
            if block.kind == "direct":
                free[block.variable] = block.prior.variable(block.variable, shape=shape)
            else:
                name = block.scale_variable if block.learns_scale else block.variable
                free[name] = block.prior.positive_variable(name)
        coefficients = model.coefficients(free, pt.ones((1, 1)), pt)
        for name, (dims, values) in model.quantities(coefficients, pt).items():
            if name not in free:
                pm.Deterministic(name, values, dims=dims or None)

        *of_parameters, of_eta = coefficients
        *noise_matrices, matrix = specified.matrices
        eta = pm.Data("design", matrix) @ of_eta[: model.design.width]
        spans = model.design.spans()[len(model.design.terms) :]
        for number, (group, span) in enumerate(zip(model.design.groups, spans, strict=True), 1):
            members = pm.Data(f"group{number}_member", span.start + specified.values[group.key])
            multiplier = pm.Data(f"group{number}_multiplier", group.multiplier(specified.values))
            eta += of_eta[members] * multiplier[:, None]
        parameters = [
            block.lower
            + pt.exp(log[0, 0] if noise is None else pm.Data("noise_design", noise) @ log[:, 0])
            for block, log, noise in zip(model.positive, of_parameters, noise_matrices, strict=True)
        ]
        distribution, arguments = model.likelihood.in_pymc(pm, eta, *parameters)
        whole = getattr(model.likelihood, "discrete", True)
        y = pm.Data("observed", rows.y.astype(np.int64) if whole else rows.y)
        outcome = distribution("outcome", **arguments, observed=y, shape=eta.shape[:1])
        if (rows.counts != 1).any():
            further = pm.Data("case_weights", rows.counts) - 1
            pm.Potential("further_cases", (further * pm.logp(outcome, y)).sum())
    return definition
