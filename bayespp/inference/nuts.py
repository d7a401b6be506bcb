"""nutpie's NUTS on any PyMC model's own log density, in coordinates whitened by rough draws."""

import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from bayespp.arrays import Array
from bayespp.inference.settings import Run, Settings
from bayespp.progress import task

type Variables = dict[str, Array]  # a model's free variables by name, each (chain, draw, ...)

RETRY_LENGTH = 3


def nuts_runs(
    model: Any, pilot: Mapping[str, Array], settings: Settings, rng: np.random.Generator
) -> Iterator[Run[Variables]]:
    """One run, then a longer and more careful one.

    `pilot` holds rough draws of the free variables. They only choose coordinates.
    """
    with task("Compiling the PyMC model"):
        space = _Space(model)
    rough = space.unconstrained(pilot)
    for length, acceptance in ((1, 0.85), (RETRY_LENGTH, 0.97)):
        points, diverging = _sample(space, rough, settings, length, acceptance, rng)
        yield Run("nuts", space.constrained(points), diverging)
        rough = np.vstack([rough, *points])


def _sample(
    space: "_Space",
    rough: Array,
    settings: Settings,
    length: int,
    acceptance: float,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    centre, stretch, stretch_gradient = _whitening(rough)

    def log_density(z: Array) -> tuple[float, Array]:
        value, gradient = space.with_gradient(centre + stretch(z))
        return float(value), stretch_gradient(gradient)

    compiled = from_pyfunc(
        len(centre),
        lambda: log_density,
        lambda *_: lambda z: {"z": z},
        [np.dtype(float)],
        [centre.shape],
        ["z"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1, 1, len(centre)),
    )
    draws, tune = settings.draws * length, 400 * length
    with task("Sampling with NUTS", settings.chains * (draws + tune)) as advance:
        trace = nutpie.sample(
            compiled,
            draws=draws,
            tune=tune,
            chains=settings.chains,
            cores=1,  # the density holds Python's lock, so further threads would only queue
            seed=int(rng.integers(2**31)),
            target_accept=acceptance,
            save_warmup=False,
            progress_bar=False,
            progress_callback=_reporter(advance),
        )
    points = centre + stretch(trace.posterior["z"].to_numpy())
    return points, trace.sample_stats["diverging"].to_numpy()


class _Space:
    """A model's free variables as one unconstrained vector."""

    def __init__(self, model: Any) -> None:
        import pymc as pm
        import pytensor.tensor as pt
        from pytensor.graph.replace import graph_replace

        self.model = model
        start = model.initial_point()
        self.start = {rv: start[model.rvs_to_values[rv].name] for rv in model.free_RVs}
        self.ends = np.cumsum([value.size for value in self.start.values()])
        vector = pt.vector("point")
        replacements = {
            model.rvs_to_values[rv]: model.rvs_to_values[rv].type.filter_variable(
                vector[end - value.size : end].reshape(value.shape)
            )
            for (rv, value), end in zip(self.start.items(), self.ends, strict=True)
        }
        density = pm.pytensorf.rewrite_pregrad(graph_replace(model.logp(), replacements))
        self._function = pm.compile([vector], [density, pt.grad(density, vector)], trust_input=True)
        self._lock = threading.Lock()

    def with_gradient(self, point: Array) -> tuple[Array, Array]:
        with self._lock:  # a compiled function has one set of buffers
            return self._function(point)

    def unconstrained(self, variables: Mapping[str, Array]) -> Array:
        """(draws, size). Values outside a prior's support are moved to its centre."""
        columns = []
        for rv, start in self.start.items():
            values = variables[rv.name].reshape(-1, *variables[rv.name].shape[2:])
            with np.errstate(all="ignore"):
                values = self._transformed(rv, values, "forward")
            scatter = np.random.default_rng(0).standard_normal(values.shape)
            columns.append(
                np.where(np.isfinite(values), values, start + scatter).reshape(len(values), -1)
            )
        return np.hstack(columns)

    def constrained(self, points: Array) -> Variables:
        parts = np.split(points, self.ends[:-1], axis=-1)
        return {
            rv.name: self._transformed(
                rv, part.reshape(*points.shape[:2], *start.shape), "backward"
            )
            for (rv, start), part in zip(self.start.items(), parts, strict=True)
        }

    def _transformed(self, rv: Any, values: Array, direction: str) -> Array:
        import pytensor.tensor as pt

        transform = self.model.rvs_to_transforms.get(rv)
        if transform is None:
            return values
        graph = getattr(transform, direction)(pt.as_tensor(values), *rv.owner.inputs)
        return graph.eval(mode="FAST_COMPILE")


def _whitening(rough: Array) -> tuple[Array, Callable[[Array], Array], Callable[[Array], Array]]:
    """The mean, a covariance root and its transpose. Too few draws give only the variances."""
    centre, spread = rough.mean(axis=0), rough.std(axis=0)
    spread = np.where(spread > 0, spread, 1)
    if len(rough) < 2.5 * len(centre):
        return centre, lambda z: z * spread, lambda gradient: gradient * spread
    standard = (rough - centre) / spread / np.sqrt(len(rough))
    root = np.linalg.qr(np.vstack([standard, 1e-7 * np.eye(len(centre))]), mode="r") * spread
    return centre, lambda z: z @ root, lambda gradient: root @ gradient


def _reporter(advance: Callable[[float], None]) -> Callable[[list[Any]], None]:
    reported = 0

    def report(chains: list[Any]) -> None:
        nonlocal reported
        finished = sum(chain.finished_draws for chain in chains)
        advance(finished - reported)
        reported = finished

    return report
