"""Ordinary inputs that have broken other packages."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from simulated import LOAN_COSTS, fitted, loan_fit, loans, run_python, table

import bayespp as bp
from bayespp.errors import DataError, SpecError

LOSS = bp.CostMatrix(LOAN_COSTS)


def decided(rows, **options):
    return bp.Policy(loan_fit(), LOSS, **options).decide(rows)


def test_costs_are_read_as_action_then_class():
    predictive = bp.ClassPredictive.from_draws([[[0.3, 0.7]]], ["default", "repaid"])
    costs = {"approve": {"repaid": 0, "default": 18}, "decline": {"repaid": 2, "default": 0}}
    np.testing.assert_allclose(bp.expected_losses(predictive, bp.CostMatrix(costs)), [[5.4, 1.4]])
    assert bp.decide(predictive, bp.CostMatrix(costs)).action[0] == "decline"
    costs["refer"] = {"default": 2, "repaid": 1}
    assert bp.decide(predictive, bp.CostMatrix(costs)).action[0] == "refer"


def test_columns_are_matched_by_name():
    rows = loans(9, seed=1)
    shuffled = rows[["home", "debt", "income"]].assign(applicant_id=range(9))
    pd.testing.assert_frame_equal(decided(shuffled), decided(rows))
    with pytest.raises(DataError, match="'debt'"):
        decided(rows.drop(columns="debt"))


def test_labels_that_do_not_match_are_shown_side_by_side():
    fit = bp.fit(
        "status ~ income", loans().assign(status=lambda d: 1 * (d.status == "bad")), seed=0
    )
    with pytest.raises(SpecError, match=r"'good', 'bad'.*0, 1"):
        bp.Policy(fit, LOSS)
    as_text = bp.CostMatrix({"approve": {"0": 0, "1": 5}, "decline": {"0": 1, "1": 0}})
    assert list(bp.Policy(fit, as_text).decide({"income": [10, 90]}).action) == [
        "decline",
        "approve",
    ]


def test_class_priors_need_only_sum_to_one_within_rounding():
    bp.Policy(fitted("softmax"), bp.ZeroOne(), class_priors={"a": 0.7, "b": 0.2, "c": 0.1})
    with pytest.raises(SpecError, match=r"sum to 1\.1"):
        bp.Policy(fitted("softmax"), bp.ZeroOne(), class_priors={"a": 0.7, "b": 0.2, "c": 0.2})


def test_no_option_is_ignored():
    low, high = (decided(loans(50), class_priors={"bad": p, "good": 1 - p}) for p in (0.02, 0.4))
    assert (low.action == "approve").sum() > (high.action == "approve").sum()
    for options in ({"rule": bp.Minimax()}, {"class_priors": "estimate"}):
        with pytest.raises(SpecError, match="is a number"):
            bp.Policy(fitted("normal"), bp.Squared(), **options)
    with pytest.raises(SpecError, match="bounds"):
        bp.Policy(loan_fit(), LOSS, bp.Minimax(), class_priors={"bad": 0.5, "good": 0.5})
    with pytest.raises(SpecError, match="no tuning"):
        bp.Policy(loan_fit(), LOSS, tune_on=loans())


def test_the_decision_curve_acts_at_the_threshold_itself():
    from dataclasses import replace

    rows = loans(4).assign(status=["bad", "good", "good", "good"])
    risks = np.array([0.8, 0.3, 0, 0])
    evaluation = bp.Policy(loan_fit(), LOSS).evaluate(rows)
    evaluation = replace(evaluation, tied=np.column_stack([risks, 1 - risks]))
    np.testing.assert_allclose(evaluation.decision_curve([0, 0.3]).net_benefit, [0.25, 1 / 7])


def test_an_unseen_category_is_scored_from_the_training_spread():
    rows = pd.DataFrame({"income": 45.0, "debt": 11.0, "home": ["own", "rent", "boat"]})
    with pytest.warns(bp.BayesppWarning, match="'boat'") as caught:
        decisions = decided(rows)
    own, rent, boat = decisions["p[bad]"]
    renters = (loans().home == "rent").mean()
    assert boat == pytest.approx(renters * rent + (1 - renters) * own, abs=0.005)
    assert [bool(note) for note in decisions.notes] == [False, False, True]
    assert len(caught) == 1
    pd.testing.assert_frame_equal(decisions[:2], decided(rows[:2]), check_exact=True)


def test_a_gap_in_a_column_that_had_none_is_averaged_over_it():
    with pytest.warns(bp.BayesppWarning, match="income"):
        [found] = decided({"income": [np.nan], "debt": [11], "home": ["own"]})["p[bad]"]
    assert found == pytest.approx(
        decided(loans().assign(debt=11, home="own"))["p[bad]"].mean(), abs=0.01
    )


def test_a_mostly_unseen_column_is_an_error_only_in_a_large_input():
    rows = loans(200).assign(home="boat")
    assert len(decided(rows[:3])) == 3
    with pytest.raises(DataError, match=r"'home'.*200 of 200"):
        decided(rows)


def test_a_new_group_has_one_fresh_effect():
    rng = np.random.default_rng(0)
    clinic = np.repeat(list("ABC"), 30)
    data = {"clinic": clinic, "y": np.repeat([-2.0, 0, 2], 30) + rng.normal(size=90)}
    fit = bp.fit("y ~ (1 | clinic)", data, seed=0)
    predictive = fit.predict({"clinic": ["D", "D", "E", "A"]})
    effects = (
        (predictive.to_xarray()["mean"] - fit.posterior["Intercept"]).to_numpy().reshape(-1, 4)
    )
    np.testing.assert_array_equal(effects[:, 0], effects[:, 1])
    assert abs(np.corrcoef(effects[:, 0], effects[:, 2])[0, 1]) < 0.1
    assert predictive.std()[0] > 1.5 * predictive.std()[3]
    assert fit.predict({"clinic": ["E"]}).mean()[0] == predictive.mean()[2]


def test_rows_with_gaps_stay_and_being_missing_predicts(workspace):
    data = pd.read_csv("models/credit/loans.csv")
    fit = bp.fit("Status ~ Income", data, seed=0)
    rows = pd.DataFrame({"Income": [52, None, 31]}, index=[7, 7, 3])
    decisions = bp.Policy(fit, LOSS).decide(rows)
    assert list(decisions.index) == [7, 7, 3]
    assert list(decisions.notes) == ["", "Income is missing", ""]
    rate = (data.Status[data.Income.isna()] == "bad").mean()
    assert decisions["p[bad]"].iloc[1] == pytest.approx(rate, abs=0.02)
    with pytest.warns(bp.BayesppWarning, match="Every row lacks 'Income'") as caught:
        fit.predict({"Income": [np.nan] * 60})
    assert caught[0].filename == __file__


def test_rows_without_a_target_are_left_out_and_counted():
    data = loans(100)
    data.loc[:6, "status"] = None
    with pytest.warns(bp.BayesppWarning, match="7 of 100 rows"):
        fit = bp.fit("status ~ income", data, seed=0)
    assert list(bp.Policy(fit, LOSS).evaluate().losses.index) == list(range(7, 100))


def test_training_state_is_kept_and_training_shape_is_not():
    age = np.linspace(20, 60, 40)
    data = pd.DataFrame(
        {"age": age, "y": (age - 35) ** 2 + np.random.default_rng(0).normal(0, 20, 40)}
    )
    policy = bp.Policy(bp.fit("y ~ poly(age, 2)", data, seed=0), bp.Linear(3, 1))
    cost = policy.evaluate().cost
    near, far = (policy.decide({"age": ages}).iloc[0] for ages in ([45, 46, 47], [45, 20, 70]))
    pd.testing.assert_series_equal(near, far, rtol=1e-12)
    assert [len(policy.decide(data[["age"]][:count])) for count in (0, 1, 6, 40)] == [0, 1, 6, 40]
    assert policy.evaluate().cost == cost


def test_a_value_in_the_wrong_unit_is_noted():
    assert (decided(loans(300)).notes == "").all()
    notes = decided(loans(2).assign(income=lambda d: 1000 * d.income)).notes
    assert (notes == "income is far outside the training range").all()


@pytest.mark.parametrize(("family", "loss"), [("logistic", bp.ZeroOne()), ("normal", bp.Squared())])
def test_memory_is_set_by_the_block(family, loss):
    policy, rows = bp.Policy(fitted(family), loss), table(family, 12_000)
    tracemalloc.start()
    policy.decide(rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    from bayespp.support.parallel import cores

    assert peak < 40e6 * min(cores(), 8)  # all the rows under all draws would take 384e6


def test_a_text_column_of_many_levels_stays_sparse():
    rng = np.random.default_rng(0)
    shop, effects = np.arange(10_000) % 1000, rng.normal(0, 3, 1000)
    data = pd.DataFrame({"shop": [f"s{k}" for k in shop], "y": rng.normal(effects[shop])})
    with pytest.warns(bp.BayesppWarning, match=r"fitted as \(1 \| shop\)"):
        fit = bp.fit("y ~ .", data, draws=250, seed=0)
    assert fit.model.design.width == 1
    assert (fit.predict(data[:1000]).mean() - effects).std() == pytest.approx(0.1**0.5, rel=0.1)
    assert bp.Policy(fit, bp.Squared()).decide({"shop": ["new"]}).notes[0] == "shop is a new group"


def test_unknown_levels_of_a_wide_column_are_averaged_in_bounded_memory():
    data = {"shop": [f"s{k % 300}" for k in range(1500)], "y": np.arange(1500) % 7}
    priors = {"sd(weights)": 1, "sigma": 2}
    fit = bp.fit("y ~ shop", data, priors=priors, sampler="metropolis", draws=100, chains=2, seed=0)
    predictive = fit.predict({"shop": ["new"] * 250 + ["s0"] * 250})
    tracemalloc.start()
    means = predictive.mean()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert means[0] == pytest.approx(3, abs=0.1)
    assert peak < 130e6


def test_raw_scales_sample_as_well_as_standard_ones():
    data = loans().assign(income=lambda d: d.income * 1e9, debt=lambda d: d.debt + 1e9)
    fit = bp.fit("status ~ income + debt + home", data, seed=0)
    assert fit.diagnostics.sampler == loan_fit().diagnostics.sampler
    assert fit.diagnostics.min_ess == pytest.approx(loan_fit().diagnostics.min_ess, rel=0.2)
    assert fit.summary().loc["income", "mean"] * 1e9 == pytest.approx(
        loan_fit().summary().loc["income", "mean"], rel=0.02
    )


@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_counts_are_never_rounded(family):
    with pytest.raises(DataError, match=r"row 0: 'y' is 0\.9"):
        bp.fit("y ~ 1", {"y": [0.9, 1.8, 2.0]}, family=family)
    assert bp.fit("y ~ 1", {"y": [1.0, 2.0]}, family=family, seed=0).diagnostics.ok


def test_constant_repeated_and_identifying_columns_are_named():
    data = loans().assign(term_months=36, again=lambda d: d.debt, ref=[f"R{k}" for k in range(600)])
    with pytest.warns(bp.BayesppWarning) as caught:
        fit = bp.fit("status ~ .", data, seed=0)
    for words in ("'term_months' is constant", "'again' repeats 'debt'", "'ref' differs"):
        assert words in str(caught[0].message)
        assert words in repr(fit)
    assert fit.diagnostics.ok
    assert len(fit.summary()) == 7


def test_a_tiny_class_gives_finite_unsure_probabilities():
    rng = np.random.default_rng(0)
    data = (
        pd.DataFrame(rng.normal(size=(33, 5))).add_prefix("x").assign(y=["ok"] * 30 + ["fraud"] * 3)
    )
    fraud = (
        bp.fit("y ~ .", data, family="qda", seed=0)
        .predict(data.assign(x0=rng.normal(size=33)))
        .probabilities()["fraud"]
    )
    assert fraud.between(1e-5, 0.99).all()


def test_awkward_names_fit_save_and_load(tmp_path):
    names = ["debt/income", "age ", "年收入", "p", "sigma", "chain", "Intercept", "weights"]
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 9)), columns=[*names, "draw"])
    fit = bp.fit(
        "draw ~ . + `debt/income`:年收入", data, priors={"`sigma`": 0.5, "sigma": 2}, seed=0
    )
    fit.save(tmp_path / "名.nc")
    summary = bp.Fit.load(tmp_path / "名.nc").summary()
    assert summary.index.is_unique
    assert list(summary.loc[["`sigma`", "sigma"], "mean"]) == pytest.approx([0.5, 2])
    assert {"debt/income", "age", "年收入", "`Intercept`", "debt/income:年收入"} < set(
        summary.index
    )


@pytest.mark.parametrize("formula", ["y ~ loan amount + x", "y ~ debt-ratio", "y ~ x debt"])
def test_a_half_read_formula_suggests_backticks(formula):
    data = dict.fromkeys(["y", "x", "loan amount", "debt", "ratio", "debt-ratio"], (1.0, 2, 4))
    with pytest.raises(SpecError, match="backticks"):
        bp.fit(formula, data)


def test_a_saved_smooth_decides_alike_in_a_new_process_without_the_samplers(tmp_path):
    policy = bp.Policy(bp.fit("status ~ s(income) + home", loans(), seed=0), LOSS)
    policy.save(tmp_path / "policy.nc")
    rows = loans(20, seed=1)
    rows.astype({"home": pd.CategoricalDtype(["rent", "own"])}).to_parquet(
        tmp_path / "rows.parquet"
    )
    code = """
import sys, pandas as pd, bayespp as bp
bp.Policy.load("policy.nc").decide(pd.read_parquet("rows.parquet")).to_parquet("out.parquet")
print([name for name in sys.modules if name.startswith(("pymc", "arviz", "pytensor", "sklearn"))])
"""
    assert run_python(code, cwd=tmp_path).stdout == "[]\n"
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out.parquet"), policy.decide(rows), check_exact=True
    )


@pytest.mark.parametrize("seed", [lambda: 7, lambda: np.random.default_rng(7)])
def test_seeds_repeat_and_leave_the_global_state_alone(seed, tmp_path):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (bp.fit("status ~ income", loans(), seed=seed()) for _ in range(2))
    assert first.posterior.identical(second.posterior)
    first.save(tmp_path / "fit.nc")
    assert bp.Fit.load(tmp_path / "fit.nc").posterior.identical(first.posterior)
    assert not first.posterior.identical(bp.fit("status ~ income", loans(), seed=8).posterior)
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002
