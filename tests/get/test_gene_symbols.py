"""Genes by their symbols, which may repeat or be missing."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from analysis_cases import make_tissue_study
from anndata import AnnData

import rnacov as rc
from rnacov._core.storage.gene_labels import get_gene_labels


@pytest.mark.parametrize(
    ("symbols", "expected"),
    [
        (["A", None, "A", " "], ["A", "g1", "A", "g3"]),
        (pd.Categorical(["A", None, "A", ""]), ["A", "g1", "A", "g3"]),
        (pd.array(["007", pd.NA, "NA", "=x"], "string"), ["007", "g1", "NA", "=x"]),
        ([7157, np.nan, 1, 2], ["7157", "g1", "1", "2"]),
        (4 * [np.nan], ["g0", "g1", "g2", "g3"]),
    ],
)
def test_a_gene_without_a_symbol_keeps_its_name(symbols, expected):
    adata = AnnData(np.ones((2, 4)), var=pd.DataFrame({"symbol": symbols}, ["g0", "g1", "g2", "g3"]))
    assert list(get_gene_labels(adata, "symbol")) == expected
    with pytest.raises(rc.InputError, match="Did you mean 'symbol'"):
        get_gene_labels(adata, "Symbols")


@cache
def analysed():
    adata = make_tissue_study(n_genes=120)
    adata.obsm["genotypes"] = np.random.default_rng(0).binomial(2, 0.4, (adata.n_obs, 4))
    options = {"groupby": "tissue", "n_jobs": 1}
    with warnings.catch_warnings(action="ignore"):
        rc.tl.differential_expression(adata, "condition", **options)
        rc.tl.batch_genes(adata, "batch", outcome="condition", n_features=5, **options)
        rc.tl.ruv_genes(adata, "condition", n_features=5, **options)
        rc.tl.association_scan(adata, "genotypes", p_threshold=0.05, **options)
    return adata


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.parametrize(
    "call",
    [
        ["results"],
        ["batch_genes"],
        ["ruv_genes", "scores"],
        ["association_scan", "pairs"],
        ["association_scan", "genes"],
    ],
)
def test_symbols_match_genes_with_duplicate_names_after_reordering(call):
    name, *table = call
    adata = analysed()[:, :9:-1].copy()
    plain = getattr(rc.get, name)(adata, *table)
    adata.var["id"] = adata.var_names
    adata.var_names = [f"g{row // 4}" for row in range(adata.n_vars)]
    actual = getattr(rc.get, name)(adata, *table, gene_symbols="id")
    assert len(actual)
    assert actual.columns.get_loc("id") == actual.columns.get_loc("variable") + 1
    assert list(actual["id"]) == list(plain["variable"])
    pd.testing.assert_frame_equal(actual.drop(columns=["variable", "id"]), plain.drop(columns="variable"))


def test_a_column_named_as_one_of_the_results_does_not_replace_it():
    adata = analysed().copy()
    adata.var["group"] = adata.var_names.str.upper()
    actual = rc.get.results(adata, gene_symbols="group")
    assert set(actual["group"]) == {"gut", "lung", "skin/hair"}
    assert list(actual["symbol"]) == list(actual["variable"].str.upper())
