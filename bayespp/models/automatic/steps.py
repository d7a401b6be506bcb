"""The models that the automatic recipe builds, each from the one before."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from bayespp.models.automatic.bases import ForestNoise, ForestOffset
from bayespp.models.automatic.candidate import Candidate
from bayespp.models.automatic.features import Features
from bayespp.models.automatic.stacking import Stack
from bayespp.models.base import LabelledRows
from bayespp.models.design.matrix import Design, Term, standardise
from bayespp.models.priors import Prior
from bayespp.models.regression.coefficients import CoefficientSet
from bayespp.models.regression.model import Regression
from bayespp.models.regression.specify import (
    RegressionProblem,
    family_defaults,
    intercept_set,
    parameter_sets,
)
from bayespp.support.arrays import Array

type Priors = Mapping[str, Prior | float]

TOTAL_SCALE = 0.25  # the prior spread of eta, in the family's units
TERM_SPREAD = 0.7  # of a term's log scale around that of its kind
NOISE_SCALE = 0.2  # of the log noise's slope on each forest summary
LARGEST_LOGIT_SCALE = 1.5
STUDENT_DEGREES = 5.0
LOG_LINKS = ("lognormal", "gamma", "poisson", "negbin")


def by_kind(
    features: Features, rows: LabelledRows, family: str, priors: Priors
) -> RegressionProblem:
    """One scale for the lines, one for the smooths and one for the indicators."""
    design, registry, kinds = features.design, features.registry, features.kinds()
    defaults, spans = family_defaults(family, rows), design.spans()
    median = TOTAL_SCALE * defaults.unit / math.sqrt(max(len(spans), 1))
    sets = [intercept_set(defaults), *parameter_sets(defaults, priors)]
    for kind in np.unique(kinds):
        columns = [column for term in np.flatnonzero(kinds == kind) for column in spans[term]]
        sets.append(_pooled(f"kind{kind}", "", columns, median, 1))
    for number, (group, span) in enumerate(zip(design.groups, spans[len(kinds) :], strict=True), 1):
        sets.append(_pooled(f"group{number}", f"sd({group.label})", span, median, 1))
    model = Regression(
        family=family,
        target=rows.target,
        columns=tuple(registry.columns.values()),
        remarks=tuple(registry.remarks),
        design=design,
        noise=None,
        sets=tuple(sets),
        ceiling=_ceiling(rows.y) if family in LOG_LINKS else None,
    )
    return RegressionProblem(
        model,
        rows,
        registry.values,
        [None] * len(defaults.parameters) + [features.matrix],
        defaults,
    )


def by_term(features: Features, rough: Candidate) -> RegressionProblem:
    """A scale for each term, near that of its kind: this is each column's relevance."""
    model, kinds = rough.problem.model, features.kinds()
    medians = rough.scales[np.searchsorted(np.unique(kinds), kinds)]
    own = [
        _pooled(f"term{number}", term.label, span, median, TERM_SPREAD)
        for number, (term, span, median) in enumerate(
            zip(model.design.terms, model.design.spans(), medians, strict=False)
        )
    ]
    kept = [subset for subset in model.sets if not subset.name.startswith("kind")]
    return changed(rough.problem, sets=(*kept, *own))


def with_scales_fixed(additive: Candidate, shrinkage: float) -> RegressionProblem:
    model = additive.problem.model
    scales = dict(zip(additive.layout.scaled, additive.scales * shrinkage, strict=True))
    terms = [subset for subset in scales if subset.columns[0] < model.design.width]
    sets = [
        replace(b, prior=float(scales[b])) if b in scales else b
        for b in model.sets
        if b not in terms
    ]
    if terms:
        by_column = np.concatenate(
            [np.full(len(subset.columns), scales[subset]) for subset in terms]
        )
        sets.append(
            CoefficientSet(
                "weights",
                "sd(weights)",
                "pooled",
                by_column[:, None],
                np.arange(1, model.design.width),
            )
        )
    return changed(additive.problem, sets=tuple(sets))


