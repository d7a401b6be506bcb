"""The family of the model that is sampled: a plain one, averaged over what the members might say.

Each `Move` adds its parameter times some of a row's levels to one of the plain family's predictors.
The levels are uncertain, so the likelihood is a mean over a few equally likely nodes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import Any, ClassVar, Self

import numpy as np

from bayespp.models.families import ArrayFamily, Defaults
from bayespp.models.links import LINKS
from bayespp.models.regression.coefficients import ETA
from bayespp.predictive import Response, Tails
from bayespp.support import Array, Record


@dataclass(frozen=True)
class Move(Record):
    name: str  # of its parameter
    predictor: int
    link: str
    channels: tuple[int, int]  # the first, and the one after the last


@dataclass(frozen=True)
class Blurred(ArrayFamily):
    """Its parameters are the plain family's, then the moves'. The nodes are the last known."""

    plain: ClassVar[type[ArrayFamily]]
    moves: ClassVar[tuple[Move, ...]]

    eta: Array
    parameters: Sequence[Array]
    nodes: Array  # (rows, channels, nodes)

    @classmethod
    def at(cls, eta: Array, *parameters: Array) -> Self:
        return cls(eta, parameters[:-1], parameters[-1])

    @classmethod
    def moved(cls, eta: Any, parameters: Sequence[Any], levels: Any, xp: Any = np) -> list[Any]:
        """The plain family's arguments. In NumPy every array has draws last, and in PyMC none."""
        own = len(parameters) - len(cls.moves) - bool(cls.plain.known)
        values = [*parameters[:own], *parameters[own + len(cls.moves) :]]
        for move, size in zip(cls.moves, parameters[own:], strict=False):
            shift = size * levels[:, slice(*move.channels)]
            if move.predictor == ETA:
                eta = eta + shift
            else:
                link = LINKS[move.link]
                linked = link.forward(values[move.predictor], xp) + shift[:, 0]
                values[move.predictor] = link.inverse(linked, xp)
        return [eta, *values]

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        return cls.plain.defaults(y, counts, classes)

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        *others, nodes = parameters
        count = nodes.get_value().shape[2]
        arguments: dict[str, Any] = {}
        for node in range(count):
            moved = cls.moved(eta, others, nodes[:, :, node], pm.math)
            distribution, own = cls.plain.in_pymc(pm, *moved)
            arguments |= {f"{key} {node}": v for key, v in own.items() if key != "compute_p"}
        return _EqualMixture(pm, distribution, count), arguments

    @classmethod
    def outputs(cls, classes: int) -> int:
        return cls.plain.outputs(classes)

    @classmethod
    def tails(cls, infima: Mapping[str, float]) -> Tails:
        return cls.plain.tails(infima)

    @classmethod
    def derived(cls, intercept: Any, *parameters: Any) -> dict[str, Any]:
        return cls.plain.derived(intercept, *parameters[: -len(cls.moves)])

    def block(self) -> Any:
        """To predict, each draw has a node of its own."""
        eta, *others = self.moved(self.eta, self.parameters, self.nodes)
        return self.plain.at(eta, *others).block()

    def logpdf(self, y: Array) -> Array:
        return self.log_likelihood(Response(y[:, 0], np.ones(len(y))))

    def score(self, y: Array) -> Sequence[Array]:
        return self.gradient(Response(y[:, 0], np.ones(len(y))))

    def log_likelihood(self, response: Response) -> Array:
        highest, odds = self._odds(response)
        return highest + np.log(odds.mean(axis=0))

    def gradient(self, response: Response) -> Sequence[Array]:
        odds, totals = self._odds(response)[1], []
        for node, share in enumerate(odds / odds.sum(axis=0)):
            by_eta, *by_own = self._components[node][0].gradient(response)
            by_eta, by_moves = by_eta.reshape(len(share), *self.eta.shape[1:]), []
            for move in self.moves:
                by, at = by_eta, move.predictor
                if at != ETA:
                    link = LINKS[move.link]
                    here, usual = self._components[node][1][at], self.parameters[at]
                    by = (by_own[at] * link.slope(link.forward(here, np)))[:, None]
                    by_own[at] = by[:, 0] / link.slope(link.forward(usual, np))
                by_moves.append((by * self.nodes[:, slice(*move.channels), node, None]).sum(axis=1))
            totals.append([by_eta * share[:, None], *(by * share for by in (*by_own, *by_moves))])
        return [reduce(np.add, parts) for parts in zip(*totals, strict=True)]

    @cached_property
    def _components(self) -> list[tuple[ArrayFamily, list[Array]]]:
        """The plain family at each node, and its parameters there."""
        nodes = np.split(self.nodes, self.nodes.shape[2], axis=2)
        arguments = (self.moved(self.eta, self.parameters, each) for each in nodes)
        return [(self.plain.at(*each), each[1:]) for each in arguments]

    def _odds(self, response: Response) -> tuple[Array, Array]:
        logs = np.stack([each.log_likelihood(response) for each, _ in self._components])
        highest = logs.max(axis=0).clip(-1e300)
        logs -= highest
        return highest, np.exp(logs.clip(-700, out=logs), out=logs)


@cache
def blurred(plain: type[ArrayFamily], moves: tuple[Move, ...]) -> Any:
    declared = {"plain": plain, "moves": moves, "support": plain.support, "link": plain.link}
    return type(f"Blurred{plain.__name__}", (Blurred,), declared)


@dataclass(frozen=True)
class _EqualMixture:
    """Stands for a PyMC distribution. Each argument's name ends in its component's number."""

    pm: Any
    component: Any
    count: int

    def __call__(
        self, name: str, observed: Any, dims: Any = None, shape: Any = None, **arguments: Any
    ) -> Any:
        parts = self._parts(arguments)
        return self.pm.Mixture(name, *parts, observed=observed, dims=dims, shape=shape)

    def dist(self, **arguments: Any) -> Any:
        return self.pm.Mixture.dist(*self._parts(arguments))

    def _parts(self, arguments: Mapping[str, Any]) -> tuple[Array, list[Any]]:
        own: list[dict[str, Any]] = [{} for _ in range(self.count)]
        for name, value in arguments.items():
            key, number = name.split()
            own[int(number)][key] = value
        return np.full(self.count, 1 / self.count), [self.component.dist(**each) for each in own]
