"""Evaluating a policy when some outcomes are only known to be at least what was seen."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import bayespp as bp
from bayespp.cli import main
from bayespp.evaluation import FollowUpError
from bayespp.evaluation.follow_up import FollowUp
from bayespp.evaluation.outcomes import Outcomes
from bayespp.fitting.validation.giveaways import giveaways
from bayespp.fitting.validation.unseen import UnseenRows
from bayespp.models.dependence.kaplan_meier import cox_index
from bayespp.report import write_report
from bayespp.report.checks import checks
from bayespp.report.context import ReportContext

QUICK = {"draws": 500, "chains": 2, "seed": 0}
REPLACE = bp.CustomLoss({"replace": 1000, "wait": "3000 * (outcome <= 20)"})


def lives(count=500, seed=0, end=np.inf, drift=0.0, shape=None):
    """`y` is what was seen of `outcome`. With `drift`, short lives are censored sooner."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count)
    outcome = 35 * np.exp(0.6 * x) * (rng.weibull(1.5, count) if shape is None else shape(rng))
    limit = np.minimum(42 * np.exp(drift * x) * rng.exponential(size=count), end)
    seen = {"y": np.minimum(outcome, limit), "seen": outcome <= limit}
    return pd.DataFrame({"x": x, **seen, "outcome": outcome})


@cache
def fitted():
    return bp.fit("Surv(y, seen) ~ x", lives(), **QUICK)


@cache
def evaluated():
    return bp.Policy(fitted(), REPLACE).evaluate()


def uncensored(rows):
    return rows.assign(y=rows["outcome"], seen=True)


def kaplan_meier(y, seen):
    y, seen = np.asarray(y, float), np.asarray(seen)
    return stats.ecdf(stats.CensoredData(y[seen], right=y[~seen])).sf.evaluate


def failed(policy, evaluation):
    found = checks(ReportContext(policy.fit, policy.strategy, evaluation))
    return {check.title for check in found if not check.passed}


def test_whatever_the_model_like_rows_average_to_kaplan_meier_with_ties():
    rng = np.random.default_rng(0)
    outcome, limit = rng.integers(1, 12, (2, 2000)).astype(float)
    y, seen = np.minimum(outcome, limit), outcome <= limit
    follow_up = FollowUp.estimated(y, ~seen, np.ones(2000), np.zeros((2000, 1)))
    far_too_short = np.tile(np.linspace(0, 4, 32), (2000, 1))
    outcomes = Outcomes.censored(y, far_too_short, follow_up)
    for time in (1, 4, 8):
        above = outcomes.estimate(lambda points, _, time=time: points > time).values
        assert above.mean() == pytest.approx(kaplan_meier(y, seen)(time), abs=1e-5)


def test_cox_recovers_a_proportional_hazard():
    rng = np.random.default_rng(0)
    x, (first, second) = rng.normal(size=4000), rng.exponential(size=(2, 4000))
    ends = first * np.exp(-0.8 * x)
    index, _ = cox_index(x[:, None], np.minimum(ends, second), ends < second, np.ones(4000))
    assert np.polyfit(x, index, 1)[0] == pytest.approx(0.8, abs=4 / 2000**0.5)


@pytest.mark.parametrize(
    ("loss", "rule"),
    [
        (REPLACE, bp.Capacity({"replace": 0.15})),
        (REPLACE, bp.CVaR(0.6)),
        (bp.Absolute(), None),
        (bp.CustomLoss("(action - min(outcome, 50)) ** 2", actions=[10, 25, 40]), None),
    ],
)
def test_costs_and_baselines_match_those_of_the_same_rows_uncensored(loss, rule):
    rows, policy = lives(800, seed=1), bp.Policy(fitted(), loss, rule)
    own, truth = policy.evaluate(rows), policy.evaluate(uncensored(rows))
    assert abs(own.cost - truth.cost) < 2 * own.se < truth.cost / 3
    gaps = abs(own.baselines - truth.baselines)
    assert (gaps["cost"] <= 2.5 * own.baselines["se"] + 1e-9).all()
    assert (gaps["saving"] <= 2.5 * own.baselines["saving_se"] + 1e-9).all()


def test_a_wrong_model_is_scored_honestly_when_drop_out_follows_risk():
    rows = lives(2500, seed=2, drift=1.0)
    rows["y"], rows["outcome"] = rows["y"] / 2, rows["outcome"] / 2
    policy = bp.Policy(fitted(), REPLACE)
    evaluation = policy.evaluate(rows)
    truth = np.where(evaluation.actions == "wait", 3000 * (rows["outcome"] <= 20), 1000).mean()
    assert abs(evaluation.cost - truth) < 2 * evaluation.se < (truth - evaluation.promised) / 3
    assert {"Its risks are off", "Costs are higher than forecast"} <= failed(policy, evaluation)


def test_a_true_model_passes_and_a_wrong_family_does_not():
    assert failed(bp.Policy(fitted(), REPLACE), evaluated()) == set()
    assert evaluated().coverage == pytest.approx(0.9, abs=3 * 0.3 / 500**0.5)
    rows = lives(shape=lambda rng: rng.choice([0.15, 1.5], 500) * rng.weibull(6, 500))
    policy = bp.Policy(bp.fit("Surv(y, seen) ~ x", rows, **QUICK), REPLACE)
    assert "Its risks are off" in failed(policy, policy.evaluate())


