"""Properties of every plot: its layout, its settings, its errors, and that it has no side effects."""

import pickle
import sys

import joblib
import matplotlib.pyplot as plt
import pytest
from plot_cases import (
    assert_readable,
    get_all_text,
    get_analysed_study,
    get_grouped_study,
    get_row_labels,
    get_special_character_study,
    get_twenty_group_study,
)

import rnacov as rc

SINGLE_PANEL_PLOTS = [
    "mean_variance",
    "selection_path",
    "fsr_curve",
    "surrogate_spectrum",
    "pvalue_histogram",
    "volcano",
    "ma",
]
# The rcParams after scanpy's set_figure_params.
SCANPY_RC_PARAMS = {"figure.figsize": (4, 4), "font.size": 14, "axes.grid": True}


def get_contents(adata):
    slots = [adata.X, adata.obs, adata.var, *map(dict, (adata.uns, adata.varm, adata.obsm, adata.layers))]
    return joblib.hash(pickle.loads(pickle.dumps(slots)))


def test_plots_change_neither_the_data_nor_the_settings():
    adata = get_analysed_study().copy()
    before, settings = get_contents(adata), dict(plt.rcParams)
    for name in (
        "summary",
        "surrogates",
        "batch_genes",
        "sensitivity",
        "covariate_association",
        "variance_explained",
    ):
        getattr(rc.pl, name)(adata)
    assert get_contents(adata) == before
    assert dict(plt.rcParams) == settings


@pytest.mark.parametrize("name", SINGLE_PANEL_PLOTS)
def test_a_given_axes_is_drawn_on_and_returned(name):
    figure, ax = plt.subplots()
    assert getattr(rc.pl, name)(get_grouped_study(), group="gut", ax=ax) is ax
    assert ax.has_data()
    assert ax.get_title().startswith("gut\n")
    assert ax.get_xlabel()
    assert plt.get_fignums() == [figure.number]


def test_each_group_has_a_panel_and_a_skipped_one_its_reason():
    panels = rc.pl.pvalue_histogram(get_grouped_study()).axes
    assert [ax.get_title().split("\n")[0] for ax in panels] == ["gut", "skin/hair", "lung"]
    assert "nothing to compare" in get_all_text(panels[2])
    assert "nothing to compare" in get_all_text(rc.pl.summary(get_grouped_study(), group="lung"))
    assert [ax.has_data() for ax in rc.pl.sensitivity(get_grouped_study()).axes] == [True] * 6 + [False] * 3


def test_figure_size_and_colour_map_follow_the_settings():
    with plt.rc_context({"figure.figsize": (9, 7), "image.cmap": "magma"}):
        ax = rc.pl.covariate_association(get_analysed_study())
    assert list(ax.figure.get_size_inches()) == [9, 7]
    assert ax.images[0].get_cmap().name == "magma"


@pytest.mark.parametrize(
    ("name", "data", "settings"),
    [
        ("summary", get_special_character_study, {}),
        ("summary", get_analysed_study, SCANPY_RC_PARAMS),
        ("selection_path", get_special_character_study, SCANPY_RC_PARAMS),
        ("summary", get_twenty_group_study, SCANPY_RC_PARAMS),
    ],
)
def test_no_text_is_clipped_overlapped_or_parsed_as_mathtext(name, data, settings):
    with plt.rc_context(settings):
        assert_readable(getattr(rc.pl, name)(data()).figure)


def test_gene_labels_do_not_overlap_at_any_size():
    ax = rc.pl.volcano(get_analysed_study(), level=1, n_labels=40)
    n_shown = []
    for size in (4.2, 3.5), (12, 9):
        ax.figure.set_size_inches(size)
        assert_readable(ax.figure)
        n_shown.append(sum(label.get_visible() for label in ax.texts))
    assert 10 <= n_shown[0] < n_shown[1]


def test_shortened_names_stay_distinct():
    assert len(set(get_row_labels(rc.pl.selection_path(get_special_character_study())))) == 31


def test_genes_with_duplicate_names_each_get_a_panel():
    first, second = rc.pl.gene(get_special_character_study(), get_special_character_study().var_names[0]).axes
    for position, ax in enumerate([first, second]):
        assert list(ax.collections[0].get_offsets()[:, 1]) == list(
            get_special_character_study().layers["log_cpm"][:, position]
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rc.pl.volcano(get_grouped_study(), group="gutt"), "Did you mean 'gut'"),
        (lambda: rc.pl.volcano(get_analysed_study(), group="gut"), "no groups"),
        (lambda: rc.pl.volcano(get_analysed_study(), contrast="control vs treated"), "treated vs control"),
        (lambda: rc.pl.volcano(get_analysed_study(), gene_symbols="symbol"), "no column 'symbol'"),
        (lambda: rc.pl.volcano(get_analysed_study(), criterion="global_adj_p_value"), "groupby"),
        (lambda: rc.pl.gene(get_analysed_study(), "ISG15"), "no gene 'ISG15'"),
        (lambda: rc.pl.surrogates(get_analysed_study(), "bach"), "Did you mean 'batch'"),
        (lambda: rc.pl.surrogates(get_analysed_study(), number=3), "number 2"),
        (lambda: rc.pl.groups(get_analysed_study()), "groupby"),
        (lambda: rc.pl.association_scan(get_analysed_study()), "tl.association_scan"),
        (lambda: rc.pl.summary(get_analysed_study()[:10]), "stale"),
        (lambda: rc.pl.study(get_analysed_study().obs), "sim.study"),
    ],
)
def test_an_error_names_its_cause_and_leaves_no_figure(call, message):
    with pytest.raises(rc.InputError, match=message):
        call()
    assert not plt.get_fignums()


def test_one_axes_for_several_panels_raises():
    with pytest.raises(rc.InputError, match="group="):
        rc.pl.volcano(get_grouped_study(), ax=plt.subplots()[1])


@pytest.mark.parametrize("name", ["heatmap", "summary"])
def test_plots_do_not_depend_on_scanpy_whose_presets_change_its_plotting_api(name, monkeypatch):
    adata = get_analysed_study()
    monkeypatch.setitem(sys.modules, "scanpy", None)
    assert getattr(rc.pl, name)(adata).axes[0].has_data()


def test_heatmap_is_the_same_under_the_scanpy_v2_preset():
    pytest.importorskip("hv_anndata", reason="The preset needs the extra scanpy[scanpy2]")
    import scanpy as sc

    expected = rc.pl.heatmap(get_analysed_study()).axes[0].images[0].get_array()
    with sc.settings.override(preset=sc.Preset.ScanpyV2Preview):
        figure = rc.pl.heatmap(get_analysed_study())
    assert figure.axes[0].images[0].get_array().tolist() == expected.tolist()
