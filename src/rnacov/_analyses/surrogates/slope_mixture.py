"""The slopes of the genes' effects on their factor loadings, from a scale mixture of normal distributions.

A gene that a term does not affect still shows an effect: its loadings times the part of each factor that
lies along the term. The mixture finds these genes, and measures how closely they agree on each slope.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import nnls
from scipy.special import fdtri

from rnacov._analyses.surrogates.factors import FACTOR_MARGIN
from rnacov._core.arrays import Floats
from rnacov._engines.projection import sum_column_squares

# On the change of the log-likelihood per gene and direction.
_TOLERANCE = 2e-5
_MAX_ITERATIONS = 60
_PROPORTION_UPDATE_COUNT = 5


@dataclass(frozen=True)
class StandardizedGenes:
    """The effects of one term and the factor loadings, each gene in units of its standard error."""

    effects: Floats
    """Directions x genes, on an orthonormal basis of the term."""
    loadings: Floats
    """Factors x genes."""
    inverse_sd: Floats
    """The size of one unit of log expression in each gene."""
    loading_variance: float
    """The mean square of the loadings on a direction that holds no factor."""
    residual_df: int
    variance_df: float
    """The degrees of freedom of the median gene's standard error."""

    @cached_property
    def signal_variances(self) -> Floats:
        """Each factor's mean squared loading less the noise, and at least that of a counted factor."""
        eigenvalues = np.mean(self.loadings**2, axis=1)
        return np.maximum(eigenvalues - self.loading_variance, (FACTOR_MARGIN - 1) * self.loading_variance)


@dataclass(frozen=True)
class SlopeFit:
    """The fitted mixture of one term."""

    slopes: Floats
    """Directions x factors: the part of each unit factor that lies along the term."""
    shift: Floats
    """For each direction, the effect that all genes share, in units of log expression."""
    dispersions: Floats
    """For each factor, the variance of its slope between genes."""
    null_probabilities: Floats
    """For each gene, the posterior probability that the term has no direct effect on it."""
    statistics: Floats
    """For each gene, the F statistic of its direct effect, which is what the slopes and the shift leave."""
    inflation: float
    """The median of `statistics` over its null value, and at least 1."""


def fit_slope_mixture(genes: StandardizedGenes) -> SlopeFit:
    """Fit the mixture to `genes` by expectation-maximization, with Fisher scoring for the dispersions.

    The first component has no direct effect. The others have direct effects of increasing variance.
    """
    direction_count, gene_count = genes.effects.shape
    scale = genes.inverse_sd / genes.inverse_sd.mean()
    predictors = np.vstack([genes.loadings, scale])
    squared_loadings = genes.loadings**2
    effect_variances = np.outer(_build_variance_grid(genes.effects), scale**2)
    proportions: Floats = np.full(len(effect_variances), 1 / len(effect_variances))
    dispersions: Floats = np.zeros(len(genes.loadings))
    gene_weights = np.ones(gene_count)
    previous_likelihood = -np.inf
    for _ in range(_MAX_ITERATIONS):
        weighted = predictors * gene_weights
        coefficients = np.linalg.lstsq(weighted @ predictors.T, weighted @ genes.effects.T)[0].T
        statistics = _compute_statistics(genes.effects, coefficients, predictors)
        noise = 1 + np.sum(coefficients[:, :-1] ** 2) / direction_count
        precisions = noise / (noise + dispersions @ squared_loadings + effect_variances)
        log_densities = direction_count / 2 * (np.log(precisions) - statistics * precisions)
        proportions, posterior, likelihood = _update_proportions(log_densities, proportions)
        gene_weights = np.sum(posterior * precisions, axis=0)
        information = np.sum(posterior * precisions**2, axis=0)
        scores = noise * (information * statistics - gene_weights)
        dispersions = _update_dispersions(dispersions, squared_loadings, scores, information)
        if abs(likelihood - previous_likelihood) < _TOLERANCE * direction_count:
            break
        previous_likelihood = likelihood

    # Noise in the loadings attenuates a slope by the inverse of this factor.
    coefficients[:, :-1] *= 1 + genes.loading_variance / genes.signal_variances
    statistics = _compute_statistics(genes.effects, coefficients, predictors)
    inflation = float(np.median(statistics) / fdtri(direction_count, genes.variance_df, 0.5))
    shift = coefficients[:, -1] / genes.inverse_sd.mean()
    return SlopeFit(coefficients[:, :-1], shift, dispersions, posterior[0], statistics, max(inflation, 1))


def _build_variance_grid(effects: Floats) -> Floats:
    """Return zero, then variances whose square roots double from 1 until they cover all `effects`."""
    largest = np.sqrt(sum_column_squares(effects).max() / len(effects))
    doubling_count = int(np.ceil(np.log2(max(largest, 2))))
    return np.append(0, 4.0 ** np.arange(doubling_count + 1))


def _compute_statistics(effects: Floats, coefficients: Floats, predictors: Floats) -> Floats:
    """Return each gene's mean squared residual under the covariance I + AA' that the slopes A induce."""
    residuals = effects - coefficients @ predictors
    directions, lengths, _ = np.linalg.svd(coefficients[:, :-1], full_matrices=False)
    reduction = lengths**2 / (1 + lengths**2) @ (directions.T @ residuals) ** 2
    return np.maximum(sum_column_squares(residuals) - reduction, 0) / len(effects)


def _update_proportions(log_densities: Floats, proportions: Floats) -> tuple[Floats, Floats, float]:
    """Return new `proportions`, the components x genes posterior, and the mean log-likelihood."""
    offsets = log_densities.max(axis=0)
    densities = np.exp(np.maximum(log_densities - offsets, -50))
    for _ in range(_PROPORTION_UPDATE_COUNT):
        proportions = proportions * (densities @ (1 / (proportions @ densities))) / len(offsets)
    marginals = proportions @ densities
    likelihood = float(np.mean(np.log(marginals) + offsets))
    return proportions, proportions[:, None] * densities / marginals, likelihood


def _update_dispersions(
    dispersions: Floats, squared_loadings: Floats, scores: Floats, information: Floats
) -> Floats:
    """Take one non-negative Fisher scoring step. `scores` and `information` refer to each gene's variance."""
    if not len(dispersions):
        return dispersions
    normal = (squared_loadings * information) @ squared_loadings.T
    target = squared_loadings @ scores + normal @ dispersions
    scales = np.sqrt(np.diag(normal))
    lower = np.linalg.cholesky(normal / np.outer(scales, scales) + 1e-10 * np.eye(len(scales)))
    return nnls(lower.T, np.linalg.solve(lower, target / scales))[0] / scales
