"""A regression as a PyMC model. This is its definition: every sampler draws from its posterior.

Pooled weights are scale * z, with z standard normal. NUTS moves in z * (scale / origin) ** c
instead, with the c from 0 to 1 that leaves this least dependent on the scale (Gorinova, Moore and
Hoffman, arXiv:1906.03028). The posterior of z is the same for every c.
"""

from typing import Any

import numpy as np
import xarray as xr

from bayespp.inference import pooled
from bayespp.models.priors import Prior
from bayespp.models.regression.builder import RegressionProblem
from bayespp.models.regression.coefficients import ETA
from bayespp.models.regression.model import Regression


def define(problem: RegressionProblem, for_nuts: bool = False) -> Any:
    import pymc as pm
    import pytensor.tensor as pt

    model, response = problem.model, problem.rows.response
    with pm.Model(coords=model.coords()) as definition:
        free = {}
        for subset in model.sets:
            name, shape = subset.variable, subset.shape(model.outputs_of(subset))
            if isinstance(prior := subset.prior, Prior) and subset.kind == "direct":
                free[name] = prior.variable(name, shape=shape)
            elif isinstance(prior, Prior):
                bounded = subset.scale_variable if subset.learns_scale else name
                free[bounded] = prior.bounded_variable(bounded, subset.link)
                if for_nuts and prior.name == "LogNormal":  # PyMC would start at its mean
                    definition.set_initval(free[bounded], np.exp(prior.arguments.get("mu", 0)))
            if subset.learns_scale and for_nuts:
                power = pm.Data(f"{name}_power", np.full(shape, 0.5))
                sd = (subset.scale(free) / pm.Data(f"{name}_origin", 1.0)) ** power
                moved = pm.Normal(f"{name}_moved", 0, sd, shape=shape)
                free[name] = pm.Deterministic(name, moved / sd)
            elif subset.kind == "pooled":
                free[name] = pm.Normal(name, shape=shape)

        *of_parameters, of_eta = coefficients = model.coefficients(free, pt.ones((1, 1)), pt)
        for name, (dims, values) in model.quantities(coefficients, pt).items():
            if name not in free:
                pm.Deterministic(name, values, dims=dims or None)

        eta = pm.Data("design", problem.matrices[ETA]) @ of_eta[: model.design.width]
        for number, (group, span) in enumerate(model.design.group_spans.items(), 1):
            members = pm.Data(f"group{number}_member", span.start + problem.values[group.key])
            multiplier = pm.Data(f"group{number}_multiplier", group.multiplier(problem.values))
            eta += of_eta[members] * multiplier[:, None]
        parameters = []
        for subset, own in zip(model.parameter_sets, of_parameters, strict=True):
            name = f"{model.likelihood.alias(subset.name)}_design"
            matrix = problem.matrices[subset.predictor]
            linked = own[0, 0] if matrix is None else pm.Data(name, matrix) @ own[:, 0]
            parameters.append(subset.parameter(linked, pt))

        distribution, arguments = model.likelihood.in_pymc(pm, eta, *parameters)
        whole = model.likelihood.support.discrete
        y = pm.Data("observed", response.value.astype(np.int64 if whole else float))
        outcome = distribution("outcome", **arguments, observed=y, shape=eta.shape[:1])
        if (response.counts != 1).any():
            further = pm.Data("case_weights", response.counts) - 1
            pm.Potential("further_cases", (further * pm.logp(outcome, y)).sum())
    return definition


def centring(model: Regression, draws: xr.Dataset) -> dict[str, Any]:
    """The powers and origins that suit these draws."""
    data, powers = {}, np.linspace(0, 1, 11)
    for subset in (each for each in model.sets if each.learns_scale):
        z, logs = pooled(draws[subset.variable]), np.log(pooled(draws[subset.scale_variable]))
        spreads = [(z.T * np.exp(power * (logs - logs.mean()))).std(axis=-1).T for power in powers]
        data[f"{subset.variable}_power"] = powers[np.argmin(spreads, axis=0)]
        data[f"{subset.variable}_origin"] = np.exp(logs.mean())
    return data
