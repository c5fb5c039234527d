"""Negative binomial log-linear models, fitted by Newton's method with one gene in each SIMD lane."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rnacov._core.arrays import Floats, Integers
from rnacov._engines.blocks.covariance import INDEPENDENT
from rnacov._engines.kernels.cholesky import factorize_cholesky
from rnacov._engines.kernels.elementary import exp, log, maximum
from rnacov._engines.kernels.jit import inline_kernel, kernel
from rnacov._engines.kernels.normal_equations import (
    EquationInputs,
    form_independent_equations,
    multiply_column_pairs,
)
from rnacov._engines.kernels.simd import load, prefetch, sqrt, store, zeros
from rnacov._engines.kernels.tiles import (
    allocate_workspace,
    count_triangle_entries,
    get_row_start,
    get_tile_width,
    map_tile_ranges,
    pad_to_tile,
)
from rnacov._engines.negative_binomial.deviance import DevianceTable
from rnacov._engines.projection import orthonormalize

# A fit ends with the first step that is predicted to reduce the deviance by less than its tolerance.
_TOLERANCE = 1e-4
_RESIDUAL_TOLERANCE = 1e-2
_MAX_ITERATIONS = 100
# The fraction of the prior counts that keeps the fit for the residual deviance finite.
_RESIDUAL_PRIOR_FRACTION = 1e-6
_NO_TABLE = DevianceTable(0.0, 0.0, np.empty(0), np.empty(0))


@dataclass(frozen=True)
class CountFit:
    """The fit with prior counts. `log_means`, Fisher `weights` and `unit_deviances` are samples x genes."""

    log_means: Floats
    weights: Floats
    unit_deviances: Floats
    deviances: Floats
    residual_deviances: Floats
    """Of the fit without prior counts, adjusted for small counts."""
    residual_df: Floats

    @property
    def quasi_dispersions(self) -> Floats:
        return self.residual_deviances / np.maximum(self.residual_df, 1e-8)


@dataclass(frozen=True)
class CountModel:
    """A model of `counts`, which are samples x genes, plus each sample's `prior_counts`.

    `offsets` have one column, or one per gene. `levels` adds an indicator to `design` for each positive
    code. Those columns are absorbed, so the cost is linear in their number.
    """

    counts: Floats
    prior_counts: Floats
    offsets: Floats
    design: Floats
    levels: Integers | None = None

    def fit(self, dispersion: float, table: DevianceTable) -> CountFit:
        """Fit the variance `mean + dispersion * mean**2`. `table` adjusts the residual deviances."""
        gene_count = self.counts.shape[1]
        arrays = self._run_kernel(dispersion, table, gene_count)
        matrices = arrays.log_means, arrays.weights, arrays.unit_deviances
        return CountFit(*(matrix[:, :gene_count] for matrix in matrices), *arrays.totals[:, :gene_count])

    def compute_deviances(self, dispersion: float) -> Floats:
        """Return the `deviances` of `fit` alone."""
        return self._run_kernel(dispersion, _NO_TABLE, 0).totals[0, : self.counts.shape[1]]

    def _run_kernel(self, dispersion: float, table: DevianceTable, output_width: int) -> _Arrays:
        width = get_tile_width(float)
        counts = pad_to_tile(self.counts, float)
        offsets = self.offsets.repeat(width, axis=1) if self.offsets.shape[1] == 1 else self.offsets
        log_means, weights, deviances = np.empty((3, len(counts), max(output_width, width)))
        totals = np.zeros((3, counts.shape[1]))
        arrays = _Arrays(
            counts, self.prior_counts, pad_to_tile(offsets, float), log_means, weights, deviances, totals
        )
        basis = np.ascontiguousarray(orthonormalize(self.design)[0])
        levels = np.zeros(len(counts), np.intp) if self.levels is None else self.levels.astype(np.intp)

        def fit_range(start: int, stop: int) -> None:
            _fit_genes(start, stop, arrays, _Workspace.allocate(basis, levels), dispersion, table)

        map_tile_ranges(fit_range, counts.shape[1], float)
        return arrays


class _Arrays(NamedTuple):
    counts: Floats
    prior_counts: Floats
    offsets: Floats
    log_means: Floats
    weights: Floats
    unit_deviances: Floats
    totals: Floats
    """The rows are the deviances, the residual deviances and the residual df."""


class _Workspace(NamedTuple):
    """The arrays of one tile. `equations` has its working values and weights."""

    basis: Floats
    levels: Integers
    equations: EquationInputs
    triangle: Floats
    level_sums: Floats
    """For each level, the weighted means of the columns and of the values, and then the total weight."""
    coefficients: Floats
    counts: Floats
    means: Floats
    steps: Floats

    @classmethod
    def allocate(cls, basis: Floats, levels: Integers) -> _Workspace:
        sample_count, column_count = basis.shape
        values, weights, *tiles = (allocate_workspace(sample_count, float) for _ in range(5))
        return cls(
            basis,
            levels,
            EquationInputs.from_arrays(values, weights, basis, INDEPENDENT.low_rank_correction),
            allocate_workspace(count_triangle_entries(column_count + 1), float),
            allocate_workspace((int(levels.max()) + 1) * (column_count + 2), float),
            allocate_workspace(column_count, float),
            *tiles,
        )


@kernel
def _fit_genes(
    start: int, stop: int, arrays: _Arrays, work: _Workspace, dispersion: float, table: DevianceTable
) -> None:
    width = work.means.shape[1]
    multiply_column_pairs(work.equations.columns, work.equations.products)
    for tile_start in range(start, stop, width):
        gene = min(tile_start, stop - width)
        # The first stage has the prior counts. The second continues without them, for the residuals.
        for stage in range(2 if len(table.df) else 1):
            _load_counts(arrays, gene, work, _RESIDUAL_PRIOR_FRACTION if stage else 1.0)
            for iteration in range(_MAX_ITERATIONS):
                is_initial = stage == 0 and iteration == 0
                if is_initial:
                    _linearize_at_counts(arrays, gene, work, dispersion)
                else:
                    _linearize_at_means(work, dispersion)
                _solve_weighted(work)
                if _take_step(work, is_initial) < (_RESIDUAL_TOLERANCE if stage else _TOLERANCE):
                    break
            if stage:
                _adjust_deviances(arrays, gene, work, dispersion, table)
            else:
                _store_fit(arrays, gene, work, dispersion, len(table.df) > 0)


@inline_kernel
def _load_counts(arrays: _Arrays, gene: int, work: _Workspace, prior_fraction: float) -> None:
    for sample in range(len(work.counts)):
        prior = prior_fraction * arrays.prior_counts[sample]
        store(work.counts, sample, 0, load(arrays.counts, sample, gene) + prior)
        prefetch(arrays.counts, sample, gene + work.counts.shape[1])


@inline_kernel
def _linearize_at_counts(arrays: _Arrays, gene: int, work: _Workspace, dispersion: float) -> None:
    """Start with a regression of the log counts. Until its step, `work.means` holds the offsets."""
    column = min(gene, arrays.offsets.shape[1] - work.means.shape[1])
    for sample in range(len(work.counts)):
        count = load(work.counts, sample, 0)
        offset = load(arrays.offsets, sample, column)
        store(work.means, sample, 0, offset)
        store(work.equations.values, sample, 0, log(count) - offset)
        # The constant bounds the extrapolation to samples without reads.
        store(work.equations.weights, sample, 0, count / (1 + dispersion * count) + 0.05)


@inline_kernel
def _linearize_at_means(work: _Workspace, dispersion: float) -> None:
    """Write the observed information as weights, and the scores divided by it as values."""
    for sample in range(len(work.counts)):
        count = load(work.counts, sample, 0)
        mean = load(work.means, sample, 0)
        inverse = 1 / (1 + dispersion * mean)
        # The constant keeps the equations nonsingular as means vanish, and does not change the solution.
        weight = mean * (1 + dispersion * count) * inverse * inverse + 1e-9
        store(work.equations.weights, sample, 0, weight)
        store(work.equations.values, sample, 0, (count - mean) * inverse / weight)


@inline_kernel
def _solve_weighted(work: _Workspace) -> None:
    """Write the weighted least squares fit of the working values to `work.steps`."""
    column_count = work.basis.shape[1]
    stride = column_count + 2
    triangle = work.triangle
    form_independent_equations(work.equations, 0, triangle)
    if len(work.level_sums) > stride:
        _absorb_levels(work)
    factorize_cholesky(triangle, column_count)
    for column in range(column_count - 1, -1, -1):
        remainder = load(triangle, get_row_start(column_count) + column, 0)
        for later in range(column + 1, column_count):
            remainder -= load(triangle, get_row_start(later) + column, 0) * load(work.coefficients, later, 0)
        store(work.coefficients, column, 0, remainder * load(triangle, get_row_start(column) + column, 0))
    for sample in range(len(work.steps)):
        start = work.levels[sample] * stride
        fitted = load(work.level_sums, start + column_count, 0) if start else zeros(triangle)
        for column in range(column_count):
            fitted += _get_centered_entry(work, sample, column, start) * load(work.coefficients, column, 0)
        store(work.steps, sample, 0, fitted)


@inline_kernel
def _get_centered_entry(work: _Workspace, sample: int, column: int, level_start: int) -> Any:
    mean = load(work.level_sums, level_start + column, 0) if level_start else zeros(work.steps)
    return work.basis[sample, column] - mean


@inline_kernel
def _absorb_levels(work: _Workspace) -> None:
    """Replace the equations by their Schur complement, which centers the columns within each level."""
    last = work.basis.shape[1]
    stride = last + 2
    sums = work.level_sums
    for row in range(len(sums)):
        store(sums, row, 0, 0.0)
    for sample in range(len(work.levels)):
        start = work.levels[sample] * stride
        weight = load(work.equations.weights, sample, 0)
        for column in range(last):
            store(
                sums, start + column, 0, load(sums, start + column, 0) + weight * work.basis[sample, column]
            )
        weighted = weight * load(work.equations.values, sample, 0)
        store(sums, start + last, 0, load(sums, start + last, 0) + weighted)
        store(sums, start + last + 1, 0, load(sums, start + last + 1, 0) + weight)
    for start in range(stride, len(sums), stride):
        inverse = 1 / load(sums, start + last + 1, 0)
        for row in range(last + 1):
            total = load(sums, start + row, 0)
            store(sums, start + row, 0, total * inverse)
            for column in range(row + 1):
                entry = get_row_start(row) + column
                reduced = load(work.triangle, entry, 0) - total * load(sums, start + column, 0)
                store(work.triangle, entry, 0, reduced)


@inline_kernel
def _take_step(work: _Workspace, is_initial: bool) -> float:
    """Update the means, and return the largest predicted decrease of a deviance in the tile.

    The third derivative of the likelihood is bounded by the second, so a step that is damped according to its
    largest change always reduces the deviance, and no line search is needed.
    """
    if is_initial:
        for sample in range(len(work.steps)):
            store(work.means, sample, 0, exp(load(work.means, sample, 0) + load(work.steps, sample, 0)))
        return np.inf
    largest = decrease = zeros(work.steps)
    for sample in range(len(work.steps)):
        step = load(work.steps, sample, 0)
        largest = maximum(step * step, largest)
        decrease += step * step * load(work.equations.weights, sample, 0)
    damping = 1 / sqrt(1 + largest * 0.25)
    for sample in range(len(work.steps)):
        store(work.means, sample, 0, load(work.means, sample, 0) * exp(damping * load(work.steps, sample, 0)))
    store(work.coefficients, 0, 0, decrease)
    result = 0.0
    for lane in range(work.steps.shape[1]):
        result = max(result, work.coefficients[0, lane])
    return result


@inline_kernel
def _compute_unit_deviance(count: Any, mean: Any, dispersion: float) -> Any:
    size = 1 / dispersion
    return 2 * (count * log(count / mean) - (count + size) * log((count + size) / (mean + size)))


@inline_kernel
def _store_fit(arrays: _Arrays, gene: int, work: _Workspace, dispersion: float, with_means: bool) -> None:
    deviance = zeros(work.means)
    for sample in range(len(work.means)):
        mean = load(work.means, sample, 0)
        unit = _compute_unit_deviance(load(work.counts, sample, 0), mean, dispersion)
        deviance += unit
        if with_means:
            store(arrays.unit_deviances, sample, gene, maximum(unit, zeros(work.means)))
            store(arrays.log_means, sample, gene, log(mean))
            store(arrays.weights, sample, gene, mean / (1 + dispersion * mean) + 1e-9)
    store(arrays.totals, 0, gene, deviance)


@inline_kernel
def _adjust_deviances(
    arrays: _Arrays, gene: int, work: _Workspace, dispersion: float, table: DevianceTable
) -> None:
    """Store the sums of the adjusted unit deviances, and of their df times one minus the leverage."""
    deviance = df = zeros(work.means)
    multipliers = work.steps
    unit_df = work.equations.values
    for sample in range(len(work.means)):
        mean = load(work.means, sample, 0)
        store(multipliers, sample, 0, (log(mean) - table.start) * (1 / table.step))
        for lane in range(multipliers.shape[1]):
            position = min(max(0.0, multipliers[sample, lane]), len(table.df) - 1.000001)
            multipliers[sample, lane] = _interpolate(table.multipliers, position)
            unit_df[sample, lane] = _interpolate(table.df, position)
    for sample in range(len(work.means)):
        unit = _compute_unit_deviance(load(work.counts, sample, 0), load(work.means, sample, 0), dispersion)
        deviance += unit * load(multipliers, sample, 0)
        df += load(unit_df, sample, 0) * (1 - _compute_leverage(work, sample))
    store(arrays.totals, 1, gene, maximum(deviance, zeros(work.means)))
    store(arrays.totals, 2, gene, maximum(df, zeros(work.means)))


@inline_kernel
def _interpolate(values: Floats, position: float) -> float:
    index = np.uint64(np.int32(position))
    return values[index] + (position - np.int32(position)) * (values[index + np.uint64(1)] - values[index])


@inline_kernel
def _compute_leverage(work: _Workspace, sample: int) -> Any:
    """Return the leverage of `sample` in the equations that were last solved."""
    column_count = work.basis.shape[1]
    start = work.levels[sample] * (column_count + 2)
    total = 1 / load(work.level_sums, start + column_count + 1, 0) if start else zeros(work.steps)
    for column in range(column_count):
        factor = get_row_start(column)
        entry = _get_centered_entry(work, sample, column, start)
        for earlier in range(column):
            entry -= load(work.triangle, factor + earlier, 0) * load(work.coefficients, earlier, 0)
        entry *= load(work.triangle, factor + column, 0)
        store(work.coefficients, column, 0, entry)
        total += entry * entry
    return total * load(work.equations.weights, sample, 0)
