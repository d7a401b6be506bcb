"""Do the report's checks cry wolf, and do they catch faults? python benchmarks/alarms.py [TABLES]

Each true model, and each planted fault, is tried on TABLES simulated tables.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product

os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pandas as pd
from common import show
from trust import COSTS, RARE_COSTS
from worlds import normals, world

import bayespp as bp
from bayespp.report.checks import checks
from bayespp.report.context import ReportContext

ALARMS = {
    "saving": "A simpler rule is cheaper",
    "forecast": "than forecast",
    "probabilities": "Its probabilities are off",
    "ranges": "Its ranges are too",
    "giveaway": "give the outcome away",
    "idle action": "An idle action",
    "computation": "The computation",
}
MOST_WIDE = 16  # tables; some need minutes of refits by NUTS
LOSS, QUICK = bp.CostMatrix(COSTS), {"draws": 500, "chains": 2}


def warnings_of(policy, rows=None):
    found = checks(ReportContext(policy.fit, policy.strategy, policy.evaluate(rows)))
    return "; ".join(check.title for check in found if not check.passed)


def of_a_world(table, has_classes, **settings):
    def run(seed):
        its = world(table, has_classes, seed)
        family = "lognormal" if table == "rare" and not has_classes else None
        fit = bp.fit("y ~ .", its.train, family=family, seed=seed, **QUICK, **its.options)
        of_classes = bp.CostMatrix(RARE_COSTS) if table == "rare" else LOSS
        return warnings_of(bp.Policy(fit, of_classes if has_classes else bp.Squared(), **settings))

    return run


def rows(seed, has_classes=True, slope=1.0, level=-0.7, bend=0.0, count=1000):
    rng = np.random.default_rng(seed)
    table = normals(rng, count, 3)
    signal = level + slope * table.x0 + bend * (table.x0**2 - 1)
    classes = np.where(signal + rng.logistic(size=count) > 0, "bad", "good")
    return table.assign(y=classes if has_classes else signal + rng.normal(size=count))


def of_rows(train, loss=LOSS, later=None, **options):
    fit = bp.fit("y ~ .", train, seed=0, **QUICK, **options)
    return warnings_of(bp.Policy(fit, loss), later)


def four_classes(seed):
    rng = np.random.default_rng(seed)
    table = normals(rng, 500, 3)
    utilities = table.to_numpy() @ rng.normal(0, 0.6, (3, 4)) + rng.gumbel(size=(500, 4))
    return of_rows(table.assign(y=np.array(list("abcd"))[utilities.argmax(axis=1)]), bp.ZeroOne())


def counts(seed):
    rng = np.random.default_rng(seed)
    table = normals(rng, 300, 3)
    return of_rows(
        table.assign(y=rng.poisson(np.exp(table.x0 / 2))), bp.Linear(4, 1), family="poisson"
    )


def leaky(seed):
    table = rows(seed)
    return of_rows(table.assign(recovered=(table.y == "bad") * np.exp(table.x1)), family="lda")


def approximated(seed):
    """Draws from a normal curve at the posterior's mode, passed off as a chain's."""
    import pymc as pm
    import xarray as xr

    y = rows(seed, False, count=200).y.to_numpy()
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 10) + 0 * pm.Data("x", y[::-1]), 1.4, observed=y)
    draws = np.random.default_rng(seed).normal(y.mean(), 0.1, (2, 500))
    fit = bp.Fit.from_pymc(model, xr.Dataset({"mu": (("chain", "draw"), draws)}))
    return warnings_of(bp.Policy(fit, bp.Squared()))


KINDS = ["categorical", "named groups", "rare", "case weights", "tiny", "wide"]
TRUE_MODELS = {
    **{f"{table}, classes": of_a_world(table, True) for table in KINDS},
    **{f"{table}, numbers": of_a_world(table, False) for table in KINDS},
    "stated priors": of_a_world("rare", True, class_priors={"bad": 0.3, "good": 0.7}),
    "Capacity": of_a_world("categorical", True, rule=bp.Capacity({"inspect": 0.1})),
    "four classes": four_classes,
    "counts": counts,
    "pure noise": lambda seed: of_rows(rows(seed, slope=0, level=-1.4, count=500)),
}
# Each fault, and the words that must be among its warnings.
FAULTS = {
    "no column helps": (lambda seed: of_rows(rows(seed, slope=0)), "No clear saving"),
    "the slope reverses": (
        lambda seed: of_rows(rows(seed), later=rows(seed + 1, slope=-1)),
        ALARMS["saving"],
    ),
    "the rate rises": (
        lambda seed: of_rows(rows(seed, level=-1.5), later=rows(seed + 1, level=-0.7)),
        ALARMS["forecast"],
    ),
    "a curve is fitted by a line": (
        lambda seed: of_rows(rows(seed, bend=0.6)),
        ALARMS["probabilities"],
    ),
    "the noise is fixed a fifth too low": (
        lambda seed: of_rows(rows(seed, False), bp.Squared(), priors={"sigma": 0.8}),
        ALARMS["ranges"],
    ),
    "a column is filled in afterwards": (leaky, ALARMS["giveaway"]),
    "the draws are an approximation": (approximated, ALARMS["computation"]),
    "an action always costs more": (
        lambda seed: of_rows(rows(seed), bp.CostMatrix(COSTS | {"both": {"good": 1, "bad": 4}})),
        ALARMS["idle action"],
    ),
}


def false_alarms(name, seed):
    found = TRUE_MODELS[name](seed)
    return {"true model": name} | {check: words in found for check, words in ALARMS.items()}


def caught(name, seed):
    run, words = FAULTS[name]
    return {"fault": name, "caught": words in run(seed)}


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 50)
    with ProcessPoolExecutor() as pool:
        for title, work, names in (
            ("False alarms", false_alarms, TRUE_MODELS),
            ("Planted faults", caught, FAULTS),
        ):
            tried = [(n, s) for n, s in product(names, seeds) if s < MOST_WIDE or "wide" not in n]
            found = pd.DataFrame(pool.map(work, *zip(*tried, strict=True)))
            shares = found.groupby(found.columns[0], sort=False).mean()
            show(title, pd.concat([shares, shares.mean().to_frame("all").T]).reset_index())
