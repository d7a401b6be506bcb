"""Bayes' rule taken apart, row by row."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from bayespp.decision.known.threshold import ratio_threshold
from bayespp.decision.labels import Labels
from bayespp.decision.losses import Loss
from bayespp.decision.rules import Bayes
from bayespp.decision.strategies import ClassStrategy
from bayespp.errors import SpecError
from bayespp.models.base import Model
from bayespp.models.design import Inputs
from bayespp.predictive import Audit
from bayespp.support import Array
from bayespp.tables import Label, Table


def bayes_terms(
    model: Model,
    posterior: xr.Dataset,
    priors: Array,
    table: Table,
    loss: Loss | None = None,
    class_priors: Mapping[Label, float] | None = None,
) -> pd.DataFrame:
    """posterior = prior * likelihood / evidence, with densities in the data's own units."""
    classes, inputs = model.target.classes or (), Inputs.read(model.columns, table)
    logs = model.log_likelihoods(posterior, inputs)
    Audit.of(inputs.notes, len(table)).conclude()
    if class_priors is not None:
        priors = Labels((), classes).class_priors(class_priors)
    with np.errstate(divide="ignore", over="ignore"):
        likelihoods, ratio = np.exp(logs), np.exp(logs[:, 0] - logs[:, 1])
        posteriors = softmax(logs + np.log(priors), axis=1)

    def by_class(term: str, values: np.ndarray) -> dict[str, np.ndarray]:
        return {f"{term}[{label}]": values[..., at] for at, label in enumerate(classes)}

    terms = by_class("prior", priors) | by_class("likelihood", likelihoods)
    terms |= {"evidence": likelihoods @ priors} | by_class("posterior", posteriors)
    if len(classes) == 2:
        terms["likelihood_ratio"] = ratio
    if loss is not None:
        costs = ClassStrategy.untuned(loss, Bayes(), classes).costs(table)
        if costs.shape[1:] != (2, 2):
            raise SpecError(
                f"A threshold needs two classes and two actions, not {len(classes)} and "
                f"{costs.shape[1]}. Leave the loss out; expected_losses compares any actions."
            )
        terms["threshold"] = ratio_threshold(costs * priors)
    return pd.DataFrame(terms, table.index)
