"""Learning how a treatment was given: an additive model, with any products it clearly needs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayespp.models.automatic.bases import Condition
from bayespp.models.automatic.cases import Cases
from bayespp.models.automatic.features import Features
from bayespp.models.automatic.learned import affordable_columns
from bayespp.models.automatic.products import chosen_products
from bayespp.models.automatic.smooth import Smooth, pools_by_kind
from bayespp.models.dependence import Dependence
from bayespp.models.dependence.near_copies import cluster_means
from bayespp.models.design import CategoryColumn, ColumnRegistry, Target, Term
from bayespp.models.recipe import Recipe
from bayespp.models.regression.builder import Builder
from bayespp.models.rows import LabelledRows
from bayespp.models.treatment import Propensity, Treatment, stated_chances
from bayespp.predictive import Response
from bayespp.support import Array, serial_blas

WEIGHTS = 120
FEWEST_CASES = 20
CLEAR_GAIN = 2.0  # in the log likelihood of unseen rows, over one that ignores the columns
REFUTING_LEAD = 5.0  # and over stated chances
LEAST_MIXED = 0.2  # of the rows, being in groups that got several treatments
ROW = "each row's position"


class Learned(NamedTuple):
    propensity: Propensity
    unseen: Array  # what it expects of each row, without that row's fold
    gain: float  # over a propensity that ignores the columns
    given: Array
    counts: Array  # which sum to the number of independent cases

    def lead(self, stated: Array) -> float:
        """Over stated chances of the levels that were given. True ones cannot be clearly beaten."""
        levels = self.unseen.shape[1]
        return (
            log_score(self.given, self.counts, self.unseen)
            - self.counts @ np.log(stated)
            - levels / 2
        )


def assigned(recipe: Recipe, registry: ColumnRegistry, rows: LabelledRows) -> Treatment:
    """The recipe's treatment, with a propensity on the columns that the outcome's model reads."""
    name = rows.table.find(str(recipe.treatment))
    as_labels = any(
        isinstance(c, CategoryColumn) and c.name == name for c in registry.columns.values()
    )
    treatment = Treatment.of(name, recipe.propensity, rows, as_labels)
    if isinstance(recipe.propensity, Mapping):
        return treatment
    groups = Dependence.of(rows, tuple(registry.columns.values()), recipe.groups, False).groups
    learned = learn_propensity(treatment, registry, rows, groups, recipe.seed)
    if recipe.propensity and treatment.levels:
        registry.remarks |= dict.fromkeys(_doubts(learned, str(recipe.propensity), name, rows))
    if learned.gain < CLEAR_GAIN:
        return treatment
    return replace(treatment, propensity=learned.propensity, is_foretold=True)


def _doubts(learned: Learned, column: str, name: str, rows: LabelledRows) -> Iterator[str]:
    lead = learned.lead(stated_chances(rows.table, column, False))
    if lead > REFUTING_LEAD:
        yield (
            f"The chances in {column!r} do not fit the rows, so they are estimated. Each must be "
            f"the chance of the {name} that its row got, and not always of the same one."
        )
    elif -lead > max(2 * REFUTING_LEAD, learned.gain):
        yield (
            f"The chances in {column!r} follow something that the model's columns lack. Add it to "
            f"the model, or the effects and decisions may credit its part to {name}."
        )


def learn_propensity(
    treatment: Treatment,
    registry: ColumnRegistry,
    rows: LabelledRows,
    groups: Array | None,
    seed: int,
) -> Learned:
    given, counts, levels = treatment.given(rows.table), rows.counts, treatment.levels
    constant = np.bincount(given, counts, len(levels)) if levels else np.array([counts @ given])
    constant = np.tile(constant / counts.sum(), (len(rows), 1))
    others = {k: c for k, c in registry.columns.items() if treatment.name not in c.sources}
    values = {key: registry.values[key] for key in others} | {ROW: np.arange(len(rows))}
    registry = ColumnRegistry(rows.table, counts, columns=others, values=values)
    features = Features.as_read(registry)
    groups = None if groups is None or varies_within(given, groups) else groups
    by_group = counts if groups is None else np.bincount(groups, counts)
    independent = counts if groups is None else counts * counts.sum() / (by_group @ by_group)
    is_varied = constant[0].all() if levels else np.ptp(given)
    if not (features.features and counts.sum() >= FEWEST_CASES and is_varied):
        return Learned(treatment.propensity, constant, 0.0, given, independent)

    target, rng = Target(treatment.name, levels or None), np.random.default_rng(seed)
    own = LabelledRows(rows.table, target, Response(given.astype(float), counts))
    family = "normal" if not levels else "logistic" if len(levels) == 2 else "softmax"
    cases = Cases.dealt(Builder(own, family, {}, registry), Dependence(groups), rng)
    with serial_blas():
        smooth = _fitted(cases, features)
        by_fold = smooth.by_fold(cases.folds, rng)[0]
    unseen = _by_level(by_fold[np.arange(len(cases)), :, cases.folds.of_rows], len(levels))
    unseen = softmax(unseen, axis=1) if levels else unseen
    unseen = cluster_means(unseen, cases.values[ROW], np.ones(len(cases)))  # a row may be split

    draws = smooth.draws(rng, 2)  # an opposite pair
    design, weights = draws.design, _by_level(draws.values.mean(axis=0), len(levels))
    weights[: design.width] = design.transform @ weights[: design.width]
    spread = 0.0 if levels else _spread(given, counts, unseen)
    propensity = Propensity("propensity", design.terms, design.groups, weights, spread, constant[0])
    gain = log_score(given, independent, unseen) - log_score(given, independent, constant)
    return Learned(propensity, unseen, gain, given, independent)


def varies_within(given: Array, groups: Array) -> bool:
    """If so, a row's group may foretell its treatment, and must not be left out with it."""
    is_mixed = pd.Series(given).groupby(groups).transform("nunique") > 1
    return bool(is_mixed.mean() > LEAST_MIXED)


def log_score(given: Array, counts: Array, expected: Array) -> float:
    """Of the treatments that were given, up to a constant."""
    if expected.shape[1] == 1:
        return float(-counts.sum() * np.log(_spread(given, counts, expected)))
    return float(counts @ np.log(expected[np.arange(len(given)), given] + 1e-12))


def _spread(given: Array, counts: Array, expected: Array) -> float:
    return float(np.sqrt(np.average((given - expected[:, 0]) ** 2, weights=counts))) or 1e-100


def _fitted(cases: Cases, features: Features) -> Smooth:
    def smooth(terms: list[Term]) -> Smooth:
        design, matrix = cases.design(terms, features.groups)
        return Smooth.fit(cases.builder, design, matrix, pools_by_kind(cases.builder, design), {})

    terms = features.terms(affordable_columns(cases.builder, WEIGHTS, len(cases)))
    additive = smooth(terms)
    objective, everyone = additive.objective, np.ones(len(cases), bool)
    products = chosen_products(cases, features, objective, objective.levels, everyone)
    # The additive model has the lines already.
    products = [t for t in products if len(t.bases) > 1 or isinstance(t.bases[0], Condition)]
    return smooth([*terms, *products]) if products else additive


def _by_level(logits: Array, levels: int) -> Array:
    """Two levels have one column, which is for the second."""
    return np.hstack([np.zeros_like(logits), logits]) if levels == 2 else logits
