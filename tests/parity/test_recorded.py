"""The public functions against the recorded outputs of edgeR and limma. Needs no R."""

import numpy as np
import pytest
from parity_cases import assert_matches_r, load_study, read_reference

import rnacov as rc

GENOTYPE = {"primary": "genotype", "covariates": ["batch"]}
DOSE = {"primary": "dose", "covariates": ["time"], "contrasts": [("high", "control")]}
BLOCKED = {"block": "donor", "correlation": 0.4}
LOGGED = {"values": "logged", "log_input": True}
INTERACTION = {"primary": "~genotype:batch", "covariates": ["genotype", "batch"]}
SPLINE = {"primary": "~cr(time, df=4)", "covariates": ["batch"]}
WEIGHTS = {"high vs low": ("high", "low"), "dosed": {"high": 0.5, "low": 0.5, "control": -1}}

EXACT = {
    "two_levels": GENOTYPE,
    "three_levels": {"primary": "dose", "covariates": ["batch", "time"]},
    "continuous": {"primary": "time", "covariates": ["batch"]},
    "paper_options": GENOTYPE | {"normalization": "upper_quartile", "span": 0.5, "filter_genes": False},
    "log_input": {"primary": "dose", "covariates": ["batch"]} | LOGGED,
    "paired": DOSE | {"covariates": ["donor"]},
    "contrasts": DOSE | {"contrasts": WEIGHTS},
    "treat": DOSE | {"min_log_fc": 0.3},
    "blocked": {"primary": "dose", "covariates": ["batch"]} | BLOCKED,
    "blocked_unevenly": GENOTYPE | {"block": "family", "correlation": 0.25},
    "blocked_negatively": GENOTYPE | {"block": "pair", "correlation": -0.3},
    "blocked_treat": GENOTYPE | BLOCKED | {"min_log_fc": 0.3},
    "blocked_log_input": GENOTYPE | BLOCKED | LOGGED,
    "zeros": DOSE | {"values": "silenced"},
    "blocked_zeros": DOSE | BLOCKED | {"values": "silenced"},
    "spline_covariate": GENOTYPE | {"covariates": ["~cr(time, df=4)"]},
}
# These rest on iterations that R ends early.
ITERATIVE = {
    "robust": GENOTYPE | {"robust": True},
    "robust_zeros": DOSE | {"values": "silenced", "robust": True},
    "sample_weights": GENOTYPE | {"sample_weights": True},
    "sample_weights_log_input": GENOTYPE | LOGGED | {"sample_weights": True},
    "everything": DOSE | BLOCKED | {"sample_weights": True, "robust": True, "min_log_fc": 0.3},
}
FORMULAS = {
    "interaction": INTERACTION,
    "interaction_reversed": INTERACTION | {"reference": "wild"},
    "interaction_west": INTERACTION | {"reference": "wild", "groupby": "site"},
    "natural_spline": SPLINE,
    "natural_spline_west": SPLINE | {"groupby": "site"},
    "b_spline": SPLINE | {"primary": "~bs(time, df=4)"},
}


def fit_study(values="counts", **options):
    adata = load_study(values)
    rc.tl.differential_expression(adata, **options, n_jobs=1)
    return adata


@pytest.mark.parametrize("case", [*EXACT, *ITERATIVE])
def test_statistics_match_limma(case):
    adata, expected = fit_study(**(EXACT | ITERATIVE)[case]), read_reference(f"results/{case}")
    assert set(rc.get.results(adata)["contrast"]) == set(expected["contrast"])
    for contrast, table in expected.groupby("contrast"):
        results = rc.get.results(adata, contrast=contrast)
        assert_matches_r(results, table, adata.var_names, 1e-6 if case in EXACT else 1e-3)


@pytest.mark.parametrize("case", FORMULAS)
def test_formula_terms_match_limma(case):
    adata = fit_study(**FORMULAS[case])
    results = rc.get.results(adata, group="west" if "groupby" in FORMULAS[case] else None)
    assert_matches_r(results, read_reference(f"results/{case}"), adata.var_names)


