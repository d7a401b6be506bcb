import base64
import re
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import bayespp as bp

SCRIPT, DOLLARS, CJK = "<script>document.title='run'</script>", "$5 to $10 \\x{", "_收入<b>"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def rows():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 400))
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "noise": noise,
            "kind": rng.choice(["a", "b", "c"], 400),
            "amount": rng.uniform(50, 150, 400),
            "status": np.where(2 * x + z + rng.logistic(size=400) > 1.5, "bad", "good"),
            "grade": pd.cut(2 * x + rng.logistic(size=400), [-99, -1, 1, 99], labels=list("ABC")),
            "y": 1 + 2 * x + rng.normal(0, 0.5, 400),
            "visits": rng.poisson(np.exp(1 + 0.4 * x) * rng.gamma(4, 1 / 4, 400)),
        }
    )


@pytest.fixture(scope="session")
def classifier(rows):
    return bp.fit("status ~ x + z + noise + kind", rows, draws=250, seed=0)


@pytest.fixture(scope="session")
def regression(rows):
    return bp.fit("y ~ x + z", rows, draws=250, seed=0)


@pytest.fixture(scope="session")
def grader(rows):
    return bp.fit("grade ~ x", rows, family="softmax", draws=250, seed=0)


@pytest.fixture(scope="session")
def lending():
    """Its costs use a column that the classifier does not."""
    return bp.CostMatrix(
        {
            "approve": {"good": 0, "bad": "amount"},
            "decline": {"good": 40, "bad": 0},
            "refer": {"good": 15, "bad": 15},
        }
    )


@pytest.fixture(scope="session")
def hostile(rows):
    """A policy whose every name would be markup or mathematics, were it not kept as text."""
    table = pd.DataFrame(
        {
            "<i>outcome": rows["status"].map({"bad": DOLLARS, "good": SCRIPT}),
            CJK: rows["x"],
            "$a$": rows["kind"].map({"a": "$1^$", "b": "bell\x07", "c": "long" * 40}),
        }
    )
    fit = bp.fit("`<i>outcome` ~ .", table, draws=250, seed=0)
    costs = {"_hold": {DOLLARS: 0, SCRIPT: 1}, "<img src=x>$^$": {DOLLARS: 3, SCRIPT: 0}}
    policy = bp.Policy(fit, bp.CostMatrix(costs), bp.Minimax())
    return SimpleNamespace(policy=policy, script=SCRIPT, dollars=DOLLARS, cjk=CJK)


@pytest.fixture(scope="session")
def read_report():
    """A page's markup, with each picture replaced by the words in it."""

    def words(match):
        return " | ".join(ElementTree.fromstring(base64.b64decode(match[1])).itertext())

    return lambda path: re.sub(
        r'data:image/svg\+xml;base64,([^"]+)', words, path.read_text("utf-8")
    )
