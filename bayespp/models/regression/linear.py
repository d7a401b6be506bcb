"""A linear predictor's draws on new rows, a cache-sized block at a time."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from bayespp.models.design import IMPUTATIONS, Design, Inputs, Values
from bayespp.support import LARGEST_SINGLE_SUM, Array, slices, tiled_product

IMPUTED_VALUES = 2**22  # of the design matrix, at once


class LinearPredictor:
    """`coefficients` are (draws, columns, outputs). With no design, rows share the one value."""

    def __init__(
        self,
        design: Design | None,
        coefficients: Array,
        group_scales: Mapping[int, Array | float],
        block_rows: int,
        precision: type,
    ) -> None:
        self.design, self.group_scales, self.block_rows = design, group_scales, block_rows
        self.draws, _, self.outputs = coefficients.shape
        width = design.width if design else 1
        # Uncentred columns leave the sizes of the terms unknown.
        standard = design is not None and (width == 1 or design.transform[0, 1:].any())
        small = np.linalg.norm(coefficients, axis=1).max() * np.sqrt(width) < LARGEST_SINGLE_SUM
        precision = precision if standard and small else np.float64
        self.coefficients: Array = np.ascontiguousarray(coefficients.transpose(1, 2, 0), precision)
        self.dense = self.coefficients[:width].reshape(width, -1)

    def blocks(self, inputs: Inputs, span: slice) -> Iterator[Array]:
        """Arrays (rows or 1, outputs, draws)."""
        count, size = span.stop - span.start, self.block_rows
        if self.design is None:
            yield from (self.coefficients for _ in slices(count, size))
            return
        values = inputs.at(span)
        matrix = np.clip(self.design.matrix(values, count), -1e30, 1e30)
        unknown = inputs.has_unknown[span]
        at_once = max(IMPUTED_VALUES // (IMPUTATIONS * self.design.width), 1)
        for rows in slices(count, size):
            eta = tiled_product(matrix[rows], self.dense, size)
            eta = eta.reshape(-1, self.outputs, self.draws)
            if unknown[rows].any():
                positions = np.flatnonzero(unknown[rows])
                for part in slices(len(positions), at_once):
                    own = positions[part]
                    eta[own] = self._imputed(inputs, span.start + rows.start + own)
            if self.design.groups:
                eta += self._group_effects({key: column[rows] for key, column in values.items()})
            yield eta

    def _imputed(self, inputs: Inputs, rows: Array) -> Array:
        """Draw s uses imputation s modulo IMPUTATIONS, so the predictive averages over them."""
        assert self.design
        matrices = self.design.matrix(inputs.variants(rows), IMPUTATIONS * len(rows))
        eta = matrices.reshape(IMPUTATIONS, len(rows), -1) @ self._by_imputation
        eta = eta.reshape(IMPUTATIONS, len(rows), self.outputs, -1).transpose(1, 2, 3, 0)
        return eta.reshape(len(rows), self.outputs, -1)[..., : self.draws]

    @cached_property
    def _by_imputation(self) -> Array:
        width, rounds = len(self.dense), -(-self.draws // IMPUTATIONS)
        padded = self.coefficients[:width].take(range(rounds * IMPUTATIONS), axis=2, mode="wrap")
        return padded.reshape(width, -1, IMPUTATIONS).transpose(2, 0, 1).astype(float, order="C")

    def _group_effects(self, values: Values) -> Array:
        assert self.design
        total = np.zeros(1, self.dense.dtype)
        for number, (group, own) in zip(
            self.group_scales, self.design.group_spans.items(), strict=True
        ):
            codes = values[group.key]
            effects = self.coefficients[own.start + np.maximum(codes, 0)]
            for code in np.unique(codes[codes < 0]):
                # A fresh draw from the population: the same for every row of that group.
                fresh = np.random.default_rng([-code, number]).standard_normal(effects.shape[1:])
                effects[codes == code] = fresh * self.group_scales[number]
            effects *= group.multiplier(values)[:, None, None]
            total = total + effects
        return total
