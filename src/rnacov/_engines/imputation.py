"""Imputation of missing log values, for the steps that estimate what all features have in common.

No test uses these values. They are drawn from a factor model by stochastic EM, so they have the correlation
between samples and the noise of the observed values. Imputing a mean would lose both.
"""

import numpy as np

from rnacov._core.arrays import Booleans, Floats
from rnacov._engines.moderation import moderate_variances

ITERATION_COUNT = 10
MAX_FACTORS = 30
# The precision of a feature's mean, in units of its residual variance: nearly a flat prior.
_MEAN_PRECISION = 1e-6


def impute_values(centred: Floats, rng: np.random.Generator) -> Floats:
    """Return `centred`, samples x features, with a random draw in place of each NaN."""
    is_observed = ~np.isnan(centred)
    observed = np.where(is_observed, centred, 0)
    df = is_observed.sum(axis=0) - 1.0
    sd = _estimate_sd((observed**2).sum(axis=0), df)
    completed = np.where(is_observed, centred, sd * rng.standard_normal(centred.shape))
    for _ in range(ITERATION_COUNT):
        columns = np.column_stack([np.ones(len(centred)), _estimate_factors(completed / sd)])
        fitted, deviations, squares = _draw_loadings(observed, is_observed, columns, rng)
        sd = _estimate_sd(squares, df)
        noise = deviations + rng.standard_normal(centred.shape)
        completed = np.where(is_observed, centred, fitted + sd * noise)
    return completed


def _estimate_sd(squares: Floats, df: Floats) -> Floats:
    variances = moderate_variances(squares / np.maximum(df, 1), df).variances
    return np.sqrt(np.where(variances > 0, variances, 1))


def _estimate_factors(values: Floats) -> Floats:
    """Return the components above the Marchenko-Pastur edge, scaled by their SD relative to the noise."""
    values = values - values.mean(axis=0)
    rank = min(len(values) - 1, values.shape[1])
    eigenvalues, vectors = np.linalg.eigh(values @ values.T)
    eigenvalues = eigenvalues[::-1][:rank]
    edge = (1 + np.sqrt(rank / max(len(values) - 1, values.shape[1]))) ** 2
    count = 0
    while count < min(rank // 2, MAX_FACTORS) and eigenvalues[count] > edge * eigenvalues[count:].mean():
        count += 1
    noise = max(eigenvalues[count:].mean(), 1e-6 * eigenvalues[0])
    return vectors[:, ::-1][:, :count] * np.sqrt(np.maximum(eigenvalues[:count] / noise - 1, 0))


def _draw_loadings(
    observed: Floats, is_observed: Booleans, columns: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Return the posterior mean of the fit, a deviation from it at unit variance, and the sums of squares."""
    prior = np.diag([_MEAN_PRECISION, *np.ones(columns.shape[1] - 1)])
    precisions = np.tensordot(is_observed.T, columns[:, :, None] * columns[:, None, :], axes=1) + prior
    roots = np.linalg.cholesky(precisions)
    whitened = np.linalg.solve(roots, (observed.T @ columns)[:, :, None])
    draws = np.concatenate([whitened, rng.standard_normal(whitened.shape)], axis=2)
    means, deviations = np.linalg.solve(roots.mT, draws).T
    squares = np.maximum((observed**2).sum(axis=0) - (whitened**2).sum(axis=(1, 2)), 0)
    return columns @ means, columns @ deviations, squares
