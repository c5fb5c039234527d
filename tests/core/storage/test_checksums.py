"""Any edit makes a slot the user's, while subsetting, reordering and renaming do not."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rnacov as rc

SUBSETS = {
    "whole": np.s_[:, :],
    "reordered": np.s_[::-1, ::-1],
    "samples": np.s_[4:, :],
    "genes": np.s_[:, 50:],
}


def run_tests(adata):
    rc.tl.differential_expression(adata, "condition", n_jobs=1)
    return adata


@cache
def build_analysis():
    return run_tests(rc.datasets.simulated(n_samples=24, n_genes=200))


@pytest.fixture
def adata():
    return build_analysis().copy()


def change_minimum(values):
    values = values.copy()
    values.flat[np.nanargmin(values)] -= 0.001
    return values


def clip_below_the_maxima(values):
    return np.maximum(values, np.median(values, axis=0).clip(max=values.max(axis=1).min()))


def set_one_missing(values):
    return np.where(values == np.nanmin(values), np.nan, values)


def shuffle_within_genes(values):
    return np.random.default_rng(0).permuted(values, axis=0)


def read_p_values(adata):
    return rc.get.results(adata).set_index("variable")["p_value"].sort_index()


def reverse_rows(adata):
    adata.varm["de"] = adata.varm["de"].iloc[::-1].set_axis(adata.var_names)


@pytest.mark.parametrize("subset", SUBSETS)
@pytest.mark.parametrize("edit", [change_minimum, clip_below_the_maxima, set_one_missing, np.negative])
def test_a_rerun_never_overwrites_an_edited_layer(adata, subset, edit):
    adata = adata[SUBSETS[subset]].copy()
    edited = edit(adata.layers["log_cpm"])
    adata.layers["log_cpm"] = edited.copy()
    with pytest.raises(rc.InputError, match=r"layers\['log_cpm'\].*did not write"):
        run_tests(adata)
    np.testing.assert_array_equal(adata.layers["log_cpm"], edited)


def test_a_layer_that_was_shuffled_within_genes_is_not_overwritten(adata):
    adata.layers["log_cpm"] = shuffle_within_genes(adata.layers["log_cpm"])
    with pytest.raises(rc.InputError, match="did not write"):
        run_tests(adata)


@pytest.mark.parametrize("convert", [np.asfortranarray, np.float32, sparse.csr_matrix])
def test_a_converted_layer_is_replaced(adata, convert):
    expected = adata.layers["log_cpm"].copy()
    adata.layers["log_cpm"] = convert(expected)
    np.testing.assert_array_equal(run_tests(adata).layers["log_cpm"], expected)


@pytest.mark.parametrize("subset", SUBSETS)
def test_a_table_with_one_edited_value_is_readable_but_not_overwritten(adata, subset):
    adata = adata[SUBSETS[subset]].copy()
    adata.varm["de"]["p_value"] = change_minimum(adata.varm["de"]["p_value"].to_numpy())
    with pytest.raises(rc.InputError, match=r"varm\['de'\].*did not write"):
        run_tests(adata)
    if subset != "samples":
        assert read_p_values(adata).min() < 0


def test_a_column_with_one_repeated_value_is_not_overwritten(adata):
    adata.obs["lib_size"] = adata.obs["lib_size"].iloc[0]
    with pytest.raises(rc.InputError, match=r"obs\['lib_size'\].*did not write"):
        run_tests(adata)


@pytest.mark.parametrize("subset", ["whole", "reordered", "genes"])
@pytest.mark.parametrize("is_rounded", [False, True])
def test_a_table_with_reversed_rows_is_stale(adata, subset, is_rounded):
    adata = adata[SUBSETS[subset]].copy()
    reverse_rows(adata)
    if is_rounded:
        adata.varm["de"]["log_fc"] = adata.varm["de"]["log_fc"].round(2)
    with pytest.raises(rc.StaleResultError, match="another order"):
        rc.get.results(adata)


def test_a_table_with_reversed_rows_stays_stale_after_subsetting_until_a_rerun(adata):
    expected = read_p_values(adata)
    reverse_rows(adata)
    with pytest.raises(rc.StaleResultError, match="another order"):
        rc.get.results(adata[:, :50])
    pd.testing.assert_series_equal(read_p_values(run_tests(adata)), expected)


@pytest.mark.parametrize("genes", [slice(None), slice(None, None, -1), slice(150, 20, -2)])
@pytest.mark.parametrize("renaming", ["new", "permuted", "duplicate"])
def test_renamed_genes_keep_their_rows(adata, genes, renaming):
    adata = adata[:, genes].copy()
    expected = rc.get.results(adata)["p_value"].to_numpy()
    names = adata.var_names
    adata.var_names = {"new": names + "x", "permuted": names[::-1], "duplicate": [names[1], *names[1:]]}[
        renaming
    ]
    np.testing.assert_array_equal(rc.get.results(adata)["p_value"], expected)


def test_two_edited_columns_are_tolerated_after_subsetting_and_renaming(adata):
    adata = adata[:, ::-3].copy()
    adata.var_names = adata.var_names + "x"
    expected = read_p_values(adata)
    adata.varm["de"] = adata.varm["de"].round({"log_fc": 1, "stat": 1})
    pd.testing.assert_series_equal(read_p_values(adata), expected)


@pytest.mark.parametrize("genes", [slice(None), slice(50)])
def test_the_table_of_another_contrast_is_stale(adata, genes):
    rc.tl.differential_expression(adata, "batch", n_jobs=1)
    adata = adata[:, genes].copy()
    adata.varm["de_0"] = adata.varm["de_1"]
    with pytest.raises(rc.StaleResultError, match="overwritten"):
        rc.get.results(adata)


def test_an_adjusted_layer_is_rejected_as_input_even_after_an_edit(adata):
    rc.pp.remove_effects(adata, "condition", covariates="batch", n_jobs=1)
    adata.layers["adjusted"] = change_minimum(adata.layers["adjusted"])
    with pytest.raises(rc.InputError, match="remove_effects"):
        rc.tl.differential_expression(adata, "condition", layer="adjusted", log_input=True)


def test_a_table_with_reversed_rows_stays_stale_after_renaming_one_gene(adata):
    reverse_rows(adata)
    adata.var_names = ["renamed", *adata.var_names[1:]]
    with pytest.raises(rc.StaleResultError, match="another order"):
        rc.get.results(adata)


def test_gene_sets_are_stale_after_a_rerun_that_only_changes_the_sign(adata):
    first, second = adata.obs["condition"].unique()

    def run_tests(sign):
        rc.tl.differential_expression(adata, "condition", contrasts={"effect": {first: sign, second: -sign}})

    run_tests(1)
    rc.tl.gene_sets(adata, {"first": adata.var_names[:30]})
    run_tests(1)
    assert len(rc.get.gene_sets(adata)) == 1
    run_tests(-1)
    with pytest.raises(rc.StaleResultError, match=r"Run tl\.gene_sets"):
        rc.get.gene_sets(adata)
