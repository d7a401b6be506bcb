"""The one way to fit and to refit: each kind of model has a `train` of the same outline."""

from functools import partial
from importlib import import_module

from bayespp.models.base import Model, Trained
from bayespp.models.recipe import Recipe
from bayespp.models.rows import LabelledRows

GENERATIVE = ("qda", "lda", "naive_bayes")
PACKAGES = {"formula": "regression"}  # the other kinds have their packages' names


def train(recipe: Recipe, rows: LabelledRows, like: Model | None = None) -> Trained:
    """For a refit on some of the rows, `like` is the model that was fitted to all of them."""
    # Each is imported only when it is used, since some import much.
    kind = import_module(f"bayespp.models.{PACKAGES.get(recipe.kind, recipe.kind)}.training")
    if recipe.treatment and recipe.kind != "external":
        from bayespp.models.automatic.propensity import assigned

        return kind.train(recipe, rows, like, partial(assigned, recipe))
    return kind.train(recipe, rows, like)
