"""The local false discovery rate, from the density of p-values on the probit scale."""

import numpy as np
from scipy.special import ndtri

from rnacov._core.arrays import Floats

_MIN_P_VALUE = 1e-8
_STOREY_LAMBDA = 0.8
_BANDWIDTH_MULTIPLIER = 1.5
_GRID_POINTS = 1024


def estimate_local_fdr(p_values: Floats) -> Floats:
    """Return the probability that each test is null, a non-decreasing function of `p_values`."""
    null_proportion = min(np.mean(p_values >= _STOREY_LAMBDA) / (1 - _STOREY_LAMBDA), 1)
    probits = ndtri(np.clip(p_values, _MIN_P_VALUE, 1 - _MIN_P_VALUE))
    order = np.argsort(probits)
    ascending = probits[order]
    rates = np.empty_like(probits)
    ratios = null_proportion * _compute_normal_density(ascending) / _estimate_kernel_density(ascending)
    rates[order] = np.maximum.accumulate(np.minimum(ratios, 1))
    return rates


def _compute_normal_density(x: Floats) -> Floats:
    return np.exp(-0.5 * x**2) / np.sqrt(2 * np.pi)


def _estimate_kernel_density(points: Floats) -> Floats:
    """Return a Gaussian kernel density estimate at `points`, by linear binning on a grid."""
    bandwidth = _BANDWIDTH_MULTIPLIER * _compute_silverman_bandwidth(points)
    step = max(float(np.ptp(points)), bandwidth) / (_GRID_POINTS - 2)
    position = (points - points.min()) / step
    left = position.astype(np.intp)
    right_weight = position - left
    mass = np.bincount(left, 1 - right_weight, _GRID_POINTS) + np.bincount(
        left + 1, right_weight, _GRID_POINTS
    )
    kernel = _compute_normal_density(np.arange(1 - _GRID_POINTS, _GRID_POINTS) * step / bandwidth)
    density = np.convolve(kernel, mass, mode="valid") / (len(points) * bandwidth)
    return density[left] * (1 - right_weight) + density[left + 1] * right_weight


def _compute_silverman_bandwidth(points: Floats) -> float:
    lower, upper = np.quantile(points, [0.25, 0.75])
    # If most p-values are clipped or tied, the IQR is 0 and the standard deviation is used.
    scales = [scale for scale in ((upper - lower) / 1.34, points.std(ddof=len(points) > 1)) if scale > 1e-6]
    return float(0.9 * min(scales, default=1) * len(points) ** -0.2)
