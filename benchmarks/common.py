"""What the benchmarks share. Those on real data take a folder of problems as an argument.

Each problem is a folder with data.csv (which has a `fold` column) and problem.json (`target`,
`features`, `loss`).
"""

import json
import os
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import bayespp as bp

warnings.simplefilter("ignore", bp.BayesppWarning)


@dataclass(frozen=True)
class Problem:
    data: pd.DataFrame
    target: str
    features: list[str]
    loss_spec: dict

    @classmethod
    def read(cls, folder):
        spec = json.loads((Path(folder) / "problem.json").read_text(encoding="utf-8"))
        data = pd.read_csv(Path(folder) / "data.csv", keep_default_na=False, na_values=[""])
        return cls(data, spec["target"], spec["features"], spec["loss"])

    @property
    def loss(self):
        from bayespp.decision.losses import LOSSES

        settings = dict(self.loss_spec)
        return LOSSES[settings.pop("type")](**settings)

    def fit(self, rows, automatic=False, **options):
        formula = self.target if automatic else f"{self.target} ~ ."
        return bp.fit(formula, rows[[*self.features, self.target]], **options)

    def folds(self):
        for fold, held_out in self.data.groupby("fold"):
            yield fold, self.data[self.data.fold != fold], held_out


def logistic_table(rows, features=30, seed=0):
    """Standard normal columns, and a class y that is logistic in them."""
    weights = np.random.default_rng(0).normal(0, 0.3, features)
    rng = np.random.default_rng(seed + 1)
    matrix = rng.normal(size=(rows, features))
    bad = matrix @ weights + rng.logistic(size=rows) > 1
    return pd.DataFrame(matrix).add_prefix("x").assign(y=np.where(bad, "bad", "good"))


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_new_process(*arguments, **environment):
    """Run Python; return its last line of output, its wall time and its peak memory in MB."""
    start = time.perf_counter()
    # A process inherits its parent's peak, so the measured one is started from a small one.
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", launcher, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    *_, last, peak = ["", *done.stdout.splitlines()]
    return last, time.perf_counter() - start, int(peak) / 1024


def show(title, rows):
    print(
        f"\n{title}\n{pd.DataFrame(rows).to_string(index=False, float_format='{:.4g}'.format)}",
        flush=True,
    )
