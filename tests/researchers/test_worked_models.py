import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

from bayespp.cli import main

MODELS = Path(__file__).parents[2] / "models"
pytestmark = pytest.mark.slow


def test_plain_pymc_agrees_with_the_problem_file(tmp_path):
    plain = runpy.run_path(MODELS / "curve_fitting/plain_pymc.py")["decisions"]
    assert not main(["run", str(MODELS / "curve_fitting/problem.toml"), "--out", str(tmp_path)])
    ours = pd.read_csv(tmp_path / "decisions.csv")
    error = np.hypot(plain["action_mcse"], ours["action_mcse"])
    assert (abs(plain["action"] - ours["action"]) < 5 * error).all()
    np.testing.assert_allclose(plain["expected_loss"], ours["expected_loss"], rtol=5 / 2000**0.5)


def test_seals_are_replaced_near_the_best_time_under_the_truth():
    found = runpy.run_path(MODELS / "pump_seals/seals.py")
    life = stats.weibull_min(3, scale=400)

    def risk(day):
        return 1500 * life.cdf(day) + 2 * integrate.quad(life.sf, day, np.inf)[0]

    best = optimize.minimize_scalar(risk, bounds=(0, 400)).fun
    assert risk(found["decisions"]["action"][1]) < 1.02 * best
    assert found["evaluation"].method == "leave-one-out"
