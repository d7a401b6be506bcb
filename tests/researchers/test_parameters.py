import numpy as np
import pytest
from scipy import stats

import bayespp as bp
from bayespp.errors import ConvergenceError, SpecError

ROOT_DRAWS = 4000**0.5


def value_of_knowing(mean, sd):
    """E max(-gain, 0) for a normal gain: the normal loss integral."""
    return sd * stats.norm.pdf(mean / sd) - mean * stats.norm.cdf(-mean / sd)


@pytest.fixture(scope="module")
def idata(as_idata):
    rng = np.random.default_rng(0)
    return as_idata(
        rate=rng.normal([1.0, 1.5], [1.0, 2.0], (4000, 2)),
        idle=rng.normal(size=4000),
        faulty=rng.binomial(1, 0.2, 4000),
    )


def test_two_normal_arms_match_the_closed_forms(idata):
    decision = bp.decide_on_parameters(idata, {"A": "-`rate[0]`", "B": lambda p: -p["rate"][:, 1]})
    sd = 5**0.5
    assert decision.action == "B"
    assert abs(decision.expected_loss + 1.5) < 4 * decision.table.loc["B", "mcse"]
    assert decision.table.loc["A", "margin_mcse"] == pytest.approx(sd / ROOT_DRAWS, rel=0.4)
    assert decision.p_best == pytest.approx(stats.norm.cdf(0.5 / sd), abs=2 / ROOT_DRAWS)
    error = 4 * decision.evpi_mcse
    assert decision.evpi == pytest.approx(value_of_knowing(0.5, sd), abs=error)
    assert decision.evppi("rate[0]") == pytest.approx(value_of_knowing(0.5, 1), abs=error)
    assert decision.evppi("rate[1]") == pytest.approx(value_of_knowing(0.5, 2), abs=error)
    assert decision.evppi("`rate[1]` - `rate[0]`") == pytest.approx(decision.evpi)
    assert decision.evppi("idle") < 0.005
    assert "Choose 'B'" in repr(decision)


def test_a_discrete_parameter_and_a_curved_loss(idata):
    recall = bp.decide_on_parameters(idata, {"recall": 30, "ship": "100 * faulty + idle"})
    assert recall.action == "ship"
    assert recall.evppi("faulty") == pytest.approx(0.2 * 70, abs=4 * recall.evpi_mcse)
    curved = bp.decide_on_parameters(idata, {"stop": 1.5, "go": "idle ** 2 + `rate[0]` - 1"})
    exact = stats.chi2(1).expect(lambda square: square - 1.5, lb=1.5)
    assert curved.evppi("idle") == pytest.approx(exact, abs=4 * curved.evpi_mcse)


def test_a_fit_gives_the_names_of_its_summary(built_in):
    decision = bp.decide_on_parameters(built_in, {"keep": "-debt", "drop": 0})
    assert decision.expected_loss == pytest.approx(-built_in.summary().loc["debt", "mean"])


def test_the_first_of_tied_actions_wins(idata):
    assert bp.decide_on_parameters(idata, {"b": "0.1 + 0.2", "a": 0.3}).action == "b"


@pytest.mark.parametrize(
    ("loss", "message"),
    [("idel", "Did you mean 'idle'"), ("rate", "one entry"), ("log(idle)", "not finite")],
)
def test_mistakes_are_named(idata, loss, message):
    with pytest.raises(SpecError, match=message):
        bp.decide_on_parameters(idata, {"a": 0, "b": loss})


def test_unconverged_draws_do_not_decide(as_idata):
    with pytest.raises(ConvergenceError):
        bp.decide_on_parameters(as_idata(drift=np.arange(4000.0)), {"a": 0, "b": "drift"})


@pytest.mark.parametrize(
    "loss",
    [
        "100 * (idle > 1) - 25",
        "1000 * (idle > 2.6) - 9",
        "100 * (abs(idle - 0.3) < 0.05) - 9",
        "30 * idle - 40 * (idle > 0.2) + 10",
        "1 / abs(idle) - 5 + 20 * (idle > 1)",
    ],
)
def test_the_only_parameter_of_a_loss_is_worth_everything_and_another_nothing(idata, loss):
    decision = bp.decide_on_parameters(idata, {"stop": 0, "go": loss, "idle": 1e6})
    assert decision.evppi("idle") == pytest.approx(decision.evpi, rel=0.01)
    assert decision.evppi("rate[0]") < 0.02 * decision.evpi


def test_a_step_under_noise(idata):
    above, losses = stats.norm.sf(1), {"stop": 25, "go": "100 * (idle > 1) + 50 * (`rate[0]` - 1)"}
    noisy = bp.decide_on_parameters(idata, losses)
    assert noisy.evppi("idle") == pytest.approx(75 * above, abs=3 * noisy.evpi_mcse)
    blurred = bp.decide_on_parameters(idata, {"stop": 30, "go": "100 * (idle + `rate[0]` > 2)"})
    exact = stats.norm.expect(lambda x: max(100 * stats.norm.cdf(x - 1) - 30, 0))
    assert blurred.evppi("idle") == pytest.approx(exact, abs=3 * blurred.evpi_mcse)


def test_repeated_draws_do_not_make_a_parameter_look_valuable(as_idata):
    gain, idle = np.random.default_rng(0).normal(size=(2, 1000)).repeat(4, axis=1)
    decision = bp.decide_on_parameters(as_idata(gain=gain, idle=idle), {"a": 0, "b": "gain"})
    assert decision.evppi("idle") < decision.evpi_mcse
    assert decision.evppi(3) == 0
