"""Least squares with gene-specific weights and an absorbed factor, in time proportional to its levels."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from rnacov._core.arrays import Floats, Integers
from rnacov._engines.absorption import AbsorbedDesign, is_sparse_enough
from rnacov._engines.kernels.cholesky import Estimates, dot_rows, factorize_cholesky
from rnacov._engines.kernels.jit import inline_kernel, kernel
from rnacov._engines.kernels.normal_equations import subtract_outer_product
from rnacov._engines.kernels.simd import load, prefetch, store, zeros
from rnacov._engines.kernels.tiles import (
    allocate_workspace,
    count_triangle_entries,
    get_row_start,
    map_tile_ranges,
    pad_to_tile,
)
from rnacov._engines.projection import orthonormalize


class _SparseRows(NamedTuple):
    starts: Integers
    indices: Integers
    values: Floats

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array) -> _SparseRows:
        return cls(matrix.indptr.astype(int), matrix.indices.astype(int), matrix.data)


class _Contrasts(NamedTuple):
    """The weight of a level is `common` plus its entry in `levels`, so "one against the rest" is sparse."""

    common: Floats
    levels: _SparseRows
    others: Floats
    test_sizes: Integers
    """For the first contrast of a test, the number of its contrasts. Otherwise 0."""


class _Workspace(NamedTuple):
    """Arrays with one gene per lane. A row of `means` has each other column, the response and 1 / weight."""

    equations: Floats
    means: Floats
    vector: Floats
    state: Floats
    gain: Floats
    covariance: Floats


class AbsorbedSolver:
    """A full-rank design with its contrasts, prepared once for any number of fits."""

    def __init__(self, design: AbsorbedDesign, contrasts: Floats, tests: Integers) -> None:
        level_count = design.levels.shape[1]
        has_within = design.within.shape[1] > 0
        basis, inverse_triangle = orthonormalize(design.within) if has_within else (design.within, np.eye(0))
        self._basis = np.ascontiguousarray(basis)
        # The samples of no absorbed level, such as those of the reference, form a last level of zeros.
        remaining = np.flatnonzero(np.bincount(design.levels.indices, minlength=len(basis)) == 0)
        self._members = _SparseRows(
            np.append(design.levels.indptr, len(basis)).astype(int),
            np.append(design.levels.indices, remaining).astype(int),
            np.append(design.levels.data, np.zeros(len(remaining))),
        )
        on_levels = contrasts.compress(design.is_absorbed, axis=1)
        common = np.median(on_levels[:, :: level_count // 4][:, :3], axis=1)
        others = contrasts[:, ~design.is_absorbed] / design.norms[~design.is_absorbed]
        self._scales = 1 / design.norms[design.is_absorbed]
        others -= on_levels @ (design.level_effects * self._scales[:, None])
        on_levels -= common[:, None]
        self._contrasts = _Contrasts(
            common,
            _SparseRows.from_matrix(sparse.csr_array(on_levels)),
            np.ascontiguousarray(others @ inverse_triangle),
            np.bincount(np.searchsorted(tests, tests), minlength=len(tests)),
        )

    @classmethod
    def from_design(
        cls, design: Floats, contrasts: Floats | None = None, tests: Integers | None = None
    ) -> Self | None:
        """Return the solver, or None if `design` has no factor to absorb. See `fit_weighted` for `tests`."""
        if not is_sparse_enough(design):
            return None
        contrasts = np.empty((0, design.shape[1])) if contrasts is None else np.asarray(contrasts, float)
        tests = np.arange(len(contrasts)) if tests is None else tests
        # The contrasts of one test must not share an absorbed level.
        is_shared = np.zeros(design.shape[1], bool)
        for test in np.flatnonzero(np.bincount(tests) > 1):
            is_shared |= np.count_nonzero(contrasts[tests == test], axis=0) > 1
        absorbed = AbsorbedDesign.from_design(design, is_shared)
        return None if absorbed is None else cls(absorbed, contrasts, tests)

    def estimate_contrasts(self, values: Floats, weights: Floats) -> Estimates:
        """Return the same as `fit_weighted`."""
        count = len(self._contrasts.common)
        out = self._solve(values, weights, 2 * count + 1, writes_fitted=False)
        return Estimates(out[:count], out[count:-1], np.maximum(out[-1], 0))

    def compute_fitted(self, values: Floats, weights: Floats) -> Floats:
        """Return the fitted `values`, samples x genes."""
        return self._solve(values, weights, len(values), writes_fitted=True)

    def _solve(self, values: Floats, weights: Floats, row_count: int, *, writes_fitted: bool) -> Floats:
        gene_count = values.shape[1]
        dtype = values.dtype
        values = pad_to_tile(values, float)
        weights = pad_to_tile(weights, float)
        out = np.empty((row_count, values.shape[1]))
        size = self._basis.shape[1] + 2
        sizes = [count_triangle_entries(size), (len(self._scales) + 2) * size, size, size, size, size * size]
        model = self._basis, self._members, self._scales, self._contrasts

        def fit_range(start: int, stop: int) -> None:
            work = _Workspace(*(allocate_workspace(count, float) for count in sizes))
            _fit_genes(start, stop, values, weights, *model, work, writes_fitted, out)

        map_tile_ranges(fit_range, values.shape[1], float)
        return out[:, :gene_count].astype(dtype, copy=False)


@kernel
def _fit_genes(
    start: int,
    stop: int,
    values: Floats,
    weights: Floats,
    basis: Floats,
    members: _SparseRows,
    scales: Floats,
    contrasts: _Contrasts,
    work: _Workspace,
    writes_fitted: bool,
    out: Floats,
) -> None:
    width = work.vector.shape[1]
    response = basis.shape[1]
    for tile_start in range(start, stop, width):
        gene = min(tile_start, stop - width)
        _form_within_equations(values, weights, gene, basis, members, work)
        factorize_cholesky(work.equations, response)
        if writes_fitted:
            _write_fitted(basis, members, work, out, gene)
        else:
            _write_contrasts(scales, contrasts, work, out, gene)
            store(out, len(out) - 1, gene, load(work.equations, get_row_start(response) + response, 0))


@inline_kernel
def _form_within_equations(
    values: Floats, weights: Floats, gene: int, basis: Floats, members: _SparseRows, work: _Workspace
) -> None:
    """Write each level's weighted means, and the normal equations of the deviations from them."""
    equations, means, vector, _, _, _ = work
    response = basis.shape[1]
    size = response + 2
    deviations = vector[: response + 1]
    level_count = len(members.starts) - 2
    for entry in range(len(equations)):
        store(equations, entry, 0, 0.0)
    for level in range(level_count + 1):
        row = level * size
        total = zeros(means)
        for column in range(size):
            store(means, row + column, 0, 0.0)
        for member in range(members.starts[level], members.starts[level + 1]):
            sample = members.indices[member]
            weight = load(weights, sample, gene) * members.values[member]
            prefetch(weights, sample, gene + means.shape[1])
            prefetch(values, sample, gene + means.shape[1])
            total += weight * members.values[member]
            for column in range(response):
                store(means, row + column, 0, load(means, row + column, 0) + weight * basis[sample, column])
            product = weight * load(values, sample, gene)
            store(means, row + response, 0, load(means, row + response, 0) + product)
        if level < level_count:
            inverse_total = 1 / total
            store(means, row + response + 1, 0, inverse_total)
            for column in range(response + 1):
                store(means, row + column, 0, load(means, row + column, 0) * inverse_total)
        for member in range(members.starts[level], members.starts[level + 1]):
            sample = members.indices[member]
            loading = members.values[member]
            for column in range(response):
                store(vector, column, 0, basis[sample, column] - loading * load(means, row + column, 0))
            store(vector, response, 0, load(values, sample, gene) - loading * load(means, row + response, 0))
            subtract_outer_product(equations, deviations, 0.0 - load(weights, sample, gene))