def with_forests(additive: Candidate, stack: Stack) -> RegressionProblem:
    # Learning the scales again here would let the weights undo the forests' leaving out of a row.
    base = with_scales_fixed(additive, math.sqrt(np.clip(stack.weights[0], 0.02, 1)))
    base = replace(base, values={**base.values, **stack.out_of_bag})
    used = [
        (forest, float(w))
        for forest, w in zip(stack.forests, stack.weights[1:], strict=True)
        if w > 0.005
    ]
    if not used:
        return base
    forests, weights = zip(*used, strict=True)
    term = Term((ForestOffset("forests", forests, weights),), "offset")
    design = base.model.design
    outputs = base.model.outputs
    centring, offsets = standardise([term], base.values, base.rows.counts, [term], True)
    transform = block_diag(design.transform, np.eye(outputs))
    transform[0, design.width :] = centring[0, 1:]
    sets = [
        replace(b, columns=b.columns + outputs * (b.columns >= design.width))
        for b in base.model.sets
    ]
    sets.append(
        CoefficientSet(
            "forests", "forests", "direct", np.eye(outputs), design.width + np.arange(outputs)
        )
    )
    *of_parameters, matrix = base.matrices
    assert matrix is not None
    wider = changed(
        base, design=Design((*design.terms, term), transform, design.groups), sets=tuple(sets)
    )
    return replace(wider, matrices=[*of_parameters, np.hstack([matrix, offsets[:, 1:]])])


def as_student(normal: RegressionProblem) -> RegressionProblem:
    defaults = family_defaults("student", normal.rows)
    nu = parameter_sets(defaults, {"nu": STUDENT_DEGREES})[-1]
    student = changed(normal, family="student", sets=(*normal.model.sets, nu))
    return replace(student, defaults=defaults, matrices=[None, *normal.matrices])


def with_forest_noise(plain: RegressionProblem, stack: Stack) -> RegressionProblem:
    """The same, with noise that follows the target forest's level and tree sd."""
    summary = next(iter(stack.out_of_bag.values()))
    term = Term(
        (
            ForestNoise(
                "forests", stack.forests[0], summary.mean(axis=0), summary.std(axis=0) + 1e-300
            ),
        )
    )
    transform, matrix = standardise([term], plain.values, plain.rows.counts, [term], True)
    # A shape parameter goes as one over the noise's square.
    scale = NOISE_SCALE * (1 if plain.model.likelihood.noise_is_scale else 2)
    subset = CoefficientSet(
        "noise_weights", "sd(noise(weights))", "pooled", scale, np.arange(1, 3), predictor=0
    )
    varying = changed(plain, noise=Design((term,), transform), sets=(*plain.model.sets, subset))
    return replace(varying, matrices=[matrix, *plain.matrices[1:]])


def with_capped_scales(classifier: RegressionProblem) -> RegressionProblem:
    """The same, or a copy without the huge scales that exactly separated classes call for."""
    sets = list(classifier.model.sets)
    for position, subset in enumerate(sets):
        if subset.name == "weights" and np.max(subset.constant) > LARGEST_LOGIT_SCALE:
            sets[position] = replace(subset, prior=np.minimum(subset.constant, LARGEST_LOGIT_SCALE))
            return changed(classifier, sets=tuple(sets))
    return classifier


def changed(problem: RegressionProblem, **changes: object) -> RegressionProblem:
    return replace(problem, model=replace(problem.model, **changes))  # type: ignore[arg-type]


def _pooled(
    name: str, key: str, columns: Sequence[int], median: float, spread: float
) -> CoefficientSet:
    return CoefficientSet(
        name,
        key,
        "pooled",
        Prior("LogNormal", mu=math.log(median), sigma=spread),
        np.array(columns),
    )


def _ceiling(y: Array) -> float:
    """The log of about twice the largest target, rounded so that it gives no row away."""
    typical = y.mean() or 1
    return math.log(typical) + math.ceil(2 * math.log(2 * max(y.max() / typical, 1))) / 2
