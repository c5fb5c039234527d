"""Precision weights from the mean-variance trend of log counts (Law et al. 2014)."""

from dataclasses import dataclass, replace

import numpy as np

from rnacov._core.arrays import Floats, Integers
from rnacov._core.parallel import split_range
from rnacov._engines.absorption import AbsorbedDesign
from rnacov._engines.blocks.covariance import INDEPENDENT, CovarianceStructure
from rnacov._engines.kernels.cholesky import Estimates
from rnacov._engines.kernels.jit import kernel
from rnacov._engines.least_squares import fit_weighted
from rnacov._engines.projection import orthonormalize, sum_column_squares
from rnacov._engines.voom.expression import Expression
from rnacov._engines.voom.sample_weights import estimate_sample_weights

# The size of the lookup table that maps a value to its segment of the trend.
_LOOKUP_BINS = 4096
_BIN_STARTS = np.linspace(0, 1, _LOOKUP_BINS)


@dataclass(frozen=True)
class LinearFit:
    """A design with the precision weights and sample covariance of the expression values.

    `weights` are samples x genes and include any sample weights. `trend` is the smoothed `root_sd` at the
    knots of `expression.lowess`. Both are None for log input.
    """

    expression: Expression
    design: Floats
    weights: Floats
    covariance: CovarianceStructure
    trend: Floats | None = None
    root_sd: Floats | None = None
    trend_covariance: CovarianceStructure | None = None
    """The covariance used for the trend, if it has fewer blocks or the previous round's sample weights."""

    def estimate_contrasts(self, contrasts: Floats, tests: Integers | None = None) -> Estimates:
        """Estimate `contrasts` of the design's columns; see `fit_weighted`."""
        values = self.expression.centred
        return fit_weighted(
            values, self.weights, self.design, contrasts, tests=tests, covariance=self.covariance
        )

    def subtract_effects(self, coefficients: Floats) -> LinearFit:
        """Return the fit with `design @ coefficients` subtracted from every gene, and the same weights."""
        centred = self.expression.centred - (self.design @ coefficients)[:, None]
        return replace(self, expression=replace(self.expression, centred=centred))

    def predict_weights(self, log_cpm: Floats) -> Floats:
        """Return the weights of `log_cpm`, which may include genes that the trend was not fitted to."""
        assert self.trend is not None
        fitted = fit_unweighted(log_cpm, self.design, self.trend_covariance or self.covariance)[0]
        means = np.zeros(fitted.shape[1])
        return compute_trend_weights(self.expression, self.trend, fitted, means, self.covariance)


def fit_voom(
    expression: Expression, design: Floats, covariance: CovarianceStructure = INDEPENDENT
) -> LinearFit:
    """Fit the mean-variance trend to the residuals of `design`, and interpolate a weight for each value."""
    centred = expression.centred
    if expression.lowess is None or expression.log_depths is None:
        weights = _apply_sample_weights(np.ones_like(centred), covariance)
        return LinearFit(expression, design, weights, covariance)
    fitted, explained = fit_unweighted(centred, design, covariance)
    rss = np.maximum(expression.get_sum_of_squares(covariance) - explained, 0)
    root_sd = np.sqrt(np.sqrt(rss / (design.shape[0] - design.shape[1])))
    # With few genes, a local regression can reach zero, where the weights would be infinite.
    trend = np.maximum(expression.lowess.fit(root_sd), max(0.1 * float(root_sd.mean()), 1e-3))
    weights = compute_trend_weights(expression, trend, fitted, expression.means, covariance)
    return LinearFit(expression, design, weights, covariance, trend, root_sd)


def fit_voom_with_sample_weights(
    expression: Expression, design: Floats, covariance: CovarianceStructure
) -> LinearFit:
    """Estimate the trend and the sample weights alternately, for two rounds (Liu et al. 2015)."""
    sample_weights: Floats = np.ones(len(design))
    for _ in range(1 if expression.lowess is None else 2):
        fit = fit_voom(expression, design, replace(covariance, sample_weights=sample_weights))
        trend_weights = fit.weights / sample_weights[:, None]
        sample_weights = estimate_sample_weights(
            expression.centred, design, None if fit.trend is None else trend_weights
        )
    weighted = replace(covariance, sample_weights=sample_weights)
    weights = trend_weights * sample_weights[:, None]
    return replace(fit, weights=weights, covariance=weighted, trend_covariance=fit.covariance)


