"""Sum the counts of cells into rows.

Each total is accumulated in double precision, by one thread, in the order of the cells. Integer counts are
therefore exact, and the result does not depend on the number of cores.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from rnacov._core.arrays import Floats, Integers
from rnacov._core.parallel import split_range
from rnacov._engines.kernels.jit import inline_kernel, kernel

# The `data`, `indices` and `indptr` of a CSR or CSC matrix.
type Compressed = tuple[Floats, Integers, Integers]


def add_cells(totals: Floats, expressing: Floats, chunk: Any, rows: Integers, first_gene: int = 0) -> None:
    """Add each cell of a dense, CSR or CSC `chunk` to its row of `totals`, unless that row is -1.

    The chunk starts at the column `first_gene`. So that each count is read only once, this also counts the
    `expressing` cells, and turns the total of a negative or missing value into NaN.
    """
    if sparse.issparse(chunk):
        values: Any = _prepare_kernel_input(chunk.data), chunk.indices, chunk.indptr
    else:
        values = _prepare_kernel_input(chunk)
    arguments = totals, expressing, first_gene, values
    if sparse.issparse(chunk) and chunk.format == "csc":
        slots = (rows + 1).astype(np.uint32)
        split_range(partial(_add_csc, *arguments, slots), chunk.shape[1])
        return

    # Processing the cells of one row together keeps its totals in the CPU cache.
    cells = np.argsort(rows, kind="stable")[np.count_nonzero(rows < 0) :]
    row_starts = np.append(np.flatnonzero(np.diff(rows[cells], prepend=-1)), len(cells))
    add = _add_csr if sparse.issparse(chunk) else _add_dense

    def add_complete_rows(start: int, stop: int) -> None:
        start, stop = row_starts[np.searchsorted(row_starts, [start, stop])]
        add(*arguments, cells[start:stop], rows)

    split_range(add_complete_rows, len(cells))


def _prepare_kernel_input(values: Any) -> np.ndarray:
    """Return `values` as a contiguous array of a dtype that numba supports."""
    is_supported = values.dtype.isnative and (values.dtype.kind in "iu" or values.dtype.char in "fd")
    return np.ascontiguousarray(values, dtype=None if is_supported else np.float64)


@inline_kernel
def _mask_invalid_count(value: float) -> float:
    return np.float64(value) if value >= 0 else np.nan


@kernel
def _add_dense(
    totals: Floats, expressing: Floats, first_gene: int, chunk: Floats, cells: Integers, rows: Integers
) -> None:
    for cell in cells:
        total = totals[rows[cell], first_gene:]
        n_cells = expressing[rows[cell], first_gene:]
        counts = chunk[cell]
        for gene in range(len(counts)):
            total[gene] += _mask_invalid_count(counts[gene])
            n_cells[gene] += counts[gene] > 0


@kernel
def _add_csr(
    totals: Floats, expressing: Floats, first_gene: int, chunk: Compressed, cells: Integers, rows: Integers
) -> None:
    data, indices, indptr = chunk
    for cell in cells:
        total = totals[rows[cell], first_gene:]
        n_cells = expressing[rows[cell], first_gene:]
        counts = data[indptr[cell] : indptr[cell + 1]]
        genes = indices[indptr[cell] : indptr[cell + 1]]
        for entry in range(len(counts)):
            gene = np.uintp(genes[entry])  # An unsigned index avoids numba's check for negative ones.
            total[gene] += _mask_invalid_count(counts[entry])
            n_cells[gene] += counts[entry] > 0


@kernel
def _add_csc(
    totals: Floats,
    expressing: Floats,
    first_gene: int,
    chunk: Compressed,
    slots: Integers,
    start: int,
    stop: int,
) -> None:
    """Add the genes from `start` to `stop`. A slot is a row plus one, so skipped cells need no branch."""
    data, indices, indptr = chunk
    total = np.zeros(len(totals) + 1)
    n_cells = np.zeros(len(totals) + 1)
    for gene in range(start, stop):
        for row in range(len(totals)):
            total[row + 1] = totals[row, first_gene + gene]
            n_cells[row + 1] = expressing[row, first_gene + gene]
        counts = data[indptr[gene] : indptr[gene + 1]]
        cells = indices[indptr[gene] : indptr[gene + 1]]
        for entry in range(len(counts)):
            slot = slots[np.uintp(cells[entry])]
            total[slot] += _mask_invalid_count(counts[entry])
            n_cells[slot] += counts[entry] > 0
        for row in range(len(totals)):
            totals[row, first_gene + gene] = total[row + 1]
            expressing[row, first_gene + gene] = n_cells[row + 1]