@pytest.mark.parametrize("reference", [None, "wild", "high"])
def test_f_test_of_an_interaction_matches_limma_at_any_reference(reference):
    adata = fit_study(primary="~genotype:dose", covariates=["genotype", "dose"], reference=reference)
    assert rc.get.results(adata)["contrast"].nunique() == 3
    results = rc.get.results(adata, contrast="~genotype:dose (F test)")
    assert_matches_r(results, read_reference("results/interaction_joint"), adata.var_names)


@pytest.mark.parametrize("function", [rc.pp.voom, rc.tl.differential_expression])
def test_library_sizes_log_cpm_and_weights_match_voom(function):
    adata, genes = load_study(), read_reference("results/three_levels")["gene"].unique()
    function(adata, "dose", covariates=["batch", "time"])
    assert len(genes) < adata.n_vars
    np.testing.assert_allclose(adata.obs["lib_size"], read_reference("by_sample")["lib_size"], rtol=1e-6)
    for layer, name in ("log_cpm", "log_cpm"), ("voom_weights", "weights"):
        np.testing.assert_allclose(adata.layers[layer][:, genes], read_reference(name).T, rtol=1e-6)
        assert np.isfinite(adata.layers[layer]).all()


def test_sample_weights_match_voom_with_quality_weights():
    actual = fit_study(**ITERATIVE["sample_weights"]).obs["sample_weight"]
    np.testing.assert_allclose(actual, read_reference("by_sample")["sample_weight"], rtol=1e-3)


def test_the_weights_layer_includes_the_sample_weights():
    genes = read_reference("results/everything")["gene"][:20]
    actual = fit_study(**ITERATIVE["everything"]).layers["voom_weights"][:, genes]
    np.testing.assert_allclose(actual, read_reference("quality_weights").T, rtol=1e-3)


def test_the_weights_layer_is_what_the_fit_used():
    adata = rc.datasets.simulated()
    rc.tl.differential_expression(adata, "condition", sample_weights=True)
    is_second = (adata.obs["condition"] != adata.obs["condition"].cat.categories[0]).to_numpy()
    first, second = (
        np.average(adata.layers["log_cpm"][rows], axis=0, weights=adata.layers["voom_weights"][rows])
        for rows in (~is_second, is_second)
    )
    actual = adata.varm["de"]["log_fc"].to_numpy()
    np.testing.assert_allclose(actual[~np.isnan(actual)], (second - first)[~np.isnan(actual)], atol=1e-11)


def test_lost_degrees_of_freedom_equal_those_of_voomlmfit():
    expected = read_reference("residual_df")
    assert expected["df"].nunique() > 1
    actual = fit_study(**EXACT["zeros"]).varm["de"]["residual_df"]
    np.testing.assert_array_equal(actual.iloc[expected["gene"]], expected["df"])


@pytest.mark.parametrize("block", ["donor", "pair", "family", "site"])
@pytest.mark.parametrize("values", ["counts", "logged"])
def test_consensus_correlation_matches_duplicatecorrelation(block, values):
    adata = fit_study(values, **GENOTYPE, block=block, log_input=values == "logged")
    expected = read_reference("correlations").set_index("block").loc[block, values]
    assert adata.uns["de"]["groups"]["correlation"].item() == pytest.approx(expected, abs=0.005)


def test_the_weights_of_a_blocked_fit_follow_from_the_correlation_that_it_reports():
    estimated = fit_study(**GENOTYPE, block="donor")
    given = fit_study(
        **GENOTYPE, block="donor", correlation=estimated.uns["de"]["groups"]["correlation"].item()
    )
    np.testing.assert_allclose(estimated.layers["voom_weights"], given.layers["voom_weights"], rtol=1e-12)


def test_remove_effects_matches_removebatcheffect_but_keeps_the_means():
    adata, genes = load_study(), read_reference("results/three_levels")["gene"].unique()[:20]
    rc.pp.remove_effects(adata, "dose", covariates=["batch", "time"])
    limma, log_cpm = read_reference("adjusted").to_numpy().T, read_reference("log_cpm").to_numpy().T[:, :20]
    expected = limma - limma.mean(axis=0) + log_cpm.mean(axis=0)
    np.testing.assert_allclose(adata.layers["adjusted"][:, genes], expected, rtol=1e-6)
