import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq, linprog

import bayespp as bp

SCREENING = {"healthy": 0.9, "ill": 0.1}
EVEN = {"a": 0.5, "b": 0.5}


def near(value, tolerance=2e-5):
    return pytest.approx(value, abs=tolerance)


def cut(solution):
    [value] = solution.regions["low"][1:]
    return value


def test_a_likelier_cause_is_not_the_more_probable(base_rate):
    known = bp.KnownClasses(base_rate.likelihoods)
    assert known.posterior("alarm", base_rate.priors).to_dict() == near(base_rate.posterior)
    risks = known.conditional_risks(["alarm", "quiet"], bp.ZeroOne(), base_rate.priors)
    assert risks.idxmin(axis=1).to_dict() == {"alarm": "bump", "quiet": "nothing"}
    assert risks.loc["alarm", "bump"] == near(1 - 0.88553)


def test_bayes_rule_for_two_gaussians(two_gaussians):
    plain = two_gaussians.known.solve(bp.ZeroOne(), class_priors=SCREENING)
    assert (cut(plain), plain.probability_of_mistake) == near((2.098612, 0.070061))
    costly = two_gaussians.known.solve(two_gaussians.loss, class_priors=SCREENING)
    assert (cut(costly), costly.threshold, costly.risk) == near((1.314304, 0.533333, 0.223232))
    assert list(costly.regions["action"]) == ["clear", "treat"]
    assert "p(x | healthy) / p(x | ill): 0.533333" in repr(costly)


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [(None, (0.261202, 0.477261, 0.396969)), ({"ill": (0.02, 0.15)}, (1.082993, 0.15, 0.277785))],
)
def test_minimax_for_two_gaussians(two_gaussians, bounds, expected):
    found = two_gaussians.known.solve(two_gaussians.loss, bp.Minimax(bounds))
    assert (cut(found), found.class_priors["ill"], found.risk) == near(expected)
    assert found.threshold == near(np.exp(2 - 2 * expected[0]))
    assert found.duality_gap < 1e-8


def test_minimax_regret_equalises_the_regrets_at_the_extremes(two_gaussians):
    found = two_gaussians.known.solve(two_gaussians.loss, bp.Minimax(regret=True))
    assert cut(found) == near(
        brentq(lambda c: stats.norm.sf(c) - 4.8 * stats.norm.cdf(c - 2), 0, 2)
    )


def test_neyman_pearson_for_two_gaussians(two_gaussians):
    known, loss = two_gaussians.known, two_gaussians.loss
    found = known.solve(loss, bp.NeymanPearson("treat", "healthy", 0.05), SCREENING)
    assert (cut(found), found.action_rates.loc["treat", "ill"]) == near((1.644854, 0.63876))
    slack = known.solve(loss, bp.NeymanPearson("treat", "healthy", 0.5), SCREENING)
    assert cut(slack) == near(1.314304)


def test_minimax_randomises_on_one_of_twelve_values(twelve_values):
    found = twelve_values.known.solve(twelve_values.loss, bp.Minimax())
    assert (found.risk, *found.class_risks.values()) == near((0.378,) * 3)
    assert found.class_priors == near({"w1": 0.6, "w2": 0.4})
    assert found.regions.query("probability < 1")["value"].nunique() == 1
    assert found.threshold == near(2)


def test_risk_curve(twelve_values, three_classes):
    curve = twelve_values.known.risk_curve(bp.ZeroOne())
    assert list(curve) == ["prior[w1]", "prior[w2]", "risk", "risk[w1]", "risk[w2]"]
    tenths = curve.set_index("prior[w1]").loc[np.arange(11) / 10, "risk"]
    assert list(tenths) == near([0, 0.1, 0.17, 0.2, 0.212, 0.215, 0.21, 0.19, 0.16, 0.1, 0])
    assert 0.55 < three_classes.known.risk_curve(three_classes.loss)["risk"].max() <= 0.568276


def test_minimax_with_three_classes_and_a_referral(three_classes):
    found = three_classes.known.solve(three_classes.loss, bp.Minimax())
    assert found.risk == near(0.568276)
    assert found.class_priors == near({"low": 0.455172, "mid": 0.268966, "high": 0.275862})
    assert found.threshold is None


