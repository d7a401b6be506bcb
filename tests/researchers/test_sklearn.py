import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayespp as bp
from bayespp.errors import DataError
from bayespp.sklearn import DecisionClassifier, DecisionRegressor


@pytest.mark.slow
@parametrize_with_checks([DecisionClassifier(), DecisionRegressor()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_the_defaults_agree_with_maximum_likelihood(loans):
    X, y = loans[["income", "debt"]].to_numpy(), loans["status"]
    ours, theirs = DecisionClassifier(random_state=0).fit(X, y), LogisticRegression().fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=0.03)
    t = X @ [1, 2] + np.random.default_rng(0).normal(size=400)
    ours, theirs = DecisionRegressor(random_state=0).fit(X, t), LinearRegression().fit(X, t)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=0.05)


def test_a_pipeline_is_scored_by_its_loss(loans, lending):
    X, y = loans[["income", "debt"]], loans["status"]
    pipeline = make_pipeline(StandardScaler(), DecisionClassifier(lending, random_state=0))
    actions = pipeline.fit(X, y).predict(X)
    cost = np.where(actions == "approve", 3 * (y == "unpaid"), y == "paid").mean()
    assert pipeline.score(X, y) == pytest.approx(-cost)
    assert cross_val_score(pipeline, X, y, cv=3).mean() == pytest.approx(-cost, abs=0.05)


def test_a_grid_search_finds_the_curve():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"y": rng.uniform(-2, 2, 300), "kind": rng.choice(["a", "b"], 300)})
    t = X["y"] ** 2 + rng.normal(0, 0.3, 300)
    regressor = DecisionRegressor(bp.Linear(under=9, over=1), random_state=0)
    search = GridSearchCV(regressor, {"formula": [".", "poly(y, 2) + kind"]}, cv=2).fit(X, t)
    assert search.best_params_ == {"formula": "poly(y, 2) + kind"}
    assert (search.predict(X) > t).mean() == pytest.approx(0.9, abs=0.05)


def test_a_rule_is_followed(loans, lending):
    X, y = loans[["income", "debt"]], loans["status"]
    classifier = DecisionClassifier(lending, bp.Capacity({"decline": 10}), random_state=0).fit(X, y)
    assert (classifier.predict(X) == "decline").sum() == 10


def test_a_row_without_an_action_is_never_predicted(loans):
    loss = bp.ZeroOne(reject="0.3 + 0 * debt")
    classifier = DecisionClassifier(loss, formula="income", random_state=0)
    rows = pd.DataFrame({"income": [0.0, 0.0], "debt": [0, np.nan]})
    classifier.fit(loans[["income", "debt"]], loans["status"])
    assert classifier.decide(rows)["action"].isna().tolist() == [False, True]
    with pytest.raises(DataError, match="cannot be decided"):
        classifier.predict(rows)
