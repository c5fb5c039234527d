"""The variance model `quasi_dispersion * (mean + dispersion * mean**2)` (Lund et al. 2012; Chen et al. 2025).

The dispersion is common to all genes. Each gene's quasi-dispersion is moderated towards a trend.
"""

from copy import replace

import numpy as np
from scipy.special import digamma

from rnacov._core.arrays import Floats
from rnacov._engines.moderation import ModeratedVariances, moderate_variances
from rnacov._engines.negative_binomial.deviance import DevianceTable
from rnacov._engines.negative_binomial.glm import CountFit, CountModel
from rnacov._engines.voom.lowess import Lowess

# The dispersion is estimated from this fraction of the genes, whose counts have the least Poisson noise.
_TOP_FRACTION = 0.05
_MIN_TOP_GENES = 10
_LOG_DISPERSION_RANGE = np.log(1e-6), np.log(4)
_MAX_ITERATIONS = 12
_TOLERANCE = 0.02
# The typical quasi-dispersion is this quantile of the trend in a subset of the genes.
_TREND_QUANTILE = 0.9
_SUBSET_SIZE = 1000
_MIN_TREND_GENES = 50
# With fewer residual df, a gene's log variance is too noisy to inform the prior.
_MIN_DF = 0.5


def fit_quasi_likelihood(model: CountModel, log_expression: Floats) -> tuple[CountFit, float]:
    """Return the fit of `model` and its dispersion. The genes are in ascending order of `log_expression`."""
    top_count = max(round(_TOP_FRACTION * len(log_expression)), _MIN_TOP_GENES)
    biological = _estimate_common_dispersion(replace(model, counts=model.counts[:, -top_count:].copy()))
    stride = max(len(log_expression) // _SUBSET_SIZE, 1)
    subset = replace(model, counts=model.counts[:, ::stride])
    fit = subset.fit(biological, DevianceTable.from_dispersions(biological, 1))
    trend = _fit_trend(log_expression[::stride], fit.quasi_dispersions**0.25, fit.residual_df)
    # Technical variation in excess of Poisson noise is moved out of the quadratic term.
    typical = max(float(np.quantile(trend, _TREND_QUANTILE)) ** 4, 1)
    dispersion = biological / typical
    return model.fit(dispersion, DevianceTable.from_dispersions(biological, typical)), dispersion


def moderate_quasi_dispersions(
    fit: CountFit, log_expression: Floats, *, robust: bool
) -> tuple[ModeratedVariances, Floats]:
    """Return the moderated quasi-dispersions relative to their trend in `log_expression`, and that trend."""
    df = round_residual_df(fit)
    half_df = np.maximum(df, _MIN_DF) / 2
    logs = np.log(np.maximum(fit.quasi_dispersions, 1e-4)) - digamma(half_df) + np.log(half_df)
    trend = np.exp(_fit_trend(log_expression, logs, df))
    return moderate_variances(fit.quasi_dispersions / trend, df, robust=robust), trend


def round_residual_df(fit: CountFit) -> Floats:
    """Return the residual df to two decimals, since the prior evaluates special functions of each value."""
    return np.where(fit.residual_df < _MIN_DF, 0, fit.residual_df.round(2))


def _estimate_common_dispersion(model: CountModel) -> float:
    """Return the dispersion at which the pooled quasi-dispersion is 1, by the secant method on log scales."""
    log_dispersion = np.log(0.05)
    slope = -1.0
    previous = None
    for _ in range(_MAX_ITERATIONS):
        dispersion = float(np.exp(log_dispersion))
        fit = model.fit(dispersion, DevianceTable.from_dispersions(dispersion, 1))
        excess = np.log((fit.residual_deviances.sum() + 1e-8) / (fit.residual_df.sum() + 1e-8))
        if previous is not None:
            slope = np.clip((excess - previous[1]) / (log_dispersion - previous[0]), -1, -0.05)
        previous = log_dispersion, excess
        log_dispersion = np.clip(log_dispersion - excess / slope, *_LOG_DISPERSION_RANGE)
        if abs(log_dispersion - previous[0]) < _TOLERANCE:
            break
    return float(np.exp(log_dispersion))


def _fit_trend(log_expression: Floats, values: Floats, df: Floats) -> Floats:
    """Return the lowess trend of `values` at every gene, fitted to the genes with enough `df`."""
    genes = np.flatnonzero(df >= _MIN_DF)
    if len(genes) < _MIN_TREND_GENES:
        return np.full_like(values, values[genes].mean() if len(genes) else 1)
    lowess = Lowess.from_x(log_expression[genes], 0.5).to_binned()
    return np.interp(log_expression, lowess.knots_x, lowess.fit(values[genes]))