@inline_kernel
def _write_fitted(basis: Floats, members: _SparseRows, work: _Workspace, out: Floats, gene: int) -> None:
    equations, means, coefficients, _, _, _ = work
    response = basis.shape[1]
    for column in range(response - 1, -1, -1):
        remainder = load(equations, get_row_start(response) + column, 0)
        for later in range(column + 1, response):
            remainder -= load(equations, get_row_start(later) + column, 0) * load(coefficients, later, 0)
        store(coefficients, column, 0, remainder * load(equations, get_row_start(column) + column, 0))
    for level in range(len(members.starts) - 1):
        row = level * (response + 2)
        effect = load(means, row + response, 0)
        for column in range(response):
            effect -= load(means, row + column, 0) * load(coefficients, column, 0)
        for member in range(members.starts[level], members.starts[level + 1]):
            sample = members.indices[member]
            fitted = effect * members.values[member]
            for column in range(response):
                fitted += basis[sample, column] * load(coefficients, column, 0)
            store(out, sample, gene, fitted)


@inline_kernel
def _write_contrasts(scales: Floats, contrasts: _Contrasts, work: _Workspace, out: Floats, gene: int) -> None:
    """Write the estimates, and then the unscaled variances, each conditional on the earlier of its test."""
    equations, means, vector, state, gain, covariance = work
    response = contrasts.others.shape[1]
    size = response + 2
    totals = (len(scales) + 1) * size
    _sum_levels(scales, means, size)
    is_joint = False
    for index, common in enumerate(contrasts.common):
        variance = common * common * load(means, totals + size - 1, 0)
        for column in range(response + 1):
            store(vector, column, 0, common * load(means, totals + column, 0))
        for entry in range(contrasts.levels.starts[index], contrasts.levels.starts[index + 1]):
            level = contrasts.levels.indices[entry]
            weight = contrasts.levels.values[entry] * scales[level]
            variance += (
                weight * (weight + 2 * common * scales[level]) * load(means, (level + 1) * size - 1, 0)
            )
            for column in range(response + 1):
                store(
                    vector,
                    column,
                    0,
                    load(vector, column, 0) + weight * load(means, level * size + column, 0),
                )
        estimate = load(vector, response, 0)
        # Forward substitution gives the loadings on uncorrelated coefficients of unit variance.
        for column in range(response):
            factor = get_row_start(column)
            remainder = contrasts.others[index, column] - load(vector, column, 0)
            for earlier in range(column):
                remainder -= load(equations, factor + earlier, 0) * load(vector, earlier, 0)
            store(vector, column, 0, remainder * load(equations, factor + column, 0))
            estimate += load(vector, column, 0) * load(equations, get_row_start(response) + column, 0)
        if contrasts.test_sizes[index]:
            is_joint = contrasts.test_sizes[index] > 1
            for row in range(response * is_joint):
                store(state, row, 0, 0.0)
                for column in range(row + 1):
                    store(covariance, get_row_start(row) + column, 0, 1.0 * (row == column))
        if is_joint:
            estimate, variance = _condition_on_earlier(estimate, variance, work, gain[:response])
        else:
            variance += dot_rows(vector, 0, 0, 0, response)
        store(out, index, gene, estimate)
        store(out, len(contrasts.common) + index, gene, variance)


