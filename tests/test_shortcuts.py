"""Every shortcut through a few nodes, against closed forms under the whole mixture."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from simulated import NUMERIC_FAMILIES, arguments, fitted, table

import bayespp as bp
from bayespp.decision.strategies import strategy_for
from bayespp.models.families import Gamma, NegativeBinomial, Normal
from bayespp.predictive import Condensed, Mixture, normalised
from bayespp.predictive.gauss import gauss_rules
from bayespp.tables import Table

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of the whole mixtures

PINBALL = "max(9 * (outcome - action), action - outcome)"
JUMP = "where(outcome <= action, 4, 0) + max(outcome - action, 0)"
NAMED = {"act": "1 + outcome / 4", "wait": "2 * max(outcome - 0.6, 0) + 3 * (outcome > 0.8)"}
FITS = ["usual", *(pytest.param(n, marks=pytest.mark.slow) for n in ("small", "groups", "noise"))]
QUICK = "normal", "student", "negbin", "hurdle_gamma"
FAMILIES = [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in NUMERIC_FAMILIES]


@cache
def case(family, kind):
    """A predictive and its whole mixture. Some rows are far out, incomplete or of a new group."""
    formula, count = {
        "small": ("y ~ x", 15),
        "groups": ("y ~ x + z + (1 | clinic)", 200),
        "noise": ("y ~ x + z" + (family not in NO_NOISE) * " + noise(z)", 200),
    }.get(kind, (None, 0))
    data = table(family, count)
    fit = bp.fit(formula, data, seed=0, **arguments(family)) if formula else fitted(family)
    rows = table(family, 24 if formula else 8, seed=3)
    rows.loc[[0, 1], "x"], rows.loc[2, "x"], rows.loc[[3, 4], "z"] = [95, 0], np.nan, [np.nan, 5]
    rows.loc[[4, 5], "clinic"] = "new"
    with pytest.warns(match="unknown"):
        predictive = replace(fit.predict(rows), require_ok=lambda _: None)
    [whole] = predictive.blocks(slice(0, len(rows)))
    return predictive, whole


NO_NOISE = "poisson", "binomial", "zero_inflated_poisson"


def predictive_of(mixture):
    def blocks(span):
        return [mixture.take(np.arange(span.start, span.stop))]

    rows = Table.of(pd.DataFrame(index=range(len(mixture))))
    return bp.NumericPredictive(table=rows, blocks=blocks, chains=1, draws=mixture.draw_count)


def decided(predictive, loss, rule=None):
    return strategy_for(loss, rule or bp.Bayes(), None).decide(predictive)


def shortfall(parts, y):
    """Each draw's E max(Y - y, 0)."""
    return parts.lower_partial_moment(y) + parts.mean() - y


def pinball(parts, action):
    return 9 * shortfall(parts, action) + parts.lower_partial_moment(action)


def assert_close(found, exact, error):
    allowed = error / 3 + 1e-6 * abs(exact)
    np.testing.assert_array_less(abs(np.asarray(found) - exact), allowed + 1e-12)


def assert_honest(found, exact):
    np.testing.assert_array_less(abs(np.log((found + 1e-9) / (exact + 1e-9))), np.log(1.7))


def nodes_used(predictive, compute):
    """For each row, the size of the mixture that its result came from."""
    found = predictive.condensed(
        lambda block, _: {"result": compute(block), "size": np.full(len(block), block.draw_count)}
    )
    return found["size"]


@pytest.mark.parametrize("kind", FITS)
@pytest.mark.parametrize("family", FAMILIES)
def test_means_and_quantiles(family, kind):
    predictive, whole = case(family, kind)
    found, squared = decided(predictive, bp.Linear(9, 1)), decided(predictive, bp.Squared())
    for name, level in {"q05": 0.05, "q95": 0.95, "action": 0.9}.items():
        exact, error = whole.quantile_and_error(level)
        assert_close(found[name], exact, error)
    assert_honest(*(each + 0.3 * whole.support.discrete for each in (found.action_mcse, error)))
    assert_close(found.expected_loss, *whole.estimate(lambda parts: pinball(parts, exact[:, None])))
    assert_close(predictive.quantile(0.999), *whole.quantile_and_error(0.999))
    mean, error = whole.estimate(lambda parts: parts.mean())
    assert_close(found["mean"], mean, error)
    np.testing.assert_allclose(squared.action, squared["mean"], rtol=1e-12)
    assert_honest(squared.action_mcse, error)
    variance = whole.estimate(lambda parts: parts.variance() + (parts.mean() - mean[:, None]) ** 2)
    assert_close(squared.expected_loss, *variance)
    if kind != "small":
        assert np.mean(nodes_used(predictive, lambda block: block.quantile(0.9)) < 500) > 0.6


