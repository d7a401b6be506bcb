"""The closed forms, the draws and the PyMC model, against each other and against SciPy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax
from simulated import assert_same_posterior

import bayespp as bp
from bayespp.models.generative import specify
from bayespp.models.generative.augmentation import MissingPatterns, _Completion
from bayespp.models.generative.wishart import moments_of

NUMBERS = ["u", "v", "w"]
pytestmark = pytest.mark.filterwarnings("ignore::bayespp.BayesppWarning")


def probabilities(fit, rows):
    return fit.predict(rows).probabilities().to_numpy()


def textbook_likelihood(data, family, label, row):
    """The normal-inverse-Wishart predictive under the default priors, in the data's units."""
    groups = {key: group[NUMBERS] for key, group in data.groupby("y")}
    squares = sum(group.var() * (len(group) - 1) for group in groups.values())
    within = (squares + data[NUMBERS].var(ddof=0)) / (len(data) - len(groups) + 1)
    density = 1.0
    for block in [[name] for name in NUMBERS] if family == "naive_bayes" else [NUMBERS]:
        strength, origin = len(block) + 2, data[block].mean()
        scatter, df = strength * np.diag(within[block]), strength + 2
        for group in groups.values() if family == "lda" else [groups[label]]:
            n, shift = len(group), group[block].mean() - origin
            scatter += (n - 1) * group[block].cov() + 0.01 * n / (n + 0.01) * np.outer(shift, shift)
            df += n
        cases = len(groups[label]) + 0.01
        centre = (groups[label][block].sum() + 0.01 * origin) / cases
        if seen := [name for name in block if pd.notna(row[name])]:
            shape = scatter.loc[seen, seen] * (cases + 1) / (cases * df)
            sd = np.sqrt(np.diag(shape))
            t = stats.multivariate_t(shape=shape / np.outer(sd, sd), df=df)
            density *= t.pdf((row[seen] - centre[seen]).to_numpy(float) / sd) / sd.prod()
    return density


def test_the_likelihood_is_students_with_gaps_marginalised(simulate, family):
    data, rows = simulate(), simulate(6, gaps=0.4, seed=1)
    terms = bp.fit("y ~ u + v + w", data, family=family, draws=100, seed=0).bayes_terms(rows)
    for label in "abc":
        expected = [textbook_likelihood(data, family, label, row) for _, row in rows.iterrows()]
        np.testing.assert_allclose(terms[f"likelihood[{label}]"], expected, rtol=1e-8)


def test_weighted_draws_average_to_the_closed_form(simulate, family):
    fit, rows = bp.fit("y", simulate(), family=family, seed=0), simulate(30, gaps=0.3, seed=1)
    rows.loc[0, "colour"] = "unheard of"
    averaged = replace(fit, model=replace(fit.model, is_conjugate=False))
    found, errors = averaged.predict(rows).collect(lambda block, _: block.marginal)
    error = np.linalg.norm(errors, axis=-1)
    assert (abs(found - probabilities(fit, rows)) < 5 * error + 1e-4).all()
    exact, sampled = (each.bayes_terms(rows)["evidence"] for each in (fit, averaged))
    np.testing.assert_allclose(sampled, exact, rtol=0.1)


def test_one_draws_density_is_normal(simulate):
    fit, rows = (
        bp.fit("y ~ u + v + w", simulate(), family="qda", draws=100, seed=0),
        simulate(8, 0.3),
    )
    draw = fit.posterior.isel(chain=0, draw=0)
    logs = np.tile(np.log(draw["class_prior"].to_numpy()), (len(rows), 1))
    for k, (mean, sd, pairs) in enumerate(
        zip(*(draw[name].to_numpy() for name in ("mean", "sd", "correlation")), strict=True)
    ):
        correlation = np.append(1, pairs)[[[0, 1, 2], [1, 0, 3], [2, 3, 0]]]
        for at, row in enumerate(rows[NUMBERS].to_numpy()):
            if (seen := ~np.isnan(row)).any():
                normal = stats.multivariate_normal(cov=correlation[np.ix_(seen, seen)])
                logs[at, k] += normal.logpdf(((row - mean) / sd)[seen]) - np.log(sd[seen]).sum()
    np.testing.assert_allclose(
        fit.predict(rows).to_xarray()[0, 0], softmax(logs, axis=1), atol=1e-9
    )


