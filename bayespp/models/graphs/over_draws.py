"""Part of a model's graph, compiled to give its value for some rows under all draws at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors

from bayespp.errors import SpecError, listing
from bayespp.models.graphs.reading import (
    LOCK,
    at_observed_values,
    holder_of,
    is_distribution,
    is_index,
    value_of,
)
from bayespp.support import Array


class OverDraws:
    """`sampled` and `containers` name the variables whose values are supplied: those of the first
    have a leading axis of draws, and those of the second a leading axis of rows."""

    def __init__(
        self,
        model: Any,
        rv: Any,
        outputs: Sequence[Any],
        sampled: Mapping[str, Any],
        containers: Mapping[str, Any],
    ) -> None:
        count, given = pt.lscalar("rows"), {*sampled.values(), *containers.values()}
        outputs = at_observed_values(model, outputs)
        needed = set(ancestors(outputs, list(given)))
        if lost := sorted(str(each) for each in needed - given if is_distribution(each)):
            raise SpecError(
                f"{rv.name!r} depends on {listing(lost)}, of which the posterior has no draws. "
                "Pass the idata that was sampled from this model, with all its variables."
            )
        [trained] = value_of(model.rvs_to_values[rv].shape[:1])
        self.sampled = {
            name: pt.tensor(dtype=each.dtype, shape=(None, *_shape(each, trained)))
            for name, each in sampled.items()
            if each in needed
        }
        # A column that was whole in training need not be so in new rows.
        self.containers = {
            name: pt.tensor(
                dtype=each.dtype if each.dtype == "bool" or is_index(each, outputs) else "float64",
                shape=(None, *each.type.shape[1:]),
            )
            for name, each in containers.items()
            if each in needed
        }
        inputs = self.sampled | self.containers
        swaps = {({**sampled, **containers})[name]: each for name, each in inputs.items()}
        # Where the graph asks how many rows there are, it must get the new number.
        lengths = [model.dim_lengths.get(dim) for dim in model.named_vars_to_dims.get(rv.name, ())]
        swaps |= {each: count.astype(each.dtype) for each in lengths if each in needed}
        if (observed := holder_of(model, rv)) in needed:
            swaps.setdefault(observed, pt.zeros([count], observed.dtype))
        vectorised: list[Any] = vectorize_graph(outputs, swaps)
        results = [
            pt.moveaxis(pt.atleast_Nd(each, n=output.ndim + 1), 0, -1).astype(float)
            for each, output in zip(vectorised, outputs, strict=True)
        ]
        self._function = pm.compile([count, *inputs.values()], results, on_unused_input="ignore")

    def __call__(self, values: Mapping[str, Array], rows: int, draws: int) -> list[Array]:
        """Each output as (rows or 1, ..., draws)."""
        inputs = self.sampled | self.containers
        arguments = [np.array(values[name], each.dtype, order="C") for name, each in inputs.items()]
        with LOCK:
            results = self._function(rows, *arguments)
        return [
            np.ascontiguousarray(each if each.shape[-1] == draws else each.repeat(draws, axis=-1))
            for each in results
        ]


def _shape(variable: Any, rows: int) -> list[int | None]:
    """PyTensor broadcasts only by the lengths that it knows. That of the rows will change."""
    return [None if length == rows > 1 else length for length in variable.type.shape]
