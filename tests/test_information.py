"""What learning a row's unknown column is worth, against closed forms."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.special import expit

import bayespp as bp
from bayespp.errors import BayesppWarning, DataError, SpecError

ROWS = pd.DataFrame({"x": [-0.5, 0.0, 0.3]}, index=["p", "q", "r"])
GO = bp.CustomLoss({"stop": 0, "go": "outcome"})


def gain(mean, sd):
    """Of learning a normal margin."""
    return sd * stats.norm.pdf(mean / sd) - abs(mean) * stats.norm.sf(abs(mean) / sd)


def world(count=800, seed=0):
    """Given x, u has the mean 0.6 x and the deviation 0.8."""
    rng = np.random.default_rng(seed)
    x, e, f, g, h = rng.normal(size=(5, count))
    table = pd.DataFrame({"x": x, "u": (u := 0.6 * x + 0.8 * e), "v": 0.5 * u + f})
    table["sign"] = np.where(rng.random(count) < expit(x), "plus", "minus")
    return table.assign(y=x + 2 * u + g, k=1 * (x + 2 * u + g > 0), noise=h)


def assert_near(found, name, exact, precision=0.4):
    error = found[f"se[{name}]"]
    assert (abs(found[name] - exact) < 3 * error).all()
    assert (3 * error < precision * np.max(exact)).all()


def weights(fit):
    return fit.model.parameters(fit.posterior).mean(["chain", "draw"]).to_series()


@pytest.fixture(scope="module")
def line():
    return bp.fit("y ~ x + u", world(), family="normal", seed=0)


@pytest.fixture(scope="module")
def margin(line):
    """The outcome's mean given x, and the deviation of its mean given u too."""
    w = weights(line)
    return w["Intercept"] + (w["x"] + 0.6 * w["u"]) * ROWS["x"], 0.8 * w["u"]


@pytest.fixture(scope="module")
def costing():
    """Policies whose margin is arithmetic on columns, so is free of the fit's error."""
    fit = bp.fit("k ~ x", world(200), seed=0)
    return lambda cost: bp.Policy(fit, bp.CustomLoss({"stop": 0, "go": cost}))


def test_named_actions(line, margin):
    assert_near(bp.Policy(line, GO).value_of(ROWS, "u", se=True), "u", gain(*margin))


def test_numeric_actions(line, margin):
    sd, sigma = margin[1], weights(line)["sigma"]
    assert_near(bp.Policy(line, bp.Squared()).value_of(ROWS, "u", se=True), "u", sd**2)
    exact = 5 * stats.norm.pdf(stats.norm.ppf(0.8)) * (np.hypot(sd, sigma) - sigma)
    assert_near(bp.Policy(line, bp.Linear(4, 1)).value_of(ROWS, "u", se=True), "u", exact)


def test_several_are_unknown_at_once_and_each_is_valued_alone(costing):
    found = costing("u + v").value_of(ROWS, ["u", "v"], reference=world(), se=True)
    assert_near(found, "u", gain(0.9 * ROWS["x"], 1.2))
    assert_near(found, "v", gain(0.9 * ROWS["x"], (0.32 + 1.16) / 1.16**0.5))


@pytest.mark.slow
@pytest.mark.parametrize("others", ["a", "ab", "abcd"])
def test_the_tails_of_the_other_unknowns_count(costing, others):
    names = ["u", *others]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 6)), columns=list("xuabcd"))
    policy = costing(f"1000 * (u + ({' + '.join(others)}) / {len(others) ** 0.5} > 3) - 15")
    exact = stats.norm.expect(lambda u: max(15 - 1000 * stats.norm.cdf(u - 3), 0))
    assert_near(policy.value_of({"x": [0]}, names, reference=table, se=True), "u", exact)


@pytest.mark.parametrize("others", ["a", pytest.param("abcde", marks=pytest.mark.slow)])
def test_other_unknowns_that_are_rarely_not_zero_count(costing, others):
    rng, table = np.random.default_rng(0), world(3000)
    for name in others:
        table[name] = rng.binomial(1, 0.05, 3000) * rng.gamma(9, 1 / 9, 3000)
    policy = costing(f"u + 5 * ({' + '.join(others)} - {0.05 * len(others)})")
    found = policy.value_of({"x": [0]}, ["u", *others], reference=table, se=True)
    assert_near(found, "u", gain(0, 0.8), precision=0.9)


