"""What was observed of some rows' outcomes."""

from dataclasses import dataclass, replace

import numpy as np

from bayespp.support import Array


@dataclass(frozen=True)
class Response:
    """Every likelihood, in fitting, in PyMC and in leaving rows out, is evaluated on this."""

    value: Array  # a number, or a class's position
    counts: Array  # the cases that each row stands for
    censored: Array | None = None  # where the outcome is known only to be at least `value`

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, rows: slice | Array) -> "Response":
        censored = None if self.censored is None else self.censored[rows]
        return Response(self.value[rows], self.counts[rows], censored)

    @property
    def classes(self) -> Array:
        return self.value.astype(int)

    @property
    def seen(self) -> Array:
        """Where `value` is the outcome itself."""
        return np.ones(len(self), bool) if self.censored is None else ~self.censored

    @property
    def is_censored(self) -> bool:
        """Whether any row is."""
        return self.censored is not None and bool(self.censored.any())

    def astype(self, precision: type) -> "Response":
        return replace(
            self, value=self.value.astype(precision), counts=self.counts.astype(precision)
        )
