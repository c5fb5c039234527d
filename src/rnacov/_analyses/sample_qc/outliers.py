"""Residual distances, correlations and leverages of samples."""

import numpy as np
from scipy.special import fdtrc
from scipy.stats import chi2

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._engines.projection import compute_column_basis

# An outlier has at least this multiple of the median sample's distance.
OUTLIER_DISTANCE = 2
# In a small group, an outlier masks itself. Above both thresholds, the model is refitted without it.
_REFIT_DISTANCE = 1.5
_MASKING_LEVERAGE = 0.3
# The weight, in degrees of freedom, of the median gene's variance in that of each gene.
_PRIOR_DF = 4
# The number of samples from which a gene's variance is estimated.
_MAX_REFERENCE_SAMPLES = 100
# A sample with lower leverage cannot determine a slope.
MIN_LEVERAGE = 0.2
_LEVERAGE_ALPHA = 0.001


def compute_distances(
    values: Floats, design: Floats, groups: Integers, is_deep: Booleans, count_variances: Floats | None
) -> Floats:
    """Return each sample's RMS residual relative to the median sample's, or NaN at leverage 1.

    `count_variances` is the Poisson variance of each value, which allows for low depth.
    """
    basis = compute_column_basis(design)
    is_fitted = is_deep if _can_fit(basis, is_deep) else np.ones(len(values), bool)
    rms = _compute_rms_residuals(values, basis, is_fitted, count_variances)
    distances = _divide_by_median(rms, groups, is_fitted)
    farthest = np.argmax(np.where(is_fitted, np.nan_to_num(distances), 0))
    is_retained = is_fitted & (np.arange(len(values)) != farthest)
    leverage = basis[farthest] @ basis[farthest]
    may_be_masked = distances[farthest] > _REFIT_DISTANCE and leverage > _MASKING_LEVERAGE
    if not may_be_masked or not _can_fit(basis, is_retained):
        return distances
    rms = _compute_rms_residuals(values, basis, is_retained, count_variances)
    return _divide_by_median(rms, groups, is_retained)


def _can_fit(basis: Floats, is_fitted: Booleans) -> bool:
    rank = basis.shape[1]
    return is_fitted.sum() > rank and np.linalg.matrix_rank(basis[is_fitted], 1e-6) == rank


def _compute_rms_residuals(
    values: Floats, basis: Floats, is_fitted: Booleans, count_variances: Floats | None
) -> Floats:
    """Return each sample's RMS standardized residual from a fit to the samples in `is_fitted`."""
    solver = np.linalg.pinv(basis[is_fitted])
    leverages = np.sum(basis @ (solver @ solver.T) * basis, axis=1)
    variance_factors = np.where(is_fitted, 1 - leverages, 1 + leverages)
    variance_factors[variance_factors < 1e-6] = np.nan
    references = np.flatnonzero(is_fitted & np.isfinite(variance_factors))
    if not len(references):
        return variance_factors
    references = references[:: len(references) // _MAX_REFERENCE_SAMPLES + 1]
    residuals = values - basis.astype(values.dtype) @ (solver.astype(values.dtype) @ values[is_fitted])
    squares = residuals**2 / variance_factors[:, None].astype(values.dtype)
    variances = _estimate_robust_variances(squares[references], int(is_fitted.sum()) - basis.shape[1])
    if count_variances is not None:
        excess = count_variances - np.median(count_variances[references], axis=0)
        variances = variances + np.maximum(excess, 0)
    return np.sqrt(np.mean(squares / variances, axis=1), dtype=float)


def _estimate_robust_variances(squares: Floats, df: int) -> Floats:
    """Estimate moderated gene variances from the medians of `squares`, which outliers do not inflate."""
    variances = np.median(squares, axis=0) / float(chi2.median(1))
    prior = max(float(np.median(variances)), 0.01 * float(squares.mean()), 1e-8)
    return (df * variances + _PRIOR_DF * prior) / (df + _PRIOR_DF)


def _divide_by_median(distances: Floats, groups: Integers, is_fitted: Booleans) -> Floats:
    """Divide `distances` by their median, or by the median of the sample's group if that is larger."""
    is_known = is_fitted & np.isfinite(distances)
    if not is_known.any():
        return distances
    # The lower bound applies to exact duplicates, whose median distance is zero.
    medians = np.full(len(distances), max(np.median(distances[is_known]), 0.5))
    for group in np.flatnonzero(np.bincount(groups[is_known]) > 2):
        is_member = groups == group
        medians[is_member] = np.maximum(medians[is_member], np.median(distances[is_member & is_known]))
    return distances / medians


def correlate_with_group(values: Floats, groups: Integers) -> Floats:
    """Correlate each sample with the mean of the rest of its group or, if it is alone, of all others."""
    members = np.eye(groups.max() + 1, dtype=values.dtype)[groups]
    sums = members.T @ values
    sums[np.bincount(groups) == 1] = sums.sum(axis=0)
    return np.einsum("ij,ij->i", normalize_rows(values), normalize_rows(sums[groups] - values))


def normalize_rows(values: Floats) -> Floats:
    """Center the rows and scale them to unit norm, so that their dot products are correlations."""
    centered = values - values.mean(axis=1, keepdims=True)
    norms = np.sqrt(np.einsum("ij,ij->i", centered, centered))[:, None]
    return centered / np.where(norms > 0, norms, np.nan)


def find_high_leverage(basis: Floats) -> tuple[Floats, Booleans]:
    """Return each sample's leverage on the centered `basis` of a term, and whether it is extreme."""
    n_samples, column_count = basis.shape
    leverages = np.minimum(np.sum(basis**2, axis=1) + 1 / n_samples, 1)
    df = n_samples - column_count - 1
    # The sample's Mahalanobis distance from the others, as an F statistic.
    statistics = (leverages - 1 / n_samples) / np.maximum(1 - leverages, 1e-12) * df / column_count
    p_values = fdtrc(column_count, df, np.maximum(statistics, 0))
    return leverages, (leverages > MIN_LEVERAGE) & (p_values < _LEVERAGE_ALPHA / n_samples)
