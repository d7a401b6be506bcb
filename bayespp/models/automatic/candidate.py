"""A model at its Laplace approximation, which is enough to choose between models."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from bayespp.models.regression.builder import Builder
from bayespp.models.regression.samplers.laplace import Laplace, approximate
from bayespp.models.regression.samplers.layout import Layout
from bayespp.support import Array, slices

ITERATIONS = 10
NODES = 13
LARGEST_SHAPE = 1e4


@dataclass(frozen=True)
class Candidate:
    builder: Builder
    layout: Layout
    laplace: Laplace

    @classmethod
    def of(cls, builder: Builder, near: "Candidate | None" = None) -> Self:
        """`near` has the same coefficients, and is where the search starts."""
        layout = Layout(builder.build())
        posterior, free = layout.posterior, len(layout.posterior.free)
        if near is not None:
            posterior = replace(
                posterior, start=np.append(near.laplace.theta[:free], posterior.start[free:])
            )
        return cls(builder, layout, approximate(posterior, tolerance=0.5, iterations=ITERATIONS))

    @property
    def scales(self) -> Array:
        """The learned prior scales, in the order of their coefficient sets."""
        return np.exp(self.laplace.theta[len(self.layout.posterior.free) :])

    @cached_property
    def coefficients(self) -> Array:
        return self.layout.posterior.coefficients(self.laplace.theta[:, None])[:, 0]

    @cached_property
    def parameters(self) -> list[Array]:
        """The family's parameters, each (rows or 1, 1)."""
        likelihood = self.layout.by_row
        linked = likelihood.etas(self.coefficients, slice(0, len(likelihood.response)))[:-1]
        return [
            each.parameter(at[:, 0]) for each, at in zip(likelihood.parameters, linked, strict=True)
        ]

    @cached_property
    def left_out(self) -> tuple[Array, Array]:
        """The mean (rows, outputs) and variance of each row's eta, by a Newton step without it."""
        likelihood, outputs = self.layout.by_row, self.layout.model.outputs
        means, variances = [], []
        for rows in slices(
            len(likelihood.response), 2**21 // (outputs * likelihood.dense_size) + 1
        ):
            counts = likelihood.counts[rows, None, None]
            unit = np.minimum(counts, 1) / counts
            score = likelihood.row_scores(self.coefficients, rows) * unit
            information = (
                likelihood.row_curvatures(self.coefficients, rows)[:, -outputs:, -outputs:] * unit
            )
            covariance = self._covariance(rows)
            leverage = covariance @ information
            # A Student outlier has negative curvature, and a lone row nearly all of its own.
            kept = np.eye(outputs) - (np.clip(leverage, 0, 0.99) if outputs == 1 else leverage)
            without = np.linalg.solve(kept, covariance)
            means.append((likelihood.etas(self.coefficients, rows)[-1] - without @ score)[..., 0])
            variances.append(np.einsum("rcc->rc", without))
        return np.vstack(means), np.vstack(variances)

    def loo_loss(self) -> float:
        """Log loss plus log squared error, since log loss alone can overlook a biased mean."""
        if self.layout.model.family == "gamma" and self.parameters[0].max() > LARGEST_SHAPE:
            return np.inf  # an exact fit: the lognormal has a floor on its noise for that
        seen, (mean, variance) = self.builder.rows.response, self.left_out
        nodes = ndtri((np.arange(NODES) + 0.5) / NODES)
        eta = mean + np.sqrt(variance) * nodes / nodes.std()
        with np.errstate(all="ignore"):
            mixture = self.layout.model.at(eta[:, None], *self.parameters).block()
            # On whole numbers a density competes with probabilities, which cannot pass one.
            logs = np.minimum(mixture.log_score(seen), np.inf if (seen.value % 1).any() else 0)
            error = np.average((seen.value - mixture.mean) ** 2, weights=seen.counts)
            return float(
                np.nan_to_num(np.log(error) - np.average(logs, weights=seen.counts), nan=np.inf)
            )

    def _covariance(self, rows: slice) -> Array:
        """The posterior covariance of each row's eta, (rows, outputs, outputs)."""
        likelihood, gaussian = self.layout.by_row, self.laplace.gaussian
        eta, start = likelihood.predictors[-1], likelihood.spans[-1].start
        dense = self.layout.posterior.free[self.laplace.latent[: len(gaussian.covariance)]]
        slopes = np.zeros((rows.stop - rows.start, eta.outputs, likelihood.dense_size))
        for output in range(eta.outputs):
            slopes[:, output, start + output :: eta.outputs] = eta.dense_rows(rows)
        slopes = slopes[..., dense]
        own = np.zeros(slopes.shape[:2])
        if eta.grouped is not None:
            for output in range(eta.outputs):
                slopes[:, output] += eta.grouped[rows] @ gaussian.slopes[output :: eta.outputs]
                own[:, output] = eta.grouped[rows] @ (
                    1 / gaussian.grouped_precisions[output :: eta.outputs]
                )
        spread = (slopes.reshape(-1, len(dense)) @ gaussian.covariance).reshape(slopes.shape)
        return spread @ slopes.transpose(0, 2, 1) + own[..., None] * np.eye(eta.outputs)
