"""Relevance of terms adjusted for latent factors, which could otherwise mask or mimic a term."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from rnacov._analyses.selection.approximate_replicates import WhitenedResiduals
from rnacov._analyses.selection.relevance import compute_columnwise_relevance
from rnacov._analyses.surrogates.decomposition import compute_spectrum
from rnacov._analyses.surrogates.factors import FactorAnalysis
from rnacov._core.arrays import Floats, Integers
from rnacov._engines.projection import compute_column_basis, residualize, sum_column_squares


class LatentAdjustedScorer:
    """Scores terms in models that contain latent factors. All genes use the same sample weights, for speed.

    The factors are estimated given all `terms`, so pseudo-variables and candidates are treated equally.
    `analysis` is of the model without `terms`, so that the residual variances favour neither kind.
    """

    def __init__(self, analysis: FactorAnalysis, n_factors: int, terms: Sequence[Floats]) -> None:
        self._analysis = analysis
        self._n_factors = n_factors
        residuals = residualize(analysis.data.values, analysis.design)
        self._root = compute_spectrum(
            residuals, analysis.design, 1 / analysis.estimate_residual_sd(analysis.count.n_sv)
        ).root
        values = residuals / np.sqrt(analysis.data.gene_variances)
        self._squares = sum_column_squares(values)
        # Replicates only set the threshold, for which single precision is enough.
        self._single_values = values.astype(np.float32)
        self._without_pseudo: LatentAdjustedScorer | None = None
        self._project_terms(terms, values)

    def with_columns(self, columns: Floats) -> LatentAdjustedScorer:
        """Return a scorer with each of `columns` as an additional term."""
        extended = copy(self)
        extended._without_pseudo = self
        extended._project_terms([*self.terms, *columns.T[:, :, None]], self._single_values)
        return extended

    def compute_residuals(self, strongest: Integers) -> WhitenedResiduals:
        """Return the whitened residuals, which do not depend on `strongest`."""
        return WhitenedResiduals(
            self._single_values, self._analysis.data.covariance, self._build_fixed_columns
        )

    def _build_fixed_columns(self, pseudo_variables: Floats) -> Floats:
        factors = self._estimate_factors(np.hstack([self._whitened, pseudo_variables]))
        return np.column_stack([self._analysis.design, factors])

    def _project_terms(self, terms: Sequence[Floats], values: Floats) -> None:
        """Store the coordinates of `values` on one basis that spans every submodel of `terms`."""
        self.terms = tuple(terms)
        self._whitened = self._analysis.data.covariance.whiten(np.hstack(self.terms))
        factors = self._estimate_factors(self._whitened)
        columns = residualize(self._whitened, np.column_stack([self._analysis.design, factors]))
        basis = compute_column_basis(columns)
        coordinates = np.column_stack([basis, factors]).T.astype(values.dtype) @ values
        self._coordinates = coordinates[: basis.shape[1]]
        self._full_model_rss: Floats = np.maximum(self._squares - sum_column_squares(coordinates), 0).astype(
            values.dtype
        )
        projected = basis.T @ self._root
        self._products = projected @ projected.T
        self._columns = basis.T @ columns
        self._edges = np.cumsum([0, *(term.shape[1] for term in terms)])

    def _estimate_factors(self, columns: Floats) -> Floats:
        """Estimate factors orthogonally to the whitened `columns`, and extend them to all residuals."""
        if self._n_factors == 0:
            return columns[:, :0]
        design = np.column_stack([self._analysis.design, columns])
        basis = compute_column_basis(residualize(self._analysis.leading, design))
        projected = basis.T @ self._root
        vectors = np.linalg.eigh(projected @ projected.T)[1]
        return compute_column_basis(self._root @ (projected.T @ vectors[:, ::-1][:, : self._n_factors]))

    def __call__(self, active: Sequence[int]) -> Floats:
        if self._without_pseudo is not None and active[-1] < len(self._without_pseudo.terms):
            return self._without_pseudo(active)
        column_counts = np.diff(self._edges)[list(active)]
        indices = np.concatenate([np.arange(self._edges[term], self._edges[term + 1]) for term in active])
        basis, triangle = np.linalg.qr(self._columns[:, indices], mode="complete")
        inside, outside = np.split(basis.T, [len(indices)])
        unique = _compute_unique_directions(triangle[: len(indices)], column_counts) @ inside
        for stop, column_count in zip(
            np.cumsum(column_counts)[column_counts > 1], column_counts[column_counts > 1], strict=True
        ):
            # A term's principal directions do not depend on how it is coded.
            rows = unique[stop - column_count : stop]
            rows[:] = np.linalg.eigh(rows @ self._products @ rows.T)[1].T @ rows
        directions = np.vstack([unique, outside])
        estimates, omitted = np.split(
            directions.astype(self._coordinates.dtype) @ self._coordinates, [len(indices)]
        )
        rss = self._full_model_rss + sum_column_squares(omitted)
        return compute_columnwise_relevance(
            estimates, rss, column_counts, self._analysis.df - self._n_factors - len(indices)
        )


def _compute_unique_directions(triangle: Floats, column_counts: Integers) -> Floats:
    """Return orthonormal rows that span each term's unique contribution, from the QR factor `triangle`."""
    inverse = np.linalg.inv(triangle)
    terms = np.repeat(np.arange(len(column_counts)), column_counts)
    within_terms = (inverse @ inverse.T) * (terms[:, None] == terms)
    return np.linalg.solve(np.linalg.cholesky(within_terms), inverse)
