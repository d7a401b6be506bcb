"""Time `fit` beside Bambi and scikit-learn: python benchmarks/fitting.py PROBLEM_DIR...

Every timing is of one call in a new process, after the library's own import, for 4 x 1000 draws.
"Cold" starts from empty compile and bytecode caches. Bambi's cache is warmed by a short run.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import pandas as pd
from common import Problem, in_new_process, show


def prepared(problem):
    """Scaled and filled, as the peers need; bayespp gets the raw table."""
    features = problem.data[problem.features]
    numbers = features.select_dtypes("number")
    gaps = numbers.isna().loc[:, numbers.isna().any()].add_suffix("_missing").astype(float)
    numbers = numbers.fillna(numbers.median())
    text = features.select_dtypes(exclude="number").fillna("missing")
    return pd.concat([(numbers - numbers.mean()) / numbers.std(), gaps, text], axis=1)


def ours(problem, automatic):
    start = time.perf_counter()
    from bayespp import fit  # noqa: F401

    imported = time.perf_counter()
    diagnostics = problem.fit(problem.data, automatic, seed=0).diagnostics
    assert diagnostics.ok
    return {
        "seconds": time.perf_counter() - imported,
        "import": imported - start,
        "ess": diagnostics.min_ess,
        "sampler": diagnostics.sampler,
    }


def bambi(problem, draws):
    import arviz as az
    import bambi as bmb

    features, y = prepared(problem), problem.data[problem.target]
    family = (
        "gaussian" if y.dtype.kind in "fi" else "bernoulli" if y.nunique() == 2 else "categorical"
    )
    start = time.perf_counter()
    model = bmb.Model(f"y ~ {' + '.join(features)}", features.assign(y=y), family=family)
    short = {"tune": 5} if draws < 1000 else {}
    idata = model.fit(
        draws=draws,
        chains=4,
        cores=2,
        inference_method="nutpie",
        random_seed=0,
        progressbar=False,
        **short,
    )
    elapsed = time.perf_counter() - start
    return {
        "seconds": elapsed,
        "ess": min(float(each.min()) for each in az.ess(idata).dataset.values()),
    }


def scikit_learn(problem):
    from sklearn.linear_model import LogisticRegressionCV, RidgeCV

    matrix, y = pd.get_dummies(prepared(problem), dtype=float), problem.data[problem.target]
    model = (
        RidgeCV()
        if y.dtype.kind in "fi"
        else LogisticRegressionCV(scoring="neg_log_loss", solver="newton-cholesky")
    )
    start = time.perf_counter()
    model.fit(matrix, y)
    return {"seconds": time.perf_counter() - start}


CONTESTANTS = {
    "linear": lambda problem: ours(problem, automatic=False),
    "automatic": lambda problem: ours(problem, automatic=True),
    "bambi": lambda problem: bambi(problem, 1000),
    "bambi warm-up": lambda problem: bambi(problem, 5),
    "scikit-learn": scikit_learn,
}


def timed(contestant, folder, **environment):
    return json.loads(in_new_process(__file__, folder, "--only", contestant, **environment)[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--only", choices=CONTESTANTS, help="time one contestant, in this process")
    options = parser.parse_args()
    if options.only:
        print(json.dumps(CONTESTANTS[options.only](Problem.read(options.folders[0]))))
        raise SystemExit
    with tempfile.TemporaryDirectory() as empty:
        cold = [
            {"contestant": name}
            | timed(
                name,
                options.folders[0],
                PYTENSOR_FLAGS=f"base_compiledir={empty}",
                PYTHONPYCACHEPREFIX=f"{empty}/{name}",
            )
            for name in ("linear", "bambi")
        ]
    show(f"Cold, on {options.folders[0].name}", cold)
    for folder in options.folders:
        timed("bambi warm-up", folder)
        results = {name: timed(name, folder) for name in CONTESTANTS if name != "bambi warm-up"}
        peer = results["bambi"]["seconds"]
        show(
            folder.name,
            [
                {"contestant": name, "times faster": peer / r["seconds"]} | r
                for name, r in results.items()
            ],
        )
