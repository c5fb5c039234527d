"""The partition of each gene's variance among fixed terms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rnacov._analyses.pca import compute_centered_basis
from rnacov._analyses.surrogates.decomposition import compute_added_basis
from rnacov._core.arrays import Floats, Integers
from rnacov._engines.projection import compute_column_basis, sum_column_squares


@dataclass(frozen=True)
class VariancePartition:
    """Proportions of variance. `marginal` and `unique` are terms x genes; all but `marginal` sum to 1.

    If the terms leave no residual df, all but `marginal` are NaN.
    """

    marginal: Floats
    unique: Floats
    shared: Floats
    residual: Floats
    unique_dfs: Integers
    residual_df: int


def partition_variance(centered: Floats, terms: Sequence[Floats]) -> VariancePartition:
    """Return the marginal R² of each of `terms`, and its increment over the others. They may be aliased."""
    bases = [compute_centered_basis(columns) for columns in terms]
    full_basis = compute_column_basis(np.hstack(bases))
    # Everything below lies in the span of the terms, so only this product involves the samples.
    norms = np.sqrt(sum_column_squares(centered))
    effects = full_basis.T @ centered / np.where(norms > 0, norms, 1)
    spans = [full_basis.T @ basis for basis in bases]
    additions = [
        compute_added_basis(span, np.hstack([span[:, :0], *spans[:index], *spans[index + 1 :]]))
        for index, span in enumerate(spans)
    ]
    marginal, unique = (
        np.array([np.minimum(sum_column_squares(basis.T @ effects), 1) for basis in term_bases])
        for term_bases in (spans, additions)
    )
    explained = np.minimum(sum_column_squares(effects), 1)
    residual_df = len(full_basis) - 1 - full_basis.shape[1]
    if residual_df == 0:
        unique[:] = np.nan
        explained[:] = np.nan
    unique_dfs = np.array([basis.shape[1] for basis in additions])
    shared = explained - unique.sum(axis=0)
    return VariancePartition(marginal, unique, shared, 1 - explained, unique_dfs, residual_df)
