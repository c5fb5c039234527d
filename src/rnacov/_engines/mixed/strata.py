"""Moderation of variance components across genes.

A block's variance estimate has no simple distribution, but the mean square between its levels is nearly χ².
The components are therefore transformed to independent mean squares (strata), which are moderated.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from rnacov._core.arrays import Booleans, Floats
from rnacov._engines.blocks.replication import MIN_DF
from rnacov._engines.mixed.components import VarianceComponents
from rnacov._engines.mixed.reml import RemlFit, decompose_ldl, invert_unit_triangle
from rnacov._engines.moderation import VARIANCE_FLOOR, ModeratedVariances, moderate_variances

# The prior's trend includes a further predictor only if there are this many genes per predictor.
MIN_GENES_PER_PREDICTOR = 20
# An estimated mean square can be negative, so it is floored at this proportion of its fitted value.
_MIN_FITTED_PROPORTION = 0.01


@dataclass(frozen=True)
class Strata:
    """`mean_squares` and `df` are genes x strata, from the coarsest block to the residual."""

    mean_squares: Floats
    """Relative to their typical values for a gene with the same weights."""
    df: Floats
    to_variances: Floats
    """The linear map from mean squares to variances, genes x components x strata."""

    @classmethod
    def from_reml_fit(cls, fit: RemlFit, mean_weights: Floats, has_df: Booleans) -> Strata:
        information, observed = _build_component_equations(fit)
        lower, pivots = decompose_ldl(information)
        inverse = invert_unit_triangle(lower)
        units = np.column_stack([fit.units, np.ones(len(pivots))])

        def compute_mean_squares(ratios: Floats) -> Floats:
            return np.abs(_multiply_vectors(lower.mT, np.column_stack([ratios, units[:, -1]]) / units))

        fitted = compute_mean_squares(fit.ratios)
        # These differ from `fitted` only where a component is constrained to zero.
        squares = np.maximum(_multiply_vectors(inverse, observed) / pivots, _MIN_FITTED_PROPORTION * fitted)
        scales = mean_weights[:, None]
        typical = compute_mean_squares(np.median(fit.ratios * scales, axis=0) / scales)
        df = fitted**2 * pivots
        return cls(
            squares * (fit.rss / fit.df)[:, None] / typical,
            np.where(has_df[:, None] & (df > MIN_DF), df, 0),
            units[:, :, None] * inverse.mT * typical[:, None, :],
        )

    def moderate_components(
        self,
        *,
        follows_expression: bool,
        robust: bool,
        max_prior_df: float = np.inf,
        pooled_strata: Collection[int] = (),
    ) -> tuple[VarianceComponents, ModeratedVariances]:
        """Return the moderated components, and the moderated residual stratum.

        With `follows_expression`, the priors depend on the genes' order, which must be by mean expression.
        In the `pooled_strata`, only the excess over the finer strata limits the prior's df.
        """
        ranks = np.linspace(-1, 1, len(self.mean_squares))
        predictors: list[Floats] = [ranks, ranks**2, ranks**3] if follows_expression else []
        trend = _fit_prior_trend(predictors, self.mean_squares[:, -1], self.df[:, -1])
        residual = moderate_variances(
            self.mean_squares[:, -1] / trend, self.df[:, -1], robust=robust, max_prior_df=max_prior_df
        )
        squares = np.empty_like(self.mean_squares)
        df = np.empty_like(self.df)
        squares[:, -1] = residual.variances * trend
        df[:, -1] = residual.df
        for block in reversed(range(squares.shape[1] - 1)):
            # A gene's within-level variance predicts its between-level variance.
            predictors.insert(0, np.log(np.maximum(squares[:, block + 1], 1e-100)))
            mapping = self.to_variances[:, block, block:]
            finer = -np.sum(mapping[:, 1:] * squares[:, block + 1 :], axis=1) / mapping[:, 0]
            squares[:, block], df[:, block] = _moderate_block(
                predictors,
                self.mean_squares[:, block],
                self.df[:, block],
                finer_squares=finer if block in pooled_strata else 0,
                finer_df=float(np.median(df[:, block + 1])),
            )
        factors = self.to_variances * (squares * np.sqrt(2 / df))[:, None, :]
        variances = np.maximum(_multiply_vectors(self.to_variances, squares), 0)
        return VarianceComponents(variances, factors @ factors.mT), residual


def _moderate_block(
    predictors: Sequence[Floats], squares: Floats, df: Floats, finer_squares: Floats | float, finer_df: float
) -> tuple[Floats, Floats]:
    """Return the moderated mean squares between a block's levels, and their df.

    `finer_squares` is the part of their expectation that finer strata determine, with `finer_df`.
    """
    trend = _fit_prior_trend(predictors, squares, df)
    moderated = moderate_variances(squares / trend, df)
    # All genes are measured on the same levels and are correlated across them. The prior therefore has the
    # uncertainty of a variance among those levels, in addition to the spread between genes.
    fraction = np.clip(np.median(finer_squares / (moderated.prior_variance * trend)), 0, 1)
    uncertainty = (1 - fraction) ** 2 / np.median(df[df > 0]) + fraction**2 / finer_df
    prior_df = 1 / (1 / max(float(np.max(moderated.prior_df)), MIN_DF) + uncertainty)
    return (df * squares + prior_df * moderated.prior_variance * trend) / (df + prior_df), df + prior_df


def _build_component_equations(fit: RemlFit) -> tuple[Floats, Floats]:
    """Return the REML equations of the scaled variances: `information @ variances = observed`."""
    # The derivatives are for the total covariance and for each block; the residual's is the difference.
    n_genes, n_blocks = fit.ratios.shape
    change = np.tile(np.eye(n_blocks + 1), (n_genes, 1, 1))
    change[:, -1, :-1] = -fit.ratios / fit.units
    information = np.empty_like(change)
    information[:, :-1, :-1] = -fit.determinant_hessian
    information[:, -1, :-1] = information[:, :-1, -1] = fit.determinant_gradient
    information[:, -1, -1] = fit.df
    observed = np.column_stack([-fit.rss_gradient, np.ones(n_genes)]) * fit.df[:, None]
    return change @ information @ change.mT, _multiply_vectors(change, observed)


def _fit_prior_trend(predictors: Sequence[Floats], squares: Floats, df: Floats) -> Floats:
    """Return a scale for each gene's prior, log-linear in `predictors`."""
    is_usable = (df > 0) & (squares > VARIANCE_FLOOR * np.median(squares))
    n_predictors = min(len(predictors), int(is_usable.sum()) // MIN_GENES_PER_PREDICTOR)
    design = np.column_stack([np.ones(len(squares)), *predictors[:n_predictors]])
    slopes = np.linalg.lstsq(design[is_usable], np.log(squares[is_usable]))[0]
    return np.exp((design - design.mean(axis=0)) @ slopes)


def _multiply_vectors(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("...ij,...j->...i", matrices, vectors)
