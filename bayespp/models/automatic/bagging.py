"""A member made of one regression for each fold, whose terms were found without that fold."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bayespp.models.automatic.cases import Cases
from bayespp.models.automatic.folds import FOLDS, Folds
from bayespp.models.automatic.learned import Member
from bayespp.models.automatic.members import DRAWS, Bagged, Weights
from bayespp.models.automatic.smooth import Pool, Smooth

# A fold's variance is too large by its missing rows, and the folds differ by as much again.
NARROWING = np.sqrt(1 - 2 / FOLDS)
TETHER_SHARE = 0.99  # of the rows, whose draws the tether leaves nearly alone


def learning_folds(folds: Folds) -> list[int | None]:
    """In a series they end with None, for all the rows."""
    return [*range(len(folds)), *[None] * (folds.ahead is not None)]


def inherited(pools: Iterable[Pool], last: Smooth | None, fold: int | None) -> list[Pool]:
    """The first fold learns the scales, from any earlier fit's. The other folds keep them."""
    kept = []
    for pool in pools:
        known = last.scales(pool.name) if last else []
        spread = 0 if known and fold else pool.spread
        kept.append(replace(pool, median=known or pool.median, spread=spread))
    return kept


def bagged(
    name: str, smooths: Iterable[Smooth], cases: Cases, like: Member, rng: np.random.Generator
) -> Member:
    """From a regression for each of `learning_folds`. Rows that none scores keep `like`'s mean."""
    folds, mean, variance, bag = cases.folds, like.mean.copy(), np.zeros_like(like.mean), []
    for fold, smooth in enumerate(smooths):
        if fold == len(folds):  # in a series, that of all the rows stands alone
            bag = [smooth.draws(rng)]
            break
        own, scored = smooth.draws(rng, DRAWS // FOLDS), np.flatnonzero(folds.of_rows == fold)
        if len(scored):
            blocks = own.predictor().blocks(cases.inputs(scored), slice(0, len(scored)))
            levels = np.vstack(list(blocks))
            mean[scored], variance[scored] = levels.mean(axis=2), levels.var(axis=2)
        centre = own.values.mean(axis=0)
        bag.append(replace(own, values=centre + NARROWING * (own.values - centre)))
    return Member(name, (Bagged(tuple(bag)),), mean, variance, like.objective, like.relevance)


def tethered(member: Member, additive: Member) -> Member:
    """Kept as near the additive member as it is on the training rows."""
    gaps = (member.mean - additive.mean)[:, 0]
    widths = (abs(gaps) + 2 * np.sqrt(member.variance[:, 0]))[member.objective.response.value > 0]
    reach = float(np.quantile(widths, TETHER_SHARE, method="lower")) if len(widths) else 0.0
    mean, variance = member.mean.copy(), member.variance.copy()
    mean[:, 0] += gaps.clip(-reach, reach) - gaps
    variance[:, 0] = variance[:, 0].clip(0, reach**2)
    [bag], [anchor] = member.parts, additive.parts
    assert isinstance(bag, Bagged)
    assert isinstance(anchor, Weights)
    parts = (Bagged(bag.regressions, anchor, reach),)
    return member._replace(parts=parts, mean=mean, variance=variance)
