"""Matrix products in which a row's rounding does not depend on the other rows."""

import numpy as np

from bayespp.support.types import Array

# Single precision errs by about 1e-7 of the terms summed; beyond this, that could reach 1e-4.
LARGEST_SINGLE_SUM = 500
TILE_ROWS = 32  # fewer slow a batch down, and more slow down a single row


def tiled_product(rows: Array, weights: Array, block_rows: int) -> Array:
    """`rows @ weights` in the weights' precision. BLAS sees one shape, whatever the rows' count."""
    tile = min(block_rows, TILE_ROWS)
    tiles = np.zeros((-(-len(rows) // tile), tile, len(weights)), weights.dtype)
    tiles.reshape(-1, len(weights))[: len(rows)] = rows
    return (tiles @ weights).reshape(-1, weights.shape[1])[: len(rows)]
