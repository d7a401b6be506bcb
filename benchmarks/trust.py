"""Is the estimate right, and are the promises kept? python benchmarks/trust.py [--repeats N]

Crosses kinds of table with kinds of model and with every rule. Each policy's own estimate, under
default settings, is compared with its true cost on fresh rows.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from unittest.mock import patch

os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pandas as pd
from common import show
from worlds import TABLES, world

import bayespp as bp
from bayespp.fitting.validation import leaving_out
from bayespp.report.checks import checks
from bayespp.report.context import ReportContext

COSTS = {"pass": {"good": 0, "bad": 4}, "inspect": {"good": 1, "bad": 0}}
RARE_COSTS = {"pass": {"good": 0, "bad": 20}, "inspect": {"good": 1, "bad": 0}}
NAMED = {"act": 1.0, "wait": "2 * max(outcome, 0)"}
PRIORS, LIMIT, SHARE = {"bad": 0.2, "good": 0.8}, 0.3, 0.1
MODELS = {
    "logistic": ("y ~ .", "logistic"),
    "lda": ("y ~ .", "lda"),
    "automatic classes": ("y", "logistic"),
    "normal": ("y ~ .", "normal"),
    "automatic numbers": ("y", None),
}
CLASS_RULES = {
    "Bayes": {},
    "stated priors": {"class_priors": PRIORS},
    "estimated priors": {"class_priors": "estimate"},
    "Minimax": {"rule": bp.Minimax()},
    "NeymanPearson": {"rule": bp.NeymanPearson("pass", "bad", LIMIT, confidence=0.9)},
    "Capacity": {"rule": bp.Capacity({"inspect": SHARE})},
    "CVaR": {"rule": bp.CVaR(0.5)},
}
NUMBER_RULES = {
    "Bayes": {"loss": bp.Linear(3, 1)},
    "Capacity": {"loss": bp.CustomLoss(NAMED), "rule": bp.Capacity({"act": SHARE})},
    "CVaR": {"loss": bp.CustomLoss(NAMED), "rule": bp.CVaR(0.5)},
}


def trial(table, model, seed, rules=None):
    """One training table, and a record for each rule."""
    formula, family = MODELS[model]
    has_classes = family in ("logistic", "lda")
    family = "lognormal" if (table, model) == ("rare", "normal") else family
    its, records = world(table, has_classes, seed), []
    fit = bp.fit(formula, its.train, family=family, draws=500, chains=2, seed=seed, **its.options)
    loss = {"loss": bp.CostMatrix(RARE_COSTS if table == "rare" else COSTS)}
    with patch.object(leaving_out, "_refit", remembered(leaving_out._refit)):
        for rule, settings in (CLASS_RULES if has_classes else NUMBER_RULES).items():
            record = {"table": table, "model": model, "rule": rule, "seed": seed}
            if rules and rule not in rules:
                continue
            try:
                policy = bp.Policy(fit, **loss | settings)
                records.append(record | measured(policy, policy.evaluate(), its, rule))
            except bp.BayesppError as error:
                records.append(record | {"refused": str(error)})
    return records


def remembered(refit):
    """Every rule asks for the same refits."""
    fits = {}

    def once(recipe, rows, like):
        key = recipe.held_back, rows.table.index.to_numpy().tobytes(), rows.counts.tobytes()
        if key not in fits:
            fits[key] = refit(recipe, rows, like)
        return fits[key]

    return once


def measured(policy, evaluation, its, rule):
    # Named actions are slow, and a few draws choose nearly the same ones.
    quick = (
        policy
        if policy.fit.classes
        else bp.Policy(policy.fit.thinned(100), policy.loss, policy.rule)
    )
    actions = quick.decide(its.fresh).action.to_numpy()[:, None]
    record = dict(zip(["low", "high"], evaluation.interval, strict=True))
    record |= {"cost": evaluation.cost, "se": evaluation.se, "method": evaluation.method}
    found = checks(ReportContext(policy.fit, policy.strategy, evaluation))
    record["warnings"] = "; ".join(check.title for check in found if not check.passed)
    if not policy.fit.classes:
        if rule == "Bayes":
            return record | {"fresh": policy.loss(actions, its.outcomes, {}).mean()}
        fresh = np.where(actions == "act", NAMED["act"], 2 * np.maximum(its.outcomes, 0)).mean()
        broken = {"broken": (actions == "act").mean() > SHARE} if rule == "Capacity" else {}
        return record | {"fresh": fresh} | broken

    bad, passed = its.outcomes == "bad", np.broadcast_to(actions == "pass", its.outcomes.shape)
    risks = np.array(
        [policy.loss.costs["pass"]["bad"] * passed[bad].mean(), 1 - passed[~bad].mean()]
    )
    rate = PRIORS["bad"] if rule == "stated priors" else bad.mean()
    record["fresh"] = risks @ [rate, 1 - rate]
    if rule == "NeymanPearson":
        record["broken"] = passed[bad].mean() > LIMIT
    elif rule == "Capacity":
        record["broken"] = 1 - passed.mean() > SHARE + 1e-9
    elif rule == "Minimax":
        promised, errors = (policy.findings[key] for key in ("worst_cost", "class_risk_errors"))
        record["broken"] = risks.max() > promised + 2 * max(errors.values())
    return record


def scored(records):
    results = pd.DataFrame(records).dropna(subset="fresh")
    return results.assign(
        covered=results.fresh.between(results.low, results.high),
        within_two_se=abs(results.cost - results.fresh) <= 1.96 * results.se,
    )


def summarise(records):
    results = scored(records)
    print(f"{len(results):,} policies; {len(records) - len(results)} more were refused.")
    print(results[["covered", "within_two_se"]].mean().to_string())
    for columns in ("model", "rule"):
        cells = results.pivot_table("covered", "table", columns, sort=False)
        show(f"The 95% interval holds the fresh cost, by {columns}", cells.reset_index())
    finest = results.groupby(["table", "model", "rule"]).covered.agg(["mean", "size"])
    show(f"The worst of {len(finest)} cells", finest.nsmallest(8, "mean").reset_index())
    totals = results.groupby(["table", "model"], sort=False)[["cost", "fresh"]].sum()
    show("Estimated over fresh cost", (totals.cost / totals.fresh).unstack().reset_index())
    promises = results.dropna(subset="broken").astype({"broken": float})
    show("Promises broken", promises.pivot_table("broken", "table", "rule").reset_index())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--tables", nargs="+", default=list(TABLES))
    parser.add_argument("--models", nargs="+", default=list(MODELS))
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--out", type=Path, help="a CSV file for every policy's record")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.repeats)
    seeds, tables, models = zip(*product(seeds, options.tables, options.models), strict=True)
    records = []
    with ProcessPoolExecutor(options.jobs) as pool:
        for found in pool.map(trial, tables, models, seeds):
            records += found
            if options.out:
                pd.DataFrame(records).to_csv(options.out, index=False)
    summarise(records)
