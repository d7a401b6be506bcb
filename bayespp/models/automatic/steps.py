"""The models that the automatic recipe builds, each from the one before."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from bayespp.models.automatic.bases import Hints, Votes
from bayespp.models.automatic.candidate import Candidate
from bayespp.models.automatic.features import Features
from bayespp.models.automatic.stacking import Stack
from bayespp.models.base import Labelled
from bayespp.models.design.matrix import Design, Term, standardise
from bayespp.models.priors import Prior
from bayespp.models.regression.coefficients import Block
from bayespp.models.regression.model import Regression
from bayespp.models.regression.specify import (
    Specified,
    family_defaults,
    intercept_block,
    parameter_blocks,
)
from bayespp.support.arrays import Array

type Priors = Mapping[str, Prior | float]

TOTAL_SCALE = 0.25  # the prior spread of eta, in the family's units
TERM_SPREAD = 0.7  # of a term's log scale around that of its kind
NOISE_SCALE = 0.2  # of the log noise's slope on each hint
TAME_LOGIT_SCALE = 1.5
STUDENT_DEGREES = 5.0
LOG_LINKS = ("lognormal", "gamma", "poisson", "negbin")


def by_kind(features: Features, rows: Labelled, family: str, priors: Priors) -> Specified:
    """One scale for the lines, one for the smooths and one for the indicators."""
    design, catalogue, kinds = features.design, features.catalogue, features.kinds()
    defaults, spans = family_defaults(family, rows), design.spans()
    median = TOTAL_SCALE * defaults.unit / math.sqrt(max(len(spans), 1))
    blocks = [intercept_block(defaults), *parameter_blocks(defaults, priors)]
    for kind in np.unique(kinds):
        columns = [column for term in np.flatnonzero(kinds == kind) for column in spans[term]]
        blocks.append(_pooled(f"kind{kind}", "", columns, median, 1))
    for number, (group, span) in enumerate(zip(design.groups, spans[len(kinds) :], strict=True), 1):
        blocks.append(_pooled(f"group{number}", f"sd({group.label})", span, median, 1))
    model = Regression(
        family=family,
        target=rows.target,
        columns=tuple(catalogue.columns.values()),
        remarks=tuple(catalogue.remarks),
        design=design,
        noise=None,
        blocks=tuple(blocks),
        ceiling=_ceiling(rows.y) if family in LOG_LINKS else None,
    )
    return Specified(
        model,
        rows,
        catalogue.values,
        [None] * len(defaults.parameters) + [features.matrix],
        defaults,
    )


def by_term(features: Features, rough: Candidate) -> Specified:
    """A scale for each term, near that of its kind: this is each column's relevance."""
    model, kinds = rough.specified.model, features.kinds()
    medians = rough.scales[np.searchsorted(np.unique(kinds), kinds)]
    own = [
        _pooled(f"term{number}", term.label, span, median, TERM_SPREAD)
        for number, (term, span, median) in enumerate(
            zip(model.design.terms, model.design.spans(), medians, strict=False)
        )
    ]
    kept = [block for block in model.blocks if not block.name.startswith("kind")]
    return changed(rough.specified, blocks=(*kept, *own))


def with_scales_fixed(additive: Candidate, shrinkage: float) -> Specified:
    model = additive.specified.model
    scales = dict(zip(additive.density.scaled, additive.scales * shrinkage, strict=True))
    terms = [block for block in scales if block.columns[0] < model.design.width]
    blocks = [
        replace(b, prior=float(scales[b])) if b in scales else b
        for b in model.blocks
        if b not in terms
    ]
    if terms:
        by_column = np.concatenate([np.full(len(block.columns), scales[block]) for block in terms])
        blocks.append(
            Block(
                "weights",
                "sd(weights)",
                "pooled",
                by_column[:, None],
                np.arange(1, model.design.width),
            )
        )
    return changed(additive.specified, blocks=tuple(blocks))


def with_forests(additive: Candidate, stack: Stack) -> Specified:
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
    term = Term((Votes("forests", forests, weights),), "offset")
    design = base.model.design
    outputs = base.model.outputs
    centring, votes = standardise([term], base.values, base.rows.counts, [term], True)
    transform = block_diag(design.transform, np.eye(outputs))
    transform[0, design.width :] = centring[0, 1:]
    blocks = [
        replace(b, columns=b.columns + outputs * (b.columns >= design.width))
        for b in base.model.blocks
    ]
    blocks.append(
        Block("forests", "forests", "direct", np.eye(outputs), design.width + np.arange(outputs))
    )
    *of_parameters, matrix = base.matrices
    assert matrix is not None
    wider = changed(
        base, design=Design((*design.terms, term), transform, design.groups), blocks=tuple(blocks)
    )
    return replace(wider, matrices=[*of_parameters, np.hstack([matrix, votes[:, 1:]])])


def as_student(normal: Specified) -> Specified:
    defaults = family_defaults("student", normal.rows)
    nu = parameter_blocks(defaults, {"nu": STUDENT_DEGREES})[-1]
    student = changed(normal, family="student", blocks=(*normal.model.blocks, nu))
    return replace(student, defaults=defaults, matrices=[None, *normal.matrices])


def with_hints(plain: Specified, stack: Stack) -> Specified:
    """The same, with noise that follows the target forest's level and discord."""
    hints = next(iter(stack.out_of_bag.values()))
    term = Term(
        (Hints("forests", stack.forests[0], hints.mean(axis=0), hints.std(axis=0) + 1e-300),)
    )
    transform, matrix = standardise([term], plain.values, plain.rows.counts, [term], True)
    # A shape parameter goes as one over the noise's square.
    scale = NOISE_SCALE * (1 if plain.model.likelihood.noise_is_scale else 2)
    block = Block(
        "noise_weights", "sd(noise(weights))", "pooled", scale, np.arange(1, 3), predictor=0
    )
    varying = changed(plain, noise=Design((term,), transform), blocks=(*plain.model.blocks, block))
    return replace(varying, matrices=[matrix, *plain.matrices[1:]])


def tamed(classifier: Specified) -> Specified:
    """The same, or a copy without the huge scales that exactly separated classes call for."""
    blocks = list(classifier.model.blocks)
    for position, block in enumerate(blocks):
        if block.name == "weights" and np.max(block.constant) > TAME_LOGIT_SCALE:
            blocks[position] = replace(block, prior=np.minimum(block.constant, TAME_LOGIT_SCALE))
            return changed(classifier, blocks=tuple(blocks))
    return classifier


def changed(specified: Specified, **changes: object) -> Specified:
    return replace(specified, model=replace(specified.model, **changes))  # type: ignore[arg-type]


def _pooled(name: str, key: str, columns: Sequence[int], median: float, spread: float) -> Block:
    return Block(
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
