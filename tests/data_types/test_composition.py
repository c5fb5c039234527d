"""Differential abundance of cell types."""

import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from input_cases import run_plain_test
from scipy.stats import poisson
from shared_data import read_shared

import rnacov as rc
from rnacov._data_types.log_proportions import compute_log_proportions


def simulate_cell_counts(abundance, group_size=20, fold_changes=1.0, totals=5000, sd=0.2, seed=0):
    rng = np.random.default_rng(seed)
    proportions = np.asarray(abundance) * rng.lognormal(0, sd, (2 * group_size, len(abundance)))
    proportions[group_size:] *= fold_changes
    counts = rng.multinomial(totals, proportions / proportions.sum(axis=1, keepdims=True))
    obs = pd.DataFrame({"condition": np.repeat(["a", "b"], group_size)}).rename(index=str)
    return ad.AnnData(counts, obs, uns={"cell_counts": True})


def get_results_by_type(adata, **options):
    return run_plain_test(adata, **options).set_index("variable").sort_index()


@pytest.mark.parametrize("type_count", [3, 5, 30])
def test_an_abundant_type_that_changes_leaves_the_others_unchanged(type_count):
    abundance = [type_count, *np.linspace(1, 0.5, type_count - 1)]
    results = get_results_by_type(
        simulate_cell_counts(abundance, fold_changes=[4, *[1] * (type_count - 1)], totals=50_000)
    )["log_fc"]
    # A standard error is about 0.1, and by proportions the others would fall by 1.5.
    assert results["0"] == pytest.approx(2, abs=0.35)
    assert results.drop("0").abs().max() < 0.35


def test_totals_as_the_scale_give_changes_in_proportions():
    results = get_results_by_type(
        simulate_cell_counts([2, 1, 1], fold_changes=[4, 1, 1], sd=0), normalization="total"
    )["log_fc"]
    np.testing.assert_allclose(results, np.log2([0.8 / 0.5, 0.1 / 0.25, 0.1 / 0.25]), atol=0.04)


def test_two_types_give_their_log_ratio():
    adata = simulate_cell_counts([1, 1], fold_changes=[2, 1], totals=50_000)
    ratios = np.log2(adata.X[:, 0] / adata.X[:, 1])
    expected = ratios[20:].mean() - ratios[:20].mean()
    np.testing.assert_allclose(get_results_by_type(adata)["log_fc"], [expected, -expected], atol=0.01)


@pytest.mark.parametrize("mean", [0, 0.1, 1, 3, 30])
def test_the_expected_log_proportion_hardly_depends_on_the_size(mean):
    counts = np.arange(1000)
    values = compute_log_proportions(np.tile(counts, (4, 1)), np.array([500.0, 500, 5000, 5000]))
    small, large = values[0] @ poisson.pmf(counts, mean), values[2] @ poisson.pmf(counts, 10 * mean)
    # With a fixed half cell, the difference is 3.3 for a type that is absent.
    assert small == pytest.approx(large, abs=0.05)


def test_rare_types_do_not_depend_on_the_depth_of_an_arm():
    adata = simulate_cell_counts([*[100] * 5, *[0.3] * 20], group_size=40, totals=np.repeat([400, 8000], 40))
    assert get_results_by_type(adata)["log_fc"].abs().max() < 0.5


def test_a_sample_of_few_cells_has_a_low_weight_and_an_empty_one_is_excluded():
    adata = simulate_cell_counts([4, 2, 1, 1, 1], group_size=8, fold_changes=[1, 3, 1, 1, 1])
    without = get_results_by_type(adata[2:].copy())
    adata.X[:2] = [[0, 3, 0, 0, 0], [0, 0, 0, 0, 0]]
    np.testing.assert_allclose(get_results_by_type(adata)["log_fc"], without["log_fc"], atol=0.25)
    assert adata.uns["de"]["groups"]["n_samples"].item() == 15


def test_a_confounder_does_not_choose_the_reference_and_the_analysis_can_be_rebuilt(tmp_path):
    adata = simulate_cell_counts([1, 1, 1], fold_changes=[3, 1, 1], totals=20_000)
    adata.obs["batch"] = np.repeat([False, True, False, True], [17, 3, 3, 17])
    adata.X[adata.obs["batch"].to_numpy(), 1] *= 5
    rc.tl.analyze(adata, "condition", candidates=["batch"], n_replicates=10, n_jobs=1)
    results = rc.get.results(adata).set_index("variable").sort_index()["log_fc"]
    np.testing.assert_allclose(results, [np.log2(3), 0, 0], atol=0.5)
    adata.write_h5ad(tmp_path / "counts.h5ad")
    saved = ad.read_h5ad(tmp_path / "counts.h5ad")
    rc.tl.sensitivity(saved, n_sv=[0], n_jobs=1)
    assert len(rc.get.sensitivity(saved)) > 0


