import numpy as np
import pytest
from scipy.linalg import sqrtm

from rnacov._core.parallel import use_cores
from rnacov._engines.blocks.covariance import INDEPENDENT, CovarianceStructure
from rnacov._engines.kernels.simd import VECTOR_BYTES
from rnacov._engines.least_squares import fit_weighted

N_SAMPLES = 17
BLOCKS = np.array([3, 0, 1, 0, 2, 1, 0, 3, 4, 2, 0, 5, 1, 3, 6, 0, 2])
COVARIANCE_STRUCTURES = {
    "independent": INDEPENDENT,
    "positive": CovarianceStructure((BLOCKS,), (0.6,)),
    "negative": CovarianceStructure((BLOCKS,), (-0.2,)),
    "crossed": CovarianceStructure((np.arange(len(BLOCKS)) % 3, BLOCKS), (0.2, 0.5)),
    "nested": CovarianceStructure((BLOCKS // 2, BLOCKS), (0.3, 0.1)),
}
TOLERANCES = {np.float64: 1e-9, np.float32: 2e-4}


def simulate_problem(n_genes, n_columns=5, dtype=np.float64):
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(N_SAMPLES), rng.normal(size=(N_SAMPLES, n_columns - 1))])
    values, weights = rng.normal(size=(N_SAMPLES, n_genes)), rng.lognormal(size=(N_SAMPLES, n_genes))
    return values.astype(dtype), weights.astype(dtype), design


def build_correlation_matrix(structure):
    correlation = np.zeros((N_SAMPLES, N_SAMPLES))
    for levels, within_correlation in zip(structure.blocks, structure.correlations, strict=True):
        correlation += within_correlation * (levels[:, None] == levels)
    np.fill_diagonal(correlation, 1)
    return correlation


@pytest.mark.parametrize("structure", COVARIANCE_STRUCTURES.values(), ids=COVARIANCE_STRUCTURES)
def test_whitening_is_the_symmetric_root_of_the_correlation_matrix(structure):
    root = sqrtm(build_correlation_matrix(structure))
    np.testing.assert_allclose(structure.unwhiten(np.eye(N_SAMPLES)), root, atol=1e-12)
    np.testing.assert_allclose(structure.whiten(root), np.eye(N_SAMPLES), atol=1e-12)


def fit_dense_gls(values, weights, design, structure):
    """Each gene's coefficients, unscaled covariance and residual sum of squares, by the textbook."""
    correlation = build_correlation_matrix(structure)
    fits = []
    for y, w in zip(values.T.astype(float), weights.T.astype(float), strict=True):
        precision = np.linalg.inv(correlation / np.sqrt(np.outer(w, w)))
        covariance = np.linalg.inv(design.T @ precision @ design)
        coefficients = covariance @ design.T @ precision @ y
        residuals = y - design @ coefficients
        fits.append((coefficients, covariance, residuals @ precision @ residuals))
    return map(np.array, zip(*fits, strict=True))


def assert_matches_gls(values, weights, design, structure):
    contrasts = np.vstack([np.eye(design.shape[1]), np.arange(design.shape[1]) + 1])
    fit = fit_weighted(values, weights, design, contrasts, covariance=structure)
    coefficients, covariances, rss = fit_dense_gls(values, weights, design, structure)
    variances = np.einsum("ci,gij,cj->cg", contrasts, covariances, contrasts)
    tolerance = TOLERANCES[values.dtype.type]
    assert fit.estimates.dtype == values.dtype
    assert np.abs((fit.estimates - contrasts @ coefficients.T) / np.sqrt(variances)).max() < tolerance
    np.testing.assert_allclose(fit.variances, variances, rtol=tolerance)
    np.testing.assert_allclose(fit.rss, rss, rtol=tolerance)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("structure", COVARIANCE_STRUCTURES)
@pytest.mark.parametrize(("tiles", "extra"), [(0, 1), (1, -1), (1, 0), (1, 1), (3, 5)])
def test_any_number_of_genes(dtype, structure, tiles, extra):
    n_genes = tiles * VECTOR_BYTES // np.dtype(dtype).itemsize + extra
    assert_matches_gls(*simulate_problem(n_genes, dtype=dtype), COVARIANCE_STRUCTURES[structure])


@pytest.mark.parametrize("n_columns", [1, 2, 3, 4, 6, 7, 8, 11, N_SAMPLES - 1])
@pytest.mark.parametrize("structure", ["independent", "positive"])
def test_any_number_of_columns(n_columns, structure):
    assert_matches_gls(*simulate_problem(20, n_columns), COVARIANCE_STRUCTURES[structure])


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("structure", COVARIANCE_STRUCTURES)
def test_the_rows_of_a_test_sum_to_its_wald_statistic(dtype, structure):
    values, weights, design = simulate_problem(70, 7, dtype)
    # Later rows of a test begin both before and after its first row does.
    contrasts = np.vstack([np.eye(7)[[4, 2, 6, 1, 3, 4]], np.random.default_rng(1).normal(size=(4, 7))])
    tests = np.array([0, 0, 0, 1, 2, 2, 3, 3, 3, 3])
    fit = fit_weighted(
        values, weights, design, contrasts, tests=tests, covariance=COVARIANCE_STRUCTURES[structure]
    )
    coefficients, covariances, _ = fit_dense_gls(values, weights, design, COVARIANCE_STRUCTURES[structure])
    for test in range(4):
        rows = contrasts[tests == test]
        effects = coefficients @ rows.T
        wald = np.einsum("gi,gij,gj->g", effects, np.linalg.inv(rows @ covariances @ rows.T), effects)
        actual = (fit.estimates**2 / fit.variances)[tests == test].sum(axis=0)
        np.testing.assert_allclose(actual, wald, rtol=TOLERANCES[dtype], atol=TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("structure", COVARIANCE_STRUCTURES)
def test_factors_whose_rows_end_in_zeros(dtype, structure):
    values, weights, design = simulate_problem(40, 3, dtype)
    indicators = np.eye(5)[np.arange(N_SAMPLES) * 7 % 5, 1:]
    assert_matches_gls(
        values, weights, np.column_stack([design, indicators]), COVARIANCE_STRUCTURES[structure]
    )


def test_nearly_aliased_columns_of_different_scales_lose_no_accuracy():
    values, weights, design = simulate_problem(20)
    mixing = np.diag([1, 1e6, 1e-6, 1, 1e-4])
    mixing[3, 4] = 1
    fit = fit_weighted(values, weights, design @ mixing, mixing)
    coefficients, _, rss = fit_dense_gls(values, weights, design, INDEPENDENT)
    np.testing.assert_allclose(fit.estimates, coefficients.T, atol=1e-8)
    np.testing.assert_allclose(fit.rss, rss, rtol=1e-9)


def test_results_are_identical_for_any_core_count_and_memory_order_and_inputs_are_unmodified():
    values, weights, design = simulate_problem(VECTOR_BYTES + 3)
    single_core = fit_weighted(values, weights, design, np.eye(5))
    with use_cores(3):
        split = fit_weighted(np.asfortranarray(values), np.asfortranarray(weights), design, np.eye(5))
    for name in vars(single_core):
        np.testing.assert_array_equal(getattr(single_core, name), getattr(split, name))
    for used, fresh in zip((values, weights, design), simulate_problem(VECTOR_BYTES + 3), strict=True):
        np.testing.assert_array_equal(used, fresh)
