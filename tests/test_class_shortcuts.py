"""Each quick way to a class decision, against the whole mixture in double precision."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import bayespp as bp
from bayespp.models.families import FAMILIES
from bayespp.predictive import BinaryBlock, DenseBlock, batch_errors


def shortfalls(contested, shape):
    found = np.zeros(shape)
    found[contested.rows] = np.minimum(contested.least, 0)
    return found


@pytest.mark.parametrize("classes", [2, 3, 30])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_shifted_priors_match_bayes_rule_in_every_draw(classes, is_weighted):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (40, classes, 1)) + rng.normal(0, 0.3, (40, classes, 80))
    chances, ratios = softmax(logits, axis=1), rng.uniform(0.1, 3, classes)
    weights = rng.dirichlet(np.ones(80), 40) if is_weighted else None
    block = DenseBlock(chances, weights)
    if classes == 2 and not is_weighted:
        block = BinaryBlock.of_logits(logits[:, 1] - logits[:, 0])
    joint = chances * ratios[:, None]
    evidence = joint.sum(axis=1) * (weights if is_weighted else 1)
    evidence /= evidence.sum(axis=1, keepdims=True)
    exact, shifted = joint / joint.sum(axis=1, keepdims=True), block.shifted(ratios)

    for found, wanted in zip(shifted.marginal, batch_errors(exact, evidence[:, None]), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-12)
    costs = np.eye(classes)[exact[..., 0].argmax(axis=1), None] - np.eye(classes)
    contested, least = shifted.least_risks(costs), (costs @ exact).min(axis=1)
    assert 0 < len(contested.rows) < 40
    np.testing.assert_allclose(shortfalls(contested, least.shape), least.clip(max=0), atol=1e-12)
    np.testing.assert_allclose(contested.weights, evidence[contested.rows])

    tilts = rng.uniform(0.5, 2, (classes, 80))
    tilted, joint = shifted.tilted(tilts), joint * tilts
    np.testing.assert_allclose(tilted.probabilities, joint / joint.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(tilted.weights, evidence)


@pytest.mark.parametrize("family", ["qda", "lda", "naive_bayes"])
@pytest.mark.parametrize("count", [15, 400])
def test_generative_doubt_in_single_precision_also_far_out_and_with_gaps(family, count):
    rng = np.random.default_rng(0)

    def table(size):
        x = rng.normal(size=size)
        kinds = rng.choice(["u", "v"], size)
        return pd.DataFrame({"x": x, "z": x + rng.normal(0, 0.3, size), "kind": kinds})

    data = table(count).assign(y=np.arange(count) % 3).astype({"y": str})
    policy = bp.Policy(bp.fit("y ~ .", data, family=family, draws=200, seed=0), bp.ZeroOne())
    rows = table(40)
    rows["x"] *= np.geomspace(1, 1e4, 40)
    rows.loc[::7, "z"] = np.nan
    with pytest.warns(match="unknown"):
        decisions, draws = policy.decide(rows), policy.fit.predict(rows).to_xarray()
    chosen = draws.sel({"class": draws.row.copy(data=decisions.action)})
    regret = draws.max("class") - chosen
    for name, values in {"evpi": regret, "p_best": regret == 0}.items():
        exact = (values * draws.weight).sum(["chain", "draw"])
        np.testing.assert_allclose(decisions[name], exact, atol=1e-4)
    with pytest.warns(match="unknown"):
        alone = pd.concat(policy.decide(rows[at : at + 1]) for at in (0, 3, 39))
    pd.testing.assert_frame_equal(alone, decisions.loc[alone.index], rtol=1e-9, atol=1e-12)


def test_ordinal_blocks_keep_the_digits_of_tiny_probabilities():
    rng = np.random.default_rng(0)
    gaps = rng.uniform(0.5, 2, (1, 7)), np.full((1, 7), 1e-6)
    family = FAMILIES["ordinal"].at(rng.uniform(-60, 60, (50, 1, 7)), *gaps)
    exact = np.exp([family.logpdf(np.full((50, 1), k)) for k in range(4)]).swapaxes(0, 1)
    np.testing.assert_allclose(family.block().probabilities, exact, rtol=1e-9)
