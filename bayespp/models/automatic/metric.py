"""The kernel's sense of distance, and random waves of three lengths that follow it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayespp.models.automatic.bases import RandomWaves
from bayespp.models.automatic.features import Feature, Features
from bayespp.models.automatic.members import standard_normals
from bayespp.models.design import Dummies, MissingIndicator, Term, Values
from bayespp.models.design.bases import FourierBasis
from bayespp.support import Array

# How fast the waves turn over one typical deviation of the columns, and their share of the waves.
FREQUENCIES = {"long": (0.5, 0.3), "middle": (1.1, 0.4), "short": (2.4, 0.3)}
SHARPNESS = 1.5  # the power of a column's relevance
FLAG_SPREAD = 0.7  # so that two levels are as far apart as typical numbers
KEPT = 0.1  # of the first metric, in the one that is learned from it
MOST_INPUTS = 200


@dataclass(frozen=True)
class Metric:
    """How far apart two rows are: the length of their columns' difference times `root`."""

    terms: tuple[Term, ...]
    columns: Array  # (rows, inputs), of some training rows
    spreads: Array  # of each input
    root: Array  # (inputs, inputs), for inputs over their spreads

    @classmethod
    def of(cls, features: Features, relevance: Array, values: Values) -> Self | None:
        """A column counts for more as its relevance rises."""
        terms: list[Term] = []
        spreads: list[float] = []
        columns, weights = [], []
        for at in np.argsort(-relevance, kind="stable"):
            for term in _inputs(features.features[at]) if relevance[at] > 0 else ():
                if len(spreads) + term.width <= MOST_INPUTS:
                    terms.append(term)
                    columns.append(term.matrix(values))
                    is_flag = isinstance(term.bases[0], Dummies | MissingIndicator)
                    spread = FLAG_SPREAD if is_flag else np.sqrt(columns[-1].var(axis=0).sum())
                    spreads += [spread or 1] * term.width
                    weights += [(relevance[at] / relevance.max()) ** SHARPNESS] * term.width
        if not terms:
            return None
        return cls(tuple(terms), np.hstack(columns), np.array(spreads), np.diag(weights) ** 0.5)

    def waves(self, width: int, rng: np.random.Generator) -> list[Term]:
        """`width` columns in all."""
        root, waves = self._unit(self.root) / self.spreads[:, None], []
        for name, (frequency, share) in FREQUENCIES.items():
            normals = standard_normals((len(root), max(round(share * width / 2), 2)), rng)
            directions = frequency * root @ normals
            directions = np.vstack([-self.columns.mean(axis=0) @ directions, directions])
            waves.append(Term((RandomWaves(f"{name} waves", self.terms, directions),)))
        return waves

    def along(self, weights: Mapping[Term, Array]) -> Self:
        """Stretched where a sum of waves is steep (Radhakrishnan and others, Science 383, 2024)."""
        slopes: Array = np.zeros(1)
        for term, own in weights.items():
            [waves] = term.bases
            assert isinstance(waves, RandomWaves)
            slopes = slopes + waves.slopes(self.columns, own)
        slopes = (slopes * self.spreads).reshape(-1, len(self.spreads))
        learned, own = self._unit(slopes.T), self._unit(self.root)
        sizes, axes = np.linalg.eigh(KEPT * own @ own.T + (1 - KEPT) * learned @ learned.T)
        return replace(self, root=axes * sizes.clip(0) ** 0.5 @ axes.T)

    def _unit(self, root: Array) -> Array:
        """So that the rows' variances add up to one."""
        standard = (self.columns - self.columns.mean(axis=0)) / self.spreads
        return root / (np.sqrt(np.sum(standard @ (root @ root.T) * standard) / len(standard)) or 1)


def _inputs(feature: Feature) -> list[Term]:
    """A number's last line is the one with the shortest tail."""
    if feature.sign or not feature.terms:
        return []
    gaps = [term for term in feature.terms if isinstance(term.bases[0], MissingIndicator)]
    own = [term.bases[0] for term in feature.terms if term not in gaps]
    match own[-1:]:
        case [Dummies() as levels]:
            own = [replace(levels, contrasts=False)]
        case [FourierBasis() as season]:
            own = [replace(season, harmonics=1)]
    return [Term((basis,)) for basis in own[-1:]] + gaps
