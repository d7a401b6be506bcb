"""The automatic model: it finds what a line misses, and is not flattered by its own search."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from simulated import WITH_ZEROS, table

import bayespp as bp
from bayespp.models.automatic import training
from bayespp.models.automatic.candidate import Candidate
from bayespp.models.automatic.forest import Splits, grow
from bayespp.models.families import FAMILIES
from bayespp.models.recipe import Recipe
from bayespp.models.regression.samplers.laplace import approximate
from bayespp.models.regression.samplers.layout import Layout
from bayespp.models.regression.specify import specify
from bayespp.models.regression.training import sample

QUICK = {"seed": 0, "draws": 500, "chains": 2}


def bumpy(rows, seed):
    rng = np.random.default_rng(seed)
    a, b, c, idle = rng.normal(size=(4, rows))
    signal = np.sin(2 * a) + 2 * ((b > 0) & (c > 0))
    return pd.DataFrame({"a": a, "b": b, "c": np.exp(3 * c), "idle": idle}), signal, rng


@cache
def bumpy_policy():
    columns, signal, rng = bumpy(1000, 0)
    return bp.Policy(
        bp.fit("y", columns.assign(y=signal + rng.normal(0, 0.5, 1000)), **QUICK), bp.Squared()
    )


def test_curves_skew_and_interactions_are_found_with_honest_intervals():
    columns, signal, rng = bumpy(1000, 1)
    evaluation = bumpy_policy().evaluate(columns.assign(y=signal + rng.normal(0, 0.5, 1000)))
    assert evaluation.cost < 0.36  # the noise is 0.25, and no additive model can pass 0.5
    assert evaluation.coverage == pytest.approx(0.9, abs=0.035)
    assert "Stacking weights" in repr(bumpy_policy())
    assert (bumpy_policy().explain(columns[:60]).column_1 == "idle").mean() < 0.1


def test_class_probabilities_are_near_the_truth():
    columns, signal, rng = bumpy(1500, 0)
    fit = bp.fit("y", columns.assign(y=rng.random(1500) < expit(2 * signal - 1)), **QUICK)
    fresh, signal, _ = bumpy(500, 1)
    assert abs(fit.predict(fresh).probabilities()[True] - expit(2 * signal - 1)).mean() < 0.1


def test_it_reloads_and_decides_gaps_and_single_rows_alike(tmp_path):
    rows = bumpy(6, 2)[0].mask(np.eye(6, 4, dtype=bool))
    bumpy_policy().save(tmp_path / "policy.nc")
    loaded = bp.Policy.load(tmp_path / "policy.nc")
    singly = pd.concat(loaded.decide(rows.iloc[[row]]) for row in range(6))
    pd.testing.assert_frame_equal(singly, bumpy_policy().decide(rows), rtol=1e-9)


@pytest.mark.parametrize(
    ("truth", "suitable"),
    [("negbin", {"negbin"}), ("lognormal", {"lognormal", "gamma"}), ("normal", {"normal"})],
)
def test_the_likelihood_suits_the_target(truth, suitable):
    assert bp.fit("y", table(truth, 600), **QUICK).family in suitable


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {*WITH_ZEROS, "binomial"}))
def test_any_family_can_be_asked_for_and_its_pymc_model_gives_the_same_weights(family):
    data = table(family, 320).assign(shop=np.arange(320) % 64).astype({"shop": "category"})
    fit = bp.fit("y", data, family=family, **QUICK)
    assert (fit.family, fit.diagnostics.ok) == (family, True)
    model, draw = fit.pymc_model, fit.posterior.isel(chain=0, draw=0)
    point = {variable: draw[variable.name].to_numpy() for variable in model.free_RVs}
    weights = model["weights"].eval(point, mode="FAST_COMPILE", on_unused_input="ignore")
    np.testing.assert_allclose(weights, draw["weights"])


@pytest.mark.parametrize(
    "data",
    [{"y": [1.0, 2, 4]}, {"x": [1, 2, 3, 4], "y": list("abab")}, {"x": range(40), "y": [3.0] * 40}],
)
def test_tiny_and_degenerate_tables_fit(data):
    assert bp.fit("y", data, seed=0).diagnostics.ok


def test_student_noise_is_chosen_for_outliers_unless_its_first_run_fails(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    data = {"x": x, "y": x + 0.1 * rng.standard_t(3, 600)}
    assert bp.fit("y", data, **QUICK).family == "student"

    def too_short_for_student(problem, settings, *more, **options):
        draws = 10 if problem.model.family == "student" else settings.draws
        return sample(problem, replace(settings, draws=draws), *more, **options)

    monkeypatch.setattr(training, "sample", too_short_for_student)
    fit = bp.fit("y", data, **QUICK)
    assert (fit.family, fit.diagnostics.ok) == ("normal", True)
    assert "runner-up" in repr(fit)


def test_a_ratio_of_amounts_is_learned_and_an_odd_row_does_not_explode():
    rng = np.random.default_rng(0)
    debt = rng.lognormal(0, 1, 500)
    data = pd.DataFrame({"debt": debt, "income": debt * rng.lognormal(0, 0.2, 500)})
    truth = (data.debt / data.income) ** 3
    data["y"] = truth * rng.lognormal(0, 0.1, 500)
    fit = bp.fit("y", data[:300], **QUICK)
    assert np.median(abs(np.log(fit.predict(data[300:]).mean() / truth[300:]))) < 0.04
    assert fit.predict({"debt": [9.0], "income": [0.1]}).mean().item() < 4 * data.y[:300].max()


def test_a_straight_line_is_followed_into_a_long_tail():
    rng = np.random.default_rng(0)
    x = rng.standard_t(2, 400)
    fit = bp.fit("y", {"x": x, "y": x + rng.normal(0, 0.1, 400)}, **QUICK)
    assert fit.predict({"x": [-8 * x.std()]}).mean().item() == pytest.approx(-8 * x.std(), rel=0.02)


def test_a_column_named_like_one_of_its_terms_stays_apart():
    data = table("lognormal", 100).assign(**{"log(y)": lambda d: np.log(d.y)})
    assert {"log(y)", "`log(y)`"} <= set(bp.fit("z", data, **QUICK).summary().index)


def test_classes_that_a_rule_separates_are_learned_without_nuts():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 2)), columns=["a", "b"])
    data["y"] = np.where(data.a > 0, "first", np.where(data.b > 0, "second", "third"))
    fit = bp.fit("y", data[:500], **QUICK)
    assert "NUTS" not in fit.diagnostics.sampler.upper()
    assert bp.Policy(fit, bp.ZeroOne()).evaluate(data[500:]).cost < 0.03


def test_the_array_forest_gives_scikit_learns_predictions(monkeypatch):
    from sklearn.ensemble import RandomForestRegressor

    grown, real_fit = [], RandomForestRegressor.fit
    monkeypatch.setattr(
        RandomForestRegressor, "fit", lambda *a, **k: grown.append(real_fit(*a, **k))
    )
    rng = np.random.default_rng(0)
    values = {key: rng.integers(6, size=300) for key in "ab"}
    splits = Splits((), tuple((key, np.arange(6)) for key in "ab"))
    target = rng.normal(values["a"] * values["b"])[:, None]
    forest, out_of_bag = grow("test", splits, values, target, np.ones(300), "identity", 3, 0)
    expected = grown[0].predict(splits(values)) * forest.size + forest.centre
    np.testing.assert_allclose(forest(values)[:, 0], expected, atol=1e-5)
    assert np.mean((out_of_bag[:, 0] - target[:, 0]) ** 2) > np.mean((expected - target[:, 0]) ** 2)


def test_the_quick_leave_one_out_is_exact_for_a_gaussian_model():
    data = table("normal", 120).assign(clinic=np.arange(120) % 80)
    formula, priors = (
        "y ~ z + (1 | clinic)",
        {
            "weights": bp.Prior("Normal"),
            "Intercept": bp.Prior("Normal"),
            "sigma": 1.0,
            "sd(1|clinic)": 0.5,
        },
    )
    rows = bp.fit(formula, data, priors=priors, **QUICK).training
    layout = Layout(specify(Recipe(formula, priors=priors), rows, "normal"))
    mean, variance = Candidate(None, layout, approximate(layout.posterior)).left_out
    clinic, z = data.clinic.to_numpy(), data.z.to_numpy()
    precision = np.linalg.inv(1 + np.outer(z, z) + 0.25 * (clinic[:, None] == clinic) + np.eye(120))
    np.testing.assert_allclose(
        mean[:, 0], data.y - precision @ data.y / np.diag(precision), atol=1e-6
    )
    np.testing.assert_allclose(variance[:, 0], 1 / np.diag(precision) - 1, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [False, True])
def test_on_pure_noise_its_estimated_cost_matches_fresh_rows(classes):
    costs = []
    for seed in range(8):
        noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(1100, 51))).add_prefix("x")
        noise = noise.assign(x0=noise.x0 > 0) if classes else noise
        policy = bp.Policy(
            bp.fit("x0", noise[:100], **QUICK), bp.ZeroOne() if classes else bp.Squared()
        )
        costs.append([policy.evaluate(rows).cost for rows in (None, noise[100:], noise[:99])])
    left_out, fresh, _ = np.transpose(costs)
    print("left out, fresh, in sample:", np.mean(costs, axis=0))
    assert left_out.mean() == pytest.approx(fresh.mean(), abs=3 * stats.sem(left_out - fresh))


@pytest.mark.parametrize("kind", ["exact", "offset"])
def test_a_target_with_next_to_no_noise_converges_without_nuts(kind):
    data = table("normal", 60)
    exact = data.colour.map({"blue": 1.0, "green": 2.0, "red": 7.0})
    fit = bp.fit("y", data.assign(y=exact if kind == "exact" else data.y + 1e9), **QUICK)
    assert fit.diagnostics.ok
    assert fit.diagnostics.sampler != "nuts"


@pytest.mark.parametrize("value", [-1, 0])
def test_its_priors_are_checked_as_a_formulas_are(value):
    for formula in ("y", "y ~ x"):
        with pytest.raises(bp.BayesppError, match="sigma must be a finite number above 0"):
            bp.fit(formula, table("normal", 40), family="normal", priors={"sigma": value})
