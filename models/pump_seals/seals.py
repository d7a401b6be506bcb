"""When to replace a pump's seal, from a Weibull model of its life. The data are simulated."""

import numpy as np
import pandas as pd
import pymc as pm

import bayespp as bp

rng = np.random.default_rng(0)
seals = pd.DataFrame({"pressure": rng.uniform(4, 16, 300), "coated": rng.integers(0, 2, 300)})
typical = 400 * (seals["pressure"] / 10) ** -1.2 * np.exp(0.15 * seals["coated"])
seals["days"] = typical * rng.weibull(3, 300)

# Life falls as a power of the pressure, and a shape above one means that seals wear out.
with pm.Model() as model:
    pressure, coated = pm.Data("pressure", seals["pressure"]), pm.Data("coated", seals["coated"])
    life = pm.LogNormal("life", np.log(365), 1)
    power, coating = pm.Normal("power", -1, 1), pm.Normal("coating", 0, 0.3)
    shape = pm.LogNormal("shape", 0.5, 0.7)
    scale = life * (pressure / 10) ** power * pm.math.exp(coating * coated)
    pm.Weibull("days", shape, scale, observed=seals["days"])
    idata = pm.sample(random_seed=0, quiet=True)

fit = bp.Fit.from_pymc(model, idata)

# Each day of life thrown away costs 2. A failure in service costs 1,500.
policy = bp.Policy(fit, bp.CustomLoss("where(outcome < action, 1500, 2 * (outcome - action))"))
pumps = pd.DataFrame({"pressure": [6, 10, 14, 14], "coated": [0, 0, 0, 1]})
decisions, evaluation = policy.decide(pumps), policy.evaluate()

# One choice for the whole fleet: 1,000 seal-years, at 300 a seal or 340 with the coating.
order = bp.decide_on_parameters(
    fit, {"plain": "365e3 * 300 / life", "coated": "365e3 * 340 / (life * exp(coating))"}
)

print(policy, pumps.join(decisions), evaluation, order, sep="\n\n")
print(f"Knowing the coating's effect alone would save {order.evppi('coating'):.0f}.")
