import matplotlib.pyplot as plt
import numpy as np
import pytest
from gene_set_cases import make_analyzed_study, make_consecutive_sets, run_gene_sets
from matplotlib.colors import to_hex
from plot_cases import assert_readable, get_all_text, get_row_labels

import rnacov as rc
from rnacov.pl._style import BLUE, GREY, RED


def test_bars_show_the_leading_sets_with_their_direction():
    adata = make_analyzed_study()
    sets = run_gene_sets(
        adata, {f"HALLMARK_{name}": genes for name, genes in make_consecutive_sets(adata).items()}
    )
    existing_ax = plt.subplots()[1]
    ax = rc.pl.gene_sets(adata, n_sets=3, level=sets["adj_p_value"][1], ax=existing_ax)
    assert ax is existing_ax
    assert get_row_labels(ax)[:2] == ["set0 (20)", "set1 (20)"]
    widths = np.array([bar.get_width() for bar in ax.patches])
    np.testing.assert_allclose(widths, -np.log10(sets["p_value"][:3]) * np.sign(sets["stat"][:3]))
    assert [to_hex(bar.get_facecolor()) for bar in ax.patches] == [RED, BLUE, GREY]
    assert "8 other" in get_all_text(ax)


def test_each_group_has_a_readable_panel_under_any_key():
    adata = make_analyzed_study()
    rc.tl.differential_expression(adata, "arm", groupby="tissue", log_input=True, n_jobs=1, key_added="by")
    net = {
        rf"$\{name}^$ in the response to {name} and more": genes
        for name, genes in make_consecutive_sets(adata).items()
    }
    run_gene_sets(adata, net, key="by", key_added="own")
    figure = rc.pl.gene_sets(adata, key="own")
    assert [ax.get_title() for ax in figure.axes] == ["gut\nb vs a", "skin/hair\nb vs a"]
    assert_readable(figure)
    with pytest.raises(rc.InputError, match="'b vs a'"):
        rc.pl.gene_sets(adata, key="own", contrast="a vs b")