@pytest.mark.slow
def test_too_few_groups_give_way_to_rows():
    fit = bp.fit("k ~ x", table := world().assign(g=np.arange(800) % 8), groups="g", seed=0)
    with pytest.warns(BayesppWarning, match="only 8 groups"):
        found = bp.Policy(fit, bp.CustomLoss({"stop": 0, "go": "u"})).value_of(
            ROWS, "u", reference=table, se=True
        )
    assert_near(found, "u", gain(0.6 * ROWS["x"], 0.8))


def test_a_category():
    table = world().assign(y=lambda t: 3 * (t["sign"] == "plus") - 1 + 0.1 * t["noise"])
    policy = bp.Policy(bp.fit("y ~ x + sign", table, family="normal", seed=0), GO)
    exact = np.minimum(2 * expit(ROWS["x"]), expit(-ROWS["x"]))
    assert_near(policy.value_of(ROWS, "sign", se=True), "sign", exact)


def test_a_number_that_is_often_zero(costing):
    table = world().assign(u=lambda t: (t["sign"] == "plus") * stats.norm.cdf(t["noise"]))
    found = costing("u - 0.3").value_of(ROWS, "u", reference=table, se=True)
    share = expit(ROWS["x"])
    assert_near(found, "u", share * 0.7**2 / 2 - np.maximum(share / 2 - 0.3, 0))


@pytest.mark.parametrize("curve", ["2 * x", "x ** 2 - 1", "sin(3 * x)", "2 * (x > 0) - 1"])
def test_a_foretold_column_is_worth_almost_nothing(costing, curve):
    table = world(400).assign(u=lambda t: t.eval(curve) + 0.01 * t["noise"])
    found = costing("u").value_of(world(100, seed=1), "u", reference=table)
    assert found["u"].mean() < 0.01 * gain(0, table["u"].std())


def test_a_row_that_lacks_the_foreteller_gains_after_all(costing):
    table = world().assign(u=lambda t: t["x"])
    with pytest.warns(BayesppWarning, match="unknown"):
        found = costing("u").value_of({"x": [0.1, np.nan]}, "u", reference=table, se=True)
    assert found["u"][0] < 1e-3
    assert_near(found[1:], "u", gain(0, 1))


def test_a_row_far_from_the_reference_rows_gets_a_bounded_value(costing):
    table = world().assign(u=lambda t: np.exp(t["noise"] * np.exp(t["x"] / 3)))
    found = costing("u - 1").value_of({"x": [40.0]}, "u", reference=table)
    assert 0 <= found["u"][0] < 1


