"""Named actions on a numeric target, against each draw's closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulated import NUMERIC_FAMILIES, SCIPY, fitted, table

import bayespp as bp
from bayespp.cli import main
from bayespp.deployment.batch import Stream
from bayespp.errors import SpecError
from bayespp.tables import Table

RADON = bp.CustomLoss({"remediate": 700, "wait": "360 * exp(outcome)"})
ROWS = table("normal", 120, seed=1)


def parameters_by_draw(fit, rows):
    draws = fit.predict(rows).to_xarray().drop_vars(["mean", "std"])
    return [values.to_numpy().reshape(-1, len(rows)).T for values in draws.values()]


def waiting_risks(rows):
    eta, sigma = parameters_by_draw(fitted("normal"), rows)
    return 360 * np.exp(eta + sigma**2 / 2)


def assert_table_of(decisions, names, by_draw):
    """`by_draw` is (rows, actions, draws)."""
    risks, rows = by_draw.mean(axis=2), np.arange(len(by_draw))
    best, second = np.argsort(risks, axis=1)[:, :2].T
    gap = by_draw[rows, second] - by_draw[rows, best]
    error = by_draw.std(axis=2).max(axis=1) / np.sqrt(by_draw.shape[2]) + 1e-6
    assert list(decisions.action) == [names[at] for at in best]
    assert list(decisions.runner_up) == [names[at] for at in second]
    assert (abs(decisions.expected_loss - risks[rows, best]) < error).all()
    assert (abs(decisions.margin - gap.mean(axis=1)) < error).all()
    wins = by_draw.argmin(axis=1) == best[:, None]
    np.testing.assert_allclose(decisions.p_best, wins.mean(axis=1), atol=0.01)
    evpi = risks[rows, best] - by_draw.min(axis=1).mean(axis=1)
    assert (abs(decisions.evpi - evpi) < error).all()
    return gap


def test_the_table_meets_the_lognormal_mean_of_each_draw():
    decisions, waiting = bp.Policy(fitted("normal"), RADON).decide(ROWS), waiting_risks(ROWS)
    gap = assert_table_of(
        decisions, list(RADON.loss), np.stack([np.full_like(waiting, 700), waiting], 1)
    )
    assert decisions.p_best.min() < 0.7
    assert 0.8 < np.median(decisions.margin_mcse / stats.sem(gap, axis=1)) < 2
    assert list(decisions.columns[-4:]) == ["mean", "q05", "q95", "notes"]
    np.testing.assert_allclose(
        bp.expected_losses(fitted("normal").predict(ROWS), RADON).wait,
        waiting.mean(axis=1),
        rtol=1e-3,
    )


@pytest.mark.parametrize("family", NUMERIC_FAMILIES)
def test_jumps_windows_and_lines_meet_scipy_under_every_family(family):
    fit, rows = (
        fitted(family).thinned(1000),
        table(family, 40, seed=1).assign(price=np.linspace(5, 15, 40)),
    )
    loss = bp.CustomLoss(
        {
            "insure": "3 + 0.2 * outcome",
            "risk it": "price * (outcome >= 2)",
            "hedge": lambda y: np.where((y > 0.9) & (y < 1.1), 30.0, 2.0),
        }
    )
    each, price = SCIPY[family](*parameters_by_draw(fit, rows)), rows[["price"]].to_numpy()
    risks = [
        3 + 0.2 * each.mean(),
        price * each.sf(2 - 1e-9),
        2 + 28 * (each.cdf(1.1) - each.cdf(0.9)),
    ]
    assert_table_of(bp.Policy(fit, loss).decide(rows), list(loss.loss), np.stack(risks, axis=1))


@pytest.mark.parametrize("rule", [bp.Bayes(), bp.CVaR(0.2), bp.Capacity({"remediate": 0.1})])
def test_they_save_stream_explain_evaluate_and_report(rule, tmp_path):
    policy = bp.Policy(fitted("normal").thinned(400), RADON, rule)
    whole = policy.decide(ROWS)
    policy.save(tmp_path / "policy.nc")
    loaded = bp.Policy.load(tmp_path / "policy.nc")
    chunks = Stream(lambda: (Table.of(ROWS[start : start + 7]) for start in range(0, 120, 7)))
    pd.testing.assert_frame_equal(pd.concat(loaded.decide_chunks(chunks)), whole, rtol=1e-9)
    assert list(loaded.decide(ROWS[:0]).columns) == list(whole.columns)
    assert list(loaded.explain(ROWS).action) == list(whole.action)

    evaluation, waiting = loaded.evaluate(ROWS), 360 * np.exp(ROWS.y)
    assert evaluation.cost == pytest.approx(waiting.where(whole.action == "wait", 700).mean())
    assert evaluation.promised == pytest.approx(whole.expected_loss.mean())
    is_limited = isinstance(rule, bp.Capacity)
    savings = (waiting - 700).clip(lower=0).nlargest(12 if is_limited else 120)
    assert evaluation.baselines.cost["perfect information"] == pytest.approx(
        waiting.mean() - savings.sum() / 120
    )
    policy.report(tmp_path / "report.html")
    blind = "At random, within the limits" if is_limited else "Always “remediate”"
    assert blind in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_capacity_goes_to_the_rows_that_gain_most():
    decisions = bp.Policy(fitted("normal"), RADON, bp.Capacity({"remediate": 9})).decide(ROWS)
    worst = np.argsort(-waiting_risks(ROWS).mean(axis=1))[:9]
    assert set(decisions.index[decisions.action == "remediate"]) == set(worst)
    listed = bp.CustomLoss("abs(action - outcome)", actions=[0, 1])
    assert bp.Policy(fitted("normal"), listed, bp.Capacity({1: 9})).decide(ROWS).action.sum() == 9


def test_cvar_compares_the_lognormal_tails():
    eta, sigma = (each.mean(axis=1) for each in parameters_by_draw(fitted("normal"), ROWS))
    tail = 360 * np.exp(eta + sigma**2 / 2) * stats.norm.cdf(sigma + stats.norm.ppf(0.5)) / 0.5
    actions = bp.Policy(fitted("normal"), RADON, bp.CVaR(0.5)).decide(ROWS).action
    assert ((actions == "remediate") == (tail > 700))[abs(np.log(tail / 700)) > 0.1].all()


def test_a_push_is_the_change_in_the_lead():
    row = pd.DataFrame({"x": [75.0], "z": [0.0], "colour": ["blue"]})
    reason = bp.Policy(fitted("normal"), RADON).explain(row).iloc[0]
    actual, typical = waiting_risks(
        pd.concat([row, row.assign(x=table("normal").x.median())])
    ).mean(axis=1)
    assert (reason.action, reason.column_1) == ("remediate", "x")
    assert reason.push_1 == pytest.approx(actual - typical, rel=0.1)


def test_an_infinite_or_missing_loss_gives_no_action():
    for family in ("student", "lognormal"):
        with pytest.raises(SpecError, match="no finite expectation"):
            bp.Policy(fitted(family), RADON).decide(ROWS)
    fit = bp.fit(
        "y ~ z", table("gamma"), family="gamma", priors={"Intercept": 0, "z": 1, "alpha": 1}
    )
    loss = bp.CustomLoss({"act": "fee", "wait": "exp(0.1 * outcome)"})
    decisions = bp.Policy(fit, loss).decide({"z": np.log([2, 15, 2]), "fee": [3, 3, np.nan]})
    assert decisions.expected_loss[0] == pytest.approx(1 / (1 - 0.2), rel=1e-3)
    assert list(decisions.action.isna()) == [False, True, True]
    assert "not finite" in decisions.notes[1]
    assert "needs fee" in decisions.notes[2]


def test_bare_draws_of_the_outcome_give_the_action_but_no_p_best():
    outcomes = stats.norm.ppf(np.arange(0.5, 4000) / 4000)
    decision = bp.decide(bp.NumericPredictive.from_draws(outcomes), RADON).iloc[0]
    assert (decision.action, decision.expected_loss) == (
        "wait",
        pytest.approx(360 * np.exp(0.5), rel=0.01),
    )
    assert decision[["p_best", "evpi"]].isna().all()


def test_on_numeric_classes_they_are_a_cost_matrix():
    fit, rows = fitted("ordinal"), table("ordinal", 20, seed=1)
    matrix = {"act": dict.fromkeys(range(4), 3), "wait": {k: k**2 for k in range(4)}}
    named = bp.Policy(fit, bp.CustomLoss({"act": 3, "wait": "outcome ** 2"})).decide(rows)
    pd.testing.assert_frame_equal(named, bp.Policy(fit, bp.CostMatrix(matrix)).decide(rows))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bp.CustomLoss({"act": 1}), "two or more"),
        (lambda: bp.CustomLoss({"act": 1, "wait": "action"}), "not `action`"),
        (lambda: bp.CustomLoss({"act": 1, "wait": lambda a, y: y}), "just the outcome"),
        (lambda: bp.CustomLoss({"act": 1, "wait": None}), "The loss of 'wait'"),
        (lambda: bp.CustomLoss({"act": 1, "wait": 2}, bounds=(0, 1)), "leave out"),
        (lambda: bp.Policy(fitted("logistic"), RADON), "Use a CostMatrix"),
        (lambda: bp.Policy(fitted("normal"), RADON, bp.Minimax()), "target with classes"),
        (lambda: bp.Policy(fitted("normal"), RADON, bp.Capacity({"wiat": 1})), "mean 'wait'"),
        (lambda: bp.Policy(fitted("normal"), bp.Squared(), bp.Capacity({1: 1})), "Name them"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(SpecError, match=message):
        make()


def test_the_problem_file_and_the_estimator_take_them(tmp_path, capsys):
    from bayespp.sklearn import DecisionRegressor

    ROWS.to_csv(tmp_path / "homes.csv", index=False)
    (tmp_path / "problem.toml").write_text(
        '[data]\ntrain = "homes.csv"\nnew = "homes.csv"\n'
        '[model]\nformula = "y ~ x"\ndraws = 200\nseed = 0\n'
        '[loss]\ntype = "custom"\nloss = { remediate = 700, wait = "360 * exp(outcome)" }\n'
        '[rule]\ntype = "capacity"\nlimits = { remediate = 5 }\n'
    )
    assert main(["run", str(tmp_path / "problem.toml"), "--out", str(tmp_path / "out")]) == 0
    assert "wait 115, remediate 5" in capsys.readouterr().out
    estimator = DecisionRegressor(RADON, draws=200, random_state=0).fit(ROWS[["x"]], ROWS.y)
    paid = np.where(estimator.predict(ROWS[["x"]]) == "wait", 360 * np.exp(ROWS.y), 700)
    assert estimator.score(ROWS[["x"]], ROWS.y) == pytest.approx(-paid.mean())


def known(family, **priors):
    return bp.fit("y ~ 1", table(family, 10), family=family, priors=priors, draws=500)


def risks_of(fit, loss):
    return bp.expected_losses(fit.predict({"x": [0]}), bp.CustomLoss(loss)).iloc[0]


@pytest.mark.parametrize(
    "fit",
    [
        lambda: known("normal", Intercept=60, sigma=10),
        lambda: known("normal", Intercept=30, sigma=8),
        lambda: known("gamma", Intercept=0, alpha=0.4),
    ],
)
def test_a_pole_within_reach_gives_no_risk(fit):
    assert risks_of(fit(), {"a": 2, "b": "100 / outcome"}).isna().all()


def test_what_happens_only_far_out_costs_next_to_nothing():
    safe = risks_of(
        known("poisson", Intercept=-1), {"a": "max(outcome - 9, 0)", "b": "3 * (outcome > 15)"}
    )
    assert (abs(safe) < 1e-9).all()
    logs = risks_of(known("normal", Intercept=65, sigma=10), {"a": 1, "b": "log(outcome)"})
    assert logs.b == pytest.approx(stats.norm(65, 10).expect(np.log, lb=1, ub=130), rel=1e-4)
    inverse = risks_of(known("gamma", Intercept=0, alpha=4), {"a": 1, "b": "1 / outcome"})
    assert inverse.b == pytest.approx(4 / 3, rel=1e-3)


def test_cvar_counts_an_event_too_rare_for_the_nodes():
    fit = bp.fit("y ~ z", table("normal"), priors={"Intercept": 0, "z": 1, "sigma": 1})
    policy = bp.Policy(fit, bp.CustomLoss({"a": 100, "b": "1e6 * (outcome > 3)"}), bp.CVaR(0.05))
    edge = 3 - stats.norm.isf(100 * 0.05 / 1e6)
    assert list(policy.decide({"z": [edge - 0.002, edge + 0.002]}).action) == ["b", "a"]


def test_a_limit_does_not_rank_nearly_tied_rows_by_their_own_outcomes():
    rng = np.random.default_rng(0)
    claims = pd.DataFrame({"y": rng.exponential(size=400), "size": rng.normal(1, 1e-4, 400)})
    fit = bp.fit("y ~ 1", claims, family="gamma", draws=500, chains=2, seed=0)
    loss = bp.CustomLoss({"cede": 0.5, "keep": "size * outcome"})
    is_ceded = bp.Policy(fit, loss, bp.Capacity({"cede": 0.25})).evaluate().actions == "cede"
    assert is_ceded.sum() == pytest.approx(100, abs=2)
    assert claims.y[is_ceded].mean() == pytest.approx(claims.y.mean(), abs=3 / 100**0.5)
