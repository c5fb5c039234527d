"""Log proportions, reference cell types and precision weights for cell counts, as samples x cell types."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._engines.projection import sum_column_squares

# The pseudocount is one cell in a sample at this quantile of the sizes.
PSEUDOCOUNT_QUANTILE = 0.1
# The search grid for the variance of log2 proportions between samples.
_BIOLOGICAL_VARIANCES = np.geomspace(0.01, 20, 100)
_MEDIAN_CHI_SQUARE = 0.4549
_MAX_ITERATIONS = 50
_KNOT_COUNT = 80


def compute_log_proportions(counts: np.ndarray, sizes: Floats) -> Floats:
    """Return log2 cells per million, whose expectation hardly depends on the `sizes` of the samples.

    The pseudocount is proportional to the size, so that a zero has the same value in all samples. Poisson
    noise biases the mean logarithm downwards in small samples, and up to half a cell more corrects that.
    """
    padded = counts + (sizes / np.quantile(sizes, PSEUDOCOUNT_QUANTILE))[:, None]
    bias_correction = counts / np.maximum(padded - 1, np.maximum(counts, 1)) / 2
    return np.log2((padded + bias_correction) / sizes[:, None] * 1e6)


def find_common_types(counts: np.ndarray) -> Integers:
    """Return the types that are present in half of the samples, or else the three most widespread."""
    sample_counts = np.count_nonzero(counts, axis=0)
    third_largest = np.sort(sample_counts)[-3:].min()
    return np.flatnonzero(sample_counts >= max(min(len(counts) / 2, third_largest), 1))


def compute_reference_sizes(counts: np.ndarray, reference: Integers) -> Floats:
    """Return sizes under which the `reference` types have the same mean log proportion in every sample."""
    totals = counts.sum(axis=1, dtype=np.float64)
    sizes = totals
    for _ in range(_MAX_ITERATIONS):
        excess = compute_log_proportions(counts[:, reference], sizes).mean(axis=1)
        excess -= np.median(excess)
        # A sample without any cell of these types would converge to zero.
        sizes = np.maximum(sizes * 2**excess, 1)
        if np.abs(excess).max() < 1e-3:
            break
    return sizes


def rescale_reference_types(values: Floats) -> Floats:
    """Return each reference type's log proportions relative to the other reference types only.

    A type that contributes to the sizes varies less than the rest, and would bias the variance prior.
    """
    means = values.mean(axis=0)
    type_count = values.shape[1]
    return means + (values - means) * type_count / max(type_count - 1, 1)


def select_reference_types(counts: np.ndarray, null_design: Floats, primary: Floats) -> Integers:
    """Select the smallest majority of the common types whose effects of `primary` are nearest the median."""
    common = find_common_types(counts)
    reference = common
    for _ in range(3):
        sizes = compute_reference_sizes(counts, reference)
        effects = _fit_primary_effects(
            compute_log_proportions(counts[:, common], sizes), sizes, null_design, primary
        )
        median_effect = np.median(effects[:, np.isin(common, reference)], axis=1, keepdims=True)
        nearest = np.argsort(sum_column_squares(effects - median_effect), kind="stable")
        reference = np.sort(common[nearest[: len(common) // 2 + 1]])
    return reference


def _fit_primary_effects(values: Floats, sizes: Floats, null_design: Floats, primary: Floats) -> Floats:
    """Return the part of `values` that only `primary` explains, with lower weights for small samples."""
    root_weights = np.sqrt(_compute_sample_weights(sizes))[:, None]
    weighted = root_weights * values
    designs = root_weights * np.column_stack([null_design, primary]), root_weights * null_design
    full, null = (design @ np.linalg.lstsq(design, weighted)[0] for design in designs)
    return full - null


def _compute_sample_weights(sizes: Floats) -> Floats:
    return np.minimum(sizes / np.median(sizes), 1)


@dataclass(frozen=True)
class PoissonTrend:
    """A parametric replacement for voom's lowess, which would interpolate a few cell types exactly.

    The variance of a log proportion is the Poisson variance plus one biological variance for all types.
    """

    x: Floats
    knots_x: Floats
    biological_variance: float

    @classmethod
    def from_log_proportions(cls, values: Floats, log_depths: Floats, is_common: Booleans) -> Self:
        """Fit the trend to the log proportions `values`, which `log_depths` convert to log counts."""
        x = values.mean(axis=0) + log_depths.mean()
        means = np.average(values, axis=0, weights=_compute_sample_weights(2**log_depths))
        log_counts = means + log_depths[:, None]
        squares = (values - means)[:, is_common] ** 2 * len(values) / max(len(values) - 1, 1)
        poisson = _compute_poisson_variance(log_counts[:, is_common])
        # The median is robust to a few changed types and outlying samples.
        ratios = np.array([np.median(squares / (poisson + variance)) for variance in _BIOLOGICAL_VARIANCES])
        biological = _BIOLOGICAL_VARIANCES[np.argmin(np.abs(ratios - _MEDIAN_CHI_SQUARE))]
        knots = np.linspace(log_counts.min() - 1, log_counts.max() + 1, _KNOT_COUNT)
        return cls(x, knots, float(biological))

    def fit(self, y: Floats) -> Floats:
        """Return the square root of the standard deviation at each knot, in the dtype of `y`."""
        return ((self.biological_variance + _compute_poisson_variance(self.knots_x)) ** 0.25).astype(y.dtype)

    def binned(self) -> Self:
        return self


def _compute_poisson_variance(log_counts: Floats) -> Floats:
    return 2.0**-log_counts / np.log(2) ** 2
