"""ArviZ's verdict on whether draws can be trusted, in numbers and in words."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import xarray as xr

from bayespp.errors import ConvergenceError
from bayespp.inference.draws import UNKNOWN_METHOD
from bayespp.inference.screen import most_suspect
from bayespp.support import Array, Record

MOST_DIVERGENT = 0.001  # of the draws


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
    def is_vouched_for(self) -> bool:
        """The checks pass, and an exact sampler made the draws. An approximation passes anyway."""
        return self.ok and self.sampler != UNKNOWN_METHOD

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
                self.divergences <= math.floor(self.draws * MOST_DIVERGENT)
            ),
        }
        return [problem for problem, passed in checks.items() if not passed]

    def require_ok(self, doing: str) -> None:
        if not self.ok:
            raise ConvergenceError(f"This fit cannot {doing}. {self}")

    def __repr__(self) -> str:
        if self.is_vouched_for:
            plural = "" if self.divergences == 1 else "s"
            return (
                f"The draws can be trusted: {self.draws:,} by {self.sampler}, with R-hat at most "
                f"{self.max_rhat:.3f}, at least {self.min_ess:,.0f} effective draws of every "
                f"parameter, and {self.divergences or 'no'} divergence{plural}."
            )
        if self.ok:
            return (
                f"These {self.draws:,} draws cannot be checked: nothing shows that a Markov chain "
                "made them, and an approximation such as ADVI passes ArviZ's checks however wrong "
                "it is. For a verdict, pass the whole result of pm.sample."
            )
        return (
            f"The sampler ({self.sampler}) has not converged: {'; '.join(self.problems)}. "
            "Try more draws, tighter priors or fewer terms; summary() shows each parameter."
        )


def diagnose(parameters: xr.DataArray, sampler: str, diverging: Array | None) -> Diagnostics:
    """`parameters` is (chain, draw, parameter). Constant ones are not checked."""
    from arviz_stats.base import array_stats  # deciding must not import ArviZ

    values, names = parameters.to_numpy(), parameters["parameter"].to_numpy()
    total = values.shape[0] * values.shape[1]
    divergences = 0 if diverging is None else int(diverging.sum())
    low, high = values.min(axis=(0, 1), initial=np.inf), values.max(axis=(0, 1), initial=-np.inf)
    if values.shape[1] < 8 or not np.isfinite([low, high]).all():
        return Diagnostics(sampler, total, np.inf, 0.0, 0.0, divergences, "every parameter")
    varying = np.flatnonzero(high - low > 1e-13 * np.maximum(-low, high))
    if not len(varying):
        stuck = divergences or not values.size
        return Diagnostics(
            sampler, total, 1.0, 0.0 if stuck else total, total, divergences, "every parameter"
        )
    checked = most_suspect(values, varying)
    chains = np.ascontiguousarray(np.moveaxis(values[..., checked], -1, 0))
    if chains.shape[1] == 1:  # R-hat needs two chains
        chains = chains[..., : total // 2 * 2].reshape(len(checked), 2, -1)
    with warnings.catch_warnings(action="ignore"):
        rhat, bulk = array_stats.rhat(chains), np.nan_to_num(array_stats.ess(chains))
        tail = np.nan_to_num(array_stats.ess(chains, method="tail", prob=(0.05, 0.95)))
    worst = str(names[checked[np.minimum(bulk, tail).argmin()]])
    return Diagnostics(
        sampler, total, float(rhat.max()), float(bulk.min()), float(tail.min()), divergences, worst
    )