def test_neyman_pearson_matches_a_linear_programme(three_classes):
    priors = {"low": 0.2, "mid": 0.3, "high": 0.5}
    rule = bp.NeymanPearson("high", "low", 0.05)
    found = three_classes.known.solve(three_classes.loss, rule, priors)
    likelihoods = np.array(list(three_classes.likelihoods.values()))
    stakes = three_classes.loss.matrix(list(priors), {})[0] * list(priors.values())
    limited = np.outer(np.arange(4) == 2, likelihoods[0]).reshape(1, -1)
    best = linprog((stakes @ likelihoods).ravel(), limited, 0.05, np.tile(np.eye(5), 4), np.ones(5))
    assert (found.risk, found.action_rates.loc["high", "low"]) == near((best.fun, 0.05), 1e-7)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (0, 1e-9), (1e9, 1e3)])
@pytest.mark.parametrize("sd", [1.1, 3])
def test_unequal_variances_give_several_intervals(sd, origin, unit):
    classes = {
        "a": stats.norm(origin, unit),
        "b": stats.Normal(mu=origin + 2 * unit, sigma=sd * unit),
    }
    regions = bp.KnownClasses(classes).solve(bp.ZeroOne(), class_priors=EVEN).regions
    roots = np.roots([1 - sd**-2, 4 / sd**2, -4 / sd**2 - 2 * np.log(sd)])
    assert list(regions["action"]) == ["b", "a", "b"]
    assert list((regions["low"][1:] - origin) / unit) == near(sorted(roots))


def test_a_narrow_band_of_rejections_is_found_and_is_no_mistake():
    known = bp.KnownClasses({"a": stats.norm(-1), "b": stats.norm(1)})
    found = known.solve(bp.ZeroOne(reject=0.49999), class_priors=EVEN)
    edge = np.log(0.50001 / 0.49999) / 2
    assert list(found.regions["action"]) == ["a", "reject", "b"]
    assert found.probability_of_mistake == near(stats.norm.cdf(-1 - edge), 1e-8)


def test_a_flat_likelihood_ratio_randomises_over_an_interval():
    known = bp.KnownClasses({"a": stats.uniform(0, 2), "b": stats.uniform(1, 2)})
    regions = known.solve(bp.ZeroOne(), bp.Minimax()).regions
    expected = [[0, 1, "a", 1], [1, 2, "a", 0.5], [1, 2, "b", 0.5], [2, 3, "b", 1]]
    assert regions.round(6).to_numpy().tolist() == expected


def test_discrete_distributions_and_tables_mix():
    others = [
        stats.binom(9, 0.5),
        stats.Binomial(n=9, p=0.5),
        stats.rv_discrete(values=(range(10), stats.binom.pmf(range(10), 9, 0.5))),
        pd.Series(stats.binom.pmf(range(10), 9, 0.5))[::-1],
    ]
    error = (
        np.minimum(stats.poisson.pmf(range(50), 2), stats.binom.pmf(range(50), 9, 0.5)).sum() / 2
    )
    for other in others:
        known = bp.KnownClasses({"a": stats.poisson(2), "b": other})
        assert known.solve(bp.ZeroOne(), class_priors=EVEN).risk == near(error, 1e-9)
        assert known.posterior(500, EVEN)["a"] == 1


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ([0.7, 0.4], "sum to 1.1"),
        ([0.2, 0.3, 0.5], "lists have 2, 3"),
        (stats.norm(), "every class discrete"),
        (stats.norm(0, -1), "valid parameters"),
        (stats.multivariate_normal([0, 0]), "of one number"),
        (stats.geom(1e-9), "likely values"),
    ],
)
def test_bad_likelihoods_are_refused(other, message):
    with pytest.raises(bp.BayesppError, match=message):
        bp.KnownClasses({"a": [0.5, 0.5], "b": other})


def test_bad_questions_are_refused():
    known, loss = bp.KnownClasses({"a": [0.5, 0.5], "b": [0.1, 0.9]}), bp.ZeroOne()
    for message, ask in {
        "needs class_priors": lambda: known.solve(loss),
        "bounds, not class_priors": lambda: known.solve(loss, bp.Minimax(), EVEN),
        "not CVaR": lambda: known.solve(loss, bp.CVaR(), EVEN),
        "no table": lambda: known.risk_curve(bp.ZeroOne("0.1 * Amount")),
        "loss for numbers": lambda: known.risk_curve(bp.Squared()),
        "gives x = 7": lambda: known.posterior(7, EVEN),
    }.items():
        with pytest.raises(bp.BayesppError, match=message):
            ask()
