"""A family given only as a PyMC distribution and links. NUTS fits it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np

from bayespp.errors import SpecError, listing, suggestion
from bayespp.models.families import (
    FAMILIES,
    LOGIT_UNIT,
    Defaults,
    Family,
    Parameter,
    mean_and_spread,
)
from bayespp.models.links import LINKS
from bayespp.models.priors import Prior
from bayespp.predictive import Support, Tails
from bayespp.support import Array, Record, number

PRIOR_WIDTH = 2.5  # in each link's units
MOST_VALUES = 500  # of the target, for placing the default priors


@dataclass(frozen=True, init=False, repr=False)
class CustomFamily(Record):
    """A PyMC distribution, or its name, and what to do with each of its arguments.

    "identity", "log" or "logit" learns an argument under that link, and a number fixes it. The
    formula's terms belong to the first one that is learned. Any other may have terms of its own,
    as in ``"y ~ x + nu(z)"``.

    >>> CustomFamily("Beta", mu="logit", nu="log")
    CustomFamily('Beta', mu='logit', nu='log')
    """

    distribution: Any  # by name if it is PyMC's own, so that it can be saved
    arguments: Mapping[str, str | float]

    def __init__(
        self,
        distribution: Any,
        arguments: Mapping[str, str | float] | None = None,
        **given: str | float,
    ) -> None:
        import pymc as pm

        name = getattr(distribution, "__name__", "")
        own = name if getattr(pm, name, None) is distribution else distribution
        settings = {
            key: value if isinstance(value, str) else number(value, key)
            for key, value in {**(arguments or {}), **given}.items()
        }
        object.__setattr__(self, "distribution", own)
        object.__setattr__(self, "arguments", settings)
        for link in (value for value in settings.values() if isinstance(value, str)):
            if link not in LINKS:
                raise SpecError(f"There is no link {link!r}. {suggestion(link, LINKS)}")
        _ = self.likelihood  # checks the rest

    @property
    def likelihood(self) -> type[Family]:
        return _likelihood(self.distribution, tuple(self.arguments.items()))

    def check_savable(self) -> None:
        if not isinstance(self.distribution, str):
            raise SpecError(
                f"The family {self} cannot be saved: it is code, and a saved file holds only data. "
                "A family that is one of PyMC's own distributions can."
            )

    def __str__(self) -> str:
        return getattr(self.distribution, "__name__", str(self.distribution))

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value!r}" for key, value in self.arguments.items())
        return f"CustomFamily({str(self)!r}, {settings})"


def likelihood_of(family: str | CustomFamily) -> type[Family]:
    return family.likelihood if isinstance(family, CustomFamily) else FAMILIES[family]


@dataclass(frozen=True)
class _Symbolic(Family):
    """Each distribution gets a subclass, which sets the class variables."""

    values: tuple[Array, ...]  # of the learned arguments, each (rows or 1, draws)

    distribution: ClassVar[Any]
    links: ClassVar[dict[str, str]]
    constants: ClassVar[dict[str, float]]
    outcome: ClassVar[Any]  # an `Outcome` of one row, whose draws are the learned arguments
    log_density: ClassVar[Callable[..., Array]]  # of y, then of those arguments

    @classmethod
    def at(cls, eta: Array, *parameters: Array) -> Self:
        return cls((LINKS[cls.link].inverse(eta[:, 0], np), *parameters))

    @classmethod
    def in_pymc(cls, pm: Any, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        values = LINKS[cls.link].inverse(eta[:, 0], pm.math), *parameters
        return cls.distribution, dict(zip(cls.links, values, strict=True)) | cls.constants

    def block(self) -> Any:
        rows, draws = self.values[0].shape
        return self.outcome.block(self._parameters(rows, draws), rows)

    @classmethod
    def tails(cls, infima: Mapping[str, float]) -> Tails:
        lowest = max(np.nextafter(LINKS[cls.link].low, 1), 0), *infima.values()
        return cls.outcome.tails(
            cls(tuple(np.full((1, 1), each) for each in lowest))._parameters(1, 1)
        )

    @classmethod
    def accepts(cls, y: Array) -> Array:
        """A value is refused if every trial setting of the arguments rules it out."""
        values = _spread_over(y)
        possible = np.isfinite(cls._logs(values, cls._trials(y))).any(axis=1)
        low, high = values[possible].min(initial=np.inf), values[possible].max(initial=-np.inf)
        return cls.support.contains(y) & (y >= low) & (y <= high)

    @classmethod
    def defaults(cls, y: Array, counts: Array, classes: int) -> Defaults:
        """Wide priors about the arguments that best fit the target alone."""
        from scipy.optimize import minimize

        values, trials = _spread_over(y, counts), cls._trials(y)
        is_linear = np.array([link == "identity" for link in cls.links.values()])
        steps = np.where(is_linear, mean_and_spread(y, counts)[1], 1)

        def loss(points: Array) -> Array:
            # The penalty keeps finite an argument whose best value is not, such as a large nu.
            penalty = ((points * ~is_linear) ** 2).sum(axis=1) / 200 / len(values)
            return np.nan_to_num(
                penalty - cls._logs(values, points).mean(axis=0), nan=np.inf, posinf=np.inf
            )

        start = trials[loss(trials).argmin()]
        simplex = {"initial_simplex": start + np.vstack([0 * steps, np.diag(steps)])}
        best = minimize(
            lambda point: loss(point[None])[0], start, method="Nelder-Mead", options=simplex
        ).x
        parameters, units = [], []
        for axis, (name, link) in enumerate(cls.links.items()):
            # Under the identity, the unit is the move that costs a row half a nat.
            moves = steps[axis] * np.geomspace(1e-9, 1e3, 400)
            rises = loss(best + np.outer(moves, np.eye(len(best))[axis])) - loss(best[None])
            units.append({"log": 1.0, "logit": LOGIT_UNIT}.get(link, moves[(rises > 0.5).argmax()]))
            prior = {
                "identity": Prior("Normal", mu=best[axis], sigma=PRIOR_WIDTH * units[-1]),
                "log": Prior("LogNormal", mu=best[axis], sigma=PRIOR_WIDTH),
                "logit": Prior("Beta", alpha=1, beta=1),
            }[link]
            parameters.append(
                Parameter(name, prior, LINKS[link].inverse(best[axis], np), link=link)
            )
        return Defaults(float(best[0]), float(units[0]), tuple(parameters[1:]))

    @classmethod
    def _trials(cls, y: Array) -> Array:
        """Settings (trials, arguments) on the links' scales, of the sizes that y suggests."""
        mean, spread = mean_and_spread(y, np.ones(len(y)))
        sizes = np.log([abs(mean) or 1, spread, abs(y).max() * 1.1 or 1, abs(y).min() * 0.9 or 1])
        options = {
            "identity": [mean, sizes[0], y.min() - spread, y.max() + spread],
            "log": [*sizes, -sizes[0], 1],
            "logit": [-2, 0, 2],
        }
        return np.array(list(product(*(options[link] for link in cls.links.values()))))

    @classmethod
    def _logs(cls, y: Array, points: Array) -> Array:
        """The log density (values, points)."""
        pairs = zip(cls.links.values(), points.T, strict=True)
        with np.errstate(all="ignore"):
            arrays = np.broadcast_arrays(
                y[:, None], *(LINKS[link].inverse(at, np) for link, at in pairs)
            )
            return cls.log_density(*(each.flatten() for each in arrays)).reshape(arrays[0].shape)

    def _parameters(self, rows: int, draws: int) -> list[Array]:
        """The distribution's own, each (rows, ..., draws)."""
        flat = (np.broadcast_to(each, (rows, draws)).reshape(-1, 1) for each in self.values)
        found = self.outcome.parameters(dict(zip(self.links, flat, strict=True)), 1, rows * draws)
        return [
            np.moveaxis(each[0].reshape(*each.shape[1:-1], rows, draws), -2, 0) for each in found
        ]


