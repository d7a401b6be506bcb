"""Time the automatic model beside CatBoost: python benchmarks/automatic.py PROBLEM_DIR...

Both have their defaults and all the cores. A small fit of each comes first, so nothing is compiled
or imported in the timed ones. CatBoost must be installed.
"""

import argparse
import time

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from common import Problem, seconds, show

import bayespp as bp


def catboost(problem, rows):
    features = rows[problem.features]
    text = list(features.select_dtypes(exclude="number"))
    features = features.astype(dict.fromkeys(text, object)).fillna(dict.fromkeys(text, "missing"))
    kind = CatBoostClassifier if problem.loss_spec["type"] == "matrix" else CatBoostRegressor
    kind(cat_features=text, verbose=0, allow_writing_files=False).fit(
        features, rows[problem.target]
    )


def timed(problem, rows):
    start = time.perf_counter()
    policy = bp.Policy(problem.fit(rows, automatic=True, seed=0), problem.loss)
    return {
        "fit": time.perf_counter() - start,
        "catboost": seconds(lambda: catboost(problem, rows)),
        "evaluate": seconds(lambda: policy.evaluate(rows)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    problems = {folder: Problem.read(folder) for folder in parser.parse_args().folders}
    first = next(iter(problems.values()))
    timed(first, first.data[:200])
    table = pd.DataFrame({name: timed(each, each.data) for name, each in problems.items()}).T
    table["fit / catboost"] = table.fit / table.catboost
    table["evaluate / fit"] = table.evaluate / table.fit
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    show("Seconds", table.reset_index())
