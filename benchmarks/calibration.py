"""Simulation-based calibration of every family and sampler: python benchmarks/calibration.py

Parameters are drawn from the prior, a table from them, and the table is fitted. If the sampler is
right, each true value's rank among its draws is uniform (Talts and others, arXiv:1804.06788).
Regression tables come from the PyMC model, and generative ones from SciPy.
"""

import argparse
import logging
from unittest.mock import patch

import numpy as np
import pandas as pd
import pymc as pm
from common import show
from scipy import stats

import bayespp as bp
from bayespp.models.families import FAMILIES, ClassFamily
from bayespp.models.generative import specify
from bayespp.models.generative.gaussian import GaussianPart
from bayespp.models.training import GENERATIVE

ROWS, CLASSES = 120, 3
SIGNIFICANCE = 0.001  # for each line of the table, after Bonferroni's correction within it
DRAWS = {"draws": 500, "chains": 2}


def around(median, spread=0.4):
    return bp.Prior("LogNormal", mu=np.log(median), sigma=spread)


PARAMETERS = {
    "normal": {"sigma": around(1)},
    "student": {"sigma": around(1), "nu": around(6)},
    "lognormal": {"sigma": around(0.5)},
    "gamma": {"alpha": around(3)},
    "negbin": {"alpha": around(3)},
    "ordinal": {"gap1": around(1)},
}


def regression_worlds(family, count, formula="y ~ x + z + colour", **more_priors):
    """The priors are all stated, since the defaults take their scale from the target."""
    rng = np.random.default_rng(0)
    columns = pd.DataFrame(rng.normal(size=(ROWS, 2)), columns=["x", "z"])
    columns = columns.assign(colour=rng.choice(["red", "blue"], ROWS), clinic=np.arange(ROWS) % 70)
    priors = {"Intercept": bp.Prior("Normal", sigma=0.7), "sd(weights)": around(0.5)}
    options = {"family": family, "priors": priors | PARAMETERS.get(family, {}) | more_priors}
    values = 2 if family == "logistic" else CLASSES
    template = bp.fit(formula, columns.assign(y=1 + np.arange(ROWS) % values), seed=0, **options)
    prior = pm.sample_prior_predictive(3 * count, template.pymc_model, random_seed=0)
    truths = template.model.parameters(prior["prior"].to_dataset())[0].to_pandas()
    outcomes = prior["prior_predictive"]["outcome"].to_numpy()[0]
    for (_, truth), y in zip(truths.iterrows(), outcomes, strict=True):
        # Choosing tables by their rows alone leaves the ranks uniform.
        if not issubclass(FAMILIES[family], ClassFamily):
            yield formula, columns.assign(y=y), options, truth
        elif len(set(y)) == values:
            yield formula, columns.assign(y=1 + y), options, truth


def generative_worlds(family, gaps):
    rng, width = np.random.default_rng(0), 1 if family == "naive_bayes" else 2
    options = {"family": family, "priors": {"mean_cases": 1, "covariance_cases": 4}}
    wishart = stats.invwishart(width + 5, 4 * np.eye(width), seed=rng)
    while True:
        shares = rng.dirichlet(np.ones(CLASSES))
        covariances = [wishart.rvs() if width == 2 else np.diag(wishart.rvs(2)) for _ in shares]
        covariances = covariances[:1] * CLASSES if family == "lda" else covariances
        means = [rng.multivariate_normal([0, 0], each) for each in covariances]
        y = rng.choice(CLASSES, ROWS, p=shares)
        x = np.array([rng.multivariate_normal(means[c], covariances[c]) for c in y])
        x[rng.random(x.shape) < 0.15 * gaps] = np.nan
        truth = {}
        for c in range(CLASSES):
            spread = "sd[x]" if family == "lda" else f"sd[{c}][x]"
            truth |= {
                f"prior[{c}]": shares[c],
                f"mean[{c}][z]": means[c][1],
                spread: covariances[c][0, 0] ** 0.5,
            }
        if np.bincount(y, ~np.isnan(x).any(axis=1), CLASSES).min() >= 3:
            yield (
                "y ~ x + z",
                pd.DataFrame(x, columns=["x", "z"]).assign(y=y),
                options,
                pd.Series(truth),
            )


def calibrate(name, worlds, count, sampler="auto", weight=1):
    ranks, used = [], set()
    for seed, (formula, data, options, truth) in enumerate(worlds):
        try:
            fit = bp.fit(
                formula,
                data.assign(n=weight),
                case_weights="n",
                sampler=sampler,
                seed=seed,
                **options,
                **DRAWS,
            )
        except bp.BayesppError as error:
            if "too far from normal" in str(error):
                continue
            raise
        draws = fit.model.parameters(fit.posterior).sel(parameter=list(truth.index[:20]))
        ranks.append((draws.to_numpy() < truth.to_numpy()[:20]).mean(axis=(0, 1)))
        used.add(fit.diagnostics.sampler.split(" on ")[0])
        if len(ranks) == count:
            break
    # The folded ranks show a wrong width as plainly as the ranks show a wrong centre.
    series = np.hstack([ranks, abs(2 * np.array(ranks) - 1)])
    p = min(stats.kstest(series, "uniform").pvalue.min() * series.shape[1], 1)
    line = {
        "model": name,
        "sampler": ", ".join(sorted(used)),
        "tables": len(ranks),
        "p": p,
        "passes": p > SIGNIFICANCE,
    }
    print(*line.values(), flush=True)
    return line


def with_fixed_units(**fields):
    """The generative priors are centred and scaled on the table; here they must not be."""
    return GaussianPart(**fields | {"origin": 0 * fields["origin"], "unit": 0 * fields["unit"] + 1})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=200, help="per line; NUTS gets a fifth")
    count = parser.parse_args().tables
    logging.getLogger("pymc").setLevel(logging.ERROR)
    lines = []
    for family in FAMILIES:
        worlds = list(regression_worlds(family, count))
        for sampler, tables in (
            ("metropolis", count),
            ("hamiltonian", count),
            ("nuts", count // 5),
        ):
            lines.append(calibrate(family, worlds, tables, sampler))
    scales = {
        "sd(s(x))": around(0.5),
        "sd(1|clinic)": around(0.5),
        "sd(noise(weights))": around(0.2),
    }
    formula = "y ~ s(x) + (1 | clinic) + noise(z)"
    lines.append(
        calibrate(
            formula,
            regression_worlds("normal", count, formula, **scales),
            count // 2,
            "hamiltonian",
        )
    )
    with patch.object(specify, "GaussianPart", with_fixed_units):
        for family in GENERATIVE:
            lines.append(calibrate(family, generative_worlds(family, gaps=False), count))
            lines.append(
                calibrate(f"{family}, with gaps", generative_worlds(family, gaps=True), count // 2)
            )
    wrong = calibrate(
        "normal, counting each row twice", regression_worlds("normal", count), count, weight=2
    )
    show("Simulation-based calibration; the last line must fail", [*lines, wrong])
    raise SystemExit(wrong["passes"] or not all(line["passes"] for line in lines))
