"""Nguyen and Nettleton's relevance: the density of a term's small p-values over that of its large ones."""

import numpy as np
from scipy.special import fdtri

from rnacov._core.arrays import Floats, Integers
from rnacov._engines.kernels.cholesky import Estimates
from rnacov._engines.kernels.jit import kernel
from rnacov._engines.moderation import ModeratedVariances, moderate_variances

SMALL_P = 0.05
LARGE_P = 0.75


def compute_relevance(fit: Estimates, column_counts: Integers, residual_df: int) -> Floats:
    """Return the relevance of each term of `fit`, for terms with `column_counts` columns."""
    return _compute_density_ratio(
        _count_moderated_tails(fit.estimates, fit.variances, fit.rss, column_counts, residual_df)
    )


def compute_columnwise_relevance(
    effects: Floats, rss: Floats, column_counts: Integers, residual_df: int
) -> Floats:
    """Return relevance from orthonormal `effects`, tested by column so that a term's df do not bias it."""
    counts = _count_moderated_tails(effects, None, rss, np.ones(column_counts.sum(), np.int64), residual_df)
    return _compute_density_ratio(np.add.reduceat(counts, np.cumsum(column_counts) - column_counts))


def compute_added_relevance(products: Floats, squares: Floats, moderated: ModeratedVariances) -> Floats:
    """Return the relevance of single columns, each added to a model with the variances `moderated`.

    The columns are residualized on that model. `products` (columns x genes) are their inner products with the
    genes, and `squares` their squared norms.
    """
    df = float(np.max(moderated.df))
    critical = fdtri(1, df - 1, [1 - SMALL_P, 1 - LARGE_P])
    # Adding a column removes its sum of squares from the residual variance of its own test.
    limits = np.outer(squares, critical * df / (df - 1 + critical))
    return _compute_density_ratio(
        _count_tails(products, None, moderated.variances, np.ones(len(squares), np.int64), limits)
    )


def compute_log_relevance_se(n_genes: int) -> float:
    """Return the standard error of log relevance near 1, for `n_genes` genes."""
    return float(np.sqrt((1 / SMALL_P + 1 / (1 - LARGE_P)) / n_genes))


def _compute_density_ratio(counts: Integers) -> Floats:
    return np.maximum(counts[:, 0], 1) / np.maximum(counts[:, 1] / 5, 1)


def _count_moderated_tails(
    estimates: Floats, variances: Floats | None, rss: Floats, column_counts: Integers, residual_df: int
) -> Integers:
    """Count the genes with a small and with a large moderated p-value, for each term."""
    moderated = moderate_variances(rss / residual_df, float(residual_df))
    # Two critical values per term avoid computing a p-value per gene.
    distinct, inverse = np.unique(column_counts, return_inverse=True)
    limits = (
        column_counts[:, None] * fdtri(distinct[:, None], moderated.df, [1 - SMALL_P, 1 - LARGE_P])[inverse]
    )
    return _count_tails(estimates, variances, moderated.variances, column_counts, limits)


def _count_tails(
    estimates: Floats,
    variances: Floats | None,
    residual_variances: Floats,
    column_counts: Integers,
    limits: Floats,
) -> Integers:
    counts = np.empty((len(column_counts), 2), np.int64)
    _count_tails_kernel(
        estimates,
        variances,
        residual_variances,
        column_counts,
        limits.astype(residual_variances.dtype),
        np.empty_like(residual_variances),
        counts,
    )
    return counts


@kernel
def _count_tails_kernel(
    estimates: Floats,
    variances: Floats | None,
    residual_variances: Floats,
    column_counts: Integers,
    limits: Floats,
    squares: Floats,
    counts: Integers,
) -> None:
    first = 0
    for term in range(len(column_counts)):
        for gene in range(len(squares)):
            squares[gene] = 0
        for row in range(first, first + column_counts[term]):
            for gene in range(len(squares)):
                square = estimates[row, gene] * estimates[row, gene]
                squares[gene] += square if variances is None else square / variances[row, gene]
        first += column_counts[term]
        upper = limits[term, 0]
        lower = limits[term, 1]
        n_small = 0
        n_large = 0
        for gene in range(len(squares)):
            n_small += squares[gene] >= upper * residual_variances[gene]
            n_large += squares[gene] < lower * residual_variances[gene]
        counts[term, 0] = n_small
        counts[term, 1] = n_large
