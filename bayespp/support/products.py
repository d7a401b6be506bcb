"""Matrix products that round a row alike, alone and in a batch."""

import numpy as np

from bayespp.support.types import Array

# Single precision errs by about 1e-7 of the terms summed; beyond this, that could reach 1e-4.
LARGEST_SINGLE_SUM = 500
TILE_ROWS = 32  # fewer slow a batch down, and more slow down a single row
# OpenBLAS rounds the rows of a larger tile differently, by position. That shows only in single
# precision, and such small tiles are worth their cost only if the product is narrow.
EXACT_TILE_ROWS, NARROW = 8, 32


def tiled_product(rows: Array, weights: Array, block_rows: int = TILE_ROWS) -> Array:
    """`rows` times the first axis of `weights`, in their precision.

    BLAS sees only one shape, whatever the number of rows.
    """
    width, *others = weights.shape
    is_exact = weights.dtype == np.float32 and width <= NARROW
    tile = min(block_rows, EXACT_TILE_ROWS if is_exact else TILE_ROWS)
    tiles = np.zeros((-(-len(rows) // tile), tile, width), weights.dtype)
    tiles.reshape(-1, width)[: len(rows)] = rows
    return (tiles @ weights.reshape(width, -1)).reshape(-1, *others)[: len(rows)]
