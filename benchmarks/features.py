"""Time every feature on a small and a large input: python benchmarks/features.py [NAME ...]

A name picks every line that contains it. The peer is plain NumPy's mean probability,
`expit(X @ W.T).mean(1)` with 10 columns and 4,000 draws, on as many rows as the line handles.
Lines of the command line time the whole process.
"""

import logging
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import in_new_process, seconds
from scipy.special import expit

import bayespp as bp
from bayespp.tables import write_table

TRAINING = 2000
COLUMNS = [f"x{at}" for at in range(10)]
LINES = " + ".join(COLUMNS)
LOANS = bp.CostMatrix(
    {
        "approve": {"good": 0, "bad": "5 + x0"},
        "decline": {"good": 1, "bad": 0},
        "refer": {"good": 0.6, "bad": 0.6},
    }
)
STOCK = bp.Linear(under=9, over=1)
SCRATCH = tempfile.TemporaryDirectory()

# By family: the target, and the loss that it is decided under.
FAMILIES = {
    **dict.fromkeys(["logistic", "qda", "lda", "naive_bayes"], ("status", LOANS)),
    **dict.fromkeys(["softmax", "ordinal"], ("grade", bp.ZeroOne())),
    **dict.fromkeys(["normal", "student"], ("level", STOCK)),
    **dict.fromkeys(["lognormal", "gamma"], ("amount", STOCK)),
    **dict.fromkeys(["poisson", "negbin", "zero_inflated_negbin"], ("count", STOCK)),
    "zero_inflated_poisson": ("count", STOCK),
    **dict.fromkeys(["hurdle_gamma", "hurdle_lognormal"], ("claim", STOCK)),
    "weibull": ("Surv(amount, seen)", STOCK),
    "binomial": ("wins", STOCK),
    "beta": ("share", STOCK),
}


def table(rows, seed=1, groups=50):
    """Ten columns, a group, two treatments, and a target of each kind."""
    rng, truth = np.random.default_rng(seed), np.random.default_rng(0)
    x, group = rng.normal(size=(rows, 10)), rng.integers(groups, size=rows)
    eta = x @ truth.normal(0, 0.2, 10) + np.sin(2 * x[:, 0]) / 2 + np.sin(group) / 3
    drug, dose = rng.random(rows) < expit(x[:, 1]), rng.uniform(0, 2, rows)
    amount = np.exp(eta) * rng.gamma(3, size=rows)
    return pd.DataFrame(x, columns=COLUMNS).assign(
        group=np.char.add("g", group.astype(str)),
        drug=np.where(drug, "yes", "no"),
        dose=dose,
        status=np.where(eta + rng.logistic(size=rows) > 0, "bad", "good"),
        grade=np.digitize(eta + rng.logistic(size=rows), [-1, 0, 1]),
        kind=(x @ truth.normal(0, 0.7, (10, 50)) + rng.gumbel(size=(rows, 50))).argmax(axis=1),
        level=eta + drug * x[:, 2] + (dose - 1) ** 2 + rng.normal(size=rows),
        amount=amount,
        seen=rng.random(rows) < 0.7,
        claim=amount * (rng.random(rows) < 0.6),
        count=rng.poisson(3 * amount) * (rng.random(rows) < 0.8),
        trials=20,
        wins=rng.binomial(20, expit(eta)),
        share=rng.beta(10 * expit(eta), 10 * expit(-eta)).clip(1e-4, 1 - 1e-4),
    )


@cache
def fitted(formula, rows=TRAINING, **options):
    """A bare target gets the automatic model, on the ten columns."""
    data = table(rows, seed=0)
    if "~" not in formula:
        data = data[[*COLUMNS, formula, *filter(None, [options.get("treatment")])]]
    return bp.fit(formula, data, seed=0, **options)


def of_family(family, rows=TRAINING):
    target, loss = FAMILIES[family]
    trials = {"trials": "trials"} if family == "binomial" else {}
    return bp.Policy(fitted(f"{target} ~ {LINES}", rows, family=family, **trials), loss)


