"""Two forests beside an additive model, weighted by predictions that never saw their own row."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from bayespp.models.automatic.bases import OUT_OF_BAG
from bayespp.models.automatic.candidate import Candidate
from bayespp.models.automatic.features import Features
from bayespp.models.automatic.forest import Forest, Link, grow
from bayespp.models.families import ClassFamily
from bayespp.support import Array

TARGET_LEAF, RESIDUAL_LEAF = 3, 5  # the fewest rows in a leaf
PULL_TO_ADDITIVE = 0.25
LARGEST_WEIGHT = 3


@dataclass(frozen=True)
class Stack:
    forests: tuple[Forest, Forest]  # grown on the target, and on the additive model's residuals
    out_of_bag: dict[str, Array]
    weights: Array  # of the additive model, then of each forest

    @classmethod
    def grow(cls, additive: Candidate, features: Features, seed: int) -> Self:
        eta, counts = additive.left_out[0], additive.builder.rows.counts
        target, link, residual = _working_targets(additive, eta)
        splits, values = features.splits, features.registry.values
        grown = [
            grow("target", splits, values, target, counts, link, TARGET_LEAF, seed),
            grow("residual", splits, values, residual, counts, "identity", RESIDUAL_LEAF, seed + 1),
        ]
        parts = np.dstack([eta, *(summary[:, : eta.shape[1]] for _, summary in grown)])
        out_of_bag = {f"{OUT_OF_BAG}:{forest.name}": summary for forest, summary in grown}
        return cls((grown[0][0], grown[1][0]), out_of_bag, _weights(additive, parts))


def _working_targets(additive: Candidate, eta: Array) -> tuple[Array, Link, Array]:
    """What the first forest averages, how that maps to eta, and the residual on eta's scale."""
    family, y = additive.layout.by_row.family, additive.builder.rows.response.value[:, None]
    if issubclass(family, ClassFamily):
        # 4 is one over the most information that a row can have about a logit.
        residual = 4 * family.at(eta[..., None], *additive.parameters).score(y)[0].reshape(
            eta.shape
        )
        if eta.shape[1] > 1:
            return (y == np.arange(eta.shape[1])).astype(float), "log", residual
        return y / max(y.max(), 1), "logit", residual
    if not family.is_location_scale:
        return y, "log", y * np.exp(-eta) - 1
    outcome = family.gaussian_outcome(y)
    outcome = y if outcome is None else outcome
    return outcome, "identity", outcome - eta


def _weights(additive: Candidate, parts: Array) -> Array:
    """The likeliest weights of `parts` (rows, outputs, parts), none negative."""
    rows, family = additive.builder.rows, additive.layout.by_row.family
    unit, alone = additive.builder.defaults.unit, np.eye(parts.shape[2])[0]
    level, parts = parts[..., 0].mean(axis=0), parts - parts.mean(axis=0)

    def loss(point: Array) -> tuple[float, Array]:
        weights, shifts = np.split(point, [len(alone)])
        eta = level + unit * shifts + parts @ weights
        at = family.at(eta[..., None], *additive.parameters)
        score = at.gradient(rows.response)[0].reshape(eta.shape) * rows.counts[:, None]
        gap = weights - alone
        by_weight = 2 * PULL_TO_ADDITIVE * gap - np.einsum("rc,rcp->p", score, parts)
        value = PULL_TO_ADDITIVE * gap @ gap - rows.counts @ at.log_likelihood(rows.response)[:, 0]
        return value, np.append(by_weight, -unit * score.sum(axis=0))

    bounds = [(0, LARGEST_WEIGHT)] * len(alone) + [(None, None)] * len(level)
    with np.errstate(all="ignore"):
        return minimize(loss, np.append(alone, 0 * level), jac=True, bounds=bounds).x[: len(alone)]
