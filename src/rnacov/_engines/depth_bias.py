"""The dependence of log-CPM on sequencing depth, which invalidates voom in shallow libraries.

voom adds 0.5 to every count, so the log-CPM of a gene with few reads rises as its library gets smaller.
"""

from copy import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from rnacov._core.arrays import Floats
from rnacov._engines.voom.expression import compute_log_depths

if TYPE_CHECKING:
    from rnacov._core.group import Group

# Libraries within this ratio of each other are comparable.
MAX_COMPARABLE_RATIO = 2
# voom is invalid if depth alone moves the t statistic by `MAX_BIAS` in over this fraction of the genes.
MAX_AFFECTED_FRACTION = 0.01
MAX_BIAS = 0.5
# Above this expected fraction of zeros, methods that take ratios of counts overestimate a library's size.
MAX_ZERO_FRACTION = 0.05
_RATIO_METHODS = ("tmm", "tmmwsp", "rle", "upper_quartile")
# The assumed variance of log2 expression between replicates, for a coefficient of variation of 0.2.
_BIOLOGICAL_VARIANCE = 0.08
_QUANTILES = (np.arange(200) + 0.5) / 200

# The mean and variance of log2(count + 0.5) for Poisson counts. Above the last mean, it is unbiased.
_LOG_MEANS = np.linspace(-12, 6, 145)
_COUNTS = np.arange(130)
_MASSES = np.exp(np.outer(_LOG_MEANS * np.log(2), _COUNTS) - 2 ** _LOG_MEANS[:, None] - gammaln(_COUNTS + 1))
_EXPECTED = _MASSES @ np.log2(_COUNTS + 0.5)
_VARIANCES = _MASSES @ np.log2(_COUNTS + 0.5) ** 2 - _EXPECTED**2


def has_depth_bias(group: Group) -> bool:
    """Return True if the depths differ so much with the primary that voom's test of it is invalid."""
    primary = group.model.primary
    sizes = group.library_sizes
    if primary is None or sizes is None or not group.data_type.has_read_counts:
        return False
    # Refits to subsets of the samples share the cache, and therefore use the same engine.
    key = f"has_depth_bias {primary.name}"
    if key not in group.raw_cache:
        is_comparable = sizes.max() <= MAX_COMPARABLE_RATIO * sizes.min()
        group.raw_cache[key] = not is_comparable and _compute_affected_fraction(group) > MAX_AFFECTED_FRACTION
    return bool(group.raw_cache[key])


def correct_library_sizes(group: Group) -> Floats:
    """Return the library sizes of `group`, re-estimated for its sparse libraries if it has depth bias.

    The new size equates a library's mean log count with its expectation, so zeros count as observations.
    """
    sizes = group.library_sizes
    assert sizes is not None
    if group.options.normalization not in _RATIO_METHODS or not has_depth_bias(group):
        return sizes
    counts = group.get_matrix(group.genes)
    rates = counts.sum(axis=0, dtype=float) / sizes.sum()
    is_sparse = np.exp(-np.outer(sizes, np.quantile(rates, _QUANTILES))).mean(axis=1) > MAX_ZERO_FRACTION
    if not is_sparse.any():
        return sizes
    counts = counts[is_sparse]
    first_estimates = _match_mean_logs(counts, rates)
    # Clearly changed genes are excluded. The root of a Poisson count has a standard deviation of 0.5.
    expected = np.sqrt(first_estimates.sum() * rates + 3 / 8)
    is_stable = np.abs(np.sqrt(counts.sum(axis=0) + 3 / 8) - expected) < 1.5 + 0.25 * expected
    corrected = sizes.copy()
    corrected[is_sparse] = (
        _match_mean_logs(counts[:, is_stable], rates[is_stable]) if is_stable.any() else first_estimates
    )
    return corrected


def remove_depth_bias(group: Group) -> Group:
    """Return `group` with log expression whose mean does not depend on depth, if it has that bias.

    Each value becomes its gene's mean, plus the deviation of its log count from the expectation at its depth.
    With `engine="voom"`, the values remain limma's.
    """
    if group.options.engine == "voom" or not has_depth_bias(group):
        return group
    original_depths = group.expression.log_depths
    assert original_depths is not None
    depths = compute_log_depths(correct_library_sizes(group))
    means = group.expression.means
    deviations = group.expression.centred + means + original_depths[:, None]
    # With equal weights, the noise of shallow libraries would shift the deviations of the deep ones.
    weights = 2**depths / np.sum(2**depths)
    log_rates = _invert_expected_logs(weights @ deviations, depths, weights)
    deviations -= _compute_expected_logs(depths[:, None] + log_rates)
    values = group.get_log_values().copy()
    values[:, group.genes] = deviations - deviations.mean(axis=0) + means
    # The option prevents a second correction, and selects the test for the log scale.
    return replace(group, cached_log_values=values, options=replace(group.options, engine="voom"))


def _match_mean_logs(counts: Floats, rates: Floats) -> Floats:
    """Return the size at which genes with `rates` would give each library's mean log count."""
    mean_logs = np.log2(counts[:, rates > 0] + 0.5, dtype=float).mean(axis=1)
    return 2 ** _invert_expected_logs(mean_logs, np.log2(rates[rates > 0]))


def _compute_affected_fraction(group: Group) -> float:
    """Return the fraction of genes that depth biases by `MAX_BIAS` standard errors, in the worst level."""
    primary = group.model.primary
    depths = group.expression.log_depths
    assert primary is not None
    assert depths is not None
    means = group.expression.means[(_QUANTILES * len(group.genes)).astype(int)]
    log_means = depths[:, None] + _invert_expected_logs(means + depths.mean(), depths)
    bias = _compute_expected_logs(log_means) - log_means
    variances = _BIOLOGICAL_VARIANCE + np.interp(log_means, _LOG_MEANS, _VARIANCES)
    if (codes := primary.level_codes) is None:
        effects = primary.basis.T @ bias
        effect_variances = primary.basis.T**2 @ variances
    else:  # Each level is compared with all other samples.
        members = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
        fractions = np.bincount(codes)[:, None] / len(codes)
        effects = members @ bias - fractions * bias.sum(axis=0)
        effect_variances = (1 - 2 * fractions) * (members @ variances) + fractions**2 * variances.sum(axis=0)
    return float(np.mean(effects**2 > MAX_BIAS**2 * effect_variances, axis=1).max(initial=0))


def _compute_expected_logs(log_means: Floats) -> Floats:
    return np.interp(log_means, _LOG_MEANS, _EXPECTED) + np.maximum(log_means - _LOG_MEANS[-1], 0)


def _invert_expected_logs(mean_logs: Floats, offsets: Floats, weights: Floats | None = None) -> Floats:
    """Return each x for which counts with the log2 means `x + offsets` have the expected `mean_logs`."""
    grid = np.linspace(_LOG_MEANS[0] - offsets.max(), mean_logs.max() - offsets.mean() + 1, 200)
    expected = np.average(_compute_expected_logs(offsets[:, None] + grid), axis=0, weights=weights)
    return np.interp(mean_logs, expected, grid)
