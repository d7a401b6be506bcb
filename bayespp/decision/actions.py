"""The Bayes action among finitely many, and how sure the posterior is of it."""

from typing import NamedTuple

import numpy as np

from bayespp.predictive import ClassBlock
from bayespp.predictive.averages import average
from bayespp.support.arrays import Array

TIE = 1e-9  # relative to the size of the terms that were summed
NO_ACTION = -1


def conditional_risks(probabilities: Array, costs: Array) -> Array:
    """R(a | x) = sum over c of cost[a, c] p(c | x). Costs are (rows, actions, classes)."""
    return np.einsum("rac,rc->ra", costs, probabilities)


def least(risks: Array, sizes: Array | None = None) -> Array:
    """Each row's first action whose risk ties with the lowest; NO_ACTION where one is NaN.

    `sizes` are the risks with no cancellation between gains and costs; they scale the tolerance.
    """
    sizes = abs(risks) if sizes is None else sizes
    tied = risks - TIE * np.where(np.isinf(sizes), 0, sizes) <= risks.min(axis=1, keepdims=True)
    return np.where(np.isnan(risks).any(axis=1), NO_ACTION, tied.argmax(axis=1))


def bayes_actions(probabilities: Array, costs: Array) -> Array:
    sizes = conditional_risks(probabilities, abs(costs))
    return least(conditional_risks(probabilities, costs), sizes)


class ActionComparison(NamedTuple):
    """One value per row; actions are positions."""

    action: Array
    expected_loss: Array
    runner_up: Array
    margin: Array
    margin_mcse: Array
    p_best: Array
    evpi: Array
    probabilities: Array


def compare_actions(
    block: ClassBlock, costs: Array, action: Array | None = None
) -> ActionComparison:
    """Compare an action with its rivals, on average and under each draw.

    The action is the Bayes action unless given. Rows with a NaN cost get NO_ACTION and NaN.
    """
    probabilities, shares = block.marginal
    risks = conditional_risks(probabilities, costs)
    if action is None:
        action = least(risks, conditional_risks(probabilities, abs(costs)))
    rows = np.arange(len(block))
    others = np.arange(costs.shape[1] - 1)
    rivals = others + (others >= action[:, None] % costs.shape[1])
    extra_costs = costs[rows[:, None], rivals] - costs[rows, action][:, None]
    margins = conditional_risks(probabilities, extra_costs)
    nearest = least(margins)
    margin_shares = np.einsum("rc,rcb->rb", extra_costs[rows, nearest], shares)

    p_best, evpi = _p_best_and_evpi(block, extra_costs)
    undecided = np.where(np.isnan(margins).any(axis=1) | (action == NO_ACTION), np.nan, 0)
    return ActionComparison(
        action=np.where(undecided == 0, action, NO_ACTION),
        expected_loss=risks[rows, action] + undecided,
        runner_up=np.where(undecided == 0, rivals[rows, nearest], NO_ACTION),
        margin=margins[rows, nearest] + undecided,
        margin_mcse=np.linalg.norm(margin_shares, axis=1) + undecided,
        p_best=p_best + undecided,
        evpi=evpi + undecided,
        probabilities=probabilities,
    )


def _p_best_and_evpi(block: ClassBlock, extra_costs: Array) -> tuple[Array, Array]:
    """How often no rival wins under a draw, and the mean amount by which the best rival does."""
    # Costs are brought near one, so that their units cannot overflow single precision.
    unit = np.maximum(abs(extra_costs).max(axis=(1, 2)), 1e-300)
    scaled = (extra_costs + TIE * abs(extra_costs)) / unit[:, None, None]
    rows, regrets = block.regrets(scaled.astype(block.precision))
    shortfall = regrets[:, 0] if regrets.shape[1] == 1 else regrets.min(axis=1)
    shortfall.clip(-np.inf, 0, out=shortfall)  # NumPy vectorises clip, but not minimum
    p_best, evpi = np.ones(len(block)), np.zeros(len(block))
    weights = None if block.weights is None else block.weights[rows]
    evpi[rows] = abs(average(shortfall, weights)) * unit[rows]
    p_best[rows] = average(np.equal(shortfall, 0, out=shortfall), weights)
    return p_best, evpi
