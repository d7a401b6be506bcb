"""Small problems whose posteriors are known without running PyMC's sampler."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import expit

import bayespp as bp


@pytest.fixture(scope="session")
def as_idata():
    def build(**draws):
        """Each array has 4,000 draws on its first axis."""
        variables = {
            name: (
                ("chain", "draw", *(f"{name}_dim_{axis}" for axis in range(values.ndim - 1))),
                values.reshape(4, 1000, *values.shape[1:]),
            )
            for name, values in draws.items()
        }
        posterior = xr.Dataset(variables, {"chain": range(4), "draw": range(1000)})
        return xr.DataTree.from_dict({"posterior": posterior})

    return build


@pytest.fixture(scope="session")
def loans():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"income": rng.normal(size=400), "debt": rng.normal(size=400)})
    bad = rng.random(400) < expit(-0.8 - table["income"] + 0.7 * table["debt"])
    return table.assign(status=np.where(bad, "unpaid", "paid"))


@pytest.fixture(scope="session")
def lending():
    return bp.CostMatrix({"approve": {"paid": 0, "unpaid": 3}, "decline": {"paid": 1, "unpaid": 0}})


@pytest.fixture(scope="session")
def built_in(loans):
    priors = dict.fromkeys(["Intercept", "weights"], bp.Prior("Normal", mu=0, sigma=2))
    return bp.fit("status ~ income + debt", loans, priors=priors, seed=0)
