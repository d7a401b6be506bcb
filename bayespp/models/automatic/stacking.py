"""Weighing the members by their predictions of rows that they have not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import Bounds, minimize

from bayespp.models.automatic.boosting import Style, boost
from bayespp.models.automatic.cases import Cases
from bayespp.models.automatic.features import Features
from bayespp.models.automatic.learned import Member
from bayespp.models.automatic.learning import FEWEST_CASES
from bayespp.models.automatic.members import LEVEL
from bayespp.models.automatic.objective import Objective
from bayespp.models.automatic.trees import Bins, Trees
from bayespp.models.design import Ranks
from bayespp.models.regression.coefficients import ETA
from bayespp.models.regression.monotone import PLAIN_MEANS
from bayespp.support import Array

PULL = 10.0  # the prior's precision for each weight, about equal ones
SUM_PULL = 200.0  # and for their sum, about one, so that a flat member takes no share for nothing
MOST_STARTS = 8
LEAST_SHARE = 0.03
MOST_DOUBT = 0.6  # the share of the unseen rows' squared error that can be doubt, and not noise
MOST_CLASS_DOUBT = 0.15  # and where the family has no noise to give way
NOISE = Style(depth=3, fewest=20, share=0.5, cuts=3, rate=0.15, sampled=0.7, ridge=20, rounds=60)
CLEAR_GAIN = 4.0  # in log likelihood
LEVEL_SLICES = 20


@dataclass(frozen=True)
class Blend:
    """What the stack says of each row, without its fold."""

    members: list[Member]
    shares: Array
    centres: Array  # (members, channels): their mean levels
    objective: Objective  # with the parameters that suit the blend
    levels: Array  # (rows, channels), about zero
    doubt: Array  # the deviation of the draws
    slope: float  # that suits the levels while the noise is even
    spread: float = 1.0  # to which that was cut
    noise: Trees | None = None  # its channel is the last

    @classmethod
    def of(cls, members: Sequence[Member], rows: Array, counts: Array) -> Self:
        """It is fitted on some of the scored rows, which have these counts."""
        means = np.stack([each.mean for each in members])
        centres = np.average(means[:, rows], axis=1, weights=counts)
        means -= centres[:, None]
        weights, objective = _weighed(members[0].objective, means, centres[0], rows, counts)
        weights += 1e-9  # lest all be zero
        kept = np.flatnonzero(weights >= LEAST_SHARE * weights.sum()).tolist()
        shares, chosen = weights[kept] / weights[kept].sum(), [members[at] for at in kept]
        levels = np.tensordot(shares, means[kept], 1)
        variances = np.stack([each.variance for each in chosen]) + (means[kept] - levels) ** 2
        doubt = np.sqrt(np.tensordot(shares, variances, 1))
        blend = cls(chosen, shares, centres[kept], objective, levels, doubt, float(weights.sum()))
        most = MOST_DOUBT if objective.family.noise else MOST_CLASS_DOUBT
        spread = np.sqrt(most / max(blend.blur(rows, counts), most))
        return replace(blend, doubt=spread * blend.doubt, spread=float(spread))

    def uncentred(self) -> Self:
        """With eta's levels whole, for a model that has no intercept."""
        centres, span = self.centres.copy(), self.objective.spans[ETA]
        centres[:, span] = 0
        levels = self.levels + self.shares @ (self.centres - centres)
        return replace(self, centres=centres, levels=levels)

    def information(self, rows: Array) -> Array:
        """Of one case of each row, on each channel."""
        objective = self.objective.take(rows)
        return objective.newton(objective.levels)[1][..., 0]

    def blur(self, rows: Array, counts: Array) -> float:
        """The variance of the draws over that of the noise, for a typical row."""
        ratios = (self.doubt[rows] ** 2 * self.information(rows)).sum(axis=1)
        return float(np.average(ratios.clip(0, 3), weights=counts))

    def with_noise(self, cases: Cases, features: Features, rng: np.random.Generator) -> Self:
        """With trees that move the family's noise, if it clearly varies from row to row."""
        builder = cases.builder
        name, counts = builder.likelihood.noise, cases.response.counts * (cases.folds.of_rows >= 0)
        if not name or name in builder.priors or counts.sum() < FEWEST_CASES:
            return self
        if builder.monotone and builder.family not in PLAIN_MEANS:
            return self
        at, level = builder.parameters.index(name), self.levels[:, 0]
        ranks = (np.arange(LEVEL_SLICES) + 0.5) / LEVEL_SLICES
        knots, first = np.unique(np.quantile(level, ranks), return_index=True)
        bins = Bins((*features.bins.columns, Ranks(LEVEL, tuple(knots), tuple(ranks[first]))))
        own = replace(self.objective, free=(at,), response=replace(cases.response, counts=counts))
        start = np.broadcast_to(own.levels, (len(cases), 1, len(cases.folds) + 1))
        signs, values = np.zeros((len(bins.columns), 1), int), {**cases.values, LEVEL: level}
        grown = boost(own, bins, values, signs, cases.folds, start, NOISE, rng)
        if grown.improvement < CLEAR_GAIN:
            return self
        objective = self.objective.with_linked({at: grown.mean[..., None]})
        return replace(
            self,
            objective=replace(objective, free=(*objective.free, at)),
            levels=np.hstack([self.levels, grown.mean - own.levels[..., 0]]),
            doubt=np.hstack([self.doubt, np.sqrt(grown.variance)]),
            noise=grown.trees,
        )


