"""How far each row could have been followed: its chance of not being censored before an outcome.

Rows are put in bands by a Cox model of the censoring, and each band has its own baseline curve.
So the curves may take any shape, as they must where a stock level follows a forecast.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayespp.decision.losses import Loss
from bayespp.fitting.validation.unseen import UnseenRows
from bayespp.models.dependence.kaplan_meier import Curve, cox_index, just_before, kaplan_meier
from bayespp.models.dependence.near_copies import cluster_means
from bayespp.models.design import CategoryColumn
from bayespp.predictive import Mixture
from bayespp.support import Array

FORECAST_DRAWS = 50
MOST_LEVELS = 8  # of a category, as features
LEAST_GAIN = 2  # in log density, beyond one for each feature
FEWEST_ROWS_PER_BAND = 40


@dataclass(frozen=True)
class FollowUp:
    times: Array  # the outcome; where it is censored, the greatest value that it must exceed
    censored: Array
    counts: Array
    bands: Array
    hazards: Array  # of censoring, relative to others of the band
    curves: list[Curve]  # of the censoring, by band
    most_weight: float

    @classmethod
    def of(cls, unseen: UnseenRows, loss: Loss) -> Self:
        rows = unseen.rows
        censored = ~rows.response.seen

        def of_block(mixture: Mixture, at: slice) -> list[Array]:
            y, support, mean = rows.response.value[at], mixture.support, mixture.mean
            exceeded = np.where(np.isin(y, support.atoms), just_before(y), y)
            forecast = np.log(np.maximum(mean, 1e-9)) if support.low >= 0 else mean
            return [y - 1 if support.discrete else exceeded, forecast]

        # No row is left out of this forecast, or it would tell of that row's own censoring.
        predictive: Any = unseen.fit.thinned(FORECAST_DRAWS).predictive(rows.table)
        exceeded, forecast = predictive.collect(of_block)
        times = np.where(censored, exceeded, rows.response.value)
        features = _standard(np.column_stack([forecast, *_columns(unseen, loss)]))
        # Weights within a group do not count separate cases, so their scale must not matter.
        counts = rows.counts if unseen.groups is None else rows.counts / rows.counts.mean()
        return cls.estimated(times, censored, counts, features)

    @classmethod
    def estimated(cls, times: Array, censored: Array, counts: Array, features: Array) -> Self:
        """The first feature is tried alone, too."""
        exits, cases = _exits(times, censored), counts.sum()
        index, best = np.zeros(len(times)), float(LEAST_GAIN)
        for own in (features[:, :1], features):
            tried, gain = cox_index(own, exits, censored, counts)
            if gain - own.shape[1] > best:
                index, best = tried, gain - own.shape[1]
        count = max(round(min(cases ** (1 / 3), cases / FEWEST_ROWS_PER_BAND, len(times))), 1)
        bands = equal_bands(index.round(9), counts, count)
        hazards = np.exp(
            (index - cluster_means(index[:, None], bands, counts)[bands, 0]).clip(-9, 9)
        )
        members = (bands == band for band in range(bands.max() + 1))
        curves = [kaplan_meier(exits[o], censored[o], counts[o], hazards[o]) for o in members]
        return cls(times, censored, counts, bands, hazards, curves, max(cases**0.5 / 2, 2))

    def weights(self, outcomes: Array, at: slice) -> tuple[Array, Array]:
        """For `outcomes` (rows, any): the inverse chance of seeing each, and the share of such
        outcomes that no weighted row stands for.
        """
        chances, is_past = np.empty(outcomes.shape), np.empty(outcomes.shape, bool)
        for band in np.unique(self.bands[at]):
            own, curve = self.bands[at] == band, self.curves[band]
            before = just_before(outcomes[own])
            chances[own] = np.exp(curve.log_survival(before) * self.hazards[at][own, None])
            is_past[own] = before > curve.times[-1]
        weights = 1 / np.maximum(chances, 1 / self.most_weight)
        # Past the last row of a band, its curve can no longer fall, though the true one may.
        return weights, np.maximum(1 - chances * np.where(is_past, 1, self.most_weight), 0)

    def own_weights(self, at: slice) -> Array:
        """The inverse chance of staying uncensored through each row's own time, (rows, 1)."""
        exits = _exits(self.times[at], self.censored[at])
        return self.weights(np.nextafter(exits, np.inf)[:, None], at)[0]


def equal_bands(values: Array, counts: Array, count: int) -> Array:
    """From 0 up. Equal values share a band, so there may be fewer."""
    edges = np.quantile(values, np.arange(1, count) / count, weights=counts, method="inverted_cdf")
    sides = np.searchsorted(edges, values)
    # A common highest value would otherwise swallow those below it.
    sides += (values == values.max()) & (values.max() in edges)
    return np.unique(sides, return_inverse=True)[1]


def _exits(times: Array, censored: Array) -> Array:
    """A row that ends at some time could not have been seen to be censored then."""
    return np.where(censored, times, just_before(times))


def _columns(unseen: UnseenRows, loss: Loss) -> Iterator[Array]:
    rows, columns = unseen.rows, unseen.fit.model.columns
    for column, values in zip(columns, rows.values(columns).T[1:], strict=True):
        if isinstance(column, CategoryColumn):
            yield from (values == level for level in np.argsort(-column.shares)[:-1][:MOST_LEVELS])
        else:
            yield values
    yield from loss.read(rows.table).values()
    if unseen.periods is not None:  # later rows have had less time
        yield unseen.periods


def _standard(features: Array) -> Array:
    known = np.ma.masked_invalid(features)
    known -= known.mean(axis=0)
    return (known / known.std(axis=0)).filled(0).clip(-5, 5)
