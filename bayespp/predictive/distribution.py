"""What a mixture needs to know of its components."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bayespp.predictive.response import Response
from bayespp.support import Array

type OfRows = Callable[[Any, Array], Sequence[Array]]  # of some rows' distributions and outcomes

LEAST_LOG = -650  # of a probability, before it underflows


@dataclass(frozen=True)
class Support:
    """Where outcomes can lie: strictly between the bounds, or on an atom.

    If `discrete`, the atoms are the whole numbers from one bound to the other.
    """

    in_words: str = "a number"
    low: float = -math.inf
    high: float = math.inf
    discrete: bool = False
    atoms: tuple[float, ...] = ()

    def contains(self, y: Array) -> Array:
        if self.discrete:
            return (y >= self.low) & (y <= self.high) & (y % 1 == 0)
        return ((y > self.low) & (y < self.high)) | np.isin(y, self.atoms)


@dataclass(frozen=True)
class Tails:
    """Which expectations are finite, on each side.

    E|Y|^q is finite for q below `power`; infinity means every moment. `exponential` says
    whether E exp(t|Y|) is finite for some t > 0 on the (lower, upper) side.
    """

    power: float = math.inf
    exponential: tuple[bool, bool] = (True, True)


class Scale(NamedTuple):
    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]


PLAIN, LOGGED = Scale(np.asarray, np.asarray), Scale(np.log, np.exp)
# For a parameter that matters less and less as it grows, such as degrees of freedom.
FADING = Scale(lambda x: np.log1p(1 / x), lambda u: 1 / np.expm1(u))


class Distribution(ABC):
    """A dataclass of parameters, each (rows or 1, ..., draws): one distribution per row and draw.

    Arguments broadcast against (rows, draws), and so do the results.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    support: ClassVar[Support] = Support()

    @classmethod
    def axes(cls) -> Mapping[str, Scale]:
        """The fields in which it is smooth, each with the scale on which it is most so.

        Any other field is the same in every draw. With no axes, a mixture is never condensed.
        """
        return {}

    @abstractmethod
    def mean(self) -> Array: ...

    @abstractmethod
    def variance(self) -> Array: ...

    @abstractmethod
    def logpdf(self, y: Array) -> Array: ...

    @abstractmethod
    def cdf(self, y: Array) -> Array: ...

    @abstractmethod
    def quantile(self, level: Array) -> Array:
        """The inverse of `cdf`. For counts, a continuous approximation is enough."""

    @abstractmethod
    def lower_partial_moment(self, y: Array) -> Array:
        """E max(y - Y, 0)."""

    def density(self, y: Array) -> Array:
        return np.exp(self.logpdf(y))

    def survival(self, y: Array) -> Array:
        """P(Y >= y). A family overrides it, to keep its digits in the tail."""
        return 1 - self.cdf(np.nextafter(y, -np.inf))

    def log_survival(self, y: Array) -> Array:
        logs = np.log(self.survival(y))
        if (far := logs < LEAST_LOG).any():
            # So far out, the density falls geometrically.
            step = 1 if self.support.discrete else -1e-6 * abs(y)
            here = self.logpdf(y)
            fall = here - self.logpdf(y + step)
            tail = here - np.log(abs(np.expm1(-fall) / step))
            logs = np.where(far & (fall * step > 0), tail, logs)
        return np.where(y <= self.support.low, 0, logs)

    def log_likelihood(self, response: Response) -> Array:
        kind = type(self)
        return self.where(
            response.censored,
            response.value[:, None],
            lambda *at: [kind.log_survival(*at)],
            lambda *at: [kind.logpdf(*at)],
        )[0]

    def where(
        self, mask: Array | None, y: Array, if_set: OfRows, otherwise: OfRows
    ) -> Sequence[Array]:
        """Each function's results on its own rows, so that neither is computed in vain."""
        if mask is None or not mask.any():
            return otherwise(self, y)
        if mask.all():
            return if_set(self, y)
        sides = np.flatnonzero(mask), np.flatnonzero(~mask)
        found = (
            if_set(self.take(sides[0]), y[sides[0]]),
            otherwise(self.take(sides[1]), y[sides[1]]),
        )
        joined = []
        for first, second in zip(*found, strict=True):
            both = np.empty((len(mask), np.broadcast(first[:1], second[:1]).shape[1]))
            both[sides[0]], both[sides[1]] = first, second
            joined.append(both)
        return joined

    def log_mgf(self, t: float) -> Array | None:
        """log E exp(tY), or None if it has no closed form."""
        return None

    def apply(self, change: Callable[[Array], Array]) -> Self:
        return replace(self, **{f.name: change(getattr(self, f.name)) for f in fields(self)})

    def take(self, rows: Array) -> Self:
        return self.apply(lambda values: values if len(values) == 1 and len(rows) else values[rows])
