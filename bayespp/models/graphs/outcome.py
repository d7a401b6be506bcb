"""An observed variable's own distribution, for some rows under all draws."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random import basic

from bayespp.errors import SpecError, listing
from bayespp.models.families import Gamma, LogNormal, NegativeBinomial, Normal, Poisson, Student
from bayespp.models.graphs.reading import LOCK, finite_moments, is_index, kind_of, rebuilt
from bayespp.models.graphs.simulated import Simulator
from bayespp.predictive import ClassBlock, DenseBlock, Distribution, Mixture, Tails
from bayespp.support import Array


def _positive(values: Array) -> Array:
    return np.where(values > 0, values, np.nan)


def _log(values: Array) -> Array:
    return np.log(np.where(values >= 0, np.maximum(values, 1e-300), np.nan))


# The package's families from PyTensor's parameters. Invalid ones become NaN, and so no action.
_EXACT: dict[type, Callable[..., Distribution]] = {
    basic.NormalRV: lambda mu, sigma: Normal(mu, _positive(sigma)),
    basic.StudentTRV: lambda nu, mu, sigma: Student(mu, _positive(sigma), _positive(nu)),
    basic.LogNormalRV: lambda mu, sigma: LogNormal(mu, _positive(sigma)),
    basic.GammaRV: lambda shape, scale: Gamma(_log(shape * scale), _positive(shape)),
    basic.ExponentialRV: lambda scale: Gamma(_log(scale), np.ones_like(scale[:1])),
    basic.PoissonRV: lambda mu: Poisson(_log(mu)),
    basic.NegBinomialRV: lambda n, p: NegativeBinomial(_log(n * (1 - p) / p), _positive(n)),
}


def has_classes(rv: Any) -> bool:
    return isinstance(rv.owner.op, basic.BernoulliRV | basic.CategoricalRV)


class Outcome:
    """One compiled graph, from draws and rows to the parameters of the observed variable.

    `sampled` and `containers` name the variables whose values are supplied: those of the first
    have a leading axis of draws, and those of the second a leading axis of rows.
    """

    def __init__(
        self, model: Any, rv: Any, sampled: Mapping[str, Any], containers: Mapping[str, Any]
    ) -> None:
        self.rv, count = rv, pt.lscalar("rows")
        given = {*sampled.values(), *containers.values()}
        parameters = self._parameters(given)
        orders = [order.min() for order in finite_moments(rv)]
        outputs = [*parameters, pt.stack([np.inf, *orders]).min(keepdims=True)]
        needed = set(ancestors(outputs, list(given)))
        if lost := [each.name for each in model.basic_RVs if each in needed - given]:
            raise SpecError(
                f"{rv.name!r} depends on {listing(lost)}, of which the posterior has no draws. "
                "Pass the idata that was sampled from this model, with all its variables."
            )
        self.sampled = {
            name: pt.tensor(dtype=each.dtype, shape=(None, *_unit_axes(each)))
            for name, each in sampled.items()
            if each in needed
        }
        # A column that was whole in training need not be so in new rows.
        self.containers = {
            name: pt.tensor(
                dtype=each.dtype if each.dtype == "bool" or is_index(each, rv) else "float64",
                shape=each.type.shape,
            )
            for name, each in containers.items()
            if each in needed
        }
        inputs = self.sampled | self.containers
        swaps = {({**sampled, **containers})[name]: each for name, each in inputs.items()}
        # Where the graph asks how many rows there are, it must get the new number.
        lengths = [model.dim_lengths.get(dim) for dim in model.named_vars_to_dims.get(rv.name, ())]
        swaps |= {each: count.astype(each.dtype) for each in lengths if each in needed}
        if (observed := model.rvs_to_values[rv]) in needed:
            swaps[observed] = pt.zeros([count], observed.dtype)
        vectorised: list[Any] = vectorize_graph(outputs, swaps)
        results = [
            pt.moveaxis(pt.atleast_Nd(each, n=output.ndim + 1), 0, -1).astype(float)
            for each, output in zip(vectorised, outputs, strict=True)
        ]
        self._function = pm.compile([count, *inputs.values()], results, on_unused_input="ignore")

    def _parameters(self, given: set[Any]) -> list[Any]:
        """Each with one leading axis for the rows."""
        node, op = self.rv.owner, self.rv.owner.op
        self.simulator: Simulator | None = None
        if has_classes(self.rv) or type(op) in _EXACT:
            pairs = zip(op.dist_params(node), op.ndims_params, strict=True)
            return [pt.atleast_Nd(parameter, n=axes + 1) for parameter, axes in pairs]
        parameters, placeholders, size = [], [], pt.lscalar("draws")

        def placeholder(parameter: Any, axes: int) -> Any:
            if isinstance(parameter, pt.TensorConstant) and parameter.data.size == 1:
                return parameter  # PyMC recognises some, such as an infinite bound
            parameters.append(pt.atleast_Nd(parameter, n=axes + 1))
            shape = (None, *parameters[-1].type.shape[1:])
            placeholders.append(pt.tensor(dtype=parameter.dtype, shape=shape))
            return placeholders[-1]

        try:
            self.simulator = Simulator(
                rebuilt(self.rv, (size,), placeholder, given), size, placeholders
            )
        except (ValueError, TypeError, NotImplementedError) as error:
            raise SpecError(
                f"The {kind_of(self.rv)} distribution of {self.rv.name!r} cannot be taken apart "
                f"({error}). Draw its outcomes with pm.sample_posterior_predictive, and pass them "
                "to NumericPredictive.from_draws."
            ) from error
        return parameters

    def parameters(self, values: Mapping[str, Array], rows: int, draws: int) -> list[Array]:
        """Each is (rows or 1, ..., draws). The last is the lowest order of an infinite moment."""
        inputs = self.sampled | self.containers
        arguments = [np.array(values[name], each.dtype, order="C") for name, each in inputs.items()]
        with LOCK:
            results = self._function(rows, *arguments)
        return [np.broadcast_to(each, (*each.shape[:-1], draws)).copy() for each in results]

    def block(self, parameters: Sequence[Array], rows: int) -> ClassBlock | Mixture:
        def per_row(values: Array) -> Array:
            return np.broadcast_to(values, (rows, *values.shape[1:]))

        *parameters, _ = parameters
        if self.simulator is not None:
            return self.simulator.sample([per_row(each) for each in parameters])
        if has_classes(self.rv):
            p = per_row(parameters[0])
            p = np.stack([1 - p, p], axis=1) if p.ndim == 2 else p
            return DenseBlock(np.where(p > -1e-12, np.maximum(p, 0), np.nan))
        family: Any = _EXACT[type(self.rv.owner.op)](*parameters)
        return Mixture(type(family)(**vars(family) | {"eta": per_row(family.eta)}))

    def tails(self, parameters: Sequence[Array]) -> Tails:
        if np.isfinite(power := float(parameters[-1].min())):
            return Tails(power, (False, False))
        lognormal = any(
            each.owner and isinstance(each.owner.op, basic.LogNormalRV)
            for each in ancestors([self.simulator.rv] if self.simulator else [])
        )
        return LogNormal.tails({}) if lognormal or kind_of(self.rv) == "LogNormal" else Tails()


def _unit_axes(variable: Any) -> list[int | None]:
    """PyTensor broadcasts only the axes that it knows to have length one."""
    return [1 if length == 1 else None for length in variable.type.shape]
