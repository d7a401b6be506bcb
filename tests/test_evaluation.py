"""Leave-one-out cost against brute force and fresh rows; held-out figures against arithmetic."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulated import ALL_FAMILIES, LOAN_COSTS, arguments, fitted, loan_fit, loans, table

import bayespp as bp
from bayespp.errors import DataError, SpecError

LOSS = bp.CostMatrix(LOAN_COSTS)
FIXED = {"Intercept": bp.Prior("Normal", sigma=10), "weights": bp.Prior("Normal", sigma=3)}


@pytest.mark.parametrize("family", ["logistic", "normal"])
def test_leave_one_out_agrees_with_refits_despite_an_outlier(family):
    data, priors, loss = table(family, 24), FIXED, bp.ZeroOne()
    data.loc[0, ["z", "y"]] = (9.0, "yes") if family == "logistic" else (5.0, 15.0)
    if family == "normal":
        priors, loss = FIXED | {"sigma": bp.Prior("HalfNormal", sigma=3)}, bp.Linear(3, 1)

    def policy(rows):
        return bp.Policy(bp.fit("y ~ z", rows, priors=priors, seed=0), loss)

    evaluation = policy(data).evaluate()
    brute = pd.concat(policy(data.drop(index=row)).decide(data.loc[[row]]) for row in data.index)
    assert evaluation.refitted_rows >= 1
    if family == "logistic":
        np.testing.assert_allclose(evaluation.probabilities["yes"], brute["p[yes]"], atol=0.025)
        assert (evaluation.actions == brute.action)[brute.margin > 0.05].all()
    else:
        assert (abs(evaluation.actions - brute.action) < 8 * brute.action_mcse).all()
        assert evaluation.cost == pytest.approx(loss(brute.action, data.y, {}).mean(), rel=0.01)


def noise(seed, rows):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 51))).add_prefix("x")


@pytest.mark.slow
@pytest.mark.parametrize("classes", [False, True])
def test_on_pure_noise_leave_one_out_matches_fresh_rows(classes):
    costs = []
    for seed in range(10):
        data, fresh = (noise(s, n) for s, n in ((seed, 100), (seed + 100, 2000)))
        if classes:
            data, fresh = (each.assign(x0=each.x0 > 0) for each in (data, fresh))
        policy = bp.Policy(
            bp.fit("x0 ~ .", data, priors=FIXED, seed=seed),
            bp.ZeroOne() if classes else bp.Squared(),
        )
        costs.append([policy.evaluate(rows).cost for rows in (None, fresh)])
    left_out, fresh = np.transpose(costs)
    assert left_out.mean() == pytest.approx(fresh.mean(), abs=3 * stats.sem(left_out - fresh))


@pytest.mark.parametrize("family", ALL_FAMILIES)
def test_every_family_is_evaluated_worse_than_in_sample_but_near_it(family):
    data = table(family, 60)
    fit = bp.fit("y ~ x + z + colour", data, seed=0, draws=500, chains=2, **arguments(family))
    policy = bp.Policy(fit, bp.ZeroOne() if fit.classes else bp.Absolute())
    evaluation = policy.evaluate()
    predictive = fit.predict(data)
    if fit.classes:
        in_sample = np.log(predictive.probabilities().to_numpy()[range(60), evaluation.cases.y])
    else:
        in_sample = predictive.logpdf(data.y)
    assert in_sample.mean() - 0.4 < evaluation.log_score < in_sample.mean()
    assert policy.evaluate(pd.concat([data, data])).cost == pytest.approx(evaluation.cost, rel=0.02)
    assert evaluation.baselines.loc["perfect information", "cost"] == pytest.approx(0, abs=1e-9)
    assert json.loads(json.dumps(evaluation.to_dict(), allow_nan=False))["cost"] == evaluation.cost


def test_the_training_table_is_recognised_in_any_order_and_after_loading(tmp_path):
    policy = bp.Policy(loan_fit(), LOSS)
    policy.save(tmp_path / "policy.nc")
    loaded = bp.Policy.load(tmp_path / "policy.nc")
    with pytest.raises(DataError, match="no training rows"):
        loaded.evaluate()
    loans().sample(frac=1, random_state=0).to_csv(tmp_path / "loans.csv", index=False)
    again = loaded.evaluate(pd.read_csv(tmp_path / "loans.csv"))
    assert (again.method, again.cost) == ("leave-one-out", pytest.approx(policy.evaluate().cost))


def test_a_row_with_constant_likelihood_is_harmless():
    data = pd.DataFrame({"x": [0, 0, 1, -1, 2, -2, 1, -1] * 5, "y": [1, 0, 1, 0, 1, 0, 0, 1] * 5})
    evaluation = bp.Policy(bp.fit("y ~ 0 + x", data, seed=0), bp.ZeroOne()).evaluate()
    assert evaluation.refitted_rows == 0
    assert evaluation.probabilities.loc[0, 1] == pytest.approx(0.5)


def test_case_weights_leave_out_one_unit():
    data = table("normal", 15).assign(n=np.arange(15) % 3 + 1)
    weighted = bp.fit("y ~ z", data, case_weights="n", seed=0)
    repeated = bp.fit("y ~ z", data.loc[data.index.repeat(data.n)], seed=0)
    first, second = (bp.Policy(fit, bp.Squared()).evaluate() for fit in (weighted, repeated))
    assert (first.cost, first.se) == pytest.approx((second.cost, second.se), rel=0.02)


def test_leaving_out_groups_shows_what_new_groups_cost():
    rng = np.random.default_rng(0)
    effects = rng.normal(0, 3, 8)
    data = pd.DataFrame(
        {"g": np.repeat(range(8), 10), "y": np.repeat(effects, 10) + rng.normal(size=80)}
    )
    policy = bp.Policy(bp.fit("y ~ (1 | g)", data, seed=0), bp.Squared())
    others = (data.y.sum() - data.groupby("g").y.transform("sum")) / 70
    by_group = policy.evaluate(groups="g")
    assert by_group.cost == pytest.approx(((data.y - others) ** 2).mean(), rel=0.05)
    assert by_group.se == pytest.approx(by_group.losses.groupby(data.g).mean().sem())
    assert policy.evaluate().cost < 1.6 < by_group.cost


def test_held_out_figures_are_plain_arithmetic():
    policy, rows = bp.Policy(loan_fit(), LOSS), loans(400, seed=1)
    evaluation, decisions, bad = policy.evaluate(rows), policy.decide(rows), rows.status == "bad"

    def losses(approve, cost=5):
        return pd.Series(np.where(approve, cost * bad, ~bad), dtype=float)

    own, risk = losses(decisions.action == "approve"), decisions["p[bad]"]
    assert (evaluation.cost, evaluation.se) == pytest.approx((own.mean(), own.sem()))
    assert evaluation.promised == pytest.approx(decisions.expected_loss.mean())
    assert evaluation.log_score == pytest.approx(np.log(risk.where(bad, 1 - risk)).mean())
    assert evaluation.class_risks.to_dict() == pytest.approx(
        own.groupby(rows.status).mean().to_dict()
    )
    np.testing.assert_array_equal(evaluation.confusion, pd.crosstab(decisions.action, rows.status))
    np.testing.assert_allclose(
        evaluation.baselines.cost, [(~bad).mean(), losses(risk < 0.5).mean(), 0]
    )
    assert evaluation.baselines.saving_se.iloc[1] == pytest.approx((losses(risk < 0.5) - own).sem())
    doubled = evaluation.sensitivity().query("action == 'approve' and factor == 2").iloc[0]
    assert doubled.cost == pytest.approx(losses(risk < 1 / 11, 10).mean())
    assert doubled.changed == pytest.approx(risk.between(1 / 11, 1 / 6).mean())
    bins = evaluation.calibration().query("`class` == 'bad'")
    np.testing.assert_allclose(bins.observed, bad.groupby(pd.qcut(risk, 10)).mean())


@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_intervals_cover_as_stated(family):
    fit = bp.fit("y ~ x + z + colour", table(family, 3000), family=family, seed=0, draws=250)
    calibration = bp.Policy(fit, bp.Squared()).evaluate(table(family, 2000, seed=1)).calibration()
    assert (abs(calibration.observed - calibration.predicted) < 4 * calibration.se).all()


def test_comparison_is_paired():
    policies = {
        "weak": bp.Policy(bp.fit("status ~ debt", loans(), seed=0), LOSS),
        "strong": bp.Policy(loan_fit(), LOSS),
    }
    ranking = bp.compare(policies)
    extra = policies["weak"].evaluate().losses - policies["strong"].evaluate().losses
    assert list(ranking.index) == ["strong", "weak"]
    assert tuple(ranking.loc["weak", ["difference", "difference_se"]]) == pytest.approx(
        (extra.mean(), extra.sem())
    )
    with pytest.raises(SpecError, match="same rows"):
        bp.compare(policies | {"other": bp.Policy(bp.fit("status ~ debt", loans(seed=1)), LOSS)})


def test_reasons_name_the_columns_that_push_toward_the_action():
    rows = pd.DataFrame({"income": [15.0, 52, 80], "debt": [10.5, 24, 10.5], "home": "own"})
    reasons = bp.Policy(loan_fit(), LOSS).explain(rows)
    assert list(reasons.action) == ["decline", "decline", "approve"]
    assert list(reasons.column_1) == ["income", "debt", "income"]
    assert reasons.reason_1[0].startswith("income is 15 (typical: 5")
    assert (reasons.filter(like="push").stack().dropna() > 0).all()

    fit = fitted("normal")
    moved = (
        bp.Policy(fit, bp.Squared()).explain({"x": [20.0], "z": [0], "colour": ["blue"]}).iloc[0]
    )
    expected = fit.summary().loc["x", "mean"] * (20 - table("normal").x.median())
    assert (moved.column_1, moved.push_1) == ("x", pytest.approx(expected, rel=0.05))


def test_groups_given_as_a_series_are_matched_by_label():
    data = table("normal", 60).assign(y=lambda d: d.y + 5 * (d.clinic > "c2"))
    policy = bp.Policy(bp.fit("y ~ (1 | clinic)", data, seed=0), bp.Squared())
    assert policy.evaluate(groups=data.clinic[::-1]).cost == policy.evaluate(groups="clinic").cost


def test_a_refit_keeps_terms_that_its_own_rows_could_not_support():
    data = table("normal", 40).assign(k=[9, *np.arange(39) % 2])
    data.loc[0, "y"] = 30
    evaluation = bp.Policy(bp.fit("y ~ poly(k, 2)", data, seed=0), bp.Absolute()).evaluate()
    assert evaluation.refitted_rows >= 1
    assert evaluation.losses[0] > 10


def test_leaving_a_row_out_never_takes_its_action_away():
    loss = bp.CustomLoss("abs(action - outcome)", actions=[0, 1, 2, 5])
    fit = bp.fit("y ~ x + z + colour", table("normal", 150), draws=250, seed=0)
    assert bp.Policy(fit, loss, bp.CVaR(0.2)).evaluate().undecided == 0


def test_policies_are_ranked_on_the_rows_that_all_of_them_decide():
    fit, rows = fitted("gamma"), table("gamma", seed=1)
    rows = rows.assign(price=np.where(rows.x > 50, np.nan, 1.1))
    policies = {
        "patchy": bp.Policy(fit, bp.Linear("price", 1)),
        "whole": bp.Policy(fit, bp.Linear(1, 1)),
    }
    with pytest.warns(bp.BayesppWarning, match="count for none"):
        ranking = bp.compare(policies, rows)
    assert list(ranking.index) == ["whole", "patchy"]
    assert ranking.cost["whole"] == pytest.approx(policies["whole"].evaluate(rows.dropna()).cost)
