"""An input that arrives in chunks, and what must be learned from all of it before deciding."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayespp.decision.label_shift import rate_draws
from bayespp.decision.rules.base import at_class_priors
from bayespp.fitting.result import Fit
from bayespp.models.rows import LabelledRows
from bayespp.support.arrays import Array
from bayespp.tables import Table

SHARE_DRAWS = 100  # posterior draws under which the batch's class rates are estimated
MOST_ROWS_BY_DRAW = 5000
RATE_DRAWS = 4000


class Batch(Protocol):
    def map[T](self, work: Callable[[Table, int], T]) -> Iterable[T]:
        """`work` on each chunk and the position of its first row, with results in order."""


@dataclass(frozen=True)
class Stream:
    """Chunks read in this process, afresh for each pass."""

    chunks: Callable[[], Iterable[Table]]

    def map[T](self, work: Callable[[Table, int], T]) -> Iterator[T]:
        start = 0
        for table in self.chunks():
            yield work(table, start)
            start += len(table)


def probabilities_by_draw(fit: Fit, table: Table) -> Array:
    """(rows, classes, SHARE_DRAWS or fewer)."""
    predictive = fit.thinned(SHARE_DRAWS).predictive(table)
    return predictive.collect(lambda block, _: [block.probabilities])[0]


def class_share_draws(fit: Fit, rows: LabelledRows, seed: int) -> Array:
    """The training population's class shares under each draw (classes, draws).

    The rows are only a sample of that population, so each draw weighs them by a Bayesian bootstrap.
    """
    rng = np.random.default_rng(seed)
    totals: Array = np.zeros(1)
    # Rows with another mix of classes are first matched to the training mix.
    scaling = at_class_priors(rows.response.classes, rows.counts, fit.class_shares) / rows.counts
    for start in range(0, len(rows), MOST_ROWS_BY_DRAW):
        part = slice(start, start + MOST_ROWS_BY_DRAW)
        probabilities = probabilities_by_draw(fit, rows.table.take(part))
        weights = rng.gamma(rows.counts[part, None], scaling[part, None], probabilities[:, 0].shape)
        totals = totals + np.einsum("rcd,rd->cd", probabilities, weights)
    return totals / totals.sum(axis=0)


def estimated_rates(
    fit: Fit, share_draws: Array, probabilities: Array, batch: Batch, seed: int
) -> Array:
    """Draws (classes, draws) of the batch's class rates, from its probabilities."""
    step = -(-max(len(probabilities), 1) // MOST_ROWS_BY_DRAW)
    by_draw = batch.map(
        lambda table, start: probabilities_by_draw(
            fit, table.take(slice(-start % step, None, step))
        )
    )
    likelihoods = probabilities / share_draws.mean(axis=1)
    part_by_draw = np.concatenate(list(by_draw)) / share_draws
    return rate_draws(
        likelihoods, likelihoods[::step], part_by_draw, RATE_DRAWS, np.random.default_rng(seed)
    )
