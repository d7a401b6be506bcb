"""Whether the chains of anyone's draws plainly disagree.

ArviZ's verdict is about parameters, and deciding must not import it. This test is far more lenient.
"""

import numpy as np
from scipy.special import chdtri

from bayespp.errors import ConvergenceError
from bayespp.support import Array, slices

LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
MOST_READ = 2000  # draws of each row
MOST_BETWEEN = 0.05  # of the variance, beyond what chance explains; an R-hat of about 1.07
BY_CHANCE = 1e-9


def require_agreement(values: Array, chains: int, doing: str) -> None:
    """`values` is (rows, ..., draws), with the chains end to end."""
    if chains < 2:
        return
    step = min(-(-values.shape[-1] // MOST_READ), max(values.shape[-1] // chains // 100, 1))
    by_chain = values.reshape(*values.shape[:-1], chains, values.shape[-1] // chains)[..., ::step]
    limit = MOST_BETWEEN + chdtri(chains - 1, BY_CHANCE) / (chains * by_chain.shape[-1])
    for rows in slices(len(values), 2**18 // int(np.prod(by_chain.shape[1:]))):
        if len(found := np.argwhere(_between_chains(by_chain[rows].copy()) > limit)):
            raise ConvergenceError(
                f"These draws cannot {doing}. Their chains disagree about row "
                f"{rows.start + found[0, 0]}, so the sampler has not converged. Sample for longer "
                "or tighten the priors; arviz.summary shows each parameter."
            )


def _between_chains(values: Array) -> Array:
    """Of the variance in whether a draw is below each quantile, the share between the chains."""
    count = values.shape[-2] * values.shape[-1]
    cuts = np.sort(values.reshape(*values.shape[:-2], count))[..., (LEVELS * count).astype(int)]
    shares = []
    for level, cut in zip(LEVELS, np.moveaxis(cuts, -1, 0)[..., None, None], strict=True):
        below = (values < cut if level < 0.5 else values <= cut).mean(axis=-1)
        overall = below.mean(axis=-1)
        shares.append(below.var(axis=-1) / (overall * (1 - overall) + 1e-12))
    return np.stack(shares, axis=-1)
