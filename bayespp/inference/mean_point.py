"""The posterior mean of any PyMC model, as a value for each of its variables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors
from scipy.linalg import lstsq, qr
from scipy.sparse import block_array, csr_array, hstack
from scipy.sparse.csgraph import connected_components

from bayespp.errors import SpecError, listing, warn
from bayespp.inference.density import Vectorised
from bayespp.support import Array

NEWTON_STEPS = 30
# These three are in posterior deviations.
NUDGE = 1e-4
SETTLED = 1e-10
TOLERANCE = 0.01


def mean_point(model: Any, observed: Sequence[str], draws: Mapping[str, Array]) -> dict[str, Array]:
    """Each variable's mean, but with the named ones nearest to the `observed` at theirs first.

    The mean of scale * z is not the product of their means. Where the outcome reads z only through
    such a deterministic, z takes the value that puts the deterministic at its own mean.
    """
    free = [rv for rv in model.free_RVs if rv.name in draws]
    if discrete := [rv.name for rv in free if not rv.dtype.startswith("float")]:
        raise SpecError(
            f"The mean of {listing(discrete)} is not a value that the model allows. For a "
            "plug-in, sum discrete parameters out of the model, as pm.Mixture does."
        )
    point = _Point(model, draws)
    missed = point.settle([model[name] for name in observed], point.computed, set())
    values = point.values | point.of(point.computed, point.values)
    if off := sorted(each.name for each in missed if not point.is_at_mean(each, values)):
        warn(
            f"The plug-in cannot put {listing(off)} at the posterior mean: no values of the "
            "parameters give that together with the other means. Each is computed from the "
            "plugged-in parameters instead."
        )
    return {name: each.reshape(draws[name].shape[1:]) for name, each in values.items()}


class _Point:
    """Values by name, each with a leading axis of points. They start as the means."""

    def __init__(self, model: Any, draws: Mapping[str, Array]) -> None:
        self.model, lost = model, {rv for rv in model.basic_RVs if rv.name not in draws}
        named = [each for each in (*model.free_RVs, *model.deterministics) if each.name in draws]
        self.computed = [
            each
            for each in named
            if each not in model.free_RVs and lost.isdisjoint(ancestors([each], model.basic_RVs))
        ]
        self.given = [each for each in named if each not in self.computed]
        self.functions: dict[tuple[Any, ...], Vectorised] = {}
        # Stored draws of a deterministic are out of date if pm.do has changed its parts.
        self.draws = {**draws, **self.of(self.computed, draws)}
        self.means = {k: v[:1] + (v - 1.0 * v[:1]).mean(axis=0) for k, v in self.draws.items()}
        self.units = {
            k: v.std(axis=0) + 1e-6 * abs(self.means[k]) + 1e-300 for k, v in self.draws.items()
        }
        self.values = dict(self.means)

    def of(self, wanted: Sequence[Any], values: Mapping[str, Array]) -> dict[str, Array]:
        if not (wanted and self.given):
            return {}
        if (key := tuple(wanted)) not in self.functions:
            self.functions[key] = Vectorised(self.given, wanted)
        found = self.functions[key](_alike([values[each.name] for each in self.given]))
        return {each.name: own for each, own in zip(wanted, found, strict=True)}

    def misses(self, name: str, values: Mapping[str, Array]) -> Array:
        return ((values[name] - self.means[name]) / self.units[name]).reshape(len(values[name]), -1)

    def is_at_mean(self, variable: Any, values: Mapping[str, Array]) -> bool:
        return bool((abs(self.misses(variable.name, values)) < TOLERANCE).all())

    def settle(self, readers: list[Any], named: list[Any], fixed: set[Any]) -> list[Any]:
        """Put the nearest of `named` to `readers` at their means, and return those that fail."""
        read = set(ancestors(readers, [*self.given, *named]))
        targets = sorted(read.intersection(named), key=str)
        behind, before = set(ancestors(targets, self.given)), dict(self.values)
        moved = self._needed(targets, behind.intersection(self.model.free_RVs) - read - fixed)
        # A named scale that the moved variables do not bear on can have its own mean too.
        inner = [
            each
            for each in behind.intersection(named) - read
            if set(moved).isdisjoint(ancestors([each], self.given))
        ]
        missed = self.settle(targets, inner, fixed | read) if inner else []
        if moved:
            self.values = _Move(self, targets, moved).solved()
        found = self.of(targets, self.values)
        if not (failed := [each for each in targets if not self.is_at_mean(each, found)]):
            return missed
        self.values = before
        return failed + self.settle(readers, [each for each in named if each not in failed], fixed)

    def _needed(self, targets: list[Any], hidden: set[Any]) -> list[Any]:
        """The variables that move the targets in a way that those before them cannot.

        Large and unbounded ones come first, so a population's centre and scale keep their means.
        """
        if not hidden:
            return []
        transforms = self.model.rvs_to_transforms
        order = sorted(
            hidden,
            key=lambda rv: (-self.means[rv.name].size, -rv.ndim, bool(transforms[rv]), rv.name),
        )
        move, needed = _Move(self, targets, order), []
        slopes = move.slopes(move.start)
        slopes /= np.linalg.norm(slopes, axis=0) + 1e-300
        spanned = csr_array((len(slopes), 0))
        for rv, own in zip(order, np.split(slopes, move.ends[:-1], axis=1), strict=True):
            ways, sizes = _basis(own - spanned @ (spanned.T @ own))
            if (sizes > 10 * NUDGE).any():
                needed.append(rv)
                spanned = hstack([spanned, csr_array(ways[:, sizes > 1e-8])], "csr")
        return needed


class _Move:
    """The targets' misses as a function of some variables, joined on their unconstrained scales."""

    def __init__(self, point: _Point, targets: list[Any], moved: list[Any]) -> None:
        self.point, self.targets, self.moved = point, targets, moved
        pairs = [(rv, point.model.rvs_to_transforms[rv]) for rv in moved]
        forth = [by.forward(rv, *rv.owner.inputs) if by else rv.copy() for rv, by in pairs]
        inputs = [each.type() for each in forth]
        back = [
            by.backward(own, *rv.owner.inputs) if by else own.copy()
            for (rv, by), own in zip(pairs, inputs, strict=True)
        ]
        self.back = Vectorised([*inputs, *point.given], back)
        found = Vectorised(point.given, forth)(
            [np.concatenate([point.values[v.name], point.draws[v.name]]) for v in point.given]
        )
        self.shapes = [each.shape[1:] for each in found]
        self.ends = np.cumsum([each[0].size for each in found])
        joined = np.hstack([each.reshape(len(each), -1) for each in found])
        self.start, self.unit = joined[0], np.ma.masked_invalid(joined[1:]).std(axis=0).filled(0)

    def values(self, at: Array) -> dict[str, Array]:
        parts = zip(np.split(at, self.ends[:-1], axis=1), self.shapes, strict=True)
        inputs = [part.reshape(len(at), *shape) for part, shape in parts]
        found = self.back(_alike([*inputs, *(self.point.values[v.name] for v in self.point.given)]))
        return self.point.values | {rv.name: own for rv, own in zip(self.moved, found, strict=True)}

    def misses(self, at: Array) -> Array:
        found = self.point.of(self.targets, self.values(at))
        return np.hstack([self.point.misses(name, found) for name in found])

    def slopes(self, at: Array) -> Array:
        misses = self.misses(np.vstack([at, at + np.diag(NUDGE * self.unit)]))
        return np.nan_to_num((misses[1:] - misses[0]).T / NUDGE, posinf=0, neginf=0)

    def solved(self) -> dict[str, Array]:
        """By Newton's method, with each step halved as often as serves best."""
        at, [miss] = self.start, self.misses(self.start[None])
        for _ in range(NEWTON_STEPS):
            if not SETTLED < abs(miss).max() < np.inf:
                break
            step = self.unit * _least_squares(self.slopes(at), miss)
            tried = at - step * 0.5 ** np.arange(10)[:, None]
            misses = self.misses(tried)
            sizes = np.nan_to_num(np.hypot.reduce(abs(misses), axis=1), nan=np.inf)
            if not sizes.min() < 0.99 * np.linalg.norm(miss):
                break
            at, miss = tried[sizes.argmin()], misses[sizes.argmin()]
        return self.values(at[None])


