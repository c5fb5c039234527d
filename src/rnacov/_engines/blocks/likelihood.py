"""Each gene's restricted likelihood at many within-block correlations, in one pass over the samples.

A correlation changes the normal equations only by a multiple of one matrix per block size.
"""

import numpy as np

from rnacov._core.arrays import Floats, Integers
from rnacov._engines.blocks.covariance import CovarianceStructure, compute_inverse_scale
from rnacov._engines.kernels.cholesky import factorize_cholesky
from rnacov._engines.kernels.jit import inline_kernel, kernel
from rnacov._engines.kernels.normal_equations import (
    EquationInputs,
    form_independent_equations,
    multiply_column_pairs,
    subtract_outer_product,
    sum_block,
)
from rnacov._engines.kernels.simd import load, store, zeros
from rnacov._engines.kernels.tiles import (
    allocate_workspace,
    count_triangle_entries,
    get_row_start,
    map_tile_ranges,
    pad_to_tile,
)
from rnacov._engines.projection import orthonormalize

# This many pivots share one logarithm. Their product is far from overflow.
_PIVOT_BATCH_SIZE = 16


def compute_block_deviances(
    values: Floats, weights: Floats, design: Floats, blocks: Integers, correlations: Floats
) -> Floats:
    """Return the REML deviance, `correlations` x genes, up to a constant for each gene."""
    n_samples, n_columns = design.shape
    n_genes = values.shape[1]
    values = pad_to_tile(values, float)
    weights = pad_to_tile(weights, float)
    sizes, size_indices = np.unique(np.bincount(blocks), return_inverse=True)
    ratios = correlations / (1 - correlations)
    scales = compute_inverse_scale(sizes, ratios[:, None])
    correction = CovarianceStructure((blocks,), (0.0,)).low_rank_correction
    basis = orthonormalize(design)[0]
    n_products = -(-n_columns // _PIVOT_BATCH_SIZE)
    n_entries = count_triangle_entries(n_columns + 1)
    out = np.empty((len(correlations), n_products + 1, values.shape[1]))

    def factorize_range(start: int, stop: int) -> None:
        inputs = EquationInputs.from_arrays(values, weights, basis, correction)
        n_triangles = len(sizes) + 2
        triangles = allocate_workspace(n_triangles * n_entries, float).reshape(n_triangles, n_entries, -1)
        _factorize_genes(start, stop, inputs, size_indices, scales, triangles, out)

    map_tile_ranges(factorize_range, values.shape[1], float)
    logs = np.log(np.maximum(out, np.finfo(float).tiny, out=out), out=out)[:, :, :n_genes]
    # The equations omit the factor 1 - correlation, which cancels except in the blocks' determinants.
    log_determinants = np.log1p(np.outer(ratios, np.bincount(blocks))).sum(axis=1)
    return log_determinants[:, None] + np.append(np.full(n_products, -2.0), n_samples - n_columns) @ logs


@kernel
def _factorize_genes(
    start: int,
    stop: int,
    inputs: EquationInputs,
    size_indices: Integers,
    scales: Floats,
    triangles: Floats,
    out: Floats,
) -> None:
    work = triangles[0]
    independent = triangles[1]
    by_size = triangles[2:]
    width = work.shape[1]
    n_columns = len(inputs.columns)
    multiply_column_pairs(inputs.columns, inputs.products)
    for tile_start in range(start, stop, width):
        gene = min(tile_start, stop - width)
        form_independent_equations(inputs, gene, independent)
        by_size.fill(0)
        for block, size in enumerate(size_indices):
            sum_block(inputs, gene, block)
            subtract_outer_product(by_size[size], inputs.sums, 1.0)
        for point in range(len(scales)):
            for entry in range(len(work)):
                total = load(independent, entry, 0)
                for size in range(len(by_size)):
                    total += scales[point, size] * load(by_size[size], entry, 0)
                store(work, entry, 0, total)
            factorize_cholesky(work, n_columns)
            _write_diagonal(work, n_columns, out[point], gene)


@inline_kernel
def _write_diagonal(work: Floats, n_columns: int, out: Floats, gene: int) -> None:
    """Write the products of the inverse pivots to `out`, followed by the residual sum of squares."""
    for first in range(0, n_columns, _PIVOT_BATCH_SIZE):
        product = zeros(work) + 1
        for row in range(first, min(first + _PIVOT_BATCH_SIZE, n_columns)):
            product *= load(work, get_row_start(row) + row, 0)
        store(out, first // _PIVOT_BATCH_SIZE, gene, product)
    store(out, len(out) - 1, gene, load(work, len(work) - 1, 0))
