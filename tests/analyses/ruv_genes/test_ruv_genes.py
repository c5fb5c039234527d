import numpy as np
import pytest
from component_cases import make_log_study
from surrogate_cases import simulate_latent_factors

import rnacov as rc


def run_ruv_genes(case, **options):
    adata = make_log_study(case.values, age=case.design[:, 1], group=case.design[:, 2] > 0)
    rc.tl.ruv_genes(adata, "group", covariates="age", log_input=True, **options)
    return adata


def compute_abs_t(values, design):
    """Return |t| of the third column of `design`."""
    coefficients, squares, *_ = np.linalg.lstsq(design, values)
    variances = squares / (len(design) - design.shape[1]) * np.linalg.inv(design.T @ design)[2, 2]
    return np.abs(coefficients[2]) / np.sqrt(variances)


@pytest.mark.parametrize("has_controls", [True, False])
def test_scores_match_the_closed_form(has_controls):
    case = simulate_latent_factors(0, confounding=1)
    unadjusted = compute_abs_t(case.values, case.design)
    controls = ~case.changed if has_controls else unadjusted <= np.quantile(unadjusted, 0.25)
    coefficients = np.linalg.lstsq(case.design, case.values)[0]
    residual_factors = np.linalg.svd(case.values - case.design @ coefficients, False)[0][:, :2]
    loadings = case.values.T @ residual_factors
    slopes = np.linalg.lstsq(loadings[controls], coefficients[2, controls])[0]
    design = np.hstack([case.design, residual_factors + np.outer(case.design[:, 2], slopes)])
    expected = compute_abs_t(case.values, design) / (np.linalg.norm(loadings, axis=1) / np.sqrt(19) + 0.01)

    adata = run_ruv_genes(case, n_sv=2, controls=controls if has_controls else None)
    np.testing.assert_allclose(adata.varm["ruv_genes"]["score"], expected, rtol=1e-6)
    np.testing.assert_array_equal(adata.varm["ruv_genes"]["control"], controls)
    assert list(rc.get.ruv_genes(adata)["variable"]) == list(adata.var_names[np.argsort(-expected)[:20]])


@pytest.mark.parametrize("n_sv", ["permutation", "leek"])
def test_prefers_outcome_genes_without_factor_loadings(n_sv):
    rng = np.random.default_rng(0)
    group, values = np.arange(40) % 2, rng.normal(size=(40, 1000))
    values[:, :100] += 4 * group[:, None]
    values[:, 50:500] += np.outer(rng.normal(size=40), rng.choice([-2, 2], 450))
    adata = make_log_study(values, group=group)
    rc.tl.ruv_genes(adata, "group", n_sv=n_sv, log_input=True)
    assert adata.uns["ruv_genes"]["groups"]["n_sv"].item() == 1
    # An unaffected gene whose loading is near zero by chance can outscore the simulated ones.
    assert adata.var["ruv_gene"][:50].sum() >= 15
    assert not adata.var["ruv_gene"][50:500].any()


def test_without_factors_ranks_by_t():
    case = simulate_latent_factors(0)
    np.testing.assert_allclose(
        run_ruv_genes(case, n_sv=0).varm["ruv_genes"]["score"], compute_abs_t(case.values, case.design) / 0.01
    )


def test_rejects_too_many_factors_and_too_few_controls():
    with pytest.raises(rc.DesignError, match="maximum of 16"):
        run_ruv_genes(simulate_latent_factors(0), n_sv=17)
    with pytest.raises(rc.InputError, match="at least 2 control genes"):
        run_ruv_genes(simulate_latent_factors(0), n_sv=2, controls=["g5"])
