"""A regression as a PyMC model. This is its definition: every sampler draws from its posterior.

Pooled weights are scale * z, with z standard normal. NUTS moves in z * (scale / origin) ** c
instead, with the c from 0 to 1 that leaves this least dependent on the scale (Gorinova, Moore and
Hoffman, arXiv:1906.03028). The posterior of z is the same for every c.
"""

from typing import Any

import numpy as np
import xarray as xr

from bayespp.errors import SpecError
from bayespp.inference import pooled
from bayespp.models.design import Design
from bayespp.models.priors import Prior
from bayespp.models.regression.builder import RegressionProblem
from bayespp.models.regression.coefficients import ETA
from bayespp.models.regression.model import Regression
from bayespp.support import Array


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
                moved = pm.Normal(f"{name}_moved", 0, sd, shape=shape, **_kept_to(subset.signs))
                free[name] = pm.Deterministic(name, moved / sd)
            elif subset.signs:
                free[name] = pm.TruncatedNormal(name, 0, 1, **_bounds(subset.signs), shape=shape)
            elif subset.kind == "pooled":
                free[name] = pm.Normal(name, shape=shape)

        *of_parameters, of_eta = coefficients = model.coefficients(free, pt.ones((1, 1)), pt)
        for name, (dims, values) in model.quantities(coefficients, pt).items():
            if name not in free:
                pm.Deterministic(name, values, dims=dims or None)

        def linear(prefix: str, design: Design, matrix: Array, own: Any) -> Any:
            total = pm.Data(f"{prefix}design", matrix) @ own[: design.width]
            for number, (group, span) in enumerate(design.group_spans.items(), 1):
                name = f"{prefix}group{number}"
                members = pm.Data(f"{name}_member", span.start + problem.values[group.key])
                multiplier = pm.Data(f"{name}_multiplier", group.multiplier(problem.values))
                total += own[members] * multiplier[:, None]
            return total

        eta, parameters = linear("", model.design, problem.matrices[ETA], of_eta), []
        for subset, own in zip(model.parameter_sets, of_parameters, strict=True):
            linked = own[0, 0]
            if design := model.submodels.get(subset.name):
                prefix = f"{model.likelihood.alias(subset.name)}_"
                linked = linear(prefix, design, problem.matrices[subset.predictor], own)[:, 0]
            parameters.append(subset.parameter(linked, pt))
        known = problem.known_in_pymc(pm)

        distribution, arguments = model.likelihood.in_pymc(pm, eta, *parameters, *known)
        y = response.value.astype(np.int64 if model.likelihood.support.discrete else float)
        if not response.is_censored:
            _observe("", distribution, arguments, y, response.counts, eta.shape[:1])
        else:
            # One variable for all rows would take the CDF of those that were seen too, and its
            # gradient is not finite at a hurdle's zeros.
            for prefix, rows in (("", response.seen), ("censored_", ~response.seen)):
                at = np.flatnonzero(rows)
                own = {k: v[at] if getattr(v, "ndim", 0) else v for k, v in arguments.items()}
                _observe(prefix, distribution, own, y[at], response.counts[at], at.shape)
    return definition


def _bounds(signs: tuple[int, ...]) -> dict[str, Array | None]:
    sides = np.array(signs)
    return {
        "lower": np.where(sides > 0, 0, -np.inf) if 1 in signs else None,
        "upper": np.where(sides < 0, 0, np.inf) if -1 in signs else None,
    }


def _kept_to(signs: tuple[int, ...]) -> dict[str, Any]:
    """Options that cut a centred normal at zero, which changes its density by a constant."""
    from pymc.distributions.transforms import Interval

    if not signs:
        return {}
    lower, upper = _bounds(signs).values()
    return {
        "transform": Interval(bounds_fn=lambda *_: (lower, upper)),
        "initval": np.array(signs) / 2,
    }


def _observe(
    prefix: str, distribution: Any, arguments: Any, values: Array, counts: Array, shape: Any
) -> None:
    """With a `prefix`, the outcomes are only known to be at least the `values`."""
    import pymc as pm

    y = pm.Data(f"{prefix}observed", values)
    if not prefix:
        logs = pm.logp(distribution("outcome", **arguments, observed=y, shape=shape), y)
    else:
        try:
            whole = distribution.dist(**arguments)
            # pm.logp of a Censored variable would copy the priors, cutting them off from the model.
            logs = pm.logccdf(whole, y - 1 if values.dtype.kind == "i" else y)
        except (AttributeError, NotImplementedError):
            raise SpecError(
                "Censoring needs one of PyMC's own distributions that has a CDF, which this "
                "family is not. Use another."
            ) from None
        pm.Censored(f"{prefix}outcome", whole, upper=y, observed=y, shape=shape)
    if (counts != 1).any():
        further = pm.Data(f"{prefix}case_weights", counts) - 1
        pm.Potential(f"further_{prefix}cases", (further * logs).sum())


def centring(model: Regression, draws: xr.Dataset) -> dict[str, Any]:
    """The powers and origins that suit these draws."""
    data, powers = {}, np.linspace(0, 1, 11)
    for subset in (each for each in model.sets if each.learns_scale):
        z, logs = pooled(draws[subset.variable]), np.log(pooled(draws[subset.scale_variable]))
        spreads = [(z.T * np.exp(power * (logs - logs.mean()))).std(axis=-1).T for power in powers]
        data[f"{subset.variable}_power"] = powers[np.argmin(spreads, axis=0)]
        data[f"{subset.variable}_origin"] = np.exp(logs.mean())
    return data
