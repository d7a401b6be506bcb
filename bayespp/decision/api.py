"""Deciding straight from a predictive, with no `Policy`."""

import pandas as pd

from bayespp.decision.losses import Loss
from bayespp.decision.rules import Bayes
from bayespp.decision.strategies import Strategy, strategy_for
from bayespp.errors import SpecError
from bayespp.predictive import Predictive


def decide(predictive: Predictive, loss: Loss) -> pd.DataFrame:
    """The action of least expected loss for each row of any predictive."""
    return _bayes(predictive, loss).decide(predictive)


def expected_losses(predictive: Predictive, loss: Loss) -> pd.DataFrame:
    """The conditional risk of every action (rows by actions), where the actions are finite."""
    return _bayes(predictive, loss).expected_losses(predictive)


def _bayes(predictive: Predictive, loss: Loss) -> Strategy:
    if not isinstance(predictive, Predictive):
        raise SpecError(
            "Expected a predictive, from fit.predict(rows) or from_draws(), "
            f"not a {type(predictive).__name__}."
        )
    return strategy_for(loss, Bayes(), predictive.classes)
