"""Pooling and comparing cell types whose estimates are correlated."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from shared_data import read_shared
from shared_effect_cases import make_cell_type_study, run_shared_effects
from storage_cases import read_file, write_file

import rnacov as rc

P_VALUES = ["p_value", "heterogeneity_p_value"]


def assert_calibrated(p_values, minimum=0.02):
    """For 1,000 genes or more, 0.075 is over three standard errors from 0.05."""
    rates = np.atleast_1d((p_values < 0.05).mean())
    assert np.all((rates > minimum) & (rates < 0.075)), rates


@cache
def _build_pseudobulk():
    cells = rc.datasets.simulated_cells(n_donors=6, n_genes=400)
    cells.var["symbol"] = "S" + cells.var_names
    bulk = rc.pp.pseudobulk(cells, ["donor", "condition"], groupby="cell_type", n_jobs=1)
    with warnings.catch_warnings(action="ignore"):
        rc.tl.analyze(bulk, "condition", block="donor", groupby="cell_type", n_jobs=1)
    rc.tl.shared_effects(bulk, n_jobs=1)
    return cells, bulk


@pytest.fixture
def bulk():
    return _build_pseudobulk()[1].copy()


def test_equal_precision_gives_plain_means_and_welch_errors():
    adata = make_cell_type_study(400, 3, 20)
    values = adata.X.reshape(400, 3, 20)
    # The same genes in another order give each type the same typical variance.
    values[:, 1] = values[:, 0, ::-1]
    values[:, 2] = np.roll(values[:, 0], 2, axis=1)
    genes = run_shared_effects(adata)
    first = rc.get.shared_effects(adata, group="type 0").set_index("variable").loc[adata.var_names]
    for combined, estimate, se in [
        (values.mean(axis=1), genes["log_fc"], genes["se"]),
        (values[:, 0] - values[:, 1:].mean(axis=1), first["difference"], first["difference_se"]),
    ]:
        np.testing.assert_allclose(estimate, combined[1::2].mean(axis=0) - combined[::2].mean(axis=0))
        welch = np.sqrt((combined[1::2].var(axis=0, ddof=1) + combined[::2].var(axis=0, ddof=1)) / 200)
        np.testing.assert_allclose(se, welch, rtol=0.1)


def test_high_variance_type_has_less_weight():
    adata = make_cell_type_study(40, 2, shared_sd=0, effects=[[1], [0]])
    adata.X[adata.obs["cell_type"] == "type 1"] *= 3
    assert run_shared_effects(adata)["log_fc"].mean() == pytest.approx(9 / 10, abs=0.05)


def test_error_rate_holds_with_and_without_donor_variance():
    is_variable = np.arange(3000) < 1000
    genes = run_shared_effects(make_cell_type_study(n_genes=3000, shared_sd=np.where(is_variable, 4, 0)))
    assert_calibrated(genes[P_VALUES])
    assert_calibrated(genes["heterogeneity_p_value"][is_variable], minimum=0.01)
    assert (genes["adj_p_value"] <= 0.05).sum() <= 2


def test_donor_effects_of_one_lineage_are_no_heterogeneity():
    adata = make_cell_type_study(n_types=6, n_genes=1500, shared_sd=0)
    extra = np.random.default_rng(1).normal(0, 3, (8, 1, 1500))
    adata.X += (extra * (np.arange(6) < 3)[:, None]).reshape(adata.shape)
    assert_calibrated(run_shared_effects(adata)[P_VALUES])


def test_missing_donors_and_covariates_by_group_keep_the_error_rate():
    adata = make_cell_type_study(12, 6, 1500, shared_sd=3)
    rng = np.random.default_rng(1)
    names = [f"x{index}" for index in range(5)]
    adata.obs[names] = rng.normal(size=(adata.n_obs, 5))
    adata = adata[np.arange(adata.n_obs) % 13 != 0].copy()
    genes = run_shared_effects(
        adata, covariates={f"type {index}": names[: 3 + index % 3] for index in range(6)}
    )
    assert_calibrated(genes["p_value"], minimum=0.01)
    assert (genes["heterogeneity_p_value"] < 0.05).mean() < 0.05


@pytest.mark.parametrize("role", ["block", "covariates"])
def test_donor_effects_cancel_in_pairs_and_those_of_samples_do_not(role):
    adata = make_cell_type_study(12, n_genes=1500)
    adata.X += np.repeat(np.random.default_rng(1).normal(0, 4, (6, 1500)), 8, axis=0)
    genes = run_shared_effects(adata, **{role: "donor"})
    assert_calibrated(genes[P_VALUES])
    assert genes["se"].median() == pytest.approx(np.sqrt((1 + 1 / 4) * 2 / 6), rel=0.1)


def test_between_block_comparison_uses_blocks_as_units():
    adata = make_cell_type_study(16, n_genes=1500)
    adata.obs["sick"] = adata.obs["donor"] < "d4"
    adata.X += np.repeat(np.random.default_rng(1).normal(0, 2, (8, 1500)), 8, axis=0)
    assert_calibrated(run_shared_effects(adata, "sick", block="donor")[P_VALUES])
    assert list(adata.uns["shared_effects"]["params"]["unit"]) == ["donor"]


def test_duplicated_type_adds_no_precision_with_surrogates():
    adata = make_cell_type_study(12, 2, 300, shared_sd=0)
    rng = np.random.default_rng(1)
    adata.X[::2] += rng.normal(0, 0.3, (12, 3)) @ rng.normal(size=(3, 300))
    adata.X[1::2] = adata.X[::2]
    with warnings.catch_warnings(action="ignore", category=rc.RnacovWarning):
        rc.tl.analyze(adata, "condition", n_sv=5, groupby="cell_type", log_input=True, n_jobs=1)
    rc.tl.shared_effects(adata, sample="sample", n_jobs=1)
    genes = rc.get.shared_effects(adata).set_index("variable")
    group_results = rc.get.results(adata, group="type 0").set_index("variable")
    assert (genes["se"] / group_results["se"]).median() == pytest.approx(1, abs=0.05)
    assert (genes["heterogeneity_p_value"] > 0.9).all()


def test_crossed_blocks_hold_the_error_rate():
    adata = make_cell_type_study(16, 3, 1000)
    pools = np.arange(16) % 5
    adata.obs["pool"] = np.repeat([f"p{pool}" for pool in pools], 3)
    adata.X += np.repeat(np.random.default_rng(1).normal(size=(5, 1000))[pools], 3, axis=0)
    assert_calibrated(run_shared_effects(adata, block=["pool", "donor"])[P_VALUES])


def test_a_few_large_blocks_are_not_the_units():
    adata = make_cell_type_study(24, 2, 60)
    adata.obs["site"] = np.where(np.arange(48) < 24, "north", "south")
    run_shared_effects(adata, block="site")
    assert list(adata.uns["shared_effects"]["params"]["unit"]) == ["sample"]


def test_small_group_borrows_df_from_the_large_one():
    rng = np.random.default_rng(1)
    adata = make_cell_type_study(30, 2, 400, shared_sd=rng.lognormal(0, 1, 400))
    adata.obs["rare"] = adata.obs["sample"].isin(["s0", "s1"])
    means = adata.X.reshape(30, 2, 400).mean(axis=1)
    adata.X[adata.obs["rare"], :40] += 6 * means[:, :40].std(axis=0)
    assert (run_shared_effects(adata, "rare")["adj_p_value"][:40] <= 0.05).mean() > 0.9


def test_types_without_shared_samples_are_independent_with_a_warning():
    adata = make_cell_type_study(n_genes=1500, shared_sd=0)
    adata.obs["library"] = adata.obs_names + "x"
    with pytest.warns(rc.RnacovWarning, match="count as independent"):
        genes = run_shared_effects(adata, sample="library")
    assert_calibrated(genes[P_VALUES])
    assert genes["se"].median() == pytest.approx(np.sqrt(2 / 4 / 4), rel=0.05)


def test_shared_and_specific_effects_are_distinguished():
    effects = np.zeros((6, 600))
    effects[:, :20] = 3
    effects[2, 20:40] = 4
    effects[:3, 40:60] = 3
    adata = make_cell_type_study(12, 6, 600, shared_sd=0.7, effects=effects)
    genes = run_shared_effects(adata)
    differs = genes["heterogeneity_adj_p_value"].to_numpy() <= 0.05
    assert (genes["adj_p_value"][:20] <= 0.05).all()
    assert differs[:20].sum() <= 1
    assert differs[20:40].mean() > 0.9  # Six standard errors each.
    assert differs[40:60].mean() > 0.9  # A chi-square of about 45 on 5 df.
    leading = rc.get.shared_effects(adata, by_group=True).drop_duplicates("variable").set_index("variable")
    assert set(leading["group"][adata.var_names[20:40]]) == {"type 2"}


def test_many_small_differences_are_detected():
    effects = np.zeros((10, 400))
    effects[:5, :40] = 3.2  # Each type is 2.4 standard errors from the others, and the chi-square about 60.
    genes = run_shared_effects(make_cell_type_study(8, 10, 400, effects=effects))
    assert (genes["heterogeneity_adj_p_value"][:40] <= 0.05).mean() > 0.75


def test_min_log_fc_applies_to_the_pooled_effect():
    effects = np.repeat([1.0, 4.0], 50)
    is_significant = (
        run_shared_effects(make_cell_type_study(40, 3, 100, effects=effects), min_log_fc=2)["adj_p_value"]
        <= 0.05
    )
    assert list(is_significant) == list(effects > 2)


def test_each_contrast_uses_the_groups_that_have_its_levels():
    adata = make_cell_type_study(12, 3, 60)
    adata.obs["dose"] = np.repeat(["a", "b", "c"], 12)
    adata = adata[(adata.obs["dose"] != "c") | (adata.obs["cell_type"] != "type 2")].copy()
    with warnings.catch_warnings(action="ignore", category=rc.RnacovWarning):
        genes = run_shared_effects(adata, "dose")
    assert genes.groupby("contrast")["n_groups"].max().to_dict() == {"b vs a": 3, "c vs a": 2}
    untested = rc.get.shared_effects(adata, group="type 2", contrast="c vs a")
    assert list(untested["status"]) == ["untested"] * 60


def test_status_marks_untested_genes_and_a_single_group_keeps_its_test(bulk):
    group_results = rc.get.results(bulk).set_index(["variable", "group"])
    rows = rc.get.shared_effects(bulk, by_group=True).set_index(["variable", "group"])
    assert set(rows.index[rows["status"] != "untested"]) == set(group_results.index)
    assert set(rows["status"]) == {"higher", "lower", "not significant", "untested"}
    columns = ["log_fc", "se", "adj_p_value"]
    pd.testing.assert_frame_equal(rows.loc[group_results.index, columns], group_results[columns])
    single_group = rc.get.shared_effects(bulk).query("n_groups == 1").set_index("variable")
    assert len(single_group)
    assert single_group["heterogeneity_adj_p_value"].isna().all()
    np.testing.assert_allclose(
        single_group["p_value"], group_results.droplevel("group").loc[single_group.index, "p_value"]
    )


def test_simulated_pathways_are_recovered_as_shared_or_specific(bulk):
    members = _build_pseudobulk()[0].uns["gene_sets"].groupby("source")["target"].agg(list)
    genes = rc.get.shared_effects(bulk, gene_symbols="symbol").set_index("variable")
    assert list(genes["symbol"]) == list("S" + genes.index)
    is_significant = genes[["adj_p_value", "heterogeneity_adj_p_value"]] <= 0.05
    in_all = is_significant.loc[members["pathway1"]].mean()
    assert in_all["adj_p_value"] > 0.8
    in_monocytes = (
        rc.get.shared_effects(bulk, group="monocyte").set_index("variable").loc[members["pathway3"]]
    )
    truth = _build_pseudobulk()[0].varm["true_log_fc"].loc[members["pathway3"], "monocyte"]
    assert ((in_monocytes["difference"] - truth).abs() < 3 * in_monocytes["difference_se"]).all()
    assert is_significant.loc[members["pathway3"], "heterogeneity_adj_p_value"][truth > 1].all()
    assert not is_significant.loc[members["pathway8"]].any(axis=None)


def test_the_order_of_samples_and_genes_changes_nothing():
    adata = make_cell_type_study(n_genes=80)
    rng = np.random.default_rng(1)
    shuffled = adata[rng.permutation(adata.n_obs), rng.permutation(80)].copy()
    pd.testing.assert_frame_equal(
        run_shared_effects(shuffled).loc[adata.var_names], run_shared_effects(adata), rtol=1e-6
    )


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_results_survive_saving_under_a_key(suffix, tmp_path):
    adata = make_cell_type_study(n_genes=60)
    adata.obs["cell_type"] = adata.obs["cell_type"].str.replace(" ", "/$")
    rc.tl.differential_expression(adata, "condition", groupby="cell_type", log_input=True, key_added="a")
    rc.tl.shared_effects(adata, sample="sample", key="a")
    write_file(adata, tmp_path / f"a.{suffix}")
    loaded = read_file(tmp_path / f"a.{suffix}")
    for by_group in False, True:
        tables = [rc.get.shared_effects(study, by_group=by_group, key="a") for study in (adata, loaded)]
        pd.testing.assert_frame_equal(*tables)
    assert "shared_effects" not in adata.uns


def test_stale_results_and_changed_data_raise():
    adata = make_cell_type_study(n_genes=60)
    run_shared_effects(adata)
    with pytest.raises(rc.StaleResultError):
        rc.get.shared_effects(adata[:16])
    changed = adata.copy()
    changed.X[0] += np.linspace(0, 1, 60)
    with pytest.raises(rc.StaleResultError):
        rc.tl.shared_effects(changed, sample="sample")
    rc.tl.differential_expression(adata, "condition", covariates="donor", groupby="cell_type", log_input=True)
    with pytest.raises(rc.StaleResultError, match=r"tl\.shared_effects"):
        rc.get.shared_effects(adata)


@pytest.mark.parametrize(
    ("analysis", "sample", "message"),
    [
        ({}, None, "Pass sample="),
        ({}, "sampel", "Did you mean 'sample'"),
        ({}, "condition", "names the samples or donors"),
        ({}, "incomplete", "incomplete"),
        ({"groupby": None}, "sample", "groupby="),
        ({"groupby": "study"}, "sample", "two groups"),
        ({"contrasts": {"any": [("treated", "control")]}}, "sample", "only an F test"),
    ],
)
def test_an_error_names_its_cause_and_writes_nothing(analysis, sample, message):
    adata = make_cell_type_study(n_genes=60)
    adata.obs["study"] = "one"
    adata.obs["incomplete"] = adata.obs["sample"].where(adata.obs["sample"] != "s0")
    rc.tl.differential_expression(adata, "condition", log_input=True, **{"groupby": "cell_type"} | analysis)
    with pytest.raises(rc.InputError, match=message):
        rc.tl.shared_effects(adata, sample=sample)
    assert "shared_effects" not in adata.uns


def test_decoupler_pseudobulk_gives_the_same_result():
    decoupler = pytest.importorskip("decoupler")
    cells = _build_pseudobulk()[0].copy()
    tables = []
    with warnings.catch_warnings(action="ignore"):
        external = decoupler.pp.pseudobulk(cells, "sample", "cell_type")
        for summed in external, rc.pp.pseudobulk(cells, "sample", groupby="cell_type", min_cells=1):
            rc.tl.differential_expression(summed, "condition", covariates="donor", groupby="cell_type")
            rc.tl.shared_effects(summed)
            tables.append(rc.get.shared_effects(summed).set_index("variable").sort_index())
    pd.testing.assert_frame_equal(*tables, rtol=1e-5)


def test_cftr_changes_in_secretory_cells_and_is_untested_elsewhere():
    pigs = rc.pp.pseudobulk(read_shared("pig_airway"), "pig", groupby="celltype")
    rc.tl.differential_expression(pigs, "Genotype", reference="WT", groupby="celltype", n_jobs=1)
    rc.tl.shared_effects(pigs, n_jobs=1)
    rows = rc.get.shared_effects(pigs, by_group=True).query("variable == 'CFTR'")
    assert rows.set_index("group")["status"].to_dict() == {
        "Secretory cell": "lower",
        "Endothelial cell": "untested",
        "Immune cell": "untested",
    }


def test_crossed_pools_within_a_condition_keep_the_error_rate():
    rng = np.random.default_rng(0)
    adata = make_cell_type_study(24, 2, 1000)
    number = adata.obs["sample"].str[1:].astype(int).to_numpy()
    pool = number % 2 + 2 * (number // 2 % 4)
    adata.obs = adata.obs.assign(donor=pd.Categorical(number // 2), pool=pd.Categorical(pool))
    adata.X += rng.normal(size=(8, 1000))[pool]
    assert np.mean(run_shared_effects(adata, block=["donor", "pool"])["p_value"] < 0.05) < 0.075


def test_three_balanced_pools_are_not_the_units():
    adata = make_cell_type_study(12, 2, 60)
    adata.obs["pool"] = pd.Categorical(adata.obs["sample"].str[1:].astype(int) // 4)
    run_shared_effects(adata, block="pool")
    assert list(adata.uns["shared_effects"]["params"]["unit"]) == ["sample"]
