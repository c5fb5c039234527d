"""The heat map of genes x groups shows the stored numbers, and marks what was not tested."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pytest
from plot_cases import assert_readable, get_all_text, get_labelled_points, get_row_labels
from shared_effect_cases import make_cell_type_study, run_shared_effects

import rnacov as rc


@cache
def get_shared_effect_study():
    """Return a study where g0 changes in all types, g1 in the second, and g2 is untested in the first."""
    effects = np.zeros((3, 80))
    effects[:, 0] = 6
    effects[1, 1] = -9
    adata = make_cell_type_study(16, 3, 80, effects=effects)
    adata.X[adata.obs["cell_type"] == "type 0", 2] = 1
    adata.var["symbol"] = adata.var_names.str.upper()
    run_shared_effects(adata)
    return adata


def test_colours_and_marks_are_those_of_the_tables():
    ax = rc.pl.shared_effects(get_shared_effect_study(), ["G2", "G1", "G0"], gene_symbols="symbol")
    assert get_row_labels(ax) == ["G2", "G1", "G0"]
    expected = rc.get.results(get_shared_effect_study()).pivot(
        index="variable", columns="group", values="log_fc"
    )
    expected["pooled"] = rc.get.shared_effects(get_shared_effect_study()).set_index("variable")["log_fc"]
    np.testing.assert_allclose(ax.images[0].get_array().filled(np.nan), expected.loc[["g2", "g1", "g0"]])
    assert get_labelled_points(ax, "untested").tolist() == [[0, 0]]
    assert get_labelled_points(ax, "significant").tolist() == [[1, 1], [3, 1], [0, 2], [1, 2], [2, 2], [3, 2]]
    (frames,) = [collection for collection in ax.collections if collection.get_label() == "differs"]
    centres = [path.vertices[:4].mean(axis=0).round().tolist() for path in frames.get_paths()]
    assert [1, 1] in centres
    assert [3, 1] in centres
    assert {row for _, row in centres} == {1}
    bold = [centre for centre, width in zip(centres, frames.get_linewidths(), strict=True) if width > 1]
    assert bold == [[1, 1], [3, 1]]
    assert len(centres) > len(bold)


def test_by_default_it_shows_a_shared_gene_and_then_a_specific_one():
    assert get_row_labels(rc.pl.shared_effects(get_shared_effect_study(), n_genes=2)) == ["g0", "g1"]


def test_without_a_discovery_it_says_so():
    assert "No gene has" in get_all_text(rc.pl.shared_effects(get_shared_effect_study(), level=1e-300))


@pytest.mark.parametrize("n_types", [2, 20])
def test_long_names_and_several_contrasts_stay_readable(n_types):
    adata = make_cell_type_study(9, n_types, 30)
    adata.obs["cell_type"] = r"$CD\4^$-positive, alpha-beta memory T cell of " + adata.obs["cell_type"]
    adata.obs["dose"] = np.repeat(["a", "b", "c"], 3 * n_types)
    run_shared_effects(adata, "dose")
    with plt.rc_context({"figure.figsize": (4, 4), "font.size": 14, "axes.grid": True}):
        figure = rc.pl.shared_effects(adata, adata.var_names[:12])
        assert_readable(figure)
    assert [ax.get_title() for ax in figure.axes if ax.images] == ["b vs a", "c vs a"]


@pytest.mark.parametrize(("genes", "message"), [("gg1", "no gene 'gg1'"), ([], "1 to 200")])
def test_an_error_leaves_no_figure(genes, message):
    with pytest.raises(rc.InputError, match=message):
        rc.pl.shared_effects(get_shared_effect_study(), genes)
    assert not plt.get_fignums()
