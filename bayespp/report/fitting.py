"""The sections on the model: its effects, its specification and its posterior."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bayespp import plots
from bayespp.plots.draws import clearest
from bayespp.report.blocks import Block, Facts, Grid, Picture, Remarks
from bayespp.report.numbers import count, figure
from bayespp.report.subject import Subject

MOST_EFFECTS, MOST_PARAMETERS, MOST_PRIORS = 4, 20, 20
TRACES, TRACED_DRAWS = 3, 1000


def effects(subject: Subject) -> Iterator[Block]:
    columns = subject.influential
    note = "With its 90% credible interval." + " Other columns are typical." * (len(columns) > 1)
    for column in columns[:MOST_EFFECTS]:
        yield Picture.of(column, note, partial(plots.effect, subject.fit, column), height=2.6)


def model(subject: Subject) -> Iterator[Block]:
    fit, recipe = subject.fit, subject.fit.provenance.recipe
    facts = {
        "Formula": recipe.formula,
        "Family": fit.family,
        "Classes": ", ".join(map(str, fit.classes or ())),
        "Training rows": count(fit.provenance.rows),
        "Case weights": recipe.case_weights,
        "Never used to predict": ", ".join(recipe.ignored),
        "Seed": str(recipe.seed),
    }
    yield Facts("Specification", {name: text for name, text in facts.items() if text})
    if priors := list(fit.model.priors().items()):
        more = f"And {count(len(priors) - MOST_PRIORS)} more." * (len(priors) > MOST_PRIORS)
        yield Facts("Priors", dict(priors[:MOST_PRIORS]), more)
    if fit.model.choices:
        yield Remarks("Chosen by looking at the outcomes", fit.model.choices)
    yield Remarks("What was done with the data", fit.model.remarks or ["Nothing needed a remark."])


def posterior(subject: Subject) -> Iterator[Block]:
    fit, diagnostics = subject.fit, subject.fit.diagnostics
    facts = {
        "Verdict": "Converged" if diagnostics.ok else "Not converged",
        "Sampler": diagnostics.sampler,
        "Draws": count(diagnostics.draws),
        "Largest R-hat": figure(diagnostics.max_rhat, 0.01),
        "Fewest effective draws": (
            f"{count(diagnostics.min_ess)} in the bulk, {count(diagnostics.min_tail_ess)} in the tails"
        ),
        "Divergences": count(diagnostics.divergences),
    }
    yield Facts("Diagnostics", facts)
    draws = clearest(subject.parameters, MOST_PARAMETERS)
    if not (names := list(draws["parameter"].to_numpy())):
        return
    traced = list(clearest(draws, TRACES)["parameter"].to_numpy())
    draw = partial(plots.traces, fit.thinned(TRACED_DRAWS), traced)
    note = "Each colour is a chain. They should overlap, with no drift."
    yield Picture.of("Traces", note, draw, height=0.7 + 0.8 * len(traced), panels=len(traced))

    rows = [
        [
            name,
            *(figure(x, values.std()) for x in (values.mean(), *np.quantile(values, [0.05, 0.95]))),
        ]
        for name, values in zip(names, draws.to_numpy().reshape(-1, len(names)).T, strict=True)
    ]
    total, note = subject.parameters.sizes["parameter"], "In the data's own units."
    if total > MOST_PARAMETERS:
        note += f" These {len(names)} of {count(total)} are the most clearly not zero."
    yield Grid("Parameters", ["Parameter", "Mean", "5%", "95%"], rows, note)
    note = "Means, with 50% and 90% credible intervals."
    draw = partial(plots.weights, fit, names)
    yield Picture.of("Parameters at a glance", note, draw, height=0.9 + 0.27 * len(names))
