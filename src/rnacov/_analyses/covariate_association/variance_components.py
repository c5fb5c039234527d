"""The partition of each gene's variance among random blocks and fixed terms, by a mixed model."""

from collections.abc import Sequence

import numpy as np

from rnacov._analyses.surrogates.decomposition import compute_added_basis
from rnacov._core.arrays import Floats, Integers
from rnacov._engines.blocks.replication import build_indicator_matrix, is_estimable, is_saturated
from rnacov._engines.mixed.components import VarianceComponents
from rnacov._engines.mixed.model import MixedModel
from rnacov._engines.moderated_tests import ContrastEstimates, compute_f_test
from rnacov._engines.projection import (
    compute_column_basis,
    compute_rank,
    orthonormalize,
    residualize,
    sum_column_squares,
)


def estimate_variance_components(
    centered: Floats, terms: Sequence[Floats], blocks: Sequence[Integers]
) -> Floats:
    """Return the proportions of `terms`, `blocks` and the residual, in that order, x genes. They sum to 1.

    `terms` are centered, orthonormal bases. One that is aliased with earlier ones, or would saturate a block,
    is excluded from the model and gets NaN.
    """
    design: Floats = np.ones((len(centered), 1))
    columns_of_term = {}
    for index, basis in enumerate(terms):
        extended = np.column_stack([design, basis])
        has_full_rank = compute_rank(extended) == extended.shape[1]
        if has_full_rank and all(is_estimable(extended, levels) for levels in blocks):
            columns_of_term[index] = slice(design.shape[1], extended.shape[1])
            design = extended
    model = MixedModel(centered, np.ones_like(centered), design, blocks)
    components = model.fit_reml().compute_components()
    by_column = _estimate_squared_contrasts(model, components, np.eye(design.shape[1]))
    variances = np.full((len(terms), centered.shape[1]), np.nan)
    for index, columns in columns_of_term.items():
        variances[index] = np.maximum(by_column[columns].sum(axis=0), 0)
    # Correlated terms are not additive, so they are rescaled to their joint variance.
    orthonormal_contrasts = orthonormalize(design)[0].T @ design
    joint = _estimate_squared_contrasts(model, components, orthonormal_contrasts)[1:].sum(axis=0)
    variances *= np.maximum(joint, 0) / np.maximum(np.nansum(variances, axis=0), 1e-300) / (len(centered) - 1)
    variances = np.vstack([variances, components.variances.T])
    return variances / np.nansum(variances, axis=0)


def _estimate_squared_contrasts(
    model: MixedModel, components: VarianceComponents, contrasts: Floats
) -> Floats:
    """Return unbiased estimates of the squared `contrasts`, by subtracting their sampling variances."""
    tests = model.estimate_contrasts(components, list(contrasts[:, None]))
    return np.array([test.estimates[0] ** 2 - test.variances[0] for test in tests])


def test_term_with_blocks(basis: Floats, scores: Floats, blocks: Sequence[Integers]) -> Floats:
    """Return the p-value of the term `basis` for each column of `scores`. A saturated block is fixed."""
    intercept = np.ones((len(basis), 1))
    saturated = [levels for levels in blocks if is_saturated(np.hstack([intercept, basis]), levels)]
    indicators = [build_indicator_matrix(levels).toarray() for levels in saturated]
    fixed = compute_column_basis(np.hstack([intercept, *indicators]))
    term_basis = compute_added_basis(basis, fixed)
    design = np.hstack([fixed, term_basis])
    if not term_basis.size or design.shape[1] >= len(design):
        return np.ones(scores.shape[1])
    if estimable := [levels for levels in blocks if is_estimable(design, levels)]:
        model = MixedModel(scores, np.ones_like(scores), design, estimable)
        contrast = np.eye(design.shape[1])[fixed.shape[1] :]
        estimates = model.estimate_contrasts(model.fit_reml().compute_components(), [contrast])[0]
    else:
        df = len(design) - design.shape[1]
        variances = sum_column_squares(residualize(scores, design)) / df
        estimates = ContrastEstimates(term_basis.T @ scores, variances[None], df)
    return compute_f_test(estimates)["p_value"]
