"""Observed variables that depend on a row's class, and so tell of it: a Bayes classifier's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import clone_replace
from pytensor.tensor.random.basic import MvNormalRV

from bayespp.models.graphs.over_draws import OverDraws
from bayespp.models.graphs.reading import (
    at_observed_values,
    depends_on,
    holder_of,
    parameters_of,
    per_row,
    rebuilt,
)
from bayespp.support import Array

CLASS = "the row's class"


def children_of(model: Any, rv: Any) -> list[Any]:
    """The other observed variables whose distributions depend on the value of `rv`."""
    own = [rv, holder_of(model, rv)]
    others = (each for each in model.observed_RVs if each is not rv)
    return [each for each in others if any(depends_on(p, own) for p in parameters_of(each))]


def gap_name(child: Any) -> str:
    """Of the mask of rows that lack a variable. Its container cannot say so if it holds codes."""
    return f"lacks {child.name}"


class BayesRule:
    """p(class | row, draw), and the draw's density at the row, which is its weight."""

    def __init__(
        self,
        model: Any,
        rv: Any,
        children: Sequence[Any],
        sampled: Mapping[str, Any],
        containers: Mapping[str, Any],
    ) -> None:
        # pm.logp may copy the random variables that it meets, so plain inputs stand in for them.
        inputs = {name: each.type() for name, each in sampled.items()}
        swaps = {sampled[name]: each for name, each in inputs.items()}
        given = {CLASS: holder_of(model, rv), **containers}
        rows = {
            k: pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape[1:])) for k, v in given.items()
        }
        swaps |= {given[name]: each for name, each in rows.items()}
        logs, self.normals = [], []
        for child in children:
            parts = at_observed_values(model, child.owner.inputs)
            twin = child.owner.clone_with_new_inputs(parts, strict=False).outputs[child.index]
            graphs: Any = [twin, model.rvs_to_values[child]]
            graphs = clone_replace(graphs, swaps, rebuild_strict=False)
            twin, value = graphs
            if _is_normal_by_class(twin, value, rows[CLASS], [rows[name] for name in containers]):
                parameters = twin.owner.op.dist_params(twin.owner)
                both = [pt.atleast_Nd(each, n=2 + at) for at, each in enumerate(parameters)]
                compiled = (OverDraws(model, rv, each, inputs, rows) for each in (both, [value]))
                self.normals.append(_NormalByClass(gap_name(child), *compiled))
                continue
            if twin.type.shape[0]:  # it has the training rows' number built in
                size = tuple(value.shape)[: value.ndim - twin.owner.op.ndim_supp]
                twin = rebuilt(twin, size, lambda parameter, _: parameter, set())
            rows[gap_name(child)] = gaps = pt.vector(dtype="bool")
            logs.append(pt.where(gaps, 0, per_row(seen_density(twin, value))))
        self.others = OverDraws(model, rv, [sum(logs)], inputs, rows) if logs else None

    def __call__(self, priors: Array, values: Mapping[str, Array], rows: int) -> list[Array]:
        """`priors` are (rows or 1, classes, draws)."""
        _, classes, draws = priors.shape
        logs = np.zeros((rows, classes, draws))
        for label in range(classes):
            for normal in self.normals:
                logs[:, label] += normal(values, label, rows, draws)
            if self.others:
                own = {**values, CLASS: np.full(rows, label)}
                logs[:, label] += self.others(own, rows, draws)[0]
        with np.errstate(all="ignore"):
            logs += np.log(priors)
            peak = logs.max(axis=1, keepdims=True)
            logs -= peak
            total = np.exp(logs, out=logs).sum(axis=1, keepdims=True)
            logs /= total
            # A draw under which the row is impossible has no weight.
            np.copyto(logs, priors, where=(is_impossible := np.isneginf(peak)))
            return [logs, np.where(is_impossible, peak, peak + np.log(total))[:, 0]]


@dataclass(frozen=True)
class _NormalByClass:
    """A multivariate normal that a class's rows share. PyTensor would factor it for each row."""

    gap: str
    parameters: OverDraws
    observed: OverDraws

    def __call__(self, values: Mapping[str, Array], label: int, rows: int, draws: int) -> Array:
        """Log densities (rows, draws) of the entries that are not NaN."""
        [mean], [covariance] = self.parameters({**values, CLASS: np.array([label])}, 1, draws)
        centre = mean.mean(axis=1)
        observed = self.observed(values, rows, 1)[0][..., 0] - centre
        seen = ~(np.isnan(observed) | values[self.gap][:, None])
        patterns, which = np.unique(seen, axis=0, return_inverse=True)
        logs = np.zeros((rows, draws))
        for at, kept in enumerate(patterns):
            own = np.moveaxis(covariance[np.ix_(kept, kept)], 2, 0)
            precision, offset = np.linalg.inv(own), (mean.T - centre)[:, kept]
            x, pull = observed[np.ix_(which == at, kept)], np.matvec(precision, offset)
            products = (x[:, :, None] * x[:, None]).reshape(len(x), -1)
            sign, volume = np.linalg.slogdet(2 * np.pi * own)
            constant = np.vecdot(offset, pull) + np.where(sign > 0, volume, np.inf)
            logs[which == at] = (
                x @ pull.T - (products @ precision.reshape(draws, -1).T + constant) / 2
            )
        return logs


def _is_normal_by_class(rv: Any, value: Any, labels: Any, containers: Sequence[Any]) -> bool:
    if not (isinstance(op := rv.owner.op, MvNormalRV) and value.ndim == 2) or depends_on(
        value, [labels]
    ):
        return False
    return not any(depends_on(each, containers) for each in op.dist_params(rv.owner))


def seen_density(rv: Any, value: Any) -> Any:
    """The log density of the entries that are not NaN: the others are integrated out."""
    gaps, op = pt.isnan(value), rv.owner.op
    if isinstance(op, MvNormalRV):
        (mean, covariance), unit = op.dist_params(rv.owner), pt.eye(value.shape[-1])
        confined = pt.where(gaps[..., None] | gaps[..., None, :], unit, covariance)
        logs = pm.logp(pm.MvNormal.dist(0, confined), pt.where(gaps, 0, value - mean))
        return logs + gaps.sum(axis=-1) * np.log(2 * np.pi) / 2
    if not op.ndim_supp:
        return pt.where(gaps, 0, pm.logp(rv, pt.where(gaps, 1, value)))
    logs = pm.logp(rv, value)
    return pt.where(gaps.any(axis=-1) & ~pt.isfinite(logs), 0, logs)
