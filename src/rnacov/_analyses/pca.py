"""Principal component analysis, and the analysis of variance of components."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from rnacov._analyses.surrogates.decomposition import ROUNDING_TOLERANCE, compute_gram
from rnacov._analyses.surrogates.f_test import compute_f_p_values
from rnacov._core.arrays import Floats
from rnacov._engines.projection import compute_column_basis, sum_column_squares


@dataclass(frozen=True)
class PrincipalComponents:
    """`scores` are samples x components, by decreasing variance. The total is over all genes."""

    scores: Floats
    total_sum_of_squares: float

    @property
    def variance_proportions(self) -> Floats:
        return sum_column_squares(self.scores) / self.total_sum_of_squares

    def compute_loadings(self, centered: Floats) -> Floats:
        """Return genes x components, with unit-norm columns."""
        return ((self.scores / sum_column_squares(self.scores)).T @ centered).T


@dataclass(frozen=True)
class AnovaResult:
    r2: Floats
    p_values: Floats


def compute_principal_components(centered: Floats, max_components: int) -> PrincipalComponents:
    """Compute up to `max_components` of `centered`, unscaled genes. Those with zero variance are omitted."""
    is_wide = centered.shape[0] <= centered.shape[1]
    gram = compute_gram(centered if is_wide else centered.T)
    size = len(gram)
    total = float(np.trace(gram))
    eigenvalues, vectors = eigh(gram, subset_by_index=(max(size - max_components, 0), size - 1))
    kept = np.flatnonzero(eigenvalues > ROUNDING_TOLERANCE * total)[::-1]
    scores = vectors[:, kept] * np.sqrt(eigenvalues[kept]) if is_wide else centered @ vectors[:, kept]
    # The sign of an eigenvector is arbitrary, so each score is given positive skewness.
    return PrincipalComponents(scores * np.where(np.sum(scores**3, axis=0) < 0, -1, 1), total)


def compute_centered_basis(columns: Floats) -> Floats:
    """Return an orthonormal basis of `columns` that is orthogonal to the intercept."""
    return compute_column_basis(columns - columns.mean(axis=0))


def compute_anova(columns: Floats, responses: Floats) -> AnovaResult:
    """Regress each of the `responses` on an intercept and `columns`."""
    basis = compute_centered_basis(columns)
    centered = responses - responses.mean(axis=0)
    explained = sum_column_squares(basis.T @ centered)
    total = sum_column_squares(centered)
    df = basis.shape[1]
    r2 = np.minimum(explained / np.where(total > 0, total, 1), 1)
    return AnovaResult(r2, compute_f_p_values(explained, total, df, len(basis) - 1 - df))


def compute_term_association(first: Floats, second: Floats) -> tuple[float, float]:
    """Return the mean squared canonical correlation of two terms, and the p-value of Pillai's trace.

    It equals Cramér's V² for two factors, and R² if either term has one column.
    """
    cosines = compute_centered_basis(first).T @ compute_centered_basis(second)
    n_pairs, max_df = sorted(cosines.shape)
    proportion = np.minimum([np.sum(cosines**2) / n_pairs], 1)
    residual_df = n_pairs * (len(first) - 1 - max_df)
    p_values = compute_f_p_values(proportion, np.ones(1), cosines.size, residual_df)
    return float(proportion[0]), float(p_values[0])
