import numpy as np
from scipy import stats
from surrogate_cases import simulate_latent_factors

from rnacov._analyses.surrogates.two_step import estimate_two_step
from rnacov._engines.multiple_testing import estimate_storey_null_proportion


def test_follows_the_steps_of_the_paper():
    case = simulate_latent_factors(0, confounding=1)
    residuals = case.values - case.design @ np.linalg.lstsq(case.design, case.values)[0]
    centred = case.values - case.values.mean(axis=0)
    estimate = estimate_two_step(case.values, case.design, case.null_design, 2)
    use_counts = np.zeros(2000)
    for signature, factor in zip(np.linalg.svd(residuals, False)[0].T, estimate.factors.T, strict=False):
        p = stats.pearsonr(signature[:, None], case.values, axis=0).pvalue
        genes = np.argsort(p)[: int((1 - estimate_storey_null_proportion(p)) * len(p))]
        candidates = np.linalg.svd(centred[:, genes], False)[0]
        assert abs(candidates[:, np.abs(signature @ candidates).argmax()] @ factor) > 1 - 1e-9
        use_counts[genes] += 1
    np.testing.assert_array_equal(estimate.gene_weights, use_counts / 2)


def test_many_surrogates_of_few_genes_stay_independent_of_the_model():
    for seed in range(10):
        case = simulate_latent_factors(seed, n_factors=0, n_genes=20)
        factors = estimate_two_step(case.values, case.design, case.null_design, 12).factors
        assert np.linalg.matrix_rank(np.hstack([case.design, factors])) == 15
