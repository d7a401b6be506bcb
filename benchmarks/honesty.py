"""Do the estimates hold on real rows? python benchmarks/honesty.py [--automatic] PROBLEM_DIR...

Compares the whole table's leave-one-out cost with the cost on its five held-out folds, and
measures the calibration of the held-out predictions.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from common import Problem, show
from scipy.optimize import minimize
from scipy.special import log_softmax

import bayespp as bp


def calibration_slope(evaluations):
    """The factor on the log probabilities that, with free intercepts, fits the outcomes best."""
    logs = np.log(np.vstack([each.probabilities for each in evaluations]))
    y = np.concatenate([each.cases.y for each in evaluations])
    fitted = minimize(
        lambda b: -log_softmax(b[0] * logs + b[1:], axis=1)[np.arange(len(y)), y].mean(),
        np.eye(logs.shape[1] + 1)[0],
    )
    return fitted.x[0]


def check(folder, automatic):
    problem = Problem.read(folder)
    held_out = [
        bp.Policy(problem.fit(train, automatic, seed=fold), problem.loss).evaluate(new)
        for fold, train, new in problem.folds()
    ]
    cost = pd.concat(each.losses for each in held_out).mean()
    own = bp.Policy(problem.fit(problem.data, automatic, seed=0), problem.loss).evaluate(
        problem.data
    )
    is_numeric = own.class_risks is None
    return {
        "problem": folder.name,
        "held out": cost,
        "own estimate": own.cost,
        "se": own.se,
        "within one se": abs(own.cost - cost) <= own.se,
        "90% coverage": np.mean([each.coverage for each in held_out]) if is_numeric else np.nan,
        "slope": np.nan if is_numeric else calibration_slope(held_out),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--automatic", action="store_true")
    options = parser.parse_args()
    table = pd.DataFrame(check(folder, options.automatic) for folder in options.folders)
    show("Estimated against held-out cost", table)
    print(f"Mean of estimate / held out: {(table['own estimate'] / table['held out']).mean():.3f}")