def _basis(matrix: Array) -> tuple[Array, Array]:
    """Orthonormal columns that span those of a matrix, and how much each adds to those before."""
    ways, sizes = np.zeros(matrix.shape), np.zeros(matrix.shape[1])
    for rows, columns in _independent_parts(matrix):
        own, upper, _ = qr(matrix[np.ix_(rows, columns)], mode="economic", pivoting=True)
        ways[np.ix_(rows, columns[: len(upper)])] = own
        sizes[columns[: len(upper)]] = abs(upper.diagonal())
    return ways, sizes


def _least_squares(matrix: Array, wanted: Array) -> Array:
    found = np.zeros(matrix.shape[1])
    for rows, columns in _independent_parts(matrix):
        own = matrix[np.ix_(rows, columns)]
        found[columns] = lstsq(own, wanted[rows], 1e-10, lapack_driver="gelsy")[0]
    return found


def _independent_parts(matrix: Array) -> Iterator[tuple[Array, Array]]:
    """Rows and columns that meet no others, as a group's do. All at once would take cubic time."""
    links = csr_array(matrix != 0)
    graph = block_array([[None, links], [links.T, None]])
    labels = connected_components(graph, directed=False)[1]
    order = np.argsort(labels, kind="stable")
    for part in np.split(order, np.bincount(labels).cumsum()[:-1]):
        if len(part) > 1:
            yield part[part < len(matrix)], part[part >= len(matrix)] - len(matrix)


def _alike(values: list[Array]) -> list[Array]:
    """With as many points each."""
    count = max(map(len, values))
    return [np.broadcast_to(each, (count, *each.shape[1:])) for each in values]
