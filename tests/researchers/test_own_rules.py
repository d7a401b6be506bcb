"""A rule from outside the package, which writes `choose` and nothing else."""

import numpy as np
import pandas as pd
import pytest
from simulated import LOAN_COSTS, fitted, loan_fit, loans, table

import bayespp as bp
from bayespp.errors import SpecError

LOSS = bp.CostMatrix(LOAN_COSTS)
NAMED = bp.CustomLoss({"act": 1, "wait": "3 * (outcome > 0.5)"})


class Cautious(bp.Rule):
    def __init__(self, level):
        self.level = level

    def choose(self, risks):
        weights = np.broadcast_to(risks.weights[:, None], risks.by_draw.shape)
        upper = np.quantile(risks.by_draw, self.level, 2, weights=weights, method="inverted_cdf")
        return upper.argmin(axis=1)


class Thompson(bp.Rule):
    def choose(self, risks):
        wins = risks.by_draw.argmin(axis=1)[:, None] == np.arange(len(risks.actions))[:, None]
        return (wins * risks.weights[:, None]).sum(axis=2)


class Dearest(bp.Bayes):
    def choose(self, risks):
        return risks.expected.argmax(axis=1)


def test_it_sees_each_draws_risks():
    fit, rows = loan_fit().thinned(400), loans(300, seed=1)
    bad = fit.predict(rows).to_xarray().sel({"class": "bad"}).to_numpy().reshape(-1, 300)
    approve = np.quantile(5 * bad, 0.99, axis=0) < np.quantile(1 - bad, 0.99, axis=0)
    policy = bp.Policy(fit, LOSS, Cautious(0.99))
    decisions = policy.decide(rows)
    assert ((decisions.action == "approve") != approve).sum() <= 1
    assert (decisions.margin < 0).sum() > 10
    assert list(policy.evaluate(rows).actions) == list(decisions.action)
    assert list(policy.explain(rows).action) == list(decisions.action)


@pytest.mark.parametrize("family", ["logistic", "qda"])
def test_leaving_rows_out_keeps_the_draws(family, tmp_path):
    fit = bp.fit("status ~ income + debt", loans(300), family=family, seed=0, draws=200)
    policy = bp.Policy(fit, LOSS, Cautious(0.99))
    left_out = policy.evaluate().actions
    assert (left_out != policy.decide(loans(300)).action).mean() < 0.02
    assert (left_out != bp.Policy(fit, LOSS).evaluate().actions).mean() > 0.04
    with pytest.raises(SpecError, match="each draw's risks"):
        policy.evaluate().sensitivity()
    policy.report(tmp_path / "report.html")
    assert "chosen by the rule Cautious()" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("family", "loss"),
    [
        ("softmax", bp.ZeroOne()),
        ("normal", NAMED),
        ("normal", bp.CustomLoss("abs(action - outcome)", [0, 1])),
    ],
)
def test_it_serves_every_finite_set_of_actions_and_may_randomise(family, loss):
    fit, rows = fitted(family).thinned(200), table(family, 150, seed=1)
    dearest = bp.Policy(fit, loss, Dearest()).decide(rows)
    risks = bp.expected_losses(fit.predict(rows), loss)
    assert (dearest.action == risks.idxmax(axis=1)).mean() > 0.98

    policy = bp.Policy(fit, loss, Thompson())
    decisions = policy.decide(rows)
    np.testing.assert_allclose(decisions.action_probability, decisions.p_best, atol=1e-6)
    pd.testing.assert_frame_equal(policy.decide(rows[::-1])[::-1], decisions)
    close = decisions.loc[[(decisions.p_best - 0.5).abs().idxmin()]]
    repeated = policy.decide(rows.loc[close.index.repeat(600)].reset_index())
    assert (repeated.action == close.action.item()).mean() == pytest.approx(
        close.p_best.item(), abs=0.08
    )


def test_a_row_whose_cost_is_missing_gets_no_action_whatever_the_rule_says():
    loss = bp.CostMatrix(LOAN_COSTS | {"refer": {"good": "amount", "bad": "amount"}})
    for rule in (Dearest(), Thompson()):
        decisions = bp.Policy(loan_fit(), loss, rule).decide(loans(2).assign(amount=[1, np.nan]))
        assert list(decisions.action.isna()) == [False, True]


@pytest.mark.parametrize(
    "wrong",
    [
        lambda r: r.expected,
        lambda r: r.expected.min(axis=1),
        lambda r: np.full(len(r), 2),
        lambda r: 0,
        lambda r: None,
    ],
)
def test_a_choice_of_the_wrong_form_is_refused(wrong):
    rule = type("Wrong", (bp.Rule,), {"choose": lambda self, risks: wrong(risks)})()
    with pytest.raises(SpecError, match=r"Wrong\.choose must return"):
        bp.Policy(loan_fit(), LOSS, rule).decide(loans(5))


def test_it_is_never_silently_replaced_by_another_rule(tmp_path):
    with pytest.raises(TypeError, match="choose"):
        type("Misspelt", (bp.Rule,), {"chose": lambda self, risks: 0})()
    with pytest.raises(SpecError, match="Dearest chooses among a few actions"):
        bp.Policy(fitted("normal"), bp.Squared(), Dearest())
    with pytest.raises(SpecError, match="KnownClasses solves"):
        bp.KnownClasses({0: [1, 0], 1: [0, 1]}).solve(bp.ZeroOne(), Dearest(), {0: 0.5, 1: 0.5})
    with pytest.raises(SpecError, match="Dearest cannot be saved"):
        bp.Policy(loan_fit(), LOSS, Dearest()).save(tmp_path / "policy.nc")


@pytest.mark.parametrize("name", ["expected", "by_draw", "weights"])
def test_it_cannot_change_the_risks_that_the_table_shows(name):
    rule = type(
        "Meddling", (bp.Rule,), {"choose": lambda self, risks: getattr(risks, name).fill(0)}
    )()
    for fit, loss, rows in (
        (loan_fit(), LOSS, loans(2)),
        (fitted("normal"), NAMED, table("normal", 2)),
    ):
        with pytest.raises(ValueError, match="read-only"):
            bp.Policy(fit, loss, rule).decide(rows)
