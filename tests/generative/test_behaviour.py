"""Generative fits as a user meets them."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import trapezoid
from simulated import run_python
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB

import bayespp as bp
from bayespp.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::bayespp.BayesppWarning")
PEERS = {
    "qda": QuadraticDiscriminantAnalysis,
    "lda": LinearDiscriminantAnalysis,
    "naive_bayes": GaussianNB,
}


def quick(formula, data, family="qda", **options):
    return bp.fit(formula, data, family=family, **{"draws": 150, "seed": 0} | options)


def probabilities(fit, rows):
    return fit.predict(rows).probabilities()


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_iris])
def test_predictions_are_as_good_as_scikit_learns(load, family):
    x, y = load(return_X_y=True, as_frame=True)
    x = x / x.std()
    ours = probabilities(quick("y", x[::2].assign(y=y), family), x[1::2])
    theirs = PEERS[family]().fit(x[::2], y[::2]).predict_proba(x[1::2])
    assert log_loss(y[1::2], ours) < log_loss(y[1::2], theirs) + 0.02


def test_units_order_and_repeated_rows_change_nothing(simulate, family):
    data = simulate().assign(n=[1, 2, 3] * 30)
    expected = probabilities(quick("y", data, family, case_weights="n"), data)
    changed = data.assign(u=data["u"] * 1e-12, v=data["v"] + 1e9).iloc[:, ::-1]
    repeated = changed.loc[data.index.repeat(data["n"])].drop(columns="n")
    pd.testing.assert_frame_equal(probabilities(quick("y", repeated, family), changed), expected)


@pytest.mark.parametrize("formula", ["y", "y ~ colour", "y ~ log(v)", "y ~ 1"])
def test_a_row_is_decided_alike_alone_and_in_a_batch(simulate, family, formula):
    policy, rows = bp.Policy(quick(formula, simulate(), family), bp.ZeroOne(0.2)), simulate(30, 0.3)
    rows.loc[3, "u"] = 1e300
    together = policy.decide(rows)
    assert together.select_dtypes(float).notna().all(axis=None)
    for part in (slice(0), slice(7, 8)):
        pd.testing.assert_frame_equal(policy.decide(rows[part]), together[part])


def test_a_tiny_class_is_unsure(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(233, 5))).add_prefix("x").assign(y="ok")
    data.loc[:2, "y"] = "fraud"
    fraud = probabilities(quick("y", data[:33], family), data[33:])["fraud"]
    assert 0.02 < fraud.mean() < 0.2
    assert 1e-4 < fraud.quantile(0.05) < fraud.quantile(0.95) < 0.6


def test_what_is_unknown_is_marginalised(simulate, family):
    data, rows = simulate(), simulate(5, seed=1)
    with pytest.warns(bp.BayesppWarning, match="not seen in training"):
        unknown = probabilities(quick("y", data, family), rows.assign(colour="pink", w=np.nan))
    without = quick(
        "y ~ u + v", data, family, priors={"covariance_cases": 3 if family == "naive_bayes" else 5}
    )
    pd.testing.assert_frame_equal(unknown, probabilities(without, rows))


def test_gaps_have_a_rate_in_each_class_and_count_once_if_always_together(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["u", "v"]).assign(y=["a", "b"] * 1000)
    data.loc[rng.random(2000) < np.tile([0.1, 0.4], 1000), ["u", "v"]] = np.nan
    empty = data[data["u"].isna()]
    found = probabilities(quick("y", data, family), empty[:1])["b"].item()
    assert found == pytest.approx((empty["y"] == "b").mean(), abs=0.005)


def test_bayes_terms_multiply_out_and_predict_the_action(simulate):
    data = simulate().query("y != 'c'").assign(stake=lambda rows: rows["v"] / 2000)
    fit, priors = quick("y ~ u + w + colour", data), {"a": 0.7, "b": 0.3}
    loss = bp.CostMatrix({"act": {"a": 1, "b": 0.2}, "wait": {"a": 0, "b": "stake"}})
    terms = fit.bayes_terms(data, loss, priors)
    decided = bp.Policy(fit, loss, class_priors=priors).decide(data)
    product = terms["prior[b]"] * terms["likelihood[b]"] / terms["evidence"]
    np.testing.assert_allclose([product, terms["posterior[b]"]], [decided["p[b]"]] * 2)
    waits = terms["likelihood_ratio"] > terms["threshold"]
    assert waits.equals(decided["action"] == "wait")
    assert 0 < waits.mean() < 1


def test_the_evidence_is_a_density_in_the_datas_units(simulate):
    grid = pd.DataFrame({"v": np.linspace(3000, 8000, 500)})
    evidence = quick("y ~ log(v)", simulate()).bayes_terms(grid)["evidence"]
    assert trapezoid(evidence, grid["v"]) == pytest.approx(1, abs=1e-4)


def test_priors_are_honoured(simulate):
    data, strong = simulate(), 1e8
    fit = quick("y", data, priors=dict.fromkeys(quick("y", data).model.priors(), strong))
    np.testing.assert_allclose(probabilities(fit, data), 1 / 3, atol=1e-3)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ u * v", {}, "not 'u:v'"),
        ("y ~ s(u) + (1 | colour)", {}, r"not 's\(u\)', '\(... \| colour\)'"),
        ("y", {"priors": {"weights": 1}}, "nothing called 'weights'"),
        ("y", {"priors": {"mean_cases": bp.Prior("HalfFlat")}}, "number of cases"),
        ("y", {"priors": {"mean_cases": 0}}, "mean_cases"),
        ("y", {"sampler": "metropolis"}, "'auto' or 'nuts'"),
        ("y ~ C(u) + C(v)", {"draws": 250_000}, "fewer draws"),
    ],
)
def test_refusals(simulate, formula, options, message):
    with pytest.raises(bp.BayesppError, match=message):
        quick(formula, simulate(), **options)


def test_bayes_terms_refusals(simulate):
    data = simulate()
    with pytest.raises(bp.BayesppError, match="family='qda'"):
        quick("y ~ u", data, "softmax").bayes_terms(data)
    with pytest.raises(bp.BayesppError, match="two classes and two actions"):
        quick("y", data).bayes_terms(data, bp.ZeroOne())


def test_a_class_of_one_row_is_not_kept(simulate, family):
    data = simulate()
    data.loc[0, ["y", "u"]] = "lone", 2.345678
    with pytest.warns(bp.BayesppWarning, match="'lone' is learned only roughly"):
        fit = quick("y", data, family)
    numbers, colours = fit.model.parts
    assert not (numbers.moments[-1] % 1).any()
    assert not colours.counts[-1].any()
    assert np.isfinite(bp.Policy(fit, bp.ZeroOne()).evaluate().cost)


def test_a_saved_policy_decides_alike_without_the_samplers(simulate, tmp_path):
    data = simulate(97, gaps=0.05)
    policy = bp.Policy(quick("y", data, draws=400), bp.ZeroOne(0.2), class_priors="estimate")
    assert 97 not in policy.fit.posterior.sizes.values()
    policy.save(tmp_path / "policy.nc")
    data.to_parquet(tmp_path / "rows.parquet")
    code = """
import sys, pandas as pd, bayespp as bp
bp.Policy.load("policy.nc").decide(pd.read_parquet("rows.parquet")).to_parquet("out.parquet")
assert not {"pymc", "arviz", "arviz_stats"} & set(sys.modules)
"""
    result = run_python(code, cwd=tmp_path)
    assert not result.returncode, result.stderr
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), policy.decide(data))


def test_the_penguins_example(workspace):
    assert not main(["run", "models/penguins/problem.toml", "--out", "results"])
    decisions = pd.read_csv("results/decisions.csv")
    assert len(decisions) == 44
    assert set(decisions["action"]) == {"Adelie", "Chinstrap", "Gentoo", "refer"}
