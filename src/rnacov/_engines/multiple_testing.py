"""False discovery rates and null proportions. P-values are one-dimensional arrays."""

import numpy as np
from scipy.optimize import brentq

from rnacov._core.arrays import Floats

N_BINS = 20
BIN_EDGES = np.arange(1, N_BINS) / N_BINS
SMOOTHER_DF = 3


def adjust_p_values(p_values: Floats) -> Floats:
    """Return the Benjamini-Hochberg values. A NaN stays NaN, and does not count as a test."""
    is_tested = ~np.isnan(p_values)
    order = np.argsort(p_values)[: np.count_nonzero(is_tested)][::-1]
    bounds = p_values[order]
    bounds *= len(order) / np.arange(len(order), 0, -1)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum.accumulate(bounds, out=bounds)
    return adjusted


def compute_q_values(
    p_values: Floats, null_proportion: float | None = None, *, adjusted: Floats | None = None
) -> Floats:
    """Return the Benjamini-Hochberg values times `null_proportion`, by default the histogram estimate.

    An estimate of zero occurs by chance among few tests, and is replaced by 1. `adjusted` takes precomputed
    Benjamini-Hochberg values.
    """
    if null_proportion is None:
        tested = p_values[~np.isnan(p_values)]
        null_proportion = estimate_null_count(tested) / max(tested.size, 1)
    adjusted = adjust_p_values(p_values) if adjusted is None else adjusted
    return adjusted * (null_proportion if null_proportion > 0 else 1.0)


def estimate_null_count(p_values: Floats) -> float:
    """Estimate the number of true nulls from the histogram of `p_values` (Nettleton et al. 2006)."""
    counts = np.diff([0, *np.searchsorted(np.sort(p_values), BIN_EDGES, side="right"), p_values.size])
    tail_means = np.cumsum(counts[::-1])[::-1] / np.arange(N_BINS, 0, -1)
    return float(N_BINS * tail_means[np.argmax(counts <= tail_means)])


def estimate_storey_null_proportion(p_values: Floats) -> float:
    """Estimate the null proportion from the density of large `p_values` (Storey and Tibshirani 2003)."""
    tail_counts = p_values.size - np.searchsorted(np.sort(p_values), BIN_EDGES)
    proportions = tail_counts / (p_values.size * (1 - BIN_EDGES))
    return float(np.clip(_fit_smoothing_spline(proportions, SMOOTHER_DF)[-1], 0, 1))


def _fit_smoothing_spline(values: Floats, df: float) -> Floats:
    """Fit a natural cubic smoothing spline with `df` degrees of freedom to equally spaced `values`."""
    n_inner = values.size - 2
    differences = np.diff(np.eye(values.size), n=2, axis=0)
    gram = (4 * np.eye(n_inner) + np.eye(n_inner, k=1) + np.eye(n_inner, k=-1)) / 6
    eigenvalues, eigenvectors = np.linalg.eigh(differences.T @ np.linalg.solve(gram, differences))
    penalty = brentq(lambda trial: np.sum(1 / (1 + trial * eigenvalues)) - df, 1e-6, 1e6)
    return eigenvectors @ (eigenvectors.T @ values / (1 + penalty * eigenvalues))
