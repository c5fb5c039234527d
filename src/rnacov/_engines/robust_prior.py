"""A variance prior that is robust to outlying genes (Phipson et al. 2016).

Variances follow a scaled F distribution, whose parameters are estimated from Winsorized moments of the log
variances. Each gene's prior df then decrease with its probability of being an outlier.
"""

import math

import numpy as np
from scipy import special
from scipy.optimize import brentq
from scipy.stats import rankdata

from rnacov._core.arrays import Floats

# The proportions of genes that are Winsorized in the lower and upper tail.
LOW_TAIL = 0.05
HIGH_TAIL = 0.1
VARIANCE_FLOOR = 1e-12
MIN_PROBABILITY = 1e-300


def fit_robust_prior(
    variances: Floats, df: float | Floats, initial_variance: float, initial_df: float
) -> tuple[float, float | Floats]:
    """Return the prior variance and each gene's prior df, starting from the non-robust estimates."""
    df = np.broadcast_to(df, variances.shape)
    has_df = df > 0
    observed = variances[has_df].astype(np.float64)
    median = np.median(observed)
    if observed.size * HIGH_TAIL < 1 or median == 0:
        return initial_variance, initial_df
    common_df = float(df.max())
    ratios: Floats = np.maximum(observed, VARIANCE_FLOOR * median) / initial_variance
    ratios = _transform_to_common_df(ratios, df[has_df], initial_df)

    logs = np.log(ratios)
    winsorized = np.clip(logs, *np.quantile(logs, [LOW_TAIL, 1 - HIGH_TAIL]))
    log_variance = winsorized.var(ddof=1)
    if log_variance <= _compute_winsorized_moments(common_df, math.inf)[1]:
        bulk_df = math.inf
    elif math.isinf(initial_df):
        return initial_variance, initial_df
    else:
        bulk_df = _solve_prior_df(log_variance, common_df, min_df=initial_df)
    scale = math.exp(winsorized.mean() - _compute_winsorized_moments(common_df, bulk_df)[0])

    prior_df = np.full(variances.shape, bulk_df)
    prior_df[has_df] = _compute_gene_prior_df(ratios / scale, common_df, bulk_df)
    return initial_variance * scale, prior_df


def _transform_to_common_df(ratios: Floats, df: Floats, prior_df: float) -> Floats:
    """Return the ratios with the same tail probabilities as `ratios` under the largest of `df`."""
    transformed = ratios.copy()
    max_df = float(df.max())
    lower_df_genes = np.flatnonzero(df < max_df)
    upper = _compute_f_survival(ratios[lower_df_genes], df[lower_df_genes], prior_df)
    high = lower_df_genes[upper < 0.5]
    low = lower_df_genes[upper >= 0.5]
    # Each half uses its smaller tail, where probabilities are accurate. 1 / F is F with the df swapped.
    upper = np.maximum(upper[upper < 0.5], MIN_PROBABILITY)
    transformed[high] = 1 / _compute_f_quantiles(upper, prior_df, max_df)
    lower = _compute_f_survival(1 / ratios[low], prior_df, df[low])
    transformed[low] = _compute_f_quantiles(np.maximum(lower, MIN_PROBABILITY), max_df, prior_df)
    return transformed


def _compute_winsorized_moments(df: float, prior_df: float) -> tuple[float, float]:
    """Return the mean and variance of Winsorized log F, by quadrature over its quantiles."""
    nodes, weights = special.roots_legendre(40)
    half_width = (1 - LOW_TAIL - HIGH_TAIL) / 2
    probabilities = np.append(LOW_TAIL + half_width * (nodes + 1), [LOW_TAIL, 1 - HIGH_TAIL])
    masses = np.append(half_width * weights, [LOW_TAIL, HIGH_TAIL])
    logs = np.log(_compute_f_quantiles(probabilities, df, prior_df))
    mean = masses @ logs
    return mean, masses @ (logs - mean) ** 2


def _solve_prior_df(log_variance: float, df: float, *, min_df: float) -> float:
    """Return the prior df, at least `min_df`, for which Winsorized log F has the variance `log_variance`."""

    def compute_excess(inverse_df: float) -> float:
        return _compute_winsorized_moments(df, 1 / inverse_df if inverse_df else math.inf)[1] - log_variance

    return min_df if compute_excess(1 / min_df) <= 0 else 1 / brentq(compute_excess, 0, 1 / min_df)


def _compute_gene_prior_df(ratios: Floats, df: float, bulk_df: float) -> Floats:
    """Return each gene's prior df: `bulk_df`, reduced by its probability of being an outlier."""
    order = np.argsort(-ratios)
    descending = ratios[order]
    observed_tail = (rankdata(-descending) - 0.5) / ratios.size
    inlier_probability = np.minimum(_compute_f_survival(descending, df, bulk_df) / observed_tail, 1)
    if math.isinf(bulk_df):
        prior_df = np.where(inlier_probability < 1, inlier_probability * df * ratios.size, math.inf)
    else:
        outlier_df = _compute_outlier_df(descending[0], df, bulk_df)
        prior_df = bulk_df - (1 - inlier_probability) * (bulk_df - outlier_df)
        # The most extreme ranks are noisy, so all of them get the minimum running mean.
        running_mean = np.cumsum(prior_df) / np.arange(1, ratios.size + 1)
        prior_df[: running_mean.argmin() + 1] = running_mean.min()
    gene_df = np.empty_like(ratios)
    gene_df[order] = np.maximum.accumulate(prior_df)
    return gene_df


def _compute_outlier_df(max_ratio: float, df: float, bulk_df: float) -> float:
    """Iterate twice towards the prior df at which `max_ratio` would be the median."""
    prior_df = bulk_df
    for _ in range(2):
        prior_df *= math.log(0.5) / _compute_f_log_survival(max_ratio, df, prior_df)
    return prior_df


def _compute_f_survival(ratios: Floats, df1: float | Floats, df2: float | Floats) -> Floats:
    """Return P(F > ratio). Either `df1` or `df2` may be infinite."""
    if np.isinf(df2).any():
        return special.chdtrc(df1, df1 * ratios)
    if np.isinf(df1).any():
        return special.chdtr(df2, df2 / ratios)
    return special.fdtrc(df1, df2, ratios)


def _compute_f_log_survival(ratio: float, df1: float, df2: float) -> float:
    tail = special.fdtrc(df1, df2, ratio)
    if tail > MIN_PROBABILITY:
        return math.log(tail)
    # Where the tail underflows, the series of the incomplete beta function is nearly geometric.
    a = df2 / 2
    b = df1 / 2
    x = df2 / (df2 + df1 * ratio)
    first_term = a * math.log(x) + b * math.log1p(-x) - math.log(a) - special.betaln(a, b)
    return first_term - math.log1p(-x * (a + b) / (a + 1))


def _compute_f_quantiles(probabilities: Floats, df1: float, df2: float) -> Floats:
    """Return quantiles of F. Either `df1` or `df2` may be infinite."""
    if math.isinf(df2):
        return 2 * special.gammaincinv(df1 / 2, probabilities) / df1
    if math.isinf(df1):
        return df2 / special.chdtri(df2, probabilities)
    return special.fdtri(df1, df2, probabilities)
