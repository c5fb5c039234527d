"""Empirical Bayes moderation of the genes' variances (Smyth 2004)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import digamma, zeta

from rnacov._core.arrays import Floats
from rnacov._engines.robust_prior import fit_robust_prior

# The prior is fitted to log variances, so they are floored at this fraction of their median.
VARIANCE_FLOOR = 1e-5


@dataclass(frozen=True)
class ModeratedVariances:
    """Posterior variances and their total degrees of freedom, which are a float if equal for all genes."""

    variances: Floats
    df: float | Floats
    prior_variance: float
    prior_df: float | Floats


class VarianceTrend(NamedTuple):
    """Each gene's relative prior variance, and the number of coefficients that were fitted to get it."""

    scale: Floats
    df: int


def moderate_variances(
    variances: Floats,
    df: float | Floats,
    *,
    robust: bool = False,
    max_prior_df: float = math.inf,
    trend: VarianceTrend | None = None,
) -> ModeratedVariances:
    """Shrink `variances` towards a common prior. A gene with `df` of zero gets the prior variance.

    With `robust`, outlying variances do not widen the prior, and are shrunk less. With `trend`, the
    prior variance of each gene is `prior_variance` times its `trend.scale`.
    """
    df = _collapse_if_constant(df)
    observed_df: float | Floats
    if isinstance(df, float):
        observed = variances
        observed_df = df
        pooled_df = df * variances.size
    else:
        variances = np.where(df > 0, variances, 0)
        observed = variances[df > 0]
        observed_df = df[df > 0]
        pooled_df = float(df.sum())
    if pooled_df == 0:
        return ModeratedVariances(np.full_like(variances, np.nan), 0.0, math.nan, 0.0)
    prior_df: float | Floats
    scale = 1.0 if trend is None else trend.scale
    observed = _apply_variance_floor(observed)
    if trend is not None:
        observed = observed / trend.scale[np.broadcast_to(df, variances.shape) > 0]
    prior_variance, prior_df = _fit_prior(observed, observed_df, 1 if trend is None else trend.df)
    if observed.size == 1:
        # A single gene gives no information about the prior.
        return ModeratedVariances(np.full_like(variances, prior_variance), df, prior_variance, 0.0)
    if robust:
        prior_variance, prior_df = fit_robust_prior(variances / scale, df, prior_variance, prior_df)
    prior_df = _collapse_if_constant(np.minimum(prior_df, max_prior_df))
    data_weight = df / (df + prior_df)
    posterior = data_weight * variances + (1 - data_weight) * prior_variance * scale
    total_df = _collapse_if_constant(np.minimum(df + prior_df, pooled_df))
    return ModeratedVariances(np.asarray(posterior, variances.dtype), total_df, prior_variance, prior_df)


def fit_variance_trend(variances: Floats, df: Floats, means: Floats) -> VarianceTrend:
    """Fit a natural cubic spline in `means` to the log `variances`, as limma-trend does (Law et al. 2014)."""
    has_df = df > 0
    knot_count = 1 + int(np.searchsorted([3, 6, 30], has_df.sum(), side="right"))
    knots = np.unique(np.quantile(means[has_df], np.linspace(0, 1, knot_count)))
    if len(knots) == 1:
        return VarianceTrend(np.ones(len(means)), 1)
    spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    inside = np.clip(means, knots[0], knots[-1])
    basis = spline(inside) + (means - inside)[:, None] * spline(inside, 1)
    logs = np.log(_apply_variance_floor(variances[has_df])) - _compute_log_chi_square_moments(df[has_df])[0]
    coefficients, _, rank, _ = np.linalg.lstsq(basis[has_df], logs - logs.mean())
    return VarianceTrend(np.exp(basis @ coefficients), int(rank))


def _collapse_if_constant(df: float | Floats) -> float | Floats:
    if not isinstance(df, np.ndarray):
        return float(df)
    return float(df.min()) if df.min() == df.max() else df.astype(np.float64, copy=False)


def _fit_prior(variances: Floats, df: float | Floats, trend_df: int) -> tuple[float, float]:
    """Estimate the prior's scale and df from the mean and variance of the log `variances`."""
    if variances.size == 1:
        return float(variances[0]), 0.0
    bias, sampling_variance = _compute_log_chi_square_moments(df)
    logs = np.log(variances) - bias
    centre = float(logs.sum()) / logs.size
    logs -= centre
    excess = float(logs @ logs) / (logs.size - trend_df) - sampling_variance
    if excess <= 0:
        return float(variances.mean()) if trend_df == 1 else math.exp(centre), math.inf
    prior_df = 2 * invert_trigamma(excess)
    return math.exp(centre + _compute_log_chi_square_moments(prior_df)[0]), prior_df


def _apply_variance_floor(variances: Floats) -> Floats:
    # The median is at most twice the mean, so this bound usually avoids computing it.
    if variances.min() > VARIANCE_FLOOR * 2 * variances.sum() / variances.size:
        return variances
    return np.maximum(variances, VARIANCE_FLOOR * (float(np.median(variances)) or 1.0))


def _compute_log_chi_square_moments(df: float | Floats) -> tuple[float | Floats, float]:
    """Return the mean of log(χ²/df) for each gene, and its variance averaged over the genes."""
    if isinstance(df, float):
        return float(digamma(df / 2)) - math.log(df / 2), float(zeta(2, df / 2))
    half_df, index = np.unique(df / 2, return_inverse=True)
    return (digamma(half_df) - np.log(half_df))[index], float(zeta(2, half_df)[index].mean())


def invert_trigamma(target: float) -> float:
    """Solve `trigamma(x) = target` by Newton's method on 1 / trigamma, which is convex and nearly linear."""
    root = 0.5 + 1 / target
    while True:
        trigamma = float(zeta(2, root))
        step = trigamma * (trigamma / target - 1) / (2 * float(zeta(3, root)))
        root += step
        if not -step > 1e-8 * root:
            return root
