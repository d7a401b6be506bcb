"""Plausible values for censored rows. They serve only to place the default priors."""

from typing import Any

import numpy as np

from bayespp.models.families.base import Family, NumericFamily
from bayespp.models.families.lognormal import LogNormal
from bayespp.models.families.normal import Normal
from bayespp.models.links import LINKS
from bayespp.predictive import Response
from bayespp.support import Array

MOST_VALUES = 300  # of the seen rows, and of the censored ones


def completed(family: type[Family], response: Response) -> Array:
    """Each censored value is moved into the tail beyond it, of a fit to the target alone."""
    y = response.value
    if not response.is_censored:
        return y
    stand_in = LogNormal if family.link == "log" and y.min() > 0 else Normal
    rows = np.flatnonzero(~response.seen)
    rows = rows[np.argsort(y[rows], kind="stable")]
    evenly = (np.arange(len(rows)) * (np.sqrt(5) - 1) / 2 + 0.5) % 1
    with np.errstate(all="ignore"):
        alone = _fitted(family if issubclass(family, NumericFamily) else stand_in, response)
        beyond = np.exp(alone.log_survival(y[rows, None])) * evenly[:, None]
        values = np.maximum(alone.quantile(1 - beyond)[:, 0], y[rows])
    values, filled = values.round() if family.support.discrete else values, y.copy()
    filled[rows] = np.where(values < 1e100, values, y[rows])
    return np.where(family.accepts(filled), filled, y)


def _fitted(family: Any, response: Response) -> NumericFamily:
    from scipy.optimize import minimize

    defaults, few = family.defaults(response.value, response.counts, 0), _thinned(response)

    def at(moves: Array) -> NumericFamily:
        values = [defaults.centre + defaults.unit * np.sinh(moves[0])]
        for each, move in zip(defaults.parameters, moves[1:], strict=True):
            link = LINKS[each.link]
            values.append(each.lower + link.inverse(link.forward(each.start, np) + move, np))
        return family(*(np.full((1, 1), value) for value in values))

    def loss(moves: Array) -> float:
        """The penalty keeps the fit finite where very few rows were seen."""
        total = moves @ moves / 18 - few.counts @ at(moves).log_likelihood(few)[:, 0]
        return np.nan_to_num(total, nan=np.inf)

    size = 1 + len(defaults.parameters)
    options = {"initial_simplex": np.eye(size + 1, size), "xatol": 1e-3, "fatol": 1e-3}
    return at(minimize(loss, np.zeros(size), method="Nelder-Mead", options=options).x)


def _thinned(response: Response) -> Response:
    """Quantiles of the seen values and of the censored ones, which stand for all the rows."""
    levels, values, counts = (np.arange(MOST_VALUES) + 0.5) / MOST_VALUES, [], []
    for own in (response[response.seen], response[~response.seen]):
        values.append(np.quantile(own.value, levels, weights=own.counts, method="inverted_cdf"))
        counts.append(np.full(MOST_VALUES, own.counts.sum() / MOST_VALUES))
    return Response(
        np.concatenate(values), np.concatenate(counts), np.repeat([False, True], MOST_VALUES)
    )
