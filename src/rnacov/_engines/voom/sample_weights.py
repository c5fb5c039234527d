"""A quality weight for each sample, by REML (Ritchie et al. 2006; Liu et al. 2015).

An observation's variance is its gene's variance over its own weight and its sample's weight.
The log variances of the samples sum to zero, and are found by Fisher scoring (Smyth 2002).
"""

import numpy as np

from rnacov._core.arrays import Floats
from rnacov._engines.least_squares import fit_weighted
from rnacov._engines.projection import compute_column_basis, residualize

# The weights are shrunk towards 1 by a prior equivalent to this many genes.
PRIOR_GENES = 10
MAX_ITERATIONS = 50
# Fisher scoring overshoots for a very noisy sample, so a step in log variance is clipped to this.
MAX_STEP = 4.0
# The information matrix is estimated from hat matrices with about this many entries in total.
HAT_ENTRIES = 2**24
MIN_HAT_GENES = 100
# Genes are processed in batches of about this many entries, to bound memory use.
BATCH_SIZE = 2**18


def estimate_sample_weights(
    values: Floats, design: Floats, weights: Floats | None, tolerance: float = 1e-5
) -> Floats:
    """Return weights with product 1. All are 1 with fewer than two genes or residual degrees of freedom.

    `tolerance` is limma's. With `weights`, limma divides its criterion by the number of genes a second time,
    so the default stops after one or two steps, before the REML optimum. 1e-12 reaches the optimum.
    """
    basis = compute_column_basis(design)
    n_samples, n_columns = basis.shape
    residuals = residualize(values.astype(np.float64, copy=False), basis)
    genes = np.flatnonzero((residuals**2).mean(axis=0) > 1e-15)
    if n_samples - n_columns < 2 or genes.size < 2:
        return np.ones(n_samples)
    residuals = residuals.take(genes, axis=1)
    threshold = tolerance * (n_samples - 1) * (genes.size + PRIOR_GENES) ** (1 if weights is None else 2)
    weights = None if weights is None else weights.take(genes, axis=1)

    sample_weights = np.ones(n_samples)
    step_size = 1.0
    last_gain = np.inf
    centring = np.eye(n_samples) - 1 / n_samples
    for _ in range(MAX_ITERATIONS):
        if weights is None:
            score, information = _compute_unweighted_derivatives(residuals, basis, sample_weights)
        else:
            combined = weights * sample_weights[:, None]
            score, information = _compute_weighted_derivatives(residuals, basis, combined)
        score += PRIOR_GENES * (sample_weights - 1)
        information += PRIOR_GENES * np.eye(n_samples)
        # Adding 1 removes the null space that centring creates. The step still sums to zero.
        step = np.linalg.solve(centring @ information @ centring + 1, centring @ score)
        gain = float(score @ step)
        max_change = np.abs(step).max()
        if gain > last_gain:
            # The iteration oscillates, as it does when two samples are duplicates.
            step_size /= 2
        sample_weights *= np.exp(-step_size * step * MAX_STEP / max(max_change, MAX_STEP))
        if gain < threshold and max_change <= MAX_STEP:
            break
        last_gain = gain
    return sample_weights


def _compute_unweighted_derivatives(
    values: Floats, basis: Floats, sample_weights: Floats
) -> tuple[Floats, Floats]:
    """Return twice the score and information of the log variances, for a hat matrix common to all genes."""
    roots = np.sqrt(sample_weights)[:, None]
    residual_maker = residualize(np.eye(len(basis)), basis * roots)
    residual_fraction = np.diag(residual_maker)
    score = _compute_score(residualize(values * roots, basis * roots) ** 2, residual_fraction[:, None])
    information = residual_maker**2 - np.outer(residual_fraction, residual_fraction) / residual_fraction.sum()
    return score, values.shape[1] * information


def _compute_weighted_derivatives(values: Floats, basis: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return twice the score and information of the log variances, with the gene variances profiled out."""
    n_samples, n_columns = basis.shape
    fit = fit_weighted(values, weights, basis, basis)
    residual_fraction = 1 - weights * fit.variances  # 1 - leverage
    score = _compute_score(weights * (values - fit.estimates) ** 2, residual_fraction)
    information = values.shape[1] * _compute_mean_squared_hat(basis, weights)
    profile_term = residual_fraction @ residual_fraction.T / (n_samples - n_columns)
    information += np.diag((2 * residual_fraction - 1).sum(axis=1)) - profile_term
    return score, information


def _compute_score(squares: Floats, residual_fraction: Floats) -> Floats:
    """Return each sample's standardized squared residual minus its expectation, summed over genes."""
    df = residual_fraction[:, 0].sum()
    return squares @ (df / squares.sum(axis=0)) - squares.shape[1] * residual_fraction.mean(axis=1)


def _compute_mean_squared_hat(basis: Floats, weights: Floats) -> Floats:
    """Return the mean over genes of the squared entries of the hat matrix.

    With many samples the entries are small and affect only the step direction, so they are estimated from a
    subsample of genes that is evenly spaced in total weight.
    """
    n_samples, n_genes = weights.shape
    n_sampled = min(max(HAT_ENTRIES // n_samples**2, MIN_HAT_GENES), n_genes)
    genes = np.argsort(weights.sum(axis=0))[((np.arange(n_sampled) + 0.5) * n_genes / n_sampled).astype(int)]
    total = np.zeros((n_samples, n_samples))
    for batch in np.array_split(genes, min(n_sampled * n_samples**2 // BATCH_SIZE + 1, n_sampled)):
        columns = np.linalg.qr(np.sqrt(weights[:, batch].T)[:, :, None] * basis)[0]
        hats = columns @ columns.transpose(0, 2, 1).copy()
        total += np.einsum("gij,gij->ij", hats, hats)
    return total / n_sampled
