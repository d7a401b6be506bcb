"""Does the estimate hold if half the rows are censored? python benchmarks/censoring.py [TABLES]

The truth is the policy's cost on fresh uncensored rows. A wrong family is Weibull for log-logistic
times, or Poisson for negative binomial demand. Times are quicker, so get twice the TABLES.
"""

import os
import sys
from itertools import product

os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pandas as pd
from common import seconds, show

import bayespp as bp
from bayespp.evaluation import FollowUpError
from bayespp.report.checks import checks
from bayespp.report.context import ReportContext

ROWS, FRESH_ROWS, QUICK = 600, 20_000, {"draws": 500, "chains": 2}
FAMILIES = {"times": ("weibull", "weibull"), "demand": ("negbin", "poisson")}  # true, wrong
LOSSES = {
    "times": {
        "horizon": bp.CustomLoss({"replace": 1000, "wait": "3000 * (outcome <= 20)"}),
        "numeric": bp.Absolute(),
    },
    "demand": {
        "horizon": bp.CustomLoss({"drop": 1, "keep": "3 * (outcome <= 5)"}),
        "numeric": bp.Linear(under=2, over=1),
    },
}
ALARMS = ("than forecast", "Its ranges are too", "Its risks are off", "give the outcome away")


def table(world, censoring, is_wrong, rng, count):
    """`y` is what was seen of `outcome`."""
    x, z, noise = rng.normal(size=(3, count))
    signal = 0.5 * x - 0.3 * z
    if world == "times":
        spread = np.exp(rng.logistic(-0.2, 0.35, count)) if is_wrong else rng.weibull(1.5, count)
        outcome = 35 * np.exp(signal) * spread
        # Those at high risk drop out sooner, and so do those with a low z.
        drift = 0.6 * signal + 0.3 * z if censoring == "by columns" else 0
        limit = 42 * np.exp(drift) * rng.exponential(size=count)
    else:
        outcome = rng.poisson(8 * np.exp(signal) * rng.gamma(5, 1 / 5, count))
        level = {"independent": 0.9 * noise, "by columns": signal + 0.7 * noise}
        limit = np.ceil(7 * np.exp(level.get(censoring, signal + 0.1 * noise)))
    seen = {"y": np.minimum(outcome, limit), "seen": outcome < limit, "outcome": outcome}
    return pd.DataFrame({"x": x, "z": z, **seen})


def realised(loss, actions, rows):
    if names := loss.action_names:
        actions = pd.Index(names).get_indexer(actions)
    return loss(np.asarray(actions, float), rows["outcome"].to_numpy(float), {}).mean()


def true_cost(policy, rows):
    """Actions depend on the columns only through the mean, so are decided on a grid of it."""
    few = policy.fit.thinned(100)
    order = np.argsort(few.predict(rows).mean().to_numpy())
    decided = bp.Policy(few, policy.loss).decide(rows.iloc[order[25::50]])
    return realised(policy.loss, decided["action"].repeat(50), rows.iloc[order])


def trials(world, censoring, is_wrong, seed):
    rng = np.random.default_rng([seed, is_wrong, len(censoring)])
    train, held_out, fresh = (
        table(world, censoring, is_wrong, rng, count) for count in (ROWS, ROWS, FRESH_ROWS)
    )
    family = FAMILIES[world][is_wrong]
    fit = bp.fit("Surv(y, seen) ~ x + z", train, family=family, seed=seed, **QUICK)
    for name, loss in LOSSES[world].items():
        truth = true_cost(policy := bp.Policy(fit, loss), fresh)
        for method, rows in (("left out", train), ("held out", held_out)):
            try:
                evaluation = policy.evaluate(rows)
            except FollowUpError as error:
                evaluation = error.evaluation
            cost, se, (low, high) = evaluation.cost, evaluation.se, evaluation.interval
            found = checks(ReportContext(fit, policy.strategy, evaluation))
            warnings = "; ".join(check.title for check in found if not check.passed)
            measured = {
                "within 2 se": abs(cost - truth) <= 2 * se,
                "in interval": low <= truth <= high,
                "same rows": abs(cost - realised(loss, evaluation.actions, rows)) <= 2 * se,
                "bias": cost / truth - 1,
                "se": se / truth,
            }
            yield {
                "world": world,
                "censoring": censoring,
                "family": "wrong" if is_wrong else "true",
                "loss": name,
                "method": method,
                "censored": 1 - rows["seen"].mean(),
                "refused": float(bool(evaluation.refusal)),
                **({} if evaluation.refusal else {k: float(v) for k, v in measured.items()}),
                "model's bias": evaluation.promised / truth - 1,
                "alarm": float(any(alarm in warnings for alarm in ALARMS)),
            }


def timings():
    for world, losses in LOSSES.items():
        rows = table(world, "independent", False, np.random.default_rng(0), 2000)
        fits = {
            name: bp.fit(f"{target} ~ x + z", rows, family=FAMILIES[world][0], seed=0, **QUICK)
            for name, target in (("uncensored", "outcome"), ("censored", "Surv(y, seen)"))
        }
        for name, loss in losses.items():
            times = {key: seconds(bp.Policy(fit, loss).evaluate) for key, fit in fits.items()}
            yield {"world": world, "loss": name, **times}


if __name__ == "__main__":
    tables = int(sys.argv[1]) if sys.argv[1:] else 12
    settings = [*product(LOSSES, ["independent", "by columns"]), ("demand", "tight forecast")]
    results = pd.DataFrame(
        trial
        for setting, is_wrong in product(settings, [False, True])
        for seed in range(tables * (2 if setting[0] == "times" else 1))
        for trial in trials(*setting, is_wrong, seed)
    )
    for keys in (
        ["world", "censoring", "family", "loss"],
        ["family", "loss"],
        ["family", "method"],
    ):
        show(f"By {', '.join(keys)}", results.groupby(keys).mean(numeric_only=True).reset_index())
    show("Seconds to evaluate 2,000 rows", timings())
