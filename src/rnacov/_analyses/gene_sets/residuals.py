"""Residuals whose covariance between genes is that of a contrast's estimates under the null hypothesis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rnacov._core.arrays import Floats, Integers
from rnacov._core.errors import DesignError
from rnacov._engines.blocks.replication import RandomEffect, build_effect_matrix
from rnacov._engines.kernels.jit import inline_kernel, kernel
from rnacov._engines.projection import RANK_TOLERANCE, compute_residual_basis
from rnacov._engines.voom.weights import LinearFit

# Independent errors average out over a set's genes, and block effects do not. So df are also computed for a
# set with this ratio of between-block to within-block variance.
_BLOCK_VARIANCE_RATIO = 10
# The fraction of a contrast's variance that may be inestimable from the residuals.
_MAX_INESTIMABLE_FRACTION = 0.01


@dataclass(frozen=True)
class Residuals:
    """`values` are directions x genes. A gene's or a set's sum of squares is a variance with `df`."""

    values: Floats
    df: float


def compute_sample_residuals(fit: LinearFit) -> Residuals:
    """Return the weighted residuals of independent samples."""
    df = fit.design.shape[0] - fit.design.shape[1]
    return Residuals(_compute_weighted_residuals(fit) / np.sqrt(df), df)


def compute_qr_residuals(fit: LinearFit, order: Integers) -> Residuals:
    """Return them in the basis from each gene's QR decomposition, as in Wu and Smyth (2012).

    With weights, the bases differ slightly between genes, and depend on the `order` of the samples.
    """
    df = fit.design.shape[0] - fit.design.shape[1]
    coordinates = np.empty((fit.weights.shape[1], df))
    columns = np.ascontiguousarray(fit.design.T)
    _apply_householder(columns, fit.expression.centred, fit.weights, order, coordinates)
    coordinates /= np.sqrt(df)
    return Residuals(coordinates.T, df)


def compute_stratified_residuals(
    fit: LinearFit, contrast: Floats, blocks: Sequence[RandomEffect]
) -> Residuals:
    """Return between- and within-block residuals, weighted like the variance of `contrast`.

    `blocks` has the random intercepts and slopes. The sum of squares is unbiased for any variance
    components (MINQUE), so each set may have its own correlation.
    """
    whitening = replace(fit.covariance, sample_weights=None).whiten(np.eye(len(fit.design)))
    precisions = np.mean(fit.weights / fit.weights.mean(axis=0), axis=1)
    weighting = whitening * np.sqrt(precisions)
    design = weighting @ fit.design
    estimator = contrast @ np.linalg.pinv(design)
    estimator /= np.linalg.norm(estimator)
    basis = compute_residual_basis(design)
    # The residual errors and the effects of each blocking factor, after whitening.
    sources = [whitening, *(weighting @ build_effect_matrix(effect) for effect in blocks)]
    targets = np.array([np.sum((estimator @ source) ** 2) for source in sources])
    covariances = np.array([part @ part.T for part in (basis.T @ source for source in sources)])
    directions = _compute_minque_directions(covariances, targets)
    values = (basis @ directions).T @ whitening @ _compute_weighted_residuals(fit)
    return Residuals(values, _compute_min_df(directions.T @ covariances @ directions))


def _compute_weighted_residuals(fit: LinearFit) -> Floats:
    coefficients = fit.estimate_contrasts(np.eye(fit.design.shape[1])).estimates
    return (fit.expression.centred - fit.design @ coefficients) * np.sqrt(fit.weights)


@kernel
def _apply_householder(
    columns: Floats, values: Floats, weights: Floats, order: Integers, out: Floats
) -> None:
    """Apply Householder reflections to each gene's weighted design and values. `out` is genes x df."""
    n_columns, n_samples = columns.shape
    work = np.empty((n_columns + 1, n_samples))
    for gene in range(len(out)):
        for index in range(n_samples):
            sample = order[index]
            root = np.sqrt(weights[sample, gene])
            for column in range(n_columns):
                work[column, index] = root * columns[column, sample]
            work[n_columns, index] = root * values[sample, gene]
        for column in range(n_columns):
            _eliminate_column(work, column)
        for index in range(n_columns, n_samples):
            out[gene, index - n_columns] = work[n_columns, index]


@inline_kernel
def _eliminate_column(work: Floats, first: int) -> None:
    """Apply to the later rows the reflection that zeroes row `first` beyond the diagonal."""
    for index in range(first):  # Zeroing these lets the loops vectorize over whole rows.
        work[first, index] = 0
    norm = np.copysign(np.sqrt(_dot_rows(work, first, first)), work[first, first])
    work[first, first] += norm
    for later in range(first + 1, len(work)):
        factor = _dot_rows(work, first, later) / (norm * work[first, first])
        for index in range(work.shape[1]):
            work[later, index] -= factor * work[first, index]


@inline_kernel
def _dot_rows(work: Floats, first: int, other: int) -> float:
    total = 0.0
    for index in range(work.shape[1]):
        total += work[first, index] * work[other, index]
    return total


def _compute_minque_directions(covariances: Floats, targets: Floats) -> Floats:
    """Return directions whose expected sum of squares under each of `covariances` is in `targets`."""
    flat = covariances.reshape(len(covariances), -1)
    gram = flat @ flat.T
    mixture = np.linalg.lstsq(gram, targets, rcond=RANK_TOLERANCE**2)[0]
    if np.abs(gram @ mixture - targets).max() > _MAX_INESTIMABLE_FRACTION * targets.sum():
        raise DesignError("It compares blocks, and the model leaves no replicates between them.")
    eigenvalues, directions = np.linalg.eigh(np.tensordot(mixture, covariances, 1))
    # Crossed or unbalanced blocks give negative eigenvalues. Dropping them is conservative.
    is_positive = eigenvalues > RANK_TOLERANCE * eigenvalues.max()
    return directions[:, is_positive] * np.sqrt(eigenvalues[is_positive])


def _compute_min_df(covariances: Floats) -> float:
    """Return the smallest Satterthwaite df: of the residual alone, or with any one block effect."""
    residual = covariances[0]
    cases = [residual, *(residual + _BLOCK_VARIANCE_RATIO * covariance for covariance in covariances[1:])]
    return min(float(np.trace(covariance) ** 2 / np.sum(covariance**2)) for covariance in cases)