def _weighed(
    objective: Objective, means: Array, centre: Array, rows: Array, counts: Array
) -> tuple[Array, Objective]:
    """The members' weights, and the objective at their blend. Each constant is fitted afresh."""
    count, moved = len(means), len(centre)
    others = (at for at, each in enumerate(objective.parameters) if not each.is_fixed)
    whole = replace(objective, free=tuple(dict.fromkeys([*objective.free, *others])))
    few, some = whole.take(rows), means[:, rows]
    constants, priors = len(whole.units), np.r_[[PULL] * count, whole.units**-2.0]
    start = np.r_[np.full(count, 1 / count), centre, whole.levels[0, moved:, 0]]

    def levels(values: Array, means: Array) -> Array:
        result = np.tile(values[count:], (means.shape[1], 1))
        result[:, :moved] += np.tensordot(values[:count], means, 1)
        return result[..., None]

    def loss(x: Array) -> tuple[float, Array]:
        moves = x * steps
        at = levels(start + moves, some)
        by_level = counts[:, None] * few.gradient(at)[..., 0]
        gradient = np.r_[np.tensordot(some, by_level[:, :moved], 2), by_level.sum(axis=0)]
        excess = moves[:count].sum()
        gradient[:count] -= SUM_PULL * excess
        penalty = (priors @ moves**2 + SUM_PULL * excess**2) / 2
        value = penalty - counts @ few.log_likelihood(at)[:, 0]
        return (value, (priors * moves - gradient) * steps) if np.isfinite(value) else (1e30, 0 * x)

    with np.errstate(all="ignore"):
        # In these steps the loss is about equally curved in every direction.
        curvatures = counts[:, None] * np.nan_to_num(few.newton(levels(start, some))[1][..., 0])
        by_weight = np.tensordot(some**2, curvatures[:, :moved], 2)
        steps = (priors + np.r_[by_weight, curvatures.sum(axis=0)]) ** -0.5
        lowest = np.r_[-start[:count] / steps[:count], [-np.inf] * constants]
        x, least = 0 * start, np.inf
        for _ in range(MOST_STARTS):  # a wild trial step can make the search think it has ended
            found = minimize(loss, x, jac=True, method="L-BFGS-B", bounds=Bounds(lowest))
            x, gain, least = found.x, least - found.fun, found.fun
            if gain < 0.01:
                break
    values = start + x * steps
    fitted = levels(values, means)
    linked = {
        at: fitted[:, span] if at in objective.free else fitted[:1, span]
        for at, span in whole.spans.items()
    }
    return values[:count].clip(0), objective.with_linked(linked)
