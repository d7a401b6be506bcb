"""An observed variable's own distribution, for some rows under all draws."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.random import basic

from bayespp.errors import SpecError
from bayespp.models.families import Gamma, LogNormal, NegativeBinomial, Normal, Poisson, Student
from bayespp.models.graphs.bayes_rule import BayesRule
from bayespp.models.graphs.over_draws import OverDraws
from bayespp.models.graphs.reading import kind_of, rebuilt, uncensored
from bayespp.models.graphs.simulated import Simulator
from bayespp.predictive import (
    BinaryBlock,
    ClassBlock,
    DenseBlock,
    Distribution,
    Mixture,
    Tails,
    normalised,
)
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
    """From draws and rows to the parameters of the observed variable, before any censoring.

    `sampled` and `containers` are as for `OverDraws`. The `children` are observed variables that
    depend on this one.
    """

    def __init__(
        self,
        model: Any,
        rv: Any,
        sampled: Mapping[str, Any],
        containers: Mapping[str, Any],
        children: Sequence[Any] = (),
    ) -> None:
        self.rv, self.containers, self.children = rv, containers, children
        self._plain = uncensored(rv)
        parameters = self._parameters({*sampled.values(), *containers.values(), *model.basic_RVs})
        self._over_draws = OverDraws(model, rv, parameters, sampled, containers)
        self._bayes_rule = BayesRule(model, rv, children, sampled, containers) if children else None

    def _parameters(self, given: set[Any]) -> list[Any]:
        """Each with one leading axis for the rows."""
        node, op = self._plain.owner, self._plain.owner.op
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
                rebuilt(self._plain, (size,), placeholder, given), size, placeholders
            )
        except (ValueError, TypeError, NotImplementedError) as error:
            raise SpecError(
                f"The {kind_of(self._plain)} of {self.rv.name!r} cannot be taken apart "
                f"({error}). Draw its outcomes with pm.sample_posterior_predictive, and pass them "
                "through NumericPredictive.from_draws to Fit.from_predictive."
            ) from error
        return parameters

    def parameters(self, values: Mapping[str, Array], rows: int, draws: int) -> list[Array]:
        """Each is (rows or 1, ..., draws)."""
        found = self._over_draws(values, rows, draws)
        return self._bayes_rule(_chances(found[0]), values, rows) if self._bayes_rule else found

    def block(self, parameters: Sequence[Array], rows: int) -> ClassBlock | Mixture:
        def per_row(values: Array) -> Array:
            return np.broadcast_to(values, (rows, *values.shape[1:]))

        if self.simulator is not None:
            return self.simulator.sample([per_row(each) for each in parameters])
        if has_classes(self.rv):
            chances, *evidence = map(per_row, parameters)
            if not evidence and chances.ndim == 2 and _are_valid(chances):
                return BinaryBlock.of_probabilities(chances)
            if not evidence:
                return DenseBlock(_chances(chances))
            is_possible = np.isfinite(evidence[0].max(axis=1, keepdims=True))
            if not is_possible.all():
                chances = np.where(is_possible[:, None], chances, np.nan)
            return DenseBlock(chances, normalised(np.where(is_possible, evidence[0], 0)))
        family: Any = _EXACT[type(self._plain.owner.op)](*parameters)
        return Mixture(type(family)(**vars(family) | {"eta": per_row(family.eta)}))

    def tails(self, parameters: Sequence[Array]) -> Tails:
        """The heaviest under any of these parameters."""
        if self.simulator is not None:
            return self.simulator.tails(parameters)
        family: Any = _EXACT[type(self._plain.owner.op)](*parameters)
        return family.tails({name: float(np.nanmin(v)) for name, v in vars(family).items()})


def _chances(p: Array) -> Array:
    """(rows, classes, draws), and NaN where they are invalid."""
    p = np.stack([1 - p, p], axis=1) if p.ndim == 2 else p
    return p if _are_valid(p) else np.where(p > -1e-12, np.maximum(p, 0), np.nan)


def _are_valid(p: Array) -> bool:
    return bool(p.min(initial=0) >= 0 and p.max(initial=1) <= 1)