def searched(predictive, loss, rule=None):
    """The rows that a search settles on nodes, and their solutions."""
    solve = strategy_for(loss, rule or bp.Bayes(), None).solver(predictive)

    def on_nodes(block, rows):
        if not isinstance(block, Condensed):
            return dict.fromkeys(["action", "expected_loss", "action_mcse"], rows * np.nan)
        return solve(block, rows)._asdict()

    return pd.DataFrame(predictive.condensed(on_nodes)).dropna()


@pytest.mark.parametrize("kind", FITS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_search_finds_the_exact_action(family, kind):
    predictive, whole = case(family, kind)
    found = searched(predictive, bp.CustomLoss(PINBALL))
    assert len(found) >= (0 if kind == "small" else len(whole) / 3)
    own = whole.take(found.index.to_numpy())
    exact, error = own.quantile_and_error(0.9)
    assert_close(found.action, exact, error + 1e-4 * own.has_atoms)
    assert_close(found.expected_loss, *own.estimate(lambda parts: pinball(parts, exact[:, None])))
    assert_honest(
        *(each + 0.4 * own.has_atoms * (exact % 1 == 0) for each in (found.action_mcse, error))
    )

    listed = np.linspace(0, 1, 20) if family == "beta" else np.arange(-2, 12, 0.7)
    found = searched(predictive, bp.CustomLoss(PINBALL, actions=listed))
    own = whole.take(found.index.to_numpy())
    if len(own):
        at = listed.clip(own.support.low + 1e-9, own.support.high - 1e-9)
        risks = [
            own.estimate(lambda p, a=a: pinball(p, np.full((1, 1), a))) for a in at[at == listed]
        ]
        risks, errors = np.transpose(risks, (1, 2, 0))
        inside = np.isin(found.action, at[at == listed])
        assert_close(
            found.expected_loss[inside],
            risks.min(axis=1)[inside],
            errors[np.arange(len(own)), risks.argmin(axis=1)][inside],
        )


@pytest.mark.parametrize("kind", FITS)
@pytest.mark.parametrize("family", ["normal", pytest.param("student", marks=pytest.mark.slow)])
@pytest.mark.parametrize("rule", [bp.Bayes(), bp.CVaR(0.2)], ids=repr)
def test_jumps_and_tail_means(family, kind, rule):
    predictive, whole = case(family, kind)
    found = searched(
        predictive, bp.CustomLoss(JUMP) if rule == bp.Bayes() else bp.Linear(9, 1), rule
    )
    assert len(found) > len(whole) / 2
    for row, (action, _, error) in found[::3].iterrows():
        parts = whole.take(np.array([row])).components

        def jump(a, parts=parts):
            return np.mean(4 * parts.cdf(a) + shortfall(parts, a))

        def tail_mean(a, parts=parts):
            def bound(v):
                excess = 9 * shortfall(parts, a + v / 9) + parts.lower_partial_moment(a - v)
                return v + excess.mean() / 0.2

            return minimize_scalar(bound, (1, 5)).fun

        risk = jump if rule == bp.Bayes() else tail_mean
        left, middle, right = (risk(action + step) for step in (-0.01, 0, 0.01))
        assert abs(0.005 * (left - right) / (left - 2 * middle + right)) < error / 3


@pytest.mark.parametrize("kind", FITS)
@pytest.mark.parametrize("family", FAMILIES)
def test_named_actions(family, kind, monkeypatch):
    monkeypatch.setattr(Mixture, "expectations", lambda *_: np.nan)  # where the grid is refused
    predictive, whole = case(family, kind)
    found, parts = decided(predictive, bp.CustomLoss(NAMED)), whole.components
    at = np.ones((1, 1))
    wait = 2 * shortfall(parts, 0.6 * at) + 3 * (1 - parts.cdf(0.8 * at))
    lead = (wait - 1 - parts.mean() / 4) * np.where(found.action == "act", 1, -1)[:, None]
    known = found.action.notna().to_numpy()
    assert known.mean() >= (0.5 if kind == "usual" and family in QUICK else 0)
    for name, values in {"margin": lead, "p_best": lead >= 0, "evpi": (-lead).clip(0)}.items():
        exact, error = whole.average_and_error(values.astype(float))
        assert_close(found[name][known], exact[known], (error + (name == "p_best") / 1000)[known])


@pytest.mark.parametrize("family", ["normal", "negbin"])
def test_uneven_weights(family):
    _, whole = case(family, "usual")
    weighted = whole.weighted(
        normalised(-whole.components.logpdf(np.full((len(whole), 1), 3.0)) / 3)
    )
    found = decided(predictive_of(weighted), bp.Linear(9, 1))
    assert_close(found.action, *weighted.quantile_and_error(0.9))
    assert_close(found["mean"], *weighted.estimate(lambda parts: parts.mean()))


def test_large_counts_are_the_same_counts():
    z = np.random.default_rng(0).normal(size=(2, 40, 1000))
    whole = Mixture(NegativeBinomial(np.linspace(3, 8, 40)[:, None] + z[0] / 30, 3 + z[1, :1] / 9))
    found = predictive_of(whole).quantile(0.9).to_numpy()
    assert (whole.cdf(found) >= 0.9).all()
    assert (whole.cdf(found - 1) < 0.9).all()


def test_a_cloud_much_wider_than_the_noise_is_refused():
    eta = np.random.default_rng(0).normal(size=(3, 4000)) * [[0.05], [1], [100]]
    whole = Mixture(Normal(eta, np.ones((1, 1))))
    for level in (0.5, 0.9):
        sizes = nodes_used(predictive_of(whole), lambda block, level=level: block.quantile(level))
        assert sizes[0] < sizes[1] < sizes[2] == 4000


def test_one_wild_draw_is_not_averaged_away():
    eta = np.random.default_rng(0).normal(0, 0.05, (2, 4000))
    eta[1, 17] = 3
    whole = Mixture(Gamma(eta, np.full((1, 1), 3.0)))
    assert_close(predictive_of(whole).quantile(0.9999), *whole.quantile_and_error(0.9999))
    steep = bp.CustomLoss("exp(0.3 * (outcome - action)) + action")
    for loss in (bp.Linex(-0.3), steep):
        assert list(decided(predictive_of(whole), loss).action.isna()) == [False, True]


def test_a_break_that_cannot_be_read_is_refused():
    predictive, _ = case("normal", "usual")
    hidden = bp.CustomLoss(lambda action, outcome: (action - outcome) ** 2 + (outcome > action + 1))
    assert searched(predictive, hidden).empty
    assert decided(predictive, hidden).action.notna().all()


def test_a_long_list_gives_the_action_nearest_the_exact_one():
    predictive, whole = case("normal", "usual")
    found = searched(predictive, bp.CustomLoss(PINBALL, actions=np.arange(-5, 6, 0.01)))
    exact, error = whole.take(found.index.to_numpy()).quantile_and_error(0.9)
    assert len(found) > len(whole) / 2
    np.testing.assert_allclose(found.action, exact, atol=0.0052)
    assert_honest(found.action_mcse + 0.003, error + 0.003)


def test_a_row_gets_the_same_answer_alone():
    predictive, whole = case("hurdle_gamma", "usual")
    for loss in (bp.Linear(9, 1), bp.CustomLoss(PINBALL), bp.CustomLoss(NAMED)):
        alone = [decided(predictive_of(whole.take(np.array([row]))), loss) for row in (0, 7)]
        together = decided(predictive, loss).iloc[[0, 7]].drop(columns="notes")
        alone = pd.concat(alone).set_axis([0, 7]).drop(columns="notes")
        pd.testing.assert_frame_equal(alone, together, rtol=1e-7)


def test_gauss_rules_are_hermites_for_a_normal():
    [rule] = gauss_rules(np.array([[1.0, 0, 1, 0, 3, 0, 15, 0]]), (4,), 1e-16)
    nodes, weights = np.polynomial.hermite_e.hermegauss(4)
    found = rule.nodes[0], [1, 0, 1, 0] @ rule.lagrange[0]
    np.testing.assert_allclose(found, [nodes, weights / weights.sum()])
