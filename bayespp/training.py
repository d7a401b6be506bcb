"""Which kind of model a recipe asks for."""

import numpy as np

from bayespp.design.formula import Formula, every_column, parse
from bayespp.model import Labelled, Recipe, Trained
from bayespp.regression.sampling import sample
from bayespp.regression.specify import specify

GENERATIVE = ("qda", "lda", "naive_bayes")


def train(recipe: Recipe, rows: Labelled) -> Trained:
    formula = parse(recipe.formula, rows.table, recipe.ignored)
    rng = np.random.default_rng(recipe.seed)
    if recipe.family in GENERATIVE:
        from bayespp.generative.training import train_generative

        return train_generative(recipe, formula, rows, rng)
    if formula.terms is None:
        from bayespp.automatic.search import search

        side = every_column(rows.table, {formula.target, *recipe.ignored})
        family = recipe.family or (_plain_family(formula, rows) if rows.target.classes else None)
        specified = search(side, rows, family, recipe.priors, recipe.seed)
    else:
        family = recipe.family or _plain_family(formula, rows)
        specified = specify(formula.terms, rows, family, recipe.priors)
    return sample(specified, recipe.settings, rng)


def _plain_family(formula: Formula, rows: Labelled) -> str:
    if rows.target.classes is None:
        return "normal"
    if formula.order:
        return "ordinal"
    return "logistic" if len(rows.target.classes) == 2 else "softmax"
