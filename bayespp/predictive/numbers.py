"""The predictive distribution of a number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayespp.errors import DataError
from bayespp.predictive.base import GivenDraws, Predictive, in_order_of
from bayespp.predictive.distribution import Tails
from bayespp.predictive.ladder import Compute, climb
from bayespp.predictive.mixture import Mixture
from bayespp.predictive.sample import PointMasses, Sample
from bayespp.support import Array, number

type Seed = int | np.random.Generator | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NumericPredictive(Predictive[Mixture]):
    """p(t | row, data) = mean over draws of p(t | row, draw). Results are indexed like the rows."""

    tails: Tails = field(default_factory=Tails)

    def mean(self) -> pd.Series:
        return self._series("mean", lambda mixture, _: self._if_finite(1, mixture.mean, np.nan))

    def std(self) -> pd.Series:
        return self._series(
            "std", lambda mixture, _: self._if_finite(2, mixture.variance**0.5, np.inf)
        )

    def quantile(self, q: float | Sequence[float]) -> pd.Series | pd.DataFrame:
        """One level gives a Series; several give a column each."""
        levels = [number(level, "A quantile's level", 0, 1) for level in np.atleast_1d(q)]
        found = self.condensed(lambda mixture, _: {"quantiles": mixture.quantiles(levels).T})
        table = pd.DataFrame(found["quantiles"], self.index, levels)
        return table if np.ndim(q) else table[levels[0]]

    def cdf(self, t: Any) -> pd.Series:
        """P(outcome <= t), for one t or one per row."""
        at = self._per_row(t)
        return self._series("cdf", lambda mixture, rows: mixture.cdf(at[rows]))

    def logpdf(self, t: Any) -> pd.Series:
        """The log density at t (for counts, the log probability), for one t or one per row."""
        at = self._per_row(t)
        return self._series("logpdf", lambda mixture, rows: mixture.logpdf(at[rows]))

    def sample(self, seed: Seed = None) -> xr.DataArray:
        """One simulated outcome per draw and row (chain, draw, row), all in memory."""
        entropy = int(np.random.default_rng(seed).integers(2**63))

        def simulate(mixture: Mixture, rows: slice) -> list[Array]:
            rng = np.random.default_rng([entropy, rows.start])
            outcomes = mixture.outcomes(np.maximum(rng.random(mixture.means.shape), 1e-16)).copy()
            if mixture.weights is not None:
                for row, weights in zip(outcomes, mixture.weights, strict=True):
                    row[:] = rng.choice(row, len(row), p=weights)
            return [outcomes]

        return self._as_xarray(*self.collect(simulate))

    def to_xarray(self) -> xr.Dataset:
        """Each draw's `mean`, `std` and parameters (chain, draw, row), all in memory.

        Where draws have unequal weights, these are the variable `weight`.
        """

        def per_draw(mixture: Mixture, _: slice) -> dict[str, Array]:
            parts = mixture.components
            values = {"mean": mixture.means, "std": np.sqrt(parts.variance())}
            values |= {f.name: getattr(parts, f.name) for f in fields(parts)}
            values |= {} if mixture.weights is None else {"weight": mixture.weights}
            return {name: np.broadcast_to(a, mixture.means.shape) for name, a in values.items()}

        return xr.Dataset({name: self._as_xarray(a) for name, a in self.tabulate(per_draw).items()})

    @classmethod
    def from_draws(cls, outcomes: Any, rows: Any = None, log_weights: Any = None) -> Self:
        """Wrap anyone's posterior predictive draws of the outcome (not of its mean).

        `outcomes` is (draws, rows), or a DataArray with `chain` and `draw`. `rows` is an index,
        or a table whose columns per-row costs may use.
        """
        given = GivenDraws.of(outcomes, rows, log_weights)
        if given.values.ndim != 2:
            raise DataError(
                "Outcomes must be (draws, rows), or a DataArray with chain, draw and one more "
                f"dimension; these have {given.values.ndim} axes."
            )
        return cls(
            blocks=lambda span: (
                Sample(PointMasses(y), weights) for y, weights in given.pieces(span)
            ),
            given=given,
            **given.arguments,
        )

    def condensed[K](self, *computes: Compute[K]) -> dict[K, Array]:
        """`tabulate`, on a few nodes in place of the draws wherever they give the same numbers."""
        return self._by_task(lambda span: climb(self._located, span, computes))

    def summary(self, *beside: Compute[str], jointly: bool = False) -> dict[str, Array]:
        """The decision table's columns about the outcome, after those of `beside`.

        If `jointly`, a row's numbers all come from the same nodes, so that equal ones stay equal.
        """

        def own(mixture: Mixture, _: Array) -> dict[str, Array]:
            low, high = mixture.quantiles([0.05, 0.95])
            return {"mean": self._if_finite(1, mixture.mean, 0), "q05": low, "q95": high}

        def together(mixture: Mixture, rows: Array) -> dict[str, Array]:
            return {k: v for each in (*beside, own) for k, v in each(mixture, rows).items()}

        found = self.condensed(together) if jointly else self.condensed(*beside, own)
        return found | {"mean": self._if_finite(1, found["mean"], np.nan)}

    def _series(self, name: str, compute: Callable[[Mixture, slice], Array]) -> pd.Series:
        [values] = self.collect(lambda mixture, rows: [compute(mixture, rows)])
        return pd.Series(values, self.index, name=name)

    def _if_finite(self, order: int, moment: Array, otherwise: float) -> Array:
        return moment if order < self.tails.power else np.full_like(moment, otherwise)

    def _per_row(self, t: Any) -> Array:
        values = in_order_of(self.index, t).astype(float)
        if values.shape not in ((), (1,), (len(self),)):
            raise DataError(f"Give one value, or one for each of the {len(self)} rows.")
        return np.broadcast_to(values, len(self))
