"""A quick search for the parameters that mix worst, since ArviZ takes milliseconds for each."""

import numpy as np
from scipy.special import ndtri

from bayespp.support import Array, slices, threaded

MOST_CHECKED = 16
LEVELS = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95])
RUNS = 32  # in each chain
AT_ONCE = 128  # parameters, so that their draws stay in the processor's cache


def most_suspect(values: Array, candidates: Array) -> Array:
    """Those of the `candidates` in `values` (chain, draw, parameter) that ArviZ should check.

    Like ArviZ, it reads only the order of the draws, so heavy tails hide nothing. Parameters are
    ranked by how much their level, their spread and each tail vary between runs of draws.
    """
    if len(candidates) <= MOST_CHECKED:
        return candidates
    parts = slices(values.shape[2], AT_ONCE)
    unevenness = np.hstack(threaded(_unevenness, [values[..., part] for part in parts]))[
        :, candidates
    ]
    ranks = np.argsort(np.argsort(-unevenness))
    return candidates[np.argsort(ranks.min(axis=0), kind="stable")[:MOST_CHECKED]]


def _unevenness(values: Array) -> Array:
    """The share of each score's variance that lies between runs, as (measures, parameters)."""
    shares = _shares(values)
    edges = np.r_[0, LEVELS, 1]
    middles = (edges[:-1] + edges[1:]) / 2
    scores = np.array([ndtri(middles), ndtri(abs(2 * middles - 1)), middles < 0.05, middles > 0.95])
    overall, means = shares.mean(axis=(1, 2)), np.tensordot(scores, shares, 1)
    variance = scores**2 @ overall - (scores @ overall) ** 2 + 1e-12
    measures = []
    while means.shape[2] > 1:
        measures.append(means.var(axis=(1, 2)) / variance)
        joined = 4 if means.shape[2] > 4 else means.shape[2]
        means = means.reshape(*means.shape[:2], -1, joined, means.shape[3]).mean(axis=3)
    return np.vstack(measures)


def _shares(values: Array) -> Array:
    """How each run's draws fall between the quantiles, as (intervals, chains, runs, parameters)."""
    chains, draws, count = values.shape
    runs = RUNS if draws >= 4 * RUNS else RUNS // 4
    thinned = np.sort(values[:, :: max(chains * draws // 1000, 1) | 1].reshape(-1, count).T)
    cuts = np.ascontiguousarray(thinned[:, (LEVELS * thinned.shape[1]).astype(int)].T)
    starts = np.linspace(0, draws - draws // runs, runs).astype(int)
    by_run = values[:, starts[:, None] + np.arange(draws // runs)]
    # A value that most draws share falls in the middle, so that those on either side are seen.
    below = [
        (by_run < cut if level < 0.5 else by_run <= cut).sum(axis=2, dtype=np.uint16)
        for level, cut in zip(LEVELS, cuts, strict=True)
    ]
    return np.diff(np.array(below) / by_run.shape[2], axis=0, prepend=0, append=1)
