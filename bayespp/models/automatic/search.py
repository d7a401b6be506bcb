"""The automatic model's one recipe.

1. Fit an additive model, with prior scales by marginal likelihood, and choose its family.
2. Stack it with forests, which bring the interactions.
3. Take the weighted forests as an offset and the scales as fixed. That is the model to sample.
"""

from collections import defaultdict

import numpy as np

from bayespp.errors import SpecError, listing
from bayespp.models.automatic import steps
from bayespp.models.automatic.bases import Logged
from bayespp.models.automatic.candidate import Candidate
from bayespp.models.automatic.features import LONG_REACH, SHORT_REACH, Features
from bayespp.models.automatic.stacking import Stack
from bayespp.models.base import LabelledRows
from bayespp.models.design.bases import CosineBasis
from bayespp.models.design.formula import Terms
from bayespp.models.design.registry import ColumnRegistry
from bayespp.models.families import FAMILIES
from bayespp.models.regression.specify import RegressionProblem, family_defaults
from bayespp.support.arrays import Array
from bayespp.support.progress import task

FEWEST_ROWS_FOR_FORESTS = 30
LARGEST_TYPICAL_COUNT = 100
LEAST_VARIATION = 0.01


def search(
    side: Terms, rows: LabelledRows, family: str | None, priors: steps.Priors, seed: int
) -> list[RegressionProblem]:
    """The best model, followed by a reserve if it may prove hard to sample."""
    _check_priors(priors, family, rows)
    names = [family] if family else _numeric_families(rows.y)
    outputs = FAMILIES[names[0]].outputs(len(rows.target.classes or ()))
    registry = ColumnRegistry(rows.table, rows.counts)
    with task("Choosing a model"):
        features = Features.learn(side, registry, outputs, SHORT_REACH)
        starts = [steps.by_kind(features, rows, name, priors) for name in names]
        if names[0] in ("normal", "student") and features.clips:
            far_reaching = Features.learn(side, registry, outputs, LONG_REACH)
            starts.append(steps.by_kind(far_reaching, rows, names[0], priors))
        rough = _ranked([Candidate.of(start) for start in starts])[0]
        additive, splits = Candidate.of(steps.by_term(features, rough), near=rough), features.splits
        if len(rows.y) < FEWEST_ROWS_FOR_FORESTS or not (splits.ranks or splits.flags):
            return [_described(steps.with_scales_fixed(additive, 1.0), additive, None, names)]
        stack = Stack.grow(additive, features, seed)
        finalists = [steps.with_forests(additive, stack)]
        if family is None and finalists[0].model.family == "normal":
            names.append("student")
            finalists.append(steps.as_student(finalists[0]))
        if finalists[0].model.likelihood.noise:
            finalists += [steps.with_forest_noise(each, stack) for each in finalists]
            finalists = [each.problem for each in _ranked(list(map(Candidate.of, finalists)))]
    return _with_reserve([_described(each, additive, stack, names) for each in finalists], family)


def _check_priors(priors: steps.Priors, family: str | None, rows: LabelledRows) -> None:
    known = [each.name for each in family_defaults(family, rows).parameters] if family else []
    if unknown := [key for key in priors if key not in known]:
        raise SpecError(
            f"The automatic model sets its own prior for {listing(unknown)}. Write a formula to "
            "set it yourself; only the parameters of a family that you name can be given here."
        )


def _numeric_families(y: Array) -> list[str]:
    if y.std() <= LEAST_VARIATION * abs(y.mean()):  # its log would be as good as linear
        return ["normal"]
    counts = ["negbin"] if np.median(y) <= LARGEST_TYPICAL_COUNT else []
    return [
        name
        for name in ("normal", "lognormal", "gamma", *counts)
        if FAMILIES[name].accepts(y).all()
    ]


def _ranked(candidates: list[Candidate]) -> list[Candidate]:
    return candidates if len(candidates) == 1 else sorted(candidates, key=Candidate.loo_loss)


def _with_reserve(ranked: list[RegressionProblem], family: str | None) -> list[RegressionProblem]:
    """Separated classes put up walls, and Student noise can give a lone outlier two modes."""
    best = ranked[0]
    if best.model.target.classes:
        reserve = steps.with_capped_scales(best)
    else:
        reserve = next(each for each in ranked if family or each.model.family != "student")
    if reserve is best:
        return [best]
    remark = "This is the runner-up: the first choice failed the sampler's checks."
    return [best, steps.changed(reserve, choices=(*reserve.model.choices, remark))]


def _described(
    chosen: RegressionProblem, additive: Candidate, stack: Stack | None, families: list[str]
) -> RegressionProblem:
    model = chosen.model
    how = f", best by leave-one-out of {', '.join(families)}" if len(families) > 1 else ""
    noise = ", with noise that varies by row" if model.noise else ""
    lines = [f"Automatic model: the {model.family} family{how}{noise}."]
    if relevant := _most_relevant(additive):
        lines.append(f"Strongest additive effects: {', '.join(relevant)}.")
    if stack:
        shares = "{:.2f} additive model, {:.2f} forest, {:.2f} forest on its residuals"
        lines.append(f"Stacking weights (they need not sum to 1): {shares.format(*stack.weights)}.")
    return steps.changed(chosen, choices=tuple(lines))


def _most_relevant(additive: Candidate, count: int = 6) -> list[str]:
    """The columns whose contributions to eta vary most over the rows."""
    design, matrix = additive.problem.model.design, additive.problem.matrices[-1]
    assert matrix is not None
    span, outputs = additive.layout.by_row.spans[-1], additive.problem.model.outputs
    weights = additive.coefficients[span].reshape(-1, outputs)
    effects: dict[str, Array] = defaultdict(lambda: np.zeros(1))
    for term, own in zip(design.terms, design.spans(), strict=False):
        is_wrapped = isinstance(term.bases[0], CosineBasis | Logged)  # as s(x) and log(x) are
        name = term.label.partition("(")[2][:-1] if is_wrapped else term.label.strip("`")
        effects[name] = effects[name] + matrix[:20_000, own] @ weights[own]
    return sorted(effects, key=lambda name: -effects[name].std())[:count]