def fit_unweighted(values: Floats, design: Floats, covariance: CovarianceStructure) -> tuple[Floats, Floats]:
    """Return the fitted values and explained sums of squares, without gene-specific weights."""
    whitened = covariance.whiten(design)
    if not covariance.blocks and (absorbed := AbsorbedDesign.from_design(whitened)):
        fitted, explained = absorbed.project(covariance.whiten(values))
        return covariance.unwhiten(fitted).astype(values.dtype, copy=False), explained
    basis = orthonormalize(whitened)[0]
    coefficients = covariance.project_whitened(basis, values)
    return covariance.unwhiten(basis).astype(values.dtype) @ coefficients, sum_column_squares(coefficients)


def compute_trend_weights(
    expression: Expression, trend: Floats, fitted: Floats, means: Floats, covariance: CovarianceStructure
) -> Floats:
    """Convert `fitted`, which excludes the gene `means`, to weights in place."""
    assert expression.lowess is not None
    assert expression.log_depths is not None
    dtype = fitted.dtype
    knots = expression.lowess.knots_x.astype(dtype)
    gene_offsets = means.astype(dtype, copy=False)
    sample_offsets = expression.log_depths.astype(dtype)
    segments = _build_segments(knots, trend.astype(dtype))
    bin_starts = knots[0] + (knots[-1] - knots[0]) * _BIN_STARTS
    first_segments = segments[:, 0].searchsorted(bin_starts.astype(dtype)).astype(np.uint8)

    def convert_rows(start: int, stop: int) -> None:
        rows = slice(start, stop)
        bins = np.empty(len(means), np.uint32)
        _interpolate_weights(
            fitted[rows], gene_offsets, sample_offsets[rows], knots, segments, first_segments, bins
        )

    split_range(convert_rows, len(fitted))
    return _apply_sample_weights(fitted, covariance)


def _apply_sample_weights(weights: Floats, covariance: CovarianceStructure) -> Floats:
    if covariance.sample_weights is not None:
        weights *= covariance.sample_weights[:, None]
    return weights


def _build_segments(knots: Floats, heights: Floats) -> Floats:
    """Return the right end, intercept and slope of each segment. The last is constant and unbounded."""
    segments = np.zeros((len(knots), 3), knots.dtype)
    widths = knots[1:] - knots[:-1]
    np.divide(heights[1:] - heights[:-1], widths, out=segments[:-1, 2], where=widths > 0)
    segments[:, 1] = heights - segments[:, 2] * knots
    segments[:-1, 0] = knots[1:]
    segments[-1, 0] = np.inf
    return segments


@kernel
def _interpolate_weights(
    values: Floats,
    means: Floats,
    log_depths: Floats,
    knots: Floats,
    segments: Floats,
    first_segments: Integers,
    bins: Integers,
) -> None:
    low = knots[0]
    high = knots[-1]
    one = values.dtype.type(1)
    bins_per_unit = values.dtype.type((_LOOKUP_BINS - 1) / (high - low) if high > low else 0)
    for sample in range(len(values)):
        row = values[sample]
        depth = log_depths[sample]
        # Only the middle loop cannot be vectorized, so its body is minimal.
        for gene in range(len(row)):
            x = row[gene] + means[gene] + depth
            row[gene] = low if x < low else high if x > high else x
            bins[gene] = np.int32((row[gene] - low) * bins_per_unit)
        for gene in range(len(row)):
            segment = np.uint64(first_segments[bins[gene]])
            while row[gene] > segments[segment, 0]:
                segment += np.uint64(1)
            row[gene] = segments[segment, 1] + segments[segment, 2] * row[gene]
        for gene in range(len(row)):
            sd = row[gene] * row[gene]
            row[gene] = one / (sd * sd)
