"""Repeated measures, through the public calls."""

from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr
from shared_data import read_shared

import rnacov as rc

BLOCKS = ["donor", "pool"]
REFERENCE = Path(__file__).parents[2] / "reference" / "mixed"


def simulate_crossed_study(n_genes=600, seed=0, latent_sd=0.0):
    """Counts of 12 donors, three samples item, in pools that follow the disease in part. 50 genes change."""
    rng = np.random.default_rng(seed)
    donor = np.repeat(np.arange(12), 3)
    ill = donor >= 6
    pool = np.argsort(np.argsort(ill + rng.normal(0, 0.6, 36))) // 6
    obs = pd.DataFrame({"ill": ill, "donor": donor, "pool": pool, "rin": rng.normal(size=36)})
    obs["age"] = rng.normal(size=12)[donor]
    obs["tissue"] = np.tile(list("abc"), 12)
    logs = rng.normal(0, 0.15, (36, n_genes)) + np.outer(obs["rin"], rng.normal(0, 0.15, n_genes))
    for levels in donor, pool:
        logs += rng.normal(size=(12, n_genes))[levels] * rng.lognormal(-1.6, 0.6, n_genes)
    logs += np.outer(rng.normal(size=36), rng.normal(0, latent_sd, n_genes))
    logs[:, :50] += np.outer(ill, rng.choice([-2, 2], 50))
    return ad.AnnData(rng.poisson(rng.lognormal(6, 1, n_genes) * 2**logs), obs.rename(index=str))


def fit_table(adata, primary="ill", function=rc.tl.differential_expression, **options):
    function(adata, primary, n_jobs=1, **options)
    return adata.varm["de"]


def test_both_blocks_are_needed_to_control_the_error_rate():
    rates = {}
    for block in BLOCKS, ["donor"], ["pool"]:
        actual = pd.concat(
            [
                fit_table(
                    simulate_crossed_study(seed=seed), covariates="rin", block=block, random_slopes=False
                )[50:]
                for seed in range(3)
            ]
        )
        rates[" ".join(block)] = np.mean(actual["p_value"] < 0.05)
    assert 0.03 < rates["donor pool"] < 0.065
    assert min(rates["donor"], rates["pool"]) > 0.1


@pytest.mark.parametrize("strategy", ["joint", "fsr_sva", "svaall_fsr"])
def test_selection_and_surrogates_work_with_several_blocks(strategy):
    adata = simulate_crossed_study(latent_sd=0.4)
    options = {"candidates": ["rin", "age"], "strategy": strategy, "n_replicates": 20, "block": BLOCKS}
    actual = fit_table(adata, function=rc.tl.analyze, **options)
    assert {"rin", "sv1"} <= set(rc.get.covariates(adata))
    assert (actual["adj_p_value"][:50] <= 0.05).sum() >= 40
    assert np.mean(actual["p_value"][50:] < 0.05) < 0.085


def test_the_order_of_the_blocks_and_a_copy_of_one_change_nothing():
    adata = simulate_crossed_study(200)
    expected = fit_table(adata, block=BLOCKS).copy()
    adata.obs["patient"] = "p" + (11 - adata.obs["donor"]).astype(str)
    adata.obs["site"] = "one"
    pd.testing.assert_frame_equal(fit_table(adata, block=["site", "pool", "patient", "donor"]), expected)


def test_the_f_test_does_not_depend_on_the_reference():
    adata = simulate_crossed_study(100)
    adata.obs["arm"] = np.where(adata.obs["ill"], np.where(adata.obs["tissue"] == "a", "x", "y"), "z")
    tables = []
    for reference in "xz":
        rc.tl.differential_expression(adata, "arm", block=BLOCKS, reference=reference)
        tables.append(rc.get.results(adata, contrast="arm (F test)").set_index("variable").sort_index())
    np.testing.assert_allclose(tables[0][["stat", "df"]], tables[1][["stat", "df"]], rtol=1e-4)


