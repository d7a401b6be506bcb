"""Deciding straight from a predictive, with no `Policy`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayespp.decision.losses import Loss
from bayespp.decision.rules import Bayes
from bayespp.decision.strategies import Strategy, strategy_for
from bayespp.errors import ConvergenceError, SpecError
from bayespp.predictive import Note, Predictive


def decide(predictive: Predictive, loss: Loss, *, allow_unconverged: bool = False) -> pd.DataFrame:
    """The action of least expected loss for each row of any predictive.

    Draws that have not converged are refused; or, if allowed, noted on every row.
    """
    strategy = _bayes(predictive, loss)
    try:
        predictive.require_ok("decide")
    except ConvergenceError:
        if not allow_unconverged:
            raise
        predictive = noted_as_unconverged(predictive)
    return strategy.decide(predictive)


def noted_as_unconverged[P: Predictive](predictive: P) -> P:
    note = Note("", "the draws have not converged", np.ones(len(predictive), bool))
    return replace(predictive, notes=(*predictive.notes, note))


def expected_losses(predictive: Predictive, loss: Loss) -> pd.DataFrame:
    """The conditional risk of every action (rows by actions), where the actions are finite."""
    strategy = _bayes(predictive, loss)
    predictive.require_ok("give expected losses")
    return strategy.expected_losses(predictive)


def _bayes(predictive: Predictive, loss: Loss) -> Strategy:
    if not isinstance(predictive, Predictive):
        raise SpecError(
            "Expected a predictive, from fit.predict(rows) or from_draws(), "
            f"not a {type(predictive).__name__}."
        )
    treatment = predictive.counterfactuals.treatment if predictive.counterfactuals else None
    return strategy_for(loss, Bayes(), predictive.classes, treatment=treatment)
