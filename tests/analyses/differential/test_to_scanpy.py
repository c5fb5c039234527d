"""scanpy's own readers and plots find the tests, on the samples and on the cells."""

import warnings
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from shared_effect_cases import make_cell_type_study
from storage_cases import read_file, write_file

import rnacov as rc

NAMES = {"stat": "scores", "log_fc": "logfoldchanges", "p_value": "pvals", "adj_p_value": "pvals_adj"}
TYPES = ["T/NK cell", "monocyte", "β cell"]


@cache
def _simulate_study():
    cells = rc.datasets.simulated_cells(n_donors=4, cells_per_sample=80, n_genes=300)
    cells = cells[cells.obs["cell_type"] != "dendritic cell"].copy()
    cells.obs["cell_type"] = cells.obs["cell_type"].cat.rename_categories(TYPES)
    cells.var["symbol"] = "S" + cells.var_names
    bulk = rc.pp.pseudobulk(cells[:, :280], "sample", groupby="cell_type", n_jobs=1)
    rc.tl.differential_expression(bulk, "condition", covariates="donor", groupby="cell_type", n_jobs=1)
    return bulk, cells


@pytest.fixture
def bulk():
    return _simulate_study()[0].copy()


@pytest.fixture
def cells():
    yield _simulate_study()[1][:, ::-1].copy()
    plt.close("all")


def assert_same_tests(actual, expected):
    """`actual` is scanpy's table, and `expected` ours."""
    assert actual["scores"].is_monotonic_decreasing
    tested = actual.dropna(subset="pvals").set_index("names")
    assert set(tested.index) == set(expected["variable"])
    np.testing.assert_array_equal(
        tested.loc[expected["variable"], list(NAMES.values())], expected[list(NAMES)]
    )


@pytest.mark.parametrize("on_cells", [False, True])
def test_each_group_has_its_own_tests(bulk, cells, on_cells):
    rc.tl.to_scanpy(bulk, cells if on_cells else None)
    assert ("rank_genes_groups" in bulk.uns) != on_cells
    for name in TYPES:
        actual = sc.get.rank_genes_groups_df(cells if on_cells else bulk, name)
        assert_same_tests(actual, rc.get.results(bulk, group=name))


def test_untested_genes_are_at_neither_end_and_have_no_colour(bulk, cells):
    rc.tl.to_scanpy(bulk, cells)
    expected_log_fc = rc.get.results(bulk).pivot(index="group", columns="variable", values="log_fc")
    for n_genes in 5, -5:
        plot = sc.pl.rank_genes_groups_dotplot(cells, n_genes=n_genes, dendrogram=False, return_fig=True)
        for name, genes in zip(TYPES, np.reshape(plot.var_names, (3, 5)), strict=True):
            assert (expected_log_fc.loc[name, genes] * n_genes > 0).all()
    genes = list(expected_log_fc.columns[expected_log_fc.isna().any()][:5])
    options = {"values_to_plot": "logfoldchanges", "dendrogram": False, "return_fig": True}
    plot = sc.pl.rank_genes_groups_dotplot(cells, var_names=genes, **options)
    np.testing.assert_allclose(
        plot.dot_color_df.loc[TYPES, genes], expected_log_fc.loc[TYPES, genes].fillna(0)
    )


@pytest.mark.parametrize(
    "kind", ["", "_dotplot", "_matrixplot", "_heatmap", "_tracksplot", "_stacked_violin"]
)
def test_every_plot_takes_scanpys_gene_symbols(bulk, cells, kind):
    rc.tl.to_scanpy(bulk, cells)
    options = {"dendrogram": False} if kind else {}
    getattr(sc.pl, f"rank_genes_groups{kind}")(cells, n_genes=1, gene_symbols="symbol", show=False, **options)
    best = rc.get.results(bulk, group="monocyte").nlargest(1, "stat")["variable"].item()
    assert f"S{best}" in [text.get_text() for text in plt.gcf().findobj(plt.Text)]


def test_one_group_compares_the_levels_in_a_violin(bulk, cells):
    rc.tl.to_scanpy(bulk, cells, group="monocyte")
    assert_same_tests(sc.get.rank_genes_groups_df(cells, "treated"), rc.get.results(bulk, group="monocyte"))
    with warnings.catch_warnings(action="ignore"):
        (ax,) = sc.pl.rank_genes_groups_violin(cells, n_genes=1, strip=False, show=False)
    assert ax.get_title() == "treated vs. control"


