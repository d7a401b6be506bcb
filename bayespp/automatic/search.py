"""The automatic model's one recipe.

1. Fit an additive model, with prior scales by marginal likelihood, and choose its family.
2. Stack it with forests, which bring the interactions.
3. Take the weighted forests as an offset and the scales as fixed. That is the model to sample.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from bayespp.arrays import Array
from bayespp.automatic.bases import Hints, Votes
from bayespp.automatic.candidate import Candidate
from bayespp.automatic.features import Features
from bayespp.automatic.stacking import Stack
from bayespp.design.catalogue import Catalogue
from bayespp.design.formula import Terms
from bayespp.design.matrix import Design, Term, standardise
from bayespp.errors import SpecError, listing
from bayespp.families import FAMILIES
from bayespp.model import Labelled
from bayespp.priors import Prior
from bayespp.progress import task
from bayespp.regression.blocks import Block
from bayespp.regression.model import Regression
from bayespp.regression.specify import Specified, family_defaults, intercept_block, parameter_blocks

type Priors = Mapping[str, Prior | float]

TOTAL_SCALE = 0.25  # the prior spread of eta, in the family's units
TERM_SPREAD = 0.7  # of a term's log scale around that of its kind
NOISE_SCALE = 0.2  # of the log noise's slope on each hint
STUDENT_DEGREES = 5.0
FEWEST_ROWS_FOR_FORESTS = 30
LARGEST_TYPICAL_COUNT = 100
LEAST_VARIATION = 0.01


def search(
    side: Terms, rows: Labelled, family: str | None, priors: Priors, seed: int
) -> list[Specified]:
    """The best model. If that has Student noise, the best without it follows as a reserve."""
    names = [family] if family else _numeric_families(rows.y)
    outputs = FAMILIES[names[0]].outputs(len(rows.target.classes or ()))
    known = (
        [parameter.name for parameter in family_defaults(names[0], rows).parameters]
        if family
        else []
    )
    if unknown := [key for key in priors if key not in known]:
        raise SpecError(
            f"The automatic model sets its own prior for {listing(unknown)}. Write a formula to "
            "set it yourself; only the parameters of a family that you name can be given here."
        )
    with task("Choosing a model"):
        features = Features.learn(side, Catalogue(rows.table, rows.counts), outputs)
        rough = _best([Candidate.of(_by_kind(features, rows, name, priors)) for name in names])
        additive = Candidate.of(_by_term(features, rough), near=rough)
        splits = features.splits
        if len(rows.y) < FEWEST_ROWS_FOR_FORESTS or not (splits.ranks or splits.flags):
            return [_described(_with_scales_fixed(additive, 1.0), additive, None, names)]
        stack = Stack.grow(additive, features, seed)
        stacked = _with_forests(additive, stack)
        if not stacked.model.likelihood.noise:
            return [_described(stacked, additive, stack, names)]
        best = _with_best_noise(stacked, stack)
        ranked = [_described(best.specified, additive, stack, names)]
        if family is None and stacked.model.family == "normal":
            robust = _with_best_noise(_as_student(stacked), stack)
            if robust.badness < best.badness:
                ranked.insert(0, _described(robust.specified, additive, stack, [*names, "student"]))
    return ranked


def _numeric_families(y: Array) -> list[str]:
    if y.std() <= LEAST_VARIATION * abs(y.mean()):  # its log would be as good as linear
        return ["normal"]
    counts = ["negbin"] if np.median(y) <= LARGEST_TYPICAL_COUNT else []
    return [
        name
        for name in ("normal", "lognormal", "gamma", *counts)
        if FAMILIES[name].accepts(y).all()
    ]


def _best(candidates: Sequence[Candidate]) -> Candidate:
    return candidates[0] if len(candidates) == 1 else min(candidates, key=lambda c: c.badness)


def _pooled(name: str, key: str, columns: Sequence[int], median: float, spread: float) -> Block:
    return Block(
        name,
        key,
        "pooled",
        Prior("LogNormal", mu=math.log(median), sigma=spread),
        np.array(columns),
    )


def _by_kind(features: Features, rows: Labelled, family: str, priors: Priors) -> Specified:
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
    )
    return Specified(
        model,
        rows,
        catalogue.values,
        [None] * len(defaults.parameters) + [features.matrix],
        defaults,
    )


def _by_term(features: Features, rough: Candidate) -> Specified:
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
    return _changed(rough.specified, blocks=(*kept, *own))


def _with_scales_fixed(additive: Candidate, shrinkage: float) -> Specified:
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
    return _changed(additive.specified, blocks=tuple(blocks))


def _with_forests(additive: Candidate, stack: Stack) -> Specified:
    # Learning the scales again here would let the weights undo the forests' leaving out of a row.
    base = _with_scales_fixed(additive, math.sqrt(np.clip(stack.weights[0], 0.02, 1)))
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
    wider = _changed(
        base, design=Design((*design.terms, term), transform, design.groups), blocks=tuple(blocks)
    )
    return replace(wider, matrices=[*of_parameters, np.hstack([matrix, votes[:, 1:]])])


def _as_student(normal: Specified) -> Specified:
    defaults = family_defaults("student", normal.rows)
    nu = parameter_blocks(defaults, {"nu": STUDENT_DEGREES})[-1]
    student = _changed(normal, family="student", blocks=(*normal.model.blocks, nu))
    return replace(student, defaults=defaults, matrices=[None, *normal.matrices])


def _with_best_noise(plain: Specified, stack: Stack) -> Candidate:
    return _best([Candidate.of(plain), Candidate.of(_with_hints(plain, stack))])


def _with_hints(plain: Specified, stack: Stack) -> Specified:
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
    varying = _changed(plain, noise=Design((term,), transform), blocks=(*plain.model.blocks, block))
    return replace(varying, matrices=[matrix, *plain.matrices[1:]])


def _described(
    chosen: Specified, additive: Candidate, stack: Stack | None, families: list[str]
) -> Specified:
    model = chosen.model
    how = f", best by leave-one-out of {', '.join(families)}" if len(families) > 1 else ""
    noise = ", with noise that varies by row" if model.noise else ""
    lines = [f"Automatic model: the {model.family} family{how}{noise}."]
    if relevant := _most_relevant(additive):
        lines.append(f"Strongest additive effects: {', '.join(relevant)}.")
    if stack:
        shares = "{:.2f} additive model, {:.2f} forest, {:.2f} forest on its residuals"
        lines.append(f"Stacking weights (they need not sum to 1): {shares.format(*stack.weights)}.")
    return _changed(chosen, choices=tuple(lines))


def _most_relevant(additive: Candidate, count: int = 6) -> list[str]:
    """The columns whose contributions to eta vary most over the rows."""
    design, matrix = additive.specified.model.design, additive.specified.matrices[-1]
    assert matrix is not None
    span, outputs = additive.density.by_row.spans[-1], additive.specified.model.outputs
    weights = additive.coefficients[span].reshape(-1, outputs)
    effects: dict[str, Array] = defaultdict(lambda: np.zeros(1))
    for term, own in zip(design.terms, design.spans(), strict=False):
        name = term.label[2:-1] if term.role == "smooth" else term.label
        effects[name] = effects[name] + matrix[:20_000, own] @ weights[own]
    return sorted(effects, key=lambda name: -effects[name].std())[:count]


def _changed(specified: Specified, **changes: object) -> Specified:
    return replace(specified, model=replace(specified.model, **changes))  # type: ignore[arg-type]
