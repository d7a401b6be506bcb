"""Each way of reading an observed variable, against the mixture of SciPy's distributions."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit

import bayespp as bp
from bayespp.errors import SpecError

W = np.random.default_rng(0).normal(1, 0.1, 4000)
NEW = pd.DataFrame({"x": [0.2, 0.9]})
MEANS = np.exp(NEW.to_numpy() * W)


def case(name, define, exact, quick=False):
    return pytest.param(define, exact, id=name, marks=() if quick else pytest.mark.slow)


def log_laplace(m, size):
    return pm.math.exp(pm.Laplace.dist(m / 3, 0.1, size=size))


def weibull(m, **y):
    return pm.Weibull("y", 2, m, **y)


@pytest.fixture
def fit_of(as_idata):
    def build(define):
        with pm.Model() as model:
            x = pm.Data("x", np.linspace(0, 1, 30))
            define(pm.math.exp(pm.Normal("w") * x), observed=np.ones(30))
        return bp.Fit.from_pymc(model, as_idata(w=W))

    return build


@pytest.mark.parametrize(
    ("define", "exact"),
    [
        case("t", lambda m, **y: pm.StudentT("y", 5, mu=m, sigma=2, **y), stats.t(5, MEANS, 2)),
        case(
            "lognormal",
            lambda m, **y: pm.LogNormal("y", m, 0.3, **y),
            stats.lognorm(0.3, 0, np.exp(MEANS)),
        ),
        case("gamma", lambda m, **y: pm.Gamma("y", 3, m, **y), stats.gamma(3, 0, 1 / MEANS)),
        case("exponential", lambda m, **y: pm.Exponential("y", m, **y), stats.expon(0, 1 / MEANS)),
        case("poisson", lambda m, **y: pm.Poisson("y", m, **y), stats.poisson(MEANS)),
        case(
            "negbin",
            lambda m, **y: pm.NegativeBinomial("y", m, 3, **y),
            stats.nbinom(3, 3 / (3 + MEANS)),
        ),
        case("weibull", weibull, stats.weibull_min(2, 0, MEANS), True),
        case("binomial", lambda m, **y: pm.Binomial("y", 5, m / 9, **y), stats.binom(5, MEANS / 9)),
        case(
            "truncated",
            lambda m, **y: pm.Truncated("y", pm.Laplace.dist(0, m), lower=0, **y),
            stats.expon(0, MEANS),
        ),
        case(
            "mixture",
            lambda m, **y: pm.NormalMixture("y", [0.3, 0.7], pm.math.stack([m, m], -1), 1, **y),
            stats.norm(MEANS),
        ),
        case(
            "custom",
            lambda m, **y: pm.CustomDist("y", m, dist=log_laplace, **y),
            stats.loglaplace(10, 0, np.exp(MEANS / 3)),
        ),
    ],
)
def test_the_predictive_is_the_mixture_over_draws(define, exact, fit_of):
    predictive = fit_of(define).predict(NEW)
    density = exact.pmf if hasattr(exact.dist, "pmf") else exact.pdf
    np.testing.assert_allclose(np.exp(predictive.logpdf(2)), density(2).mean(axis=1), rtol=1e-6)
    assert (abs(predictive.cdf(2) - exact.cdf(2).mean(axis=1)) < 4 * 0.5 / 4000**0.5).all()
    error = predictive.std() / 4000**0.5
    assert (abs(predictive.mean() - exact.mean().mean(axis=1)) < 4 * error).all()


def test_simulated_answers_repeat_but_samples_are_independent(fit_of):
    fit = fit_of(weibull)
    policy = bp.Policy(fit, bp.Absolute())
    assert policy.decide(NEW)[1:].equals(policy.decide(NEW[1:]))
    sample = fit.predict(NEW).sample(seed=0).to_numpy().reshape(-1, 2)
    assert abs(np.corrcoef(sample.T)[0, 1]) < 0.08
    assert policy.evaluate().method == "leave-one-out"


@pytest.mark.slow
def test_ordered_classes(fit_of):
    fit = fit_of(lambda m, **y: pm.OrderedLogistic("y", m, np.array([1.0, 2.0]), **y))
    at_most = np.column_stack([expit(cut - MEANS).mean(axis=1) for cut in (1, 2, np.inf)])
    np.testing.assert_allclose(fit.predict(NEW).probabilities().cumsum(axis=1), at_most)


@pytest.mark.slow
@pytest.mark.parametrize("family", [pm.Normal, pm.Laplace])
def test_impossible_parameters_give_no_action(family, fit_of):
    fit = fit_of(lambda m, **y: family("y", 0, 9 - m, **y))
    decisions = bp.Policy(fit, bp.Absolute()).decide({"x": [0.5, 5]})
    assert decisions["action"].isna().tolist() == [False, True]
    assert "no action" in decisions["notes"][1]


@pytest.mark.slow
def test_a_loss_with_no_finite_expectation_is_refused(fit_of):
    with pytest.raises(SpecError, match="no finite expectation"):
        bp.Policy(fit_of(lambda m, **y: pm.Cauchy("y", m, 1, **y)), bp.Squared()).decide(NEW)
