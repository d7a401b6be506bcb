"""Any family under a log link, but zero with the probability `zeros`.

If the family is continuous this is a hurdle. If it counts, it adds zeros of its own, and this is
zero inflation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, make_dataclass, replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from bayespp.models.families.base import (
    LOGIT_UNIT,
    ArrayFamily,
    Defaults,
    Family,
    NumericFamily,
    Parameter,
)
from bayespp.models.priors import Prior
from bayespp.predictive import PLAIN, Mixture, Response, Scale, Support, Tails
from bayespp.support import Array

AMOUNTS = Support("zero or more", low=0, atoms=(0.0,))


def with_zeros(family: type[NumericFamily]) -> type["WithZeros"]:
    declared = {name: getattr(family, name) for name in ("link", "noise")}
    declared |= {
        "family": family,
        "support": family.support if family.support.discrete else AMOUNTS,
    }
    name = ("ZeroInflated" if family.support.discrete else "Hurdle") + family.__name__  # as in PyMC
    own = [*(each.name for each in fields(family)), "zeros"]
    return make_dataclass(name, own, bases=(WithZeros,), namespace=declared, frozen=True)


class WithZeros(NumericFamily):
    """Its fields are the family's, and then `zeros`."""

    family: ClassVar[type[NumericFamily]]
    zeros: Array

    has_orthogonal_noise = False

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        own = cls.family.defaults(y[y > 0], counts[y > 0], classes)
        share = (counts @ (y == 0) + 0.5) / (counts.sum() + 1) / (1 + cls.support.discrete)
        prior = Prior("Beta", alpha=1, beta=1)
        zeros = Parameter("zeros", prior, share, link="logit", unit=LOGIT_UNIT, shares_terms=True)
        return replace(own, parameters=(*own.parameters, zeros))

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        _, arguments = cls.family.in_pymc(pm, eta, *parameters[:-1])
        return getattr(pm, cls.__name__), {"psi": 1 - parameters[-1], **arguments}

    @classmethod
    def tails(cls, infima: Mapping[str, float]) -> Tails:
        return cls.family.tails(infima)

    @classmethod
    def axes(cls) -> Mapping[str, Scale]:
        return {**cls.family.axes(), "zeros": PLAIN}

    @classmethod
    def with_offset(cls) -> type[Family]:
        return cls if cls.support.discrete else _with_exposure(cls)

    def logpdf(self, y: Array) -> Array:
        if y.shape[1:] != (1,):
            return np.where(y == 0, np.log(self._at_zero()), self._log_density(y))
        kind = type(self)
        return self.where(
            y[:, 0] == 0,
            y,
            lambda own, _: [np.log(own._at_zero())],
            lambda *at: [kind._log_density(*at)],
        )[0]

    def score(self, y: Array) -> Sequence[Array]:
        return self.where(
            y[:, 0] == 0,
            y,
            type(self)._score_at_zero,
            lambda own, y: own._beside_zero(own.rest.score(y)),
        )

    def survival_score(self, y: Array) -> Sequence[Array]:
        return self._beside_zero(self.rest.survival_score(y))

    def noise_slope(self) -> float:
        return self.rest.noise_slope()

    def mean(self) -> Array:
        return (1 - self.zeros) * self.rest.mean()

    def variance(self) -> Array:
        return (1 - self.zeros) * (self.rest.variance() + self.zeros * self.rest.mean() ** 2)

    def cdf(self, y: Array) -> Array:
        return self.zeros * (y >= 0) + (1 - self.zeros) * self.rest.cdf(y)

    def log_survival(self, y: Array) -> Array:
        return np.where(y > 0, np.log1p(-self.zeros) + self.rest.log_survival(y), 0)

    def quantile(self, level: Array) -> Array:
        rescaled = (level - self.zeros) / (1 - self.zeros)
        return np.where(level <= self.zeros, 0, self.rest.quantile(rescaled))

    def lower_partial_moment(self, y: Array) -> Array:
        return self.zeros * np.maximum(y, 0) + (1 - self.zeros) * self.rest.lower_partial_moment(y)

    def log_mgf(self, t: float) -> Array | None:
        logs = self.rest.log_mgf(t)
        return (
            None if logs is None else np.logaddexp(np.log(self.zeros), np.log1p(-self.zeros) + logs)
        )

    @property
    def rest(self) -> NumericFamily:
        """The distribution where `zeros` does not strike."""
        return self.family(*(getattr(self, each.name) for each in fields(self.family)))

    def _log_density(self, y: Array) -> Array:
        return np.log1p(-self.zeros) + self.rest.logpdf(y)

    def _own_zeros(self) -> Array:
        shape = np.broadcast(*vars(self).values()).shape
        return (
            np.exp(self.rest.logpdf(np.zeros((1, 1)))) if self.support.discrete else np.zeros(shape)
        )

    def _at_zero(self) -> Array:
        return self.zeros + (1 - self.zeros) * self._own_zeros()

    def _score_at_zero(self, y: Array) -> list[Array]:
        own = self._own_zeros()
        total = self.zeros + (1 - self.zeros) * own
        if not self.support.discrete:
            return [*[own] * len(fields(self.family)), 1 / total]
        share = 1 - self.zeros / total  # of the zeros, that are the family's own
        return [*(share * each for each in self.rest.score(y)), (1 - own) / total]

    def _beside_zero(self, scores: Sequence[Array]) -> list[Array]:
        return [*scores, np.broadcast_to(1 / (self.zeros - 1), scores[0].shape)]


