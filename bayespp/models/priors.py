"""Priors as data: the name of a PyMC distribution and its arguments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlog1py, xlogy

from bayespp.errors import SpecError, suggestion
from bayespp.models.links import LINKS
from bayespp.support import Array, Record, number

# Log densities up to a constant, under PyMC's argument names, by the link whose range they cover.
# The fast samplers use these; any other prior is left to PyMC and NUTS.
_POSITIVE: dict[tuple[str, ...], Callable[..., Array]] = {
    ("HalfFlat",): lambda x: 0 * x,
    ("HalfNormal", "sigma"): lambda x, sigma: -0.5 * (x / sigma) ** 2,
    ("HalfCauchy", "beta"): lambda x, beta: -np.log1p((x / beta) ** 2),
    ("HalfStudentT", "nu", "sigma"): lambda x, nu, sigma: (
        -(nu + 1) / 2 * np.log1p((x / sigma) ** 2 / nu)
    ),
    ("Weibull", "alpha", "beta"): lambda x, alpha, beta: (
        (alpha - 1) * np.log(x) - (x / beta) ** alpha
    ),
    ("Exponential", "lam"): lambda x, lam: -lam * x,
    ("Gamma", "alpha", "beta"): lambda x, alpha, beta: (alpha - 1) * np.log(x) - beta * x,
    ("InverseGamma", "alpha", "beta"): lambda x, alpha, beta: -(alpha + 1) * np.log(x) - beta / x,
    ("LogNormal", "mu", "sigma"): lambda x, mu, sigma: (
        -0.5 * ((np.log(x) - mu) / sigma) ** 2 - np.log(x)
    ),
}
_DENSITIES: dict[str, dict[tuple[str, ...], Callable[..., Array]]] = {
    "log": _POSITIVE,
    "logit": {
        ("Beta", "alpha", "beta"): lambda x, alpha, beta: (
            xlogy(alpha - 1, x) + xlog1py(beta - 1, -x)
        )
    },
    "identity": {("Normal", "mu", "sigma"): lambda x, mu, sigma: -0.5 * ((x - mu) / sigma) ** 2},
}


@dataclass(frozen=True, init=False, repr=False)
class Prior(Record):
    """A continuous PyMC distribution by name, in the data's own units.

    >>> Prior("Normal", mu=0, sigma=2)
    Normal(mu=0, sigma=2)
    """

    name: str
    arguments: Mapping[str, float]

    def __init__(self, name: str, arguments: Mapping[str, float] | None = None, **given: float):
        values = {
            key: number(value, f"{key} of the {name} prior")
            for key, value in {**(arguments or {}), **given}.items()
        }
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "arguments", values)
        if self.as_cut_gaussian() is None and not any(map(self.has_density, LINKS)):
            self._check_with_pymc()

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{k}={v:.4g}' for k, v in self.arguments.items())})"

    @property
    def is_improper(self) -> bool:
        return self.name in ("Flat", "HalfFlat")

    def as_gaussian(self) -> tuple[float, float] | None:
        """The mean and precision, if this is a normal distribution or its flat limit."""
        if self.name == "Flat" and not self.arguments:
            return 0.0, 0.0
        if self.name == "Normal" and set(self.arguments) <= {"mu", "sigma"}:
            sigma = number(self.arguments.get("sigma", 1), "sigma of the Normal prior", above=0)
            return self.arguments.get("mu", 0.0), sigma**-2
        return None

    @property
    def sign(self) -> int:
        """1 or -1 if this is known to keep to that side of zero, and otherwise 0."""
        if any(self.name == key[0] for key in _POSITIVE) or self.arguments.get("lower", -1) >= 0:
            return 1
        return -1 if self.arguments.get("upper", 1) <= 0 else 0

    def as_cut_gaussian(self) -> tuple[float, float] | None:
        """As `as_gaussian`, but also if the normal is cut at zero to give it its `sign`."""
        shape = {key: value for key, value in self.arguments.items() if key in ("mu", "sigma")}
        rest = {key: value for key, value in self.arguments.items() if key not in shape}
        is_half = self.name == "HalfNormal" and set(self.arguments) <= {"sigma"}
        if is_half or (self.name == "TruncatedNormal" and rest in ({"lower": 0}, {"upper": 0})):
            return Prior("Normal", shape).as_gaussian()
        return self.as_gaussian()

    def has_density(self, link: str) -> bool:
        valid = all(value > 0 for key, value in self.arguments.items() if key != "mu")
        return valid and (self.name, *sorted(self.arguments)) in _DENSITIES[link]

    def log_density(self, link: str, linked: Array) -> Array:
        """Of link(x), Jacobian included, up to a constant."""
        density, to = _DENSITIES[link][self.name, *sorted(self.arguments)], LINKS[link]
        return density(to.inverse(linked, np), **self.arguments) + np.log(to.slope(linked))

    def variable(self, name: str, **options: Any) -> Any:
        """Add this distribution to the PyMC model in context."""
        return self._distribution()(name, **self.arguments, **options)

    def bounded_variable(self, name: str, link: str) -> Any:
        """The same within a link's range, to which a wider distribution is truncated."""
        import pymc as pm

        low, high = LINKS[link][:2]
        whole = self._distribution().dist(**self.arguments)
        if self.has_density(link) or not any(
            np.isfinite(pm.logp(whole, beyond).eval(mode="FAST_COMPILE"))
            for beyond in (low - 1e-9, high + 1e-9)
            if np.isfinite(beyond)
        ):
            return self.variable(name)
        upper = min(self.arguments.get("upper", high), high)
        return pm.Truncated(name, whole, lower=low, upper=upper if upper < np.inf else None)

    def _distribution(self) -> Any:
        from pymc.distributions import continuous

        if self.name not in continuous.__all__:
            raise SpecError(
                f"{self.name!r} is not one of PyMC's continuous distributions. "
                + suggestion(self.name, continuous.__all__)
            )
        return getattr(continuous, self.name)

    def _check_with_pymc(self) -> None:
        import pymc as pm
        from pymc.distributions.distribution import support_point

        distribution = self._distribution()
        try:
            variable = distribution.dist(**self.arguments)
            pm.logp(variable, support_point(variable)).eval(mode="FAST_COMPILE")
        except (TypeError, ValueError) as error:
            reason = str(error).splitlines()[0]
            raise SpecError(f"PyMC does not accept the prior {self!r}: {reason}") from None
