"""The pooled effect, each group against the others, and the test that the groups differ."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtri

from rnacov._analyses.shared_effects.combinations import (
    CombinationVariance,
    GroupErrors,
    estimate_combination_variance,
    test_combination,
)
from rnacov._analyses.shared_effects.division import divide_or_zero
from rnacov._core.arrays import Booleans, Floats
from rnacov._engines.moderated_tests import StatisticColumns

_COLUMNS = ("log_fc", "se", "p_value")


@dataclass(frozen=True)
class GroupComparisons:
    """A gene that is tested in fewer than two groups is NaN throughout."""

    pooled: StatisticColumns
    one_vs_rest: StatisticColumns
    """Genes x groups."""
    heterogeneity_p_values: Floats


def compare_groups(groups: GroupErrors, estimates: Floats, min_log_fc: float = 0.0) -> GroupComparisons:
    """Pool and compare `estimates`: genes x groups, zero where absent. `min_log_fc` applies when pooling."""
    # Weights from a gene's own variances would favor the groups in which they are underestimated.
    precisions = divide_or_zero(1.0, groups.stack_field("variances"))
    weights = divide_or_zero(precisions, precisions.sum(axis=1, keepdims=True))
    n_groups = np.count_nonzero(weights, axis=1)
    is_compared = (weights > 0) & (n_groups > 1)[:, None]
    combined, variance, effective_df = _combine_estimates(groups, estimates, weights)

    pooled = _test_genes(combined, variance, 0, n_groups > 1, min_log_fc)
    tables = [_test_genes(combined, variance, index, mask) for index, mask in enumerate(is_compared.T, 1)]
    one_vs_rest = {name: np.column_stack([table[name] for table in tables]) for name in _COLUMNS}
    # One test detects a single deviating group, and the other many small differences.
    sparse_p_values = combine_simes(one_vs_rest["p_value"])
    dense_p_values = _compute_cochran_p_values(one_vs_rest["p_value"], weights, effective_df)
    heterogeneity = combine_simes(np.column_stack([sparse_p_values, dense_p_values]))
    return GroupComparisons(pooled, one_vs_rest, heterogeneity)


def combine_simes(p_values: Floats) -> Floats:
    """Return the p-value of each row's intersection hypothesis (Simes 1986), ignoring NaN."""
    n_tests = np.sum(~np.isnan(p_values), axis=1, keepdims=True)
    return np.fmin.reduce(np.sort(p_values, axis=1) * n_tests / np.arange(1, p_values.shape[1] + 1), axis=1)


def _combine_estimates(
    groups: GroupErrors, estimates: Floats, weights: Floats
) -> tuple[Floats, CombinationVariance, Floats]:
    """Return the estimates and variances of the pooled effect and the differences, and the effective df."""
    combined = []
    variances = []
    effective_df = []
    for genes in groups.split_genes():
        coefficients = _build_coefficients(weights[genes])
        variance, errors = estimate_combination_variance(groups, genes, coefficients)
        combined.append(np.vecdot(coefficients, estimates[genes, None, :]))
        variances.append(variance)
        effective_df.append(_estimate_effective_df(errors[:, 1:], weights[genes]))
    joined = CombinationVariance(*map(np.concatenate, zip(*variances, strict=True)))
    return np.concatenate(combined), joined, np.concatenate(effective_df)


def _build_coefficients(weights: Floats) -> Floats:
    """Return genes x combinations x groups: the weighted mean, then each group minus that of the others."""
    identity = np.eye(weights.shape[1])
    partial_weights = weights[:, None, :] * (1 - identity)
    others = divide_or_zero(partial_weights, partial_weights.sum(axis=2, keepdims=True))
    differences = (identity - others) * (weights > 0)[:, :, None]
    return np.concatenate([weights[:, None, :], differences], axis=1)


def _test_genes(
    combined: Floats,
    variance: CombinationVariance,
    combination: int,
    is_tested: Booleans,
    min_log_fc: float = 0.0,
) -> StatisticColumns:
    table = {name: np.full(len(combined), np.nan) for name in _COLUMNS}
    genes = np.flatnonzero(is_tested)
    table["log_fc"][genes] = combined[genes, combination]
    gene_variance = variance.take(genes, combination)
    if gene_variance.df.any():
        tests = test_combination(table["log_fc"][genes], gene_variance, min_log_fc)
        table["se"][genes], table["p_value"][genes] = tests
    return table


def _estimate_effective_df(errors: Floats, weights: Floats) -> Floats:
    """Estimate the effective df of a gene's differences (Box 1954). With few units, it is biased low."""
    norms = np.linalg.norm(errors, axis=2)
    directions = errors * divide_or_zero(np.sqrt(1 - weights), norms)[:, :, None]
    products = directions @ directions.mT
    trace = np.trace(products, axis1=1, axis2=2)
    return np.maximum(divide_or_zero(trace**2, np.square(products).sum(axis=(1, 2))), 1)


def _compute_cochran_p_values(p_values: Floats, weights: Floats, effective_df: Floats) -> Floats:
    """Test Cochran's Q, which is a weighted sum of the squared one-vs-rest z scores."""
    partial_weights = np.where(np.isnan(p_values), 0, 1 - weights)
    squares = ndtri(np.maximum(p_values, np.finfo(float).tiny) / 2) ** 2
    mean_square = divide_or_zero(np.nansum(partial_weights * squares, axis=1), partial_weights.sum(axis=1))
    return np.where(partial_weights.any(axis=1), chdtrc(effective_df, effective_df * mean_square), np.nan)
