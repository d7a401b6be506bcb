"""Split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal, arXiv:1106.5941), in bulk.

The energy is (z**2 + m**2) / 2 + U(z), with m the momentum and U(z) = -log p(z) - z**2 / 2 small.
A step of angle t is m -= t/2 U'(z), an exact rotation of (z, m) by t, and m -= t/2 U'(z) again. A
quarter turn gives a nearly independent draw, which a Metropolis test on the energy then accepts.

Many walkers move at once, so gradients are matrix products. A chain is its walkers' paths laid end
to end: one that is stuck, or apart from the rest, lowers the effective sample size.
"""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from bayespp.inference import MOST_DIVERGENT, Run, Settings
from bayespp.models.regression.samplers.preconditioner import Preconditioned
from bayespp.models.regression.samplers.shelves import Shelves
from bayespp.support import Advance, Array, slices, task, threaded

WALKERS = 32
WARM_UP_WINDOWS = (
    3,
    4,
    5,
    5,
    5,
    5,
    5,
    5,
)  # transitions; the preconditioner is refitted between windows
# The mean rise in energy that is aimed at, which accepts about 80% of moves. A rise counts up to
# the second figure, so that a few walkers that are stuck in a steep place shorten the step.
RISE, LARGEST_RISE = 0.3, 8
SETTLED = 0.3  # the largest move of the map, after which the next window is the last
ATTEMPTS = 4
FIRST_HOPS = 4
DIFFUSING, HOPELESS = 0.25, 0.6  # shares of a value's variance that lie between walkers
QUARTER_TURN = np.pi / 2
ENOUGH_TURN = 1.25  # radians, for the slowest coordinate
LONGEST = 10  # quarter turns
MOST_STEPS = 64
DIVERGENT_ENERGY = 1000
# The share of draws that must be effective. Slower walkers miss long tails, yet pass R-hat.
LEAST_EFFICIENCY = 0.25