def test_a_single_gene_has_the_t_test_of_the_donors_means():
    adata = simulate_crossed_study(50)[:, :1].copy()
    adata.X = np.log2(adata.X) + np.repeat(np.arange(12.0) % 3, 3)[:, None]
    means = adata.X.reshape(2, 6, 3).mean(axis=2)
    actual = fit_table(adata, block="donor", log_input=True).iloc[0]
    assert actual["se"] == pytest.approx(np.sqrt(means.var(axis=1, ddof=1).sum() / 6), rel=1e-4)
    assert actual["df"] == pytest.approx(10, rel=1e-3)


def test_a_comparison_of_donors_gains_at_most_as_many_df_as_it_has():
    rng = np.random.default_rng(0)
    adata = simulate_crossed_study(3000)
    adata.X = rng.normal(size=(12, 3000))[adata.obs["donor"]] + rng.normal(size=adata.shape)
    assert fit_table(adata, block="donor", log_input=True)["df"].between(18, 20.01).all()
    assert (fit_table(adata, "rin", block="donor", random_slopes=False, log_input=True)["df"] > 100).all()


def test_genes_with_only_zeros_in_one_group_are_significant():
    adata = simulate_crossed_study()
    adata.X[:18, :50] = 0
    actual = fit_table(adata, block="donor", normalization="total", filter_genes=False)[:50]
    assert (actual["residual_df"] == 17).all()
    assert (actual["adj_p_value"] < 0.05).all()


def test_groups_sensitivity_and_storage_take_several_blocks(tmp_path):
    adata = ad.concat(
        [simulate_crossed_study(150), simulate_crossed_study(150, 1)],
        label="type",
        keys=["x", "y"],
        index_unique="-",
    )
    rc.tl.analyze(adata, "ill", covariates="rin", block=BLOCKS, groupby="type", n_jobs=1)
    alone = fit_table(simulate_crossed_study(150, 1), function=rc.tl.analyze, covariates="rin", block=BLOCKS)
    adata.write_h5ad(tmp_path / "saved.h5ad")
    adata = ad.read_h5ad(tmp_path / "saved.h5ad")
    np.testing.assert_allclose(adata.varm["de_1"]["p_value"], alone["p_value"], rtol=1e-4)
    # In the first group only two pools have both arms, so the interaction replaces the intercept.
    assert list(adata.uns["de"]["components"]["block"]) == ["pool:ill", "donor", "pool", "pool:ill", "donor"]
    rc.tl.sensitivity(adata, n_jobs=1)
    assert set(rc.get.sensitivity(adata)["group"]) == {"x", "y"}


def test_errors_name_the_block_and_change_nothing():
    adata = simulate_crossed_study(50)
    adata.obs["ward"] = adata.obs["ill"].astype(str)
    with pytest.raises(rc.DesignError, match=r"Too few blocks.*'ward'"):
        fit_table(adata, block=["donor", "ward"])
    with pytest.raises(rc.InputError, match="one column"):
        fit_table(adata, block=BLOCKS, correlation=0.3)
    assert not adata.uns