@dataclass(frozen=True)
class _Exposed(ArrayFamily):
    """A hurdle whose mean is proportional to the exposure, whichever of its parts that moves.

    `zeros` is for the usual exposure. Its log odds change by `zeros_by_exposure` for each unit of
    the offset, and the amounts make up the difference.
    """

    hurdle: ClassVar[Any]
    own: WithZeros
    usual_zeros: Array
    offset: Array

    link = "log"
    known = "offset"
    support = AMOUNTS
    has_orthogonal_noise = False

    @classmethod
    def at(cls, eta: Array, *parameters: Array) -> Self:
        *others, zeros, slope, offset = parameters
        zeros = zeros.clip(1e-300, 1 - 1e-15)
        shift, own = _moved(zeros, slope * offset, np)
        return cls(cls.hurdle(eta[:, 0] + shift, *others, own), zeros, offset)

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        own = cls.hurdle.defaults(y, counts, classes)
        # It is -1 if exposure brings more claims, and 0 if it brings larger ones.
        slope = Parameter(
            "zeros_by_exposure", Prior("Normal", mu=-0.5, sigma=1), -0.5, link="identity"
        )
        return replace(own, parameters=(*own.parameters, slope))

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        *others, zeros, slope, offset = parameters
        shift, own = _moved(zeros, slope * offset, pm.math)
        return cls.hurdle.in_pymc(pm, eta + shift[:, None], *others, own)

    @classmethod
    def tails(cls, infima: Mapping[str, float]) -> Tails:
        return cls.hurdle.tails(infima)

    def block(self) -> Mixture:
        return self.own.block()

    def logpdf(self, y: Array) -> Array:
        return self.own.logpdf(y)

    def score(self, y: Array) -> Sequence[Array]:
        return self.gradient(Response(y[:, 0], np.ones(len(y))))

    def log_likelihood(self, response: Response) -> Array:
        return self.own.log_likelihood(response)

    def noise_slope(self) -> float:
        return self.own.noise_slope()

    def gradient(self, response: Response) -> Sequence[Array]:
        by_eta, *by_others, by_own = self.own.gradient(response)
        own, usual = self.own.zeros, self.usual_zeros
        by_log_odds = own * (by_own * (1 - own) + by_eta)
        by_usual = (by_log_odds / usual - by_eta) / (1 - usual)
        return [by_eta, *by_others, by_usual, by_log_odds * self.offset]


def _moved(zeros: Any, change: Any, xp: Any) -> tuple[Any, Any]:
    """After a change in the log odds of zero: the shift of eta that keeps the mean, and zeros."""
    odds = zeros * xp.exp(change)
    total = odds + (1 - zeros)
    return xp.log(total), odds / total


@cache
def _with_exposure(hurdle: Any) -> type[Family]:
    return type(hurdle.__name__, (_Exposed,), {"hurdle": hurdle, "noise": hurdle.noise})
