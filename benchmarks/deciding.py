"""Time the decision table beside plain NumPy and Bambi: python benchmarks/deciding.py"""

from functools import partial

import bambi as bmb
import numpy as np
from common import logistic_table, seconds, show
from scipy.special import expit

import bayespp as bp

ROWS, BAMBI_ROWS, NAMED_ROWS, BLOCK = 200_000, 20_000, 5000, 1000

training, rows = logistic_table(5000), logistic_table(ROWS, seed=1).drop(columns="y")
fit = bp.fit("y ~ .", training, seed=0)
loss = bp.CostMatrix({"approve": {"good": 0, "bad": 5}, "decline": {"good": 1, "bad": 0}})
weights = fit.posterior["weights"].to_numpy().reshape(4000, -1)
blocks = np.split(rows.to_numpy(), ROWS // BLOCK)
numeric = training.assign(y=training.x0 + np.random.default_rng(0).normal(size=len(training)))
numeric_policy = bp.Policy(bp.fit("y ~ .", numeric, seed=0), bp.Linear(3, 1))
model = bmb.Model(f"y ~ {' + '.join(rows)}", training[:500], family="bernoulli")
idata = model.fit(chains=4, inference_method="nutpie", random_seed=0, progressbar=False)


def product(precision):
    right = weights.T.astype(precision)
    for block in blocks:
        block.astype(precision) @ right


work = {
    "plain NumPy, expit(X @ W.T).mean(1)": lambda: [expit(x @ weights.T).mean(1) for x in blocks],
    "bayespp, full decision table": lambda: bp.Policy(fit, loss).decide(rows),
    "bare product, float64": lambda: product(np.float64),
    "bare product, float32": lambda: product(np.float32),
}
# Taking turns evens out a machine whose speed drifts.
rounds = [[seconds(each) for each in work.values()] for _ in range(5)]
times = dict(zip(work, np.median(rounds, axis=0), strict=True))
times["bayespp, Linear loss on a normal fit"] = seconds(lambda: numeric_policy.decide(rows))
times[f"Bambi's predict, scaled up from {BAMBI_ROWS:,} rows"] = (
    ROWS / BAMBI_ROWS * seconds(lambda: model.predict(idata, data=rows[:BAMBI_ROWS], inplace=False))
)
plain = next(iter(times.values()))
show(
    f"{ROWS:,} rows, 30 features, 4,000 draws",
    [
        {"work": name, "seconds": taken, "of plain NumPy": taken / plain}
        for name, taken in times.items()
    ],
)


def gauss_hermite(cost):
    """Each draw's risk from 20 fixed nodes, which is good for a curve and wrong at a step."""
    nodes, shares = np.polynomial.hermite_e.hermegauss(20)
    for block in np.split(rows.to_numpy()[:NAMED_ROWS], NAMED_ROWS // 10):
        cost((block @ weights.T)[..., None] + nodes) @ shares


named = []
for text, cost in {"exp(outcome)": np.exp, "outcome > 1": lambda y: 1.0 * (y > 1)}.items():
    policy = bp.Policy(numeric_policy.fit, bp.CustomLoss({"act": 0.5, "wait": text}))
    taken = seconds(partial(policy.decide, rows[:NAMED_ROWS]))
    peer = seconds(partial(gauss_hermite, cost))
    named.append({"cost of waiting": text, "seconds": taken, "of plain NumPy": taken / peer})
show(f"Named actions on a normal fit, {NAMED_ROWS:,} rows", named)
