"""Each row's results from the fewest nodes that are shown to be enough, or else from its draws."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched, chain, pairwise

import numpy as np

from bayespp.errors import NoDrawsError
from bayespp.predictive.cloud import Cloud, Order, counts_of
from bayespp.predictive.condensed import Condensed
from bayespp.predictive.distribution import Distribution
from bayespp.predictive.mixture import Mixture
from bayespp.support import Array, slices, stop_if_abandoned

type Blocks = Iterable[tuple[Mixture, slice]]
type Located = Callable[[slice], Blocks]
type Passes = Sequence[tuple[type, Sequence[Order]]]
type Compute[K] = Callable[[Mixture, Array], Mapping[K, Array]]  # of a block and its positions

# Each pass over the draws takes their moments in some precision, for a run of ever finer rules.
PASSES: Passes = (np.float32, ((2, 2), (3, 3), (5, 4))), (np.float64, ((6, 5), (9, 6), (14, 8)))
# The same rules, with the higher moments put off.
LAZY_PASSES: Passes = *((np.float32, pair) for pair in pairwise(PASSES[0][1])), *PASSES[1:]
HELD_VALUES = 2**21  # rows times draws, that are kept between passes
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
    stream = iter(located(span))
    first, rows = next(stream)
    if span.stop == span.start:
        return {k: v for compute in computes for k, v in compute(first, np.arange(0)).items()}
    stream = chain([(first, rows)], stream)
    if _is_tight(first):
        # Few rows will need more than the first rules, so those are predicted again.
        unread = [stream]
        return _climb(
            lambda wanted: unread.pop() if unread else _again(located, wanted + span.start),
            span,
            computes,
            LAZY_PASSES,
        )
    groups = batched(stream, max(HELD_VALUES // (len(first) * first.draw_count), 1))
    pieces = [_on_held(group, computes) for group in groups]
    return {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}


def on_nodes(block: Mixture, compute: Callable[[Mixture, Array], Sequence[Array]]) -> list[Array]:
    """The same for a block that is at hand, and results without names."""
    span = slice(0, len(block))
    found = climb(lambda _: [(block, span)], span, [lambda *at: dict(enumerate(compute(*at)))])
    return list(found.values())


def _on_held[K](
    blocks: Sequence[tuple[Mixture, slice]], computes: Sequence[Compute[K]]
) -> dict[K, Array]:
    return _climb(lambda _: blocks, slice(blocks[0][1].start, blocks[-1][1].stop), computes, PASSES)


def _climb[K](
    covering: Callable[[Array], Blocks], span: slice, computes: Sequence[Compute[K]], passes: Passes
) -> dict[K, Array]:
    """`covering` gives blocks that have the rows at some positions in the span, and maybe more."""
    jobs = [_Job(each, span.start, np.ones(span.stop - span.start, bool)) for each in computes]

    def blocks(wanted: Array) -> Iterator[tuple[Mixture, Array]]:
        for block, at in covering(np.flatnonzero(wanted)) if wanted.any() else ():
            if len(own := np.flatnonzero(wanted[at.start - span.start : at.stop - span.start])):
                wanted[rows := own + (at.start - span.start)] = False
                yield block.take(own), rows

    for precision, orders in passes:
        found: dict[type[Distribution], list[tuple[Array, ...]]] = {}
        for block, rows in blocks(_hopeful(jobs)):
            if block.components.axes() and block.draw_count >= FEWEST_DRAWS:
                cloud = Cloud.of(block.components, block.weights, orders[-1], precision)
                found.setdefault(type(block.components), []).append((rows, *cloud))
            else:
                for job in jobs:
                    job.settle(block, rows)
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
    for block, rows in blocks(np.array([job.is_open for job in jobs]).any(axis=0)):
        for job in jobs:
            job.settle(block, rows)
    return {key: values for job in jobs for key, values in job.results.items()}


def _is_tight(block: Mixture) -> bool:
    """Whether the first rules are likely to be enough. No result depends on this."""
    if not block.components.axes():
        return True
    few = block.components.apply(lambda values: values[:, :32])
    means = few.mean()
    steps = np.square(means - means[:, :1]) / few.variance()
    return bool(steps.sum() < 2 * TIGHT**2 * steps.size)


def _hopeful[K](jobs: Sequence[_Job[K]]) -> Array:
    return np.array([job.is_open & (not job.needs_draws) for job in jobs]).any(axis=0)


def _again(located: Located, rows: Array) -> Blocks:
    for run in np.split(rows, np.flatnonzero(np.diff(rows) > LONGEST_GAP) + 1):
        yield from located(slice(int(run[0]), int(run[-1]) + 1))
