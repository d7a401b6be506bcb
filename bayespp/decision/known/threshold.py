"""With two classes and two actions, the Bayes rule is a test of the likelihood ratio."""

import numpy as np

from bayespp.support import Array


def ratio_threshold(stakes: Array) -> Array:
    """Where p(x | first) / p(x | second) is above this, take the action that suits the first class.

    `stakes` (..., actions, classes) are costs times class priors. If one action is never worse, the
    threshold is zero or infinite.
    """
    first, second = np.moveaxis(stakes[..., 1, :] - stakes[..., 0, :], -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(first == 0, np.inf + 0 * second, np.maximum(-second / first, 0))
