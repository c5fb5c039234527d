"""Unweighted projections onto and off the columns of a design."""

import numpy as np
from scipy.linalg import lapack

from rnacov._core.arrays import Floats
from rnacov._engines.absorption import AbsorbedDesign

# A unit column is aliased if its residual on the other columns has a smaller norm than this.
RANK_TOLERANCE = 1e-7


def sum_column_squares(matrix: Floats) -> Floats:
    return np.einsum("ij,ij->j", matrix, matrix)


def compute_column_basis(design: Floats) -> Floats:
    """Return an orthonormal basis of the column space of `design`, for any column scales and rank."""
    absorbed, basis = split_column_basis(design)
    return basis if absorbed is None else np.hstack([absorbed.levels.toarray(), basis])


def split_column_basis(design: Floats) -> tuple[AbsorbedDesign | None, Floats]:
    """Return any absorbed factor of `design`, and an orthonormal basis of the rest of the column space."""
    absorbed = AbsorbedDesign.from_design(design)
    columns = design / _compute_norms(design) if absorbed is None else absorbed.within
    left, singular, _ = np.linalg.svd(columns, full_matrices=False)
    return absorbed, left[:, singular > RANK_TOLERANCE]


def compute_rank(design: Floats) -> int:
    absorbed, basis = split_column_basis(design)
    return basis.shape[1] + (0 if absorbed is None else absorbed.levels.shape[1])


def compute_leverages(design: Floats) -> Floats:
    absorbed, basis = split_column_basis(design)
    return sum_column_squares(basis.T) + (0 if absorbed is None else absorbed.levels.power(2).sum(axis=1))


def compute_null_space(design: Floats) -> Floats:
    """Return, as columns, a basis of the coefficients that `design` maps to zero."""
    absorbed = AbsorbedDesign.from_design(design)
    norms = _compute_norms(design) if absorbed is None else absorbed.norms
    columns = design / norms if absorbed is None else absorbed.within
    _, singular, right = np.linalg.svd(columns, full_matrices=len(columns) < columns.shape[1])
    vectors = right[np.count_nonzero(singular > RANK_TOLERANCE) :].T
    if absorbed is None:
        return vectors / norms[:, None]
    extended = np.empty((len(norms), vectors.shape[1]))
    extended[~absorbed.is_absorbed] = vectors
    extended[absorbed.is_absorbed] = -absorbed.level_effects @ vectors
    return extended / norms[:, None]


def _compute_norms(design: Floats) -> Floats:
    norms = np.linalg.norm(design, axis=0)
    return np.where(norms > 0, norms, 1)


def find_independent_columns(columns: Floats) -> list[int]:
    """Return the indices of the `columns` that increase the rank. Their original norms must be near 1."""
    indices: list[int] = []
    for index in range(columns.shape[1]):
        if np.linalg.matrix_rank(columns[:, [*indices, index]], RANK_TOLERANCE) > len(indices):
            indices.append(index)
    return indices


def orthonormalize(design: Floats) -> tuple[Floats, Floats]:
    """Return Q and the inverse of R for a full-rank `design`, with less call overhead than numpy's QR."""
    packed, reflectors, _, _ = lapack.dgeqrf(design)
    return lapack.dorgqr(packed, reflectors)[0], _invert_triangle(packed)


def compute_echelon_basis(design: Floats) -> tuple[Floats, Floats]:
    """Return L and the inverse of U for `design`. Column k of L has k zeros, and no magnitude above 1."""
    packed, swaps, _ = lapack.dgetrf(design)
    lower = np.tril(packed, -1) + np.eye(*design.shape)
    return lapack.dlaswp(lower, swaps, inc=-1), _invert_triangle(packed)


def _invert_triangle(packed: Floats) -> Floats:
    n_columns = packed.shape[1]
    return lapack.dtrtrs(packed[:n_columns], np.eye(n_columns))[0]


def compute_residual_basis(design: Floats) -> Floats:
    """Return an orthonormal basis of the orthogonal complement of a full-rank `design`."""
    return np.linalg.qr(design, mode="complete")[0][:, design.shape[1] :]


def residualize(values: Floats, design: Floats) -> Floats:
    """Return the least-squares residuals of each column of `values` on `design`."""
    absorbed, basis = split_column_basis(design)
    return project_onto_basis(values if absorbed is None else absorbed.remove_levels(values), basis)[1]


def project_onto_basis(values: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """Return the coefficients and residuals of each column of `values` on the orthonormal `basis`."""
    coefficients = basis.T @ values
    fitted = basis @ coefficients
    return coefficients, np.subtract(values, fitted, out=fitted)


def remove_covariates(values: Floats, design: Floats, n_null_columns: int) -> Floats:
    """Fit `design` to `values`, and subtract the centred effects of its first `n_null_columns` columns.

    A column with NaN is fitted on its other rows, where an effect aliased with the later columns is kept.
    """
    covariates = design[:, :n_null_columns]
    effects = (covariates - covariates.mean(axis=0)) @ (np.linalg.pinv(design)[:n_null_columns] @ values)
    for column in np.flatnonzero(np.isnan(effects[0]) & ~np.isnan(values).all(axis=0)):
        rows = ~np.isnan(values[:, column])
        basis = compute_column_basis(covariates[rows] - covariates[rows].mean(axis=0))
        unique = residualize(basis, np.column_stack([np.ones(len(basis)), design[rows, n_null_columns:]]))
        left, singular, right = np.linalg.svd(unique, full_matrices=False)
        scores = left.T @ values[rows, column] / np.where(singular > RANK_TOLERANCE, singular, np.inf)
        effects[rows, column] = basis @ (right.T @ scores)
    return np.subtract(values, effects, out=effects)
