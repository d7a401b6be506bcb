"""Split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal, arXiv:1106.5941), in bulk.

The energy is (z**2 + m**2) / 2 + U(z), with m the momentum and U(z) = -log p(z) - z**2 / 2 small.
A step of angle t is m -= t/2 U'(z), an exact rotation of (z, m) by t, and m -= t/2 U'(z) again. A
quarter turn gives a nearly independent draw, which a Metropolis test on the energy then accepts.

Many walkers move at once, so gradients are matrix products. A chain is its walkers' paths laid end
to end: one that is stuck, or apart from the rest, lowers the effective sample size.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from bayespp.inference import Run, Settings
from bayespp.models.regression.samplers.preconditioner import Preconditioned
from bayespp.models.regression.samplers.transport import Transport
from bayespp.support import Advance, Array, task, threaded

WALKERS = 32
WARM_UP_WINDOWS = (3, 5, 10, 6)  # transitions; the preconditioner is refitted between windows
QUARTER_TURN = np.pi / 2
ENOUGH_TURN = 1.25  # radians, for the slowest coordinate
LONGEST = 6  # quarter turns
MOST_STEPS = 64
DIVERGENT_ENERGY = 1000
# The share of draws that must be effective. Slower walkers miss long tails, yet pass R-hat.
LEAST_EFFICIENCY = 0.25


def hamiltonian(
    transport: Transport, settings: Settings, rng: np.random.Generator, effort: int = 1
) -> Run:
    """Draws of theta (chains, draws, size). More `effort` warms up longer, and thins."""
    kept, acceptance = math.ceil(settings.draws / WALKERS), 0.8 if effort == 1 else 0.9

    def chain(rng: np.random.Generator) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            walkers = _Walkers(Preconditioned.around(transport), rng, acceptance, advance)
            walkers.warm_up([effort * window for window in WARM_UP_WINDOWS])
            thetas, diverged = [], []
            for _ in range(kept):
                diverged.append(np.any([walkers.move()[1] for _ in range(effort)], axis=0))
                thetas.append(walkers.density.theta(walkers.z))
        paths = np.stack([theta.T for theta in thetas], axis=1).reshape(-1, transport.size)
        return paths[: settings.draws], np.stack(diverged, axis=1).ravel()[: settings.draws]

    with task("Sampling", settings.chains * effort * (sum(WARM_UP_WINDOWS) + kept)) as advance:
        thetas, diverged = zip(*threaded(chain, rng.spawn(settings.chains)), strict=True)
    draws = np.stack(thetas)
    return Run("Hamiltonian Monte Carlo", draws, np.stack(diverged), LEAST_EFFICIENCY)


@dataclass
class _Walkers:
    density: Preconditioned
    rng: np.random.Generator
    target_acceptance: float
    advance: Advance
    step: float = 0.5
    length: float = 1.0  # of a trajectory, in quarter turns
    z: Array = field(init=False)
    gradient: Array = field(init=False)
    energy: Array = field(init=False)

    def __post_init__(self) -> None:
        self._place(self.rng.standard_normal((self.density.transport.size, WALKERS)))

    def warm_up(self, windows: list[int]) -> None:
        for number, window in enumerate(windows, 1):
            points, gradients = [self.z], [self.gradient]
            for _ in range(window):
                acceptance, _ = self.move()
                change = (acceptance - self.target_acceptance) / (1 - self.target_acceptance)
                self.step *= math.exp(max(0.5 * change, -1.5) / (number + 1))
                self.step = float(np.clip(self.step, QUARTER_TURN / MOST_STEPS, QUARTER_TURN))
                points.append(self.z)
                gradients.append(self.gradient)
            path = np.stack(points[1:], axis=2)
            moved = np.flatnonzero((path[0] != points[0][0, :, None]).any(axis=1))
            if number > 2:
                self._lengthen(path)
            if number < len(windows) and len(moved):
                # A walker that began somewhere too steep to leave restarts from another.
                chosen = np.concatenate([moved, self.rng.choice(moved, WALKERS - len(moved))])
                x = self.density.x(self.z[:, chosen])
                slopes = np.stack(gradients[1:], axis=2)
                self.density = self.density.refitted(
                    *(a[:, moved].reshape(len(x), -1) for a in (path, slopes))
                )
                self._place(self.density.z(x))

    def _lengthen(self, path: Array) -> None:
        """Travel further if accepted moves leave some coordinate close to where it was."""
        jumps = np.diff(path, axis=2)
        accepted = max(np.count_nonzero(jumps[0]), 1)
        correlation = 1 - np.min(
            (jumps**2).sum(axis=(1, 2)) / accepted / (2 * path.var(axis=(1, 2)))
        )
        turned = np.arccos(np.clip(np.nan_to_num(correlation), 0, 0.99))
        self.length = min(self.length * np.clip(ENOUGH_TURN / turned, 1, 3), LONGEST)

    def move(self) -> tuple[float, Array]:
        """One transition of every walker; returns the mean acceptance, and who diverged."""
        # The length varies, so that no coordinate keeps coming back to where it began.
        length = QUARTER_TURN * max(self.length * self.rng.uniform(0.6, 1.2), 1)
        steps = math.ceil(length / self.step)
        angle = length / steps * self.rng.uniform(0.8, 1.25, WALKERS)
        steps = min(steps, MOST_STEPS)
        cos, sin = np.cos(angle), np.sin(angle)
        z, gradient = self.z, self.gradient
        momentum = self.rng.standard_normal(z.shape)
        before = self.energy + 0.5 * np.einsum("is,is->s", momentum, momentum)
        for remaining in range(steps - 1, -1, -1):
            momentum += angle / 2 * (gradient + z)
            z, momentum = cos * z + sin * momentum, cos * momentum - sin * z
            log_density, gradient = self.density.with_gradient(z, value=not remaining)
            momentum += angle / 2 * (gradient + z)
        error = 0.5 * np.einsum("is,is->s", momentum, momentum) - log_density - before
        error = np.nan_to_num(error, nan=np.inf)
        accepted = self.rng.exponential(size=WALKERS) > error
        self.z = np.where(accepted, z, self.z)
        self.gradient = np.where(accepted, gradient, self.gradient)
        self.energy = np.where(accepted, -log_density, self.energy)
        self.advance(1)
        return float(np.exp(-np.maximum(error, 0)).mean()), error > DIVERGENT_ENERGY

    def _place(self, z: Array) -> None:
        log_density, self.gradient = self.density.with_gradient(z)
        self.z, self.energy = z, np.nan_to_num(-log_density, nan=np.inf)
