"""The degrees of freedom that a design leaves between and within the levels of a block."""

import numpy as np
from scipy import sparse

from rnacov._core.arrays import Floats, Integers
from rnacov._engines.projection import RANK_TOLERANCE, compute_column_basis

# A variance with at most this many degrees of freedom is not estimable.
MIN_DF = 0.1

# The samples' level indices, for a random intercept. For a random slope, its design matrix: the rows have
# equally many stored entries, and their mean squared norm is 1.
type RandomEffect = Integers | sparse.csr_array


def build_indicator_matrix(levels: Integers) -> sparse.csr_array:
    """Return the samples x levels indicator matrix of `levels`."""
    return sparse.csr_array((np.ones(len(levels)), levels, np.arange(len(levels) + 1)))


def build_effect_matrix(effect: RandomEffect) -> sparse.csr_array:
    """Return the design matrix of `effect`, samples x random coefficients."""
    return build_indicator_matrix(effect) if isinstance(effect, np.ndarray) else effect


def compute_between_df(design: Floats, effect: RandomEffect) -> float:
    """Return the residual degrees of freedom of `design` between the levels of `effect`."""
    matrix = build_effect_matrix(effect)
    sums = matrix.T @ compute_column_basis(design)
    if isinstance(effect, np.ndarray):
        return float(matrix.shape[1] - np.sum(sums**2 / np.bincount(effect)[:, None]))
    # The columns of one level are consecutive, and the cross products between levels are zero.
    column_count = matrix.indptr[1]
    rows = matrix.data.reshape(-1, column_count)
    products = np.zeros((matrix.shape[1] // column_count, column_count, column_count))
    np.add.at(products, matrix.indices[::column_count] // column_count, rows[:, :, None] * rows[:, None])
    eigenvalues, vectors = np.linalg.eigh(products)
    is_nonzero = eigenvalues > RANK_TOLERANCE
    explained = np.sum((vectors.mT @ sums.reshape(*eigenvalues.shape, -1)) ** 2, axis=2)
    return float(np.sum(1 - explained[is_nonzero] / eigenvalues[is_nonzero]))


def is_estimable(design: Floats, effect: RandomEffect) -> bool:
    """Return True if `design` leaves residual df both between and within the levels of `effect`."""
    return MIN_DF < compute_between_df(design, effect) < design.shape[0] - design.shape[1] - MIN_DF


def is_saturated(design: Floats, levels: Integers) -> bool:
    """Return True if `design` leaves no residual df between `levels`."""
    return compute_between_df(design, levels) <= MIN_DF