@pytest.mark.parametrize(
    ("analysis", "chosen", "fields"),
    [
        ({}, {}, ["b", "c"]),
        ({"reference": "rest"}, {}, ["a", "b", "c"]),
        ({"contrasts": [("b", "a"), ("c", "b")]}, {}, ["b vs a", "c vs b"]),
        ({}, {"contrast": "dose (F test)"}, ["dose (F test)"]),
        ({"groupby": "cell_type"}, {"contrast": "c vs a"}, ["type 0", "type 1"]),
        ({"groupby": "cell_type"}, {}, [f"type {i}: {level} vs a" for i in (0, 1) for level in "bc"]),
    ],
)
def test_several_contrasts(analysis, chosen, fields):
    adata = make_cell_type_study(9, 2, 60)
    adata.obs["dose"] = np.repeat(["a", "b", "c"], 6)
    rc.tl.differential_expression(adata, "dose", log_input=True, n_jobs=1, **analysis)
    rc.tl.to_scanpy(adata, **chosen)
    assert list(adata.uns["rank_genes_groups"]["names"].dtype.names) == fields
    last = rc.get.results(adata).query("log_fc.notna()")["contrast"].max()
    expected = rc.get.results(
        adata, contrast=chosen.get("contrast", last), group="type 1" if "groupby" in analysis else None
    )
    assert_same_tests(sc.get.rank_genes_groups_df(adata, fields[-1]), expected)


def test_the_users_own_ranking_is_never_replaced(bulk, cells):
    rc.tl.to_scanpy(bulk, cells)
    rc.tl.to_scanpy(bulk, cells, group="monocyte")
    cells.uns["rank_genes_groups"] = {"params": {"method": "t-test"}}  # scanpy starts afresh too.
    with pytest.raises(rc.InputError, match="key_added"):
        rc.tl.to_scanpy(bulk, cells)
    rc.tl.to_scanpy(bulk, cells, key_added="de")
    assert cells.uns["rank_genes_groups"]["params"]["method"] == "t-test"
    actual = sc.get.rank_genes_groups_df(cells, "monocyte", key="de_rank_genes_groups")
    assert_same_tests(actual, rc.get.results(bulk, group="monocyte"))


def test_missing_genes_are_named_unless_raw_has_them(bulk, cells):
    best = rc.get.results(bulk)["variable"][0]
    with pytest.warns(rc.RnacovWarning, match=f"1 significant genes .*{best}"):
        rc.tl.to_scanpy(bulk, cells[:, cells.var_names != best].copy())
    cells.raw = cells
    fewer = cells[:, :50].copy()
    rc.tl.to_scanpy(bulk, fewer)
    assert_same_tests(sc.get.rank_genes_groups_df(fewer, "monocyte"), rc.get.results(bulk, group="monocyte"))


def test_genes_of_other_names_are_matched_by_symbols_that_do_not_repeat(bulk, cells):
    cells.var_names = list(cells.var.pop("symbol"))
    with pytest.raises(rc.InputError, match="gene_symbols="):
        rc.tl.to_scanpy(bulk, cells)
    with pytest.raises(rc.InputError, match="Did you mean 'symbol'"):
        rc.tl.to_scanpy(bulk, cells, gene_symbols="symbols")
    expected = rc.get.results(bulk, group="monocyte")
    duplicates = list(expected["variable"][-2:])
    bulk.var.loc[duplicates, "symbol"] = f"S{duplicates[0]}"
    with warnings.catch_warnings(action="ignore"):
        rc.tl.to_scanpy(bulk, cells, gene_symbols="symbol")
    actual = sc.get.rank_genes_groups_df(cells, "monocyte")
    assert_same_tests(actual, expected[:-2].assign(variable="S" + expected["variable"][:-2]))


def test_duplicate_names_raise_and_short_rankings_warn(bulk, cells):
    with pytest.warns(rc.RnacovWarning) as caught:
        rc.tl.to_scanpy(bulk, cells[:, :30].copy())
    assert any("untested genes" in str(warning.message) for warning in caught)
    cells.var_names = [*cells.var_names[:-1], cells.var_names[0]]
    with pytest.raises(rc.InputError, match="var_names_make_unique"):
        rc.tl.to_scanpy(bulk, cells)
    assert "rank_genes_groups" not in cells.uns


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_the_object_can_be_saved_and_written_again(bulk, suffix, tmp_path):
    rc.tl.to_scanpy(bulk)
    write_file(bulk, tmp_path / f"a.{suffix}")
    loaded = read_file(tmp_path / f"a.{suffix}")
    tables = [sc.get.rank_genes_groups_df(item, None) for item in (bulk, loaded)]
    pd.testing.assert_frame_equal(*tables, check_dtype=False)
    rc.tl.to_scanpy(loaded, group="monocyte")
    assert loaded.uns["rank_genes_groups"]["names"].dtype.names == ("treated",)


@pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")
def test_the_filter_of_scanpy_fails_rather_than_compare_cell_types():
    cells = rc.datasets.simulated_cells(n_genes=300)
    bulk = rc.pp.pseudobulk(cells, ["donor", "condition"], groupby="cell_type")
    rc.tl.differential_expression(bulk, "condition", groupby="cell_type", n_jobs=1)
    rc.tl.to_scanpy(bulk, cells)
    with pytest.raises(TypeError, match="use_raw"):
        sc.tl.filter_rank_genes_groups(cells)
