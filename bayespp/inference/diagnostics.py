"""Whether the draws can be trusted, in numbers and in words."""

import math
from dataclasses import dataclass

from bayespp.errors import ConvergenceError
from bayespp.support import Record


@dataclass(frozen=True, repr=False)
class Diagnostics(Record):
    """The worst of ArviZ's rank-normalised R-hat and effective sample sizes over the parameters."""

    sampler: str
    draws: int  # over all chains
    max_rhat: float
    min_ess: float  # in the bulk
    min_tail_ess: float
    divergences: int
    worst: str  # the parameter with the smallest effective sample size
    least_efficiency: float = 0.0  # the share of effective draws that the sampler itself needs

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def problems(self) -> list[str]:
        # R-hat is noisy in a short run even of independent draws, so its limit allows for that.
        highest_rhat = 1 + min(max(0.01, 25 / self.draws), 0.05)
        fewest = min(max(self.draws / 10, 100), 400)
        least = min(self.min_ess, self.min_tail_ess)
        checks = {
            f"the chains disagree (R-hat {self.max_rhat:.3f}, above {highest_rhat:.3f})": (
                self.max_rhat <= highest_rhat
            ),
            f"{self.worst} rests on {least:.0f} effective draws, and needs {fewest:.0f}": (
                least >= fewest
            ),
            f"under {self.least_efficiency:.0%} of the draws are effective, so tails may be cut": (
                self.min_ess >= self.least_efficiency * self.draws
            ),
            f"{self.divergences} of {self.draws:,} steps diverged": (
                self.divergences <= math.floor(self.draws / 1000)
            ),
        }
        return [problem for problem, passed in checks.items() if not passed]

    def require_ok(self, doing: str) -> None:
        if not self.ok:
            raise ConvergenceError(f"This fit cannot {doing}. {self}")

    def __repr__(self) -> str:
        if self.ok:
            plural = "" if self.divergences == 1 else "s"
            return (
                f"The draws can be trusted: {self.draws:,} by {self.sampler}, with R-hat at most "
                f"{self.max_rhat:.3f}, at least {self.min_ess:,.0f} effective draws of every "
                f"parameter, and {self.divergences or 'no'} divergence{plural}."
            )
        return (
            f"The sampler ({self.sampler}) has not converged: {'; '.join(self.problems)}. "
            "Try more draws, tighter priors or fewer terms; summary() shows each parameter."
        )
