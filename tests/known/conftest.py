"""Problems whose answers were worked out independently, by quadrature and linear programming."""

from types import SimpleNamespace

import pytest
from scipy import stats

import bayespp as bp


def problem(likelihoods, costs):
    loss = bp.CostMatrix({a: dict(zip(likelihoods, row, strict=True)) for a, row in costs.items()})
    return SimpleNamespace(likelihoods=likelihoods, known=bp.KnownClasses(likelihoods), loss=loss)


@pytest.fixture(scope="session")
def two_gaussians():
    likelihoods = {"healthy": stats.norm(0, 1), "ill": stats.norm(2, 1)}
    return problem(likelihoods, {"clear": [0, 5], "treat": [1, 0.2]})


@pytest.fixture(scope="session")
def twelve_values():
    likelihoods = {
        "w1": [0.02, 0.05, 0.12, 0.2, 0.22, 0.16, 0.1, 0.06, 0.03, 0.02, 0.01, 0.01],
        "w2": [0.01, 0.01, 0.02, 0.03, 0.05, 0.08, 0.13, 0.19, 0.21, 0.15, 0.08, 0.04],
    }
    return problem(likelihoods, {"a1": [0, 3], "a2": [1, 0]})


@pytest.fixture(scope="session")
def three_classes():
    likelihoods = {
        "low": [0.5, 0.3, 0.1, 0.07, 0.03],
        "mid": [0.15, 0.25, 0.35, 0.15, 0.1],
        "high": [0.02, 0.08, 0.2, 0.3, 0.4],
    }
    costs = {"low": [0, 1, 6], "mid": [1, 0, 2], "high": [2, 1, 0], "refer": [0.8] * 3}
    return problem(likelihoods, costs)


@pytest.fixture(scope="session")
def base_rate():
    alarms = {"theft": 0.99, "bump": 0.3, "nothing": 0.001}
    return SimpleNamespace(
        likelihoods={label: {"alarm": p, "quiet": 1 - p} for label, p in alarms.items()},
        priors={"theft": 0.001, "bump": 0.05, "nothing": 0.949},
        posterior={"theft": 0.058445, "bump": 0.88553, "nothing": 0.056025},
    )
