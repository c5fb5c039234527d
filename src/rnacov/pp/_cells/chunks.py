"""Read a matrix of cells in chunks, from any storage, so that it need not fit in memory."""

from collections.abc import Iterator
from itertools import accumulate, batched, pairwise, product, starmap
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rnacov._core.arrays import Booleans

# This includes zeros, so it bounds memory at any density: 270 MB of double precision.
_ENTRY_BATCH_SIZE = 2**25


class Chunk(NamedTuple):
    """The position of a chunk in the matrix, and its dense, CSR or CSC values."""

    cells: slice
    genes: slice
    values: Any


def read_chunks(matrix: Any, is_selected: Booleans) -> Iterator[Chunk]:
    """Yield the chunks of `matrix` that hold a selected cell, in the order of the cells."""
    if sparse.issparse(matrix) or (isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous):
        yield Chunk(slice(0, matrix.shape[0]), slice(0, matrix.shape[1]), matrix)
    elif hasattr(matrix, "to_delayed"):
        yield from _compute_chunks(matrix, is_selected)
    else:
        height, width = _choose_chunk_shape(matrix)
        for cells, genes in product(
            _make_slices(matrix.shape[0], height), _make_slices(matrix.shape[1], width)
        ):
            if is_selected[cells].any():
                yield Chunk(cells, genes, matrix[cells, genes])


def _choose_chunk_shape(matrix: Any) -> tuple[int, int]:
    """Return a multiple of the storage chunks of `matrix`, so that none is read twice."""
    n_cells, n_genes = matrix.shape
    if getattr(matrix, "format", None) == "csc":
        height = n_cells
        width = 1
    else:
        height, width = getattr(matrix, "chunks", None) or (1, n_genes)
    height *= max(1, _ENTRY_BATCH_SIZE // (height * n_genes))
    width *= max(1, _ENTRY_BATCH_SIZE // (height * width))
    return height, width


def _make_slices(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def _compute_chunks(matrix: Any, is_selected: Booleans) -> Iterator[Chunk]:
    """Compute a few of a dask array's chunks at a time, on the scheduler that the user has set."""
    import dask

    cell_slices, gene_slices = (
        starmap(slice, pairwise(accumulate(sizes, initial=0))) for sizes in matrix.chunks
    )
    tasks = zip(product(cell_slices, gene_slices), matrix.to_delayed().flat, strict=True)
    chunks = [Chunk(cells, genes, task) for (cells, genes), task in tasks if is_selected[cells].any()]
    for batch in batched(chunks, max(1, _ENTRY_BATCH_SIZE // int(np.prod(matrix.chunksize))), strict=False):
        for chunk, values in zip(batch, dask.compute(*(chunk.values for chunk in batch)), strict=True):
            yield chunk._replace(values=values)
