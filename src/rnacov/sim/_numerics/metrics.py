"""Metrics of an analysis against the ground truth. An untested gene has a p-value of NaN."""

import numpy as np

from rnacov._core.arrays import Booleans, Floats
from rnacov._engines.projection import residualize


def count_discoveries(adjusted: Floats, is_de: Booleans, level: float) -> tuple[int, int]:
    """Return the numbers of true and of false discoveries."""
    return int(np.sum(adjusted[is_de] <= level)), int(np.sum(adjusted[~is_de] <= level))


def compute_partial_auc(p_values: Floats, is_de: Booleans, max_rate: float) -> float:
    """Return the ROC area up to the false positive rate `max_rate`. Untested genes tie for the last rank."""
    if is_de.all() or not is_de.any():
        return np.nan
    ranks = np.unique(np.where(np.isnan(p_values), np.inf, p_values), return_inverse=True)[1]
    rises, runs = (np.bincount(ranks, mask) / mask.sum() for mask in (is_de, ~is_de))
    # Each rank is a linear segment of the curve, of which only a fraction may lie below `max_rate`.
    widths = np.clip(max_rate - (np.cumsum(runs) - runs), 0, runs)
    fractions = np.divide(widths, runs, out=np.zeros_like(widths), where=runs > 0)
    return float(widths @ (np.cumsum(rises) - rises + rises * fractions / 2))


def compute_mean_r_squared(responses: Floats, predictors: Floats) -> float:
    """Return the mean R² of `responses` on `predictors` and an intercept, or NaN if either is empty."""
    if 0 in (responses.shape[1], predictors.shape[1]):
        return np.nan
    centered = responses - responses.mean(axis=0)
    residuals = residualize(centered, predictors - predictors.mean(axis=0))
    return float(np.mean(1 - (residuals**2).sum(axis=0) / (centered**2).sum(axis=0)))


def compute_ks_p_value(p_values: Floats) -> float:
    """Return the p-value of the two-sided Kolmogorov-Smirnov test that the `p_values` are uniform."""
    from scipy.stats import kstest  # Slow to import.

    observed = p_values[~np.isnan(p_values)]
    return float(kstest(observed, "uniform", method="exact").pvalue) if observed.size else np.nan
