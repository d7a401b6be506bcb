"""`action_mcse` against the spread of the action over repeats of one problem, a repeat to a row."""

import numpy as np
import pandas as pd
import pytest

import bayespp as bp
from bayespp.decision.strategies import strategy_for
from bayespp.models.families import Normal, Poisson
from bayespp.predictive import Mixture
from bayespp.tables import Table

SHAPE = 100, 1000  # repeats, draws
JUMP = "where(outcome < action, 20, outcome - action)"
SQUARED = "(action - outcome) ** 2"


def mixture(components):
    def blocks(span):
        return [Mixture(components.take(np.arange(span.start, span.stop)))]

    rows, draws = components.eta.shape
    table = Table.of(pd.DataFrame(index=range(rows)))
    return bp.NumericPredictive(table=table, blocks=blocks, chains=1, draws=draws)


def normal_fit(rows, shape=SHAPE):
    """The posterior of a normal model of about this many rows."""
    z = np.random.default_rng(0).normal(size=(2, *shape))
    return mixture(Normal(5 + z[0] / rows**0.5, np.exp(z[1] / (2 * rows) ** 0.5)))


def sample(draw, shape=SHAPE):
    return bp.NumericPredictive.from_draws(draw(np.random.default_rng(0), shape[::-1]))


def normal_sample(shape=SHAPE):
    return sample(lambda rng, size: rng.normal(5, 1, size), shape)


def ratio(decisions):
    assert decisions.action.notna().all()
    return decisions.action_mcse.mean() / decisions.action.std()


@pytest.mark.parametrize(
    "predictive", [normal_sample(), normal_fit(50), normal_fit(1000)], ids=["draws", "50", "1000"]
)
@pytest.mark.parametrize(
    ("loss", "rule"),
    [
        (bp.Minkowski(1.5), bp.Bayes()),
        (bp.Minkowski(0.2), bp.Bayes()),
        (bp.Linex(1), bp.Bayes()),
        (bp.CustomLoss("max(9 * (outcome - action), action - outcome)"), bp.Bayes()),
        (bp.CustomLoss(JUMP), bp.Bayes()),
        (bp.CustomLoss("abs(action - outcome) > 0.5"), bp.Bayes()),
        (bp.CustomLoss(JUMP, actions=np.arange(2, 5, 0.02)), bp.Bayes()),
        (bp.CustomLoss(SQUARED, actions=[2, 4, 6]), bp.Bayes()),
        (bp.CustomLoss(SQUARED, bounds=(0, 5)), bp.Bayes()),
        (bp.Linear(3, 1), bp.CVaR(0.2)),
        (bp.CustomLoss(JUMP), bp.CVaR(0.3)),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_the_error_matches_the_spread(loss, rule, predictive):
    assert 1 / 1.6 < ratio(strategy_for(loss, rule, None).decide(predictive)) < 1.6


@pytest.mark.parametrize("loss", [bp.Absolute(), bp.Minkowski(0.5), bp.CustomLoss(JUMP)], ids=repr)
def test_the_error_counts_a_swap_between_whole_numbers(loss):
    counts = sample(lambda rng, size: rng.poisson(4.68, size))
    assert 1 / 1.6 < ratio(bp.decide(counts, loss)) < 1.6


def test_the_error_counts_a_swap_between_distant_dips():
    two_modes = sample(lambda rng, size: rng.normal(rng.choice([-3, 3], size), 0.3))
    assert 1 / 1.6 < ratio(bp.decide(two_modes, bp.Minkowski(0.3))) < 1.6


@pytest.mark.parametrize("rule", [bp.Bayes(), bp.CVaR(0.5)], ids=repr)
@pytest.mark.parametrize("loss", [SQUARED, "abs(action - outcome)"])
@pytest.mark.parametrize(("bounds", "side"), [((-9, -8), "upper"), ((20, 30), "lower")])
def test_an_action_on_a_bound_is_noted_and_certain(bounds, side, loss, rule):
    strategy = strategy_for(bp.CustomLoss(loss, bounds=bounds), rule, None)
    decisions = strategy.decide(normal_sample((3, 1000)))
    assert (decisions.action == bounds[side == "upper"]).all()
    assert (decisions.action_mcse < 1e-6).all()
    assert (decisions.notes == f"at the {side} bound").all()


@pytest.mark.parametrize("a", [1, -1.5, 3, -5, 30])
def test_an_exponential_loss_is_right_or_gives_no_action(a):
    written = f"exp({a} * (action - outcome)) - {a} * (action - outcome)"
    listed = bp.CustomLoss(written, actions=np.linspace(-3, 9, 121))
    for loss in (bp.Linex(a), bp.CustomLoss(written), listed):
        decisions = bp.decide(normal_sample((20, 4000)), loss)
        if abs(a) < 2:
            assert (abs(decisions.action - (5 - a / 2)) < 4 * decisions.action_mcse + 0.06).all()
        else:
            assert decisions.action.isna().all()
            assert decisions.notes.str.contains("extreme draws").all()


def test_a_high_power_of_a_skewed_sample_gives_no_action():
    skewed = sample(lambda rng, size: rng.lognormal(0, 1, size), (40, 4000))
    assert bp.decide(skewed, bp.Minkowski(9)).action.isna().all()
    assert 1 / 1.6 < ratio(bp.decide(skewed, bp.CustomLoss(SQUARED))) < 1.6


def test_linex_reaches_as_far_as_the_posterior_allows():
    assert bp.decide(normal_fit(20, (20, 4000)), bp.Linex(5)).action.isna().all()
    np.testing.assert_allclose(bp.decide(normal_fit(5000), bp.Linex(5)).action, 2.5, atol=0.02)


def test_a_quantile_beyond_the_sample_gives_no_action_unless_the_outcomes_end_there():
    assert bp.decide(normal_sample(), bp.Linear(1e5, 1)).action.isna().all()
    coins = sample(lambda rng, size: rng.binomial(1, 0.2, size))
    assert (bp.decide(coins, bp.Linear(1e5, 1)).action == 1).all()


@pytest.mark.parametrize("rule", [bp.Bayes(), bp.CVaR(0.3)], ids=repr)
@pytest.mark.parametrize(
    "loss", [bp.CustomLoss(JUMP), bp.CustomLoss(JUMP, actions=range(9)), bp.Linear(3, 1)], ids=repr
)
def test_a_row_gets_the_same_error_alone(loss, rule):
    eta, strategy = (
        np.random.default_rng(0).normal(1.54, 0.2, (6, 500)),
        strategy_for(loss, rule, None),
    )
    together = strategy.decide(mixture(Poisson(eta)))
    alone = [strategy.decide(mixture(Poisson(eta[row : row + 1]))) for row in range(7)]
    pd.testing.assert_frame_equal(pd.concat(alone, ignore_index=True), together)
