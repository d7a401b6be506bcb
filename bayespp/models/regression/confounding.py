"""Keeping a formula's priors from moving the confounders' effect onto the treatment."""

from collections.abc import Collection, Sequence

import numpy as np

from bayespp.models.design import Design, GroupTerm, Term, standardise
from bayespp.models.regression.builder import Builder
from bayespp.models.regression.monotone import Monotone, Signs, reads
from bayespp.support import Array

MOST_UNEXPLAINED = 0.1  # of the propensity's variance, for the formula to need no term of it


def pool_of(builder: Builder, term: Term) -> str:
    """A shared scale would shrink the treatment's effect, and let its interactions run wild."""
    if builder.treatment is None:
        return "weights"
    name, columns = builder.treatment.name, builder.registry.columns
    own = [reads(Term((basis,)), name, columns) for basis in term.bases]
    if all(own) or term.role == "effect":
        return "treatment"
    return "interactions" if any(own) else "weights"


def deconfounded(
    builder: Builder,
    monotone: Monotone,
    terms: Sequence[Term],
    groups: tuple[GroupTerm, ...],
    raw: Collection[Term],
    signs: Signs,
    intercept: bool,
) -> tuple[Design, Array]:
    """The standardised design and its matrix.

    Where the other terms nearly span the propensity, the treatment is cleared of it, which changes
    only the prior (Hahn and others, Bayesian Analysis 13, 2018). Elsewhere it becomes a term.
    """
    values, counts, treatment = builder.registry.values, builder.rows.counts, builder.treatment
    transform, matrix = standardise(terms, values, counts, raw, intercept)
    design = Design(tuple(terms), transform, groups)
    if treatment is None or not (adjustment := treatment.adjustment(monotone.directions)):
        return design, matrix
    pools = {t: pool_of(builder, t) for t in terms if t not in raw}
    main = [at for t, pool in pools.items() if pool == "treatment" for at in design.spans[t]]
    free = (t for t, pool in pools.items() if pool == "weights" and t not in signs)
    others, roots = [at for t in free for at in design.spans[t]], np.sqrt(counts)[:, None]
    propensity, columns = roots * treatment.propensity.matrix(values), roots * matrix[:, others]
    weights = np.linalg.lstsq(columns, propensity, 1e-6)[0]
    if np.sum((propensity - columns @ weights) ** 2) > MOST_UNEXPLAINED * np.sum(propensity**2):
        transform, matrix = standardise([*terms, *adjustment], values, counts, raw, intercept)
        return Design((*terms, *adjustment), transform, groups), matrix
    weights = weights @ np.linalg.lstsq(columns @ weights, roots * matrix[:, main], 1e-6)[0]
    transform[:, main] -= transform[:, others] @ weights
    matrix[:, main] -= matrix[:, others] @ weights
    return design, matrix