def test_leave_one_out_matches_refits_under_the_same_prior(simulate, family, monkeypatch):
    data = simulate(40, gaps=0.15 * (family == "naive_bayes")).assign(n=[1, 3] * 20)
    options = {"family": family, "case_weights": "n", "draws": 5, "seed": 0}
    options["priors"] = {"category_concentration": 1, "mean_cases": 1e-5}
    fit = bp.fit("y", data, **options)
    left_out = fit.model.leave_one_out(fit.posterior, fit.training).probabilities().to_numpy()
    units = dict(zip(NUMBERS, fit.model.gaussian.unit.ravel(), strict=True))
    monkeypatch.setattr(specify, "_within_class_sd", lambda column, *_: units[column.name])
    for at in range(4):
        refit = bp.fit("y", data.assign(n=data["n"] - (data.index == at)), **options)
        np.testing.assert_allclose(
            left_out[[at]], probabilities(refit, data[at : at + 1]), atol=1e-5
        )


def test_packed_rows_are_completed_like_the_rows_themselves():
    rng, copies = np.random.default_rng(0), 4000
    mean, covariance = np.array([1.0, -1, 2]), np.array([[1, 0.6, 0.3], [0.6, 2, -1], [0.3, -1, 3]])
    seen, counts = rng.normal(size=5), np.array([1, 2, 1, 3, 1])
    values = np.column_stack([np.full(5, np.nan), seen, np.full(5, np.nan)])[:, None]
    root = np.linalg.cholesky(np.linalg.inv(covariance))
    packed = _Completion(MissingPatterns.of(values, np.zeros(5, int), counts)).moments(
        np.tile(mean, (copies, 1, 1)), np.tile(root, (copies, 1, 1, 1)), rng
    )
    rows = rng.multivariate_normal(mean, covariance, (8, copies))
    rows += (seen.repeat(counts)[:, None] - rows[..., 1])[..., None] * covariance[1] / 2
    plain = moments_of(rows, np.ones(8))
    for cell in [(0, 1), (1, 1), (1, 2), (1, 3), (3, 3)]:
        assert stats.ks_2samp(packed[:, 0, 0, *cell], plain[:, *cell]).pvalue > 1e-3


def test_augmentation_corrects_for_what_is_missing_at_random(simulate):
    data = simulate(3000)
    incomplete = data.assign(v=data["v"].where(data["u"] < data["u"].median()))
    fit = bp.fit("y ~ u + v", incomplete, family="lda", draws=400, seed=0)
    assert (fit.diagnostics.ok, fit.diagnostics.sampler) == (True, "data augmentation")
    assert fit.model.leave_one_out(fit.posterior, fit.training) is None
    found = fit.summary().loc["mean[a][v]"]
    assert (
        abs(found["mean"] - 5000)
        < 4 * found["sd"]
        < 5000 - incomplete.query("y == 'a'")["v"].mean()
    )


@pytest.mark.slow
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_nuts_agrees(simulate, family, gaps):
    data = simulate(gaps=gaps).assign(n=[1, 2, 4] * 30)
    own, nuts = (
        bp.fit("y", data, family=family, case_weights="n", sampler=sampler, seed=0)
        for sampler in ("auto", "nuts")
    )
    assert nuts.diagnostics.sampler == "nuts" != own.diagnostics.sampler
    assert_same_posterior(*(fit.model.parameters(fit.posterior) for fit in (own, nuts)))
    model = own.pymc_model
    assert set(own.posterior) == {each.name for each in model.free_RVs + model.deterministics}


@pytest.mark.slow
def test_fractional_weights_with_gaps_go_to_nuts(simulate):
    data = simulate(gaps=0.1).assign(n=0.7)
    fit = bp.fit("y ~ u + v", data, family="lda", case_weights="n", draws=500, seed=0)
    assert (fit.diagnostics.ok, fit.diagnostics.sampler) == (True, "nuts")
