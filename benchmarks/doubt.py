"""Whether the automatic model's doubt is honest, on tables whose truth is known.

For fresh rows it prints how often the 90% credible interval holds the true mean or probability,
and the mean `p_best` beside how often the chosen action is truly the best.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import bayespp as bp

FRESH_ROWS, COLUMNS = 400, list("abcdef")
TRUTHS = {
    "lines": lambda d: d.a - 0.7 * d.b + 0.4 * d.c,
    "steps": lambda d: 1.5 * (d.a > 0) - 1.5 * (d.b > 0.5) + 1.0 * (d.c < -0.5) - 0.5,
    "interaction": lambda d: 1.5 * d.a * d.b,
    "waves": lambda d: 1.2 * np.sin(2 * d.a) + np.cos(3 * d.b),
    "mixed": lambda d: np.sin(d.a + d.b) + (d.c > 0) * d.d + 0.5 * d.e,
    "noise": lambda d: 0 * d.a + 0.1,
}


def trial(truth, rows, has_classes, seed):
    """The coverage, the mean p_best, and the share of truly best actions."""
    rng = np.random.default_rng([seed, rows])
    table = pd.DataFrame(rng.normal(size=(rows + FRESH_ROWS, len(COLUMNS))), columns=COLUMNS)
    signal = TRUTHS[truth](table).to_numpy()
    if has_classes:
        y, true = (
            np.where(rng.random(len(table)) < expit(signal), "yes", "no"),
            expit(signal[rows:]),
        )
    else:
        y, true = signal + rng.normal(size=len(table)), signal[rows:]
    fit = bp.fit("y", table.assign(y=y)[:rows], seed=seed, draws=500, chains=2)
    draws = fit.predict(table[rows:]).to_xarray()
    if has_classes:
        draws, loss = draws.sel({"class": "yes"}), bp.ZeroOne()
    else:
        draws, loss = draws["mean"], bp.CustomLoss({"no": 0, "yes": "-outcome"})
    low, high = draws.quantile([0.05, 0.95], ("chain", "draw")).to_numpy()
    decided = bp.Policy(fit, loss).decide(table[rows:])
    is_best = (decided.action == "yes") == (signal[rows:] > 0)
    return np.mean((low <= true) & (true <= high)), decided.p_best.mean(), is_best.mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 1000, 5000])
    parser.add_argument("--tables", type=int, default=8, help="for each line of the result")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", bp.BayesppWarning)
    print(f"{'':28}coverage  p_best  truly best")
    for truth in TRUTHS:
        for kind in ("numbers", "classes"):
            for rows in arguments.rows:
                seeds = range(arguments.tables)
                found = np.mean([trial(truth, rows, kind == "classes", s) for s in seeds], axis=0)
                print(
                    f"{truth:12}{kind:8}{rows:6}", *(f"{each:8.2f}" for each in found), flush=True
                )
