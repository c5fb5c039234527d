"""Between-sample normalization of log values, samples x features, in which NaN is a missing value."""

import numpy as np
from scipy.stats import rankdata

from rnacov._core.arrays import Floats

_POLISH_ITERATIONS = 5


def align_medians(values: Floats) -> Floats:
    """Shift each sample so that its median is the mean of the medians."""
    medians = np.median(values, axis=1, keepdims=True)
    return values - (medians - medians.mean())


def align_quantiles(values: Floats) -> Floats:
    """Give each sample the mean quantile function (Bolstad et al. 2003). Ties get their mean rank."""
    target = np.sort(values, axis=1).mean(axis=0)
    return np.interp(rankdata(values, axis=1) - 1, np.arange(len(target)), target)


LOG_NORMALIZATIONS = {"median": align_medians, "quantile": align_quantiles}


def normalize_log_values(values: np.ndarray, method: str) -> np.ndarray:
    """Apply `method`. Any other name, such as "none" or one that 0.3.0 stored, leaves `values` unchanged."""
    if method not in LOG_NORMALIZATIONS:
        return values
    normalized = values.astype(float)
    is_missing = np.isnan(normalized)
    features = ~is_missing.all(axis=0)
    normalized[:, features] = LOG_NORMALIZATIONS[method](_impute_additively(normalized[:, features]))
    normalized[is_missing] = np.nan
    return normalized


def _impute_additively(values: Floats) -> Floats:
    """Replace each NaN by its feature's mean plus its sample's median offset.

    Samples that detect different features have different distributions, even where the shared features agree.
    Equalizing the observed distributions would make all shared features differ.
    """
    if not np.isnan(values).any():
        return values
    offsets = np.zeros((len(values), 1))
    for _ in range(_POLISH_ITERATIONS):
        means = np.nanmean(values - offsets, axis=0)
        offsets = np.nanmedian(values - means, axis=1, keepdims=True)
    return np.where(np.isnan(values), means + offsets, values)
