"""Residual degrees of freedom lost to zero counts that the model fits exactly (Lun and Smyth 2017).

If all counts of a group are zero, its residuals carry no information about the gene's variance.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._core.parallel import split_range
from rnacov._engines.absorption import AbsorbedDesign
from rnacov._engines.blocks.covariance import CovarianceStructure
from rnacov._engines.least_squares import create_fitter, fit_weighted
from rnacov._engines.projection import compute_column_basis, compute_leverages, split_column_basis

# A count or fitted mean below this is treated as zero.
ZERO_THRESHOLD = 1e-4
# A Poisson fit stops when the log likelihood increases by less than this, far below `ZERO_THRESHOLD`.
TOLERANCE = 1e-7
# Below this step in the log means, Newton's method converges quadratically.
SHORT_STEP = 0.3
MAX_ITERATIONS = 100
MAX_HALVINGS = 30
# The genes are fitted in batches of about this many counts, which fit in the processor's cache.
BATCH_SIZE = 2**17
PATTERN_BATCH_SIZE = 256


def find_fitted_zeros(counts: Floats, design: Floats, library_sizes: Floats | None = None) -> Booleans:
    """Return the mask of zero `counts` with a fitted Poisson mean of zero. Sizes default to the totals."""
    sizes = counts.sum(axis=1) if library_sizes is None else library_sizes
    zeros = counts < ZERO_THRESHOLD
    n_zeros = np.count_nonzero(zeros, axis=0)
    # A df is lost only if the smallest group (1 / maximum leverage), and at least two samples, are zero.
    has_enough_zeros = n_zeros > max(2, 1 / float(compute_leverages(design).max())) - ZERO_THRESHOLD
    zeros &= has_enough_zeros
    genes = np.flatnonzero(has_enough_zeros & (n_zeros < len(counts)))
    if not genes.size:
        return zeros
    absorbed = AbsorbedDesign.from_design(design)
    fit = create_fitter(compute_column_basis(design))
    batch_size = max(BATCH_SIZE // len(counts) // 16, 1) * 16

    def find_in_batches(first: int, last: int) -> None:
        for index in range(first, last):
            batch = genes[index * batch_size : (index + 1) * batch_size]
            batch_counts = counts.take(batch, axis=1).astype(float)
            means = np.outer(sizes / sizes.sum(), batch_counts.sum(axis=0))
            if absorbed is not None and absorbed.levels.min() >= 0:
                # The mean of a level without counts would take about 20 iterations to vanish.
                means[absorbed.levels @ (absorbed.levels.T @ batch_counts == 0) > 0] = 0
            zeros[:, batch] &= _fit_poisson_means(batch_counts, means, fit) < ZERO_THRESHOLD

    split_range(find_in_batches, -(-genes.size // batch_size))
    return zeros


def compute_df_excluding(excluded: Booleans, design: Floats) -> Floats:
    """Return each gene's residual degrees of freedom without its `excluded` samples."""
    absorbed, basis = split_column_basis(design)
    levels = sparse.csc_array((len(basis), 0)) if absorbed is None else absorbed.levels
    df = np.full(excluded.shape[1], float(len(basis) - basis.shape[1] - levels.shape[1]))
    genes = np.flatnonzero(excluded.any(axis=0))
    packed = np.ascontiguousarray(np.packbits(excluded[:, genes], axis=0).T)
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
    kept = ~excluded[:, genes[first]]
    df[genes] = (kept.sum(axis=0) - _compute_subset_ranks(kept, levels, basis))[pattern]
    return df


