"""Links: each maps a parameter's range onto the whole line, where terms can be added."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayespp.support import Array


class Link(NamedTuple):
    """`forward` and `inverse` also take `xp`, which is NumPy or PyTensor."""

    low: float
    high: float
    forward: Callable[[Any, Any], Any]
    inverse: Callable[[Any, Any], Any]
    slope: Callable[[Array], Array]  # of the inverse


LINKS = {
    "identity": Link(-np.inf, np.inf, lambda x, _: x, lambda eta, _: eta, np.ones_like),
    "log": Link(0, np.inf, lambda x, xp: xp.log(x), lambda eta, xp: xp.exp(eta), np.exp),
    "logit": Link(
        0,
        1,
        lambda x, xp: xp.log(x) - xp.log1p(-x),
        lambda eta, xp: 1 / (1 + xp.exp(-eta)),
        lambda eta: 1 / (2 + (odds := np.exp(eta.clip(-700, 700))) + 1 / odds),
    ),
}