def hamiltonian(
    density: Preconditioned, settings: Settings, rng: np.random.Generator
) -> Iterator[Run]:
    """Draws of theta (chains, draws, size).

    Asked again, it takes shorter steps if some diverged, longer trajectories if the walkers hardly
    mixed, or else doubles the paths and thins them.
    """
    kept = math.ceil(settings.draws / WALKERS)
    teams, tuning = _warmed_up(density, settings.chains * WALKERS, rng)
    shelves = Shelves.of(teams[0].density)
    threaded(partial(_Walkers.hop, shelves=shelves, times=FIRST_HOPS), teams)

    def walked(count: int, thin: int) -> list[Array]:
        with task("Sampling", len(teams) * count * thin) as advance:
            keep = partial(
                _Walkers.keep,
                tuning=tuning,
                shelves=shelves,
                count=count,
                thin=thin,
                advance=advance,
            )
            return [np.vstack(each) for each in zip(*threaded(keep, teams), strict=True)]

    def by_chain(values: Array) -> Array:
        return values.reshape(settings.chains, -1, *values.shape[2:])[:, : settings.draws].copy()

    thin, (paths, diverged) = 1, walked(kept, 1)
    for remaining in reversed(range(ATTEMPTS)):
        yield Run("Hamiltonian Monte Carlo", by_chain(paths), by_chain(diverged), LEAST_EFFICIENCY)
        # The largest share of a value's variance that lies between walkers, beyond chance.
        apart = (
            np.max(paths.mean(axis=1).var(axis=0) / (paths.var(axis=(0, 1)) + 1e-300)) - 1 / kept
        )
        if not remaining or (apart > HOPELESS and remaining < ATTEMPTS - 1):
            return
        if diverged.mean() > MOST_DIVERGENT / 2 or apart > DIFFUSING:
            length = min(tuning.length * (2 if apart > DIFFUSING else 1), LONGEST)
            tuning = _Tuning(max(tuning.step / 3, QUARTER_TURN / MOST_STEPS), length)
            paths, diverged = walked(kept, thin)
        else:
            thin *= 2
            pairs = zip((paths, diverged), walked(kept - kept // 2, thin), strict=True)
            paths, diverged = (np.hstack([earlier[:, 1::2], later]) for earlier, later in pairs)


def _warmed_up(
    density: Preconditioned, count: int, rng: np.random.Generator
) -> tuple[list["_Walkers"], "_Tuning"]:
    """Between windows the map is refitted to the walkers, until it stops moving."""
    size, tuning, change = density.transport.size, _Tuning(), math.inf
    # Few values are moved in few teams, or Python's own work would be most of the time.
    spans = slices(count, max(min(density.at_once, count // 2) // WALKERS, 1) * WALKERS)
    z = rng.standard_normal((size, count))
    with task("Warming up", len(WARM_UP_WINDOWS)) as advance:
        for number, window in enumerate(WARM_UP_WINDOWS, 1):
            starts = zip(spans, rng.spawn(len(spans)), strict=True)
            teams = [_Walkers(density, z[:, span], own) for span, own in starts]
            walk = partial(
                _Walkers.walk, tuning=tuning, moves=window, gain=0.8 / min(number + 1, 4)
            )
            paths, gradients, steps = zip(*threaded(walk, teams), strict=True)
            path, gradient = np.hstack(paths), np.hstack(gradients)
            tuning = replace(tuning, step=statistics.geometric_mean(steps))
            tuning = tuning.lengthened(path) if number > 1 else tuning
            moved = np.flatnonzero(path[0, :, -1] != z[0])
            advance(1)
            if (number > 2 and change < SETTLED) or not len(moved):
                break
            # A walker that began somewhere too steep to leave restarts from another.
            x = density.x(path[:, np.append(moved, rng.choice(moved, count - len(moved))), -1])
            seen = (each[:, moved].reshape(size, -1) for each in (path, gradient))
            density, change = density.refitted(*seen)
            z = density.z(x)
    return teams, tuning


@dataclass(frozen=True)
class _Tuning:
    step: float = 0.8
    length: float = 1.0  # of a trajectory, in quarter turns

    def stepped(self, rise: float, gain: float) -> Self:
        step = self.step * (2 * RISE / (rise + RISE)) ** gain
        return replace(self, step=min(max(step, QUARTER_TURN / MOST_STEPS), QUARTER_TURN))

    def lengthened(self, path: Array) -> Self:
        """Travel further if accepted moves leave some coordinate close to where it was."""
        jumps = np.diff(path, axis=2)
        accepted = max(np.count_nonzero(jumps[0]), 1)
        with np.errstate(all="ignore"):
            squares = np.einsum("iws,iws->i", jumps, jumps) / accepted / path.var(axis=(1, 2))
        turned = np.arccos(np.clip(np.nan_to_num(1 - squares.min() / 2), 0, 0.99))
        return replace(self, length=min(self.length * np.clip(ENOUGH_TURN / turned, 1, 3), LONGEST))


@dataclass
class _Walkers:
    density: Preconditioned
    z: Array
    rng: np.random.Generator
    gradient: Array = field(init=False)
    energy: Array = field(init=False)

    @np.errstate(all="ignore")
    def walk(self, tuning: _Tuning, moves: int, gain: float) -> tuple[Array, Array, float]:
        """Their points and gradients (size, walkers, moves), and the step that suits them."""
        log_density, self.gradient = self.density.with_gradient(self.z)
        self.energy, points, gradients = np.nan_to_num(-log_density, nan=np.inf), [], []
        for _ in range(moves):
            tuning = tuning.stepped(self.move(tuning)[0], gain)
            points.append(self.z)
            gradients.append(self.gradient)
        return np.stack(points, axis=2), np.stack(gradients, axis=2), tuning.step

    def keep(
        self, tuning: _Tuning, shelves: Shelves, count: int, thin: int, advance: Advance
    ) -> tuple[Array, Array]:
        """theta (walkers, count, size), and who diverged on the way to each."""
        thetas = np.empty((self.z.shape[1], count, len(self.z)))
        diverged = np.zeros(thetas.shape[:2], bool)
        for at in range(count):
            for _ in range(thin):
                diverged[:, at] |= self.move(tuning)[1]
                self.hop(shelves)
                advance(1)
            thetas[:, at] = self.density.theta(self.z).T
        return thetas, diverged

    @np.errstate(all="ignore")
    def move(self, tuning: _Tuning) -> tuple[float, Array]:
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
    def hop(self, shelves: Shelves, times: int = 1) -> None:
        """Independence Metropolis for the hyperparameters alone, if they have shelves to reach."""
        own = slice(0, self.density.transport.hypers)
        for _ in range(times * shelves.exist):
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
