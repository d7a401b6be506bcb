"""Do the rules keep their promises? python benchmarks/guarantees.py PROBLEMS_DIR

Every repeat redraws the training rows too: from a simulation, and from the real loan table.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import Problem, logistic_table, show

import bayespp as bp

REPEATS = 200
LOSS = bp.CostMatrix({"approve": {"good": 0, "bad": 2}, "decline": {"good": 1, "bad": 0}})


def minimax_on_held_out_folds(folder):
    problem = Problem.read(folder)
    losses, promises = {"Bayes": [], "Minimax": []}, []
    for fold, train, new in problem.folds():
        fit = problem.fit(train, seed=fold)
        losses["Bayes"].append(bp.Policy(fit, problem.loss).evaluate(new).losses)
        policy = bp.Policy(fit, problem.loss, bp.Minimax())
        losses["Minimax"].append(policy.evaluate(new).losses)
        promises.append([policy.findings[key] for key in ("worst_cost", "duality_gap")])
    by_class = {
        rule: pd.concat(parts).groupby(problem.data[problem.target])
        for rule, parts in losses.items()
    }
    blind = bp.KnownClasses({label: {"any": 1.0} for label in fit.classes}).solve(
        problem.loss, bp.Minimax()
    )
    worst = by_class["Minimax"].mean().idxmax()
    return {
        "problem": folder.name,
        "ordinary": by_class["Bayes"].mean().max(),
        "ignoring the columns": blind.risk,
        "minimax": by_class["Minimax"].mean()[worst],
        "se": by_class["Minimax"].sem()[worst],
        "promised": np.mean(promises, axis=0)[0],
        "largest gap": np.max(promises, axis=0)[1],
    }


def repeated(name, population):
    """The population is finite, so that each policy's true error rate can be counted."""
    bad, good = (population[population.y == label] for label in ("bad", "good"))
    covered, broken = [], []
    for seed in range(REPEATS):
        rng = np.random.default_rng(seed)
        fit = bp.fit(
            "y ~ .", population.sample(1000, replace=True, random_state=rng), seed=seed, chains=2
        )
        rate = rng.uniform(0.1, 0.6)
        count = rng.binomial(1000, rate)
        batch = pd.concat(
            rows.sample(n, replace=True, random_state=rng)
            for rows, n in ((bad, count), (good, 1000 - count))
        )
        interval = (
            bp.Policy(fit, LOSS, class_priors="estimate").estimate_class_priors(batch).loc["bad"]
        )
        covered.append(interval.q05 <= rate <= interval.q95)
        decisions = bp.Policy(fit, LOSS, bp.NeymanPearson("approve", "bad", 0.1, 0.95)).decide(bad)
        chance = decisions.action_probability
        broken.append(chance.where(decisions.action == "approve", 1 - chance).mean() > 0.1)
    return {
        "rows from": name,
        "90% interval covers": np.mean(covered),
        "limit broken (5% allowed)": np.mean(broken),
    }


if __name__ == "__main__":
    problems = Path(sys.argv[1])
    show(
        "Worst cost by class",
        [minimax_on_held_out_folds(problems / name) for name in ("german_credit", "hpc_jobs")],
    )
    credit = Problem.read(problems / "credit_data")
    real = credit.data[credit.features].assign(y=credit.data[credit.target])
    show(
        f"{REPEATS} repeats",
        [repeated("a simulation", logistic_table(20_000, 10)), repeated("credit_data", real)],
    )
