"""The variance of an effect adjusted for estimated factors, measured on null contrasts.

A pseudo-primary contrasts one sample or block with the rest, within the residual space, so its true effect is
0. The factors are re-estimated without it, and it is adjusted for them as the primary is. Its adjusted
effects estimate each gene's sampling variance. The residual variance would underestimate that, since the
factors were fitted to the same residuals.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from rnacov._analyses.surrogates.decomposition import compute_spectrum
from rnacov._analyses.surrogates.factors import LEADING_DIRECTIONS
from rnacov._analyses.surrogates.slope_mixture import StandardizedGenes
from rnacov._analyses.surrogates.whitening import WhitenedExpression
from rnacov._analyses.surrogates.within_blocks import extend_design
from rnacov._core.arrays import Floats
from rnacov._engines.blocks.replication import MIN_DF, build_effect_matrix
from rnacov._engines.mixed.strata import Strata
from rnacov._engines.moderation import ModeratedVariances, invert_trigamma, moderate_variances
from rnacov._engines.projection import (
    RANK_TOLERANCE,
    compute_column_basis,
    project_onto_basis,
    residualize,
    sum_column_squares,
)

# This many estimate a variance to within 5%, and the cost is cubic in their number.
MAX_PSEUDO_PRIMARIES = 1_000
_LOG_GRID = np.arange(-30, 60, 0.25)


class PseudoPrimaries:
    """`design` excludes `surrogates`, which vary within the `crossed` block levels. All are whitened."""

    def __init__(
        self,
        data: WhitenedExpression,
        design: Floats,
        surrogates: Floats,
        crossed: Floats,
        pooled_slopes: Collection[int] = (),
    ) -> None:
        self._pooled_slopes = pooled_slopes
        self._data = data
        self._design = design
        design = extend_design(design, crossed)
        self._residual_df = design.shape[0] - design.shape[1]
        residuals = residualize(data.values, design)
        self.factors = compute_column_basis(residualize(surrogates, design))
        loadings = self.factors.T @ residuals
        residual = sum_column_squares(residuals) - sum_column_squares(loadings)
        n_factors = self.factors.shape[1]
        residual_sd = data.estimate_residual_sd(residual, self._residual_df - n_factors)
        # A gene's leverage on the factors shrinks its pseudo-effects, but not its true effect.
        leverages = np.sum(compute_column_basis((loadings / residual_sd).T) ** 2, axis=1)
        self._shrinkage = np.maximum(1 - leverages, RANK_TOLERANCE) ** 2
        self._residual_sd = residual_sd
        self._spectrum = compute_spectrum(residuals, design, 1 / residual_sd)
        # Order by eigenvalue, independently of the order and scale of the surrogates.
        projected = self.factors.T @ self._spectrum.root
        eigenvalues, vectors = np.linalg.eigh(projected @ projected.T)
        self.factors = self.factors @ vectors[:, ::-1]
        self._eigenvalues = eigenvalues[::-1]

    def estimate_variance(
        self, effect: Floats, *, df_fraction: Floats | float = 1.0, robust: bool = False
    ) -> ModeratedVariances:
        """Return each gene's variance, relative to voom's, for an `effect` along whitened directions.

        `df_fraction` is the fraction of the residual df that each gene retains after the correction for
        zeros.
        """
        divisor = np.where(np.asarray(df_fraction) > 0, df_fraction, 1)
        squares = np.column_stack([mean_squares / divisor for mean_squares, _ in self._stratum_mean_squares])
        df = np.outer(
            np.broadcast_to(df_fraction, len(squares)), [df for _, df in self._stratum_mean_squares]
        )
        if len(self._stratum_mean_squares) == 1:
            return moderate_variances(squares[:, 0], df[:, 0], robust=robust)
        to_variances = np.linalg.inv(
            [self._compute_variance_coefficients(contrasts) for contrasts in self._null_contrasts.values()]
        )
        strata = Strata(squares, df, to_variances[None])
        pooled = [index for index, block in enumerate(self._null_contrasts) if block in self._pooled_slopes]
        components, residual = strata.moderate_components(
            follows_expression=self._data.are_counts, robust=robust, pooled_strata=pooled
        )
        variances, total_df = components.combine_variances(
            self._compute_variance_coefficients(compute_column_basis(effect))[None, None]
        )
        return replace(residual, variances=variances[:, 0], df=total_df[:, 0])

    def standardize_genes(self, term: Floats) -> StandardizedGenes:
        """Return the loadings and the effects along the orthonormal basis `term`, in residual SD units."""
        moderated = self.estimate_variance(term)
        unit = 1 / np.sqrt(moderated.variances * self._data.gene_variances)
        return StandardizedGenes(
            effects=term.T @ self._data.values * unit,
            loadings=self.factors.T @ self._data.values * unit,
            inverse_sd=unit,
            loading_variance=float(np.mean((self._residual_sd * unit) ** 2)),
            residual_df=self._residual_df,
            variance_df=float(np.median(moderated.df)),
        )

    def _compute_variance_coefficients(self, directions: Floats) -> Floats:
        """Return each variance component's coefficient for an effect along `directions`."""
        sample_level = replace(self._data.covariance, sample_weights=None).whiten(directions)
        projections = [*(levels.T @ directions for levels in self.blocks), sample_level]
        squares = np.array([np.sum(projections[stratum] ** 2) for stratum in self._null_contrasts])
        return squares / np.sum(directions**2)

    @cached_property
    def blocks(self) -> list[Floats]:
        """The whitened level indicators of each block, samples x levels."""
        covariance = self._data.covariance
        return [covariance.whiten(build_effect_matrix(effect).toarray()) for effect in covariance.blocks]

    @cached_property
    def _null_contrasts(self) -> dict[int, Floats]:
        """The pseudo-primaries by stratum index: each block that has replicates, then the samples.

        Each stratum is orthogonal to the coarser ones, which have larger variance.
        """
        by_stratum = {}
        coarser = self._design
        for stratum, effects in enumerate([*self.blocks, None]):
            contrasts = (
                _build_pooling_matrix(len(coarser)).toarray()
                if effects is None
                else effects @ _build_pooling_matrix(effects.shape[1])
            )
            residual = residualize(contrasts / np.linalg.norm(contrasts, axis=0), coarser)
            if np.sum(residual**2) > MIN_DF:
                by_stratum[stratum] = residual
            if effects is not None:
                coarser = np.column_stack([coarser, effects])
        return by_stratum

    @cached_property
    def _stratum_mean_squares(self) -> list[tuple[Floats, float]]:
        """The mean squares and df of each stratum."""
        return [self._compute_mean_squares(contrasts) for contrasts in self._null_contrasts.values()]

    def _compute_mean_squares(self, contrasts: Floats) -> tuple[Floats, float]:
        """Return mean squares and df over the columns of `contrasts`, each weighted by its df."""
        df = sum_column_squares(contrasts)
        is_nonzero = df > RANK_TOLERANCE
        weights = df[is_nonzero] / df[is_nonzero].sum()
        adjusted = self._adjust_contrasts(contrasts[:, is_nonzero] / np.sqrt(df[is_nonzero]))
        adjusted /= np.linalg.norm(adjusted, axis=0)
        # Each contrast's squared weights on the unwhitened samples, for averaging the voom variances.
        squared_weights = replace(self._data.covariance, sample_weights=None).whiten(adjusted) ** 2
        expected = (squared_weights / squared_weights.sum(axis=0)).T @ self._data.voom_variances
        squares = weights @ ((adjusted.T @ self._data.values) ** 2 / expected) / self._shrinkage
        weighted = adjusted * np.sqrt(weights)
        return squares, compute_effective_df(np.linalg.eigvalsh(self._compute_covariance(weighted)))

    def _compute_covariance(self, directions: Floats) -> Floats:
        """Return an average gene's covariance along `directions`, for the factors plus independent noise."""
        n_noise = self._residual_df - len(self._eigenvalues)
        residual_variance = (self._spectrum.eigenvalues.sum() - self._eigenvalues.sum()) / n_noise
        projected = self.factors.T @ directions
        return (
            residual_variance * directions.T @ directions
            + projected.T * (self._eigenvalues - residual_variance) @ projected
        )

    @cached_property
    def _leading_directions(self) -> Floats:
        """The subspace in which factors are re-estimated. With many samples they change little."""
        eigengenes = self._spectrum.eigengenes
        max_rank = np.abs(self.factors.T @ eigengenes).argmax(axis=1).max(initial=0) + 1
        n_directions = max(LEADING_DIRECTIONS**2 // len(eigengenes), 3 * max_rank, 3 * self.factors.shape[1])
        return eigengenes[:, :n_directions]

    def _adjust_contrasts(self, contrasts: Floats) -> Floats:
        """Return the sample weights that estimate the unit `contrasts`, adjusted for the factors."""
        inside, remainder = project_onto_basis(contrasts, self._leading_directions)
        norms = np.linalg.norm(remainder, axis=0)
        remainder /= np.where(norms > RANK_TOLERANCE, norms, np.inf)
        # Each pseudo-primary has its own coordinates: the leading directions, and its remainder.
        directions = np.vstack([inside, norms]).T
        eigenvalues = np.empty_like(directions)
        eigenvalues[:, :-1] = self._spectrum.eigenvalues[: len(inside)]
        eigenvalues[:, -1] = sum_column_squares(self._spectrum.root.T @ remainder)
        local_factors = np.empty((*directions.shape, self.factors.shape[1]))
        local_factors[:, :-1] = self._leading_directions.T @ self.factors
        local_factors[:, -1] = remainder.T @ self.factors
        adjusted = np.array(
            [
                _adjust_direction(*arguments)
                for arguments in zip(directions, eigenvalues, local_factors, strict=True)
            ]
        )
        return self._leading_directions @ adjusted[:, :-1].T + remainder * adjusted[:, -1]


def _adjust_direction(direction: Floats, eigenvalues: Floats, factors: Floats) -> Floats:
    """Adjust `direction` for factors re-estimated without it, in the eigenbasis of `eigenvalues`."""
    projector = np.outer(direction, direction)
    complement = np.eye(len(direction)) - projector
    # The last term makes the direction itself the first eigenvector.
    refit_eigenvalues, vectors = np.linalg.eigh(
        complement * eigenvalues @ complement - eigenvalues[0] * projector
    )
    # Among the other eigenvectors, take those closest to the model's factors.
    closest = 1 + np.argsort(-sum_column_squares(factors.T @ vectors[:, 1:]))[: factors.shape[1]]
    slopes = vectors[:, closest].T @ (eigenvalues * direction) / refit_eigenvalues[closest]
    return direction - vectors[:, closest] @ slopes


def _build_pooling_matrix(n_units: int) -> sparse.csr_array:
    """Return units x pseudo-primaries. Above `MAX_PSEUDO_PRIMARIES`, units pool with alternating signs."""
    rounds, indices = np.divmod(np.arange(n_units), MAX_PSEUDO_PRIMARIES)
    return sparse.csr_array(((-1.0) ** rounds, (np.arange(n_units), indices)))


def compute_effective_df(weights: Floats) -> float:
    """Return the df of the χ² whose log has the variance of the log of a sum of χ²(1) with `weights`.

    Moderation fits log variances, so Satterthwaite's df, which match the sum itself, would bias it.
    """
    weights = np.maximum(weights, 0) / weights.sum()
    # For an exponential E and the sum Q, the probability that E / Q exceeds t is the Laplace transform of Q.
    terms = 2 * np.outer(np.exp(_LOG_GRID), weights)
    density = np.exp(-np.log1p(terms).sum(axis=1) / 2) * (terms / (1 + terms)).sum(axis=1)
    mean = np.average(_LOG_GRID, weights=density)
    variance = np.average((_LOG_GRID - mean) ** 2, weights=density) - np.pi**2 / 6
    return 2 * invert_trigamma(float(variance))
