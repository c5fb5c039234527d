"""Selection of the components associated only with the batch, and gene scores from their loadings."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.special import stdtr

from rnacov._analyses.pca import AnovaResult, compute_centered_basis
from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._engines.projection import compute_rank

# Components with an outcome p-value below this define the biology score.
BIOLOGY_P_THRESHOLD = 0.1
_MAX_LDA_COMPONENTS = 5
_MAX_WEAK_COMPONENTS = 3


@dataclass(frozen=True)
class GeneScores:
    """If no component is associated with the outcome, `epsilon` is NaN and `ratio` is the batch score."""

    batch: Floats
    biology: Floats
    ratio: Floats
    epsilon: float


def select_batch_components(
    scores: Floats,
    batch_columns: Floats,
    batch: AnovaResult,
    outcome: AnovaResult | None,
    batch_threshold: float,
    biology_threshold: float,
) -> tuple[str, Integers]:
    """Return the name of the first rule that selects any component, and the indices that it selects."""
    is_pure = batch.p_values < batch_threshold
    if outcome is not None:
        is_pure &= outcome.p_values > biology_threshold
    if is_pure.any():
        return "pure", np.flatnonzero(is_pure)
    if outcome is not None and (dominant := (batch.r2 > 2 * outcome.r2) & (batch.p_values < 0.2)).any():
        return "dominant", np.flatnonzero(dominant)
    if (weights := _compute_lda_weights(scores, batch_columns)) is not None:
        return "lda", np.sort(np.argsort(-weights)[:_MAX_LDA_COMPONENTS])
    weak = np.flatnonzero(batch.p_values < 0.5)[:_MAX_WEAK_COMPONENTS]
    return "weak" if len(weak) else "none", weak


def score_genes(
    loadings: Floats, variances: Floats, is_batch: Booleans, is_biology: Booleans, quantile: float
) -> GeneScores:
    def average_loadings(is_selected: Booleans) -> Floats:
        return np.abs(loadings[:, is_selected]) @ (variances[is_selected] / variances[is_selected].sum())

    batch = average_loadings(is_batch)
    biology = average_loadings(is_biology)
    if not is_biology.any():
        return GeneScores(batch, biology, batch, np.nan)
    epsilon = float(np.quantile(biology, quantile) or biology[biology > 0].min())
    return GeneScores(batch, biology, batch / (biology + epsilon), epsilon)


def compare_one_vs_rest(scores: Floats, batches: Integers) -> tuple[Floats, Integers]:
    """Return mean distances in standard deviations, and the numbers of Welch p-values below 0.05."""
    n_batches = int(batches.max()) + 1
    distances = np.full(n_batches, np.nan)
    n_significant = np.zeros(n_batches, int)
    if scores.size:
        standardized = scores / scores.std(axis=0, ddof=1)
        for batch in range(n_batches):
            members = standardized[batches == batch]
            rest = standardized[batches != batch]
            distances[batch] = np.abs(members.mean(axis=0) - rest.mean(axis=0)).mean()
            if min(len(members), len(rest)) > 1:
                n_significant[batch] = np.sum(_compute_welch_p_values(members, rest) < 0.05)
    return distances, n_significant


def _compute_welch_p_values(first: Floats, second: Floats) -> Floats:
    sizes = np.array([[len(first)], [len(second)]])
    # The floor keeps the test defined for a component that is constant on both sides.
    errors = np.maximum([first.var(axis=0, ddof=1), second.var(axis=0, ddof=1)], 1e-30) / sizes
    df = errors.sum(axis=0) ** 2 / np.sum(errors**2 / (sizes - 1), axis=0)
    return 2 * stdtr(df, -np.abs(first.mean(axis=0) - second.mean(axis=0)) / np.sqrt(errors.sum(axis=0)))


def _compute_lda_weights(scores: Floats, batch_columns: Floats) -> Floats | None:
    """Return each leading component's absolute coefficients, summed over Fisher's discriminants.

    The within-batch covariance must be invertible, which limits the components. Return None if fewer than two
    remain.
    """
    basis = compute_centered_basis(batch_columns)
    leading = scores[:, : len(scores) - basis.shape[1] - 2]
    n_leading = leading.shape[1]
    norms = np.linalg.norm(leading, axis=0)
    if n_leading < 2 or compute_rank(np.hstack([basis, leading])) < basis.shape[1] + n_leading:
        return None
    # The normalized components are orthonormal, so the two scatter matrices sum to the identity.
    between = basis.T @ (leading / norms)
    eigenvalues, directions = eigh(between.T @ between)
    is_discriminant = eigenvalues > 1e-12
    if not is_discriminant.any():
        return None
    within_sd = np.sqrt(np.maximum(1 - eigenvalues[is_discriminant], 1e-15))
    coefficients = directions[:, is_discriminant] / within_sd
    return np.abs(coefficients).sum(axis=1) / norms
