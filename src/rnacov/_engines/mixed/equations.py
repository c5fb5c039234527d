"""Henderson's mixed-model equations for each gene, solved at given variance ratios.

In units of the residual variance, a value has variance `1 / weight`, and each block adds its `ratio` to the
covariance of the values within a level. For a slope, the ratio is multiplied by the samples' coefficients.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rnacov._core.arrays import Floats, Integers
from rnacov._engines.blocks.covariance import INDEPENDENT
from rnacov._engines.kernels.cholesky import factorize_cholesky
from rnacov._engines.kernels.jit import inline_kernel, kernel
from rnacov._engines.kernels.normal_equations import (
    EquationInputs,
    form_independent_equations,
    multiply_column_pairs,
    subtract_outer_product,
)
from rnacov._engines.kernels.simd import load, store, zeros
from rnacov._engines.kernels.tiles import (
    allocate_workspace,
    count_triangle_entries,
    get_row_start,
    pad_to_tile,
)
from rnacov._engines.mixed.sparsity import SparsityPattern

# This many pivots share one logarithm. Their product is far from overflow.
_PIVOT_BATCH_SIZE = 16


@dataclass(frozen=True)
class MixedModelEquations:
    """`values` and `weights` are samples x genes, and `basis` is an orthonormal basis of the design."""

    values: Floats
    weights: Floats
    basis: Floats
    pattern: SparsityPattern

    def select_genes(self, genes: Integers) -> MixedModelEquations:
        return replace(self, values=self.values.take(genes, 1), weights=self.weights.take(genes, 1))

    def compute_likelihood_terms(self, ratios: Floats) -> tuple[Floats, Floats]:
        """Return the log determinant and residual sum of squares that form the restricted likelihood.

        `ratios` are genes x points x blocks. Both results are genes x points.
        """
        log_determinants, last = self._solve_equations(ratios, 1)
        return log_determinants, last[:, :, 0]

    def whiten_contrasts(self, ratios: Floats, contrasts: Floats) -> tuple[Floats, Floats]:
        """Return `contrasts` and the response in coordinates in which the estimates are independent.

        The shapes are genes x points x columns x contrasts, and genes x points x columns. The product of the
        two gives the estimates, and the cross product of the first gives their unscaled covariances.
        """
        n_columns = self.basis.shape[1]
        packed = self._solve_equations(ratios, count_triangle_entries(n_columns + 1))[1]
        solved = np.empty((*packed.shape[:2], n_columns, len(contrasts)))
        for row in range(n_columns):
            factor = packed[:, :, None, count_triangle_entries(row) : count_triangle_entries(row + 1)]
            remainder = contrasts[:, row] - (factor[..., :row] @ solved[:, :, :row])[:, :, 0]
            solved[:, :, row] = remainder * factor[..., row]
        return solved, packed[:, :, count_triangle_entries(n_columns) : -1]

    def _solve_equations(self, ratios: Floats, n_kept: int) -> tuple[Floats, Floats]:
        """Return the log determinants, and the last `n_kept` entries of the packed Cholesky factor."""
        n_genes, n_points, n_blocks = ratios.shape
        values = pad_to_tile(self.values, float)
        weights = pad_to_tile(self.weights, float)
        inputs = EquationInputs.from_arrays(values, weights, self.basis, INDEPENDENT.low_rank_correction)
        by_row = pad_to_tile(ratios.reshape(n_genes, -1).T, float).reshape(n_points, n_blocks, -1)
        out = np.zeros((n_points, n_kept + 1, values.shape[1]))
        formed, work = (_TileEquations.allocate(self.pattern, self.basis.shape[1]) for _ in range(2))
        _solve_genes(inputs, self.pattern, by_row, formed, work, allocate_workspace(1, float), out)
        by_gene = out.transpose(2, 0, 1)[:n_genes]
        return by_gene[:, :, -1], by_gene[:, :, :-1]


class _TileEquations(NamedTuple):
    """The equations of one tile of genes."""

    buffer: Floats
    """The memory that the other three fields view."""
    levels: Floats
    """Levels x levels, in the layout of the sparsity pattern."""
    border: Floats
    """Levels x the design's columns and the response."""
    triangle: Floats
    """The packed cross products of the design's columns and the response."""

    @classmethod
    def allocate(cls, pattern: SparsityPattern, n_columns: int) -> _TileEquations:
        n_levels = len(pattern.block_of_level)
        n_rows = n_columns + 1
        ends = np.cumsum([len(pattern.rows), n_levels * n_rows, count_triangle_entries(n_rows)])
        whole = allocate_workspace(ends[-1], float)
        levels, border, triangle = np.split(whole, ends[:-1])
        return cls(whole, levels, border.reshape(n_levels, n_rows, -1), triangle)


