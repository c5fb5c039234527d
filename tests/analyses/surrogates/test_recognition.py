"""A covariate is a surrogate variable only if it is recorded or reproduced as one."""

import numpy as np
import pytest

import rnacov as rc


def add_components(adata, count):
    """Add unit-length principal components of random genotypes to `obs`, and return their names."""
    genotypes = np.random.default_rng(0).binomial(2, 0.4, (adata.n_obs, 50))
    names = [f"pc{index}" for index in range(count)]
    adata.obs[names] = np.linalg.svd(genotypes - genotypes.mean(axis=0))[0][:, :count]
    return names


@pytest.mark.parametrize("component_count", [1, 3])
@pytest.mark.parametrize("n_sv", [0, 1, 2])
def test_principal_components_are_not_surrogates_and_do_not_hide_them(component_count, n_sv):
    adata = rc.datasets.simulated(n_genes=300)
    components = add_components(adata, component_count)
    unrecorded = adata.copy()
    rc.tl.analyze(adata, "condition", covariates=components, n_sv=n_sv, n_jobs=1)
    copies = [f"copy{index}" for index in range(n_sv)]
    for index, name in enumerate(copies):
        unrecorded.obs[name] = adata.obs[f"sv{index + 1}"]
    rc.tl.differential_expression(unrecorded, "condition", covariates=[*components, *copies], n_jobs=1)
    terms = unrecorded.uns["de"]["terms"]
    assert list(terms["term"][terms["kind"] == "surrogate"]) == copies
    np.testing.assert_allclose(unrecorded.varm["de"]["se"], adata.varm["de"]["se"], rtol=1e-6)


@pytest.mark.parametrize("norm", [1, 5])
def test_a_candidate_that_saturates_the_blocks_is_excluded_at_any_norm(norm):
    adata = rc.datasets.simulated(n_samples=12, n_genes=100)
    adata.obs["donor"] = np.repeat(["a", "b", "c"], 4)
    adata.obs["arm"] = np.repeat(["control", "control", "treated"], 4)
    adata.obs["component"] = np.repeat([1, -1, 0], 4) * norm / np.sqrt(8)
    options = {"candidates": ["component", "rin"], "block": "donor", "n_replicates": 10, "n_jobs": 1}
    rc.tl.select_covariates(adata, "arm", **options)
    candidate = rc.get.selection(adata).set_index("covariate").loc["component"]
    assert np.isnan(candidate["relevance"])
    assert "block" in candidate["reason"]
