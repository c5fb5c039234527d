"""The contribution of each independent unit, such as a donor, to the error of a contrast's estimate.

An estimate is a weighted sum of samples, and the same sum over one unit's residuals estimates that unit's
contribution. Contributions add across groups within a unit, which gives the variance of any combination of
the groups' estimates under any correlation (Liang and Zeger 1986).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from rnacov._analyses.shared_effects.division import divide_or_zero
from rnacov._core.arrays import Floats, Integers
from rnacov._engines.projection import orthonormalize, project_onto_basis, sum_column_squares
from rnacov._engines.voom.weights import LinearFit

_BATCH_SIZE = 2**20
# A smaller fraction of the variance is rounding error.
_RELATIVE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class UnitErrors:
    """The errors of one contrast in one group. Variances are model-based, from the precision weights."""

    errors: Floats
    """Genes x units, corrected for the shrinkage of residuals (Bell and McCaffrey 2002)."""
    unit_variances: Floats
    """The variances of `errors`. Zero if a unit has no weight in the estimate, or is fitted exactly."""
    variances: Floats
    """The variance of each gene's estimate."""
    redundancy: Floats
    """The factor by which correlated residuals reduce the degrees of freedom."""
    covariance_root: Floats
    """Units x units: the symmetric root of the errors' covariance in a typical gene."""
    bias_correction: float
    """The factor by which `errors` underestimate the variance in the absence of block effects."""

    def rescale(self, typical_variance: float, inflation: Floats) -> UnitErrors:
        """Scale to the group's `typical_variance`, and multiply each gene's variances by its `inflation`."""
        return replace(
            self,
            errors=self.errors * np.sqrt(inflation)[:, None],
            unit_variances=self.unit_variances * (typical_variance * inflation)[:, None],
            variances=self.variances * typical_variance * inflation,
        )


def compute_unit_errors(fit: LinearFit, contrast: Floats, units: Integers, n_units: int) -> UnitErrors:
    """Compute the errors of `contrast`, over the design's columns. `units` has each sample's unit."""
    n_samples, n_genes = fit.weights.shape
    members = sparse.csr_array((np.ones(n_samples), (units, np.arange(n_samples))), (n_units, n_samples))
    chunks = np.array_split(np.arange(n_genes), min(1 + n_genes * fit.design.size // _BATCH_SIZE, n_genes))
    parts = []
    for genes in chunks:
        sums = _sum_by_unit(fit, fit.weights[:, genes], fit.expression.centred[:, genes], contrast, members)
        parts.append((sums.errors, sums.unit_variances, sums.variances, sums.compute_redundancy()))
    errors, unit_variances, variances, redundancy = map(np.concatenate, zip(*parts, strict=True))
    typical_weights = np.exp(np.log(fit.weights).mean(axis=1, keepdims=True))
    typical = _sum_by_unit(fit, typical_weights, np.zeros((n_samples, 1)), contrast, members)
    correction = _compute_bias_correction(fit, typical_weights, contrast, members, typical.unit_variances[0])
    covariance_root = typical.compute_covariance_root()
    return UnitErrors(errors, unit_variances, variances, redundancy, covariance_root, correction)


@dataclass(frozen=True)
class _UnitSums:
    """A gene's errors have the covariance `diag(unit_variances + |fitted|²) - fitted @ fitted.T`."""

    errors: Floats
    unit_variances: Floats
    variances: Floats
    fitted: Floats
    """Genes x units x columns: the projection of each unit's error onto the design."""

    def compute_redundancy(self) -> Floats:
        """Return the sum of all squared covariances, divided by that of the squared variances."""
        all_pairs = np.square(self.fitted.mT @ self.fitted).sum(axis=(1, 2))
        diagonal = np.square(np.square(self.fitted).sum(axis=2)).sum(axis=1)
        off_diagonal = np.maximum(all_pairs - diagonal, 0)
        return 1 + divide_or_zero(off_diagonal, np.square(self.unit_variances).sum(axis=1))

    def compute_covariance_root(self) -> Floats:
        covariance = -self.fitted[0] @ self.fitted[0].T
        np.fill_diagonal(covariance, self.unit_variances[0])
        eigenvalues, directions = np.linalg.eigh(covariance)
        return (directions * np.sqrt(np.maximum(eigenvalues, 0))) @ directions.T


def _sum_by_unit(
    fit: LinearFit, weights: Floats, values: Floats, contrast: Floats, members: sparse.csr_array
) -> _UnitSums:
    basis, influence, residuals = _fit_whitened(fit, weights, values, contrast)
    unit_variances = (members @ influence**2).T
    variances = unit_variances.sum(axis=1)
    fitted = members @ (basis * influence[:, :, None]).reshape(len(basis), -1)
    fitted = fitted.reshape(-1, *basis.shape[1:]).swapaxes(0, 1)
    residual_variances = unit_variances - np.square(fitted).sum(axis=2)
    unit_variances[residual_variances <= _RELATIVE_TOLERANCE * variances[:, None]] = 0
    scale = np.sqrt(divide_or_zero(unit_variances, residual_variances))
    errors = (members @ (influence * residuals)).T
    return _UnitSums(errors * scale, unit_variances, variances, fitted * scale[:, :, None])


def _compute_bias_correction(
    fit: LinearFit, weights: Floats, contrast: Floats, members: sparse.csr_array, unit_variances: Floats
) -> float:
    """Correct for the correlation between units that whitening for a crossed block induces."""
    basis, influence, _ = _fit_whitened(fit, weights, np.zeros_like(weights), contrast)
    by_unit = project_onto_basis(members.toarray().T * influence, basis[:, 0])[1]
    ratios = divide_or_zero(sum_column_squares(_whiten_blocks(fit, by_unit)), sum_column_squares(by_unit))
    estimated = unit_variances @ ratios
    expected = unit_variances.sum() * np.sum(_whiten_blocks(fit, influence) ** 2) / np.sum(influence**2)
    return float(expected / estimated) if expected > estimated else 1.0


def _fit_whitened(
    fit: LinearFit, weights: Floats, values: Floats, contrast: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return, as samples x genes, an orthonormal design basis, the estimator's weights and the residuals."""
    columns, inverse_triangle = orthonormalize(fit.design)
    roots = np.sqrt(weights)
    weighted = roots[:, :, None] * columns[:, None, :]
    designs = _whiten_blocks(fit, weighted.reshape(len(columns), -1)).reshape(weighted.shape).swapaxes(0, 1)
    inverse_roots = np.linalg.inv(np.linalg.cholesky(designs.mT @ designs))
    bases = designs @ inverse_roots.mT
    influence = bases @ (inverse_roots @ (contrast @ inverse_triangle))[:, :, None]
    whitened = _whiten_blocks(fit, roots * values).T[:, :, None]
    residuals = whitened - bases @ (bases.mT @ whitened)
    return bases.swapaxes(0, 1), influence[:, :, 0].T, residuals[:, :, 0].T


def _whiten_blocks(fit: LinearFit, values: Floats) -> Floats:
    """Whiten for the blocks only, since the precision weights include any sample weights."""
    return replace(fit.covariance, sample_weights=None).whiten(values)
