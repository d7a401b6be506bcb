"""What was observed of some rows' outcomes."""

from dataclasses import dataclass

from bayespp.support import Array


@dataclass(frozen=True)
class Response:
    """Every likelihood, in fitting, in PyMC and in leaving rows out, is evaluated on this."""

    value: Array  # a number, or a class's position
    counts: Array  # the cases that each row stands for

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, rows: slice | Array) -> "Response":
        return Response(self.value[rows], self.counts[rows])

    @property
    def classes(self) -> Array:
        return self.value.astype(int)

    def astype(self, precision: type) -> "Response":
        return Response(self.value.astype(precision), self.counts.astype(precision))
