"""Each action is judged under its own predictive."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import optimize, stats

import bayespp as bp
from bayespp.errors import DataError, SpecError
from bayespp.support.expression import Expression

NEW = pd.DataFrame({"x": [-1.5, -0.02, 0.02, 1.5], "w": [0.0, 0.3, -0.3, 0.5]})
SHOPS = pd.DataFrame({"busy": [-1.0, 0.0, 1.0], "cost": [1.0, 2.0, 3.0]})
PROFIT = "(cost - action) * outcome"


def draws(fit, rows, name="mean", **treatment):
    """(draws, rows), from the predictive with the column filled in by hand."""
    found = fit.predict(rows.assign(**treatment)).to_xarray()
    found = found[..., 1] if fit.classes else found[name]
    return found.to_numpy().reshape(-1, len(rows))


def test_the_table_is_that_of_each_draws_risks(offer_fit, offer_loss):
    held, sent = (draws(offer_fit, NEW, offer=each) for each in ("held", "sent"))
    decided, gain = bp.Policy(offer_fit, offer_loss).decide(NEW), sent - 1 - held
    sends = gain.mean(axis=0) > 0
    assert list(decided.action == "sent") == list(sends)
    assert list(sends[[0, 3]]) == [False, True]
    np.testing.assert_allclose(decided.margin, abs(gain.mean(axis=0)), atol=1e-9)
    np.testing.assert_allclose(decided.p_best, ((gain > 0) == sends).mean(axis=0))
    np.testing.assert_allclose(decided["mean"], np.where(sends, sent, held).mean(axis=0))
    effects = offer_fit.effects(NEW)
    np.testing.assert_allclose(effects[["q05", "q95"]].T, np.quantile(gain + 1, [0.05, 0.95], 0))
    average = offer_fit.average_effects(NEW).iloc[0]
    assert average.q05 == pytest.approx(np.quantile(gain.mean(axis=1) + 1, 0.05))


def test_a_given_treatment_is_not_read_and_a_lacking_one_is_named(offer_fit, offer_loss):
    policy = bp.Policy(offer_fit, offer_loss)
    plain = policy.decide(NEW)
    pd.testing.assert_frame_equal(policy.decide(NEW.assign(offer=[None, "?", "sent", 3])), plain)
    pd.testing.assert_frame_equal(bp.decide(offer_fit.predict(NEW), offer_loss), plain)
    pd.testing.assert_frame_equal(policy.decide(NEW[2:3]), plain[2:3])
    assert policy.decide(NEW[:0]).columns.equals(plain.columns)
    with pytest.raises(DataError, match="treatment 'offer', which these rows lack"):
        offer_fit.predict(NEW).mean()


def test_a_loss_that_jumps_matches_the_normal_cdf(offer_fit):
    loss = bp.CustomLoss({"held": "10 * (outcome < 1)", "sent": "2 + 10 * (outcome < 1)"})
    expected = bp.expected_losses(offer_fit.predict(NEW), loss)
    for action, price in {"held": 0, "sent": 2}.items():
        mean, sd = (draws(offer_fit, NEW, name, offer=action) for name in ("mean", "std"))
        wanted = price + 10 * stats.norm.cdf(1, mean, sd).mean(axis=0)
        np.testing.assert_allclose(expected[action], wanted, atol=0.01)


@pytest.mark.parametrize(
    ("text", "is_linear"),
    [
        ("(c - action) * outcome / 2 - 1", True),
        ("where(c > 1, -outcome, 3) + exp(c)", True),
        ("outcome * outcome", False),
        ("c / outcome", False),
        ("min(`outcome`, c)", False),
        ("where(outcome == 7, 1, outcome)", False),
    ],
)
def test_only_a_linear_loss_is_taken_at_the_mean(text, is_linear):
    assert Expression(text).is_linear_in("outcome") == is_linear


def test_the_best_price_is_found_to_monte_carlo_error(sales_fit):
    decided = bp.Policy(sales_fit, bp.CustomLoss(PROFIT, bounds=(4, 10))).decide(SHOPS)
    slope = sales_fit.posterior["weights"].sel(weight="price").to_numpy().ravel()
    spread = (1 / slope).std()  # the best price is the cost less 1 / slope

    def risk(price, cost, at_seven):
        return (cost - price) * np.mean(at_seven * np.exp(slope * (price - 7)))

    bases = draws(sales_fit, SHOPS, price=7.0).T
    for row, cost, base in zip(decided.itertuples(), SHOPS.cost, bases, strict=True):
        best = optimize.minimize_scalar(risk, bounds=(4, 10), args=(cost, base))
        assert abs(row.action - best.x) < row.action_mcse / 3
        assert row.expected_loss == pytest.approx(best.fun)
        assert abs(row.action - cost - 5) < 3 * spread
        assert 0.5 < row.action_mcse / (spread / len(slope) ** 0.5) < 3


def test_a_price_is_searched_for_two_classes_and_under_cvar(sales):
    fit = bp.fit("bought ~ busy + log(price)", sales, treatment="price", draws=500, seed=0)
    grid = np.linspace(2, 12, 101)
    chances = np.array([draws(fit, SHOPS, price=each).mean(axis=0) for each in grid])
    margins = grid[:, None] - SHOPS.cost.to_numpy()
    # The worst 80% of outcomes hold all the lost sales first.
    for rule, share in [(bp.Bayes(), chances), (bp.CVaR(0.8), (chances - 0.2).clip(0))]:
        best = grid[(margins * share).argmax(axis=0)]
        for loss in (bp.CustomLoss(PROFIT, bounds=(0, 12)), bp.CustomLoss(PROFIT, actions=grid)):
            found = bp.Policy(fit, loss, rule).decide(SHOPS).action
            np.testing.assert_allclose(found, best, atol=0.06)


def test_cvar_shuns_a_treatment_that_widens_the_spread():
    rng = np.random.default_rng(0)
    bold = np.arange(600) % 2
    rows = pd.DataFrame({"bold": bold, "y": rng.normal(0.5 * bold, 1 + bold)})
    fit = bp.fit("y ~ bold + noise(bold)", rows, treatment="bold", seed=0)
    loss, anyone = bp.CustomLoss("0 * action - outcome"), pd.DataFrame(index=[0])
    assert bp.Policy(fit, loss).decide(anyone).action[0] == 1
    assert bp.Policy(fit, loss, bp.CVaR(0.1)).decide(anyone).action[0] == 0


def test_capacity_goes_to_those_who_respond_and_reasons_say_why(offers, offer_fit, offer_loss):
    rows = offers[["x", "w"]][:200]
    decided = bp.Policy(offer_fit, offer_loss, bp.Capacity({"sent": 20})).decide(rows)
    assert set(rows.index[decided.action == "sent"]) == set(rows.x.nlargest(20).index)
    reasons = bp.Policy(offer_fit, offer_loss).explain(pd.DataFrame({"x": [2.0], "w": [3.0]}))
    assert list(reasons.filter(like="column").iloc[0].dropna()) == ["x"]


def test_saved_and_on_dask_the_decisions_are_the_same(
    offers, offer_fit, offer_loss, sales_fit, tmp_path
):
    policies = [
        (bp.Policy(offer_fit, offer_loss, bp.Capacity({"sent": 0.1})), offers[["x", "w"]][:60]),
        (bp.Policy(sales_fit, bp.CustomLoss(PROFIT, bounds=(4, 10))), SHOPS),
    ]
    for policy, rows in policies:
        policy.save(tmp_path / "policy.nc")
        loaded, wanted = bp.Policy.load(tmp_path / "policy.nc"), policy.decide(rows)
        pd.testing.assert_frame_equal(loaded.decide(rows), wanted)
        found = loaded.decide(dd.from_pandas(rows, npartitions=2)).compute()
        pd.testing.assert_frame_equal(found, wanted, check_dtype=False)


def test_rows_are_told_when_the_data_cannot_speak(offers, offer_loss, sales_fit):
    rows = offers[(offers.x < 0.5) | (offers.offer == "held")]
    fit = bp.fit("spend ~ w + offer * x", rows, treatment="offer", seed=0)
    notes = bp.Policy(fit, offer_loss).decide(pd.DataFrame({"x": [0.2, 1.5], "w": 0})).notes
    assert list(notes.str.contains("almost never given")) == [False, True]
    dear = SHOPS.assign(cost=[2, 2, 9])
    notes = bp.Policy(sales_fit, bp.CustomLoss(PROFIT, bounds=(4, 20))).decide(dear).notes
    assert list(notes.str.contains("price is outside those seen")) == [False, False, True]


def test_many_levels_and_classes_get_an_effect_each():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"arm": rng.choice(list("abc"), 900), "x": rng.normal(size=900)})
    odds = {"a": [0.6, 0.2, 0.2], "b": [0.2, 0.6, 0.2], "c": [0.2, 0.2, 0.6]}
    rows["y"] = [rng.choice(list("pqr"), p=odds[arm]) for arm in rows.arm]
    fit = bp.fit("y ~ x + arm", rows, treatment="arm", seed=0)
    shares = pd.crosstab(rows.arm, rows.y, normalize="index")
    found = fit.average_effects()["mean"].droplevel(0).unstack()
    np.testing.assert_allclose(found, (shares - shares.loc["a"])[1:], atol=0.01)
    costs = bp.CostMatrix({arm: {"p": 1, "q": 0, "r": 2} for arm in "abc"})
    assert set(bp.Policy(fit, costs).decide(rows[["x"]][:9]).action) == {"b"}


def test_a_users_own_model_takes_a_treatment(offers, offer_loss):
    rows = offers[:300]
    with pm.Model() as model:
        x, w = pm.Data("x", rows.x), pm.Data("w", rows.w)
        sent, b = pm.Data("offer", 1 * (rows.offer == "sent")), pm.Normal("b", 0, 5, shape=3)
        pm.Normal("spend", b[0] * w + sent * (b[1] + b[2] * x), 1, observed=rows.spend)
    design = np.c_[rows.w, rows.offer == "sent", rows.x * (rows.offer == "sent")].astype(float)
    covariance = np.linalg.inv(design.T @ design + np.eye(3) / 25)
    mean = covariance @ design.T @ rows.spend
    exact = np.random.default_rng(0).multivariate_normal(mean, covariance, (4, 500))
    posterior = xr.Dataset(
        {"b": (("chain", "draw", "b_dim_0"), exact)}, {"chain": range(4), "draw": range(500)}
    )
    fit = bp.Fit.from_pymc(model, posterior, data=rows, treatment="offer")
    np.testing.assert_allclose(fit.effects(NEW)["mean"], mean[1] + mean[2] * NEW.x, atol=0.015)
    policy = bp.Policy(fit, offer_loss)
    assert list(policy.decide(NEW).action[[0, 3]]) == ["held", "sent"]
    evaluation = policy.evaluate(offers[300:])
    assert abs(evaluation.cost + stats.norm.pdf(0)) < 3 * evaluation.se
    with pytest.raises(SpecError, match="'chance' cannot change the outcome"):
        bp.Fit.from_pymc(model, posterior, data=rows, treatment="chance")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda fit: bp.Policy(fit, bp.Squared()), "Squared cannot price them"),
        (lambda fit: bp.Policy(fit, bp.CustomLoss({"held": 0, "snet": 1})), "cannot be 'snet'"),
        (lambda fit: bp.Policy(fit, bp.CustomLoss("action * outcome")), "has labels"),
        (lambda fit: bp.Policy(fit, bp.CustomLoss({"held": "offer", "sent": 1})), "replaces"),
        (lambda fit: bp.Policy(fit, bp.CustomLoss({"held": 0, "sent": 1}), bp.Minimax()), "fixed"),
        (lambda fit: fit.effects(NEW, ["sent"]), "two or more"),
    ],
)
def test_what_makes_no_sense_is_refused(offer_fit, make, message):
    with pytest.raises(SpecError, match=message):
        make(offer_fit)


def test_a_price_needs_bounds_and_capacity_a_list(sales_fit):
    with pytest.raises(SpecError, match=r"bounds=\("):
        bp.Policy(sales_fit, bp.CustomLoss(PROFIT))
    with pytest.raises(SpecError, match="List them"):
        bp.Policy(sales_fit, bp.CustomLoss(PROFIT, bounds=(4, 9)), bp.Capacity({5: 0.1}))