def test_the_order_of_samples_and_types_changes_nothing():
    adata = simulate_cell_counts(np.geomspace(100, 0.1, 9), totals=800)
    rng = np.random.default_rng(0)
    shuffled = adata[rng.permutation(40)][:, rng.permutation(9)].copy()
    np.testing.assert_allclose(
        get_results_by_type(shuffled)["p_value"], get_results_by_type(adata)["p_value"], rtol=1e-8
    )


def test_a_column_of_totals_is_no_cell_type():
    adata = simulate_cell_counts([3, 2, 1, 1])
    table = adata.to_df().assign(Total=adata.X.sum(axis=1))
    results = get_results_by_type(ad.AnnData(table, adata.obs, uns={"cell_counts": True}))
    np.testing.assert_allclose(results["p_value"], get_results_by_type(adata)["p_value"])


@pytest.mark.parametrize(
    ("names", "are_types"),
    [
        (["CD4 T", "Monocytes", "B"], True),
        (["cluster1", "cluster2", "cluster3"], True),
        (["L2/3 IT", "Astro", "Microglia-PVM"], True),
        (["CD4", "NKG7", "T"], False),
        (
            ["fibroblast growth factor 2", "T cell receptor beta", "macrophage migration inhibitory factor"],
            False,
        ),
        (["0", "1", "2"], False),
    ],
)
def test_feature_names_can_require_a_declaration_but_never_choose_the_data_type(names, are_types):
    adata = simulate_cell_counts([3, 2, 1])
    adata.var_names = names
    del adata.uns["cell_counts"]
    if are_types:
        with pytest.raises(rc.InputError, match=r"\['cell_counts'\] = True.*\['cell_counts'\] = False"):
            run_plain_test(adata)
    else:
        run_plain_test(adata)
        assert "composition" not in adata.uns["de"]["params"]
    for declaration in True, False:
        adata.uns["cell_counts"] = declaration
        run_plain_test(adata)
        assert ("composition" in adata.uns["de"]["params"]) == declaration


def test_concatenated_cell_counts_require_a_declaration():
    cells = rc.datasets.simulated_cells(n_genes=250)
    counts = rc.pp.cell_counts(cells, "sample", groupby="cell_type")
    counts.var_names = list(map(str, range(counts.n_vars)))
    with pytest.raises(rc.InputError, match=r"rows sum to obs\['n_cells'\]"):
        run_plain_test(ad.concat([counts[:4], counts[4:]]))


def test_the_log_names_cell_types_and_leaves_the_users_labels_unchanged(caplog):
    adata = simulate_cell_counts([3, 2, 1])
    adata.obs["gene"] = np.repeat(["no gene", "the genes"], 20)
    with caplog.at_level(logging.INFO, "rnacov"):
        rc.tl.analyze(adata, "gene", n_jobs=1)
    assert "Model: gene (factor" in caplog.text
    assert "the genes vs no gene: 0 cell types at" in caplog.text


def test_proportions_and_single_types_are_rejected():
    adata = simulate_cell_counts([3, 2, 1], totals=np.arange(40) * 50 + 500)
    with pytest.raises(rc.DesignError, match="at least two cell types"):
        run_plain_test(adata[:, :1].copy())
    adata.X = 100 * adata.X / adata.X.sum(axis=1, keepdims=True)
    with pytest.raises(rc.InputError, match="Cell counts are needed"):
        run_plain_test(adata)


@pytest.mark.parametrize("function", [rc.tl.differential_expression, rc.tl.analyze])
def test_aberrant_basaloid_cells_mark_fibrosis(function):
    adata = read_shared("adams_cell_counts")
    adata.uns["cell_counts"] = True
    function(adata, "Disease_Identity", contrasts=[("IPF", "Control")], n_jobs=1)
    results = rc.get.results(adata).set_index("variable")
    assert len(results) == 38
    assert results.loc["Aberrant_Basaloid", "adj_p_value"] < 1e-4
    assert results.loc["Aberrant_Basaloid", "log_fc"] > 0 > results.loc["ATII", "log_fc"]
    assert rc.get.covariates(adata) == []
    assert "Aberrant_Basaloid" in results.index[:6]


def test_a_few_types_give_a_prior_with_few_degrees_of_freedom():
    assert get_results_by_type(simulate_cell_counts([1] * 6, group_size=3))["df"].max() <= 4 + 4


def test_a_type_that_one_arm_lacks_keeps_its_degrees_of_freedom():
    results = get_results_by_type(simulate_cell_counts([1, 1, 1, 0.01], fold_changes=[1, 1, 1, 0]))
    assert results.loc["3", "df"] == results.loc["0", "df"]