def treated(formula, treatment, *loss, **options):
    return bp.Policy(fitted(formula, treatment=treatment), bp.CustomLoss(*loss, **options))


@cache
def own(family="logistic", terms="", groups=50):
    """A built-in model's PyMC model and draws, handed back as a user's own."""
    logging.getLogger("pymc").setLevel(logging.ERROR)
    data = table(max(TRAINING, 4 * groups), seed=0, groups=groups)
    fit = bp.fit(f"status ~ {LINES}{terms}", data, family=family, seed=0)
    return bp.Fit.from_pymc(fit.pymc_model, fit.idata, data=data)


def deciding(policy, verb="decide", *arguments, **options):
    """Each maker takes the size, and returns the work and the number of rows that it handles."""

    def make(size):
        work = getattr(policy(), verb)
        work(table(2), *arguments, **options)
        return partial(work, table(size), *arguments, **options), size

    return make


def one_by_one(size):
    logistic().save(path := Path(SCRATCH.name, "policy.nc"))
    policy, rows = bp.Policy.load(path), table(size)[COLUMNS].to_dict("records")
    return lambda: [policy.decide(row) for row in rows], size


def with_actions(size):
    cuts = np.linspace(0, 1, size)
    costs = {f"a{at}": {"good": cut**2, "bad": (1 - cut) ** 2} for at, cut in enumerate(cuts)}
    return partial(bp.Policy(logistic().fit, bp.CostMatrix(costs)).decide, table(2000)), 2000


def with_new_groups(fit):
    def make(size):
        policy = bp.Policy(fit(), LOANS)
        policy.decide((rows := table(size).assign(group=[f"new{n}" for n in range(size)]))[:1])
        return partial(policy.decide, rows), size

    return make


def minimax(size):
    fit, rows = logistic().fit, table(size)
    return lambda: bp.Policy(fit, LOANS, bp.Minimax(), tune_on=rows).decide(rows), size


def evaluating(policy, verb="evaluate", *arguments):
    return lambda size: (partial(getattr(policy(size), verb), *arguments), size)


def fitting(formula, **options):
    return lambda size: (partial(fitted.__wrapped__, formula, size, **options), size)


def command(verb, suffix, *options):
    def make(size):
        policy, rows, out = (Path(SCRATCH.name, n) for n in ("p.nc", f"in.{suffix}", f"o.{suffix}"))
        logistic().save(policy)
        write_table([table(size)[[*COLUMNS, "status"]].round(4)], rows)
        more = ["--out", out] * (verb == "decide")
        return partial(in_new_process, "-m", "bayespp", verb, policy, rows, *more, *options), size

    return make


def under(rule, **options):
    return lambda: bp.Policy(logistic().fit, LOANS, rule, **options)


def automatic(target, loss, rows=TRAINING):
    return bp.Policy(fitted(target, rows), loss)


logistic = partial(of_family, "logistic")
drug = partial(
    treated, f"level ~ {LINES} + drug * x2", "drug", {"no": "outcome", "yes": "outcome + 0.2"}
)
dose = partial(
    treated, f"level ~ {LINES} + poly(dose, 2)", "dose", "outcome + action / 5", bounds=(0, 2)
)
named = bp.CustomLoss({"act": 2, "wait": "exp(outcome)"})
custom = bp.CustomLoss("where(outcome > action, 5 * (outcome - action), (action - outcome) ** 2)")
grouped = " + (1 | group)"

