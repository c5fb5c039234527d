"""One group's data, prepared for any number of models."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._core.errors import DesignError
from rnacov._core.options import Options
from rnacov._data_types.base import ALL_CONSTANT_MESSAGE, DataType
from rnacov._design.blocks import limit_correlations
from rnacov._design.model import Model
from rnacov._engines.blocks.correlation import compute_min_correlation, estimate_consensus_correlations
from rnacov._engines.blocks.covariance import INDEPENDENT, CovarianceStructure
from rnacov._engines.imputation import impute_values
from rnacov._engines.voom.expression import Expression
from rnacov._engines.voom.weights import LinearFit, fit_voom, fit_voom_with_sample_weights


@dataclass(frozen=True)
class Group:
    """Every array has the samples in the same order. `model.rows` and `genes` index the AnnData."""

    label: str
    model: Model
    options: Options
    sample_names: np.ndarray
    feature_names: pd.Index
    library_sizes: Floats | None
    """None for log input, and for counts until they are given or estimated."""
    genes: Integers
    """The indices of the tested genes."""
    raw_matrix: np.ndarray
    """In the AnnData's order, corrected for any gene lengths. It may be the caller's array: read only."""
    is_sorted: bool = False
    cached_log_values: Floats | None = None
    """The cached value of `get_log_values()`."""
    cached_means: Floats | None = None
    reference_features: Integers | None = None
    """The reference cell types of a composition, once they are selected."""
    unsummed: tuple[Group, Integers] | None = None
    """If technical replicates were summed: the original group, and the row of each original sample."""
    raw_cache: dict[str, Any] = field(default_factory=dict)
    """Values derived from `raw_matrix`. Copies made by `replace` share them."""

    @property
    def data_type(self) -> DataType:
        return self.options.data_type

    @cached_property
    def raw_rows(self) -> Integers:
        """The row of each sample in `raw_matrix`."""
        return np.argsort(np.argsort(self.model.rows))

    def get_matrix(self, genes: Integers | None = None) -> np.ndarray:
        """Return the counts or log input of `genes`, or of all genes. The result is read only."""
        matrix = self.raw_matrix
        if genes is not None:
            is_range = len(genes) and np.all(np.diff(genes) == 1)
            matrix = matrix[:, genes[0] : genes[-1] + 1] if is_range else matrix.take(genes, axis=1)
        return matrix[self.raw_rows] if self.is_sorted else matrix

    def get_log_values(self, genes: Integers | None = None) -> Floats:
        """Return the log expression of `genes`, or of all genes. The result is read only."""
        if genes is None and self.cached_log_values is not None:
            return self.cached_log_values
        return self.data_type.transform(self, genes)

    @cached_property
    def is_missing(self) -> Booleans | None:
        """Samples x tested genes, or None if no value is missing. Only log input can have NaN."""
        if self.data_type.has_counts or not np.isnan(self.raw_matrix.min()):
            return None
        is_missing = np.isnan(self.get_matrix(self.genes))
        return is_missing if is_missing.any() else None

    def normalize(self) -> Group:
        return self.data_type.normalize(self)

    def center_log_values(self) -> tuple[Floats, Floats]:
        """Return the centred log expression of the tested genes, and their observed means.

        Missing values are imputed, so a test of single genes must exclude those in `is_missing`.
        """
        centred: Floats
        means: Floats
        if self.is_missing is not None:
            values = self.get_log_values()[:, self.genes]
            means = np.nansum(values, axis=0) / np.maximum((~self.is_missing).sum(axis=0), 1)
            centred = impute_values(np.ascontiguousarray(values - means), self.create_rng("imputation"))
            centred -= centred.mean(axis=0)
        elif self.cached_log_values is None or self.cached_means is None:
            values = self.get_log_values(self.genes)
            means = values.mean(axis=0)
            is_view = np.may_share_memory(values, self.raw_matrix)
            centred = np.subtract(values, means, out=None if is_view else values)
        else:
            means = self.cached_means
            centred = np.empty((len(self.cached_log_values), len(means)))
            for row, out in zip(self.cached_log_values, centred, strict=True):
                row.take(self.genes, out=out, mode="clip")  # Unlike the default mode, it needs no buffer.
                out -= means
        if not any(np.any(np.abs(row) > 1e-13 * np.abs(means)) for row in centred):
            raise DesignError(ALL_CONSTANT_MESSAGE)
        return centred, means

    def sort_samples(self) -> Group:
        """Sort the samples by distance from their mean, so that the order in the AnnData has no effect."""
        if self.is_sorted:
            return self
        average = self.raw_matrix.mean(axis=0, dtype=np.float64)
        matrix = self.raw_matrix
        if np.isnan(average).any():
            matrix = np.nan_to_num(matrix)
            average = matrix.mean(axis=0, dtype=np.float64)
        # One row at a time, since allocating a temporary matrix costs more than the arithmetic.
        distances = np.array([offsets @ offsets for offsets in (row - average for row in matrix)])
        order = np.argsort(distances[self.raw_rows], kind="stable")
        sizes = None if self.library_sizes is None else self.library_sizes[order]
        return replace(
            self,
            model=self.model.take(order),
            sample_names=self.sample_names[order],
            library_sizes=sizes,
            is_sorted=True,
        )

    def sort_genes(self) -> Group:
        values = self.get_log_values()
        totals = values.sum(axis=0)
        if self.is_missing is not None:  # A refit may have left a gene without any value.
            totals = np.nansum(values, axis=0) * len(values) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
        genes = self.genes[np.argsort(totals[self.genes])]
        return replace(self, genes=genes, cached_log_values=values, cached_means=totals[genes] / len(values))

    @cached_property
    def expression(self) -> Expression:
        """The centred log expression. The genes must be sorted by mean."""
        return self.data_type.create_expression(self, *self.center_log_values())

    def create_rng(self, step: str) -> np.random.Generator:
        """Return a generator that depends only on the seed and `step`, and not on the steps run before."""
        return np.random.default_rng([self.options.rng, *step.encode()])

    def estimate_covariance(
        self, design: Floats, sample_weights: Floats | None = None, model: Model | None = None
    ) -> CovarianceStructure:
        """Estimate the consensus correlations given `design`, for `model` or else the group's own."""
        model = model or self.model
        blocks = tuple(model.random_effects.values())
        if not blocks:
            return INDEPENDENT
        fit = fit_voom(self.expression, design, CovarianceStructure(sample_weights=sample_weights))
        correlations = estimate_consensus_correlations(self.expression.centred, fit.weights, design, blocks)
        return CovarianceStructure(blocks, limit_correlations(model, correlations))

    def fit_weights(self, model: Model) -> LinearFit:
        """Fit the precision weights of `model`, with the options `sample_weights` and `correlation`."""
        fit_trend = fit_voom_with_sample_weights if self.options.sample_weights else fit_voom
        correlation = self.options.correlation
        blocks = tuple(model.blocks.values())
        if not blocks:
            return fit_trend(self.expression, model.design, INDEPENDENT)
        if correlation is not None:
            if correlation < (minimum := compute_min_correlation(blocks[0])):
                raise DesignError(f"correlation must be at least {minimum:.3f} for blocks of this size.")
            return fit_trend(self.expression, model.design, CovarianceStructure(blocks, (correlation,)))
        sample_weights = None
        if self.options.sample_weights:
            sample_weights = fit_trend(self.expression, model.design, INDEPENDENT).covariance.sample_weights
        # Aligned surrogates were estimated under this correlation, and may have fitted the blocks' means.
        design = model.drop_aligned_surrogates().design
        covariance = self.estimate_covariance(design, sample_weights, replace(model, random_slopes=False))
        # One block suffices for the trend, and its cost is linear in the samples.
        fit = fit_trend(self.expression, model.design, covariance.keep_finest_block())
        if model.random_effects.keys() != model.blocks.keys():
            covariance = self.estimate_covariance(design, sample_weights, model)
        covariance = replace(covariance, sample_weights=fit.covariance.sample_weights)
        return replace(fit, covariance=covariance, trend_covariance=fit.trend_covariance or fit.covariance)

    def fit_selection_weights(self, design: Floats, model: Model | None = None) -> LinearFit:
        """Fit the precision weights of `design` without those options, as covariate selection does."""
        return fit_voom(self.expression, design, self.estimate_covariance(design, model=model))
