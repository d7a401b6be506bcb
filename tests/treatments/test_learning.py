"""The priors and the automatic model neither shrink an effect nor invent one."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayespp as bp
from bayespp.errors import BayesppWarning, DataError, SpecError
from bayespp.models.automatic.selection import LINE, Factor, Selection

TRIAL = Path(__file__).parents[2] / "models/trial/patients.csv"


def table(effect, rows=1200, seed=0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(rows, 6)), columns=list("abcdef"))
    treated = rng.random(rows) < expit(x.a)
    y = 2 * x.a + x.b**2 + effect(x) * treated + rng.normal(size=rows)
    return x.assign(arm=1 * treated, y=y)


@pytest.mark.parametrize("formula", ["pancreatitis ~ .", "pancreatitis ~ rx * .", "pancreatitis"])
def test_a_trials_effect_is_not_shrunk(formula):
    rows = pd.read_csv(TRIAL).drop(columns="id")
    rates = (rows.pancreatitis == "yes").groupby(rows.rx).mean()
    [effect] = bp.fit(formula, rows, treatment="rx", seed=0).average_effects().itertuples()
    assert effect.mean == pytest.approx(rates["placebo"] - rates["indomethacin"], abs=0.01)
    error = np.sqrt((rates * (1 - rates) / rows.rx.value_counts()).sum())
    assert effect.q95 - effect.q05 == pytest.approx(2 * 1.645 * error, rel=0.2)


def test_shrunken_groups_do_not_pass_their_effect_to_the_treatment():
    rng = np.random.default_rng(0)
    shop = np.arange(1200) // 6
    level = rng.normal(size=200)[shop]
    price = level + 0.5 * rng.normal(size=1200)
    rows = pd.DataFrame({"shop": shop, "price": price})
    rows["y"] = 1.5 * level - price + 2 * rng.normal(size=1200)
    naive, fit = (
        bp.fit("y ~ price + (1 | shop)", rows, seed=0, **own)
        for own in ({}, {"treatment": "price"})
    )
    assert naive.summary().loc["price", "mean"] > -0.3
    assert fit.effects(rows[:1], [0, 1])["mean"][0] == pytest.approx(-1, abs=3 * 4 / 1000**0.5)


def test_shrunken_columns_do_not_pass_their_effect_to_the_treatment():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.normal(size=(300, 40))).add_prefix("x")
    rows["dose"] = rows.x0 + rows.x1 + 0.4 * rng.normal(size=300)
    rows["y"] = 2 * (rows.x0 + rows.x1) + 3 * rng.normal(size=300)
    plain = np.linalg.lstsq(rows.drop(columns="y").assign(one=1), rows.y)[0][-2]
    summary = bp.fit("y ~ .", rows, treatment="dose", seed=0).summary()
    assert "propensity" not in summary.index
    assert summary.loc["dose", "mean"] == pytest.approx(plain, abs=summary.loc["dose", "sd"] / 2)
    assert bp.fit("y ~ .", rows, seed=0).summary().loc["dose", "mean"] > plain + 0.5


def test_the_automatic_model_finds_a_jagged_effect(tmp_path):
    def effect(x):
        return 3.0 * (x.c > 0.3) * (x.d < 0.8)

    fit, new = bp.fit("y", table(effect), treatment="arm", seed=0), table(effect, 400, 1)
    found = fit.effects(new)
    assert ((found["mean"] > 1.5) == (effect(new) > 1.5)).mean() > 0.96
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bp.Fit.load(tmp_path / "fit.nc").effects(new), found)


def test_the_automatic_model_invents_no_difference():
    rows = table(lambda _: 1.0)
    fit = bp.fit("y", rows, treatment="arm", seed=0)
    for price, action in [(0.6, 1), (1.4, 0)]:
        decided = bp.Policy(fit, bp.CustomLoss(f"{price} * action - outcome")).decide(rows[:300])
        assert (decided.action == action).mean() > 0.97


def test_the_automatic_model_keeps_demand_falling(sales):
    rows = sales[["busy", "price", "sold"]][:500]
    fit = bp.fit("sold", rows, treatment="price", monotone={"price": "decreasing"}, seed=0)
    found = fit.effects(rows[:50], [5, 5.1, 9])
    assert (found.q95 <= 0).all()
    truth = np.exp(4 + 0.4 * rows.busy[:50]) * (np.exp(-1.8) - np.exp(-1))
    assert found["mean"].xs(9.0, level="treatment").mean() == pytest.approx(truth.mean(), rel=0.15)


def test_selection_finds_the_true_products_and_none_in_noise():
    rng = np.random.default_rng(0)
    bins, lines = rng.integers(10, size=(8, 1000)), rng.normal(size=(8, 1000))
    selection = Selection(bins, np.ones(8, bool), lines, np.ones(1000), np.ones((1000, 1)), [])
    noise = rng.normal(size=1000)
    assert selection.chosen(noise, 1000, 20) == []
    found = selection.chosen(noise + 3 * (bins[2] > 6) * lines[5], 1000, 20)
    assert found == [(Factor(2, 6, False), Factor(5, LINE))]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("spend ~ x", {}, "cannot change the outcome"),
        ("spend ~ . - offer", {}, "cannot change the outcome"),
        ("spend ~ x + offer", {"priors": {"offer": 0}}, "cannot change the outcome"),
        ("offer ~ x", {}, "another role"),
        ("spend ~ offer", {"propensity": {"sent": 0.5}}, "a share for each"),
        ("spend ~ offer", {"propensity": {"sent": 0.5, "kept": 0.5}}, "no row of 'offer' got"),
        ("spend ~ offer", {"propensity": 0.5}, "a dict of known shares"),
    ],
)
def test_a_model_that_cannot_learn_the_effect_is_refused(offers, formula, options, message):
    with pytest.raises(SpecError, match=message):
        bp.fit(formula, offers[:100], treatment="offer", **options)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("offer", None, r"7.*treatment 'offer' is missing"),
        ("offer", "snet", r"7.*'snet', as in under 3 rows"),
        ("chance", 0.0, r"7.*propensity 'chance' is 0"),
    ],
)
def test_a_bad_cell_is_named(offers, column, cell, message):
    rows = offers[:100].copy()
    rows.loc[7, column] = cell
    with pytest.raises(DataError, match=message):
        bp.fit("spend ~ offer", rows, treatment="offer", propensity="chance")


def test_stated_shares_are_held_against_the_rows(offers):
    with pytest.warns(BayesppWarning, match="not those given as propensity"):
        bp.fit("spend ~ offer", offers, treatment="offer", propensity={"sent": 0.2, "held": 0.8})


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (
            "spend ~ offer",
            {"propensity": "chance"},
            "follow something that the model's columns lack",
        ),
        ("spend ~ offer + w", {"propensity": "of_sending"}, "not always of the same one"),
        ("spend ~ offer + w", {"groups": "shop"}, r"Add \(1 \| shop\)"),
        ("spend ~ offer", {"time": "w"}, "changed over time"),
    ],
)
def test_signs_of_confounding_are_named(offers, formula, options, message):
    rows = offers.assign(of_sending=expit(offers.w), shop=offers.index // 100)
    with pytest.warns(BayesppWarning, match=message):
        bp.fit(formula, rows, treatment="offer", draws=300, **options)


def test_weights_that_count_no_cases_show_no_confounding():
    rng = np.random.default_rng(0)
    rows = table(lambda _: 1.0, 600).assign(
        arm=rng.integers(2, size=600), n=rng.choice([1, 9], 600)
    )
    fit = bp.fit("y ~ a + b + arm", rows, treatment="arm", case_weights="n", draws=300, seed=0)
    assert "predict who got which" not in repr(fit)
