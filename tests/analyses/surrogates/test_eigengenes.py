import numpy as np
from surrogate_cases import compute_min_canonical_correlation, simulate_latent_factors

from rnacov._analyses.surrogates.eigengenes import (
    estimate_expression_eigengenes,
    estimate_residual_eigengenes,
)


def compute_left_singular_vectors(values, design):
    return np.linalg.svd(values - design @ np.linalg.lstsq(design, values)[0], full_matrices=False)[0]


def test_residual_eigengenes_are_the_significant_singular_vectors():
    case = simulate_latent_factors(0)
    actual = estimate_residual_eigengenes(case.values, case.design, np.random.default_rng(0))
    assert (
        compute_min_canonical_correlation(
            actual, compute_left_singular_vectors(case.values, case.design)[:, :2]
        )
        > 1 - 1e-9
    )


def test_expression_eigengenes_drop_the_one_associated_with_the_primary():
    case = simulate_latent_factors(0, n_factors=1, n_samples=40)
    case.values[:, :1000] += 2.5 * case.design[:, 2:]
    vectors = compute_left_singular_vectors(case.values, case.null_design)
    assert abs(np.corrcoef(vectors[:, 0], case.design[:, 2])[0, 1]) > 0.9
    actual = estimate_expression_eigengenes(
        case.values, case.design, case.null_design, np.random.default_rng(0)
    )
    assert compute_min_canonical_correlation(actual, vectors[:, 1:2]) > 1 - 1e-9


def test_with_no_primary_none_is_dropped():
    case = simulate_latent_factors(0)
    assert estimate_expression_eigengenes(
        case.values, case.design, case.design, np.random.default_rng(0)
    ).shape == (20, 2)


def test_no_eigengenes_without_available_df():
    case = simulate_latent_factors(0, n_samples=5)
    rng = np.random.default_rng(0)
    assert estimate_expression_eigengenes(case.values, case.design, case.null_design, rng).shape == (5, 0)
    assert estimate_residual_eigengenes(case.values, case.design, rng).shape == (5, 0)
