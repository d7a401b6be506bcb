"""Policies that change the outcome, on simulated tables whose truth is known.

python benchmarks/treatments.py regret [REPEATS]    the automatic model, beside any CatBoost
python benchmarks/treatments.py coverage [REPEATS [CASE...]]  how often the cost's interval holds
python benchmarks/treatments.py speed FOLDER  beside stochtree, on tables with x_*, arm and outcome
"""

import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit

import bayespp as bp

COLUMNS = [f"x{k}" for k in range(10)]
PRICE = 1.0
LOSS = bp.CustomLoss({"leave": "-outcome", "treat": f"{PRICE} - outcome"})
EFFECTS = {
    "none": lambda x: 0 * x.x0 + 0.7,
    "constant": lambda x: 0 * x.x0 + 1.3,
    "linear": lambda x: 1 + 0.4 * (x.x1 - x.x2 + x.x3 - x.x4),
    "smooth": lambda x: 1 + 1.5 * np.sin(1.5 * x.x1) * expit(2 * x.x2),
    "jagged": lambda x: 3.0 * (x.x1 > 0.4) * (x.x2 < 0.7) + 2.0 * (abs(x.x3) > 1.3) - 0.3,
}


def table(effect, rows, rng):
    """Rows with better prospects are likelier to be treated."""
    x = pd.DataFrame(rng.normal(size=(rows, len(COLUMNS))), columns=COLUMNS)
    base = 1.5 * x.x0 + x.x1**2 + np.sin(2 * x.x2) + 0.5 * x.x0 * x.x5 + 0.3 * (x.x6 + x.x7)
    chance = 0.05 + 0.9 * expit(1.2 * x.x0 + 0.6 * (x.x1**2 - 1) - 0.4)
    treated, gain = rng.random(rows) < chance, EFFECTS[effect](x)
    return x.assign(
        arm=np.where(treated, "treat", "leave"),
        chance=np.where(treated, chance, 1 - chance),
        outcome=base + gain * treated + rng.normal(size=rows),
        base=base,
        gain=gain,
    )


def regret(repeats=3):
    found = []
    for seed, (effect, rows) in enumerate(
        (e, n) for e in EFFECTS for n in (500, 2000) for _ in range(repeats)
    ):
        rng = np.random.default_rng(seed)
        train, new = table(effect, rows, rng), table(effect, 1000, rng)
        start, net = time.perf_counter(), new.gain - PRICE
        fit = bp.fit("outcome", train[[*COLUMNS, "arm", "outcome"]], treatment="arm", seed=seed)
        row = {"effect": effect, "rows": rows, "seconds": time.perf_counter() - start}
        decided, effects = bp.Policy(fit, LOSS).decide(new), fit.effects(new)
        treats = decided.action == "treat"
        row |= {"regret": (net.clip(0) - net * treats).mean(), "p_best": decided.p_best.mean()}
        row |= {
            "truly_best": (treats == (net > 0)).mean(),
            "bias": (effects["mean"] - new.gain).mean(),
        }
        row |= {"covered": new.gain.between(effects.q05, effects.q95).mean()}
        with suppress(ImportError):
            from catboost import CatBoostRegressor

            peer = CatBoostRegressor(verbose=0, allow_writing_files=False)
            peer.fit(train[COLUMNS].assign(z=1 * (train.arm == "treat")), train.outcome)
            gain = peer.predict(new[COLUMNS].assign(z=1)) - peer.predict(new[COLUMNS].assign(z=0))
            row["catboost"] = (net.clip(0) - net * (gain > PRICE)).mean()
        found.append(row)
    print(pd.DataFrame(found).groupby(["effect", "rows"], sort=False).mean().round(3).to_string())


def speed(folder):
    from stochtree import BCFModel

    warm = table("none", 100, np.random.default_rng(0))[[*COLUMNS, "arm", "outcome"]]
    bp.fit("outcome", warm, treatment="arm")  # the first fit loads the compiled code
    ratios = []
    for path in sorted(Path(folder).glob("*.parquet")):
        rows = pd.read_parquet(path).query("not test").filter(regex="^(x_|arm|outcome)")
        x = pd.get_dummies(rows.filter(like="x_"), dtype=float).to_numpy()
        start = time.perf_counter()
        bp.fit("outcome", rows, treatment="arm", seed=0)
        own, start = time.perf_counter() - start, time.perf_counter()
        settings = {"num_gfr": 10, "num_burnin": 0, "num_mcmc": 500}
        BCFModel().sample(
            x, 1.0 * (rows.arm == "treat").to_numpy(), rows.outcome.to_numpy(), **settings
        )
        ratios.append(own / (time.perf_counter() - start))
        print(f"{path.stem}: {own:.1f} s, {ratios[-1]:.2f} of stochtree's time", flush=True)
    print(f"geometric mean {np.exp(np.log(ratios).mean()):.2f}")


RIGHT = "outcome ~ x0 * x5 + I(x1^2) + wave + x6 + x7 + arm * (x1 + x2 + x3 + x4)"
WRONG = "outcome ~ arm * (x1 + x2)"
CASES = {
    "both right": (RIGHT, "chance"),
    "only the model right": (RIGHT, {"leave": 0.5, "treat": 0.5}),
    "only the propensity right": (WRONG, "chance"),
    "model wrong, propensity estimated": (f"{WRONG} + x0", None),
}


@patch("bayespp.models.automatic.propensity.REFUTING_LEAD", np.inf)
def coverage(repeats=400, *cases):
    """Stated chances are kept even where the rows refute them, so that wrong ones are tested."""
    for name, (formula, propensity) in ([*CASES.items()][at] for at in cases or range(len(CASES))):
        found = []
        for seed in range(repeats):
            rng = np.random.default_rng(seed)
            train, new = (
                table("linear", n, rng).eval("wave = sin(2 * x2)") for n in (1000, 10_000)
            )
            fit = bp.fit(
                formula, train, treatment="arm", propensity=propensity, draws=300, seed=seed
            )
            evaluation = bp.Policy(fit, LOSS).evaluate()
            treats = fit.thinned(100).effects(new)["mean"] > PRICE
            truth = -(1 + ((new.gain - PRICE) * treats).mean())  # the mean of `base` is 1
            low, high = evaluation.interval
            found.append((low <= truth <= high, evaluation.cost - truth, evaluation.se))
        held, errors, se = np.transpose(found)
        print(
            f"{name}: held {held.mean():.1%}, bias {errors.mean():.3f}, "
            f"spread {errors.std():.3f}, mean se {se.mean():.3f}",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", bp.BayesppWarning)
    arguments = (int(word) if word.isdecimal() else word for word in sys.argv[2:])
    {"regret": regret, "coverage": coverage, "speed": speed}[sys.argv[1]](*arguments)
