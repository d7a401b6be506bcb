"""The additive and kernel members: regressions at their Laplace approximation."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import compress
from typing import Any, Self

import numpy as np
from scipy.linalg import cholesky

from bayespp.models.automatic.cases import OWN_GROUP
from bayespp.models.automatic.folds import Folds
from bayespp.models.automatic.members import DRAWS, Weights
from bayespp.models.automatic.objective import Objective, identified
from bayespp.models.design import CosineBasis, Design, GroupTerm, Term
from bayespp.models.regression.builder import (
    SCALE_WIDTH,
    Builder,
    Submodel,
    pooled_set,
    scale_prior,
)
from bayespp.models.regression.coefficients import ETA
from bayespp.models.regression.monotone import Signs
from bayespp.models.regression.samplers.laplace import (
    Laplace,
    NormalApproximation,
    approximate,
    information_on,
)
from bayespp.models.regression.samplers.layout import Layout
from bayespp.models.regression.samplers.likelihood import Curvature, Likelihood
from bayespp.models.regression.samplers.transport import Transport
from bayespp.models.treatment import EFFECT_WIDTH
from bayespp.support import Array

ITERATIONS = 7
FOLD_DRAWS = 32
PRIOR_SPREAD = 0.25  # of what one kind of term adds to a predictor, in the predictor's units
# The spread, and the width of its log, for the kinds of term that may well be absent.
DOUBTFUL = {"interaction": (0.12, 1.6), "confounding": (0.06, SCALE_WIDTH)}


@dataclass(frozen=True)
class Pool:
    """Terms whose weights share a scale. Its log is normal about that of `median`, or is it."""

    name: str
    terms: Sequence[Term | GroupTerm]
    median: Sequence[float]  # for each predictor that has terms
    spread: float


@dataclass(frozen=True)
class Smooth:
    """eta has the design's terms, and so has the chance of zero if the family has one."""

    design: Design
    layout: Layout
    laplace: Laplace

    @classmethod
    def fit(
        cls,
        builder: Builder,
        design: Design,
        matrix: Array,
        pools: Sequence[Pool],
        signs: Signs,
    ) -> Self:
        spans: dict[Any, range] = design.spans | design.group_spans
        by_term: Mapping[Any, tuple[int, ...]] = signs
        for k, predictor in enumerate(shared_predictors(builder)):
            sets, way = [], 1 if predictor == ETA else -1  # more zeros lower the mean
            for pool in pools:
                columns = [column for term in pool.terms for column in spans[term]]
                prior = scale_prior(pool.median[k], pool.spread) if pool.spread else pool.median[k]
                own = pooled_set(f"{pool.name} {k}", "", prior, columns, predictor)
                sides = [
                    way * s for term in pool.terms for s in by_term.get(term, [0] * term.width)
                ]
                sets.append(replace(own, signs=tuple(sides)) if any(sides) else own)
            builder = builder.with_submodel(predictor, Submodel(design, matrix, tuple(sets)))
        layout = Layout(builder.build())
        return cls(
            design, layout, approximate(layout.posterior, tolerance=0.5, iterations=ITERATIONS)
        )

    def scales(self, pool: str) -> list[float]:
        layout, theta = self.layout, self.laplace.theta
        return [
            math.exp(theta[layout.scale_position(s)]) if s.learns_scale else float(s.constant)
            for s in layout.model.sets
            if s.name.rpartition(" ")[0] == pool
        ]

    @cached_property
    def objective(self) -> Objective:
        """With the family's other parameters as they were fitted here."""
        likelihood, problem = self.layout.by_row, self.layout.problem
        linked = likelihood.etas(self._coefficients, slice(0, len(likelihood.response)))
        return Objective(
            likelihood.family, likelihood.response, likelihood.known, likelihood.parameters,
            linked, self._predictors, problem.defaults.unit,
        )  # fmt: skip

    def weights_by_fold(self, folds: Folds) -> Iterator[dict[Term, Array]]:
        """Each term's (its columns, channels), for the columns as its bases give them."""
        for mode in (*(mode for mode, _ in self._without(folds)), self._coefficients):
            own = self.design.transform @ self._weights(mode[:, None])[0, : self.design.width]
            yield {term: own[span] for term, span in self.design.spans.items()}

    def effects(self, rows: Array) -> dict[Term | GroupTerm, Array]:
        """What each term adds to these rows' channels."""
        weights, problem = self._weights(self._coefficients[:, None])[0], self.layout.problem
        matrix, groups = problem.matrices[ETA][rows], self.design.group_spans
        effects = {
            term: matrix[:, span] @ weights[span] for term, span in self.design.spans.items()
        }
        return effects | {g: weights[groups[g]][problem.values[g.key][rows]] for g in groups}

    def by_fold(self, folds: Folds, rng: np.random.Generator) -> tuple[Array, Array]:
        """Every row's levels (rows, channels, folds and then all rows), and their variance under
        the fold that scores it."""
        modes, gaussians = zip(*self._without(folds), strict=True)
        everywhere = np.column_stack([*modes, self._coefficients])
        levels = self._levels(everywhere, self.layout.problem.matrices[ETA], slice(None))
        variance, moves = np.zeros(levels.shape[:2]), np.zeros((len(everywhere), FOLD_DRAWS))
        for fold, gaussian in enumerate(gaussians):
            moves[self._latent] = _deviations(gaussian, rng)
            rows = np.flatnonzero(folds.of_rows == fold)
            matrix = self._as_if_new(rows, folds)
            variance[rows] = np.mean(self._levels(moves, matrix, rows) ** 2, axis=2)
            levels[rows, :, fold] = self._levels(modes[fold][:, None], matrix, rows)[..., 0]
        return levels, variance

    def draws(self, rng: np.random.Generator, count: int = DRAWS) -> Weights:
        """In opposite pairs, so that a few have the posterior's mean."""
        posterior = self.layout.posterior
        transport = Transport(posterior, self.laplace)
        x = rng.standard_normal((transport.size, count // 2))
        x = np.stack([x, -x], axis=2).reshape(-1, count) / np.sqrt(np.mean(x**2, axis=1))[:, None]
        x[: transport.hypers] = 0
        weights = self._weights(posterior.coefficients(transport.theta(x)))
        groups = tuple(each for each in self.design.groups if each.key != OWN_GROUP)
        design = replace(self.design, groups=groups)
        widths = [self.objective.linked[at].shape[1] for at in self._predictors]
        scales = tuple(np.repeat(self.scales(each.label), widths) for each in groups)
        return Weights(design, weights[:, : design.width + sum(g.width for g in groups)], scales)

    def _without(self, folds: Folds) -> Iterator[tuple[Array, NormalApproximation]]:
        """Each fold's mode, one Newton step from that of all the rows, and its spread."""
        likelihood, at, cautious = self.layout.by_row, self._latent, self.layout.model.outputs == 1
        informations, gradients = [], []
        for cell in range(folds.learns.shape[1]):
            own = _on_rows(likelihood, np.flatnonzero(folds.cells == cell))
            informations.append(information_on(at, own, self._coefficients, cautious))
            gradients.append(own.with_gradient(self._coefficients[:, None], False)[1][at, 0])
        nothing = information_on(at, _on_rows(likelihood, at[:0]), self._coefficients, cautious)
        for learns in folds.learns:
            kept = reduce(Curvature.plus, compress(informations, learns), nothing)
            gaussian = NormalApproximation(kept, self.laplace.gaussian.prior)
            mode = self._coefficients.copy()
            mode[at] -= gaussian.solve(np.dot(~learns, gradients))
            yield mode, gaussian

    @property
    def _latent(self) -> Array:
        return self.layout.posterior.free[self.laplace.latent]

    @property
    def _predictors(self) -> tuple[int, ...]:
        sets = self.layout.model.parameter_sets
        return (ETA, *(each.predictor for each in sets if each.name in self.layout.model.submodels))

    @cached_property
    def _coefficients(self) -> Array:
        return self.layout.posterior.coefficients(self.laplace.theta[:, None])[:, 0]

    def _weights(self, coefficients: Array) -> Array:
        """From the likelihood's (size, draws) to (draws, columns, channels)."""
        likelihood, draws = self.layout.by_row, coefficients.shape[1]
        parts = [
            coefficients[likelihood.positions[at]].T.reshape(
                draws, -1, likelihood.predictors[at].outputs
            )
            for at in self._predictors
        ]
        return identified(np.concatenate(parts, axis=2), self.layout.by_row.family, axis=2)

    def _as_if_new(self, rows: Array, folds: Folds) -> Array:
        """Their design matrix, with any curve in time level from their fold's end on, as it will
        be beyond the last row."""
        problem, key = self.layout.problem, folds.time_key
        matrix = problem.matrices[ETA][rows]
        if key is None or folds.ahead is None:
            return matrix
        for term, span in self.design.spans.items():
            if isinstance(curve := term.bases[0], CosineBasis) and curve.ranks.key == key:
                times = problem.values[key][rows]
                change = curve.matrix({key: times - folds.ahead[rows]}) - curve.matrix({key: times})
                matrix += change @ self.design.transform[span]
        return matrix

    def _levels(self, coefficients: Array, matrix: Array, rows: Array | slice) -> Array:
        """(rows, channels, draws), for a row of a new group."""
        weights, problem = self._weights(coefficients).transpose(1, 2, 0), self.layout.problem
        levels = np.tensordot(matrix, weights[: self.design.width], 1)
        for group, span in self.design.group_spans.items():
            if group.key != OWN_GROUP:
                levels += weights[span][problem.values[group.key][rows]]
        return levels


def pools_by_kind(builder: Builder, design: Design, waves: Sequence[Term] = ()) -> list[Pool]:
    """One for the terms of each role, and one for each wave and group term."""
    kinds: dict[str, list[Term | GroupTerm]] = {}
    for term in design.terms:
        kinds.setdefault(term.label if term in waves else term.role, []).append(term)
    kinds |= {group.label: [group] for group in design.groups}
    units = [*(each.unit for each in builder.defaults.parameters), builder.defaults.unit]
    own, pools = np.array(units)[shared_predictors(builder)], []
    for name, terms in kinds.items():
        spread, width = DOUBTFUL.get(name, (PRIOR_SPREAD, SCALE_WIDTH))
        learned = Pool(name, terms, list(spread * own / math.sqrt(len(terms))), width)
        pools.append(
            Pool(name, terms, list(EFFECT_WIDTH * own), 0) if name == "effect" else learned
        )
    return pools


def shared_predictors(builder: Builder) -> list[int]:
    """Those that the members predict: eta, and any parameter that shares its terms."""
    parameters = enumerate(builder.defaults.parameters)
    return [ETA, *(k for k, p in parameters if p.shares_terms and p.name not in builder.priors)]


def _on_rows(likelihood: Likelihood, rows: Array) -> Likelihood:
    """A likelihood needs a row, so for none it gets one that counts for nothing."""
    own = likelihood.take(rows if len(rows) else np.zeros(1, int))
    return own if len(rows) else replace(own, response=replace(own.response, counts=np.zeros(1)))


def _deviations(gaussian: NormalApproximation, rng: np.random.Generator) -> Array:
    """Draws less their mean, (latent values, FOLD_DRAWS)."""
    sizes = np.sqrt(np.diag(gaussian.covariance))
    balanced = gaussian.covariance / sizes / sizes[:, None] + 1e-9 * np.eye(len(sizes))
    root = sizes[:, None] * cholesky(balanced, lower=True, check_finite=False)
    dense = root @ rng.standard_normal((len(sizes), FOLD_DRAWS))
    own = rng.standard_normal((len(gaussian.slopes), FOLD_DRAWS))
    grouped = gaussian.slopes @ dense + own * np.sqrt(gaussian.grouped_variances)[:, None]
    return np.vstack([dense, grouped])
