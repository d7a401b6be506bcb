"""The model of problem.toml, written out in plain PyMC and decided from its draws."""

from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import bayespp as bp

here = Path(__file__).parent
points, grid = pd.read_csv(here / "points.csv"), pd.read_csv(here / "grid.csv")

with pm.Model():
    x = pm.Data("x", points["x"])
    weights = pm.Normal("weights", mu=0, sigma=14, shape=10)
    curve = x[:, None] ** np.arange(10) @ weights
    pm.Normal("t", mu=curve, sigma=0.3, observed=points["t"], shape=x.shape)
    # Powers of x are nearly collinear, so NUTS needs more than a diagonal mass matrix.
    idata = pm.sample(random_seed=0, quiet=True, nuts={"adaptation": "low_rank"})

    pm.set_data({"x": grid["x"]})
    drawn = pm.sample_posterior_predictive(idata, random_seed=0, progressbar=False)

predictive = bp.NumericPredictive.from_draws(drawn["posterior_predictive"]["t"], rows=grid)
decisions = bp.decide(predictive, bp.Squared())
print(grid.join(decisions))
