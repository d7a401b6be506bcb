"""The stack's members, as functions that can be drawn from.

A level is what a draw adds to one linear predictor, which is its channel, at one row.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from bayespp.models.automatic.trees import Trees
from bayespp.models.design import IMPUTATIONS, Design, Inputs
from bayespp.models.regression.linear import LinearPredictor
from bayespp.support import Array, Record, slices

DRAWS = 2 * IMPUTATIONS  # of each member
BLOCK_ROWS = 128
LEVEL = "the members' mean"  # a column that the noise may follow


@dataclass(frozen=True, eq=False)
class Weights(Record):
    """Draws of a regression's coefficients."""

    design: Design
    values: Array  # (draws, columns, channels)
    group_scales: tuple[Array, ...]  # by group term and channel

    def predictor(self) -> LinearPredictor:
        scales = {at: each[:, None] for at, each in enumerate(self.group_scales)}
        return LinearPredictor(self.design, self.values, scales, BLOCK_ROWS, np.float64)


@dataclass(frozen=True, eq=False)
class Bagged(Record):
    """Several regressions' draws, end to end. With an anchor, eta stays within `reach` of its mean.

    Far from the training rows a kernel's prior is wide, and its exponential would be absurd.
    """

    regressions: tuple[Weights, ...]
    anchor: Weights | None = None
    reach: float = 0.0


type Part = Weights | Bagged | Trees


@dataclass(frozen=True, eq=False)
class Members(Record):
    """Each member is a sum of parts. Draw s of a member has draw s of each of its parts."""

    names: tuple[str, ...]
    shares: Array
    parts: tuple[Part, ...]
    sums: tuple[tuple[int, ...], ...]
    offsets: Array  # (channels, members * DRAWS), added to each draw
    spread: float = 1.0  # the part of each draw's distance from their mean that is kept
    noise: Trees | None = None

    def levels(self, inputs: Inputs, span: slice) -> Iterator[Array]:
        """Blocks (BLOCK_ROWS, channels, all draws). The noise's channels follow the members'."""
        streams = {part: each.blocks(inputs, span) for part, each in self._linear.items()}
        for own in slices(span.stop - span.start, BLOCK_ROWS):
            rows = slice(span.start + own.start, span.start + own.stop)
            found = {part: next(stream) for part, stream in streams.items()}
            parts = [_levels(part, found, inputs, rows) for part in self.parts]
            sums = [sum(parts[at] for at in own) for own in self.sums]
            yield self._completed(np.concatenate(sums, axis=2) + self.offsets, inputs, rows)

    @cached_property
    def _linear(self) -> dict[Weights, LinearPredictor]:
        bags = [part for part in self.parts if isinstance(part, Bagged)]
        inner = [each for bag in bags for each in (*bag.regressions, bag.anchor)]
        return {p: p.predictor() for p in (*self.parts, *inner) if isinstance(p, Weights)}

    def mean(self, levels: Array) -> Array:
        return (levels * self.shares.repeat(DRAWS)).sum(axis=-1) / DRAWS

    def dealt(self, count: int) -> Array:
        """A member's draw for each of `count` draws: in the members' shares, and well mixed."""
        members = np.searchsorted(self.shares.cumsum(), (np.arange(count) + 0.5) / count)
        turns = np.arange(count) - np.searchsorted(members, members)
        return np.random.default_rng(0).permutation(members * DRAWS + turns % DRAWS)

    def _completed(self, levels: Array, inputs: Inputs, rows: slice) -> Array:
        mean = self.mean(levels)[..., None]
        levels = mean + self.spread * (levels - mean)
        if self.noise is None:
            return levels
        noise = self.noise.draws(inputs, rows, {LEVEL: mean[:, 0, 0]})
        return np.concatenate([levels, np.tile(noise, levels.shape[2] // IMPUTATIONS)], axis=1)


def _levels(part: Part, linear: Mapping[Weights, Array], inputs: Inputs, rows: slice) -> Array:
    if isinstance(part, Trees):
        return np.tile(part.draws(inputs, rows, {}), DRAWS // IMPUTATIONS)
    if isinstance(part, Weights):
        return linear[part]
    levels = np.concatenate([linear[each] for each in part.regressions], axis=2)
    if part.anchor:
        centre = linear[part.anchor][:, 0].mean(axis=1, keepdims=True)
        levels[:, 0] = levels[:, 0].clip(centre - part.reach, centre + part.reach)
    return levels


def standard_normals(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Along the last axis, equally likely values with a variance of one, in a random order."""
    quantiles = ndtri((np.arange(shape[-1]) + 0.5) / shape[-1])
    return rng.permuted(np.broadcast_to(quantiles / (quantiles.std() or 1), shape), axis=-1)