def test_a_closing_date_at_the_horizon_settles_every_loss():
    rows = lives(200, seed=3).assign(y=lambda t: t["outcome"].clip(upper=20))
    rows["seen"] = rows["outcome"] <= 20
    policy = bp.Policy(fitted(), REPLACE)
    own, truth = policy.evaluate(rows), policy.evaluate(uncensored(rows))
    np.testing.assert_allclose(own.losses, truth.losses, atol=0.01)
    assert own.se == pytest.approx(truth.se)


@pytest.mark.parametrize("horizon", [None, 45, 1e6])
def test_a_loss_beyond_the_follow_up_is_refused_with_one_that_is_not(horizon):
    named = {"replace": 1000, "wait": f"3000 * (outcome <= {horizon})"}
    loss, rows = bp.CustomLoss(named) if horizon else bp.Squared(), lives(200, seed=4, end=25)
    with pytest.raises(FollowUpError, match=r"min\(outcome, 25\)") as refusal:
        bp.Policy(fitted(), loss).evaluate(rows)
    with pytest.raises(FollowUpError):
        bp.compare({"kept": refusal.value.evaluation})


def test_a_small_part_beyond_the_follow_up_widens_the_error():
    loss = bp.CustomLoss({"replace": 1000, "wait": "3000 * (outcome <= 30)"})
    evaluation = bp.Policy(fitted(), loss).evaluate(lives(300, seed=5, end=25))
    assert "counted from the model" in evaluation.remarks[-1]
    assert evaluation.se > 1.1 * evaluation.mean_and_error(evaluation.losses)[1]


def test_case_weights_count_as_copies():
    rows = lives(150, seed=6).assign(n=np.resize([1, 2, 3], 150))
    fit = bp.fit("Surv(y, seen) ~ x", lives().assign(n=1), case_weights="n", **QUICK)
    copies = rows.loc[rows.index.repeat(rows["n"])].assign(n=1).reset_index()
    weighted, copied = (bp.Policy(fit, REPLACE).evaluate(t, groups=False) for t in (rows, copies))
    assert (weighted.cost, weighted.se) == pytest.approx((copied.cost, copied.se))


def test_survival_is_kaplan_meiers_and_gives_no_time_away():
    rows, table = lives(), evaluated().survival(bands=1)
    np.testing.assert_allclose(table["observed"], kaplan_meier(rows.y, rows.seen)(table["time"]))
    assert (abs(table["predicted"] - table["observed"]) < 3 * table["se"]).all()
    assert np.histogram(rows.y[rows.seen], [0, *table["time"]])[0].min() >= 5
    assert not (table["time"] % 1).any()
    lines = bp.plots.survival(evaluated(), bands=2, ax=Figure().subplots()).lines
    assert lines[0].get_ydata()[3] < lines[2].get_ydata()[3]


def test_the_decision_curve_is_that_of_kaplan_meier_among_the_treated():
    rows = lives(1000, seed=7)
    evaluation, risk = bp.Policy(fitted(), REPLACE).evaluate(rows), fitted().predict(rows).cdf(20)
    for level, benefit, se, _, _ in evaluation.decision_curve([0.1, 0.3, 0.5]).to_numpy():
        treated = rows[risk >= level]
        spared = kaplan_meier(treated.y, treated.seen)(20)
        wanted = len(treated) / 1000 * (1 - spared - spared * level / (1 - level))
        assert benefit == pytest.approx(wanted, abs=se)
    bins = evaluation.calibration(horizon=30)
    assert (abs(bins["observed"] - bins["predicted"]) < 4 * bins["se"]).all()
    with pytest.raises(FollowUpError, match="Take a horizon up to"):
        bp.Policy(fitted(), REPLACE).evaluate(lives(200, 8, end=25)).decision_curve(horizon=90)


def test_an_uncensored_number_has_a_decision_curve_at_a_horizon():
    rows = uncensored(lives(200, seed=9))
    evaluation = bp.Policy(fitted(), bp.Absolute()).evaluate(rows)
    acts = fitted().predict(rows).cdf(30) >= 0.5
    [benefit] = evaluation.decision_curve([0.5], horizon=30)["net_benefit"]
    assert benefit == pytest.approx((acts * np.where(rows.y <= 30, 1, -1)).mean())
    with pytest.raises(bp.BayesppError, match="horizon="):
        evaluation.decision_curve()


def test_shared_closing_dates_look_like_neither_a_giveaway_nor_copies():
    rng = np.random.default_rng(0)
    entry = rng.uniform(1, 100, 200).repeat(5)
    outcome = 600 * rng.weibull(1.5, 1000)
    rows = pd.DataFrame({"entry": entry, "y": np.minimum(outcome, entry), "seen": outcome < entry})
    fit = bp.fit("Surv(y, seen) ~ entry", rows, **QUICK)
    assert giveaways(fit.training, fit.model.columns, None) == ()
    assert UnseenRows.of(fit, None).groups is None
    late = fit.labelled_rows(rows.assign(entry=rows["seen"] + rng.normal(0, 0.01, 1000)))
    assert giveaways(late, fit.model.columns, None) == ("entry",)


