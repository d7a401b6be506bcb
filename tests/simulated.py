"""Simulated tables with known truths, and shared fits of them."""

import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import bayespp as bp
from bayespp.models.families import FAMILIES, ClassFamily
from bayespp.models.training import GENERATIVE

CLASS_FAMILIES = [name for name, family in FAMILIES.items() if issubclass(family, ClassFamily)]
NUMERIC_FAMILIES = [name for name in FAMILIES if name not in CLASS_FAMILIES]
ALL_FAMILIES = [*FAMILIES, *GENERATIVE]
LOAN_COSTS = {"approve": {"good": 0, "bad": 5}, "decline": {"good": 1, "bad": 0}}


class WithZeros:
    """A SciPy distribution mixed with a point mass at zero."""

    def __init__(self, zeros, rest):
        self.zeros, self.rest = zeros, rest

    def mean(self):
        return (1 - self.zeros) * self.rest.mean()

    def var(self):
        return (1 - self.zeros) * (self.rest.var() + self.rest.mean() ** 2) - self.mean() ** 2

    def cdf(self, y):
        return self.zeros * (y >= 0) + (1 - self.zeros) * self.rest.cdf(y)

    def sf(self, y):
        return self.zeros * (y < 0) + (1 - self.zeros) * self.rest.sf(y)

    def pmf(self, y):
        return self.zeros * (y == 0) + (1 - self.zeros) * self.rest.pmf(y)

    def pdf(self, y):
        return np.where(y == 0, self.zeros, (1 - self.zeros) * self.rest.pdf(y))


def with_zeros(family):
    return lambda *values: WithZeros(values[-1], SCIPY[family](*values[:-1]))


SCIPY = {
    "normal": lambda eta, sigma: stats.norm(eta, sigma),
    "student": lambda eta, sigma, nu: stats.t(nu, eta, sigma),
    "lognormal": lambda eta, sigma: stats.lognorm(sigma, scale=np.exp(eta)),
    "gamma": lambda eta, alpha: stats.gamma(alpha, scale=np.exp(eta) / alpha),
    "poisson": lambda eta: stats.poisson(np.exp(eta)),
    "negbin": lambda eta, alpha: stats.nbinom(alpha, alpha / (alpha + np.exp(eta))),
    "weibull": lambda eta, alpha: stats.weibull_min(alpha, scale=np.exp(eta)),
    "binomial": lambda eta, trials: stats.binom(trials, expit(eta)),
    "beta": lambda eta, nu: stats.beta(nu * expit(eta), nu * expit(-eta)),
    "hurdle_gamma": with_zeros("gamma"),
    "hurdle_lognormal": with_zeros("lognormal"),
    "zero_inflated_poisson": with_zeros("poisson"),
    "zero_inflated_negbin": with_zeros("negbin"),
}
WITH_ZEROS = [name for name in FAMILIES if name.startswith(("hurdle", "zero_inflated"))]


def table(family, rows=200, seed=0):
    """Columns x, z, colour and clinic, and a target y that suits the family."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    colour = rng.choice(["blue", "green", "red"], rows, p=[0.5, 0.3, 0.2])
    eta = 0.8 * x - 0.4 * z + 0.6 * (colour == "red")
    latent = 2 * eta + rng.logistic(size=rows)
    outcomes = {
        "logistic": np.where(latent > 0, "yes", "no"),
        "ordinal": np.digitize(latent, [-1.5, 0, 1.5]),
        "normal": eta + rng.normal(size=rows),
        "student": eta + rng.standard_t(4, rows),
        "lognormal": rng.lognormal(eta / 2, 0.5),
        "gamma": rng.gamma(3, np.exp(eta / 2) / 3),
        "poisson": rng.poisson(np.exp(1 + eta / 2)),
        "negbin": rng.poisson(rng.gamma(2, np.exp(1 + eta / 2) / 2)),
    }
    clinic = np.char.add("c", rng.integers(6, size=rows).astype(str))
    trials = rng.integers(3, 15, rows)
    outcomes |= {
        "weibull": np.exp(eta / 2) * rng.weibull(2, rows),
        "binomial": rng.binomial(trials, expit(eta)),
        "beta": rng.beta(12 * expit(eta / 2), 12 * expit(-eta / 2)),
    }
    is_kept = rng.random(rows) > expit(z - 1)
    outcomes |= {name: is_kept * outcomes[name.rpartition("_")[2]] for name in WITH_ZEROS}
    y = outcomes.get(family, np.array(["a", "b", "c"])[np.digitize(latent, [-1, 1])])
    data = pd.DataFrame({"x": 50 + 10 * x, "z": z, "colour": colour, "clinic": clinic, "y": y})
    return data.assign(trials=trials) if family == "binomial" else data


def censored(data, seed=0):
    """About half of y is cut short, each at another row's value. `seen` says where it is not."""
    limit = np.random.default_rng(seed).permutation(data.y)
    return data.assign(y=np.minimum(data.y, limit), seen=data.y < limit)


