"""What every predictive shares: rows, and a way to visit their draws in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, cast

import numpy as np
import pandas as pd
import xarray as xr

from bayespp.errors import DataError
from bayespp.predictive.agreement import require_agreement
from bayespp.predictive.averages import normalised
from bayespp.predictive.notes import Note
from bayespp.support import Array, slices, stop_if_abandoned, threaded
from bayespp.tables import Label, Table

TASK_ROWS = 2048  # one thread's task
BLOCK_VALUES = 2**20  # per-draw values held at once, sized for the processor's cache
MOST_VALUES = 2**22  # in one array that is made from a block
FEW_ROWS = 16  # with fewer in a block, a product mostly waits for its weights to be read
MOST_STREAMS, ABREAST_VALUES = 8, 2**24  # of blocks held side by side; with more, they are cut


def block_rows(values_per_row: int) -> int:
    """A power of two, so that blocks fill a task."""
    rows = max(BLOCK_VALUES // values_per_row, min(MOST_VALUES // values_per_row, FEW_ROWS), 1)
    return min(2 ** (rows.bit_length() - 1), TASK_ROWS)


class Settable(Protocol):
    """As much of a treatment as a decision needs."""

    @property
    def name(self) -> str: ...

    @property
    def levels(self) -> tuple[Label, ...]: ...

    @property
    def quartiles(self) -> tuple[float, ...]:
        """Empty unless the model reads it as a number."""

    def meant(self, label: Any) -> Label:
        """The level or number that an action stands for."""


class Counterfactuals(Protocol):
    """The same rows under other treatments, given as a label or a number for each row."""

    @property
    def treatment(self) -> Settable: ...

    def take(self, rows: slice) -> "Counterfactuals": ...

    def under(self, treatments: Array) -> tuple["Predictive", Array]:
        """Also the rows for which the model is undefined there, as a log is at zero."""

    def notes(self, treatments: Array) -> list[Note]:
        """On the rows where the data say little of these treatments."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Predictive[B: Sized]:
    """p(outcome | row, data) for each row of a table, as a mixture over posterior draws.

    Nothing of size rows times draws is kept: `blocks` makes the per-draw distributions of a
    run of rows on demand, a few rows at a time and in order.
    """

    table: Table
    blocks: Callable[[slice], Iterable[B]]
    chains: int
    draws: int
    notes: tuple[Note, ...] = ()
    classes: tuple[Label, ...] | None = None
    # Given what is about to be done, it raises a ConvergenceError if the draws are unfit for it.
    require_ok: Callable[[str], None] = field(default=lambda doing: None)
    counterfactuals: Counterfactuals | None = None  # if the model has a treatment
    given: "GivenDraws | None" = None  # if it came from `from_draws`

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} rows, {self.draw_count:,} draws>"

    @property
    def index(self) -> pd.Index:
        return self.table.index

    @property
    def draw_count(self) -> int:
        return self.chains * self.draws

    def collect(self, compute: Callable[[B, slice], Iterable[Array]]) -> list[Array]:
        """Apply `compute` to each block and its rows, and join each result along the rows."""
        return list(self.tabulate(lambda *at: dict(enumerate(compute(*at)))).values())

    def tabulate[K](self, compute: Callable[[B, slice], Mapping[K, Array]]) -> dict[K, Array]:
        """The same for results that have names."""
        return self._by_task(lambda span: _joined([compute(*at) for at in self._located(span)]))

    def _by_task[K](self, work: Callable[[slice], dict[K, Array]]) -> dict[K, Array]:
        def visit(span: slice) -> dict[K, Array]:
            with np.errstate(all="ignore"):
                return work(span)

        size = min(TASK_ROWS, max(256, len(self) // 8))
        return _joined(threaded(visit, slices(len(self), size)))

    def transformed[C: Sized](
        self, change: Callable[[B, slice], C], per_draw: int = 0
    ) -> "Predictive[C]":
        """The predictive whose blocks are these, changed.

        If the new ones hold `per_draw` values for each row and draw, they are cut to fit.
        """

        def blocks(span: slice) -> Iterator[C]:
            for at in self._located(span):
                yield from (change(*part) for part in _parts(*at, per_draw * self.draw_count))

        same: Any = self
        return replace(same, blocks=blocks)

    def beside(self, *others: "Predictive[B]") -> "Predictive[Abreast[B]]":
        """The predictive whose blocks hold this one's and the others', which are of one model."""
        everyone, same = (self, *others), cast(Any, self)
        size = max(ABREAST_VALUES // (len(everyone) * self.draw_count), 1)

        def blocks(span: slice) -> Iterator[Abreast[B]]:
            if len(everyone) <= MOST_STREAMS:
                yield from map(Abreast, zip(*(each.blocks(span) for each in everyone), strict=True))
                return
            for part in slices(span.stop - span.start, size):
                rows = slice(span.start + part.start, span.start + part.stop)
                streams = [[_compact(block) for block in each.blocks(rows)] for each in everyone]
                yield from map(Abreast, zip(*streams, strict=True))

        return replace(same, blocks=blocks)

    def _located(self, span: slice) -> Iterator[tuple[B, slice]]:
        start = span.start
        for block in self.blocks(span):
            stop_if_abandoned()
            yield block, slice(start, start + len(block))
            start += len(block)

    def _as_xarray(self, values: Array, **inner: Any) -> xr.DataArray:
        """Label an array of shape (rows, ..., draws) as (chain, draw, row, ...)."""
        values = values.reshape(*values.shape[:-1], self.chains, self.draws)
        rows = self.index.to_flat_index().to_numpy()
        coords = {"row": rows, **inner, "chain": range(self.chains), "draw": range(self.draws)}
        return xr.DataArray(values, coords, list(coords)).transpose("chain", "draw", ...)


@dataclass(frozen=True)
class Abreast[B: Sized]:
    """Several predictives' blocks, for the same rows."""

    blocks: tuple[B, ...]

    def __len__(self) -> int:
        return len(self.blocks[0])


def _compact(block: Any) -> Any:
    """A block of a few rows may be a view of a much larger array."""
    return block.take(np.arange(len(block)))


def in_parts[B](
    compute: Callable[[B, slice], Iterable[Array]], per_row: int
) -> Callable[[B, slice], list[Array]]:
    """`compute` in bounded memory, where it holds `per_row` values for each row of a block."""

    def joined(block: B, rows: slice) -> list[Array]:
        results = (compute(*part) for part in _parts(block, rows, per_row))
        return [np.concatenate(each) for each in zip(*results, strict=True)]

    return joined


def _parts(block: Any, rows: slice, per_row: int) -> Iterator[tuple[Any, slice]]:
    if len(block) * per_row <= MOST_VALUES:
        yield block, rows
        return
    for part in slices(len(block), MOST_VALUES // per_row):
        stop_if_abandoned()
        own = slice(rows.start + part.start, rows.start + part.stop)
        yield block.take(np.arange(part.start, part.stop)), own


def in_order_of(index: pd.Index, values: Any) -> Array:
    """A Series is matched to the rows by label; anything else, by position."""
    if isinstance(values, pd.Series) and not values.index.equals(index):
        if not (values.index.is_unique and index.isin(values.index).all()):
            raise DataError("This Series is not indexed like the rows. Pass its values.")
        values = values.loc[index]
    return np.asarray(values)


def _joined[K](pieces: Sequence[Mapping[K, Array]]) -> dict[K, Array]:
    return {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}


@dataclass(frozen=True)
class GivenDraws:
    """Anyone's draws in the layout of blocks: values are (rows, ..., draws)."""

    values: Array
    log_weights: Array | None
    arguments: dict[str, Any]

    @classmethod
    def of(cls, given: Any, rows: Any, log_weights: Any) -> "GivenDraws":
        """`given` has the dimensions chain and draw, or draws on its first axis; rows are next."""
        values, chains = _draws_last(given)
        if not np.isfinite(values).all():
            row = np.argwhere(~np.isfinite(values))[0, 0]
            raise DataError(f"The draws of row {row} hold NaN or infinity. Remove or repair them.")
        table = _table(rows if rows is not None else _row_labels(given, len(values)))
        if len(table) != len(values):
            raise DataError(
                f"The draws are for {len(values)} rows, but rows= has {len(table)}. "
                "An array must have the draws on its first axis and the rows on its second."
            )
        if log_weights is not None:
            if isinstance(log_weights, xr.DataArray) or np.ndim(log_weights) > 0:
                log_weights, _ = _draws_last(log_weights)
            shape = (len(values), values.shape[-1])
            if np.shape(log_weights) not in (shape, (1, shape[1])):
                raise DataError("log_weights needs one value per draw, or per draw and row.")
            if not np.isfinite(log_weights.max(axis=-1)).all():
                raise DataError("log_weights holds NaN or +infinity, or gives a row no weight.")
            log_weights = np.broadcast_to(log_weights, shape)
        own = _row_labels(given, len(values))
        named = (
            isinstance(given, xr.DataArray)
            and own.name in given.coords
            and not own.equals(pd.RangeIndex(len(own)))
        )
        if named and own.is_unique and (order := own.get_indexer(table.index)).min(initial=0) >= 0:
            values, log_weights = values[order], None if log_weights is None else log_weights[order]
        arguments = {"table": table, "chains": chains, "draws": values.shape[-1] // chains}
        arguments["require_ok"] = partial(require_agreement, values, _stacked(given) or chains)
        return cls(values, log_weights, arguments)

    def pieces(self, span: slice) -> Iterator[tuple[Array, Array | None]]:
        """Values and normalised weights, a block at a time."""
        values = self.values[span]
        for rows in slices(len(values), block_rows(int(np.prod(values.shape[1:])))):
            logs = None if self.log_weights is None else self.log_weights[span][rows]
            yield np.ascontiguousarray(values[rows]), None if logs is None else normalised(logs)


def _draws_last(given: Any) -> tuple[Array, int]:
    chains = 1
    if isinstance(given, xr.DataArray) and (sample := _sample_dims(given)):
        chains = given.sizes.get("chain", 1)
        values = given.transpose(*sample, ...).to_numpy()
        draws = int(np.prod(values.shape[: len(sample)]))
        given = values.reshape(draws, *values.shape[len(sample) :])
    values = np.asarray(given, dtype=float)
    if values.ndim == 0 or len(values) == 0:
        raise DataError("There are no draws. Give an array with the draws on its first axis.")
    return np.moveaxis(values[:, None] if values.ndim == 1 else values, 0, -1), chains


def _stacked(given: Any) -> int:
    """How many whole chains lie end to end along `sample`, as `arviz.extract` leaves them; or 0."""
    if not isinstance(given, xr.DataArray) or "chain" in given.dims or "chain" not in given.coords:
        return 0
    labels, counts = np.unique(chain := given["chain"].to_numpy(), return_counts=True)
    return len(labels) if np.array_equal(chain, labels.repeat(counts[0])) else 0


def _sample_dims(given: xr.DataArray) -> list[str]:
    return [name for name in ("chain", "draw", "sample") if name in given.dims]


def other_labels(given: Any) -> list[pd.Index]:
    """The labels of a DataArray's dimensions besides the draws; nothing for a plain array."""
    if not isinstance(given, xr.DataArray):
        return []
    sample = _sample_dims(given) or given.dims[:1]
    return [given.get_index(name) for name in given.dims if name not in sample]


def _row_labels(given: Any, count: int) -> pd.Index:
    return next(iter(other_labels(given)), pd.RangeIndex(count)).infer_objects()


def _table(rows: Any) -> Table:
    is_labels = isinstance(rows, pd.Index | pd.Series | list | tuple | range | np.ndarray)
    return Table.of(pd.DataFrame(index=pd.Index(rows)) if is_labels else rows)
