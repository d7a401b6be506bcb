"""A regression's log likelihood over plain arrays, for many coefficient vectors at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, combinations_with_replacement, pairwise

import numpy as np
from scipy import sparse

from bayespp.models.families import ArrayFamily
from bayespp.models.links import LINKS
from bayespp.models.regression.coefficients import CoefficientSet
from bayespp.predictive import Response
from bayespp.support import Array, slices, stop_if_abandoned

BLOCK_VALUES = 2**16
CURVATURE_VALUES = 2**21
MOST_DENSE_BESIDE_TWO = 200  # effects beside two larger terms: only two crossed tiers are exact
MOST_DENSE_EFFECTS = 64  # few group effects are treated like weights, which samples them better


@dataclass(frozen=True)
class Predictor:
    """[dense, grouped] @ coefficients. With no `dense` it is one number shared by all rows.

    It is eta, or else the link of a `parameter` of the family.
    """

    dense: Array | None
    grouped: sparse.csr_array | None = None
    widths: Sequence[int] = ()  # of the group terms
    outputs: int = 1
    parameter: CoefficientSet | None = None
    unit: float = 1.0

    @property
    def dense_width(self) -> int:
        return 1 if self.dense is None else self.dense.shape[1]

    @property
    def grouped_size(self) -> int:
        return 0 if self.grouped is None else self.grouped.shape[1] * self.outputs

    def at(self, rows: slice, coefficients: Array) -> Array:
        """(rows or 1, outputs, draws), from coefficients (columns, outputs * draws)."""
        eta = coefficients
        if self.dense is not None:
            eta = self.dense[rows] @ coefficients[: self.dense_width]
        if self.grouped is not None:
            eta += self.grouped[rows] @ coefficients[self.dense_width :]
        return eta.reshape(len(eta), self.outputs, -1)

    def totals(self, values: Array) -> Array:
        """Each column's sum over the rows, times their `values`."""
        dense = values @ self.dense_rows(slice(0, len(values)))
        return dense if self.grouped is None else np.append(dense, values @ self.grouped)

    def dense_rows(self, rows: slice) -> Array:
        return np.ones((rows.stop - rows.start, 1)) if self.dense is None else self.dense[rows]

    def take(self, rows: Array) -> "Predictor":
        dense, grouped = (
            None if each is None else each[rows] for each in (self.dense, self.grouped)
        )
        return replace(self, dense=dense, grouped=grouped)

    def astype(self, precision: type) -> "Predictor":
        dense: Array | None = (
            None if self.dense is None else self.dense.astype(precision, "C", copy=False)
        )
        grouped = None if self.grouped is None else self.grouped.astype(precision)
        return replace(self, dense=dense, grouped=grouped)


@dataclass(frozen=True)
class Curvature:
    """Minus the Hessian. The coefficients of grouped columns come last, and stay sparse."""

    dense: Array
    cross: Array  # grouped by dense
    grouped: sparse.csr_array
    tiers: Sequence[slice] = ()  # of the grouped ones, once they are in that order

    def plus(self, other: "Curvature") -> "Curvature":
        dense, cross = self.dense + other.dense, self.cross + other.cross
        return Curvature(dense, cross, self.grouped + other.grouped, self.tiers)


