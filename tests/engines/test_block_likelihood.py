import numpy as np
import pytest

from rnacov._core.parallel import use_cores
from rnacov._engines.blocks.likelihood import compute_block_deviances

CORRELATIONS = np.array([-0.15, 0, 0.4, 0.99])


def simulate_problem(n_genes, n_columns):
    rng = np.random.default_rng(0)
    blocks = rng.permutation(np.repeat(np.arange(15), [1, 2, 2, 3, 6] * 3))
    design = np.column_stack([np.ones(len(blocks)), rng.normal(size=(len(blocks), n_columns - 1))])
    shape = len(blocks), n_genes
    return rng.normal(size=shape), rng.lognormal(3, 1, shape), design, blocks


def compute_dense_deviance(y, weights, design, blocks, correlation):
    covariance = np.where(blocks[:, None] == blocks, correlation, 0)
    np.fill_diagonal(covariance, 1)
    covariance /= np.sqrt(np.outer(weights, weights))
    precision = np.linalg.inv(covariance)
    information = design.T @ precision @ design
    residuals = y - design @ np.linalg.solve(information, design.T @ precision @ y)
    determinants = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
    return determinants + (len(y) - design.shape[1]) * np.log(residuals @ precision @ residuals)


@pytest.mark.parametrize(("n_genes", "n_columns"), [(1, 1), (16, 4), (37, 16), (20, 17), (5, 35)])
def test_deviance_differences_match_the_dense_formula(n_genes, n_columns):
    values, weights, design, blocks = simulate_problem(n_genes, n_columns)
    genes = list(zip(values.T, weights.T, strict=True))
    expected = np.array(
        [[compute_dense_deviance(*gene, design, blocks, r) for gene in genes] for r in CORRELATIONS]
    )
    actual = compute_block_deviances(values, weights, design, blocks, CORRELATIONS)
    np.testing.assert_allclose(actual - actual[0], expected - expected[0], atol=1e-8)


def test_results_are_identical_for_any_core_count():
    single_core = compute_block_deviances(*simulate_problem(100, 4), CORRELATIONS)
    with use_cores(3):
        np.testing.assert_array_equal(
            compute_block_deviances(*simulate_problem(100, 4), CORRELATIONS), single_core
        )