@inline_kernel
def _sum_levels(scales: Floats, means: Floats, size: int) -> None:
    """Write to the last row of `means` what a contrast with the weight 1 on every level takes from it."""
    totals = (len(scales) + 1) * size
    for column in range(size):
        store(means, totals + column, 0, 0.0)
    for level, scale in enumerate(scales):
        for column in range(size):
            term = (scale if column < size - 1 else scale * scale) * load(means, level * size + column, 0)
            store(means, totals + column, 0, load(means, totals + column, 0) + term)


@inline_kernel
def _condition_on_earlier(estimate: Any, variance: Any, work: _Workspace, gain: Floats) -> tuple[Any, Any]:
    """Take one step of a Kalman filter, since the contrasts are correlated only through the other columns."""
    _, _, vector, state, _, covariance = work
    for row in range(len(gain)):
        total = zeros(gain)
        for column in range(len(gain)):
            entry = get_row_start(max(row, column)) + min(row, column)
            total += load(covariance, entry, 0) * load(vector, column, 0)
        store(gain, row, 0, total)
        variance += total * load(vector, row, 0)
        estimate -= load(state, row, 0) * load(vector, row, 0)
    precision = 1 / variance
    for row in range(len(gain)):
        store(state, row, 0, load(state, row, 0) + load(gain, row, 0) * estimate * precision)
    subtract_outer_product(covariance, gain, precision)
    return estimate, variance
