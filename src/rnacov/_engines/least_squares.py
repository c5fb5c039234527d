"""Least squares with gene-specific weights: the kernel of the tests and of covariate selection."""

from collections.abc import Callable

import numpy as np

from rnacov._core.arrays import Floats, Integers
from rnacov._engines.absorbed_least_squares import AbsorbedSolver
from rnacov._engines.blocks.covariance import INDEPENDENT, CovarianceStructure
from rnacov._engines.kernels.cholesky import ContrastRequest, Estimates, solve_equations
from rnacov._engines.kernels.jit import kernel
from rnacov._engines.kernels.normal_equations import EquationInputs, form_equations, multiply_column_pairs
from rnacov._engines.kernels.tiles import map_tile_ranges, pad_to_tile
from rnacov._engines.projection import compute_echelon_basis, orthonormalize

# The zeros of an echelon basis save up to half of the work of forming the equations. It loses about one digit
# of precision up to this many samples, and more above.
_MAX_ECHELON_SAMPLES = 48


def fit_weighted(
    values: Floats,
    weights: Floats,
    design: Floats,
    contrasts: Floats,
    *,
    tests: Integers | None = None,
    covariance: CovarianceStructure = INDEPENDENT,
) -> Estimates:
    """Estimate `contrasts` for each gene, in the dtype of `values`, which must be centred for precision.

    Each row of `contrasts` is a nonzero combination of the columns of `design`. `tests` is ascending, and
    rows with the same value in it are each estimated conditional on the preceding ones, so the sum of their
    `estimates**2 / variances` is the test's extra sum of squares. `weights` include any sample weights.
    """
    if not covariance.blocks and (solver := AbsorbedSolver.from_design(design, contrasts, tests)):
        return solver.estimate_contrasts(values, weights)
    n_genes = values.shape[1]
    dtype = values.dtype
    values = pad_to_tile(values, dtype)
    weights = pad_to_tile(weights, dtype)
    # On an orthonormal basis, the condition number depends only on the range of the weights.
    use_echelon = dtype == np.float32 and len(design) <= _MAX_ECHELON_SAMPLES
    basis, inverse_triangle = (compute_echelon_basis if use_echelon else orthonormalize)(design)
    request = ContrastRequest.from_contrasts(contrasts @ inverse_triangle, tests, n_genes, dtype)

    def fit_range(start: int, stop: int) -> None:
        inputs = EquationInputs.from_arrays(values, weights, basis, covariance.low_rank_correction)
        _fit_genes(start, stop, inputs, request, request.allocate_workspace())

    map_tile_ranges(fit_range, values.shape[1], dtype)
    return request.to_estimates(n_genes, covariance.correlation)


def create_fitter(design: Floats) -> Callable[[Floats, Floats], Floats]:
    """Return a function from values and weights to the fitted values of a full-rank `design`."""
    if solver := AbsorbedSolver.from_design(design):
        return solver.compute_fitted
    basis = orthonormalize(design)[0]
    identity = np.eye(basis.shape[1])
    return lambda values, weights: basis @ fit_weighted(values, weights, basis, identity).estimates


@kernel
def _fit_genes(start: int, stop: int, inputs: EquationInputs, request: ContrastRequest, work: Floats) -> None:
    width = work.shape[1]
    multiply_column_pairs(inputs.columns, inputs.products)
    for tile_start in range(start, stop, width):
        gene = min(tile_start, stop - width)
        form_equations(inputs, gene, work)
        solve_equations(work, request, gene)
