"""A PyMC model's free variables as one unconstrained vector, with its compiled density."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from bayespp.support.arrays import Array

type Variables = dict[str, Array]  # a model's free variables by name, each (chain, draw, ...)


class Space:
    def __init__(self, model: Any) -> None:
        self.model = model
        start = model.initial_point()
        self.start = {rv: start[model.rvs_to_values[rv].name] for rv in model.free_RVs}
        ends = np.cumsum([value.size for value in self.start.values()])
        self.spans = {
            rv.name: slice(end - value.size, end)
            for (rv, value), end in zip(self.start.items(), ends.tolist(), strict=True)
        }
        vector = pt.vector("point")
        replacements = {
            model.rvs_to_values[rv]: model.rvs_to_values[rv].type.filter_variable(
                vector[self.spans[rv.name]].reshape(value.shape)
            )
            for rv, value in self.start.items()
        }
        density = pm.pytensorf.rewrite_pregrad(graph_replace(model.logp(), replacements))
        self.with_gradient = pm.compile(
            [vector], [density, pt.grad(density, vector)], trust_input=True
        )

    def unconstrained(self, variables: Mapping[str, Array]) -> Array:
        """(draws, size). Values outside a prior's support are scattered around its centre."""
        columns: list[Array] = []
        for rv, start in self.start.items():
            values = variables[rv.name].reshape(-1, *variables[rv.name].shape[2:])
            with np.errstate(all="ignore"):
                values = self._transformed(rv, values, "forward")
            scatter = np.random.default_rng(len(columns)).standard_normal(values.shape)
            columns.append(
                np.where(np.isfinite(values), values, start + scatter).reshape(len(values), -1)
            )
        return np.hstack(columns)

    def constrained(self, points: Array) -> Variables:
        return {
            rv.name: self._transformed(
                rv,
                points[..., self.spans[rv.name]].reshape(*points.shape[:2], *start.shape),
                "backward",
            )
            for rv, start in self.start.items()
        }

    def _transformed(self, rv: Any, values: Array, direction: str) -> Array:
        transform = self.model.rvs_to_transforms.get(rv)
        if transform is None:
            return values
        graph = getattr(transform, direction)(pt.as_tensor(values), *rv.owner.inputs)
        return graph.eval(mode="FAST_COMPILE")
