"""Factor analysis of the residuals, with each gene scaled by its residual SD."""

from functools import cached_property

import numpy as np

from rnacov._analyses.surrogates.count import FactorCount, get_max_surrogates
from rnacov._analyses.surrogates.decomposition import compute_gram, compute_spectrum
from rnacov._analyses.surrogates.whitening import WhitenedExpression
from rnacov._core.arrays import Floats
from rnacov._engines.projection import residualize, sum_column_squares

# A factor's eigenvalue is at least this many times the largest that noise alone would give.
FACTOR_MARGIN = 1.75
# Each factor slows every fit, and real spectra decay without a gap.
MAX_FACTORS = 30
# At least this proportion of the spectrum is treated as noise.
MIN_NOISE_PROPORTION = 0.5
# With many samples, only the leading directions are decomposed, and the rest are pooled.
LEADING_DIRECTIONS = 3 * MAX_FACTORS


class FactorAnalysis:
    """The residuals of an unwhitened `design`. `n_requested` allows more than `MAX_FACTORS` factors."""

    def __init__(self, data: WhitenedExpression, design: Floats, n_requested: int = 0) -> None:
        self.data = data
        self.design = data.covariance.whiten(design)
        self.df = design.shape[0] - design.shape[1]
        residuals = residualize(data.values, self.design)
        self._squares = sum_column_squares(residuals)
        # Rescaling the genes moves a factor only among the leading directions.
        directions = compute_spectrum(
            residuals, self.design, 1 / data.estimate_residual_sd(self._squares, self.df)
        ).eigengenes
        self.leading = directions[:, : max(LEADING_DIRECTIONS, 3 * n_requested)]
        self.n_directions = self.leading.shape[1]
        self._coordinates = self.leading.T @ residuals
        self._residual_sds: dict[int, Floats] = {}

    def estimate_residual_sd(self, n_factors: int) -> Floats:
        """Return each gene's residual SD after removing `n_factors` factors."""
        if n_factors not in self._residual_sds:
            explained = sum_column_squares(self._coordinates[:n_factors])
            self._residual_sds[n_factors] = self.data.estimate_residual_sd(
                self._squares - explained, self.df - n_factors
            )
        return self._residual_sds[n_factors]

    def estimate_factors(self, n_factors: int) -> Floats:
        """Return `n_factors` orthonormal factors, re-estimated with the genes scaled by residual SD."""
        vectors = np.linalg.eigh(self._compute_scaled_gram(n_factors))[1]
        return self.leading @ vectors[:, ::-1][:, :n_factors]

    def _compute_scaled_gram(self, n_factors: int) -> Floats:
        return compute_gram(self._coordinates, 1 / self.estimate_residual_sd(n_factors)) / len(self._squares)

    @cached_property
    def count(self) -> FactorCount:
        """The largest count whose last factor exceeds noise. In an upward search, factors mask others."""
        noise_edge = (1 + (self.df / len(self._squares)) ** 0.5) ** 2
        n_remaining = np.maximum(self.df - 1 - np.arange(self.n_directions), 1)
        n_factors = min(
            MAX_FACTORS, int(self.n_directions * (1 - MIN_NOISE_PROPORTION)), get_max_surrogates(self.design)
        )
        while True:
            eigenvalues = np.linalg.eigvalsh(self._compute_scaled_gram(n_factors))[::-1]
            total = float(np.mean(self._squares / self.estimate_residual_sd(n_factors) ** 2))
            thresholds = FACTOR_MARGIN * noise_edge * (total - np.cumsum(eigenvalues)) / n_remaining
            n_significant = int(np.flatnonzero((eigenvalues >= thresholds)[:n_factors]).max(initial=-1)) + 1
            if n_significant == n_factors:
                break
            n_factors = n_significant
        # The last eigenvalue has none after it to be compared with.
        observed = eigenvalues[: self.df - 1] / (total or 1)
        return FactorCount(
            n_factors, observed, thresholds[: self.df - 1] / (total or 1), np.full(len(observed), np.nan)
        )
