"""Peak memory of whole processes: python benchmarks/scale.py BANK_MARKETING_DIR"""

import sys
import tempfile
from pathlib import Path

from common import in_new_process, logistic_table, show

import bayespp as bp
from bayespp.tables import write_table

COSTS = {
    "approve": {"good": 0, "bad": "5 + x0"},
    "decline": {"good": 1, "bad": 0},
    "refer": {"good": 0.4, "bad": 0.6},
}
HERE = str(Path(__file__).parent)

fit, loss, results = bp.fit("y ~ .", logistic_table(5000), seed=0), bp.CostMatrix(COSTS), []


def measure(work, *arguments):
    _, taken, peak = in_new_process(*arguments, PYTHONPATH=HERE)
    results.append({"work": work, "seconds": taken, "peak MB": peak})


with tempfile.TemporaryDirectory() as scratch:
    policy, block = f"{scratch}/policy.nc", logistic_table(100_000, seed=1).round(4)
    bp.Policy(fit, loss).save(policy)
    for kind in ("parquet", "csv"):
        for count in (10, 50):
            rows, out = f"{scratch}/rows.{kind}", f"{scratch}/out.{kind}"
            write_table([block] * count, rows)
            measure(
                f"bayespp decide, {count / 10:g}M rows of {kind}",
                "-m",
                "bayespp",
                "decide",
                policy,
                rows,
                "--out",
                out,
            )
measure("bayespp --help", "-m", "bayespp", "--help")
measure(
    "logistic fit, 1M rows, 30 features",
    "-c",
    "from common import *; assert bp.fit('y ~ .', logistic_table(10**6), seed=0).diagnostics.ok",
)
measure(
    "fit and leave-one-out, bank_marketing",
    "-c",
    "from common import *; p = Problem.read(sys.argv[1]);"
    "bp.Policy(p.fit(p.data, seed=0), p.loss).evaluate(p.data)",
    sys.argv[1],
)
show("Whole processes", results)
