"""The leading genes of a set, and the symbol column that is found by its name."""

import anndata as ad
import pytest
from analysis_cases import make_small_study
from plot_cases import get_all_text

import rnacov as rc


@pytest.fixture
def adata():
    adata = make_small_study(n_genes=200)
    rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"], n_jobs=1)
    return adata


def test_leading_genes_are_the_strongest_members_in_the_direction_of_the_set(adata, tmp_path):
    t = rc.get.results(adata).set_index("variable")["stat"].sort_values()
    net = {
        "down": dict.fromkeys(t.index[:15], 1),
        "few": dict.fromkeys([*t.index[-4:], t.index[30]], 1),
        "repressed": dict.fromkeys(t.index[:6], -1),
    }
    rc.tl.gene_sets(adata, net)
    adata.write_h5ad(tmp_path / "saved.h5ad")
    leading = rc.get.gene_sets(ad.read_h5ad(tmp_path / "saved.h5ad")).set_index("gene_set")["leading_genes"]
    assert leading["down"] == ", ".join(t.index[:10])
    assert leading["few"] == ", ".join(t.index[:-5:-1])
    assert leading["repressed"] == ", ".join(t.index[:6])


@pytest.mark.parametrize("column", ["feature_name", "gene_name"])
def test_a_conventional_symbol_column_is_used_without_being_named(adata, column):
    adata.var[column] = "X" + adata.var_names
    top = rc.get.results(adata).nlargest(8, "stat")["variable"]
    for members in top, "X" + top:
        rc.tl.gene_sets(adata, {"up": members})
        assert rc.get.gene_sets(adata)["leading_genes"].item() == ", ".join("X" + top)
    assert rc.pl.gene(adata, top.iloc[0]).get_title() == f"X{top.iloc[0]}"
    assert f"X{rc.get.results(adata)['variable'][0]}" in get_all_text(rc.pl.volcano(adata))
    assert column not in rc.get.results(adata)
