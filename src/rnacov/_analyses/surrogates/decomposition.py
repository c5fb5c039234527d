"""Eigengenes from the smaller dimension of the matrix, usually through the Gram matrix of the samples."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rnacov._core.arrays import Booleans, Floats
from rnacov._core.errors import DesignError
from rnacov._core.parallel import map_parts
from rnacov._engines.projection import (
    RANK_TOLERANCE,
    compute_column_basis,
    compute_residual_basis,
    residualize,
    sum_column_squares,
)

# A sum of squares below this proportion of the uncentred one is rounding error.
ROUNDING_TOLERANCE = 1e-13
# Fixed, so that sums are taken in the same order on any number of cores.
_GENE_BATCH_SIZE = 8192


def _map_gene_batches(function: Callable[[slice], Floats], n_genes: int) -> list[Floats]:
    batches = [
        slice(start, start + _GENE_BATCH_SIZE) for start in range(0, max(n_genes, 1), _GENE_BATCH_SIZE)
    ]
    return map_parts(lambda index: function(batches[index]), len(batches))


def compute_rss(values: Floats, design: Floats) -> Floats:
    """Return each gene's residual sum of squares, exactly 0 for a gene that `design` fits perfectly."""

    def compute_batch(genes: slice) -> Floats:
        squares = sum_column_squares(residualize(values[:, genes], design))
        return np.where(squares > ROUNDING_TOLERANCE * sum_column_squares(values[:, genes]), squares, 0)

    return np.concatenate(_map_gene_batches(compute_batch, values.shape[1]))


def compute_gram(values: Floats, gene_weights: Floats | Booleans | None = None) -> Floats:
    """Return the inner products of the samples, with each gene multiplied by its weight."""

    def compute_batch(genes: slice) -> Floats:
        batch = values[:, genes]
        if gene_weights is not None:
            nonzero = np.flatnonzero(gene_weights[genes])
            batch = batch.take(nonzero, axis=1)
            batch *= gene_weights[genes][nonzero]
        return batch @ batch.T

    return np.sum(_map_gene_batches(compute_batch, values.shape[1]), axis=0)


def compute_residual_eigenvalues(products: Floats, basis: Floats) -> Floats:
    """Return the eigenvalues of `products` within `basis`, largest first, with rounding error set to 0."""
    eigenvalues = np.linalg.eigvalsh(basis.T @ products @ basis)[::-1]
    return np.where(eigenvalues > ROUNDING_TOLERANCE * np.trace(products), eigenvalues, 0)


@dataclass(frozen=True)
class Spectrum:
    """The eigengenes with nonzero variance and their sums of squares, largest first."""

    eigengenes: Floats
    eigenvalues: Floats

    @cached_property
    def root(self) -> Floats:
        """A square root of the Gram matrix: its rows have the inner products of the samples."""
        return self.eigengenes * np.sqrt(self.eigenvalues)


def compute_spectrum(
    values: Floats, design: Floats, gene_weights: Floats | Booleans | None = None
) -> Spectrum:
    """Decompose the residuals of `values` on `design`, with each gene multiplied by its weight."""
    eigenvalues: Floats
    directions: Floats
    if values.shape[0] <= values.shape[1]:
        products = compute_gram(values, gene_weights)
        total = np.trace(products)
        basis = compute_residual_basis(design)
        eigenvalues, vectors = np.linalg.eigh(basis.T @ products @ basis)
        eigenvalues = eigenvalues[::-1]
        directions = basis @ vectors[:, ::-1]
    else:
        weighted = values if gene_weights is None else values * gene_weights
        total = np.sum(weighted**2)
        directions, singular_values, _ = np.linalg.svd(residualize(weighted, design), full_matrices=False)
        eigenvalues = singular_values**2
    is_nonzero = eigenvalues > ROUNDING_TOLERANCE * total
    directions = directions[:, is_nonzero]
    # An eigenvector's sign is arbitrary. Fix it, so that it does not depend on the parametrization.
    signs = np.where(np.einsum("ij,ij,ij->j", directions, directions, directions) < 0, -1, 1)
    return Spectrum(directions * signs, eigenvalues[is_nonzero])


def validate_residual_df(design: Floats, n_sv: int) -> None:
    """Raise `DesignError` if `design` and `n_sv` surrogates leave no residual degrees of freedom."""
    n_samples, n_columns = design.shape
    if n_columns + n_sv >= n_samples:
        raise DesignError(
            f"{n_sv} surrogate variables and {n_columns} model columns leave no residual degrees of freedom "
            f"in {n_samples} samples. Lower `n_sv`, or use fewer covariates."
        )


def validate_residual_rank(rank: int, n_sv: int, *, required: int) -> None:
    if rank < required:
        raise DesignError(
            f"Cannot estimate {n_sv} surrogate variables: the residuals vary in only {rank} directions. "
            "Lower `n_sv`, or use more genes."
        )


def compute_leading_eigengenes(values: Floats, design: Floats, n_sv: int) -> Floats:
    """Return the first `n_sv` eigengenes of the residuals of `values` on `design`."""
    validate_residual_df(design, n_sv)
    eigengenes = compute_spectrum(values, design).eigengenes
    validate_residual_rank(eigengenes.shape[1], n_sv, required=n_sv)
    return eigengenes[:, :n_sv]


def compute_added_basis(columns: Floats, design: Floats) -> Floats:
    """Return an orthonormal basis of `columns` residualized on `design`, empty if they are aliased."""
    left, singular, _ = np.linalg.svd(residualize(compute_column_basis(columns), design), full_matrices=False)
    return left[:, singular > RANK_TOLERANCE]
