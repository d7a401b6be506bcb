"""offset(log(years)), where some rows have no years."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import bayespp as bp
from bayespp.errors import DataError, SpecError

FORMULA = "y ~ x + offset(log(years))"
ROWS = pd.DataFrame({"x": [0.5, 0.5, np.nan, -1], "years": [0, 1.5, 0, 0.3]})
QUICK = {"draws": 250, "seed": 0}
families = pytest.mark.parametrize("family", ["poisson", "negbin", "gamma", "lognormal"])


def claims(family="poisson"):
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=200), rng.uniform(0.1, 2, 200) * (np.arange(200) >= 10)
    mean = 2 * years * np.exp(x / 3)
    y = rng.poisson(mean) if family in ("poisson", "negbin") else mean * rng.gamma(9, 1 / 9, 200)
    return pd.DataFrame({"x": x, "years": years, "y": y})


@cache
def fitted(family):
    return bp.fit(FORMULA, claims(family), family=family, **QUICK)


@families
@pytest.mark.parametrize(
    "loss",
    [
        bp.Squared(),
        bp.Linear(9, 1),
        bp.Minkowski(1.5),
        bp.Linex(0.5),
        bp.CustomLoss("abs(action - outcome) + (outcome > action)"),
    ],
    ids=repr,
)
def test_no_exposure_means_no_events(family, loss):
    policy = bp.Policy(fitted(family), loss)
    decided = policy.decide(ROWS)
    columns = ["action", "expected_loss", "action_mcse", "mean", "q05", "q95"]
    np.testing.assert_allclose(decided.loc[[0, 2], columns], 0, atol=1e-12)
    assert decided.notes[0] == ""
    for rows in ([0], [1, 3]):
        pd.testing.assert_frame_equal(policy.decide(ROWS.loc[rows]), decided.loc[rows])


@families
def test_the_predictive_is_certain_of_zero(family, tmp_path):
    fitted(family).save(tmp_path / "fit.nc")
    predictive = bp.Fit.load(tmp_path / "fit.nc").predict(ROWS)
    assert predictive.quantile([0.01, 0.999]).loc[0].tolist() == [0, 0]
    assert (predictive.mean()[0], predictive.std()[0]) == (0, 0)
    assert [predictive.cdf(t)[0] for t in (-1, 0)] == [0, 1]
    assert [predictive.logpdf(t)[0] for t in (0, 1)] == pytest.approx([0, -np.inf])
    assert not predictive.sample(0).sel(row=0).any()
    assert not predictive.to_xarray()["mean"].sel(row=0).any()
    assert predictive.mean()[1] == pytest.approx(3 * np.exp(0.5 / 3), rel=0.1)
    named = bp.Policy(fitted(family), bp.CustomLoss({"insure": 1, "carry": "outcome"}))
    decided = named.decide(ROWS)
    assert list(decided.action[:2]) == ["carry", "insure"]
    assert (decided.expected_loss[0], decided.p_best[0]) == (0, 1)
    reasons = bp.Policy(fitted(family), bp.Squared()).explain(ROWS)
    assert reasons.column_1[0] == "years"


@families
def test_training_rows_with_no_exposure_change_nothing_and_cost_nothing(family):
    without = bp.fit(FORMULA, claims(family)[10:], family=family, **QUICK)
    assert without.posterior.identical(fitted(family).posterior)
    policy, rest = (bp.Policy(each, bp.Linear(3, 1)) for each in (fitted(family), without))
    evaluation = policy.evaluate()
    assert not evaluation.losses[:10].any()
    assert evaluation.cost == pytest.approx(0.95 * rest.evaluate().cost, rel=0.01)
    np.testing.assert_allclose(evaluation.log_scores[:10], 0, atol=1e-9)
    assert not policy.evaluate(groups=np.arange(200) % 2).losses[:10].any()


@pytest.mark.parametrize(
    ("row", "message"),
    [((0, 2), "is 0, but 'y' is 2"), ((-1, 0), "is -1, but it cannot be negative")],
)
def test_impossible_training_rows_are_refused_by_row(row, message):
    data = claims()
    data.loc[17, ["years", "y"]] = row
    with pytest.raises(DataError, match=f"row 17: the exposure 'years' {message}"):
        bp.fit(FORMULA, data, family="poisson")


def test_a_logged_offset_asks_for_a_family():
    with pytest.raises(SpecError, match="family='poisson' or 'negbin'"):
        bp.fit(FORMULA, claims())
    added = bp.fit(FORMULA, claims()[10:], family="normal", **QUICK)
    assert np.diff(added.predict({"x": [0, 0], "years": [1, np.e]}).mean()) == pytest.approx(1)


def test_an_event_that_happens_or_not_needs_exposure_too():
    fit = bp.fit(FORMULA, claims().assign(y=lambda d: d.y > 0), **QUICK)
    assert fit.predict(ROWS).probabilities()[True][0] == pytest.approx(0, abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    "family",
    [
        lambda: bp.CustomFamily("ZeroInflatedPoisson", mu="log", psi="logit"),
        lambda: bp.CustomFamily("Gamma", mu="log", sigma="log"),
    ],
)
def test_a_custom_family_under_a_log_link(family):
    family = family()
    data = claims("gamma" if str(family) == "Gamma" else "poisson")
    policy = bp.Policy(bp.fit(FORMULA, data, family=family, **QUICK), bp.Linear(3, 1))
    assert policy.decide(ROWS).loc[0, ["action", "mean", "q95"]].tolist() == [0, 0, 0]
    assert not policy.evaluate().losses[:10].any()
