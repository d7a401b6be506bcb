"""The models that the automatic recipe builds, each from the one before."""

import math
from dataclasses import replace
from typing import cast

import numpy as np
from scipy.linalg import block_diag

from bayespp.models.automatic.bases import ForestNoise, ForestOffset
from bayespp.models.automatic.candidate import Candidate
from bayespp.models.automatic.features import Features
from bayespp.models.automatic.stacking import Stack
from bayespp.models.design import Design, Term, standardise
from bayespp.models.families import ArrayFamily
from bayespp.models.regression.builder import Builder, Submodel, pooled_set, scale_prior
from bayespp.models.regression.coefficients import ETA, CoefficientSet
from bayespp.support import Array

TOTAL_SCALE = 0.25  # the prior spread of eta, in the family's units
TERM_SPREAD = 0.7  # of a term's log scale around that of its kind
NOISE_SCALE = 0.2  # of the log noise's slope on each forest summary
LARGEST_LOGIT_SCALE = 1.5
STUDENT_DEGREES = 5.0


def by_kind(features: Features, builder: Builder) -> Builder:
    """One scale for the lines, one for the smooths and one for the indicators."""
    design, kinds, spans = features.design, features.kinds(), list(features.design.spans.values())
    count, sets = max(len(spans) + len(design.groups), 1), []
    prior = scale_prior(TOTAL_SCALE * builder.defaults.unit / math.sqrt(count), 1)
    for kind in np.unique(kinds):
        columns = [column for term in np.flatnonzero(kinds == kind) for column in spans[term]]
        sets.append(pooled_set(f"kind{kind}", "", prior, columns))
    for number, (group, span) in enumerate(design.group_spans.items(), 1):
        sets.append(pooled_set(f"group{number}", f"sd({group.label})", prior, span))
    if builder.likelihood.link == "log":
        builder = replace(builder, ceiling=_ceiling(builder.rows.response.value))
    return builder.with_submodel(ETA, Submodel(design, features.matrix, tuple(sets)))


def by_term(features: Features, rough: Candidate) -> Builder:
    """A scale for each term, near that of its kind: this is each column's relevance."""
    (design, _, sets), kinds = rough.builder.submodels[ETA], features.kinds()
    medians = rough.scales[np.searchsorted(np.unique(kinds), kinds)]
    own = [
        pooled_set(f"term{at}", term.label, scale_prior(medians[at], TERM_SPREAD), span)
        for at, (term, span) in enumerate(design.spans.items())
    ]
    return _with_sets(rough.builder, *sets[len(np.unique(kinds)) :], *own)


def with_scales_fixed(additive: Candidate, shrinkage: float) -> Builder:
    design, _, sets = additive.builder.submodels[ETA]
    fixed = [
        replace(each, prior=float(scale))
        for each, scale in zip(sets, additive.scales * shrinkage, strict=True)
    ]
    groups, terms = fixed[: len(design.groups)], fixed[len(design.groups) :]
    if not terms:
        return _with_sets(additive.builder, *groups)
    by_column = np.concatenate([np.full((len(each.columns), 1), each.prior) for each in terms])
    weights = pooled_set("weights", "sd(weights)", by_column, range(1, design.width))
    return _with_sets(additive.builder, weights, *groups)


def with_forests(additive: Candidate, stack: Stack) -> Builder:
    # Learning the scales again here would let the weights undo the forests' leaving out of a row.
    base = with_scales_fixed(additive, math.sqrt(np.clip(stack.weights[0], 0.02, 1)))
    base.registry.values |= stack.out_of_bag
    used = [(stack.forests[k], float(w)) for k, w in enumerate(stack.weights[1:]) if w > 0.005]
    if not used:
        return base
    forests, weights = zip(*used, strict=True)
    term = Term((ForestOffset("forests", forests, weights),), "offset")
    (design, matrix, sets), outputs = base.submodels[ETA], base.outputs
    centring, offsets = standardise([term], base.registry.values, base.rows.counts, [term], True)
    transform = block_diag(design.transform, np.eye(outputs))
    transform[0, design.width :] = centring[0, 1:]
    # The offsets' columns go before those of the group effects.
    moved = [replace(s, columns=s.columns + outputs * (s.columns >= design.width)) for s in sets]
    columns = design.width + np.arange(outputs)
    sets = (*moved, CoefficientSet("forests", "forests", "direct", np.eye(outputs), columns))
    wider = Design((*design.terms, term), transform, design.groups)
    return base.with_submodel(ETA, Submodel(wider, np.hstack([matrix, offsets[:, 1:]]), sets))


def as_student(normal: Builder) -> Builder:
    return replace(normal, family="student", priors={"nu": STUDENT_DEGREES})


def with_forest_noise(plain: Builder, stack: Stack) -> Builder:
    """The same, with noise that follows the target forest's level and tree sd."""
    summary = next(iter(stack.out_of_bag.values()))
    centre, spread = summary.mean(axis=0), summary.std(axis=0) + 1e-300
    term = Term((ForestNoise("forests", stack.forests[0], centre, spread),))
    transform, matrix = standardise([term], plain.registry.values, plain.rows.counts, [term], True)
    family = cast(type[ArrayFamily], plain.likelihood)
    # A shape parameter goes as one over the noise's square.
    scale = NOISE_SCALE * (1 if family.is_location_scale else 2)
    noise = plain.parameters.index(family.noise or "")
    slopes = pooled_set("noise_weights", "sd(noise(weights))", scale, [1, 2], noise)
    return plain.with_submodel(noise, Submodel(Design((term,), transform), matrix, (slopes,)))


def with_capped_scales(classifier: Builder) -> Builder:
    """The same, or a copy without the huge scales that exactly separated classes call for."""
    design, _, (weights, *others) = classifier.submodels[ETA]
    if not design.terms or np.max(weights.constant) <= LARGEST_LOGIT_SCALE:
        return classifier
    capped = replace(weights, prior=np.minimum(weights.constant, LARGEST_LOGIT_SCALE))
    return _with_sets(classifier, capped, *others)


def _with_sets(builder: Builder, *sets: CoefficientSet) -> Builder:
    return builder.with_submodel(ETA, builder.submodels[ETA]._replace(sets=sets))


def _ceiling(y: Array) -> float:
    """The log of about twice the largest target, rounded so that it gives no row away."""
    typical = y.mean() or 1
    return math.log(typical) + math.ceil(2 * math.log(2 * max(y.max() / typical, 1))) / 2