def test_sold_out_counts_are_at_least_the_stock():
    rng = np.random.default_rng(0)
    outcome, stock = rng.poisson(2, 1500), rng.integers(1, 6, 1500)
    rows = pd.DataFrame({"y": np.minimum(outcome, stock), "seen": outcome < stock})
    fit = bp.fit("Surv(y, seen) ~ 1", rows[:300], family="poisson", **QUICK)
    loss = bp.CustomLoss({"drop": 5, "keep": "outcome <= 2"})
    evaluation = bp.Policy(fit.thinned(200), loss).evaluate(rows[300:])
    assert evaluation.cost == pytest.approx(stats.poisson(2).cdf(2), abs=3 * evaluation.se)
    assert evaluation.coverage == pytest.approx(0.9, abs=0.03)


def test_a_run_whose_cost_cannot_be_measured_still_decides(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lives(200, end=25).to_csv("rows.csv", index=False)
    Path("problem.toml").write_text(
        '[data]\ntrain = "rows.csv"\nnew = "rows.csv"\n[model]\nformula = "Surv(y, seen) ~ x"\n'
        'draws = 500\nchains = 2\nseed = 0\n[loss]\ntype = "linear"\nunder = 3\nover = 1\n'
    )
    assert main(["run", "problem.toml"]) == 0
    assert "cannot be measured" in capsys.readouterr().out
    assert pd.read_csv("out/decisions.csv")["action"].notna().all()
    figures = json.loads(Path("out/evaluation.json").read_text())
    assert (figures["cost"], figures["baselines"]) == (None, {})
    page = Path("out/report.html").read_text("utf-8")
    for words in ("cannot be measured", "Hidden by censoring", "Predicted and observed survival"):
        assert words in page
    assert main(["evaluate", "out/policy.nc", "rows.csv"]) == 2


def test_a_curve_marks_the_censored_rows():
    rows = lives(50)
    ax = bp.plots.curve(fitted(), "x", data=rows, ax=Figure().subplots())
    seen, censored = (each.get_offsets()[:, 1] for each in ax.collections[-2:])
    np.testing.assert_allclose(seen, rows.y[rows.seen])
    np.testing.assert_allclose(censored, rows.y[~rows.seen])


def test_the_report_shows_survival_and_the_horizon_or_else_the_reason(tmp_path):
    policy, path = bp.Policy(fitted(), REPLACE), tmp_path / "report.html"
    write_report(policy.fit, policy.strategy, evaluated(), path)
    censored = f"{(~lives()['seen']).sum()} of 500"
    for words in (censored, "Calibration at the horizon", "Decision curve", "passed all"):
        assert words in path.read_text("utf-8")
    with pytest.warns(bp.BayesppWarning, match="cannot be measured"):
        policy.report(path, lives(100, seed=11, end=8))
    assert "Decision curve" not in path.read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("how", ["groups", "time"])
def test_groups_and_time_agree_with_the_uncensored_rows(how):
    rows = lives(1500, seed=10).assign(unit=np.arange(1500) // 30)
    fit = bp.fit("Surv(y, seen) ~ x", rows, **{how: "unit"}, **QUICK)
    evaluation = bp.Policy(fit, REPLACE).evaluate()
    early = rows["outcome"][evaluation.actions.index] <= 20
    truth = np.where(evaluation.actions == "wait", 3000 * early, 1000).mean()
    assert abs(evaluation.cost - truth) < 2 * evaluation.se


def test_a_policy_that_ignores_censoring_is_not_paired_with_one_that_allows_for_it():
    rng = np.random.default_rng(0)
    demand, stock = rng.poisson(10, 200), rng.integers(5, 25, 200)
    data = {"sales": np.minimum(demand, stock), "left": demand < stock}
    policies = {
        left: bp.Policy(bp.fit(f"{left} ~ 1", data, family="poisson", seed=0), bp.Linear(3, 1))
        for left in ("sales", "Surv(sales, left)")
    }
    with pytest.raises(bp.BayesppError, match="same rows to be censored"):
        bp.compare(policies)


def test_nothing_is_called_observed_past_the_last_row():
    rng = np.random.default_rng(0)
    times = np.exp(x := rng.normal(0, 0.7, 1000)) * rng.exponential(size=1000)
    fit = bp.fit("Surv(t, e) ~ x", {"x": x, "t": np.minimum(times, 2), "e": times < 2}, seed=0)
    evaluation = bp.Policy(fit, bp.CustomLoss({"act": 0.5, "wait": "outcome <= 1"})).evaluate()
    observed = evaluation.calibration(horizon=2)
    assert np.average(observed.observed, weights=observed.rows) == pytest.approx(
        (times < 2).mean(), abs=0.01
    )
    with pytest.raises(FollowUpError, match="Take a horizon up to"):
        evaluation.calibration(horizon=4)