@cache
def _likelihood(given: Any, arguments: tuple[tuple[str, str | float], ...]) -> type[Family]:
    import pymc as pm
    import pytensor.tensor as pt

    from bayespp.models.graphs.outcome import Outcome, has_classes

    known = [name for name, each in vars(pm).items() if isinstance(each, type(pm.Distribution))]
    if isinstance(given, str) and given not in known:
        raise SpecError(f"{given!r} is not one of PyMC's distributions. {suggestion(given, known)}")
    distribution = getattr(pm, given) if isinstance(given, str) else given
    links = {name: value for name, value in arguments if isinstance(value, str)}
    constants = {name: value for name, value in arguments if name not in links}
    if not links:
        raise SpecError(
            "Give an argument a link, as in CustomFamily('Beta', mu='logit', nu='log')."
        )
    try:
        with pm.Model(model=None) as model:
            y, vectors = pt.vector(), {name: pt.vector() for name in links}
            logp = pm.logp(
                many := distribution("many", **vectors, **constants), y.astype(many.dtype)
            )
            learned = {name: pm.Flat(name, shape=(1,)) for name in links}
            rv = distribution("outcome", **learned, **constants, observed=np.zeros(1, many.dtype))
    except (TypeError, ValueError, NotImplementedError) as error:
        raise SpecError(
            f"PyMC does not accept {given} with {listing(dict(arguments))}: {error}"
        ) from None
    if has_classes(rv) or rv.ndim != 1:
        raise SpecError(
            "A custom family is for one number. For classes, use logistic, softmax or ordinal."
        )
    discrete = rv.dtype.startswith("int")
    declared = {
        "support": Support(
            f"a {'whole ' if discrete else ''}number that it can produce", discrete=discrete
        ),
        "link": next(iter(links.values())),
        "distribution": staticmethod(distribution),
        "links": links,
        "constants": constants,
        "outcome": Outcome(model, rv, learned, {}),
        "log_density": pm.compile([y, *vectors.values()], logp, mode="FAST_COMPILE"),
    }
    return type("Symbolic", (_Symbolic,), declared)


def _spread_over(y: Array, counts: Array | None = None) -> Array:
    """Values spread like y, with its extremes."""
    levels = np.linspace(0, 1, min(len(y), MOST_VALUES))
    return np.quantile(y, levels, weights=counts, method="inverted_cdf")
