"""What a family declares. The class is the likelihood; an instance is its value at some draws."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from bayespp.models.priors import Prior
from bayespp.predictive import (
    LOGGED,
    PLAIN,
    ClassBlock,
    DenseBlock,
    Distribution,
    Mixture,
    Response,
    Scale,
    Support,
    Tails,
)
from bayespp.support import Array

LOGIT_UNIT = 2.0
STEP = 1e-4  # relative, for a derivative with no closed form
POSITIVE = Support("above zero", low=0)
COUNTS = Support("a whole number, zero or more", low=0, discrete=True)


@dataclass(frozen=True)
class Parameter:
    """A parameter besides eta, which may have terms. It is `lower` plus a draw from `prior`."""

    name: str
    prior: Prior
    start: float
    lower: float = 0.0
    link: str = "log"
    unit: float = 0.5  # the prior spread of its linear predictor
    shares_terms: bool = False  # whether it has eta's terms, unless the formula gives its own


@dataclass(frozen=True)
class Defaults:
    """Where the priors sit for one target. `centre` and `unit` are on the scale of eta."""

    centre: float
    unit: float
    parameters: tuple[Parameter, ...] = ()


class Family(ABC):
    """p(y | eta, parameters) as a PyMC distribution, which is enough for NUTS.

    eta is (rows, outputs, draws), and parameters are (rows or 1, draws). If the family needs a
    `known` number of each row, that comes after the parameters.
    """

    support: ClassVar[Support] = Support()
    link: ClassVar[str] = "identity"  # of eta; `at` and `in_pymc` apply it
    precision: ClassVar[type] = np.float64  # the least in which it is accurate
    noise: ClassVar[str | None] = None  # the parameter that noise() stands for
    known: ClassVar[Literal["trials", "offset"] | None] = None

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
    def block(self) -> Any:
        """A `ClassBlock` or a `Mixture`. It may reuse eta's memory, so read nothing after it."""

    @classmethod
    def accepts(cls, y: Array) -> Array:
        return cls.support.contains(y)

    @classmethod
    def with_offset(cls) -> type["Family"]:
        """The family to use where eta has an offset."""
        return cls

    @classmethod
    def alias(cls, parameter: str) -> str:
        """The name under which a parameter's terms are shown."""
        return "noise" if parameter == cls.noise else parameter

    @classmethod
    def outputs(cls, classes: int) -> int:
        return 1

    @classmethod
    def tails(cls, infima: Mapping[str, float]) -> Tails:
        """The predictive's tails, given a value that each parameter never falls below."""
        return Tails()

    @classmethod
    def derived(cls, intercept: Any, *parameters: Any) -> dict[str, Any]:
        """Further quantities for the summary, by arithmetic that NumPy and PyMC both take."""
        return {}

    @classmethod
    def underived(cls, derived: Sequence[Any]) -> list[Any]:
        """The intercept and the first parameters, back from those quantities."""
        return []


class ArrayFamily(Family):
    """The same density over plain arrays, which the fast samplers need. y is (rows, 1)."""

    is_location_scale: ClassVar[bool] = False  # in y or its log; if not, `noise` is a shape
    # Whether the rows tell of `noise` apart from eta, as of a normal's sigma. It then only scales
    # the weights' posterior, and the samplers follow that exactly.
    has_orthogonal_noise: ClassVar[bool] = True

    @abstractmethod
    def logpdf(self, y: Array) -> Array: ...

    @abstractmethod
    def score(self, y: Array) -> Sequence[Array]:
        """Derivatives of `logpdf`: by eta (a lone output needs no axis), then by each parameter."""

    def log_likelihood(self, response: Response) -> Array:
        return self.logpdf(response.value[:, None])

    def gradient(self, response: Response) -> Sequence[Array]:
        """Derivatives of `log_likelihood`, in the order of `score`."""
        return self.score(response.value[:, None])

    def noise_slope(self) -> float:
        """d log(spread of y about eta) / d log(the `noise` parameter), for a typical row."""
        return 1.0 if self.is_location_scale else -0.5

    @classmethod
    def gaussian_outcome(cls, y: Array) -> Array | None:
        """The transform of y that is Normal(eta, sigma), if there is one."""
        return None


class ClassFamily(ArrayFamily):
    """y is the position of the class."""

    support = COUNTS
    link = "logit"

    @abstractmethod
    def probabilities(self) -> Array:
        """(rows, classes, draws)."""

    def block(self) -> ClassBlock:
        return DenseBlock(self.probabilities())


class NumericFamily(Distribution, ArrayFamily):
    """A dataclass whose fields are eta (rows, draws) and then the parameters."""

    @classmethod
    def at(cls, eta: Array, *parameters: Array) -> Self:
        return cls(eta[:, 0], *parameters)  # type: ignore[call-arg]

    @classmethod
    def axes(cls) -> Mapping[str, Scale]:
        return {each.name: LOGGED for each in fields(cls) if each.name != cls.known} | {
            "eta": PLAIN
        }

    def block(self) -> Mixture:
        return Mixture(self)

    def gradient(self, response: Response) -> Sequence[Array]:
        kind = type(self)
        return self.where(
            response.censored, response.value[:, None], kind.survival_score, kind.score
        )

    def survival_score(self, y: Array) -> Sequence[Array]:
        """Derivatives of `log_survival`, in the order of `score`."""
        hazard = np.exp(self.logpdf(y) - self.log_survival(y))
        _, *parameters = (each.name for each in fields(self) if each.name != self.known)
        by_parameters = (
            self._by_differences(name, STEP * getattr(self, name), y) for name in parameters
        )
        return [hazard * self.flow(y), *by_parameters]

    def flow(self, y: Array) -> Array:
        """d P(Y >= y) / d eta, over the density at y. eta shifts the outcome, or else scales it."""
        return np.ones_like(y) if self.link == "identity" else y

    def _by_differences(self, name: str, step: Array | float, y: Array) -> Array:
        above, below = (replace(self, **{name: getattr(self, name) + s}) for s in (step, -step))
        return (above.log_survival(y) - below.log_survival(y)) / (2 * step)


def mean_and_spread(y: Array, counts: Array) -> tuple[float, float]:
    """The spread is never zero, so that it can serve as a unit."""
    mean = float(np.average(y, weights=counts))
    return mean, float(
        np.sqrt(np.average((y - mean) ** 2, weights=counts)) if np.ptp(y) else abs(mean) or 1
    )


def log_link_defaults(y: Array, counts: Array, *parameters: Parameter) -> Defaults:
    mean = np.average(y, weights=counts) or 1 / counts.sum()
    return Defaults(float(np.log(mean)), 1.0, parameters)


def rate(eta: Array) -> Array:
    """exp(eta), kept finite even when squared."""
    return np.exp(np.clip(eta, -300, 300))
