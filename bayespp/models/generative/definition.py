"""The PyMC model, which defines the posterior that every other route draws from.

The likelihood is written on sufficient statistics, with missing numbers integrated out. Entries
are picked by products with constants, which Numba compiles far faster than it does indexing.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayespp.models.generative.augmentation import MissingPatterns
from bayespp.models.generative.gaussian import GaussianPart
from bayespp.models.generative.model import Generative
from bayespp.models.generative.parts import CategoryPart
from bayespp.models.generative.wishart import outer
from bayespp.support import Array


def define(model: Generative, gaps: MissingPatterns | None) -> pm.Model:
    dims = model.dims()
    with pm.Model(coords=model.coords()) as definition:
        prior = np.full(len(model.class_counts), model.class_concentration)
        _shares("class_prior", prior, model.class_counts, dims)
        for part in model.parts:
            if isinstance(part, CategoryPart):
                _shares(part.variable, part.prior, part.counts, dims)
        if model.gaussian:
            _numbers(model.gaussian, gaps, dims)
    return definition


def _shares(name: str, prior: Array, counts: Array, dims: dict[str, tuple[str, ...]]) -> None:
    shares = pm.Dirichlet(name, prior, dims=dims[name])
    pm.Potential(f"{name}_likelihood", (counts * pt.log(shares)).sum())


def _numbers(
    part: GaussianPart, gaps: MissingPatterns | None, dims: dict[str, tuple[str, ...]]
) -> None:
    (pools, cliques, width), classes = part.shape, len(part.moments)
    free: dict[str, Any] = {}

    def add(distribution: Any, name: str, shape: tuple[int, ...], **arguments: Any) -> None:
        free[name] = distribution(name, **arguments, shape=shape, dims=dims[name])

    # Bartlett's decomposition: with these entries, root @ root.T is Wishart.
    df = width + 1 + part.spread_cases - np.arange(width)
    add(pm.ChiSquared, "bartlett_diagonal", part.shape, nu=df)
    if width > 1:
        add(pm.Normal, "bartlett_lower", (pools, cliques, width * (width - 1) // 2))
    root = part.root(free, pt)
    # pm.MvNormal cannot take a batch of precisions.
    free["mean_scaled"] = pm.CustomDist(
        "mean_scaled",
        np.sqrt(part.mean_cases) * root,
        logp=lambda mean, root: (
            _log_height(root) - ((mean[..., None] * root).sum(-2) ** 2).sum(-1) / 2
        ),
        random=_centred_normal,
        signature="(m,m)->(m)",
        shape=(classes, cliques, width),
        dims=dims["mean_scaled"],
    )
    for name, quantity in part.quantities(free, pt).items():
        pm.Deterministic(name, quantity, dims=dims[name])

    mean, precision, log_height = free["mean_scaled"], root @ root.mT, _log_height(root)
    squares = (precision * _scatter(part.moments, mean)).sum()
    pm.Potential("numbers_likelihood", (part.moments[..., 0, 0] * log_height).sum() - squares / 2)
    if gaps:
        of_groups = (_by_group(each, gaps) for each in (mean, precision, log_height))
        pm.Potential("partial_rows_likelihood", _of_partial_rows(gaps, *of_groups))


def _log_height(root: Any) -> Any:
    """Of a normal density at its mean, from the Cholesky factor of its precision."""
    return pt.log((root * np.eye(root.type.shape[-1])).sum(axis=-1) / np.sqrt(2 * np.pi)).sum(-1)


def _centred_normal(root: Array, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
    return np.vecmat(rng.standard_normal((*size, root.shape[-1])), np.linalg.inv(root))


def _scatter(moments: Array, mean: Any) -> Any:
    """The sum of the outer products of row - mean."""
    cross = outer(moments[..., 0, 1:], mean)
    return moments[..., 1:, 1:] - cross - cross.mT + moments[..., :1, :1] * outer(mean, mean)


def _by_group(values: Any, gaps: MissingPatterns) -> Any:
    """Each group's entry of (classes or pools, 1, ...)."""
    count, _, *shape = values.type.shape
    return pt.dot(np.eye(count)[gaps.classes % count], values.reshape((count, -1))).reshape(
        (len(gaps.classes), *shape)
    )


def _of_partial_rows(gaps: MissingPatterns, mean: Any, precision: Any, log_height: Any) -> Any:
    """The precision of what was seen is the Schur complement of that of the gaps."""
    columns, real = gaps.gaps_first()
    picker = np.eye(gaps.missing.shape[1])[columns] * real[..., None]
    moments = np.stack([packed.T @ packed for packed in gaps.packed])
    scatter, coupling = _scatter(moments, mean * ~gaps.missing), picker @ precision
    factor = pt.linalg.cholesky(coupling @ picker.mT + np.eye(real.shape[1]) * ~real[..., None])
    explained = pt.linalg.solve_triangular(factor, coupling, lower=True, b_ndim=2)
    pivots = (factor * np.eye(real.shape[1])).sum(axis=-1)
    log_height -= (real * pt.log(pivots / np.sqrt(2 * np.pi))).sum(axis=-1)
    squares = ((precision - explained.mT @ explained) * scatter).sum()
    return (gaps.cases * log_height).sum() - squares / 2