def _compute_subset_ranks(kept: Booleans, levels: sparse.csc_array, basis: Floats) -> Integers:
    """Return the rank of the orthonormal columns `levels` and `basis` in each subset of rows in `kept`."""
    products = (basis[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)
    level_products = [levels.multiply(column[:, None]).T.tocsr() for column in basis.T if levels.shape[1]]
    ranks = np.empty(kept.shape[1], int)
    for start in range(0, len(ranks), PATTERN_BATCH_SIZE):
        batch = slice(start, start + PATTERN_BATCH_SIZE)
        weights = kept[:, batch].astype(float)
        grams = (weights.T @ products).reshape(weights.shape[1], basis.shape[1], basis.shape[1])
        totals = levels.power(2).T @ weights
        if level_products:
            roots = np.sqrt(np.where(totals > 0, totals, 1))
            sums = np.stack([(product @ weights / roots).T for product in level_products], axis=1)
            grams -= sums @ sums.mT
        is_positive = np.linalg.eigvalsh(grams) > 1e-13
        ranks[batch] = np.count_nonzero(totals, axis=0) + np.count_nonzero(is_positive, axis=1)
    return ranks


def compute_rss_excluding(
    excluded: Booleans, values: Floats, weights: Floats, design: Floats, covariance: CovarianceStructure
) -> Floats:
    """Return each gene's weighted residual sum of squares without its `excluded` samples."""
    if not covariance.blocks:
        # A weight of exactly zero would make the equations singular.
        reduced_weights = weights * np.where(excluded, 1e-9, 1)
        return fit_weighted(values, reduced_weights, design, np.empty((0, design.shape[1]))).rss
    # A down-weighted sample would still count towards the size of its block.
    rss = np.zeros(values.shape[1])
    patterns, pattern_indices = np.unique(~excluded.T, axis=0, return_inverse=True)
    for index, kept in enumerate(patterns):
        genes = pattern_indices.ravel() == index
        basis = compute_column_basis(design[kept])
        if len(basis) > basis.shape[1]:
            entries = np.ix_(kept, genes)
            no_contrasts = np.empty((0, basis.shape[1]))
            subset = covariance.select_samples(np.flatnonzero(kept))
            fit = fit_weighted(values[entries], weights[entries], basis, no_contrasts, covariance=subset)
            rss[genes] = fit.rss
    return rss


def _fit_poisson_means(counts: Floats, means: Floats, fit: Callable[[Floats, Floats], Floats]) -> Floats:
    """Improve `means` by Newton's method, iterating each gene until its zeros are determined."""
    result = np.empty_like(counts)
    active = np.arange(counts.shape[1])
    for _ in range(MAX_ITERATIONS):
        # The floor keeps the equations nonsingular as means vanish, and does not change the solution.
        weights = means + 1e-13 * means.sum(axis=0)
        step = fit((counts - means) / weights, weights)
        means, gain = _search_line(counts, means, step)
        # After a short step, the remaining steps change no mean substantially.
        stays_positive = ((means == 0) | ((np.abs(step) < SHORT_STEP) & (means > 10 * ZERO_THRESHOLD))).all(
            axis=0
        )
        is_active = (gain > TOLERANCE) & ~stays_positive
        if not is_active.all():
            result[:, active[~is_active]] = means[:, ~is_active]
            active = active[is_active]
            counts = counts.compress(is_active, axis=1)
            means = means.compress(is_active, axis=1)
        if not active.size:
            break
    result[:, active] = means
    return result


def _search_line(
    counts: Floats, means: Floats, step: Floats, halvings: int = MAX_HALVINGS
) -> tuple[Floats, Floats]:
    """Halve the log-scale `step` until the likelihood does not decrease. Return the means and the gain."""
    with np.errstate(over="ignore", invalid="ignore"):
        updated = means * np.exp(step)
        gain = (counts * step - (updated - means)).sum(axis=0)
    worse = np.flatnonzero(~(gain > -TOLERANCE))
    if not halvings:
        updated[:, worse] = means[:, worse]
        gain[worse] = 0
    elif worse.size:
        updated[:, worse], gain[worse] = _search_line(
            counts[:, worse], means[:, worse], step[:, worse] / 2, halvings - 1
        )
    return updated, gain
