"""The default strategy, on simulated data with known effects."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from analysis_cases import drop_variant_columns
from latent_cases import make_log_study
from shared_data import read_shared

import rnacov as rc

CANDIDATES = ["batch", "rin", "age", "sex", "lane"]


def compute_fdp(adata):
    is_discovery = adata.varm["de"]["adj_p_value"] <= 0.05
    return (is_discovery & ~adata.var["is_de"]).sum() / max(is_discovery.sum(), 1)


def test_fdr_is_controlled_with_a_latent_confounder():
    proportions = []
    for seed in range(6):
        adata = rc.datasets.simulated(rng=seed)
        rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"], n_jobs=1)
        plain = compute_fdp(adata)
        rc.tl.analyze(adata, "condition", covariates=["batch", "rin"], n_jobs=1)
        proportions.append((plain, compute_fdp(adata)))
    plain, default = np.mean(proportions, axis=0)
    assert default <= 0.06
    assert plain > 0.12


def test_the_individual_functions_reproduce_the_analysis():
    adata = rc.datasets.simulated(n_genes=800)
    rc.tl.analyze(adata, "condition", candidates=CANDIDATES, n_replicates=20, n_jobs=1)
    expected = rc.get.results(adata)
    assert rc.get.covariates(adata) == ["batch", "rin", "sv1"]
    rc.tl.surrogate_variables(adata, "condition", covariates=["batch", "rin"])
    rc.tl.differential_expression(adata, "condition", covariates=rc.get.covariates(adata))
    pd.testing.assert_frame_equal(rc.get.results(adata), drop_variant_columns(expected), rtol=1e-8)


COPIES = {
    "unchanged": lambda values: values,
    "standardized and reversed": lambda values: 3 - values / values.std(),
    "rounded": lambda values: values.round(5),
}


@pytest.mark.parametrize("copy", COPIES)
def test_surrogates_are_recognised_by_their_values(copy):
    adata = rc.datasets.simulated(n_genes=500)
    rc.tl.analyze(adata, "condition", covariates=["batch", "rin"])
    expected = adata.varm["de"]["se"]
    adata.obs["factor"] = COPIES[copy](adata.obs.pop("sv1"))
    shuffled = adata[np.random.default_rng(0).permutation(adata.n_obs)].copy()
    rc.tl.differential_expression(shuffled, "condition", covariates=["batch", "rin", "factor"])
    np.testing.assert_allclose(shuffled.varm["de"]["se"], expected, rtol=1e-3)


@pytest.mark.parametrize("terms", [["a", "b"], ["~a + b"]])
@pytest.mark.parametrize("method", ["aligned", "irw"])
def test_aligned_surrogates_are_recognized_without_a_stored_record(terms, method):
    adata = rc.datasets.simulated(n_genes=500)
    fresh = adata.copy()
    rc.tl.analyze(adata, "condition", covariates="rin", method=method, n_sv=2)
    fresh.obs[["a", "b"]] = adata.obs[["sv1", "sv2"]].to_numpy()
    rc.tl.differential_expression(fresh, "condition", covariates=["rin", *terms])
    np.testing.assert_allclose(fresh.varm["de"]["se"], adata.varm["de"]["se"], rtol=1e-6)


def test_the_proxies_of_one_confounder_do_not_saturate_the_model():
    rng = np.random.default_rng(0)
    treated = np.arange(8) >= 4
    values = rng.normal(size=(8, 500)) + np.outer(treated, 8 * (np.arange(500) < 100))
    markers = {f"marker{gene}": values[:, gene] + rng.normal(0, 1e-3, 8) for gene in range(8)}
    adata = make_log_study(values, treated=treated, **markers)
    rc.tl.analyze(adata, "treated", candidates=list(markers), log_input=True, n_replicates=20)
    assert adata.uns["de"]["groups"]["residual_df"].item() >= 2


def test_as_many_surrogates_as_genes_raise():
    adata = make_log_study(np.random.default_rng(0).normal(size=(10, 3)), treated=np.arange(10) >= 5)
    with pytest.raises(rc.DesignError, match="only 3 directions"):
        rc.tl.analyze(adata, "treated", n_sv=3, log_input=True)


def test_a_measured_column_under_a_surrogates_name_is_measured():
    adata = rc.datasets.simulated(n_genes=500)
    rc.tl.differential_expression(adata, "condition", covariates="rin", key_added="measured")
    rc.tl.analyze(adata, "condition")
    adata.obs["sv1"] = adata.obs["rin"]
    rc.tl.differential_expression(adata, "condition", covariates="sv1")
    pd.testing.assert_frame_equal(adata.varm["de"], adata.varm["measured_de"])


def test_variance_inflation_is_reported_and_a_near_copy_of_the_primary_is_named():
    adata = rc.datasets.simulated(n_genes=300)
    treated = (adata.obs["condition"] == "treated").to_numpy(float)
    adata.obs["dose"] = treated + np.random.default_rng(0).normal(0, 0.1, adata.n_obs)
    with pytest.warns(rc.RnacovWarning, match="nearly collinear with 'dose'"):
        rc.tl.differential_expression(adata, "condition", covariates=["age", "dose"])
    design = np.column_stack([np.ones(adata.n_obs), adata.obs[["age", "dose"]]])
    rss = np.linalg.lstsq(design, treated)[1].item()
    assert adata.uns["de"]["groups"]["variance_inflation"].item() == pytest.approx(
        treated.var() * len(treated) / rss
    )


def test_weak_factors_do_not_remove_the_difference_between_brain_regions():
    adata = read_shared("gtex_brain")
    rc.tl.differential_expression(adata, "class", key_added="plain")
    rc.tl.analyze(adata, "class")
    assert (
        adata.uns["de"]["tests"]["n_discoveries"].item()
        > adata.uns["plain_de"]["tests"]["n_discoveries"].item()
    )


def simulate_repeated_measures(donor_proportion):
    """Simulate null log expression for ten donors with four samples each."""
    rng = np.random.default_rng(4)
    donors = np.repeat(np.arange(10), 4)
    values = rng.normal(size=(10, 3000))[donors] * np.sqrt(donor_proportion)
    values += rng.normal(size=values.shape) * np.sqrt(1 - donor_proportion)
    obs = pd.DataFrame(
        {"donor": donors.astype(str), "by_donor": donors < 5, "by_sample": np.arange(40) % 2 == 0}
    )
    return ad.AnnData(values, obs.assign(donor="d" + obs["donor"]).rename(index=str))


@pytest.mark.parametrize(("n_donors", "samples_per_donor"), [(4, 6), (6, 8)])
def test_surrogates_leave_donors_as_replicates(n_donors, samples_per_donor):
    n_discoveries = 0
    for seed in range(4):
        rng = np.random.default_rng(seed)
        donors = np.repeat(np.arange(n_donors), samples_per_donor)
        donor_effects = rng.normal(size=(n_donors, 1000)) * rng.lognormal(0, 0.6, 1000)
        values = donor_effects[donors] + rng.normal(size=(len(donors), 1000))
        adata = make_log_study(values, ill=donors % 2 == 1, donor=pd.Categorical(donors))
        rc.tl.analyze(adata, "ill", block="donor", log_input=True)
        n_discoveries += (adata.varm["de"]["adj_p_value"] <= 0.05).sum()
    assert n_discoveries <= 3


def test_blocks_keep_their_degrees_of_freedom_with_a_surrogate():
    adata = simulate_repeated_measures(np.linspace(0.02, 0.95, 3000))
    rng = np.random.default_rng(0)
    adata.X += np.outer(rng.normal(size=40), rng.normal(size=3000))
    rc.tl.analyze(adata, "by_donor", block="donor", log_input=True)
    assert "sv1" in adata.obs
    # Ten donors give 8 df, and moderation adds at most 8 prior df.
    assert 12 < adata.varm["de"]["df"].median() <= 16
    assert np.mean(adata.varm["de"]["p_value"] < 0.01) < 0.016


def test_one_directional_effects_do_not_shift_the_other_genes():
    rng = np.random.default_rng(0)
    treated = np.arange(20) >= 10
    is_de = np.arange(2000) < 500
    log2 = np.outer(treated, is_de * rng.uniform(0.1, 0.8, 2000)) + rng.normal(0, 0.1, (20, 2000))
    log2 += np.outer(rng.normal(size=20), rng.normal(0, 0.2, 2000))
    adata = make_log_study(rng.poisson(rng.lognormal(7, 0.5, 2000) * 2**log2), treated=treated)
    rc.tl.analyze(adata, "treated")
    unchanged = adata.varm["de"][~is_de]
    assert unchanged["log_fc_plain"].mean() < -0.04
    assert abs(unchanged["log_fc"].mean()) < 0.015


@pytest.mark.parametrize("n_levels", [None, 5])
def test_noise_candidates_are_not_selected_with_a_decaying_spectrum_of_factors(n_levels):
    rates = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        loadings = rng.normal(size=(20, 500)) * 2 / np.arange(1, 21)[:, None]
        noise = dict(zip("abcde", rng.normal(size=(5, 30)), strict=True))
        if n_levels:
            noise = {name: pd.qcut(noise[name], n_levels) for name in "ab"}
        values = rng.normal(size=(30, 20)) @ loadings + rng.normal(0, 0.5, (30, 500))
        adata = make_log_study(values, treated=np.arange(30) % 2 == 0, **noise)
        rc.tl.analyze(adata, "treated", candidates=list(noise), n_replicates=60, log_input=True, n_jobs=1)
        n_kept = rc.get.selection(adata)["selected"].sum()
        rates.append(n_kept / (1 + n_kept))
    assert np.mean(rates) <= 0.07


def test_noise_is_not_selected_in_a_cohort_with_a_decaying_spectrum():
    n_selected = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        factors = rng.normal(size=(410, 40)) / np.sqrt(np.arange(1, 41))
        values = factors @ rng.normal(0, 0.3, (40, 600)) + rng.normal(0, 0.2, (410, 600))
        noise = {f"noise{index}": rng.normal(size=410) for index in range(8)}
        adata = make_log_study(values, treated=np.arange(410) % 2 == 0, **noise)
        rc.tl.analyze(adata, "treated", candidates=list(noise), n_replicates=30, log_input=True, n_jobs=1)
        n_selected += rc.get.selection(adata)["selected"].sum()
    assert n_selected <= 2