@dataclass(frozen=True)
class Likelihood:
    """Coefficients are (size, draws): each predictor's dense ones, then each one's grouped ones.

    The predictors are the parameters', and then eta.
    """

    family: type[ArrayFamily]
    response: Response
    predictors: Sequence[Predictor]
    known: Sequence[Array] = ()

    @property
    def counts(self) -> Array:
        return self.response.counts

    @cached_property
    def parameters(self) -> list[CoefficientSet]:
        return [each.parameter for each in self.predictors if each.parameter]

    @cached_property
    def spans(self) -> list[slice]:
        """Of each predictor's dense coefficients."""
        ends = accumulate((each.dense_width * each.outputs for each in self.predictors), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @cached_property
    def positions(self) -> list[Array]:
        """Of all of each predictor's coefficients."""
        ends = accumulate((each.grouped_size for each in self.predictors), initial=self.dense_size)
        pairs = zip(self.spans, pairwise(ends), strict=True)
        return [np.r_[dense, slice(*grouped)] for dense, grouped in pairs]

    @cached_property
    def tiers(self) -> Array:
        """0 for each coefficient that counts as dense. Each output of a large group term has a
        number of its own, which rises with its levels."""
        terms = []
        for each, positions in zip(self.predictors, self.positions, strict=True):
            ends = accumulate(each.widths, initial=each.dense_width)
            terms += [positions.reshape(-1, each.outputs)[a:b] for a, b in pairwise(ends)]
        terms.sort(key=len)
        totals, tiers = accumulate(map(len, terms)), np.zeros(self.size, int)
        limits = [MOST_DENSE_BESIDE_TWO] * (len(terms) - 2) + [MOST_DENSE_EFFECTS] * 2
        large = [t for t, total, most in zip(terms, totals, limits, strict=False) if total > most]
        for number, positions in enumerate((own for term in large for own in term.T), 1):
            tiers[positions] = number
        return tiers

    @property
    def size(self) -> int:
        return sum(map(len, self.positions))

    @property
    def dense_size(self) -> int:
        return self.spans[-1].stop

    def __call__(self, coefficients: Array) -> Array:
        total = np.zeros(coefficients.shape[1])
        for rows, etas in self._blocks(coefficients):
            total += self._summed(
                self._family(etas, rows).log_likelihood(self.response[rows]), rows
            )
        return total

    def with_gradient(self, coefficients: Array, value: bool = True) -> tuple[Array, Array]:
        """The log likelihood (zero unless `value` is wanted) and its gradient."""
        draws = coefficients.shape[1]
        total, parts = np.zeros(draws), [np.zeros((len(each), draws)) for each in self.positions]
        for rows, etas in self._blocks(coefficients):
            family = self._family(etas, rows)
            if value:
                total += self._summed(family.log_likelihood(self.response[rows]), rows)
            scores = self._scores(family, etas, rows)
            for predictor, part, score in zip(self.predictors, parts, scores, strict=True):
                score = score.reshape(len(score), -1)
                own = part.reshape(-1, score.shape[1])
                own[: predictor.dense_width] += predictor.dense_rows(rows).T @ score
                if predictor.grouped is not None:
                    own[predictor.dense_width :] += predictor.grouped[rows].T @ score
        gradient = np.empty(coefficients.shape)
        for positions, part in zip(self.positions, parts, strict=True):
            gradient[positions] = part
        return total, gradient

    def curvature(self, coefficients: Array, cautious: bool = False) -> Curvature:
        """At one coefficient vector, or its mean over several (any, size).

        The `cautious` form is never indefinite, and less exact.
        """
        points = np.atleast_2d(coefficients)
        size, grouped = self.dense_size, self.size - self.dense_size
        dense, cross = np.zeros((size, size)), np.zeros((grouped, size))
        channels = [
            (p, output) for p, each in enumerate(self.predictors) for output in range(each.outputs)
        ]
        places = [
            slice(span.start + output, span.stop, each.outputs)
            for span, each in zip(self.spans, self.predictors, strict=True)
            for output in range(each.outputs)
        ]
        among = sparse.csr_array((grouped, grouped))
        widest = max(
            len(points) * len(channels) ** 2, *(each.dense_width for each in self.predictors)
        )
        for rows in slices(len(self.response), max(CURVATURE_VALUES // widest, 256)):
            weights = np.mean([self.row_curvatures(each, rows) for each in points], axis=0)
            if cautious:
                weights = abs(weights) * np.eye(len(channels))
            matrices = [self.predictors[p].dense_rows(rows) for p, _ in channels]
            for i, j in combinations_with_replacement(range(len(channels)), 2):
                block = (matrices[i].T * weights[:, i, j]) @ matrices[j]
                dense[places[i], places[j]] += block
                if i != j:
                    dense[places[j], places[i]] += block.T
            if grouped:
                spread, count = self._by_channel(rows), len(weights)
                for i in range(len(channels)):
                    if (own := spread[i :: len(channels)].T).nnz:
                        for j, place in enumerate(places):
                            cross[:, place] += (own * weights[:, i, j]) @ matrices[j]
                blocks = weights, np.arange(count), np.arange(count + 1)
                among += spread.T @ sparse.bsr_array(blocks).tocsr() @ spread
        return Curvature(dense, cross, among)

    def _by_channel(self, rows: slice) -> sparse.csr_array:
        """How rows' channels move with the grouped coefficients: (rows * channels, grouped)."""
        ends = list(accumulate((each.outputs for each in self.predictors), initial=0))
        parts = [
            sparse.kron(each.grouped[rows], sparse.eye_array(ends[-1], each.outputs, k=-first))
            for each, first in zip(self.predictors, ends, strict=False)
            if each.grouped is not None
        ]
        return sparse.hstack(parts, format="csr")

    def noise_slope(self, coefficients: Array) -> float:
        rows = slice(0, len(self.response))
        return self._family(self.etas(coefficients, rows), rows).noise_slope()

    def row_curvatures(self, coefficients: Array, rows: slice) -> Array:
        """Each row's information on its predictors (rows, channels, channels), by differences."""
        etas = self.etas(coefficients, rows)
        columns = []
        for predictor, eta in zip(self.predictors, etas, strict=True):
            for output in range(predictor.outputs):
                step = np.maximum(1e-6 * predictor.unit, 1e-13 * abs(eta[:, [output]]))
                pair = np.concatenate([eta, eta], axis=2)
                pair[:, [output]] += step * np.array([-1, 1])
                moved = [pair if e is eta else np.concatenate([e, e], axis=2) for e in etas]
                scores = np.concatenate(
                    self._scores(self._family(moved, rows), moved, rows), axis=1
                )
                columns.append(-np.diff(scores)[..., 0] / np.diff(pair[:, output]))
        return np.stack(columns, axis=2)

    def etas(self, coefficients: Array, rows: slice) -> list[Array]:
        """Each predictor's value at one coefficient vector."""
        parts = self._split(coefficients[:, None])
        return [each.at(rows, part) for each, part in zip(self.predictors, parts, strict=True)]

    def near(self, coefficients: Array, precision: type) -> "Likelihood":
        """Made ready for many draws close to these coefficients."""
        predictors = [each.astype(precision) for each in self.predictors]
        return replace(self, response=self.response.astype(precision), predictors=predictors)

    def take(self, rows: Array) -> "Likelihood":
        predictors, known = (
            [each.take(rows) for each in self.predictors],
            [each[rows] for each in self.known],
        )
        return Likelihood(self.family, self.response[rows], predictors, known)

    @cached_property
    def _is_weighted(self) -> bool:
        return bool((self.counts != 1).any())

    def _split(self, coefficients: Array) -> list[Array]:
        cast = np.ascontiguousarray(coefficients, self.response.value.dtype)
        return [
            cast[own].reshape(-1, each.outputs * cast.shape[1])
            for each, own in zip(self.predictors, self.positions, strict=True)
        ]

    def _blocks(self, coefficients: Array) -> Iterator[tuple[slice, list[Array]]]:
        parts = self._split(coefficients)
        # Sparse products pay for every group in each block, so their blocks are larger.
        least = 64 if self.size == self.dense_size else max(*map(len, parts), 1024)
        values = BLOCK_VALUES * 8 // self.response.value.itemsize
        for rows in slices(len(self.response), max(values // parts[-1].shape[1], least)):
            stop_if_abandoned()
            yield rows, [each.at(rows, p) for each, p in zip(self.predictors, parts, strict=True)]

    def _family(self, etas: list[Array], rows: slice) -> ArrayFamily:
        pairs = zip(self.parameters, etas, strict=False)
        parameters = (each.parameter(eta[:, 0]) for each, eta in pairs)
        return self.family.at(etas[-1], *parameters, *(each[rows] for each in self.known))

    def _scores(self, family: ArrayFamily, etas: list[Array], rows: slice) -> list[Array]:
        """Derivatives by each predictor's value, (rows, outputs, draws), times the rows' counts."""
        by_eta, *by_parameters = family.gradient(self.response[rows])
        scores = [
            by[:, None] * LINKS[each.link].slope(eta)
            for each, by, eta in zip(self.parameters, by_parameters, etas, strict=False)
        ]
        scores.append(by_eta.reshape(etas[-1].shape))
        return [s * self.counts[rows, None, None] for s in scores] if self._is_weighted else scores

    def _summed(self, logs: Array, rows: slice) -> Array:
        # Single precision adds only a short run of rows accurately.
        return self.counts[rows] @ (logs if len(logs) <= 256 else logs.astype(float, copy=False))
