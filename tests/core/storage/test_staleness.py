"""After the AnnData changes, `get` returns the correct rows or raises `StaleResultError`."""

import numpy as np
import pandas as pd
import pytest
from input_cases import FAST_OPTIONS, make_study

import rnacov as rc

GETTERS = [rc.get.results, rc.get.statistics, rc.get.selection, rc.get.covariates, rc.get.surrogate_variables]


@pytest.fixture(params=[None, "sex"])
def adata(request):
    adata = make_study(36)
    rc.tl.analyze(adata, "condition", candidates=["rin"], n_sv=1, groupby=request.param, **FAST_OPTIONS)
    return adata


@pytest.mark.parametrize("getter", GETTERS)
def test_a_getter_without_a_result_names_the_function_to_run(getter):
    with pytest.raises(rc.InputError, match=r"Run rc\.tl\."):
        getter(make_study())


def test_fewer_samples_are_stale(adata):
    for getter in GETTERS:
        with pytest.raises(rc.StaleResultError, match="from 36 samples"):
            getter(adata[1:])


def test_fewer_genes_keep_their_rows(adata):
    all_results, kept = rc.get.results(adata), adata.var_names[::-3]
    expected = all_results[all_results["variable"].isin(kept)].reset_index(drop=True)
    pd.testing.assert_frame_equal(rc.get.results(adata[:, kept]), expected)
    assert rc.get.results(adata[:, []]).empty


def test_reordered_samples_keep_their_surrogates(adata):
    order = np.random.default_rng(0).permutation(adata.n_obs)
    expected = rc.get.surrogate_variables(adata).iloc[order]
    pd.testing.assert_frame_equal(rc.get.surrogate_variables(adata[order]), expected)


def test_renamed_genes_keep_their_rows(adata):
    expected = rc.get.results(adata)
    adata.var_names = adata.var_names.str.upper()
    assert list(rc.get.results(adata)["variable"]) == list(expected["variable"].str.upper())


def test_genes_renamed_through_the_index_keep_their_rows(adata):
    expected = rc.get.results(adata)
    adata.var.index = adata.var.index.str.upper()
    assert list(rc.get.results(adata)["variable"]) == list(expected["variable"].str.upper())


@pytest.mark.parametrize("genes", [slice(None), slice(50)])
def test_a_replaced_table_is_stale_but_one_with_an_added_column_is_not(adata, genes):
    adata = adata[:, genes].copy()
    expected = rc.get.results(adata)
    key = adata.uns["de"]["tests"]["key"][0]
    adata.varm[key]["note"] = 1.0
    pd.testing.assert_frame_equal(rc.get.results(adata).drop(columns="note"), expected)
    for replacement in (
        adata.varm[key] * 3,
        pd.DataFrame({"user": 1.0}, adata.var_names),
        np.ones((adata.n_vars, 2)),
    ):
        adata.varm[key] = replacement
        with pytest.raises(rc.StaleResultError, match="was overwritten"):
            rc.get.results(adata)


def test_normalizing_the_counts_keeps_results_and_plots_available(adata):
    expected = rc.get.results(adata)
    adata.X = np.log1p(adata.X / adata.X.sum(axis=1, keepdims=True) * 1e4)
    pd.testing.assert_frame_equal(rc.get.results(adata), expected)
    rc.pl.gene(adata, expected["variable"][0])
    with pytest.raises(rc.StaleResultError, match="X no longer holds"):
        rc.tl.sensitivity(adata)


def test_sorting_var_in_place_is_stale(adata):
    adata.var.sort_index(ascending=False, inplace=True)
    with pytest.raises(rc.StaleResultError, match="another order"):
        rc.get.results(adata)


def test_a_table_stays_current_after_rounding_and_removing_a_column(adata):
    table = adata.varm[adata.uns["de"]["tests"]["key"][0]]
    expected = rc.get.results(adata)["p_value"]
    table["log_fc"] = table["log_fc"].round(2)
    del table["q_value"]
    pd.testing.assert_series_equal(rc.get.results(adata)["p_value"], expected)


def test_the_same_numbers_under_other_labels_are_stale():
    adata = make_study()
    rc.tl.differential_expression(adata, "condition", n_jobs=1)
    rc.tl.sensitivity(adata, n_sv=[0], n_jobs=1)
    adata.obs["condition"] = adata.obs["condition"].cat.rename_categories(["treated", "control"])
    with pytest.raises(rc.StaleResultError, match="a label in obs"):
        rc.tl.sensitivity(adata, n_sv=[0], n_jobs=1)
    rc.tl.differential_expression(adata, "condition", n_jobs=1)
    with pytest.raises(rc.StaleResultError, match="sensitivity again"):
        rc.get.sensitivity(adata)


def test_a_renamed_column_is_stale(adata):
    key = adata.uns["de"]["tests"]["key"][0]
    adata.varm[key] = adata.varm[key].rename(columns={"p_value": "p"})
    with pytest.raises(rc.StaleResultError, match="a column's name"):
        rc.get.results(adata)


@pytest.mark.parametrize("log_input", [False, True])
def test_a_refit_on_edited_values_is_stale(log_input):
    adata = make_study()
    if log_input:
        adata.X = np.log1p(adata.X)
    rc.tl.differential_expression(adata, "condition", log_input=log_input, n_jobs=1)
    top_gene = rc.get.results(adata)["variable"][0]
    adata.X[:5, adata.var_names.get_loc(top_gene)] *= 2
    with pytest.raises(rc.StaleResultError, match="has changed"):
        rc.tl.sensitivity(adata, n_sv=[0])
    if log_input:
        with pytest.raises(rc.StaleResultError, match="the expression has changed"):
            rc.pl.gene(adata, top_gene)


def test_a_removed_or_overwritten_slot_is_stale(adata):
    adata.obs["sv1"] = adata.obs["rin"]
    with pytest.raises(rc.StaleResultError, match=r"obs\['sv1'\] was overwritten"):
        rc.get.surrogate_variables(adata)
    adata.varm.clear()
    with pytest.raises(rc.StaleResultError, match="was removed"):
        rc.get.results(adata)


def test_changed_groups_are_stale():
    adata = make_study(36)
    rc.tl.surrogate_variables(adata, "condition", groupby="sex", n_sv=1, n_jobs=1)
    adata.obs["sex"] = adata.obs["sex"].cat.rename_categories(str.upper)
    with pytest.raises(rc.StaleResultError, match="has changed"):
        rc.get.surrogate_variables(adata, group="male")


def test_covariates_are_those_of_the_latest_model(adata):
    rc.tl.differential_expression(adata, "condition", covariates="age", n_jobs=1)
    assert rc.get.covariates(adata) == ["age"]
    rc.tl.surrogate_variables(adata, "condition", covariates="batch", n_sv=1, n_jobs=1)
    assert rc.get.covariates(adata) == ["batch", "sv1"]


def test_changing_a_returned_table_does_not_change_the_stored_one(adata):
    for getter in rc.get.results, rc.get.statistics, rc.get.selection, rc.get.surrogate_variables:
        expected, table = getter(adata).copy(), getter(adata)
        table.loc[:, table.select_dtypes(float).columns] = 0.0
        pd.testing.assert_frame_equal(getter(adata), expected)
