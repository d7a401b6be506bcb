"""Zeros, censoring, trials and shares."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.special import expit, logit
from simulated import (
    NUMERIC_FAMILIES,
    SCIPY,
    WITH_ZEROS,
    arguments,
    assert_same_posterior,
    censored,
    fitted,
    table,
)

import bayespp as bp
from bayespp.cli import main
from bayespp.errors import DataError, SpecError
from bayespp.models.families import FAMILIES

QUICK = {"draws": 500, "chains": 2, "seed": 0}
WIDE = {name: bp.Prior("Normal", mu=0, sigma=30) for name in ("Intercept", "weights")}
PARAMETERS = {
    "normal": [1.5],
    "student": [1.5, 4.0],
    "lognormal": [0.7],
    "gamma": [2.5],
    "negbin": [2.5],
    "weibull": [1.7],
    "binomial": [3000],
    "beta": [900.0],
}


def parameters(family):
    own = PARAMETERS.get(family.rpartition("_")[2], [])
    return [*own, 0.3] if family in WITH_ZEROS else own


@pytest.mark.parametrize("family", NUMERIC_FAMILIES)
def test_the_chance_of_at_least_a_value_is_scipys_and_stays_finite_far_out(family):
    eta, own = -2.0 if FAMILIES[family].link == "logit" else 0.5, parameters(family)
    ours = FAMILIES[family](*(np.full((1, 1), value) for value in (eta, *own)))
    y = np.arange(0, 3000.0) / (3000 if family == "beta" else 1)
    with np.errstate(all="ignore"):
        found = ours.log_survival(y[:, None])[:, 0]
        exact = np.log(
            SCIPY[family](eta, *own).sf(y - 1e-12 - FAMILIES[family].support.discrete / 2)
        )
    held = exact > -690
    np.testing.assert_allclose(found[held], exact[held], rtol=1e-5, atol=1e-9)
    assert np.isfinite(found).all()
    assert (np.diff(found) <= 0).all()


@pytest.mark.parametrize("family", NUMERIC_FAMILIES)
def test_a_censored_fit_sits_on_scipys_maximum_likelihood(family):
    data = table(family, 800)
    data = censored(data.assign(x=data.x / 10 - 5))
    data = data[data.seen | (data.y != 0)]
    priors = WIDE | ({"nu": 4} if family == "student" else {})
    fit = bp.fit("Surv(y, seen) ~ x", data, priors=priors, **arguments(family), **QUICK)
    draws = fit.predict(pd.DataFrame({"x": [-1, 1], "trials": 5})).to_xarray()["mean"]
    y, is_whole = data.y.to_numpy(), FAMILIES[family].support.discrete

    def at(point, x, trials):
        own = {"student": [np.exp(point[2]), 4], "binomial": [trials]}.get(family)
        own = own or [np.exp(point[2])][: len(PARAMETERS.get(family.rpartition("_")[2], []))]
        zeros = [expit(point[3] + point[4] * x)] * (family in WITH_ZEROS)
        return SCIPY[family](point[0] + point[1] * x, *own, *zeros)

    def loss(point):
        each = at(point, data.x.to_numpy(), data.get("trials"))
        density = each.pmf(y) if is_whole else each.pdf(y)
        return -np.log(np.where(data.seen, density, each.sf(y - is_whole)) + 1e-300).mean()

    best = optimize.minimize(loss, [0, 0, 0.5, -1, 0]).x
    gaps = draws.median(("chain", "draw")) - at(best, np.array([-1, 1]), 5).mean()
    assert (abs(gaps) < 0.35 * draws.std(("chain", "draw"))).all()
    assert fit.diagnostics.sampler != "nuts"


@pytest.mark.parametrize("family", ["normal", "lognormal", "weibull", "gamma"])
def test_default_priors_do_not_take_the_end_of_the_study_for_the_size_of_the_outcome(family):
    truth = SCIPY[family](6.0, *PARAMETERS[family])
    times, end = truth.rvs(3000, random_state=0), truth.ppf(0.04)
    data = {"t": np.minimum(times, end), "failed": times <= end}
    draws = bp.fit("Surv(t, failed) ~ 1", data, family=family, **QUICK).summary()
    assert (abs(draws["mean"] - [6, *PARAMETERS[family]]) < 2.5 * draws["sd"]).all()


def test_stock_outs_count_as_demand_of_at_least_the_stock():
    demand = np.random.default_rng(0).poisson(3, 4000)
    data = {"sold": np.minimum(demand, 3), "in_stock": demand < 3}
    fit = bp.fit("Surv(sold, in_stock) ~ .", data, family="poisson", **QUICK)
    assert not fit.model.columns
    assert np.exp(fit.summary()["mean"].iloc[0]) == pytest.approx(3, abs=0.12)


@pytest.mark.parametrize(
    "event", [[1, 0], [True, False], ["TRUE", "false"], ["1", "0"], ["Yes", "No"], [1.0, 0.0]]
)
def test_events_may_be_spelt_as_files_spell_them(event):
    data = {"t": np.arange(60.0), "d": [event[at] for at in (1, 0, 0)] * 20}
    fit = bp.fit("Surv(t, d) ~ 1", data, **QUICK)
    assert fit.family == "weibull"
    assert list(fit.labelled_rows().response.censored) == [True, False, False] * 20


@pytest.mark.parametrize("family", WITH_ZEROS)
def test_ranges_hold_at_every_level_and_a_quantile_within_the_jump_is_zero(family):
    fit, fresh = (
        bp.fit("y ~ x + z + colour", table(family, 1500), family=family, **QUICK),
        table(family, 1500, 1),
    )
    calibration = bp.Policy(fit, bp.Squared()).evaluate(fresh).calibration()
    assert (abs(calibration.observed - calibration.predicted) < 4 * calibration.se).all()
    predictive = fit.predict(fresh[:200])
    is_zero = predictive.quantile(0.4) == 0
    assert list(is_zero) == list(predictive.cdf(0) >= 0.4)
    assert 0 < is_zero.mean() < 1
    assert (predictive.cdf(-1e-9) == 0).all()


def test_the_chance_of_zero_has_the_means_terms_unless_it_has_its_own():
    data, grid = table("hurdle_gamma", 600), {"x": [50, 50], "z": [-1, 1]}

    def chances(formula, **options):
        return bp.fit(formula, data, family="hurdle_gamma", **options, **QUICK).predict(grid).cdf(0)

    for formula in ("y ~ x + z", "y ~ x + zeros(z)"):
        np.testing.assert_allclose(logit(chances(formula)), [-2, 0], atol=0.4)
    for formula in ("y ~ x", "y ~ z + zeros(1)"):
        np.testing.assert_allclose(chances(formula), (data.y == 0).mean(), atol=0.02)
    np.testing.assert_allclose(chances("y ~ z", priors={"zeros": 0.2}), 0.2)


@pytest.mark.parametrize("members", [30, 100])  # few groups are dense, and many are sparse
def test_groups_differ_in_their_zeros_and_a_new_group_draws_both_effects(members):
    rng, member = np.random.default_rng(0), np.arange(1500) % members
    of_zeros, of_amounts = rng.normal(0, [[1.5], [0.5]], (2, members))
    y = rng.lognormal(of_amounts[member], 0.5) * (rng.random(1500) > expit(of_zeros[member]))
    fit = bp.fit("y ~ (1 | member)", {"y": y, "member": member}, family="hurdle_lognormal", **QUICK)
    scales = fit.summary().loc[["sd(zeros(1|member))", "sd(1|member)"]]
    assert (abs(scales["mean"] - [1.5, 0.5]) < 3 * scales["sd"]).all()
    assert np.corrcoef(fit.predict({"member": range(members)}).cdf(0), expit(of_zeros))[0, 1] > 0.85
    new = fit.predict({"member": [999]}).to_xarray()
    draws = logit(new["zeros"].to_numpy().ravel()), new["eta"].to_numpy().ravel()
    np.testing.assert_allclose(np.std(draws, axis=1), scales["mean"], rtol=0.15)
    assert abs(np.corrcoef(draws)[0, 1]) < 0.15


@pytest.mark.parametrize("brings", ["more claims", "larger claims"])
@pytest.mark.parametrize("family", ["hurdle_gamma", "hurdle_lognormal"])
def test_a_hurdles_mean_is_proportional_to_the_exposure_whichever_part_it_moves(family, brings):
    rng = np.random.default_rng(0)
    years = rng.uniform(0, 2, 6000).round(1)
    more, larger = (years, 1) if brings == "more claims" else (1, years)
    amounts = rng.gamma(4, 25, 6000) if family == "hurdle_gamma" else rng.lognormal(4.48, 0.5, 6000)
    data = {"years": years, "y": (rng.random(6000) < 0.1 * more) * amounts * larger}
    fit = bp.fit("y ~ offset(log(years))", data, family=family, **QUICK)
    new = np.array([0, 0.25, 1, 2])
    predictive = fit.predict({"years": new})
    np.testing.assert_allclose(predictive.mean(), predictive.mean()[2] * new)
    assert predictive.mean()[2] == pytest.approx(10, rel=0.12)
    chances = 0.1 * (new if brings == "more claims" else new > 0)
    np.testing.assert_allclose(1 - predictive.cdf(0), chances, rtol=0.25)


def test_inflated_counts_take_an_exposure():
    rng = np.random.default_rng(0)
    years = rng.uniform(0, 3, 2000).round(1)
    data = {"years": years, "y": rng.poisson(2 * years) * (rng.random(2000) > 0.4)}
    fit = bp.fit("y ~ offset(log(years))", data, family="zero_inflated_poisson", **QUICK)
    predictive = fit.predict({"years": [0, 0.5, 3]})
    np.testing.assert_allclose(predictive.mean(), [0, 0.6, 3.6], rtol=0.08)
    np.testing.assert_allclose(predictive.cdf(0), 0.4 + 0.6 * np.exp([0, -1, -6]), atol=0.03)


def test_binomial_rows_are_their_trials_one_by_one():
    data = table("binomial", 60)
    single = data.loc[data.index.repeat(data.trials)]
    single = single.assign(y=single.groupby(level=0).cumcount() < single.y)
    fits = (
        bp.fit("y ~ .", data[["x", "z", "y", "trials"]], trials="trials", priors=WIDE, seed=0),
        bp.fit("y ~ x + z", single, priors=WIDE, seed=0),
    )
    assert_same_posterior(*(fit.model.parameters(fit.posterior) for fit in fits))


def test_any_number_of_trials_is_decided_and_never_exceeded():
    rows = pd.DataFrame(
        {"x": [50, 50, 50, 120], "z": 0, "colour": "red", "trials": [0, 1, 10**6, 70]}
    )
    decisions = bp.Policy(fitted("binomial"), bp.Linear(under=9, over=1)).decide(rows)
    assert list(decisions.action[[0, 1, 3]]) == [0, 1, 70]
    assert decisions["mean"][2] == pytest.approx(10**6 * decisions["mean"][1])
    assert (decisions.q95 <= rows.trials).all()
    assert not decisions.notes[:3].any()


@pytest.mark.parametrize(
    ("formula", "y", "options", "error", "message"),
    [
        ("y ~ x", [1.5, 0, 2], {"family": "gamma"}, DataError, "row 1.*'hurdle_gamma'"),
        ("y ~ x", [1.5, 0, 2], {"family": "lognormal"}, DataError, "row 1.*'hurdle_lognormal'"),
        ("y ~ x", [1.5, -1, 0], {"family": "hurdle_gamma"}, DataError, "row 1.*zero or more"),
        ("y ~ x", [0, 0, 0], {"family": "hurdle_gamma"}, DataError, "0 in every row"),
        ("y ~ x", [1, 0.5, 0], {"family": "zero_inflated_negbin"}, DataError, "row 1.*whole"),
        ("y ~ x", [0.2, 1, 0.5], {"family": "beta"}, DataError, "row 1.*binomial"),
        ("y ~ x", [0.2, 17, 50], {"family": "beta"}, DataError, "row 1.*percentages"),
        ("y ~ x", [1, 6, 2], {"trials": "n"}, DataError, "row 1.*the row's trials"),
        ("y ~ x", [0, 0.4, 1], {"trials": "n"}, DataError, "row 1.*multiply"),
        ("y ~ 1", [0, 1, 1], {"trials": "x"}, DataError, "row 1.*trials 'x' is 2.5"),
        ("y ~ x", [0, 1, 2], {"family": "binomial"}, SpecError, "needs trials="),
        ("y ~ x", [0, 1, 2], {"family": "poisson", "trials": "n"}, SpecError, "for family='binom"),
        ("y ~ offset(log(n - x))", [0, 1, 2], {}, SpecError, "scales a rate"),
        ("y ~ zeros(x)", [0, 1, 2], {"family": "poisson"}, SpecError, "zero_inflated_poisson"),
        ("Surv(y, d) ~ x", [1, 2, 3], {"family": "softmax"}, SpecError, "family for numbers"),
        ("Surv(y, d) ~ d", [1, 2, 3], {}, SpecError, "uses 'd' as a feature"),
        ("Surv(y, d) ~ x", [0, 2, 3], {}, DataError, "row 0.*above zero"),
        ("Surv(y, status) ~ x", [1, 2, 3], {}, DataError, "row 1.*'status' is 2.*subtract 1"),
        ("Surv(y, gap) ~ x", [1, 2, 3], {}, DataError, "row 1.*'gap' is missing"),
        ("Surv(y, never) ~ x", [1, 2, 3], {}, DataError, "Every row is censored"),
    ],
)
def test_what_a_family_cannot_have_produced_is_refused(formula, y, options, error, message):
    events = {"d": [1, 0, 1], "status": [1, 2, 2], "gap": [1, None, 0], "never": [0, 0, 0]}
    with pytest.raises(error, match=message):
        bp.fit(formula, {"y": y, "x": [1, 2.5, 4], "n": [5, 5, 5], **events}, **options)


@pytest.mark.parametrize(
    ("truth", "change", "advice"),
    [
        ("hurdle_gamma", lambda y: y, "exactly 0.*family='hurdle_gamma'"),
        ("hurdle_gamma", lambda y: (y * 1000).round(), "exactly 0.*family='hurdle_gamma'"),
        ("zero_inflated_poisson", lambda y: y + 3 * (y > 0), "family='zero_inflated_negbin'"),
        ("negbin", lambda y: y // 8, "never negative.*family='negbin'"),
        ("negbin", lambda y: y, "never negative.*family='negbin'"),
        ("lognormal", lambda y: y**2, "never negative.*family='gamma'"),
        ("normal", lambda y: y, None),
        ("normal", lambda y: y - y.min(), None),
        ("poisson", lambda y: y + 10, None),
    ],
)
def test_the_fit_names_a_better_family_only_where_normal_plainly_does_not_suit(
    truth, change, advice
):
    data = table(truth, 400)
    data = data.assign(y=change(data.y))
    with (
        pytest.warns(bp.BayesppWarning, match=advice)
        if advice
        else warnings.catch_warnings(action="error")
    ):
        fit = bp.fit("y ~ x + z", data, **QUICK)
    assert len(fit.model.remarks) == bool(advice)
    assert not bp.fit("y ~ x + z", data, family="normal", **QUICK).model.remarks


@pytest.mark.parametrize("family", ["binomial", "beta", "hurdle_gamma", "zero_inflated_poisson"])
def test_rules_and_reasons_work(family):
    fit, rows = fitted(family), table(family, 12, seed=1)
    loss = bp.CustomLoss({"check": 1, "skip": "5 * (outcome > 0.5)"})
    risks = 5 * (1 - fit.predict(rows).cdf(0.5))
    limited = bp.Policy(fit, loss, bp.Capacity({"check": 2})).decide(rows)
    assert set(rows.index[limited.action == "check"]) == set(risks.nlargest(2).index)
    outcomes = fit.predict(rows).sample(seed=0).stack(s=("chain", "draw")).to_numpy()

    def tail_mean(action):
        miss = outcomes - action.to_numpy()[:, None]
        return np.sort(np.maximum(20 * miss, -miss))[:, -outcomes.shape[1] // 10 :].mean()

    usual, careful = (bp.Policy(fit, bp.Linear(20, 1), rule) for rule in (None, bp.CVaR(0.9)))
    worst = [tail_mean(each.decide(rows).action) for each in (careful, usual)]
    assert worst[0] <= worst[1] * 1.01
    assert {"x"} <= set(usual.explain(rows, 1).column_1.dropna()) <= {"x", "z", "colour", "trials"}


@pytest.mark.parametrize("family", ["binomial", "hurdle_gamma"])
def test_a_problem_file_runs_to_a_report(family, tmp_path):
    table(family).drop(columns="clinic").to_csv(tmp_path / "rows.csv", index=False)
    model = "\n".join(f"{key} = {value!r}" for key, value in (arguments(family) | QUICK).items())
    (tmp_path / "problem.toml").write_text(
        f"[data]\ntrain = 'rows.csv'\nnew = 'rows.csv'\n[model]\nformula = 'y ~ .'\n{model}\n"
        "[loss]\ntype = 'squared'"
    )
    assert main(["run", str(tmp_path / "problem.toml"), "--out", str(tmp_path / "out")]) == 0
    assert "Its ranges hold" in (tmp_path / "out/report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("family", NUMERIC_FAMILIES)
def test_nuts_on_the_censored_pymc_model_agrees_with_the_fast_samplers(family):
    data = censored(table(family, 300)).assign(
        n=lambda rows: 1 + (rows.z > 1), years=np.arange(300) % 2 + 1
    )
    formula = "Surv(y, seen) ~ x + z" + " + offset(log(years))" * (family in WITH_ZEROS)
    fits = [
        bp.fit(formula, data, case_weights="n", sampler=sampler, seed=0, **arguments(family))
        for sampler in ("auto", "nuts")
    ]
    assert [fit.diagnostics.sampler == "nuts" for fit in fits] == [False, True]
    assert_same_posterior(*(fit.model.parameters(fit.posterior) for fit in fits))


@pytest.mark.slow
def test_a_custom_family_is_censored_like_the_built_in_one():
    data, own = censored(table("weibull")), bp.CustomFamily("Weibull", beta="log", alpha="log")
    priors = WIDE | {"alpha": bp.Prior("HalfNormal", sigma=5)}
    fits = [
        bp.fit("Surv(y, seen) ~ z", data, family=f, priors=priors, seed=0) for f in (own, "weibull")
    ]
    assert_same_posterior(*(fit.model.parameters(fit.posterior) for fit in fits))
    logs = [fit.idata_with("log_likelihood")["log_likelihood"]["outcome"] for fit in fits]
    np.testing.assert_allclose(*(each.mean(("chain", "draw")) for each in logs), atol=0.05)


def test_a_custom_family_with_no_cdf_cannot_be_censored():
    family = bp.CustomFamily("SkewNormal", mu="identity", sigma="log", alpha=2)
    with pytest.raises(SpecError, match="has a CDF"):
        bp.fit("Surv(y, seen) ~ z", censored(table("normal", 40)), family=family)
