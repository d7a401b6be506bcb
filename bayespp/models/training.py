"""The one way to fit and to refit: each kind of model has a `train` of the same outline."""

from functools import partial

from bayespp.models.base import Model, Trained
from bayespp.models.recipe import Recipe
from bayespp.models.rows import LabelledRows

GENERATIVE = ("qda", "lda", "naive_bayes")


def train(recipe: Recipe, rows: LabelledRows, like: Model | None = None) -> Trained:
    """For a refit on some of the rows, `like` is the model that was fitted to all of them."""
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
            from bayespp.models.generative.training import train
        case "external":
            from bayespp.models.external.training import train
    return train(recipe, rows, like)
