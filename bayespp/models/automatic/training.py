"""The automatic model's one recipe.

1. Deal the rows into folds, as new rows will differ from them, and choose the family.
2. Learn unlike members, and weigh them by their predictions of rows they have not seen.
3. Sample the model that turns those predictions into outcomes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayespp.errors import SpecError, listing
from bayespp.models.automatic.calibration import calibration
from bayespp.models.automatic.cases import Cases
from bayespp.models.automatic.contest import contest, entrants
from bayespp.models.automatic.drift import Drift
from bayespp.models.automatic.features import Features
from bayespp.models.automatic.learning import Learning
from bayespp.models.automatic.members import DRAWS, Members
from bayespp.models.automatic.stacking import Blend
from bayespp.models.automatic.wild import wild_remark, wild_rows
from bayespp.models.base import Trained
from bayespp.models.dependence import Dependence
from bayespp.models.design import ColumnRegistry, parse_right
from bayespp.models.families import FAMILIES
from bayespp.models.recipe import Recipe
from bayespp.models.regression.builder import Builder
from bayespp.models.regression.known import trials_design
from bayespp.models.regression.monotone import Monotone
from bayespp.models.regression.targets import informative
from bayespp.models.regression.training import plain_family, sample
from bayespp.models.rows import LabelledRows
from bayespp.support import task

MOST_SCORED_ROWS = 10_000
CENTRING_ROWS = 512
NAMED_COLUMNS = 6


def train(recipe: Recipe, rows: LabelledRows, like: Any = None) -> Trained:
    """A refit keeps the family, so that it can score any row, and learns all else afresh."""
    rng = np.random.default_rng(recipe.seed)
    is_open = not (recipe.family or recipe.trials or rows.target.classes)
    family = str(recipe.family or plain_family(recipe, rows))
    builder, features = _read(recipe, informative(rows, FAMILIES[family]), family)
    if is_open and len(wild := wild_rows(builder.rows, builder.registry)):
        remarks = [wild_remark(builder.rows, row) for row in wild]
        tame = builder.rows.take(np.delete(np.arange(len(builder.rows)), wild))
        builder, features = _read(recipe, tame, family)
        builder.registry.remarks.update(dict.fromkeys(remarks))
    columns = tuple(builder.registry.columns.values())
    dependence = Dependence.of(builder.rows, columns, recipe.groups, recipe.time)
    cases = Cases.dealt(builder, dependence, rng)

    with task("Learning the members"):
        families = [like.family] if like else entrants(cases.response) if is_open else [family]
        pilot = contest(cases, features, families, rng)
        cases = cases.under(pilot.layout.model.family)
        scored = cases.thinned(MOST_SCORED_ROWS, cases.folds.of_rows >= 0)
        learning = Learning(cases.for_learning(), features, pilot, is_light=like is not None)
        blend = Blend.of(learning.members(rng), *scored)
        blend = blend if cases.folds.ahead is None else blend.uncentred()
        blend = blend.with_noise(cases, features, rng)
    problem = calibration(cases, scored, blend, _members(blend, cases), Drift.of(cases, rng), rng)
    choices = tuple(_described(cases, features, families, blend))
    problem = replace(problem, model=replace(problem.model, choices=choices))
    return replace(sample(problem, recipe.settings, rng), sampled=problem)


def _read(recipe: Recipe, rows: LabelledRows, family: str) -> tuple[Builder, Features]:
    registry = ColumnRegistry(rows.table, rows.counts)
    trials = trials_design(recipe.trials, registry) if recipe.trials else None
    builder = Builder(rows, family, recipe.priors, registry, known=trials)
    if unknown := [k for k in recipe.priors if not recipe.family or k not in builder.parameters]:
        raise SpecError(
            f"The automatic model sets its own prior for {listing(unknown)}. Write a formula to "
            "set it yourself; only the parameters of a family that you name can be given here."
        )
    side = parse_right(recipe.formula, rows.table, recipe.ignored)
    monotone = Monotone.of(recipe.monotone, side, builder)
    return replace(builder, monotone=monotone.directions), Features.learn(side, registry, monotone)


def _members(blend: Blend, cases: Cases) -> Members:
    parts = tuple(dict.fromkeys(part for each in blend.members for part in each.parts))
    sums = tuple(tuple(map(parts.index, each.parts)) for each in blend.members)
    names, offsets = tuple(each.name for each in blend.members), -blend.centres.T.repeat(DRAWS, 1)
    members = Members(names, blend.shares, parts, sums, offsets)
    if cases.folds.groups is None and cases.folds.ahead is None and not blend.noise:
        # The sampled intercept carries the doubt about the overall level, so the draws must not.
        rows = np.arange(0, len(cases), 1 + len(cases) // CENTRING_ROWS)
        levels = np.vstack(list(members.reader()(cases.inputs(rows), slice(0, len(rows)))))
        overall = np.average(levels, axis=0, weights=cases.response.counts[rows])
        offsets = offsets - overall + members.mean(overall)[:, None]
    return replace(members, offsets=offsets, spread=blend.spread, noise=blend.noise)


def _described(
    cases: Cases, features: Features, families: Sequence[str], blend: Blend
) -> Iterator[str]:
    how = f", the best of {', '.join(families)}" if len(families) > 1 else ""
    varies = ", with noise that varies by row" if blend.noise else ""
    yield f"Automatic model: the {cases.builder.family} family{how}{varies}."
    order, folds = np.argsort(-blend.shares, kind="stable"), cases.folds
    shares = ", ".join(f"{blend.shares[at]:.0%} {blend.members[at].name}" for at in order)
    unseen = "rows" if folds.groups is None else "groups"
    unseen = f"unseen {unseen}" if folds.ahead is None else f"later {unseen}"
    yield f"Members, weighed on {unseen}: {shares}."
    relevance: dict[str, float] = {}
    for share, member in zip(blend.shares, blend.members, strict=True):
        for feature, own in zip(features.features, member.relevance, strict=True):
            name = feature.column.sources[0]
            relevance[name] = relevance.get(name, 0) + share * own / (member.relevance.sum() or 1)
    if names := sorted(relevance, key=lambda name: -relevance[name])[:NAMED_COLUMNS]:
        yield f"Strongest columns: {', '.join(names)}."
