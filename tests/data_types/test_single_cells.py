"""Single cells are rejected, and their sums are accepted whichever package made them."""

import logging
from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from input_cases import FAST_OPTIONS, assert_same_numbers, make_study, run_plain_test
from shared_data import read_shared

import rnacov as rc

pytestmark = pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")


@cache
def make_cells():
    cells = rc.datasets.simulated_cells(n_donors=6, cells_per_sample=100, n_genes=300)
    first_t_cells = (cells.obs["sample"] == cells.obs["sample"].iloc[0]) & (
        cells.obs["cell_type"] == "T cell"
    )
    return cells[~first_t_cells].copy()


def run_t_cell_analysis(bulk, **options):
    rc.tl.differential_expression(bulk, "condition", groupby="cell_type", n_jobs=1, **options)
    return rc.get.results(bulk, group="T cell")


@pytest.fixture(scope="module")
def expected():
    return run_t_cell_analysis(rc.pp.pseudobulk(make_cells(), "sample", groupby="cell_type", min_cells=1))


@pytest.fixture
def from_decoupler():
    return pytest.importorskip("decoupler").pp.pseudobulk(make_cells().copy(), "sample", "cell_type")


@pytest.mark.parametrize("name", ["simulated", "kang_ifnb", "kang_ctrl_8donors", "zhao_glioblastoma"])
def test_cells_are_sent_to_pseudobulk(name):
    cells = make_cells().copy() if name == "simulated" else read_shared(name)
    with pytest.raises(rc.InputError, match=r"single cells.*pp\.pseudobulk"):
        rc.tl.surrogate_variables(cells)


@pytest.mark.parametrize("is_scaled", [False, True])
def test_log_input_does_not_let_cells_in(is_scaled):
    cells = make_cells().copy()
    cells.layers["counts"] = cells.X
    make_log_data = np.log1p(cells.X.toarray())
    cells.X = make_log_data - is_scaled * make_log_data.mean(axis=0)
    with pytest.raises(rc.InputError, match="single cells"):
        run_plain_test(cells, log_input=True)


def test_a_large_bulk_study_with_many_silent_genes_is_not_cells():
    rng = np.random.default_rng(0)
    log_tpm = np.pad(rng.gamma(2, 1, (100, 9000)), ((0, 0), (0, 10_000)))
    assert len(run_plain_test(ad.AnnData(log_tpm, make_study(100).obs), log_input=True)) == 9000


def test_shallow_bulk_samples_can_be_declared():
    adata = make_study(120)
    adata.X = np.random.default_rng(0).binomial(adata.X, 0.005)
    with pytest.raises(rc.InputError, match=r"obs\['n_cells'\]"):
        run_plain_test(adata)
    adata.obs["n_cells"] = np.nan
    assert len(run_plain_test(adata)) > 0


def test_decouplers_empty_rows_are_excluded_and_logged(from_decoupler, expected, caplog):
    is_empty = (from_decoupler.obs["psbulk_cells"] == 0).to_numpy()
    from_decoupler.obs.loc[is_empty, "condition"] = np.nan
    with caplog.at_level(logging.INFO, "rnacov"):
        assert_same_numbers(run_t_cell_analysis(from_decoupler), expected)
    assert f"Excluded {is_empty.sum()} row(s) of no cell" in caplog.text
    assert np.isnan(from_decoupler.layers["log_cpm"][is_empty]).all()


def test_one_cell_type_of_decoupler_goes_through_every_function(from_decoupler):
    bulk = from_decoupler[from_decoupler.obs["cell_type"] == "T cell"].copy()
    rc.pp.filter_genes(bulk, "condition")
    rc.tl.analyze(bulk, "condition", candidates=["batch", "sex"], n_sv=1, **FAST_OPTIONS)
    assert list(rc.get.surrogate_variables(bulk)["sv1"].isna()) == list(bulk.obs["psbulk_cells"] == 0)
    rc.pp.remove_effects(bulk, "condition", covariates=rc.get.covariates(bulk))
    assert len(run_plain_test(bulk, layer="log_cpm", log_input=True, covariates="sv1")) == bulk.n_vars


