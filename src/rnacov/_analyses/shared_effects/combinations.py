"""The variance of a linear combination of the groups' estimates, moderated across genes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from rnacov._analyses.shared_effects.division import divide_or_zero
from rnacov._analyses.shared_effects.unit_errors import UnitErrors
from rnacov._analyses.shared_effects.variance_mixture import VarianceMixture
from rnacov._core.arrays import Floats, Integers
from rnacov._engines.moderation import VARIANCE_FLOOR

_BATCH_SIZE = 2**20
# Ten for each of its coefficients.
_MIN_TREND_GENES = 50


class CombinationVariance(NamedTuple):
    """Each field is genes x combinations or, after `take`, has one value for each gene."""

    expected: Floats
    """The variance under independent groups, for a gene of typical variance."""
    ratio: Floats
    """The observed variance divided by `expected`."""
    df: Floats
    """Satterthwaite's degrees of freedom of the observed variance."""
    perfect_correlation_ratio: Floats
    """The value of `ratio` if the groups were perfectly correlated."""
    mean_variance: Floats
    """The mean variance of the estimates that are combined."""

    def take(self, genes: Integers, combination: int) -> CombinationVariance:
        return CombinationVariance(*(values[genes, combination] for values in self))


@dataclass(frozen=True)
class GroupErrors:
    """The groups' errors. `gene_indices` is genes x groups: a gene's row in each, or -1 if it is absent."""

    members: Sequence[UnitErrors]
    gene_indices: Integers

    def split_genes(self) -> list[slice]:
        n_genes, n_groups = self.gene_indices.shape
        size = max(_BATCH_SIZE // (n_groups * max(len(self.members[0].covariance_root), n_groups)), 1)
        return [slice(start, start + size) for start in range(0, n_genes, size)]

    def stack_field(self, name: str, genes: slice = slice(None)) -> Floats:
        """Return the members' field `name` as genes x groups (x units). Absent genes are zero."""
        indices = self.gene_indices[genes]
        pairs = zip(self.members, indices.T, strict=True)
        stack = np.stack([getattr(member, name)[rows] for member, rows in pairs], axis=1)
        stack[indices < 0] = 0
        return stack

    @cached_property
    def attenuation(self) -> Floats:
        """Groups x groups: the fraction of a covariance that residuals retain. It is 1 for equal designs."""
        roots = np.array([member.covariance_root for member in self.members])
        magnitudes = np.linalg.norm(roots, axis=2)
        flat = roots.reshape(len(roots), -1)
        return 1 - divide_or_zero(magnitudes @ magnitudes.T - flat @ flat.T, magnitudes @ magnitudes.T)


def estimate_combination_variance(
    groups: GroupErrors, genes: slice, coefficients: Floats
) -> tuple[CombinationVariance, Floats]:
    """Return the variance of `coefficients` (genes x combinations x groups), and their errors by unit."""
    errors = groups.stack_field("errors", genes)
    unit_variances = groups.stack_field("unit_variances", genes)
    unit_sds = np.sqrt(unit_variances)
    squares = coefficients**2
    by_unit = squares @ unit_variances
    unit_weights = _compute_unit_weights(by_unit)
    total = np.vecdot(unit_weights, by_unit)

    combined = coefficients @ errors
    observed = np.vecdot(unit_weights, combined**2)
    covariances = observed - np.vecdot(unit_weights, squares @ errors**2)
    # Only positive covariances are corrected, since a difference of two noisy terms could be negative.
    lost_fraction = _compute_attenuation_correction(coefficients, unit_sds, groups.attenuation)
    observed += np.maximum(covariances, 0) * lost_fraction
    # Block effects that the groups share cancel in a difference.
    is_difference = np.isclose(coefficients.sum(axis=2), 0)
    by_group = [member.bias_correction for member in groups.members]
    corrections = divide_or_zero(squares @ by_group, squares.sum(axis=2))
    observed *= np.where(is_difference, corrections, 1)

    expected = np.vecdot(squares, groups.stack_field("variances", genes)[:, None, :])
    repeated = unit_variances * np.sqrt(groups.stack_field("redundancy", genes))[:, :, None]
    variance = CombinationVariance(
        expected=expected,
        ratio=divide_or_zero(observed, total),
        df=divide_or_zero(total**2, np.square(unit_weights * (squares @ repeated)).sum(axis=2)),
        perfect_correlation_ratio=divide_or_zero(
            np.vecdot(unit_weights, np.square(coefficients @ unit_sds)), total
        ),
        mean_variance=divide_or_zero(expected, squares.sum(axis=2)),
    )
    return variance, combined * np.sqrt(unit_weights)


def test_combination(
    estimates: Floats, variance: CombinationVariance, min_log_fc: float
) -> tuple[Floats, Floats]:
    """Return standard errors and p-values, with each gene's `ratio` moderated towards a trend."""
    trend = _fit_variance_trend(variance)
    mixture = VarianceMixture.fit(variance.ratio / trend, variance.df)
    trend_se = np.sqrt(variance.expected * trend)
    p_values = mixture.compute_p_values(estimates / trend_se, min_log_fc / trend_se)
    return trend_se * np.sqrt(mixture.variances), p_values


def _compute_unit_weights(variances: Floats) -> Floats:
    """Cap the weight of each unit at the median variance, so that a small group does not limit the df."""
    n_contributing = np.count_nonzero(variances, axis=2, keepdims=True)
    middle = -1 - np.maximum(n_contributing - 1, 0) // 2
    median = np.take_along_axis(np.sort(variances, axis=2), middle, axis=2)
    return np.minimum(divide_or_zero(median, variances), 1)


def _compute_attenuation_correction(coefficients: Floats, unit_sds: Floats, attenuation: Floats) -> Floats:
    """Return the covariance lost in the residuals of different designs, relative to that retained."""
    magnitudes = np.abs(coefficients)
    between = (unit_sds @ unit_sds.mT) * (1 - np.eye(len(attenuation)))
    retained = np.vecdot(magnitudes @ (between * attenuation), magnitudes)
    return divide_or_zero(np.vecdot(magnitudes @ between, magnitudes) - retained, retained)


def _fit_variance_trend(variance: CombinationVariance) -> Floats:
    """Fit the trend of `ratio`. Groups correlate more in precise genes, and more so if they share units."""
    is_usable = (variance.df > 0) & (variance.ratio > VARIANCE_FLOOR)
    if is_usable.sum() < _MIN_TREND_GENES:
        return np.ones(len(is_usable))
    log_overlap = np.log1p(variance.perfect_correlation_ratio)
    log_variance = np.log(variance.mean_variance) - np.log(variance.mean_variance).mean()
    predictors = log_overlap, log_variance, log_variance**2, log_overlap * log_variance
    design = np.column_stack([np.ones(len(is_usable)), *predictors])
    half_df = variance.df[is_usable] / 2
    logs = np.log(variance.ratio[is_usable]) - digamma(half_df) + np.log(half_df)
    fitted = design @ np.linalg.lstsq(design[is_usable], logs, rcond=1e-6)[0]
    return np.exp(np.clip(fitted, fitted[is_usable].min(), fitted[is_usable].max()))
