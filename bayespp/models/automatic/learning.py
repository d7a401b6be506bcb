"""The stack's members. Each also predicts every row without having seen its fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayespp.models.automatic.bagging import tethered
from bayespp.models.automatic.boosting import FEWEST_RUNS, Style, boost
from bayespp.models.automatic.cases import Cases
from bayespp.models.automatic.features import Features
from bayespp.models.automatic.kernel import kernel
from bayespp.models.automatic.learned import Member, affordable_columns
from bayespp.models.automatic.members import Bagged
from bayespp.models.automatic.products import products
from bayespp.models.automatic.smooth import Pool, Smooth, pools_by_kind
from bayespp.models.design import Design
from bayespp.models.regression.coefficients import ETA
from bayespp.support import Array, threaded

FEWEST_CASES = 30  # for any member but the additive one
TERM_SPREAD = 1.1  # of the log of a term's scale, about that of its kind
ADDITIVE_WEIGHTS = 400
BOOSTED = Style(depth=6, fewest=4, share=0.4, cuts=3, rate=0.1, sampled=0.7, ridge=8, rounds=300)
FOREST = Style(
    depth=12, fewest=3, share=0.4, cuts=3, rate=0.13, sampled=0.9, ridge=1, rounds=50, runs=50
)
RELEVANCE_ROWS = 5000


@dataclass(frozen=True)
class Learning:
    cases: Cases
    features: Features
    pilot: Smooth
    is_light: bool = False  # with fewer runs of boosting, which adds a little noise

    def members(self, rng: np.random.Generator) -> list[Member]:
        """The additive one comes first."""
        if self.cases.response.counts.sum() < FEWEST_CASES or not self.features.features:
            return [self._additive(rng)]

        def from_lines(rng: np.random.Generator) -> list[Member | None]:
            additive = self._additive(rng)
            boosted = self._boosted("boosted trees", additive, BOOSTED, rng)
            is_treated = self.cases.builder.treatment is not None
            sparse = products(self.cases, self.features, additive, rng) if is_treated else None
            return [additive, boosted, sparse]

        def from_trees(rng: np.random.Generator) -> list[Member | None]:
            effects = replace(self.cases, folds=replace(self.cases.folds, groups=None))
            design, matrix = effects.design(self.features.effects, ())
            start = self._smooth("", design, matrix, pools_by_kind(effects.builder, design), rng)
            forest = self._boosted("forest", start, FOREST, rng)
            return [forest, kernel(self.cases, self.features, forest, rng)]

        chains: list[Callable[[np.random.Generator], list[Member | None]]] = [
            from_lines,
            from_trees,
        ]
        found = threaded(lambda job: job[0](job[1]), list(zip(chains, rng.spawn(2), strict=True)))
        members = [member for own in found for member in own if member]
        if self.cases.builder.likelihood.link != "log":
            return members
        return [tethered(m, members[0]) if isinstance(m.parts[0], Bagged) else m for m in members]

    def _additive(self, rng: np.random.Generator) -> Member:
        """Each term has a scale of its own, so that idle columns shrink away."""
        columns = affordable_columns(self.cases.builder, ADDITIVE_WEIGHTS, len(self.cases))
        design, matrix = self.cases.design(self.features.terms(columns), self.features.groups)
        pools = []
        for kind in pools_by_kind(self.cases.builder, design):
            if kind.name in (
                "effect",
                "interaction",
                "confounding",
                *(group.label for group in design.groups),
            ):
                pools.append(kind)
                continue
            median = self.pilot.scales(kind.name) or kind.median
            pools += [
                Pool(f"{kind.name} {at}", [term], median, TERM_SPREAD)
                for at, term in enumerate(kind.terms)
            ]
        return self._smooth("additive", design, matrix, pools, rng)

    def _smooth(
        self,
        name: str,
        design: Design,
        matrix: Array,
        pools: Sequence[Pool],
        rng: np.random.Generator,
    ) -> Member:
        cases, rows = self.cases, np.arange(len(self.cases))
        smooth = Smooth.fit(cases.builder, design, matrix, pools, self.features.signs)
        levels, variance = smooth.by_fold(cases.folds, rng)
        effects = smooth.effects(rows[:: 1 + len(rows) // RELEVANCE_ROWS])
        relevance = self.features.strongest(effects)
        mean, parts = levels[rows, :, cases.folds.of_rows], (smooth.draws(rng),)
        return Member(name, parts, mean, variance, smooth.objective, relevance, levels)

    def _boosted(self, name: str, start: Member, style: Style, rng: np.random.Generator) -> Member:
        cases, features, objective = self.cases, self.features, start.objective
        ways = [1 if at == ETA else -1 for at in objective.free]  # more zeros lower the mean
        ways_by_channel = np.repeat(ways, [objective.linked[at].shape[1] for at in objective.free])
        signs = np.outer([each.sign for each in features.features], ways_by_channel)
        assert start.by_fold is not None
        if self.is_light or cases.builder.treatment:  # there, the products need the time
            style = style._replace(runs=FEWEST_RUNS)
        grown = boost(
            objective, features.bins, cases.values, signs, cases.folds, start.by_fold, style, rng
        )
        parts, variance = (*start.parts, grown.trees), start.variance + grown.variance
        return Member(name, parts, grown.mean, variance, objective, grown.gains)
