"""Adaptive shrinkage of estimates, with the local false sign rate (Stephens 2017).

The prior of `effect / se**exponent` is a mixture of a point mass at zero and zero-mean normal distributions
on a grid of scales. Errors follow a t distribution, which is a mixture of normal ones too.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls
from scipy.special import ndtr, softmax

from rnacov._core.arrays import Floats

# The fit counts this many additional null observations, which makes the false sign rates conservative.
NULL_PSEUDOCOUNT = 9
# The exponent is chosen by likelihood in a subset of the genes. At 0, effects do not depend on their errors.
EXPONENTS = (0, 0.5, 1)
_SUBSET_SIZE = 1000
_VARIANCE_RATIO = 3
# The quadrature nodes for the log of a gene's error variance, in standard deviations.
_ERROR_NODES = np.arange(-3, 10)[:, None]
_MAX_ITERATIONS = 100
_TOLERANCE = 1e-6


class _Posterior(NamedTuple):
    log_likelihood: float
    means: Floats
    false_sign_rates: Floats


def shrink_estimates(estimates: Floats, se: Floats, df: Floats) -> tuple[Floats, Floats]:
    """Return the posterior means and local false sign rates. Both are NaN where `se` is NaN or zero."""
    results = np.full((2, len(estimates)), np.nan)
    genes = np.flatnonzero(se > 0)
    if len(genes):
        genes = genes[np.argsort(se[genes])]
        data = np.array([estimates[genes], se[genes], np.minimum(df[genes], 1e6)])
        subset = data[:, :: max(len(genes) // _SUBSET_SIZE, 1)]
        exponent = max(EXPONENTS, key=lambda value: _compute_posterior(subset, value).log_likelihood)
        results[:, genes] = _compute_posterior(data, exponent)[1:]
    return results[0], results[1]


def _compute_posterior(data: Floats, exponent: float) -> _Posterior:
    """Fit the prior to `data`, whose rows are the estimates, standard errors and df."""
    estimates, se, df = data
    scales = se**exponent
    magnitudes = np.abs(estimates) / scales
    log_ratios = _ERROR_NODES * np.sqrt(2 / df)
    node_weights = softmax(-df / 2 * (log_ratios + np.exp(-log_ratios)), axis=0)
    error_variances = (se / scales) ** 2 * np.exp(log_ratios)
    smallest = np.min(se / scales) ** 2 / 100
    largest = max(4 * magnitudes.max() ** 2, 64 * smallest)
    steps = np.arange(np.log(largest / smallest) / np.log(_VARIANCE_RATIO) + 1)
    sums = []
    for prior_variance in 0, *(smallest * _VARIANCE_RATIO**steps):
        totals = prior_variance + error_variances
        densities = node_weights * np.exp(-(magnitudes**2) / totals / 2) / np.sqrt(totals)
        likelihood = densities.sum(axis=0) + 1e-300
        factors = prior_variance / totals
        wrong_sign = ndtr(-magnitudes * np.sqrt(factors / error_variances)) if prior_variance else 1
        sums.append([likelihood, np.sum(densities * factors, axis=0), np.sum(densities * wrong_sign, axis=0)])
    by_component = np.array(sums).transpose(1, 2, 0)
    proportions = _fit_mixture_proportions(by_component[0] / by_component[0].max(axis=1, keepdims=True))
    marginal, shrinkage, false_sign = by_component @ proportions
    return _Posterior(
        np.log(marginal / scales).sum(),
        estimates * shrinkage / marginal,
        np.minimum(false_sign / marginal, 1),
    )


def _fit_mixture_proportions(likelihoods: Floats) -> Floats:
    """Maximize the penalized likelihood by sequential quadratic programming."""
    component_count = likelihoods.shape[1]
    weights = np.append(np.ones(len(likelihoods)), NULL_PSEUDOCOUNT) / (len(likelihoods) + NULL_PSEUDOCOUNT)
    likelihoods = np.vstack([likelihoods, np.eye(1, component_count)])
    proportions = np.full(component_count, 1 / component_count)
    for _ in range(_MAX_ITERATIONS):
        ratios = likelihoods / (likelihoods @ proportions)[:, None]
        gradient = weights @ ratios
        if gradient.max() < 1 + _TOLERANCE:
            break
        hessian = (ratios.T * weights) @ ratios
        root = np.linalg.cholesky(hessian + np.diag(1e-10 * hessian.diagonal() + 1e-10))
        step = nnls(root.T, solve_triangular(root, 2 * gradient - 1, lower=True))[0] - proportions
        changes = ratios @ step
        # A step that removed most of a gene's likelihood would take many iterations to reverse.
        length = min(1, 0.9 / max(-changes.min(), 1e-12))
        while length > 1e-8 and weights @ np.log1p(length * changes) < length * step.sum():
            length /= 2
        proportions += length * step
        proportions /= proportions.sum()
    return proportions
