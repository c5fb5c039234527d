"""The published surrogate methods through the public functions, on simulated and published data."""

import numpy as np
import pandas as pd
import pytest
from component_cases import make_log_study
from r_oracle import run_r
from shared_data import read_shared, shared_path
from surrogate_cases import compute_min_canonical_correlation, load_reference_case, simulate_latent_factors

import rnacov as rc


def build_adata(case):
    return make_log_study(case.values, age=case.design[:, 1], group=case.design[:, 2] > 0)


def estimate_surrogates(adata, primary="group", **options):
    rc.tl.surrogate_variables(adata, primary, **{"covariates": "age", "log_input": True, **options})
    return rc.get.surrogate_variables(adata).to_numpy()


def assert_same_up_to_sign(actual, expected):
    np.testing.assert_allclose(actual * np.sign(np.sum(actual * expected, axis=0)), expected, atol=1e-7)


def test_supervised_matches_stored_sva_output():
    case = load_reference_case()
    actual = estimate_surrogates(
        build_adata(case), method="supervised", n_sv=2, controls=case.genes["control"] == 1
    )
    assert_same_up_to_sign(actual, case.samples.filter(like="supervised").to_numpy())


def test_supervised_matches_sva_on_spike_in_counts():
    adata = read_shared("zebrafish_ercc")
    adata.var["spike"] = adata.var_names.str.startswith("ERCC")
    code = """
      design <- model.matrix(~condition, samples)
      kept <- filterByExpr(t(counts), group = samples$condition)
      values <- voom(calcNormFactors(DGEList(t(counts)[kept, ])))$E
      found <- sva(values, design, design[, 1], n.sv = 2, controls = spike[kept], method = "supervised")
      result <- list(sv = found$sv)"""
    inputs = {"counts": adata.X, "samples": adata.obs, "spike": adata.var["spike"]}
    expected = run_r(code, packages=["sva", "limma", "edgeR"], **inputs)["sv"]
    rc.tl.surrogate_variables(adata, "condition", method="supervised", n_sv=2, controls="spike")
    assert_same_up_to_sign(rc.get.surrogate_variables(adata).to_numpy(), expected)


@pytest.mark.parametrize("n_sv", ["leek", "permutation"])
@pytest.mark.parametrize("n_factors", [1, 2, 4])
def test_counts_and_two_step_recover_simulated_factors(n_sv, n_factors):
    case = simulate_latent_factors(0, n_factors, n_samples=30)
    assert (
        compute_min_canonical_correlation(
            estimate_surrogates(build_adata(case), method="two_step", n_sv=n_sv), case.latent
        )
        > 0.9
    )


def test_leek_finds_nothing_in_noise():
    assert estimate_surrogates(
        build_adata(simulate_latent_factors(0, 0)), method="two_step", n_sv="leek"
    ).shape == (20, 0)


@pytest.mark.parametrize("seed", range(3))
def test_ruv4_recovers_factors_that_are_confounded_with_the_primary(seed):
    case = simulate_latent_factors(seed, confounding=2)
    actual = estimate_surrogates(build_adata(case), method="ruv4", n_sv="leek", controls=~case.changed)
    # The covariate adjusts for the component of the factors that is collinear with it.
    age = case.design[:, [1]]
    assert compute_min_canonical_correlation(np.hstack([actual, age]), np.hstack([case.latent, age])) > 0.99


@pytest.mark.parametrize("method", ["two_step", "irw"])
def test_without_a_primary(method):
    case = simulate_latent_factors(0)
    adata = build_adata(case)[:, ~case.changed].copy()
    assert (
        compute_min_canonical_correlation(
            estimate_surrogates(adata, None, covariates=None, method=method), case.latent
        )
        > 0.95
    )
    assert rc.get.covariates(adata) == ["sv1", "sv2"]


def test_yeast_surrogates_remove_hot_spots_and_raise_cis_linkage():
    adata = read_shared("brem_yeast")
    adata.var, markers, genotypes = (
        pd.read_csv(shared_path("data", "brem_yeast", f"{name}.csv.gz"), index_col=0)
        for name in ("genes", "markers", "genotypes")
    )
    adata.obsm["genotypes"] = genotypes.T
    assert estimate_surrogates(adata, None, covariates=None, method="two_step").shape == (112, 14)

    def count_linkages(covariates):
        positions = {
            "gene_positions": ["chr", "start", "end"],
            "marker_positions": markers,
            "cis_window": 5300,
        }
        rc.tl.association_scan(
            adata, "genotypes", covariates=covariates, p_threshold=1e-7, log_input=True, **positions
        )
        trans = rc.get.association_scan(adata).query("gene_chromosome != marker_chromosome")
        genes = adata.varm["association_scan"]
        quiet = genes[adata.var["chr"].isin([1, 4, 5, 6, 7, 9, 10, 11, 13])]
        return trans["marker"].value_counts().max(), np.sum(quiet["cis_adj_p_value"] <= 0.05)

    (hot_before, cis_before), (hot_after, cis_after) = (
        count_linkages([]),
        count_linkages(rc.get.covariates(adata)),
    )
    assert hot_after < hot_before / 2
    assert cis_after / cis_before > 1894 / 1604


def test_one_surrogate_leaves_fewer_genes_in_hedenfalk():
    adata = read_shared("hedenfalk")
    adata = adata[
        :, pd.read_csv(shared_path("data", "hedenfalk", "genes.csv.gz"))["in_3170"].to_numpy()
    ].copy()
    adata.X = np.log2(adata.X)
    estimate_surrogates(adata, "mutation", covariates=None, method="two_step", n_sv=1)

    def count_discoveries(covariates):
        rc.tl.differential_expression(adata, "mutation", covariates=covariates, log_input=True)
        return np.sum(rc.get.results(adata, null_share="storey")["q_value"] <= 0.05)

    assert 0 < count_discoveries(["sv1"]) < count_discoveries([])


def test_kidney_time_course_matches_limma_given_the_surrogate():
    adata, age = read_shared("rodwell_kidney"), "~cr(age, df=4)"
    estimate_surrogates(adata, age, covariates="sex", method="two_step", n_sv=1)
    rc.tl.differential_expression(adata, age, covariates=rc.get.covariates(adata), log_input=True)
    code = """
      knots <- quantile(unique(samples$age), 1:2 / 3)
      design <- model.matrix(~ splines::ns(age, knots = knots) + sex + sv1, samples)
      result <- list(p = topTable(eBayes(lmFit(t(values), design)), 2:4, Inf, sort.by = "none")$P.Value)"""
    expected = run_r(code, packages=["limma"], values=adata.X, samples=adata.obs)["p"]
    np.testing.assert_allclose(adata.varm["de"]["p_value"], expected, rtol=1e-6)