@kernel
def _solve_genes(
    inputs: EquationInputs,
    pattern: SparsityPattern,
    ratios: Floats,
    formed: _TileEquations,
    work: _TileEquations,
    pivots: Floats,
    out: Floats,
) -> None:
    width = pivots.shape[1]
    n_genes = out.shape[2]
    n_kept = out.shape[1] - 1
    multiply_column_pairs(inputs.columns, inputs.products)
    for tile_start in range(0, n_genes, width):
        gene = min(tile_start, n_genes - width)
        _form_equations(inputs, pattern, gene, formed)
        for point in range(len(ratios)):
            for entry in range(len(work.buffer)):
                store(work.buffer, entry, 0, load(formed.buffer, entry, 0))
            log_determinants = out[point, n_kept, gene : gene + width]
            _factorize_equations(pattern, ratios[point], gene, work, pivots, log_determinants)
            for entry in range(n_kept):
                store(out[point], entry, gene, load(work.triangle, len(work.triangle) - n_kept + entry, 0))


@inline_kernel
def _form_equations(
    inputs: EquationInputs, pattern: SparsityPattern, gene: int, formed: _TileEquations
) -> None:
    for entry in range(len(formed.buffer)):
        store(formed.buffer, entry, 0, zeros(formed.buffer))
    form_independent_equations(inputs, gene, formed.triangle)
    last = len(inputs.columns)
    for position in range(len(inputs.order)):
        sample = inputs.order[position]
        weight = load(inputs.weights, sample, gene)
        for pair in range(pattern.entries.shape[1]):
            entry = pattern.entries[sample, pair]
            store(
                formed.levels,
                entry,
                0,
                load(formed.levels, entry, 0) + weight * pattern.products[sample, pair],
            )
        for block in range(pattern.levels.shape[1]):
            sums = formed.border[pattern.levels[sample, block]]
            scaled = weight * pattern.coefficients[sample, block]
            for column in range(last):
                store(sums, column, 0, load(sums, column, 0) + scaled * inputs.columns[column, position])
            store(sums, last, 0, load(sums, last, 0) + scaled * load(inputs.values, sample, gene))


@inline_kernel
def _factorize_equations(
    pattern: SparsityPattern,
    ratios: Floats,
    gene: int,
    work: _TileEquations,
    pivots: Floats,
    log_determinants: Floats,
) -> None:
    """Eliminate the levels, then the design. No ratio is a divisor, so ratios may be zero."""
    n_levels, n_rows, _ = work.border.shape
    for lane in range(len(log_determinants)):
        log_determinants[lane] = 0
    for first in range(0, n_levels, _PIVOT_BATCH_SIZE):
        product = zeros(pivots) + 1
        for level in range(first, min(first + _PIVOT_BATCH_SIZE, n_levels)):
            ratio = load(ratios, pattern.block_of_level[level], gene)
            pivot = 1 + ratio * load(work.levels, pattern.starts[level], 0)
            product *= pivot
            _eliminate_level(pattern, level, ratio / pivot, work)
        _add_logs(product, pivots, log_determinants)
    factorize_cholesky(work.triangle, n_rows - 1)
    for first in range(0, n_rows - 1, _PIVOT_BATCH_SIZE):
        product = zeros(pivots) + 1
        for row in range(first, min(first + _PIVOT_BATCH_SIZE, n_rows - 1)):
            product /= load(work.triangle, get_row_start(row) + row, 0)
        _add_logs(product * product, pivots, log_determinants)


@inline_kernel
def _eliminate_level(pattern: SparsityPattern, level: int, scale: float, work: _TileEquations) -> None:
    level_row = work.border[level]
    stop = pattern.starts[level + 1]
    for entry in range(pattern.starts[level] + 1, stop):
        multiplier = scale * load(work.levels, entry, 0)
        target = pattern.starts[pattern.rows[entry]]
        for source in range(entry, stop):
            while pattern.rows[target] != pattern.rows[source]:
                target += 1
            updated = load(work.levels, target, 0) - multiplier * load(work.levels, source, 0)
            store(work.levels, target, 0, updated)
        other = work.border[pattern.rows[entry]]
        for column in range(len(level_row)):
            store(other, column, 0, load(other, column, 0) - multiplier * load(level_row, column, 0))
    subtract_outer_product(work.triangle, level_row, scale)


@inline_kernel
def _add_logs(vector: float, scratch: Floats, totals: Floats) -> None:
    store(scratch, 0, 0, vector)
    for lane in range(len(totals)):
        totals[lane] += np.log(scratch[0, lane])
