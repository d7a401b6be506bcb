"""An input that arrives in chunks, and may be gone over several times."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, Self

from bayespp.tables import Rows, Table


class Batch(Protocol):
    def map[T](self, work: Callable[[Table, int], T]) -> Iterable[T]:
        """`work` on each chunk and the position of its first row, with results in order."""


@dataclass(frozen=True)
class Stream:
    """Chunks read in this process, afresh for each pass."""

    chunks: Callable[[], Iterable[Table]]

    @classmethod
    def of(cls, rows: Rows) -> Self:
        whole = [Table.of(rows)]
        return cls(lambda: whole)

    def map[T](self, work: Callable[[Table, int], T]) -> Iterator[T]:
        start = 0
        for table in self.chunks():
            yield work(table, start)
            start += len(table)