def test_stated_class_priors_change_what_a_column_is_likely_to_show():
    """Two normal classes, two deviations apart."""
    table = pd.DataFrame({"k": np.arange(1000) % 2})
    table["u"] = 2 * table["k"] + stats.norm.ppf((np.arange(1000) // 2 + 0.5) / 500)
    fit = bp.fit("k ~ u", table, family="lda", seed=0)
    policy, cut = bp.Policy(fit, bp.ZeroOne(), class_priors={0: 0.7, 1: 0.3}), np.log(7 / 3) / 2 + 1
    exact = 0.3 - 0.7 * stats.norm.sf(cut) - 0.3 * stats.norm.cdf(cut - 2)
    assert_near(policy.value_of(ROWS, "u", se=True), "u", exact)


def test_a_gap_in_training_is_no_evidence_about_an_unknown_value():
    table = world()
    gaps = table["noise"] > 0.8
    table = table.assign(u=table["u"].mask(gaps), y=table["y"].mask(gaps, 50))
    fit = bp.fit("y ~ x + u", table, family="normal", seed=0)
    at = fit.predict(pd.concat([ROWS.assign(u=0.6 * ROWS["x"] + step) for step in (0, 0.8)])).mean()
    found = bp.Policy(fit, GO).value_of(ROWS.assign(u=np.nan), "u", se=True)
    assert_near(found, "u", gain(at[:3], at[3:] - at[:3]))


def test_treatments():
    table = world().assign(dose=np.arange(800) % 3 - 1)
    table["y"] = table["dose"] * table["u"] + 0.1 * table["noise"]
    fit = bp.fit("y ~ x + u * dose", table, family="normal", treatment="dose", seed=0)
    either = bp.Policy(fit, bp.CustomLoss({0: "outcome", 1: "outcome"}))
    assert_near(either.value_of(ROWS, "u", se=True), "u", gain(0.6 * ROWS["x"], 0.8))
    dosing = bp.Policy(fit, bp.CustomLoss("outcome + 2 * action ** 2", bounds=(-1, 1)))
    assert_near(dosing.value_of(ROWS, "u", se=True), "u", 0.8**2 / 8)
    with pytest.raises(SpecError, match="chosen, not learned"):
        dosing.value_of(ROWS, "dose")


@pytest.mark.slow
def test_the_automatic_model():
    policy = bp.Policy(bp.fit("y", world(3000)[["x", "u", "y"]], seed=0), GO)
    assert_near(policy.value_of(ROWS, "u", se=True), "u", gain(2.2 * ROWS["x"], 1.6))


@pytest.mark.slow
def test_a_users_own_model_whose_outcomes_are_simulated():
    import pymc as pm

    table = world()
    with pm.Model() as model:
        x, u = pm.Data("x", table["x"]), pm.Data("u", table["u"])
        pm.Laplace("y", x + pm.Normal("w") * u, 1, observed=table["y"])
    draws = xr.Dataset(
        {"w": (("chain", "draw"), np.random.default_rng(0).normal(2, 0.01, (4, 1000)))}
    )
    policy = bp.Policy(bp.Fit.from_pymc(model, draws), GO)
    assert_near(policy.value_of(ROWS, "u", se=True), "u", gain(2.2 * ROWS["x"], 1.6))


def test_prices_say_which_test_to_order(line):
    rows = pd.DataFrame({"fee": [0.1, 0.5, 9], "lab": [0.1, 0, 9]})
    found = bp.Policy(line, GO).value_of(rows, {"u": "2 * fee", "x": "lab"})
    assert found["worth_learning"].fillna("none").tolist() == ["u", "x", "none"]
    assert found["net_saving"].tolist() == pytest.approx([found["u"][0] - 0.2, found["x"][1], 0])


def test_the_answer_is_the_same_alone_filled_in_and_reloaded(line, tmp_path):
    policy, rows = bp.Policy(line, GO), world(200, seed=1)
    whole = policy.value_of(rows, ["u"])
    assert list(whole) == ["u"]
    policy.save(tmp_path / "policy.nc")
    loaded, alone = bp.Policy.load(tmp_path / "policy.nc"), rows.loc[[whole["u"].idxmax()], ["x"]]
    with pytest.raises(DataError, match="reference="):
        loaded.value_of(alone, "u")
    again = loaded.value_of(alone, "u", reference=world()[["u", "x"]][::-1])
    pd.testing.assert_frame_equal(again, whole.loc[alone.index], rtol=1e-9)


def test_a_second_call_learns_again_only_from_other_reference_rows(line, monkeypatch):
    policy, reference = bp.Policy(line, GO), world(100)
    first = policy.value_of(ROWS, "u", reference=reference)
    with monkeypatch.context() as patch:
        patch.setattr("bayespp.deployment.information.reference.Reference._learn", None)
        assert policy.value_of(ROWS, "u", reference=reference).equals(first)
    reference["u"] *= 2
    assert (policy.value_of(ROWS, "u", reference=reference) > first).all(axis=None)


def test_counted_rows_count():
    table = pd.DataFrame({"u": [0, 0, 1, 1], "k": [0, 1, 0, 1], "n": [810, 90, 10, 90]})
    policy = bp.Policy(bp.fit("k ~ u", table, case_weights="n", seed=0), bp.ZeroOne())
    assert_near(policy.value_of(ROWS, "u", se=True), "u", 0.1 * (0.9 - 0.1))


def test_what_has_no_meaning_is_refused(line, costing):
    policy = bp.Policy(line, GO)
    with pytest.raises(SpecError, match="default rule"):
        bp.Policy(line, GO, bp.CVaR(0.9)).value_of(ROWS, "u")
    with pytest.raises(SpecError, match="Did you mean 'u'"):
        policy.value_of(ROWS, "uu")
    with pytest.raises(SpecError, match="not yet known"):
        policy.value_of(world(3), {"u": "abs(u)"})
    with pytest.raises(DataError, match="too few"):
        policy.value_of(ROWS, "u", reference=world(20))
    with pytest.warns(BayesppWarning, match="1 of 3 rows have no value"):
        found = costing("u - v").value_of(ROWS.assign(v=[0, np.nan, 0]), "u", reference=world(50))
    assert found["u"].isna().tolist() == [False, True, False]


@pytest.mark.slow
def test_the_stated_error_is_the_spread_over_seeds(costing):
    runs = [costing("u").value_of(ROWS, "u", reference=world(400, s), se=True) for s in range(60)]
    misses = np.array([each["u"] - gain(0.6 * ROWS["x"], 0.8) for each in runs])
    errors = np.array([each["se[u]"] for each in runs])
    assert 0.7 < (np.mean(misses**2) / np.mean(errors**2)) ** 0.5 < 1.3
