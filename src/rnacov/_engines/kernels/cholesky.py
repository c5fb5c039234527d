"""Solve the normal equations of a tile of genes, with one gene in each SIMD lane."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from rnacov._core.arrays import Floats, Integers
from rnacov._engines.kernels.jit import inline_kernel
from rnacov._engines.kernels.simd import load, prefetch, sqrt, store, zeros
from rnacov._engines.kernels.tiles import (
    allocate_workspace,
    count_triangle_entries,
    get_row_start,
    get_tile_width,
)


@dataclass(frozen=True)
class Estimates:
    """`estimates` and unscaled `variances` are contrasts x genes; `rss` is weighted."""

    estimates: Floats
    variances: Floats
    rss: Floats


class ContrastRequest(NamedTuple):
    """The contrasts to estimate, and the output arrays."""

    contrasts: Floats
    test_starts: Integers
    """For each contrast, the index of the first contrast of its test."""
    first_columns: Integers
    """For each contrast, the first column in which any contrast of its test is nonzero."""
    estimates: Floats
    variances: Floats
    rss: Floats
    """Of shape 1 x genes."""
    buffer_size: int
    """The number of contrasts in the workspace's ring buffer: a power of two."""

    @classmethod
    def from_contrasts(
        cls, contrasts: Floats, test_indices: Integers | None, n_genes: int, dtype: DTypeLike
    ) -> ContrastRequest:
        n_contrasts, n_columns = contrasts.shape
        rows = np.arange(len(contrasts))
        test_starts = rows if test_indices is None else np.searchsorted(test_indices, test_indices)
        first_columns = np.full(n_contrasts, n_columns)
        np.minimum.at(first_columns, test_starts, (contrasts != 0).argmax(axis=1))
        out = np.empty((2 * n_contrasts + 1, max(n_genes, get_tile_width(dtype))), dtype)
        outputs = out[:n_contrasts], out[n_contrasts : 2 * n_contrasts], out[2 * n_contrasts :]
        buffer_size = 1 << int((rows - test_starts).max(initial=0) + 2).bit_length()
        contrasts = np.ascontiguousarray(contrasts, dtype)
        return cls(contrasts, test_starts, first_columns[test_starts], *outputs, buffer_size)

    def allocate_workspace(self) -> Floats:
        n_columns = self.contrasts.shape[1]
        n_rows = count_triangle_entries(n_columns + 1) + n_columns * self.buffer_size
        return allocate_workspace(n_rows, self.contrasts.dtype)

    def to_estimates(self, n_genes: int, correlation: float) -> Estimates:
        variances = self.variances[:, :n_genes]
        rss = np.maximum(self.rss[0, :n_genes], 0)
        if correlation:  # The equations were formed without this factor.
            variances *= 1 - correlation
            rss /= 1 - correlation
        return Estimates(self.estimates[:, :n_genes], variances, rss)


@inline_kernel
def solve_equations(work: Floats, request: ContrastRequest, gene: int) -> None:
    n_columns = request.contrasts.shape[1]
    factorize_cholesky(work, n_columns)
    _estimate_contrasts(work, request, gene)
    store(request.rss, 0, gene, load(work, get_row_start(n_columns) + n_columns, 0))


@inline_kernel
def factorize_cholesky(work: Floats, n_columns: int) -> None:
    """Factorize `work` in place. The diagonal becomes the inverse pivots, followed by the residual SS."""
    for a in range(0, n_columns + 1, 3):
        b = min(a + 1, n_columns)
        c = min(a + 2, n_columns)
        _forward_substitute(work, get_row_start(a), get_row_start(b), get_row_start(c), 0, a)
        for row in range(a, c + 1):
            vector = get_row_start(row)
            for column in range(a, row + 1):
                factor = get_row_start(column)
                remainder = load(work, vector + column, 0) - dot_rows(work, vector, factor, 0, column)
                if column < row:
                    remainder *= load(work, factor + column, 0)
                elif row < n_columns:
                    remainder = 1 / sqrt(remainder)
                store(work, vector + column, 0, remainder)


@inline_kernel
def _estimate_contrasts(work: Floats, request: ContrastRequest, gene: int) -> None:
    """Write each contrast's estimate and unscaled variance, conditional on the earlier ones of its test."""
    contrasts, test_starts, first_columns, estimates, variances, _, _ = request
    last = len(contrasts) - 1
    n_columns = contrasts.shape[1]
    response = get_row_start(n_columns)
    buffer = get_row_start(n_columns + 1)
    # The rows after the triangle are a ring buffer, so that they stay in the cache.
    mask = request.buffer_size - 1
    for a in range(0, last + 1, 3):
        b = min(a + 1, last)
        c = min(a + 2, last)
        start = min(first_columns[a], first_columns[b], first_columns[c])
        for row in range(a, c + 1):
            for column in range(start, n_columns):
                store(work, buffer + (row & mask) * n_columns + column, 0, contrasts[row, column])
        row_a = buffer + (a & mask) * n_columns
        row_b = buffer + (b & mask) * n_columns
        row_c = buffer + (c & mask) * n_columns
        _forward_substitute(work, row_a, row_b, row_c, start, n_columns)
        for row in range(a, c + 1):
            vector = buffer + (row & mask) * n_columns
            start = first_columns[row]
            for earlier in range(test_starts[row], row):
                other = buffer + (earlier & mask) * n_columns
                product = dot_rows(work, vector, other, start, n_columns)
                coefficient = product / load(variances, earlier, gene)
                for column in range(start, n_columns):
                    orthogonal = load(work, vector + column, 0) - coefficient * load(work, other + column, 0)
                    store(work, vector + column, 0, orthogonal)
            variance = effect = zeros(work)
            for column in range(start, n_columns):
                entry = load(work, vector + column, 0)
                variance += entry * entry
                effect += entry * load(work, response + column, 0)
            store(variances, row, gene, variance)
            store(estimates, row, gene, effect)
            prefetch(variances, row, gene + work.shape[1])
            prefetch(estimates, row, gene + work.shape[1])


@inline_kernel
def _forward_substitute(work: Floats, a: int, b: int, c: int, start: int, stop: int) -> None:
    """Solve the factored triangle in place for the vectors at rows `a`, `b` and `c`, zero before `start`.

    The three share each load of the triangle. With fewer vectors, the caller repeats the last.
    """
    for column in range(start, stop):
        factor = get_row_start(column)
        remainder_a = load(work, a + column, 0)
        remainder_b = load(work, b + column, 0)
        remainder_c = load(work, c + column, 0)
        for earlier in range(start, column):
            entry = load(work, factor + earlier, 0)
            remainder_a -= entry * load(work, a + earlier, 0)
            remainder_b -= entry * load(work, b + earlier, 0)
            remainder_c -= entry * load(work, c + earlier, 0)
        inverse_pivot = load(work, factor + column, 0)
        store(work, a + column, 0, remainder_a * inverse_pivot)
        store(work, b + column, 0, remainder_b * inverse_pivot)
        store(work, c + column, 0, remainder_c * inverse_pivot)


@inline_kernel
def dot_rows(work: Floats, left: int, right: int, start: int, stop: int) -> Any:
    total = zeros(work)
    for offset in range(start, stop):
        total += load(work, left + offset, 0) * load(work, right + offset, 0)
    return total
