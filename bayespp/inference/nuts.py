"""nutpie's NUTS on any PyMC model's own log density, in coordinates learned from rough draws."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayespp.inference.settings import Run, Settings
from bayespp.support.arrays import Array
from bayespp.support.progress import task

if TYPE_CHECKING:
    from bayespp.inference.space import Space

RETRY_LENGTH = 3
TUNING_DRAWS = 400


def nuts_runs(
    model: Any,
    pilot: Mapping[str, Array],
    settings: Settings,
    rng: np.random.Generator,
    scales: Mapping[str, str] | None = None,
) -> Iterator[Run[dict[str, Array]]]:
    """One run, then a longer and more careful one.

    `pilot` holds rough draws of the free variables, which only choose the coordinates. `scales`
    names, for any variable that the model multiplies by a positive one, that other variable.
    """
    with task("Compiling the PyMC model"):
        from bayespp.inference.space import Space

        space = Space(model)
    rough = space.unconstrained(pilot)
    pairs = [
        (space.spans[name], space.spans[scale].start) for name, scale in (scales or {}).items()
    ]
    for length, acceptance in ((1, 0.85), (RETRY_LENGTH, 0.97)):
        chart = _Chart(rough, pairs)
        z, diverging = _sample(space, chart, settings, length, acceptance, rng)
        points = chart.point(z)
        yield Run("nuts", space.constrained(points), diverging)
        rough = (
            points.reshape(-1, rough.shape[1])
            if z[..., 0].size >= len(rough)
            else np.vstack([rough, *points])
        )


class _Chart:
    """A map from nearly standard normal z to the model's vector.

    A value that is multiplied by a scale is first partly centred (Gorinova, Moore and Hoffman,
    arXiv:1906.03028): by the power of the scale that leaves it least dependent on the scale.
    """

    def __init__(self, rough: Array, pairs: list[tuple[slice, int]]) -> None:
        self.size = rough.shape[1]
        self.scales = [scale for _, scale in pairs]
        self.origin = rough[:, self.scales].mean(axis=0)
        logs, options = rough[:, self.scales] - self.origin, np.linspace(0, 1, 11)
        self.powers = np.zeros((len(pairs), self.size))
        for row, (values, _) in enumerate(pairs):
            spreads = [
                (rough[:, values] * np.exp(power * logs[:, [row]])).std(axis=0) for power in options
            ]
            self.powers[row, values] = options[np.argmin(spreads, axis=0)]
        centred = rough * np.exp(logs @ self.powers)
        self.centre, spread = centred.mean(axis=0), centred.std(axis=0)
        self.spread, self.root = np.where(spread > 0, spread, 1), None
        if len(rough) >= 2.5 * self.size:  # enough draws to learn correlations from
            standard = (centred - self.centre) / self.spread / np.sqrt(len(rough))
            self.root = np.linalg.qr(np.vstack([standard, 1e-7 * np.eye(self.size)]), mode="r")

    def point(self, z: Array) -> Array:
        return self._forward(z)[0]

    def with_gradient(self, z: Array, space: "Space") -> tuple[float, Array]:
        point, log_factors = self._forward(z)
        value, by_point = space.with_gradient(point)
        gradient = by_point * np.exp(log_factors)
        gradient[self.scales] -= self.powers @ (by_point * point + 1)
        gradient *= self.spread
        return float(
            value + log_factors.sum()
        ), gradient if self.root is None else self.root @ gradient

    def _forward(self, z: Array) -> tuple[Array, Array]:
        centred = self.centre + self.spread * (z if self.root is None else z @ self.root)
        log_factors = (self.origin - centred[..., self.scales]) @ self.powers
        return centred * np.exp(log_factors), log_factors


def _sample(
    space: "Space",
    chart: _Chart,
    settings: Settings,
    length: int,
    acceptance: float,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    compiled = from_pyfunc(
        chart.size,
        lambda: np.errstate(all="ignore")(lambda z: chart.with_gradient(z, space)),
        lambda *_: lambda z: {"z": z},
        [np.dtype(float)],
        [(chart.size,)],
        ["z"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1, 1, chart.size),
    )
    draws, tune = settings.draws * length, TUNING_DRAWS * length
    with task("Sampling with NUTS", settings.chains * (draws + tune)) as advance:
        sampler = nutpie.sample(
            compiled,
            draws=draws,
            tune=tune,
            chains=settings.chains,
            cores=1,  # the density has one set of buffers, and holds Python's lock
            seed=int(rng.integers(2**31)),
            target_accept=acceptance,
            save_warmup=False,
            progress_bar=False,
            progress_callback=_reporter(advance),
            blocking=False,  # or nutpie swallows Ctrl-C and returns the draws so far
        )
        try:
            trace = sampler.wait()
        except BaseException:
            sampler.cancel()
            raise
    return trace.posterior["z"].to_numpy(), trace.sample_stats["diverging"].to_numpy()


def _reporter(advance: Callable[[float], None]) -> Callable[[list[Any]], None]:
    reported = 0

    def report(chains: list[Any]) -> None:
        nonlocal reported
        finished = sum(chain.finished_draws for chain in chains)
        advance(finished - reported)
        reported = finished

    return report
