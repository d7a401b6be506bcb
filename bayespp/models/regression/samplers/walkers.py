"""Steps of split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal, arXiv:1106.5941).

The energy is (z**2 + m**2) / 2 + U(z), with m the momentum and U(z) = -log p(z) - z**2 / 2 small.
A step of angle t is m -= t/2 U'(z), an exact rotation of (z, m) by t, and m -= t/2 U'(z) again. A
quarter turn gives a nearly independent draw, which a Metropolis test on the energy then accepts.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bayespp.models.regression.samplers.preconditioner import Preconditioned
from bayespp.models.regression.samplers.shelves import Shelves
from bayespp.support import Advance, Array

# The mean rise in energy that is aimed at, which accepts about 80% of moves. A rise counts up to
# the second figure, so that a few walkers that are stuck in a steep place shorten the step.
RISE, LARGEST_RISE = 0.3, 8
QUARTER_TURN = np.pi / 2
ENOUGH_TURN = 1.25  # radians, for the slowest coordinate
LONGEST = 10  # quarter turns
MOST_STEPS = 64
DIVERGENT_ENERGY = 1000


@dataclass(frozen=True)
class Tuning:
    step: float = 0.8
    length: float = 1.0  # of a trajectory, in quarter turns

    def stepped(self, rise: float, gain: float) -> Self:
        step = self.step * (2 * RISE / (rise + RISE)) ** gain
        return replace(self, step=min(max(step, QUARTER_TURN / MOST_STEPS), QUARTER_TURN))

    def finer(self, longer: float) -> Self:
        step = max(self.step / 3, QUARTER_TURN / MOST_STEPS)
        return replace(self, step=step, length=min(self.length * longer, LONGEST))

    def lengthened(self, path: Array) -> Self:
        """Travel further if accepted moves leave some coordinate close to where it was."""
        jumps = np.diff(path, axis=2)
        accepted = max(np.count_nonzero(jumps[0]), 1)
        with np.errstate(all="ignore"):
            squares = np.einsum("iws,iws->i", jumps, jumps) / accepted / path.var(axis=(1, 2))
        turned = np.arccos(np.clip(np.nan_to_num(1 - squares.min() / 2), 0, 0.99))
        return replace(self, length=min(self.length * np.clip(ENOUGH_TURN / turned, 1, 3), LONGEST))


@dataclass
class Walkers:
    density: Preconditioned
    z: Array
    rng: np.random.Generator
    shelves: Shelves
    gradient: Array = field(init=False)
    energy: Array = field(init=False)

    @np.errstate(all="ignore")
    def walk(self, tuning: Tuning, moves: int, gain: float) -> tuple[Array, Array, float]:
        """Their points and gradients (size, walkers, moves), and the step that suits them."""
        log_density, self.gradient = self.density.with_gradient(self.z)
        self.energy, points, gradients = np.nan_to_num(-log_density, nan=np.inf), [], []
        for _ in range(moves):
            tuning = tuning.stepped(self.move(tuning)[0], gain)
            self.hop()
            points.append(self.z)
            gradients.append(self.gradient)
        return np.stack(points, axis=2), np.stack(gradients, axis=2), tuning.step

    def keep(self, tuning: Tuning, count: int, thin: int, advance: Advance) -> tuple[Array, Array]:
        """theta (walkers, count, size), and who diverged on the way to each."""
        thetas = np.empty((self.z.shape[1], count, len(self.z)))
        diverged = np.zeros(thetas.shape[:2], bool)
        for at in range(count):
            for _ in range(thin):
                diverged[:, at] |= self.move(tuning)[1]
                self.hop()
                advance(1)
            thetas[:, at] = self.density.theta(self.z).T
        return thetas, diverged

    @np.errstate(all="ignore")
    def move(self, tuning: Tuning) -> tuple[float, Array]:
        """One transition of every walker; returns the mean rise in energy, and who diverged."""
        # The length varies, so that no coordinate keeps coming back to where it began.
        length = QUARTER_TURN * max(tuning.length * self.rng.uniform(0.6, 1.2), 1)
        steps = math.ceil(length / tuning.step)
        angle = length / steps * self.rng.uniform(0.8, 1.25, self.z.shape[1])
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
        self._accept(z, log_density, gradient, error)
        return float(error.clip(0, LARGEST_RISE).mean()), error > DIVERGENT_ENERGY

    @np.errstate(all="ignore")
    def hop(self) -> None:
        """Independence Metropolis for the hyperparameters alone, if they have shelves to reach."""
        own, shelves = slice(0, self.density.transport.hypers), self.shelves
        if shelves.exist:
            z = self.z.copy()
            z[own] = shelves.draw(z.shape[1], self.rng)
            log_density, gradient = self.density.with_gradient(z)
            favour = shelves.log_density(z[own]) - shelves.log_density(self.z[own])
            self._accept(z, log_density, gradient, favour - log_density - self.energy)

    def _accept(self, z: Array, log_density: Array, gradient: Array, rise: Array) -> None:
        accepted = self.rng.exponential(size=len(rise)) > rise
        self.z = np.where(accepted, z, self.z)
        self.gradient = np.where(accepted, gradient, self.gradient)
        self.energy = np.where(accepted, -log_density, self.energy)