def test_variance_components_recover_the_proportions_and_are_zero_for_noise():
    rng = np.random.default_rng(0)
    obs = pd.DataFrame(
        {"donor": np.arange(120) // 3, "pool": rng.permutation(120) % 15, "age": rng.normal(size=120)}
    )
    obs["age"] /= obs["age"].std()
    obs["ward"] = pd.Categorical(rng.permutation(120) % 20)
    values = rng.normal(0, 0.5**0.5, (120, 500)) + rng.normal(0, 0.3**0.5, (40, 500))[obs["donor"]]
    values += np.outer(obs["age"], np.full(500, 0.2**0.5))
    adata = ad.AnnData(values, obs.rename(index=str))
    rc.tl.covariate_association(adata, ["age", "ward"], block=BLOCKS, log_input=True)
    terms = rc.get.covariate_association(adata, "terms").set_index("term")
    np.testing.assert_allclose(
        terms["median_component"][["age", "donor", "pool", "ward"]], [0.2, 0.3, 0, 0], atol=0.03
    )
    assert terms.loc["pool", "median_marginal"] > 0.08
    genes = rc.get.covariate_association(adata, "genes").groupby("variable")
    np.testing.assert_allclose(genes["component"].sum() + genes["residual_component"].first(), 1)
    ax = rc.pl.variance_explained(adata)
    assert [item.get_text() for item in ax.get_yticklabels()][:2] == ["donor", "age"]
    plt.close(ax.figure)


def test_a_donor_variable_is_tested_against_components_with_donors_as_replicates():
    rng = np.random.default_rng(0)
    adata = simulate_crossed_study(200)
    adata.X = rng.normal(size=(12, 200))[adata.obs["donor"]] + rng.normal(0, 0.3, adata.shape)
    rc.tl.covariate_association(adata, "age", block="donor", log_input=True)
    actual = rc.get.covariate_association(adata).query("term == 'age'")
    means = adata.obsm["covariate_association_pca"].reshape(12, 3, -1).mean(axis=1)
    expected = [pearsonr(adata.obs["age"][::3], item).pvalue for item in means.T]
    np.testing.assert_allclose(actual["p_value"], expected, rtol=1e-3)


def test_the_variance_partition_data_match_lmertest():
    adata = read_shared("variance_partition")
    expected = pd.read_csv(REFERENCE / "variance_partition.csv.gz", index_col="gene")
    adata.obs["Age"] = adata.obs["Age"].astype(float)
    blocks = ["Individual", "Tissue", "Batch"]
    for gene, row in expected.iterrows():
        actual = fit_table(
            adata[:, gene].copy(), "Age", block=blocks, random_slopes=False, log_input=True
        ).iloc[0]
        np.testing.assert_allclose(actual[["log_fc", "se", "df"]], row[["log_fc", "se", "df"]], rtol=1e-3)
    rc.tl.covariate_association(adata, "Age", block=blocks, log_input=True)
    genes = rc.get.covariate_association(adata, "genes").set_index("variable")
    for block in blocks:
        block_rows = genes[genes["term"] == block].loc[expected.index]
        ratios = block_rows["component"] / block_rows["residual_component"]
        np.testing.assert_allclose(ratios, expected[block] / expected["Residual"], rtol=1e-3, atol=1e-4)


def build_log_study(values, **columns):
    return ad.AnnData(values, pd.DataFrame(columns).rename(index=str))


def test_a_nearly_saturated_block_becomes_a_fixed_effect():
    rng = np.random.default_rng(0)
    pool = np.arange(60) % 2
    values = rng.normal(0, 3, (2, 300))[pool] + rng.normal(size=(60, 300))
    adata = build_log_study(values, ill=np.arange(60) >= 30, pool=pool, rin=pool + rng.normal(0, 0.1, 60))
    expected = fit_table(adata, covariates=["rin", "pool"], log_input=True).copy()
    actual = fit_table(adata, covariates="rin", block="pool", random_slopes=False, log_input=True)
    pd.testing.assert_frame_equal(actual, expected)


def test_a_candidate_that_would_saturate_a_block_raises():
    rng = np.random.default_rng(0)
    donor = np.arange(12) // 4
    adata = build_log_study(
        rng.normal(size=(12, 200)), ill=donor > 0, donor=pd.Categorical(donor), age=donor + 0.5
    )
    with pytest.raises(rc.DesignError, match=r"'age'.*it would leave no block as a replicate"):
        fit_table(adata, function=rc.tl.analyze, candidates="age", block="donor", log_input=True)


def test_tiny_crossed_designs_raise_or_have_no_discoveries():
    rng = np.random.default_rng(0)
    messages = []
    for _ in range(40):
        donor, pool = (pd.Categorical(rng.integers(3, size=5)) for _ in range(2))
        values = rng.normal(size=(5, 200)) + rng.normal(size=(3, 200))[donor.codes]
        adata = build_log_study(values, x=rng.normal(size=5), donor=donor, pool=pool)
        try:
            assert (fit_table(adata, "x", block=BLOCKS, log_input=True)["adj_p_value"] <= 0.05).sum() <= 2
        except rc.DesignError as error:
            messages.append(str(error))
    assert not any("separate the variances" in message for message in messages)


def test_blocks_that_differ_only_in_a_sample_that_the_design_fits_raise():
    donor = np.arange(24) // 4
    is_first = np.arange(24) == 0
    values = np.random.default_rng(0).normal(size=(24, 200))
    adata = build_log_study(values, ill=donor > 2, donor=donor, pool=donor + is_first, first=is_first)
    with pytest.raises(rc.DesignError, match="separate the variances"):
        fit_table(adata, covariates="first", block=BLOCKS, log_input=True)


def test_technical_replicates_within_a_block_raise():
    adata = simulate_crossed_study()
    adata.X = np.repeat(adata.X[::3], 3, axis=0)
    with pytest.raises(rc.DesignError, match="technical replicates"):
        fit_table(adata, block="donor")


def test_an_f_test_between_and_within_donors_is_calibrated_with_a_surrogate():
    rng = np.random.default_rng(0)
    donor = np.arange(36) // 3
    values = rng.normal(size=(12, 6000))[donor] * rng.lognormal(0, 0.8, 6000) + rng.normal(size=(36, 6000))
    values += np.outer(rng.normal(size=36), rng.normal(0, 1.5, 6000))
    adata = build_log_study(values, arm=donor >= 6, time=list("abc") * 12, donor=pd.Categorical(donor))
    rc.tl.analyze(adata, "~arm*time", block="donor", log_input=True, n_sv=1, n_jobs=1)
    assert np.mean(rc.get.results(adata, contrast="~arm*time (F test)")["p_value"] < 0.005) < 0.008


def test_a_nested_factor_is_tested_within_its_block():
    rng = np.random.default_rng(0)
    donor = np.arange(36) // 3
    values = rng.normal(size=(12, 200))[donor] + rng.normal(0, 0.3, (36, 200))
    adata = build_log_study(values, donor=donor, site=donor // 4)
    rc.tl.covariate_association(adata, block=["donor", "site"], log_input=True)
    assert rc.get.covariate_association(adata).query("term == 'donor'")["p_value"].max() < 1e-6


def test_collinear_columns_do_not_reduce_the_proportion_of_a_block():
    rng = np.random.default_rng(0)
    donor = np.arange(120) // 3
    first = rng.normal(size=120)
    second = first + rng.normal(0, 0.2, 120)
    values = rng.normal(size=(40, 300))[donor] + rng.normal(size=(120, 300)) + 5 * (first - second)[:, None]
    adata = build_log_study(values, donor=donor, first=first, second=second)
    rc.tl.covariate_association(adata, ["first", "second"], block="donor", log_input=True)
    proportions = rc.get.covariate_association(adata, "terms").set_index("term")["median_component"]
    assert proportions["donor"] == pytest.approx(1 / 3, abs=0.05)


def test_a_model_whose_surrogates_fit_the_donors_can_be_built_again():
    rng = np.random.default_rng(0)
    donor = np.arange(24) // 6
    values = rng.normal(size=(24, 400))
    values[:, :40] += rng.normal(0, 8, (4, 40))[donor]
    adata = build_log_study(values, ill=donor > 1, donor=pd.Categorical(donor))
    expected = fit_table(adata, function=rc.tl.analyze, block="donor", log_input=True, n_sv=3)["p_value"]
    actual = fit_table(adata, covariates=rc.get.covariates(adata), block="donor", log_input=True)["p_value"]
    np.testing.assert_allclose(actual, expected, rtol=1e-6)
