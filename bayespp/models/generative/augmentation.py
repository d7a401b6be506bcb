"""Data augmentation, for rows that lack some numbers of a clique (Tanner and Wong, JASA 82, 1987).

Rows of one class with the same gaps matter only through their moments. A rotation packs any number
of them into at most 1 + width rows, so a sweep's cost is set by the number of such groups.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayespp.inference import Settings
from bayespp.models.generative.gaussian import GaussianPart
from bayespp.models.generative.parts import Variables
from bayespp.models.generative.wishart import confined, is_partial, patterns, with_ones
from bayespp.support import Array, task

WARM_UP = 100


@dataclass(frozen=True)
class MissingPatterns:
    """Groups of rows with one class and one set of gaps, in order of class."""

    classes: Array  # (groups,)
    missing: Array  # (groups, width)
    cases: Array
    packed: list[Array]  # each (few, 1 + width), with the moments of the group's rows
    is_whole: bool  # whether every row stands for a whole number of cases

    @classmethod
    def of(cls, values: Array, y: Array, counts: Array) -> Self:
        partial, groups = is_partial(values), []
        for label in np.unique(y[partial]):
            for [gaps], rows in patterns(values, partial & (y == label)):
                seen = np.append(True, ~gaps)
                weighted = with_ones(values[rows, 0]) * np.sqrt(counts[rows, None])
                packed = np.linalg.qr(weighted[:, seen], mode="r") @ np.eye(len(seen))[seen]
                groups.append((label, gaps, counts[rows].sum(), packed))
        classes, missing, cases, packs = zip(*groups, strict=True)
        is_whole = not (counts[partial] % 1).any()
        return cls(np.array(classes), np.array(missing), np.array(cases), list(packs), is_whole)

    def gaps_first(self) -> tuple[Array, Array]:
        """Each group's missing columns, padded to one length with others, and which are real."""
        columns = np.argsort(~self.missing, axis=1, kind="stable")[:, : self.missing.sum(1).max()]
        return columns, np.take_along_axis(self.missing, columns, axis=1)


def gibbs(
    part: GaussianPart,
    gaps: MissingPatterns,
    settings: Settings,
    thinning: int,
    rng: np.random.Generator,
) -> Variables:
    """Draw the missing values given the parameters, and the parameters given those, in turn."""
    completion, kept = _Completion(gaps), []
    mean, root = part.given(part.moments).draw((settings.chains,), rng)
    with task("Sampling the missing values", WARM_UP + settings.draws) as advance:
        for _ in range(WARM_UP + settings.draws):
            for _ in range(thinning):
                moments = part.moments + completion.moments(mean[:, :, 0], root[:, :, 0], rng)
                mean, root = part.given(moments).draw((), rng)
            kept.append((mean, root))
            advance(1)
    means, roots = (np.stack(each, axis=1) for each in zip(*kept[WARM_UP:], strict=True))
    return part.variables(means, roots)


class _Completion:
    """Fills the packed rows' gaps.

    The rotation leaves the other rows with nothing but noise in their gaps, whose scatter is
    Wishart: the rows of a Bartlett factor stand in for them.
    """

    def __init__(self, gaps: MissingPatterns) -> None:
        self.gaps, (self.columns, self.real) = gaps, gaps.gaps_first()
        rows, groups, ranks, dfs = [], [], [], []
        for group, packed in enumerate(gaps.packed):
            spare = int(gaps.cases[group]) - len(packed)
            extra = min(spare, self.real[group].sum())
            rows += [packed, np.zeros((extra, packed.shape[1]))]
            groups += [group] * (len(packed) + extra)
            ranks += [-1] * len(packed) + list(range(extra))
            dfs += [spare - rank for rank in range(extra)]
        self.rows, self.groups, self.dfs = np.vstack(rows), np.array(groups), np.array(dfs)
        place = np.arange(self.real.shape[1]) - np.array(ranks)[:, None]
        self.is_normal, self.is_chi = place > 0, place == 0
        self.classes = gaps.classes[self.groups]
        self.spans = {k: slice(*self.classes.searchsorted([k, k + 1])) for k in set(gaps.classes)}

    def moments(self, mean: Array, root: Array, rng: np.random.Generator) -> Array:
        """One draw of the rows' moments for each chain."""
        chains, classes, width = mean.shape
        precision = np.broadcast_to(root @ root.mT, (chains, classes, width, width))
        of_gaps = precision[
            :, self.gaps.classes[:, None, None], self.columns[:, :, None], self.columns[:, None]
        ]
        factor = np.linalg.inv(np.linalg.cholesky(confined(of_gaps, self.real)))[:, self.groups]

        missing = self.gaps.missing[self.groups]
        expected = self.rows[:, :1] * mean[:, self.classes]
        pull = np.where(missing, 0, expected - self.rows[:, 1:])
        for label, span in self.spans.items():
            pull[:, span] = pull[:, span] @ precision[:, label]
        noise = rng.standard_normal((chains, *self.is_normal.shape)) * self.is_normal
        noise[:, self.is_chi] = np.sqrt(rng.chisquare(self.dfs, (chains, len(self.dfs))))
        pull = np.take_along_axis(pull, self.columns[None, self.groups], axis=2)
        whitened = np.einsum("crij,crj->cri", factor, pull) + noise
        offsets = np.einsum("crij,cri->crj", factor, whitened)

        filled = np.tile(self.rows, (chains, 1, 1))
        filled[..., 1:][:, missing] = expected[:, missing] + offsets[:, self.real[self.groups]]
        moments = np.zeros((chains, classes, 1, width + 1, width + 1))
        for label, span in self.spans.items():
            moments[:, label, 0] = filled[:, span].mT @ filled[:, span]
        return moments
