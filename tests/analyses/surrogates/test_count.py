import numpy as np
import pytest
from surrogate_cases import load_public_case, load_reference_case, simulate_latent_factors

from rnacov._analyses.surrogates.count import count_asymptotically, count_by_permutation

RFI_CANDIDATES = [
    *["Diet", "RFI", "Conca", "Concb", "RINa", "RINb", "Block", "Order"],
    *["Neut", "Lymp", "Mono", "Eosi", "Baso"],
]


def count_with_fixed_seed(values, design):
    return count_by_permutation(values, design, np.random.default_rng(0))


both_counts = pytest.mark.parametrize("count", [count_with_fixed_seed, count_asymptotically])


def test_permutation_count_matches_r():
    case = load_reference_case()
    assert count_with_fixed_seed(case.values, case.design).n_sv == case.counts["permutation"]


def test_asymptotic_count_finds_both_factors_of_the_reference_matrix():
    # R's count, which searches a fixed grid of constants, finds one of the two that were simulated.
    case = load_reference_case()
    assert count_asymptotically(case.values, case.design).n_sv == 2


@both_counts
@pytest.mark.parametrize("n_factors", [1, 2, 3])
def test_simulated_factors_are_counted(count, n_factors):
    for seed in range(5):
        case = simulate_latent_factors(seed, n_factors, n_samples=30)
        assert count(case.values, case.design).n_sv == n_factors


@pytest.mark.parametrize("n_samples", [6, 20])
def test_permutation_count_controls_the_type_i_error_on_noise(n_samples):
    rng = np.random.default_rng(0)
    design = np.ones((n_samples, 1))
    has_factor = [
        count_by_permutation(rng.normal(size=(n_samples, 300)), design, rng).n_sv > 0 for _ in range(200)
    ]
    # p <= 0.1 allows two of 20 permutations above the data: 3 of 21 ranks. The margin is 3 standard errors.
    assert np.mean(has_factor) == pytest.approx(3 / 21, abs=0.075)


def test_asymptotic_count_finds_nothing_in_noise():
    for seed in range(20):
        case = simulate_latent_factors(seed, n_factors=0)
        assert count_asymptotically(case.values, case.design).n_sv == 0


def test_asymptotic_count_mixes_sorted_genes():
    case = simulate_latent_factors(0, n_factors=0)
    rng = np.random.default_rng(1)
    case.values[:, -500:] += np.outer(rng.normal(size=20), rng.normal(size=500))
    assert count_asymptotically(case.values, case.design).n_sv == 1


@both_counts
def test_spectrum_has_the_variance_proportions_of_the_residual_svd(count):
    case = simulate_latent_factors(0)
    residuals = case.values - case.design @ np.linalg.lstsq(case.design, case.values)[0]
    squares = np.linalg.svd(residuals, compute_uv=False)[:17] ** 2
    spectrum = count(case.values, case.design)
    np.testing.assert_allclose(spectrum.observed, squares / squares.sum(), rtol=1e-9)
    assert np.flatnonzero(spectrum.observed > spectrum.null).tolist() == [0, 1]


def test_p_values_are_monotone_and_thresholded_at_the_level():
    case = simulate_latent_factors(0, n_factors=0)
    rng = np.random.default_rng(0)
    count = count_by_permutation(case.values, case.design, rng, n_permutations=50, level=0.9)
    assert (np.diff(count.p_values) >= 0).all()
    assert count.n_sv == (count.p_values <= 0.9).sum()
    assert np.isnan(count_asymptotically(case.values, case.design).p_values).all()


@both_counts
@pytest.mark.parametrize("n_samples", [3, 4, 5, 6, 7])
def test_three_residual_degrees_of_freedom_are_left(count, n_samples):
    case = simulate_latent_factors(0, n_factors=2, n_samples=n_samples, n_genes=5000)
    result = count(case.values, case.design)
    assert result.n_sv <= max(n_samples - 6, 0)
    assert len(result.observed) == len(result.null) == n_samples - 3


@both_counts
def test_genes_that_the_model_fits_exactly_have_no_factor(count):
    case = simulate_latent_factors(0)
    for values in (np.zeros((20, 50)), case.design @ np.random.default_rng(0).normal(size=(3, 50))):
        result = count(values, case.design)
        assert result.n_sv == 0
        assert not result.observed.any()


@both_counts
def test_sample_order_parametrisation_and_units_change_nothing(count):
    case = simulate_latent_factors(0)
    order = np.random.default_rng(0).permutation(20)
    design = case.design @ np.array([[1, 5e3, 1], [0, 1e4, 0], [0, 0, -1]])
    first, second = count(case.values, case.design), count(case.values[order] * 10, design[order])
    assert first.n_sv == second.n_sv
    np.testing.assert_allclose(first.null, second.null, rtol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "published"),
    [(("rfi", "Line"), 6), (("rfi", "Line", RFI_CANDIDATES), 2), (("brem_yeast", None, (), True), 14)],
)
def test_published_counts(arguments, published):
    case = load_public_case(*arguments)
    for seed in range(5):
        assert count_by_permutation(case.values, case.design, np.random.default_rng(seed)).n_sv == published
