import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy.stats import gmean

import rnacov as rc

SWITCHED = slice(0, 100)
CHANGED = slice(100, 200)


@pytest.fixture
def imported():
    """As pytximport leaves it. 100 genes switch to a longer isoform, and 100 others truly change."""
    rng = np.random.default_rng(0)
    abundance = rng.lognormal(4, 1.5, 2000) * rng.lognormal(0, 0.1, (8, 2000))
    abundance[4:, CHANGED] *= 2.5
    length = rng.uniform(1000, 3000, 2000) * rng.lognormal(0, 0.05, (8, 2000))
    length[4:, SWITCHED] *= 2.5
    obs = pd.DataFrame({"group": np.repeat(["a", "b"], 4), "half": ["x", "y"] * 4}, index=list("stuvwxyz"))
    adata = ad.AnnData(rng.poisson(abundance * length / 1000).astype(float), obs)
    adata.obsm["length"] = length
    adata.obsm["abundance"] = adata.X / length * 1000
    adata.uns["counts_from_abundance"] = None
    return adata


def get_results_by_gene(adata):
    return rc.get.results(adata).set_index("variable").reindex(adata.var_names)


def run_tests(adata, **options):
    rc.tl.differential_expression(adata, "group", **options)
    return get_results_by_gene(adata)


def is_called(adata, **options):
    return run_tests(adata, **options)["adj_p_value"].to_numpy() < 0.05


def test_an_isoform_switch_is_no_change_and_a_real_change_stays(imported):
    called = is_called(imported)
    assert called[SWITCHED].sum() <= 3
    assert called[CHANGED].sum() >= 90
    assert is_called(imported, lengths=False)[SWITCHED].sum() >= 90


def test_the_counts_are_those_at_the_geometric_mean_length(imported):
    length = imported.obsm["length"]
    by_hand = ad.AnnData(imported.X / length * gmean(length), imported.obs.copy())
    counts = imported.X.copy()
    pd.testing.assert_frame_equal(run_tests(imported), run_tests(by_hand), rtol=1e-8)
    np.testing.assert_array_equal(imported.X, counts)


def test_scaled_counts_are_not_corrected_again(imported):
    imported.uns["counts_from_abundance"] = "length_scaled_tpm"
    pd.testing.assert_frame_equal(run_tests(imported), run_tests(imported, lengths=False))


def test_a_group_gives_what_it_gives_alone(imported):
    alone = imported[imported.obs["half"] == "x"].copy()
    rc.pp.log_cpm(alone)
    rc.pp.log_cpm(imported, groupby="half")
    np.testing.assert_allclose(imported[alone.obs_names].layers["log_cpm"], alone.layers["log_cpm"])


def test_lengths_stay_in_use_after_saving_and_in_later_steps(imported, tmp_path):
    imported.write_h5ad(tmp_path / "imported.h5ad")
    again = ad.read_h5ad(tmp_path / "imported.h5ad")
    assert is_called(again)[SWITCHED].sum() <= 3
    for lengths in True, False:
        rc.tl.analyze(again, "group", lengths=lengths)
        rc.tl.sensitivity(again)  # It raises if it cannot reproduce the results.
        n_called = (get_results_by_gene(again)["adj_p_value"].iloc[SWITCHED] < 0.05).sum()
        assert n_called <= 3 if lengths else n_called >= 90


def test_filtering_cuts_the_lengths_too(imported):
    before = run_tests(imported.copy())
    rc.pp.filter_genes(imported, "group")
    assert imported.n_vars < 2000
    after = run_tests(imported, filter_genes=False)
    np.testing.assert_allclose(after["p_value"], before.loc[after.index, "p_value"], rtol=1e-8)


@pytest.mark.parametrize("genes", [slice(0, 1500), slice(None, None, -1)])
def test_lengths_left_behind_by_the_genes_are_refused_and_the_remedy_works(imported, genes):
    with pytest.raises(rc.InputError, match=r"from adata\.obsm to adata\.layers"):
        run_tests(imported[:, genes].copy())
    imported.layers.update(imported.obsm)
    table = run_tests(imported[:, genes].copy())
    assert (table.loc[imported.var_names[SWITCHED], "adj_p_value"] < 0.05).sum() <= 3


def test_a_table_of_lengths_is_matched_by_gene_name(imported):
    table = pd.DataFrame(imported.obsm["length"], imported.obs_names, imported.var_names)
    imported.obsm["table"] = table.iloc[:, ::-1]
    pd.testing.assert_frame_equal(run_tests(imported, lengths="table"), run_tests(imported))


def test_only_a_gene_without_reads_may_lack_its_length(imported):
    imported.obsm["length"][0, 5] = 0
    with pytest.raises(rc.InputError, match="no positive length for '5'"):
        run_tests(imported)
    imported.X[0, 5] = 0
    assert np.isfinite(run_tests(imported)["log_fc"].iloc[5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lengths": "lenght"}, "no layer and no entry of obsm"),
        ({"lengths": np.ones((8, 2000))}, "takes the name"),
        ({"lengths": "length", "log_input": True}, "corrects counts"),
    ],
)
def test_unusable_lengths_are_refused(imported, options, message):
    with pytest.raises(rc.InputError, match=message):
        run_tests(imported, **options)


@pytest.mark.parametrize("in_layers", [False, True])
def test_a_layer_of_scaled_counts_is_not_corrected_twice(imported, in_layers):
    length = imported.obsm["length"]
    imported.layers["scaled"] = imported.X / length * length.mean(axis=0)
    if in_layers:
        imported.layers["length"] = length
    with pytest.raises(rc.InputError, match="scaled for gene length already"):
        run_tests(imported, layer="scaled")


def test_reordered_genes_are_noticed_in_a_lazy_file(imported, tmp_path):
    pytest.importorskip("xarray")
    imported[:, ::-1].copy().write_h5ad(tmp_path / "reversed.h5ad")
    lazy = ad.experimental.read_lazy(tmp_path / "reversed.h5ad")
    lazy.obs = lazy.obs.to_memory()
    lazy.var = lazy.var.to_memory()
    with pytest.raises(rc.InputError, match="other genes"):
        run_tests(lazy)


def test_filtering_cuts_lengths_that_it_did_not_use(imported):
    rc.pp.filter_genes(imported, "group", lengths=False)
    assert imported.obsm["length"].shape == imported.shape < (8, 2000)


def test_log_ratios_do_not_follow_an_isoform_switch(imported):
    ratios = rc.pp.log_ratios(imported, imported.var_names[SWITCHED], imported.var_names[500:520]).X
    assert abs(np.median(ratios[4:].mean(axis=0) - ratios[:4].mean(axis=0))) < 0.1


def test_a_shallow_sample_does_not_hide_reordered_genes(imported):
    imported.X[0] = np.minimum(imported.X[0], 20)
    with pytest.raises(rc.InputError, match="other genes"):
        run_tests(imported[:, ::-1].copy())
