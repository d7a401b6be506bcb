"""Which kind of model a recipe asks for."""

import numpy as np

from bayespp.models.base import LabelledRows, Model, Recipe, Trained
from bayespp.models.design.formula import Formula, every_column, parse
from bayespp.models.regression.model import Regression
from bayespp.models.regression.specify import RegressionProblem, specify
from bayespp.models.regression.training import sample

GENERATIVE = ("qda", "lda", "naive_bayes")


def train(recipe: Recipe, rows: LabelledRows) -> Trained:
    formula = parse(recipe.formula, rows.table, recipe.ignored)
    rng = np.random.default_rng(recipe.seed)
    if recipe.family in GENERATIVE:
        from bayespp.models.generative.training import train_generative

        return train_generative(recipe, formula, rows, rng)
    if formula.terms is None:
        from bayespp.models.automatic.search import search

        side = every_column(rows.table, {formula.target, *recipe.ignored})
        family = recipe.family or (_plain_family(formula, rows) if rows.target.classes else None)
        *preferred, problem = search(side, rows, family, recipe.priors, recipe.seed)
        for each in preferred:
            if (trained := sample(each, recipe.settings, rng, attempts=1)).diagnostics.ok:
                return trained
    else:
        family = recipe.family or _plain_family(formula, rows)
        problem = specify(formula.terms, rows, family, recipe.priors)
    return sample(problem, recipe.settings, rng)


def retrain(model: Model, recipe: Recipe, rows: LabelledRows) -> Trained:
    """On some of the training rows. A formula keeps its terms, which those rows may not support."""
    if not isinstance(model, Regression) or parse(recipe.formula, rows.table).terms is None:
        return train(recipe, rows)
    return sample(
        RegressionProblem.on(model, rows), recipe.settings, np.random.default_rng(recipe.seed)
    )


def _plain_family(formula: Formula, rows: LabelledRows) -> str:
    if rows.target.classes is None:
        return "normal"
    if formula.order:
        return "ordinal"
    return "logistic" if len(rows.target.classes) == 2 else "softmax"
