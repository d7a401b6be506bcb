"""What a lender's signs cost on credit_data: python benchmarks/monotone.py PROBLEM_DIR"""

import sys
import time

import numpy as np
from common import Problem, show

import bayespp as bp

# Of the probability of "good", which is the second class.
SIGNS = dict.fromkeys(["Income", "Seniority", "Assets"], "increasing")
SIGNS |= dict.fromkeys(["Amount", "Debt", "Expenses"], "decreasing")
FAR = np.r_[-1e7, -1e3, np.geomspace(1e-2, 1e7, 60)]


def moves_the_wrong_way(fit, row):
    for name, direction in SIGNS.items():
        rows = row.iloc[[0] * len(FAR)].assign(**{name: FAR})
        good = fit.predict(rows).to_xarray().sel({"class": "good"})
        yield (good.diff("row") * (1 if direction == "increasing" else -1) < -1e-6).any().item()


problem, lines = Problem.read(sys.argv[1]), []
for name, terms in {
    "lines": ".",
    "smooths": " + ".join([".", *map("s({})".format, SIGNS)]),
}.items():
    losses, seconds, wrong = {}, {}, 0
    for kind, monotone in {"free": None, "monotone": SIGNS}.items():
        losses[kind], seconds[kind] = [], []
        for _, training, held_out in problem.folds():
            rows, start = training[[*problem.features, problem.target]], time.perf_counter()
            fit = bp.fit(f"{problem.target} ~ {terms}", rows, monotone=monotone, seed=0)
            seconds[kind].append(time.perf_counter() - start)
            losses[kind] += list(
                bp.Policy(fit, problem.loss).evaluate(held_out, groups=False).losses
            )
            wrong += bool(monotone) and sum(moves_the_wrong_way(fit, held_out.dropna()))
    free, change = np.mean(losses["free"]), np.subtract(losses["monotone"], losses["free"])
    lines.append(
        {
            "terms": name,
            "cost": free,
            "change, %": 100 * change.mean() / free,
            "se": 100 * change.std() / len(change) ** 0.5 / free,
            **{f"seconds, {kind}": np.median(own) for kind, own in seconds.items()},
            "wrong ways": wrong,
        }
    )
show("Five folds, with six columns monotone", lines)
