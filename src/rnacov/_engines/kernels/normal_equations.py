"""Form the normal equations of a tile of genes, with one gene in each SIMD lane."""

from typing import NamedTuple

import numpy as np

from rnacov._core.arrays import Floats, Integers
from rnacov._engines.kernels.jit import inline_kernel
from rnacov._engines.kernels.simd import load, prefetch, sqrt, store, zeros
from rnacov._engines.kernels.tiles import allocate_workspace, count_triangle_entries, get_row_start


class LowRankCorrection(NamedTuple):
    """The low-rank part of an inverse correlation matrix, as one sparse vector per level of a block.

    The inverse is `(I - sum of scale * vector vector') / (1 - correlation)`.
    """

    members: Integers
    starts: Integers
    """The index in `members` and `loadings` at which each vector starts."""
    loadings: Floats
    scales: Floats


class EquationInputs(NamedTuple):
    """The inputs of the normal equations, and scratch arrays. Each thread needs its own instance."""

    values: Floats
    weights: Floats
    columns: Floats
    order: Integers
    """The sample order of `columns`: by descending number of trailing zeros in the design row."""
    leading_zeros: Integers
    """For each column, the number of leading samples at which it and all later columns are zero."""
    product_leading_zeros: Integers
    correction: LowRankCorrection
    """Its `members` are indices into `order`."""
    products: Floats
    tile: Floats
    sums: Floats

    @classmethod
    def from_arrays(
        cls, values: Floats, weights: Floats, design: Floats, correction: LowRankCorrection
    ) -> EquationInputs:
        n_samples, n_columns = design.shape
        dtype = values.dtype
        last_columns = n_columns - 1 - (design[:, ::-1] != 0).argmax(axis=1)
        order = np.argsort(last_columns, kind="stable")
        leading_zeros = last_columns[order].searchsorted(np.arange(n_columns))
        return cls(
            values,
            weights,
            np.ascontiguousarray(design[order].T, dtype),
            order,
            leading_zeros,
            np.repeat(leading_zeros, np.arange(1, n_columns + 1)),
            correction._replace(members=np.argsort(order)[correction.members]),
            np.empty((count_triangle_entries(n_columns), n_samples), dtype),
            allocate_workspace(n_samples, dtype),
            allocate_workspace(n_columns + 1, dtype),
        )


@inline_kernel
def multiply_column_pairs(columns: Floats, products: Floats) -> None:
    """Write the product of each pair of `columns`. `products @ weights` is a gene's packed Gram matrix."""
    for row in range(len(columns)):
        for column in range(row + 1):
            for sample in range(columns.shape[1]):
                products[get_row_start(row) + column, sample] = columns[row, sample] * columns[column, sample]


@inline_kernel
def form_equations(inputs: EquationInputs, gene: int, work: Floats) -> None:
    """Write the packed equations to `work`. `multiply_column_pairs` must have filled `inputs.products`."""
    form_independent_equations(inputs, gene, work)
    for block in range(len(inputs.correction.scales)):
        sum_block(inputs, gene, block)
        subtract_outer_product(work, inputs.sums, inputs.correction.scales[block])


@inline_kernel
def form_independent_equations(inputs: EquationInputs, gene: int, work: Floats) -> None:
    """Write the packed equations to `work`, without the low-rank correction for blocks."""
    tile = inputs.tile
    response = len(inputs.products)
    for sample in range(len(tile)):
        store(tile, sample, 0, load(inputs.weights, inputs.order[sample], gene))
        prefetch(inputs.weights, sample, gene + tile.shape[1])
    _multiply_tile(inputs.products, inputs.product_leading_zeros, tile, work, np.intp(0))
    squares = zeros(tile)
    for sample in range(len(tile)):
        y = load(inputs.values, inputs.order[sample], gene)
        prefetch(inputs.values, sample, gene + tile.shape[1])
        weighted = y * load(tile, sample, 0)
        store(tile, sample, 0, weighted)
        squares += weighted * y
    _multiply_tile(inputs.columns, inputs.leading_zeros, tile, work, response)
    store(work, response + len(inputs.columns), 0, squares)


@inline_kernel
def _multiply_tile(matrix: Floats, leading_zeros: Integers, tile: Floats, work: Floats, start: int) -> None:
    """Write `matrix @ tile` to `work` from row `start`. Two rows per pass fill the vector registers."""
    last = len(matrix) - 1
    for a in range(0, len(matrix), 2):
        b = min(a + 1, last)
        row_a = matrix[a]
        row_b = matrix[b]
        sum_a = sum_b = zeros(tile)
        for sample in range(np.uint64(leading_zeros[a]), np.uint64(matrix.shape[1])):
            genes = load(tile, sample, 0)
            sum_a += row_a[sample] * genes
            sum_b += row_b[sample] * genes
        store(work, start + a, 0, sum_a)
        store(work, start + b, 0, sum_b)


@inline_kernel
def sum_block(inputs: EquationInputs, gene: int, block: int) -> None:
    """Write the root-weighted products of correction vector `block` with the columns and the response."""
    sums = inputs.sums
    last = len(inputs.columns)
    for column in range(last + 1):
        store(sums, column, 0, zeros(sums))
    correction = inputs.correction
    for position in range(correction.starts[block], correction.starts[block + 1]):
        sample = correction.members[position]
        root = correction.loadings[position] * sqrt(load(inputs.weights, inputs.order[sample], gene))
        for column in range(last):
            store(sums, column, 0, load(sums, column, 0) + root * inputs.columns[column, sample])
        store(sums, last, 0, load(sums, last, 0) + root * load(inputs.values, inputs.order[sample], gene))


@inline_kernel
def subtract_outer_product(work: Floats, vector: Floats, scale: float) -> None:
    """Subtract `scale` times the outer product of `vector` from the packed triangle `work`."""
    for row in range(len(vector)):
        scaled = scale * load(vector, row, 0)
        start = get_row_start(row)
        for column in range(row + 1):
            store(work, start + column, 0, load(work, start + column, 0) - scaled * load(vector, column, 0))
