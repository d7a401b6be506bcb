"""Splitting labelled rows, and results gathered over the splits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayespp.support.arrays import Array

type Summarise = Callable[[Any, Array], list[Array]]  # a predictive, and its rows' positions


@dataclass(frozen=True)
class LeftOut:
    results: list[Array]
    method: str
    refitted_rows: int = 0


def stratified_folds(y: Array, folds: int, seed: int) -> Array:
    """Each row's fold, dealt in order of the target so that all folds are alike."""
    order = np.lexsort([np.random.default_rng(seed).random(len(y)), y])
    return np.argsort(order) % folds
