"""Corrections to the tests of a model that contains aligned surrogates, which are estimated."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from rnacov._analyses.surrogates.pseudo_primaries import PseudoPrimaries
from rnacov._analyses.surrogates.slope_mixture import fit_slope_mixture
from rnacov._analyses.surrogates.whitening import WhitenedExpression
from rnacov._analyses.surrogates.within_blocks import compute_last_term_basis, find_crossed_blocks
from rnacov._core.arrays import Floats
from rnacov._design.model import Model
from rnacov._engines.mixed.components import compute_joint_df
from rnacov._engines.moderated_tests import ContrastEstimates
from rnacov._engines.projection import orthonormalize, residualize
from rnacov._engines.voom.weights import LinearFit


class SurrogateVarianceCorrection:
    """`fit` has the design of `model`. `estimate_unadjusted` tests contrasts without aligned surrogates.

    `shift` is, for each design column, the effect common to all genes, null genes included. Normalization
    leaves such a bias when most effects have one sign, and it becomes significant in many genes once the
    variance of the latent factors is removed.
    """

    def __init__(
        self,
        fit: LinearFit,
        model: Model,
        estimate_unadjusted: Callable[[list[Floats]], list[ContrastEstimates]],
        df_fraction: Floats,
        *,
        robust: bool,
    ) -> None:
        assert model.primary is not None
        self._is_aligned = model.is_aligned
        self._weights = np.concatenate(
            [np.broadcast_to(term.weight, term.df) for term in model.covariates if term.is_aligned]
        )
        self._estimate_unadjusted = estimate_unadjusted
        data = WhitenedExpression.from_weighted_fit(fit)
        design = data.covariance.whiten(fit.design)
        measured = design[:, ~self._is_aligned]
        surrogates = design[:, self._is_aligned]
        crossed = find_crossed_blocks(data.covariance, measured, model.primary.df, len(self._weights))
        pooled_slopes = model.find_pooled_slopes(model.random_effects)
        pseudo_primaries = PseudoPrimaries(data, measured, surrogates, crossed, pooled_slopes)
        self.shift = _estimate_shift(data, design, measured, model.primary.df, pseudo_primaries)
        self.shift *= self._weights.max()
        factors = residualize(surrogates, np.column_stack([measured, crossed]))
        squared_loadings = ((factors / np.linalg.norm(factors, axis=0)).T @ data.values) ** 2
        totals = squared_loadings.sum(axis=0)
        self._retained_fractions = (1 - self._weights) @ squared_loadings / np.where(totals > 0, totals, 1)
        self._variance = partial(pseudo_primaries.estimate_variance, df_fraction=df_fraction, robust=robust)
        self._blocks = pseudo_primaries.blocks
        self._to_samples = np.zeros(design.shape)
        self._to_samples[:, ~self._is_aligned] = np.linalg.pinv(measured).T

    def rotate_to_strata(self, contrasts: Floats) -> Floats:
        """Rotate `contrasts` within their span, to separate between-block from within-block directions."""
        if not self._blocks or len(contrasts) == 1:
            return contrasts
        directions, inverse_triangle = orthonormalize(self._to_samples @ contrasts.T)
        between = np.hstack(self._blocks).T @ directions
        return (inverse_triangle @ np.linalg.eigh(between.T @ between)[1]).T @ contrasts

    def estimate_variances(self, contrasts: Floats) -> tuple[Floats, float | Floats]:
        """Return each gene's variance for `contrasts`, and the degrees of freedom of their test."""
        effects = self._to_samples @ contrasts.T
        if not self._blocks:
            moderated = self._variance(effects)
            return moderated.variances, moderated.df
        by_contrast = [self._variance(effect[:, None]) for effect in effects.T]
        variances = np.array([moderated.variances for moderated in by_contrast])
        df = np.column_stack([np.broadcast_to(moderated.df, variances.shape[1]) for moderated in by_contrast])
        return variances, compute_joint_df(df)

    def interpolate_variances(
        self, hypotheses: list[Floats], estimates: list[ContrastEstimates]
    ) -> list[ContrastEstimates]:
        """Move the variances of `estimates` towards those without surrogates, for weights below 1."""
        if self._weights.min() == 1:
            return estimates
        unadjusted = self._estimate_unadjusted([rows[:, ~self._is_aligned] for rows in hypotheses])
        return [
            _interpolate_variance(*pair, self._retained_fractions)
            for pair in zip(estimates, unadjusted, strict=True)
        ]


def _estimate_shift(
    data: WhitenedExpression,
    design: Floats,
    measured: Floats,
    primary_column_count: int,
    pseudo_primaries: PseudoPrimaries,
) -> Floats:
    """Return the common effect for each column of `design`."""
    adjusted = compute_last_term_basis(design, primary_column_count)
    genes = pseudo_primaries.standardize_genes(compute_last_term_basis(measured, primary_column_count))
    effects = adjusted.T @ data.values * genes.inverse_sd
    fit = fit_slope_mixture(replace(genes, effects=effects, loadings=genes.loadings[:0]))
    return np.linalg.lstsq(design, adjusted @ fit.shift)[0]


def _interpolate_variance(
    adjusted: ContrastEstimates, unadjusted: ContrastEstimates, fractions: Floats
) -> ContrastEstimates:
    """Give each gene's `unadjusted` variance the weight in `fractions`, and `adjusted` the remainder."""
    # The product of the variances is a determinant, so an F test stays independent of the coding.
    retained = fractions * np.exp(np.log(unadjusted.variances / adjusted.variances).mean(axis=0))
    multipliers = retained + 1 - fractions
    # Both variances come from the same residuals, so their standard deviations add.
    relative_sd = (retained / np.sqrt(unadjusted.df) + (1 - fractions) / np.sqrt(adjusted.df)) / multipliers
    return ContrastEstimates(adjusted.estimates, adjusted.variances * multipliers, relative_sd**-2)
