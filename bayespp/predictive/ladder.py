"""Each row's results from the fewest nodes that are shown to be enough, or else from its draws."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from bayespp.errors import NoDrawsError
from bayespp.predictive.cloud import Cloud, Order, counts_of
from bayespp.predictive.condensed import Condensed
from bayespp.predictive.distribution import Distribution
from bayespp.predictive.mixture import Mixture
from bayespp.support import Array, slices, stop_if_abandoned

type Located = Callable[[slice], Iterable[tuple[Mixture, slice]]]
type Compute[K] = Callable[[Mixture, Array], Mapping[K, Array]]  # of a block and its positions

# Each pass over the draws takes their moments in some precision, for a run of ever finer rules.
PASSES: tuple[tuple[type, tuple[Order, ...]], ...] = (
    (np.float32, ((2, 2), (3, 3), (5, 4), (7, 5))),
    (np.float64, ((7, 5), (10, 6), (14, 8))),
)
FEWEST_DRAWS = 1000  # with fewer, little time is saved
TIGHT = 0.12  # the spread between the draws' means, over that of one draw's outcomes
LONGEST_GAP = 32  # of settled rows that are predicted again, to keep a run of open ones whole
NODES_AT_ONCE = 2**15


@dataclass
class _Job[K]:
    """A row is open until all its results are finite, or come from the whole mixture."""

    compute: Compute[K]
    start: int
    is_open: Array
    needs_draws: bool = False
    results: dict[K, Array] = field(default_factory=dict)

    def settle(self, mixture: Mixture, rows: Array) -> None:
        if not len(own := np.flatnonzero(self.is_open[rows])):
            return
        stop_if_abandoned()
        rows, is_condensed = rows[own], isinstance(mixture, Condensed)
        try:
            found = self.compute(mixture.take(own), rows + self.start)
        except NoDrawsError:
            if not is_condensed:
                raise
            self.needs_draws = True
            return
        for key, values in found.items():
            if key not in self.results:
                self.results[key] = np.empty((len(self.is_open), *values.shape[1:]))
            self.results[key][rows] = values
        is_finite = np.isfinite(np.column_stack(list(found.values()))).all(axis=1)
        self.is_open[rows] = is_condensed & ~is_finite


def climb[K](located: Located, span: slice, computes: Sequence[Compute[K]]) -> dict[K, Array]:
    """The results of `computes`, which share the passes over the draws but settle separately."""
    if span.stop == span.start:
        empty, _ = next(iter(located(span)))
        return {k: v for compute in computes for k, v in compute(empty, np.arange(0)).items()}
    jobs = [_Job(each, span.start, np.ones(span.stop - span.start, bool)) for each in computes]
    passes = list(PASSES)
    while passes and (wanted := _hopeful(jobs)).any():
        found: dict[type[Distribution], list[tuple[Array, ...]]] = {}
        precision, orders = passes.pop(0)
        for block, rows in _blocks(located, span, wanted):
            if not block.components.axes() or block.draw_count < FEWEST_DRAWS:
                for job in jobs:
                    job.settle(block, rows)
                continue
            if not found and orders == PASSES[0][1] and _is_tight(block):
                # Few rows will need the higher moments. Putting them off changes no result.
                passes, orders = [(precision, orders[1:]), *passes], orders[:2]
            cloud = Cloud.of(block.components, block.weights, orders[-1], precision)
            found.setdefault(type(block.components), []).append((rows, *cloud))
        rounding = float(np.finfo(precision).eps)
        for kind, pieces in found.items():
            rows, *joined = map(np.concatenate, zip(*pieces, strict=True))
            for coarse, fine in pairwise(orders):
                left = np.flatnonzero(_hopeful(jobs)[rows])
                size = NODES_AT_ONCE // math.prod(counts_of(fine, len(kind.axes())))
                for part in slices(len(left), size) if len(left) else ():
                    rules = Cloud(*joined).take(left[part]).rules(kind, fine, coarse, rounding)
                    mixture = Condensed(**rules._asdict(), order=fine, rounding=rounding)
                    for job in (each for each in jobs if not each.needs_draws):
                        job.settle(mixture, rows[left[part]])
    for block, rows in _blocks(located, span, np.any([job.is_open for job in jobs], axis=0)):
        for job in jobs:
            job.settle(block, rows)
    return {key: values for job in jobs for key, values in job.results.items()}


def on_nodes(block: Mixture, compute: Callable[[Mixture, Array], Sequence[Array]]) -> list[Array]:
    """The same for a block that is at hand, and results without names."""

    def located(span: slice) -> list[tuple[Mixture, slice]]:
        return [(block.take(np.arange(span.start, span.stop)), span)]

    found = climb(located, slice(0, len(block)), [lambda *at: dict(enumerate(compute(*at)))])
    return list(found.values())


def _is_tight(block: Mixture) -> bool:
    few = block.components.apply(lambda values: values[:, :32])
    means = few.mean()
    steps = np.square(means - means[:, :1]) / few.variance()
    return bool(steps.sum() < 2 * TIGHT**2 * steps.size)


def _hopeful[K](jobs: Sequence[_Job[K]]) -> Array:
    return np.any([job.is_open & (not job.needs_draws) for job in jobs], axis=0)


def _blocks(located: Located, span: slice, wanted: Array) -> Iterator[tuple[Mixture, Array]]:
    """The blocks of the wanted rows, and their positions in the span."""
    if not len(rows := np.flatnonzero(wanted) + span.start):
        return
    ends = [0, *np.flatnonzero(rows[1:] - rows[:-1] > LONGEST_GAP) + 1, len(rows)]
    for first, stop in pairwise(ends):
        for block, at in located(slice(int(rows[first]), int(rows[stop - 1]) + 1)):
            if len(own := np.flatnonzero(wanted[at.start - span.start : at.stop - span.start])):
                yield block.take(own), own + (at.start - span.start)
