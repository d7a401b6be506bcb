"""Hamiltonian Monte Carlo for many walkers at once, so that gradients are matrix products.

The normal part of the dynamics is a rotation, done exactly; only the remainder is integrated
(Shahbaba, Lan, Johnson and Neal, arXiv:1106.5941). A quarter turn gives a nearly independent
draw in a few steps, even with thousands of weights. Each step ends in a Metropolis test.

Each chain adapts by itself, and is its walkers' paths laid end to end: a walker that is stuck,
or apart from the rest, shows as autocorrelation and lowers the effective sample size.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayespp.arrays import Array
from bayespp.inference.frame import Frame
from bayespp.inference.settings import Run, Settings
from bayespp.inference.transport import Transport
from bayespp.parallel import threaded
from bayespp.progress import Advance, task

WALKERS = 32
WARM_UP_WINDOWS = (3, 5, 10, 6)  # transitions; the frame is refitted between windows
MOST_STEPS = 48
DIVERGENT_ENERGY = 1000


def hamiltonian(
    transport: Transport, settings: Settings, rng: np.random.Generator, effort: int = 1
) -> Run[Array]:
    """Draws of theta (size, chains, draws). More `effort` warms up longer, and thins."""
    kept = math.ceil(settings.draws / WALKERS)

    def chain(rng: np.random.Generator) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            walkers = _Walkers(Frame.around(transport), rng, 0.8 if effort == 1 else 0.93, advance)
            walkers.warm_up([effort * window for window in WARM_UP_WINDOWS])
            thetas, diverged = [], []
            for _ in range(kept):
                diverged.append(np.any([walkers.move()[1] for _ in range(effort)], axis=0))
                thetas.append(walkers.frame.theta(walkers.z))
        paths = np.stack(thetas, axis=2).reshape(transport.size, -1)
        return paths[:, : settings.draws], np.stack(diverged, axis=1).ravel()[: settings.draws]

    with task("Sampling", settings.chains * effort * (sum(WARM_UP_WINDOWS) + kept)) as advance:
        thetas, diverged = zip(*threaded(chain, rng.spawn(settings.chains)), strict=True)
    return Run("Hamiltonian Monte Carlo", np.stack(thetas, axis=1), np.stack(diverged))


@dataclass
class _Walkers:
    frame: Frame
    rng: np.random.Generator
    target_acceptance: float
    advance: Advance
    step: float = 0.5

    def __post_init__(self) -> None:
        self._place(self.rng.standard_normal((self.frame.transport.size, WALKERS)))

    def warm_up(self, windows: list[int]) -> None:
        for number, window in enumerate(windows, 1):
            visited, moved = [], np.zeros(WALKERS, bool)
            for _ in range(window):
                before = self.energy
                acceptance, _ = self.move()
                moved |= self.energy != before
                change = (acceptance - self.target_acceptance) / (1 - self.target_acceptance)
                self.step *= math.exp(max(0.5 * change, -1.5) / (number + 1))
                self.step = float(np.clip(self.step, np.pi / 2 / MOST_STEPS, np.pi / 2))
                visited.append((self.z, self.gradient))
            if number < len(windows) and moved.any():
                # A walker that began somewhere too steep to leave restarts from another.
                chosen = np.where(
                    moved, np.arange(WALKERS), self.rng.choice(np.flatnonzero(moved), WALKERS)
                )
                x = self.frame.x(self.z[:, chosen])
                points, gradients = (
                    np.hstack([a[:, moved] for a in part[1:]])
                    for part in zip(*visited, strict=True)
                )
                self.frame = self.frame.refitted(points, gradients)
                self._place(self.frame.z(x))

    def move(self) -> tuple[float, Array]:
        """One transition of every walker; returns the mean acceptance, and who diverged."""
        steps = math.ceil(np.pi / 2 / self.step)
        angle = np.pi / 2 / steps * self.rng.uniform(0.8, 1.3, WALKERS)
        cos, sin = np.cos(angle), np.sin(angle)
        z, gradient = self.z, self.gradient
        momentum = self.rng.standard_normal(z.shape)
        before = self.energy + 0.5 * np.einsum("is,is->s", momentum, momentum)
        for remaining in range(steps - 1, -1, -1):
            momentum += angle / 2 * (gradient + z)
            z, momentum = cos * z + sin * momentum, cos * momentum - sin * z
            log_density, gradient = self.frame.with_gradient(z, value=not remaining)
            momentum += angle / 2 * (gradient + z)
        error = 0.5 * np.einsum("is,is->s", momentum, momentum) - log_density - before
        error = np.nan_to_num(error, nan=np.inf)
        accepted = self.rng.exponential(size=WALKERS) > error
        self.z, self.gradient = (
            np.where(accepted, z, self.z),
            np.where(accepted, gradient, self.gradient),
        )
        self.energy = np.where(accepted, -log_density, self.energy)
        self.advance(1)
        return float(np.exp(-np.maximum(error, 0)).mean()), error > DIVERGENT_ENERGY

    def _place(self, z: Array) -> None:
        log_density, self.gradient = self.frame.with_gradient(z)
        self.z, self.energy = z, np.nan_to_num(-log_density, nan=np.inf)