def test_ages_that_decoupler_made_categories_are_not_fitted_as_a_factor(from_decoupler):
    if not isinstance(from_decoupler.obs["age"].dtype, pd.CategoricalDtype):
        from_decoupler.obs["age"] = from_decoupler.obs["age"].astype("category")
    with pytest.raises(rc.InputError, match=r"decoupler.*astype\(float\)"):
        run_t_cell_analysis(from_decoupler, covariates="age")
    ages = from_decoupler.obs["age"]
    for column, kind in (ages.astype(float), "slope"), (ages.cat.rename_categories(str), "factor"):
        from_decoupler.obs["age"] = column
        run_t_cell_analysis(from_decoupler, covariates="age")
        assert set(from_decoupler.uns["de"]["terms"].query("term == 'age'")["kind"]) == {kind}


def test_a_row_with_counts_is_never_excluded():
    adata = make_study()
    adata.obs["n_cells"] = np.arange(adata.n_obs)
    assert_same_numbers(run_plain_test(adata), run_plain_test(make_study()))


def test_scanpys_sums_are_accepted_and_its_means_refused(expected):
    import scanpy as sc

    bulk = sc.get.aggregate(make_cells(), ["donor", "condition", "cell_type"], ["sum", "mean"])
    assert_same_numbers(run_t_cell_analysis(bulk, layer="sum"), expected)
    for layer in None, "mean":
        with pytest.raises(rc.InputError, match="layer='sum'"):
            run_t_cell_analysis(bulk, layer=layer)


def test_decouplers_cell_types_are_not_pooled_as_replicates(from_decoupler):
    with pytest.raises(rc.InputError, match=r"only 12 samples \('sample'\).*groupby="):
        run_plain_test(from_decoupler)
    assert len(run_plain_test(from_decoupler, covariates="cell_type", block="sample")) > 0


def test_decouplers_medians_raise():
    medians = pytest.importorskip("decoupler").pp.pseudobulk(
        make_cells().copy(), "sample", "cell_type", mode="median"
    )
    medians.X = np.rint(medians.X)
    with pytest.raises(rc.InputError, match=r"medians.*mode='sum'"):
        run_t_cell_analysis(medians)


def test_decouplers_filters_and_plots_work_on_our_sums(from_decoupler):
    import decoupler as dc
    import matplotlib.pyplot as plt

    ours = rc.pp.pseudobulk(make_cells(), "sample", groupby="cell_type", min_cells=1)
    for item in ours, from_decoupler:
        dc.pp.filter_samples(item, min_cells=15, min_counts=5000)
        dc.pp.filter_by_prop(item, min_prop=0.6, min_smpls=10)
        dc.pp.filter_by_expr(item, group="condition")
    assert set(ours.obs_names) == set(from_decoupler.obs_names)
    assert list(ours.var_names) == list(from_decoupler.var_names)
    assert 0 < ours.n_vars < 300
    assert dc.pl.filter_samples(ours, groupby="cell_type", return_fig=True).axes[0].collections
    assert dc.pl.filter_by_prop(ours, return_fig=True).axes[0].patches
    plt.close("all")


def test_deep_cells_raise_and_samples_of_different_tissues_are_not():
    rng = np.random.default_rng(0)
    molecules = rng.poisson(rng.lognormal(-0.5, 1.5, 3000), (200, 3000))
    deep = ad.AnnData(rng.poisson(rng.gamma(molecules, 150)), make_study(200).obs)
    with pytest.raises(rc.InputError, match=r"single cells.*obs\['n_cells'\]"):
        run_plain_test(deep)
    tissues = rng.lognormal(2, 2, 3000) * rng.lognormal(0, 2, (10, 3000))
    assert (
        len(
            run_plain_test(
                ad.AnnData(rng.poisson(np.repeat(tissues, 20, axis=0)), make_study(200).obs),
                duplicates="ignore",
            )
        )
        > 1000
    )
