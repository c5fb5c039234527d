"""Log expression on a scale where the samples are independent and equally precise."""

from dataclasses import dataclass, replace

import numpy as np

from rnacov._analyses.surrogates.decomposition import ROUNDING_TOLERANCE
from rnacov._core.arrays import Floats
from rnacov._core.group import Group
from rnacov._engines.blocks.covariance import CovarianceStructure
from rnacov._engines.depth_bias import remove_depth_bias
from rnacov._engines.moderation import moderate_variances
from rnacov._engines.projection import sum_column_squares
from rnacov._engines.voom.weights import LinearFit


@dataclass(frozen=True)
class WhitenedExpression:
    """On this scale, neither blocks nor low sequencing depth appear as latent factors."""

    values: Floats
    """Samples x genes."""
    covariance: CovarianceStructure
    """The whitening transform. Its sample weights are each sample's precision, averaged over the genes."""
    voom_variances: Floats
    """Samples x genes: the voom variance of each value, on this scale."""
    gene_variances: Floats
    """The same, averaged over the samples."""
    are_counts: bool = False

    @classmethod
    def from_fit(cls, fit: LinearFit) -> WhitenedExpression:
        precisions = _compute_sample_precisions(fit.weights)
        variances = precisions[:, None] / fit.weights
        covariance = replace(fit.covariance, sample_weights=precisions)
        values = covariance.whiten(fit.expression.centred)
        return cls(values, covariance, variances, variances.mean(axis=0), fit.trend is not None)

    @classmethod
    def from_weighted_fit(cls, fit: LinearFit) -> WhitenedExpression:
        """Return values whose ordinary least squares fit equals the weighted least squares `fit`.

        Each residual is scaled by its observation weight relative to its sample's precision.
        """
        correlated = replace(fit.covariance, sample_weights=None)
        fitted = fit.design @ fit.estimate_contrasts(np.eye(fit.design.shape[1])).estimates
        precisions = _compute_sample_precisions(fit.weights)
        relative_weights = fit.weights / precisions[:, None]
        gene_variances = 1 / relative_weights.mean(axis=0)
        residuals = (fit.expression.centred - fitted) * np.sqrt(fit.weights)
        scores = correlated.whiten(correlated.whiten(residuals)) * np.sqrt(relative_weights)
        covariance = replace(fit.covariance, sample_weights=precisions)
        whitened = covariance.whiten(fitted) + correlated.unwhiten(scores) * gene_variances
        return cls(
            whitened, covariance, relative_weights * gene_variances**2, gene_variances, fit.trend is not None
        )

    def estimate_residual_sd(self, squares: Floats, df: int) -> Floats:
        """Return SDs from the residual sums of `squares`, moderated towards each gene's voom variance."""
        floor = ROUNDING_TOLERANCE * float(sum_column_squares(self.values[:1]).mean() or 1)
        ratios = np.maximum(squares, floor) / df / self.gene_variances
        return np.sqrt(self.gene_variances * moderate_variances(ratios, float(df)).variances)


def remove_depth_effects(group: Group) -> Group:
    """Return `group` without depth bias and with sample weights, or `group` itself if it has no such bias.

    voom's trend understates the variance of very shallow libraries, so each would become a latent factor.
    """
    corrected = remove_depth_bias(group)
    if corrected is group:
        return group
    return replace(corrected, options=replace(corrected.options, sample_weights=True))


def _compute_sample_precisions(weights: Floats) -> Floats:
    """Return the inverse of each sample's relative variance, averaged over the genes."""
    return 1 / np.mean(weights.mean(axis=0) / weights, axis=1)
