"""Policies fitted on large samples of the known problems approach the exact rules."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayespp as bp

CASES = 200_000  # of a discrete problem, as a table of frequencies
ROWS = 8000  # of the continuous one


def fitted_to_counts(likelihoods, priors, family):
    joint = pd.DataFrame(likelihoods).mul(priors).stack().rename_axis(["x", "y"])
    counts = np.random.default_rng(0).multinomial(CASES, joint)
    data = joint.index.to_frame(index=False).assign(n=counts)
    return bp.fit("y ~ C(x)", data, family=family, case_weights="n", draws=250, seed=0)


def action_chances(policy, values, copies=1):
    """Actions by values, from each value's decisions under many ids."""
    rows = pd.DataFrame({"x": np.repeat(values, copies)})
    decided = policy.decide(rows).assign(x=rows["x"])
    return decided.groupby(["action", "x"])["action_probability"].first().unstack(fill_value=0)


@pytest.mark.parametrize("family", ["softmax", "naive_bayes"])
def test_base_rate(base_rate, family):
    fit = fitted_to_counts(base_rate.likelihoods, pd.Series(base_rate.priors), family)
    found = fit.predict(pd.DataFrame({"x": ["alarm"]})).probabilities().iloc[0]
    alarms = CASES * 0.0169
    assert found.to_dict() == pytest.approx(base_rate.posterior, abs=4 * np.sqrt(0.1 / alarms))


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("twelve_values", "logistic"),
        ("twelve_values", "naive_bayes"),
        ("three_classes", "softmax"),
        ("three_classes", "qda"),
    ],
)
def test_minimax_randomises_where_the_exact_rule_does(request, name, family):
    problem = request.getfixturevalue(name)
    exact, table = (
        problem.known.solve(problem.loss, bp.Minimax()),
        pd.DataFrame(problem.likelihoods),
    )
    priors = np.arange(1, table.shape[1] + 1)
    fit = fitted_to_counts(table, priors / priors.sum(), family)
    policy = bp.Policy(fit, problem.loss, bp.Minimax())

    chances = action_chances(policy, table.index, copies=100)
    risks = (pd.DataFrame(problem.loss.costs).T * (chances @ table)).sum()
    error = 4 * max(policy.findings["class_risk_errors"].values())
    assert exact.risk - 1e-9 <= risks.max() <= exact.risk + error
    assert error < 0.02  # less than the cost of not randomising
    # Lots are drawn only where the exact problem's actions tie.
    randomised = chances.columns[chances.max() < 1]
    tied = np.sort(problem.known.conditional_risks(randomised, problem.loss, exact.class_priors))
    assert len(randomised) == exact.regions.query("probability < 1")["value"].nunique()
    np.testing.assert_allclose(tied[:, 0], tied[:, 1], rtol=1e-6)
    assert policy.findings["least_favourable_priors"] == pytest.approx(exact.class_priors, abs=0.02)


@pytest.fixture(scope="module", params=["logistic", "lda"])
def screening(request):
    rng = np.random.default_rng(0)
    ill = rng.random(ROWS) < 0.3
    data = pd.DataFrame({"x": rng.normal(2 * ill), "y": np.where(ill, "ill", "healthy")})
    return bp.fit("y ~ x", data, family=request.param, draws=250, seed=0)


@pytest.mark.parametrize(
    ("rule", "priors"),
    [
        (bp.Bayes(), {"healthy": 0.9, "ill": 0.1}),
        (bp.Minimax(), None),
        (bp.Minimax({"ill": (0.02, 0.15)}), None),
        (bp.NeymanPearson("treat", "healthy", 0.05, 0.999), {"healthy": 0.9, "ill": 0.1}),
    ],
    ids=repr,
)
def test_two_gaussians(two_gaussians, screening, rule, priors):
    exact = two_gaussians.known.solve(two_gaussians.loss, rule, priors).regions["low"][1]
    policy = bp.Policy(screening, two_gaussians.loss, rule, class_priors=priors)
    grid = pd.DataFrame({"x": np.linspace(-1, 3, 801)})
    cut = -1 + 4 * (policy.decide(grid)["action"] == "clear").mean()
    if isinstance(rule, bp.NeymanPearson):  # cautious, and set on a third of the healthy rows
        assert 0.05 - 7 * np.sqrt(0.05 * 0.95 / (ROWS * 0.7 / 3)) < stats.norm.sf(cut) < 0.05
    else:
        assert cut == pytest.approx(exact, abs=4 * 2 / np.sqrt(ROWS))
