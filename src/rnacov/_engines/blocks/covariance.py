"""The sample covariance that is common to all genes: sample weights and within-block correlations."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from rnacov._core.arrays import Floats, Integers
from rnacov._engines.blocks.replication import RandomEffect, build_effect_matrix, build_indicator_matrix
from rnacov._engines.kernels.normal_equations import LowRankCorrection
from rnacov._engines.projection import RANK_TOLERANCE, compute_column_basis


def compute_inverse_scale(size: Integers, ratio: Floats | float) -> Floats:
    """Return `scale` such that the inverse of `I + ratio * 11'` is `I - scale * 11'`."""
    return ratio / (1 + size * ratio)


@dataclass(frozen=True, eq=False)
class CovarianceStructure:
    """The correlation of two samples is the sum of `correlations` over the blocks that contain both.

    `blocks` has the random intercepts by ascending number of levels, then any numeric slopes, whose terms are
    multiplied by the two samples' coefficients. The finest intercept is inverted in closed form, and the
    others are a low-rank update to it.
    """

    blocks: tuple[RandomEffect, ...] = ()
    correlations: tuple[float, ...] = ()
    sample_weights: Floats | None = None

    @property
    def correlation(self) -> float:
        """The correlation of two samples that have the same level in every block."""
        return sum(self.correlations)

    @cached_property
    def low_rank_correction(self) -> LowRankCorrection:
        if not self.blocks:
            return LowRankCorrection(np.empty(0, np.int64), np.zeros(1, np.int64), np.empty(0), np.empty(0))
        levels, correlation = self._finest_block
        terms = build_indicator_matrix(levels).tocsc()
        scales = compute_inverse_scale(np.bincount(levels), correlation / (1 - self.correlation))
        if len(self.blocks) > 1:  # By Woodbury's identity.
            solved = self._apply_finest_power(self._coarse_factor, -1)
            inner = np.linalg.cholesky(np.eye(solved.shape[1]) + self._coarse_factor.T @ solved)
            terms = sparse.hstack([terms, sparse.csc_array(np.linalg.solve(inner, solved.T).T)], format="csc")
            scales = np.append(scales, np.full(len(inner), 1 - self.correlation))
        return LowRankCorrection(terms.indices.astype(int), terms.indptr.astype(int), terms.data, scales)

    def select_samples(self, rows: Integers) -> CovarianceStructure:
        blocks = tuple(
            np.unique(effect[rows], return_inverse=True)[1]
            if isinstance(effect, np.ndarray)
            else effect[rows]
            for effect in self.blocks
        )
        weights = None if self.sample_weights is None else self.sample_weights[rows]
        return CovarianceStructure(blocks, self.correlations, weights)

    def keep_finest_block(self) -> CovarianceStructure:
        levels, correlation = self._finest_block
        return replace(self, blocks=(levels,), correlations=(correlation,))

    def whiten(self, values: Floats) -> Floats:
        """Transform the rows of `values` to be uncorrelated with equal variance."""
        if self.sample_weights is not None:
            values = values * np.sqrt(self.sample_weights, dtype=values.dtype)[:, None]
        return self._apply_correlation_power(values, -0.5)

    def project_whitened(self, basis: Floats, values: Floats) -> Floats:
        """Return `basis.T @ whiten(values)`, without copying `values`."""
        transformed = self._apply_correlation_power(basis, -0.5)
        if self.sample_weights is not None:
            transformed = transformed * np.sqrt(self.sample_weights)[:, None]
        return transformed.T.astype(values.dtype) @ values

    def unwhiten(self, values: Floats) -> Floats:
        values = self._apply_correlation_power(values, 0.5)
        return values if self.sample_weights is None else values / np.sqrt(self.sample_weights)[:, None]

    def _apply_correlation_power(self, values: Floats, power: float) -> Floats:
        if not self.blocks:
            return values
        result = self._apply_finest_power(values, power)
        if len(self.blocks) > 1:
            eigenvalues, vectors = self._coarse_eigensystem
            exact = vectors * eigenvalues**power - self._apply_finest_power(vectors, power)
            result += exact.astype(values.dtype) @ (vectors.T.astype(values.dtype) @ values)
        return result

    def _apply_finest_power(self, values: Floats, power: float) -> Floats:
        # The matrix has two eigenvalues per level: one for its mean, and one for all deviations from it.
        levels, correlation = self._finest_block
        sizes = np.bincount(levels)
        within = (1 - self.correlation) ** power
        between = (1 - self.correlation + sizes * correlation) ** power
        coefficients = ((between - within) / sizes).astype(values.dtype)[levels]
        scaled_sums = sparse.csr_array((coefficients, (levels, np.arange(len(values))))) @ values
        return within * values + scaled_sums[levels]

    @cached_property
    def _finest_block(self) -> tuple[Integers, float]:
        """The levels and the correlation of the last random intercept."""
        pairs = zip(self.blocks, self.correlations, strict=True)
        return [(effect, value) for effect, value in pairs if isinstance(effect, np.ndarray)][-1]

    @cached_property
    def _coarse_factor(self) -> Floats:
        """A factor F such that `F @ F.T` is the coarser blocks' term of the correlation matrix."""
        pairs = zip(self.blocks, self.correlations, strict=True)
        coarse = [(effect, value) for effect, value in pairs if effect is not self._finest_block[0]]
        return np.hstack([build_effect_matrix(effect).toarray() * value**0.5 for effect, value in coarse])

    @cached_property
    def _coarse_eigensystem(self) -> tuple[Floats, Floats]:
        """The correlation matrix's eigenvalues and eigenvectors in the subspace that the coarser blocks
        affect.
        """
        levels = self._finest_block[0]
        sizes = np.bincount(levels)[levels, None]
        norms = np.linalg.norm(self._coarse_factor, axis=0)
        members = self._coarse_factor / np.where(norms > 0, norms, 1)
        means = (build_indicator_matrix(levels).T @ members)[levels] / sizes
        # Each part lies in one eigenspace of the finest block's matrix.
        parts = [members - means, *(means * (sizes == size) for size in np.unique(sizes))]
        # A column of rounding errors would not lie in that eigenspace.
        parts = [part[:, np.linalg.norm(part, axis=0) > RANK_TOLERANCE**1.5] for part in parts]
        basis = np.hstack([compute_column_basis(part) for part in parts])
        products = basis.T @ self._coarse_factor
        projected = basis.T @ self._apply_finest_power(basis, 1) + products @ products.T
        eigenvalues, vectors = np.linalg.eigh(projected)
        return eigenvalues, basis @ vectors


INDEPENDENT = CovarianceStructure()
