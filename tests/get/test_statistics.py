"""`get.statistics` loses no gene in silence, and decoupler takes what it gives."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from analysis_cases import make_tissue_study

import rnacov as rc


@cache
def fit_study():
    adata = make_tissue_study()
    rc.tl.differential_expression(adata, "condition", groupby="tissue", n_jobs=1)
    return adata


def test_genes_that_some_group_lacks_are_counted_and_the_strongest_is_named():
    results = rc.get.results(fit_study())
    n_groups = results.groupby("variable")["group"].transform("size")
    dropped = results[n_groups < 3]
    strongest = dropped["variable"][dropped["stat"].abs().idxmax()]
    n_shared = results["variable"][n_groups == 3].nunique()
    message = f"Only {n_shared} of the {results['variable'].nunique()} .* first: '{strongest}'.*group="
    with pytest.warns(rc.RnacovWarning, match=message):
        assert rc.get.statistics(fit_study(), genes="shared").shape == (3, n_shared)


def test_the_default_and_a_single_group_keep_every_gene_without_a_warning():
    with warnings.catch_warnings(action="error"):
        all_genes = rc.get.statistics(fit_study())
        gut = rc.get.statistics(fit_study(), group="gut")
    assert all_genes.count(axis=1).sum() == len(rc.get.results(fit_study()))
    expected = rc.get.results(fit_study(), group="gut").set_index("variable")["stat"].to_dict()
    assert gut.iloc[0].to_dict() == expected
    assert all_genes.loc["gut: treated vs control"].dropna().to_dict() == expected


def test_the_most_expressed_gene_takes_a_shared_symbol_and_decoupler_accepts_the_rest():
    adata = fit_study().copy()
    adata.var["symbol"] = [None if row % 7 == 0 else f"S{row // 3}" for row in range(adata.n_vars)]
    actual = rc.get.statistics(adata, group="gut", gene_symbols="symbol")
    results = rc.get.results(adata, group="gut", gene_symbols="symbol")
    expected = results.sort_values("ave_expr").groupby("symbol")["stat"].last()
    assert actual.shape[1] == len(results) > len(expected)
    assert actual.columns.is_unique
    np.testing.assert_array_equal(actual.iloc[0][expected.index], expected)

    best = expected.nlargest(10).index
    scores, _ = pytest.importorskip("decoupler").mt.ulm(
        actual, pd.DataFrame({"source": "up", "target": best})
    )
    assert scores["up"].item() > 3
