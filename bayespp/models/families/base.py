"""What a family declares. The class is the likelihood; an instance is its value at some draws."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from bayespp.models.priors import Prior
from bayespp.predictive import ClassBlock, Distribution, Tails
from bayespp.support.arrays import Array

LOGIT_UNIT = 2.0


@dataclass(frozen=True)
class Parameter:
    """A positive parameter. By default it is `lower` plus a draw from `prior`."""

    name: str
    prior: Prior
    start: float
    lower: float = 0.0


@dataclass(frozen=True)
class Defaults:
    """Where the priors sit for one target. `centre` and `unit` are on the scale of eta."""

    centre: float
    unit: float
    parameters: tuple[Parameter, ...] = ()
    log_link: bool = False


class Family(ABC):
    """p(y | eta, parameters) over plain arrays, and the same likelihood in PyMC.

    eta is (rows, outputs, draws), parameters are (rows or 1, draws), and y is (rows, 1).
    """

    requirement: ClassVar[str] = ""  # what `accepts` asks of the target, in words
    precision: ClassVar[type] = np.float64  # the least in which `logpdf` is accurate
    noise: ClassVar[str | None] = None  # the parameter that noise() lets depend on columns
    noise_is_scale: ClassVar[bool] = False  # or else it is a shape, which grows as the noise falls

    @classmethod
    @abstractmethod
    def at(cls, eta: Array, *parameters: Array) -> Self: ...

    @classmethod
    @abstractmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults: ...

    @classmethod
    @abstractmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        """The PyMC distribution of y and its arguments. Here eta is (rows, outputs)."""

    @abstractmethod
    def logpdf(self, y: Array) -> Array: ...

    @abstractmethod
    def score(self, y: Array) -> Sequence[Array]:
        """Derivatives of `logpdf`: by eta (a lone output needs no axis), then by each parameter."""

    def noise_slope(self) -> float:
        """d log(spread of y about eta) / d log(the `noise` parameter), for a typical row."""
        return 1.0 if self.noise_is_scale else -0.5

    @classmethod
    def outputs(cls, classes: int) -> int:
        return 1

    @classmethod
    def accepts(cls, y: Array) -> Array:
        return np.ones(len(y), bool)

    @classmethod
    def gaussian_outcome(cls, y: Array) -> Array | None:
        """The transform of y that is Normal(eta, sigma), if there is one."""
        return None

    @classmethod
    def derived(cls, intercept: Any, *parameters: Any) -> dict[str, Any]:
        """Further quantities for the summary, by arithmetic that NumPy and PyMC both take."""
        return {}


class ClassFamily(Family):
    """y is the position of the class."""

    @abstractmethod
    def probabilities(self) -> Array:
        """(rows, classes, draws)."""

    def block(self) -> ClassBlock:
        return ClassBlock(self.probabilities())


class NumericFamily(Family, Distribution):
    """A dataclass whose fields are eta (rows, draws) and then the parameters."""

    @classmethod
    def at(cls, eta: Array, *parameters: Array) -> Self:
        return cls(eta[:, 0], *parameters)  # type: ignore[call-arg]

    @classmethod
    def tails(cls, infima: Mapping[str, float]) -> Tails:
        """The predictive's tails, given a value that each parameter never falls below."""
        return Tails()


def mean_and_spread(y: Array, counts: Array) -> tuple[float, float]:
    """The spread is never zero, so that it can serve as a unit."""
    mean = float(np.average(y, weights=counts))
    return mean, float(
        np.sqrt(np.average((y - mean) ** 2, weights=counts)) if np.ptp(y) else abs(mean) or 1
    )


def log_link_defaults(y: Array, counts: Array, *parameters: Parameter) -> Defaults:
    mean = np.average(y, weights=counts) or 1 / counts.sum()
    return Defaults(float(np.log(mean)), 1.0, parameters, log_link=True)


def is_count(y: Array) -> Array:
    return (y >= 0) & (y % 1 == 0)


def rate(eta: Array) -> Array:
    """exp(eta), kept finite even when squared."""
    return np.exp(np.clip(eta, -300, 300))
