import numpy as np
import pytest
from surrogate_cases import simulate_latent_factors

from rnacov._analyses.surrogates.permutation import generate_permuted_grams


@pytest.mark.parametrize("n_samples", [6, 30])
def test_one_run_has_the_distribution_of_independent_permutations(n_samples):
    case = simulate_latent_factors(0, n_samples=n_samples, n_genes=1000)
    rng = np.random.default_rng(0)
    residuals = case.values - case.design @ np.linalg.lstsq(case.design, case.values)[0]
    expected = [np.linalg.norm(rng.permuted(residuals, axis=0), 2) ** 2 for _ in range(400)]
    actual = [
        np.linalg.eigvalsh(gram)[-1] for gram in generate_permuted_grams(case.values, case.design, rng, 400)
    ]
    quantiles = [0.1, 0.5, 0.9]
    np.testing.assert_allclose(
        np.quantile(actual, quantiles), np.quantile(expected, quantiles), atol=0.5 * np.std(expected)
    )
