"""Losses with jumps, narrow bands and large constants, against SciPy and brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayespp as bp
from bayespp.decision.strategies import strategy_for
from bayespp.models.families import NegativeBinomial, Normal, Weibull
from bayespp.predictive import Mixture
from bayespp.tables import Table

MEANS, SIGMA, BLUR = np.array([23.5, 20.01, 22.0]), 2.7, 0.3
EXACT = stats.norm(MEANS, np.hypot(SIGMA, BLUR))
STOCK = np.array([19.3, 19.9, 21.1])
BOTH_PATHS = pytest.mark.parametrize("draws", [2000, 900], ids=["nodes", "draws"])


def cloud(centres, spread, draws):
    scores = stats.norm.ppf((np.random.default_rng(0).permutation(draws) + 0.5) / draws)
    return centres[:, None] + spread * scores


def normal(draws=2000, shift=0):
    return Mixture(Normal(cloud(MEANS + shift, BLUR, draws), np.full((1, 1), SIGMA)))


def decided(mixture, loss, rule=None, **settings):
    predictive = bp.NumericPredictive(
        table=Table.of(pd.DataFrame({"stock": STOCK})),
        blocks=lambda span: [mixture.take(np.arange(span.start, span.stop))],
        chains=1,
        draws=mixture.draw_count,
    )
    strategy = strategy_for(bp.CustomLoss(loss, **settings), rule or bp.Bayes(), None)
    return strategy.decide(predictive)


def unsold(a):
    """E max(a - Y, 0)."""
    return (a - MEANS) * EXACT.cdf(a) + EXACT.var() * EXACT.pdf(a)


def distance(a):
    return 2 * unsold(a) + MEANS - a


JUMPS = {
    "abs(action - outcome) + 2 * (action > 20)": lambda a: distance(a) + 2 * (a > 20),
    "abs(action - outcome) + 2 * (action != 20)": lambda a: distance(a) + 2 * (a != 20),
    "abs(action - outcome) + 4 * (action > stock)": lambda a: distance(a) + 4 * (a > STOCK),
    "abs(action - outcome) - ((action - 21) ** 2 < 1e-4)": lambda a: (
        distance(a) - ((a - 21) ** 2 < 1e-4)
    ),
    "abs(action - outcome) - 3 * (min(action, outcome) >= 21)": lambda a: (
        distance(a) - 3 * (a >= 21) * EXACT.sf(21)
    ),
    "action * where(action >= 25, 0.9, 1) - 2 * min(action, outcome)": lambda a: (
        a * np.where(a >= 25, 0.9, 1) - 2 * (a - unsold(a))
    ),
}


def assert_best(found, risk, allowed):
    least = risk(np.arange(10_000, 30_000)[:, None] / 1000).min(axis=0)
    np.testing.assert_array_less(risk(found.action.to_numpy()), least + allowed)


@BOTH_PATHS
@pytest.mark.parametrize("loss", JUMPS)
def test_a_jump_in_the_action_is_tried(loss, draws):
    assert_best(decided(normal(draws), loss), JUMPS[loss], 2e-3)


@pytest.mark.parametrize(
    "settings", [{"bounds": (0, 40)}, {"bounds": (20, 40)}, {"rule": bp.CVaR(0.9)}], ids=str
)
def test_a_jump_is_tried_within_bounds_and_under_cvar(settings):
    found = decided(normal(), "abs(action - outcome) + 3 * (action != 20)", **settings)
    assert list(found.action) == [20] * 3


@BOTH_PATHS
def test_a_function_may_hide_a_jump_in_the_action(draws):
    found = decided(normal(draws), lambda a, y: abs(a - y) + 2 * (a > 20))
    assert_best(found, lambda a: distance(a) + 2 * (a > 20), 2e-3)
    found = decided(normal(draws), lambda a, y: 2 * np.ceil(a / 2) - 3 * np.minimum(a, y))
    assert_best(found, lambda a: 2 * np.ceil(a / 2) - 3 * (a - unsold(a)), 2e-3)


@pytest.mark.parametrize(
    ("loss", "function"),
    [
        ("abs(action - outcome) > 5", lambda a, y: abs(a - y) > 5),
        ("abs(action - outcome) > 2.5", lambda a, y: abs(a - y) > 2.5),
        (None, lambda a, y: 6 * np.ceil(a / 6) - 3 * np.minimum(a, y)),
    ],
)
def test_no_count_is_better(loss, function):
    eta, y = cloud(np.log([12, 17, 26]), 0.1, 1000), np.arange(300)
    masses = stats.nbinom.pmf(y[:, None, None], 1.3, 1.3 / (1.3 + np.exp(eta))).mean(axis=2)
    found = decided(Mixture(NegativeBinomial(eta, np.full((1, 1), 1.3))), loss or function)
    least = (function(np.arange(0, 60, 0.5)[:, None], y) @ masses).min(axis=0)
    risks = np.vecdot(function(found.action.to_numpy()[:, None], y), masses.T)
    np.testing.assert_array_less(risks, least + 1e-5 + 1e-3 * found.action_mcse)


@pytest.mark.filterwarnings("ignore:The action")
@pytest.mark.parametrize(
    "band", ["(outcome - 22.4) ** 2 < 0.01", "(outcome - 22.3) * (22.5 - outcome) > 0"]
)
def test_a_narrow_band_has_its_probability(band):
    found, exact = decided(normal(), {"a": 0.5, "b": band}), EXACT.cdf(22.5) - EXACT.cdf(22.3)
    np.testing.assert_allclose(found.expected_loss, exact, rtol=0.02)
    found = decided(normal(), f"action * ({band})", actions=[1, 2])
    np.testing.assert_allclose(found.expected_loss, exact, rtol=0.25)  # a sample of outcomes


def test_a_function_may_hide_a_narrow_band():
    found = decided(normal(), lambda a, y: a * (0.01 + (abs(y - 22.4) < 0.02)), actions=[1, 2])
    exact = EXACT.cdf(22.42) - EXACT.cdf(22.38)
    np.testing.assert_allclose(found.expected_loss - 0.01, exact, rtol=0.6)  # a sample of outcomes


def test_a_large_constant_changes_nothing_else():
    found, best = (
        decided(normal(shift=1e9), "3 * action - 5 * min(action, outcome)"),
        EXACT.ppf(0.4),
    )
    np.testing.assert_allclose(found.expected_loss + 2e9, 5 * unsold(best) - 2 * best, atol=0.01)
    loss = "4 * max(outcome - action, 0) + max(action - outcome, 0)"
    for settings in ({}, {"actions": np.arange(20, 28, 0.01)}):
        plain, raised = (decided(normal(), loss + more, **settings) for more in ("", " + 1e6"))
        np.testing.assert_allclose(raised.action, plain.action, atol=1e-3)
        np.testing.assert_allclose(raised.action_mcse, plain.action_mcse, rtol=0.05)


def test_a_risk_that_is_infinite_but_at_one_action_gives_none():
    mixture = Mixture(Weibull(cloud(np.log(MEANS), 0.05, 4000), np.full((1, 1), 1.6)))
    assert decided(mixture, "(action / outcome - 1) ** 2").action.isna().all()
