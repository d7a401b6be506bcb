"""What every sampler is asked for, and what it gives back."""

from dataclasses import dataclass
from typing import Any

from bayespp.errors import SpecError, suggestion
from bayespp.support import Array, Record, limits, whole_number

SAMPLERS = ("auto", "metropolis", "hamiltonian", "nuts")


@dataclass(frozen=True)
class Settings(Record):
    draws: int = 1000
    chains: int = 4
    sampler: str = "auto"

    def __post_init__(self) -> None:
        total = whole_number(self.draws, "draws", 1) * whole_number(self.chains, "chains", 1)
        limits.DRAWS.check(total, "The fit")
        if self.sampler not in SAMPLERS:
            raise SpecError(
                f"There is no sampler {self.sampler!r}. {suggestion(self.sampler, SAMPLERS)}"
            )

    def allows(self, sampler: str) -> bool:
        return self.sampler in ("auto", sampler)


@dataclass(frozen=True)
class Run:
    sampler: str
    draws: Any  # in the sampler's own form at first, and an `xr.Dataset` once it is checked
    diverging: Array | None = None  # (chains, draws)
    least_efficiency: float = 0.0  # the share of effective draws that this sampler needs
