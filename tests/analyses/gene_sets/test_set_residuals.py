"""The residuals of a contrast under several blocking factors."""

import numpy as np
import pytest

from rnacov._analyses.gene_sets.residuals import compute_stratified_residuals
from rnacov._engines.voom.expression import Expression
from rnacov._engines.voom.weights import fit_voom


def compute_residuals(values, arm, blocks):
    fit = fit_voom(Expression(values, np.zeros(values.shape[1])), np.column_stack([np.ones(len(arm)), arm]))
    return compute_stratified_residuals(fit, np.array([0.0, 1.0]), blocks)


def test_nested_blocks_use_the_outer_stratum():
    values = np.random.default_rng(0).normal(size=(24, 50))
    cage, mouse = np.arange(24) // 4, np.arange(24) // 2
    residuals = compute_residuals(values, cage < 3, [mouse, cage])
    between_cages = 4 * values.reshape(2, 3, 4, -1).mean(axis=2).var(axis=1, ddof=1).mean(axis=0)
    assert residuals.df == pytest.approx(4)
    np.testing.assert_allclose(np.sum(residuals.values**2, axis=0), between_cages)


@pytest.mark.parametrize("kind", [0, 1])
def test_crossed_unbalanced_blocks_do_not_underestimate_the_variance(kind):
    rng = np.random.default_rng(0)
    donor, pool = rng.integers(10, size=40), rng.integers(6, size=40)
    arm = donor < 5
    # With a column for each block, sums of squares are expectations.
    effects = np.eye(10)[[donor, pool][kind]]
    expected = np.sum((effects[arm].mean(axis=0) - effects[~arm].mean(axis=0)) ** 2)
    unscaled = 1 / arm.sum() + 1 / (~arm).sum()
    residuals = compute_residuals(effects, arm, [donor, pool])
    assert unscaled * np.sum(residuals.values**2) >= expected * (1 - 1e-9)
    assert residuals.df <= 10 - 2  # No more than the donors give.
