"""Relevance by the published method, which refits voom for every model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rnacov._analyses.selection.approximate_replicates import WhitenedResiduals
from rnacov._analyses.selection.relevance import compute_relevance
from rnacov._analyses.surrogates.whitening import WhitenedExpression
from rnacov._core.arrays import Floats, Integers
from rnacov._engines.blocks.covariance import CovarianceStructure
from rnacov._engines.projection import residualize
from rnacov._engines.voom.expression import Expression
from rnacov._engines.voom.weights import LinearFit, fit_voom

# Maps the indices of the terms in a model to their relevance in that model.
type Scorer = Callable[[Sequence[int]], Floats]


@dataclass(frozen=True)
class RefitScorer:
    """Scores terms in a model that also has the `fixed` columns."""

    expression: Expression
    fixed: Floats
    terms: tuple[Floats, ...]
    covariance: CovarianceStructure

    def with_columns(self, columns: Floats) -> RefitScorer:
        """Return a scorer with each of `columns` as an additional term."""
        return replace(self, terms=(*self.terms, *columns.T[:, :, None]))

    def to_single_precision(self, stride: int = 1) -> RefitScorer:
        """Return a float32 scorer of every `stride`-th gene."""
        return replace(self, expression=self.expression.to_single_precision(stride))

    def compute_residuals(self, strongest: Integers) -> WhitenedResiduals:
        """Return whitened residuals under the voom weights of a model of the leading terms in `strongest`.

        Gene-specific weights enter to first order, which is accurate with at least ten samples per column.
        """
        column_counts = np.cumsum([self.terms[index].shape[1] for index in strongest])
        data = WhitenedExpression.from_weighted_fit(
            self._fit_terms(strongest[column_counts <= len(self.fixed) / 10])
        )
        fixed = data.covariance.whiten(self.fixed)
        return WhitenedResiduals(
            residualize(data.values, fixed) / np.sqrt(data.gene_variances), data.covariance, lambda _: fixed
        )

    def __call__(self, active: Sequence[int]) -> Floats:
        column_counts = np.array([self.terms[index].shape[1] for index in active])
        order = np.argsort(column_counts, kind="stable")  # Later columns are cheaper to test.
        fit = self._fit_terms(np.asarray(active)[order])
        n_samples, n_columns = fit.design.shape
        tests = np.repeat(np.arange(len(active)), column_counts[order])
        estimates = fit.estimate_contrasts(np.eye(n_columns)[self.fixed.shape[1] :], tests)
        scores = np.empty(len(active))
        scores[order] = compute_relevance(estimates, column_counts[order], n_samples - n_columns)
        return scores

    def _fit_terms(self, terms: Integers) -> LinearFit:
        design = np.concatenate([self.fixed, *(self.terms[index] for index in terms)], axis=1)
        return fit_voom(self.expression, design, self.covariance)
