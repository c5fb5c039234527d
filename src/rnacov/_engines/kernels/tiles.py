"""Tiles: batches of one gene per SIMD lane, whose normal equations are processed together.

A tile's workspace has one row per matrix entry. It holds the lower triangle of `[design, response]' W
[design, response]`, packed by row, followed by a buffer for the contrasts.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from rnacov._core.arrays import Floats, Integers
from rnacov._core.parallel import split_range
from rnacov._engines.kernels.jit import inline_kernel
from rnacov._engines.kernels.simd import VECTOR_BYTES


def count_triangle_entries[Size: (int, Integers)](n_rows: Size) -> Size:
    return n_rows * (n_rows + 1) // 2


# The offset of a row in the packed lower triangle equals the size of the triangle above it.
get_row_start = inline_kernel(count_triangle_entries)


def get_tile_width(dtype: DTypeLike) -> int:
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def pad_to_tile(matrix: Floats, dtype: DTypeLike) -> Floats:
    if (n_padding := get_tile_width(dtype) - matrix.shape[1]) > 0:
        matrix = np.concatenate([matrix, np.ones((len(matrix), n_padding), dtype)], axis=1)
    return np.ascontiguousarray(matrix, dtype)


def allocate_workspace(n_rows: int, dtype: DTypeLike) -> Floats:
    """Allocate `n_rows` vectors aligned to cache lines. A load across two lines takes twice as long."""
    memory = np.empty((n_rows + 1) * VECTOR_BYTES, np.uint8)
    start = -memory.__array_interface__["data"][0] % VECTOR_BYTES
    return memory[start : start + n_rows * VECTOR_BYTES].view(dtype).reshape(n_rows, -1)


def map_tile_ranges(function: Callable[[int, int], None], n_genes: int, dtype: DTypeLike) -> None:
    """Call `function(start, stop)` on ranges of whole tiles, one range per core.

    A final partial tile is shifted back to overlap its predecessor, so both are in the same range.
    """
    width = get_tile_width(dtype)
    n_tiles = n_genes // width
    split_range(
        lambda first, last: function(first * width, n_genes if last == n_tiles else last * width), n_tiles
    )
