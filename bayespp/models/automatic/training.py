"""The automatic model's one recipe.

1. Deal the rows into folds, as new rows will differ from them, and choose the family.
2. Learn unlike members, and weigh them by their predictions of rows they have not seen.
3. Sample the model that turns those predictions into outcomes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from bayespp.errors import DataError, SpecError, listing
from bayespp.models.automatic.calibration import calibration
from bayespp.models.automatic.cases import Cases
from bayespp.models.automatic.contest import contest, entrants
from bayespp.models.automatic.drift import Drift
from bayespp.models.automatic.features import Features
from bayespp.models.automatic.learning import Learning
from bayespp.models.automatic.members import DRAWS, Members, Weights
from bayespp.models.automatic.stacking import Blend
from bayespp.models.automatic.wild import wild_remark, wild_rows
from bayespp.models.base import Trained
from bayespp.models.dependence import Dependence
from bayespp.models.design import ColumnRegistry, Design, Term, Values, parse_right, standardise
from bayespp.models.families import FAMILIES
from bayespp.models.recipe import Recipe
from bayespp.models.regression.builder import Builder
from bayespp.models.regression.coefficients import ETA
from bayespp.models.regression.known import trials_design
from bayespp.models.regression.monotone import Monotone
from bayespp.models.regression.targets import informative
from bayespp.models.regression.training import plain_family, sample
from bayespp.models.rows import LabelledRows
from bayespp.models.treatment import Assignment
from bayespp.support import Array, task

MOST_SCORED_ROWS = 10_000
CENTRING_ROWS = 512
NAMED_COLUMNS = 6


def train(
    recipe: Recipe, rows: LabelledRows, like: Any = None, assign: Assignment | None = None
) -> Trained:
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
    if assign:
        _require_every_level(like, builder.rows)
        treatment, values = assign(builder.registry, builder.rows), builder.registry.values
        values |= treatment.propensity.added_to(values) if treatment.is_foretold else {}
        builder, features = (
            replace(builder, treatment=treatment),
            features.treated(treatment, builder.monotone),
        )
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
    is_plain = cases.folds.groups is None and cases.folds.ahead is None
    effects = features.effects if is_plain and features.treatment else []
    members = _members(blend, cases, is_plain, effects)
    problem = calibration(cases, scored, blend, members, Drift.of(cases, rng), effects, rng)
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


def _require_every_level(like: Any, rows: LabelledRows) -> None:
    if like and (treatment := like.treatment).levels:
        given = set(treatment.given(rows.table).tolist())
        if lacking := [each for at, each in enumerate(treatment.levels) if at not in given]:
            raise DataError(
                f"Without the later rows, or some groups, none has {treatment.name!r} = "
                f"{listing(lacking)}, so the model cannot be tested that way. Evaluate on "
                "held-out rows, or with time=False and groups=False."
            )


def _members(blend: Blend, cases: Cases, is_plain: bool, effects: Sequence[Term]) -> Members:
    """What is sampled has the doubt about the level and the average effect, so these must not."""
    parts = tuple(dict.fromkeys(part for each in blend.members for part in each.parts))
    sums = tuple(tuple(map(parts.index, each.parts)) for each in blend.members)
    names, offsets = tuple(each.name for each in blend.members), -blend.centres.T.repeat(DRAWS, 1)
    members = Members(names, blend.shares, parts, sums, offsets)
    rows = np.arange(0, len(cases), 1 + len(cases) // CENTRING_ROWS)
    inputs, counts = cases.inputs(rows), cases.response.counts[rows]

    def deviations(values: Values) -> Array:
        """Of each draw's mean level, (channels, draws)."""
        blocks = members.levels(replace(inputs, values=values), slice(0, len(rows)))
        overall = np.average(np.vstack(list(blocks)), axis=0, weights=counts)
        return overall - members.mean(overall)[:, None]

    if is_plain and not blend.noise:
        offsets = offsets - deviations(inputs.values)
    if effects:
        key = cast(Any, effects[0].bases[0]).key
        tried = np.unique(cases.values[key])
        if cases.builder.treatment and not cases.builder.treatment.levels:
            tried = np.array(cases.builder.treatment.contrasted)
        moves = [deviations({**inputs.values, key: np.full(len(rows), at)}) for at in tried]
        transform, _ = standardise(effects[:1], cases.values, cases.response.counts, (), True)
        design = Design(tuple(effects[:1]), transform)
        slopes = np.tensordot(np.linalg.pinv(design.matrix({key: tried}, len(tried))), moves, 1)
        slopes[0], slopes[:, blend.objective.spans[ETA].stop :] = 0, 0
        tilts = [
            Weights(design, -own, ()) for own in np.split(slopes.transpose(2, 0, 1), len(names))
        ]
        sums = tuple((*own, len(parts) + at) for at, own in enumerate(sums))
        members = replace(members, parts=(*parts, *tilts), sums=sums)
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