def arguments(family):
    """Those of `fit` that a family's table needs."""
    return {"family": family} | ({"trials": "trials"} if family == "binomial" else {})


@cache
def fitted(family):
    return bp.fit("y ~ x + z + colour", table(family), seed=0, **arguments(family))


def loans(rows=600, seed=0, bad_rate=0.3):
    """Income is normal within each class, so a logistic model is right at any default rate."""
    rng = np.random.default_rng(seed)
    bad = rng.random(rows) < bad_rate
    return pd.DataFrame(
        {
            "income": rng.normal(np.where(bad, 40, 55), 12),
            "debt": rng.normal(np.where(bad, 12, 10), 4),
            "home": np.where(rng.random(rows) < expit(np.where(bad, 0.5, -0.5)), "rent", "own"),
            "amount": rng.integers(1, 20, rows) * 100.0,
            "status": np.where(bad, "bad", "good"),
        }
    )


@cache
def loan_fit():
    return bp.fit("status ~ income + debt + home", loans(), seed=0)


def multilevel(family, rows=400, schools=10, rooms=80, raters=70, spread=0.5):
    """Rooms within schools, crossed with raters, in groups of unequal size."""
    rng = np.random.default_rng(0)
    room, rater, x = (
        rng.integers(rooms, size=rows),
        rng.integers(raters, size=rows),
        rng.normal(size=rows),
    )
    codes = {"school": room % schools, "room": room, "rater": rater}
    eta = 0.4 * x + sum(rng.normal(0, spread, rows)[each] for each in codes.values())
    latent, noisy = eta + rng.logistic(size=rows), eta + rng.normal(size=rows)
    outcomes = {
        "normal": noisy,
        "lognormal": np.exp(noisy),
        "gamma": rng.gamma(3, np.exp(eta) / 3),
        "poisson": rng.poisson(np.exp(1 + eta)),
        "logistic": 1 * (latent > 0),
        "softmax": np.digitize(latent, [-1, 1]),
    }
    return pd.DataFrame({**codes, "x": x, "y": outcomes[family]})


def assert_same_posterior(first, second, errors=5):
    """Means, deviations and tails of (chain, draw, parameter) agree to Monte Carlo error."""
    from arviz_stats.base import array_stats

    a, b = (np.moveaxis(np.asarray(each), -1, 0) for each in (first, second))
    varying = a.std(axis=(1, 2)) > 0
    a, b = a[varying], b[varying]
    checks = [(np.mean, {"method": "mean"}), (np.std, {"method": "sd"})]
    for level in (0.025, 0.975):
        quantile = lambda x, axis, level=level: np.quantile(x, level, axis)  # noqa: E731
        checks.append((quantile, {"method": "quantile", "prob": level}))
    for statistic, method in checks:
        error = np.hypot(array_stats.mcse(a, **method), array_stats.mcse(b, **method))
        gap = abs(statistic(a, axis=(1, 2)) - statistic(b, axis=(1, 2)))
        assert (gap / error).max() < errors, method


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
