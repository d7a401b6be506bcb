"""The automatic model's one recipe.

1. Fit an additive model, with prior scales by marginal likelihood, and choose its family.
2. Stack it with forests, which bring the interactions.
3. Take the weighted forests as an offset and the scales as fixed. That is the model to sample.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from bayespp.errors import SpecError, listing
from bayespp.models.automatic import steps
from bayespp.models.automatic.bases import Logged
from bayespp.models.automatic.candidate import Candidate
from bayespp.models.automatic.features import LONG_REACH, SHORT_REACH, Features
from bayespp.models.automatic.stacking import Stack
from bayespp.models.base import Trained
from bayespp.models.design import ColumnRegistry, CosineBasis, parse_right
from bayespp.models.families import FAMILIES
from bayespp.models.recipe import Recipe
from bayespp.models.regression.builder import Builder, RegressionProblem
from bayespp.models.regression.coefficients import ETA
from bayespp.models.regression.training import plain_family, sample
from bayespp.models.rows import LabelledRows
from bayespp.support import Array, task

FEWEST_ROWS_FOR_FORESTS = 30
LARGEST_TYPICAL_COUNT = 100
LEAST_VARIATION = 0.01


def train(recipe: Recipe, rows: LabelledRows, like: Any = None) -> Trained:
    """A refit repeats the whole search, since the search looks at the targets."""
    rng = np.random.default_rng(recipe.seed)
    with task("Choosing a model"):
        *preferred, last = search(recipe, rows)
    for problem in preferred:
        if (trained := sample(problem, recipe.settings, rng, attempts=1)).diagnostics.ok:
            return trained
    return sample(last, recipe.settings, rng)


def search(recipe: Recipe, rows: LabelledRows) -> list[RegressionProblem]:
    """The best model, followed by a reserve if it may prove hard to sample."""
    family = recipe.family or (plain_family(recipe, rows) if rows.target.classes else None)
    names = [str(family)] if family else _numeric_families(rows.response.value)
    registry = ColumnRegistry(rows.table, rows.counts)
    builders = [Builder(rows, name, recipe.priors, registry) for name in names]
    if unknown := [key for key in recipe.priors if not family or key not in builders[0].parameters]:
        raise SpecError(
            f"The automatic model sets its own prior for {listing(unknown)}. Write a formula to "
            "set it yourself; only the parameters of a family that you name can be given here."
        )
    side = parse_right(recipe.formula, rows.table, recipe.ignored)
    rivals = builders if family else [*builders, steps.as_student(builders[0])]
    features = Features.learn(side, rivals, SHORT_REACH)
    starts = [steps.by_kind(features, builder) for builder in builders]
    if builders[0].likelihood.link == "identity" and features.clips:
        starts.append(steps.by_kind(Features.learn(side, rivals, LONG_REACH), builders[0]))
    rough = _ranked(starts)[0]
    additive, splits = Candidate.of(steps.by_term(features, rough), near=rough), features.splits
    if len(rows) < FEWEST_ROWS_FOR_FORESTS or not (splits.ranks or splits.flags):
        return [_described(steps.with_scales_fixed(additive, 1.0), additive, None, names)]

    stack = Stack.grow(additive, features, recipe.seed)
    finalists = [steps.with_forests(additive, stack)]
    if family is None and finalists[0].family == "normal":
        names.append("student")
        finalists.append(steps.as_student(finalists[0]))
    if finalists[0].likelihood.noise:
        finalists += [steps.with_forest_noise(each, stack) for each in finalists]
        finalists = [each.builder for each in _ranked(finalists)]
    # Separated classes give a posterior with steep edges, and Student noise one with two modes.
    if rows.target.classes:
        reserve = steps.with_capped_scales(finalists[0])
    else:
        reserve = next(each for each in finalists if family or each.family != "student")
    chosen = [_described(finalists[0], additive, stack, names)]
    if reserve is not finalists[0]:
        remark = "This is the runner-up: the first choice failed the sampler's checks."
        chosen.append(_described(reserve, additive, stack, names, remark))
    return chosen


def _numeric_families(y: Array) -> list[str]:
    if y.std() <= LEAST_VARIATION * abs(y.mean()):  # its log would be as good as linear
        return ["normal"]
    counts = ["negbin"] if np.median(y) <= LARGEST_TYPICAL_COUNT else []
    names = "normal", "lognormal", "gamma", *counts
    return [name for name in names if FAMILIES[name].accepts(y).all()]


def _ranked(builders: list[Builder]) -> list[Candidate]:
    candidates = [Candidate.of(each) for each in builders]
    return candidates if len(candidates) == 1 else sorted(candidates, key=Candidate.loo_loss)


def _described(
    chosen: Builder, additive: Candidate, stack: Stack | None, families: list[str], *more: str
) -> RegressionProblem:
    how = f", best by leave-one-out of {', '.join(families)}" if len(families) > 1 else ""
    noise = ", with noise that varies by row" if len(chosen.submodels) > 1 else ""
    lines = [f"Automatic model: the {chosen.family} family{how}{noise}."]
    if relevant := _most_relevant(additive):
        lines.append(f"Strongest additive effects: {', '.join(relevant)}.")
    if stack:
        shares = "{:.2f} additive model, {:.2f} forest, {:.2f} forest on its residuals"
        lines.append(f"Stacking weights (they need not sum to 1): {shares.format(*stack.weights)}.")
    return chosen.build(choices=(*lines, *more))


def _most_relevant(additive: Candidate, count: int = 6) -> list[str]:
    """The columns whose contributions to eta vary most over the rows."""
    design, matrix, _ = additive.builder.submodels[ETA]
    span, outputs = additive.layout.by_row.spans[-1], additive.builder.outputs
    weights = additive.coefficients[span].reshape(-1, outputs)
    effects: dict[str, Array] = defaultdict(lambda: np.zeros(1))
    for term, own in design.spans.items():
        is_wrapped = isinstance(term.bases[0], CosineBasis | Logged)  # as s(x) and log(x) are
        name = term.label.partition("(")[2][:-1] if is_wrapped else term.label.strip("`")
        effects[name] = effects[name] + matrix[:20_000, own] @ weights[own]
    return sorted(effects, key=lambda name: -effects[name].std())[:count]
