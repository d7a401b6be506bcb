"""The quickest trustworthy route to a generative model's posterior."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module

import numpy as np

from bayespp.errors import SpecError
from bayespp.inference.convergence import first_trusted
from bayespp.inference.nuts import RETRY_LENGTH, nuts_runs
from bayespp.inference.settings import Run
from bayespp.models.base import LabelledRows, Recipe, Trained
from bayespp.models.design.formula import Formula
from bayespp.models.generative.augmentation import gibbs
from bayespp.models.generative.parts import Variables, dirichlet
from bayespp.models.generative.specify import specify

PILOT_DRAWS = 2000
THINNINGS = (1, 6)


def train_generative(
    recipe: Recipe, formula: Formula, rows: LabelledRows, rng: np.random.Generator
) -> Trained:
    settings = recipe.settings
    if settings.sampler not in ("auto", "nuts"):
        raise SpecError(
            f"The {recipe.family} family has no {settings.sampler} sampler. Use 'auto' or 'nuts'."
        )
    model, gaps = specify(recipe, formula, rows)
    definition = cache(
        lambda: import_module("bayespp.models.generative.definition").define(model, gaps)
    )

    def conjugate(*shape: int) -> Variables:
        """Exact, but for the rows in `gaps`, which it leaves out."""
        found = {"class_prior": dirichlet(model.class_totals, shape, rng)}
        return found | {k: v for part in model.parts for k, v in part.draw(shape, rng).items()}

    def runs() -> Iterator[Run[Variables]]:
        if settings.sampler == "auto" and gaps is None:
            for length in (1, RETRY_LENGTH):
                yield Run("conjugate sampling", conjugate(settings.chains, settings.draws * length))
            return
        pilot = conjugate(1, PILOT_DRAWS)
        if gaps and gaps.is_whole and model.gaussian:  # half a case cannot be imputed
            for thinning in THINNINGS if settings.sampler == "auto" else THINNINGS[:1]:
                pilot = conjugate(settings.chains, settings.draws)
                pilot |= gibbs(model.gaussian, gaps, settings, thinning, rng)
                if settings.sampler == "auto":
                    yield Run("data augmentation", pilot)
        yield from nuts_runs(definition(), pilot, settings, rng)

    named = (Run(run.sampler, model.as_posterior(run.draws), run.diverging) for run in runs())
    run, diagnostics = first_trusted(named, model.parameters)
    return Trained(model, run.draws, diagnostics, run.diverging, definition)
