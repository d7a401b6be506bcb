"""The one way to fit and to refit: each kind of model has a `train` of the same outline."""

from dataclasses import replace
from functools import partial

from bayespp.models.base import Model, Trained
from bayespp.models.plug_in import plugged_in
from bayespp.models.recipe import Recipe
from bayespp.models.rows import LabelledRows
from bayespp.support import serial_blas

GENERATIVE = ("qda", "lda", "naive_bayes")


@serial_blas()
def train(recipe: Recipe, rows: LabelledRows, like: Model | None = None) -> Trained:
    """For a refit on some of the rows, `like` is the model that was fitted to all of them."""
    trained = _posterior(recipe, rows, like)
    if not recipe.plug_in:
        return trained
    model, point = plugged_in(trained.model, trained.run.draws)
    return replace(trained, model=model, run=replace(trained.run, draws=point))


def _posterior(recipe: Recipe, rows: LabelledRows, like: Model | None) -> Trained:
    assign = None
    if recipe.treatment:
        from bayespp.models.automatic.propensity import assigned

        assign = partial(assigned, recipe)
    match recipe.kind:  # each is imported only when it is used, since some import much
        case "formula":
            from bayespp.models.regression import training as formula

            return formula.train(recipe, rows, like, assign)
        case "automatic":
            from bayespp.models.automatic import training as automatic

            return automatic.train(recipe, rows, like, assign)
        case "generative":
            from bayespp.models.generative import training as generative

            return generative.train(recipe, rows, like)
        case _:  # predictive draws have no rows, so are never refitted
            from bayespp.models.external import training as external

            return external.train(recipe, rows, like)
