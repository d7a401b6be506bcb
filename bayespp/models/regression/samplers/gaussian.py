"""A Gaussian regression sees its rows only through [X y]'[X y], so a draw need not visit them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bayespp.models.families import Normal
from bayespp.models.links import LINKS
from bayespp.models.regression.samplers.likelihood import CURVATURE_VALUES, Curvature, Likelihood
from bayespp.predictive import Response
from bayespp.support import Array, slices

ROUNDING = 1e-10  # of the sum of squares at the centre. One that has fallen further is refused


def compressed(likelihood: Likelihood) -> Likelihood:
    """An equal likelihood, up to a constant, that is quicker if the outcome is Gaussian."""
    *parameters, eta = likelihood.predictors
    outcome, counts = (
        likelihood.family.gaussian_outcome(likelihood.response.value),
        likelihood.counts,
    )
    is_plain = (
        all(each.dense is None for each in parameters) and not likelihood.response.is_censored
    )
    if outcome is None or not is_plain or eta.dense is None or len(outcome) <= eta.dense_width + 1:
        return likelihood
    if eta.grouped is not None:
        return Expanded(Normal, Response(outcome, counts), likelihood.predictors)
    # The QR factor has the same cross products, on as many rows as there are columns.
    factor = np.empty((0, eta.dense_width + 1))
    for rows in slices(len(outcome), CURVATURE_VALUES // eta.dense_width):
        block = np.column_stack([eta.dense[rows], outcome[rows]]) * counts[rows, None] ** 0.5
        factor = np.linalg.qr(np.vstack([factor, block]), mode="r")
    count = counts.sum() / len(factor)
    factor /= np.sqrt(count)
    predictors = [*parameters, replace(eta, dense=factor[:, :-1])]
    return Likelihood(Normal, Response(factor[:, -1], np.full(len(factor), count)), predictors)


@dataclass(frozen=True)
class Expanded(Likelihood):
    """With groups the factor would be dense, so the sum of squares is expanded instead.

    About weights m with residuals r, it is r'r - 2 d'X'r + d'X'X d at m + d. Far from m that
    loses digits, so the rows are used until `near` sets m. The first coefficient is sigma's.
    """

    centre: Array | None = None

    def near(self, coefficients: Array, precision: type) -> "Expanded":
        return replace(self, centre=coefficients[1:])

    def __call__(self, coefficients: Array) -> Array:
        if self.centre is None:
            return super().__call__(coefficients)
        offsets = coefficients[1:] - self.centre[:, None]
        return self._given(offsets, self._half @ offsets, coefficients[0])[0]

    def with_gradient(self, coefficients: Array, value: bool = True) -> tuple[Array, Array]:
        if self.centre is None:
            return super().with_gradient(coefficients, value)
        offsets = coefficients[1:] - self.centre[:, None]
        pulls = self._products @ offsets
        total, by_sigma, precision = self._given(offsets, pulls, coefficients[0])
        return total, np.vstack([by_sigma, (self._residuals[1][:, None] - pulls) * precision])

    def curvature(self, coefficients: Array, cautious: bool = False) -> Curvature:
        """In the weights alone. sigma is a hyperparameter, or fixed."""
        precision = np.mean(self.parameters[0].parameter(coefficients[..., 0]) ** -2.0)
        unit = self._unit
        return Curvature(unit.dense * precision, unit.cross * precision, unit.grouped * precision)

    def _given(self, offsets: Array, pulls: Array, linked: Array) -> tuple[Array, Array, Array]:
        """The log likelihood, its slope by sigma's coefficient, and the noise's precision."""
        [own], (least, slopes), cases = self.parameters, self._residuals, self.counts.sum()
        sigma = own.parameter(linked)
        squares = least - 2 * slopes @ offsets + np.einsum("is,is->s", offsets, pulls)
        squares = np.where(squares < ROUNDING * least, np.nan, squares) / sigma**2
        by_sigma = (squares - cases) / sigma * LINKS[own.link].slope(linked)
        return -squares / 2 - cases * np.log(sigma), by_sigma, sigma**-2.0

    @cached_property
    def _residuals(self) -> tuple[float, Array]:
        """r'r and X'r."""
        eta = self.predictors[-1]
        assert self.centre is not None
        residuals = self.response.value - eta.at(slice(None), self.centre[:, None]).ravel()
        weighted = self.counts * residuals
        return weighted @ residuals, eta.totals(weighted)

    @cached_property
    def _unit(self) -> Curvature:
        eta = self.predictors[-1]
        assert eta.dense is not None
        assert eta.grouped is not None
        dense = np.pad(eta.dense, [(0, 0), (1, 0)])
        weighted = sparse.csr_array(eta.grouped.T * self.counts)
        return Curvature((dense.T * self.counts) @ dense, weighted @ dense, weighted @ eta.grouped)

    @cached_property
    def _products(self) -> sparse.csr_array:
        """X'X."""
        dense, cross = self._unit.dense[1:, 1:], self._unit.cross[:, 1:]
        return sparse.block_array([[dense, cross.T], [cross, self._unit.grouped]], format="csr")

    @cached_property
    def _half(self) -> sparse.csr_array:
        """A triangle with the same quadratic form."""
        return (sparse.tril(self._products) + sparse.tril(self._products, -1)).tocsr()