# By name: the small size, and the maker.
FEATURES = {
    **{f"decide {name}": (2000, deciding(partial(of_family, name))) for name in FAMILIES},
    "decide 50 classes": (
        200,
        deciding(lambda: bp.Policy(fitted(f"C(kind) ~ {LINES}", 1000), bp.ZeroOne())),
    ),
    "decide automatic classes": (2000, deciding(partial(automatic, "status", LOANS))),
    "decide automatic amounts": (1000, deciding(partial(automatic, "amount", STOCK))),
    "decide custom loss": (1000, deciding(lambda: bp.Policy(of_family("normal").fit, custom))),
    "decide named actions": (500, deciding(lambda: bp.Policy(of_family("normal").fit, named))),
    "decide one row at a time": (50, one_by_one),
    "decide, by actions": (10, with_actions),
    "decide, by new groups": (
        300,
        with_new_groups(partial(fitted, f"status ~ {LINES}{grouped}")),
    ),
    "treatment": (300, deciding(drug)),
    "treatment, a dose": (30, deciding(dose)),
    "treatment, effects": (300, deciding(lambda: drug().fit, "effects")),
    "Capacity": (5000, deciding(under(bp.Capacity({"refer": 0.05, "approve": 0.2})))),
    "Minimax, with tuning": (5000, minimax),
    "CVaR": (1000, deciding(under(bp.CVaR(0.9)))),
    "stated class priors": (3000, deciding(under(None, class_priors={"good": 0.9, "bad": 0.1}))),
    "estimated class priors": (1000, deciding(under(None, class_priors="estimate"))),
    "explain classes": (3000, deciding(logistic, "explain")),
    "explain numbers": (500, deciding(partial(of_family, "normal"), "explain")),
    "explain automatic": (300, deciding(partial(automatic, "status", LOANS), "explain")),
    "value_of": (300, deciding(logistic, "value_of", "x1")),
    "value_of, automatic": (30, deciding(partial(automatic, "status", LOANS), "value_of", "x1")),
    "evaluate classes": (2000, evaluating(logistic)),
    "evaluate qda": (2000, evaluating(partial(of_family, "qda"))),
    "evaluate numbers": (200, evaluating(partial(of_family, "normal"))),
    "evaluate automatic": (200, evaluating(partial(automatic, "status", LOANS))),
    "evaluate treatment": (300, deciding(drug, "evaluate")),
    "report": (2000, evaluating(logistic, "report", Path(SCRATCH.name, "report.html"))),
    "fit logistic": (2000, fitting(f"status ~ {LINES}")),
    "fit groups": (2000, fitting(f"level ~ {LINES}{grouped}")),
    "fit qda": (2000, fitting(f"status ~ {LINES}", family="qda")),
    "fit automatic": (1000, fitting("status")),
    "own logistic": (1000, deciding(lambda: bp.Policy(own(), LOANS))),
    "own qda": (100, deciding(lambda: bp.Policy(own("qda"), LOANS))),
    "own, by new groups": (20, with_new_groups(partial(own, terms=grouped))),
    "own plug-in, by groups": (100, lambda n: (own(terms=grouped, groups=n).plug_in, 4 * n)),
    "command decide, CSV": (30_000, command("decide", "csv")),
    "command decide, Parquet": (30_000, command("decide", "parquet")),
    "command decide, reasons": (10_000, command("decide", "csv", "--reasons", 3)),
    "command evaluate": (10_000, command("evaluate", "csv")),
}


def plain_seconds():
    """For one row. It is timed beside each line, since a machine's speed drifts."""
    x, weights = np.ones((500, 10)), np.random.default_rng(0).normal(size=(10, 4000))
    return min(seconds(lambda: expit(x @ weights).mean(axis=1)) for _ in range(3)) / len(x)


def main(names):
    heads = "size", "seconds", "÷ NumPy", "× 10: s", "÷ NumPy", "growth"
    print(f"{'':32}" + "".join(f"{head:>10}" for head in heads))
    for name, (size, make) in FEATURES.items():
        if names and not any(each in name for each in names):
            continue
        figures = []
        for work, rows in map(make, (size, 10 * size)):
            figures += [taken := seconds(work), taken / rows / plain_seconds()]
        shown = "".join(f"{each:10.2f}" for each in (*figures, figures[2] / figures[0]))
        print(f"{name:32}{size:10,}{shown}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
