"""Reading and copying PyMC graphs, without changing them."""

import inspect
import threading
from collections.abc import Callable, Iterable
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.shape_utils import _change_dist_size, change_dist_size
from pymc.distributions.truncated import TruncatedRV
from pymc.logprob.abstract import _logprob
from pymc.model.fgraph import clone_model
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

# A compiled function has one set of buffers. It holds Python's lock anyway, so one lock for all
# of them costs nothing, and leaves the objects that own them picklable.
LOCK = threading.RLock()


def copied(model: Any) -> Any:
    """A copy with data containers of its own."""
    # PyMC cannot clone initial values, so they are hidden from it and then put back.
    view = object.__new__(type(model))
    vars(view).update(vars(model), rvs_to_initial_values=dict.fromkeys(model.rvs_to_initial_values))
    copy = clone_model(view)
    for rv, start in model.rvs_to_initial_values.items():
        if start is not None and not isinstance(start, pt.TensorVariable):
            copy.set_initval(copy[rv.name], start)
    return copy


def depends_on(variable: Any, others: Iterable[Any], blockers: Iterable[Any] = ()) -> bool:
    return not set(ancestors([variable], list(blockers))).isdisjoint(others)


def is_index(container: Any, variable: Any) -> bool:
    """Whether the container's values pick entries of something that `variable` depends on."""
    return any(
        index is container or (index.owner is not None and container in index.owner.inputs)
        for each in ancestors([variable])
        if each.owner and isinstance(each.owner.op, AdvancedSubtensor | Subtensor)
        for index in each.owner.inputs[1:]
        if getattr(index, "ndim", 0)
    )


def kind_of(rv: Any) -> str:
    """PyMC's name for a variable's distribution, such as "StudentT"."""
    op = rv.owner.op
    return getattr(op, "_print_name", [type(op).__name__.removesuffix("RV")])[0]


def is_distribution(variable: Any) -> bool:
    kinds = RandomVariable | pm.SymbolicRandomVariable
    return variable.owner is not None and isinstance(variable.owner.op, kinds)


def rebuilt(
    rv: Any, size: Any, placeholder: Callable[[Any, int], Any], given: set[Any], extra: int = 0
) -> Any:
    """The same distribution at another size, each parameter being `placeholder(parameter, axes)`.

    `axes` counts those that one outcome needs. Distributions inside this one, as in a mixture,
    are rebuilt too, unless their values are `given`; `extra` is the axes that such a one adds.
    """
    node, op = rv.owner, rv.owner.op
    if isinstance(op, TruncatedRV):  # it holds its base's inputs, and declares no signature
        *inputs, lower, upper = node.inputs
        base = rebuilt(op.base_rv_op.make_node(*inputs).default_output(), size, placeholder, given)
        return op.rv_op(
            base, placeholder(lower, 0), placeholder(upper, 0), op.max_n_steps, size=size
        )
    changed = {
        parameter: rebuilt(parameter, size, placeholder, given, axes + extra)
        if is_distribution(parameter) and parameter not in given
        else placeholder(parameter, axes + extra)
        for parameter, axes in zip(op.dist_params(node), op.ndims_params, strict=True)
    }
    if isinstance(op, CustomSymbolicDistRV):
        return _custom(op, [changed[each] for each in op.dist_params(node)], size)
    if extra:
        size = (*size, *tuple(pt.broadcast_arrays(*changed.values())[0].shape)[-extra:])
    # This node's types do not agree, but resizing only reads its inputs and builds a sound one.
    inputs = [changed.get(each, each) for each in node.inputs]
    twin = Apply(op, inputs, [each.type() for each in node.outputs]).outputs[rv.index]
    return change_dist_size(twin, size)


def _custom(op: Any, parameters: list[Any], size: Any) -> Any:
    """PyMC resizes a CustomDist with its first parameters, and keeps its functions in closures."""

    def recovered(registry: Any, name: str) -> Any:
        return inspect.getclosurevars(registry.dispatch(type(op))).nonlocals.get(name)

    functions = {"dist": recovered(_change_dist_size, "dist"), "logp": recovered(_logprob, "logp")}
    return pm.CustomDist.dist(*parameters, **functions, ndims_params=op.ndims_params, size=size)


def finite_moments(rv: Any) -> list[Any]:
    """Tensors whose least value bounds the orders of the finite moments; none for light tails."""
    kind, op = kind_of(rv), rv.owner.op
    if kind in ("Cauchy", "HalfCauchy"):
        return [pt.constant(1.0)]
    if kind in ("StudentT", "HalfStudentT", "Pareto", "InverseGamma"):
        return [op.dist_params(rv.owner)[0]]
    if "Mixture" in type(op).__name__ or "Hurdle" in type(op).__name__:
        parts = filter(is_distribution, op.dist_params(rv.owner)[1:])
        return [order for part in parts for order in finite_moments(part)]
    return []
