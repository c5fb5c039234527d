"""The plots that show samples: single genes, the heat map, and the names of outliers."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from analysis_cases import make_small_study, make_tissue_study
from matplotlib.colors import to_hex
from plot_cases import (
    assert_readable,
    get_all_text,
    get_analysed_study,
    get_grouped_study,
    get_points,
    get_row_labels,
    get_special_character_study,
)
from scipy.spatial.distance import pdist
from scipy.stats import zscore

import rnacov as rc
from rnacov.pl._sample_axis import find_outliers
from rnacov.pl._style import BLUE, RED


@cache
def make_paired_study(role):
    adata = make_small_study(n_genes=100)
    adata.obs["donor"] = [f"donor{row % 12}" for row in range(24)]
    adata = adata[np.random.default_rng(0).permutation(24)[:23]].copy()
    rc.tl.differential_expression(adata, "condition", **{role: "donor"}, n_jobs=1)
    return adata


def get_pairing_lines(ax):
    """Return the y values of the lines that connect two levels."""
    return sorted(tuple(line.get_ydata()) for line in ax.lines if np.ptp(np.round(line.get_xdata())) > 0)


def get_heatmap_values(figure):
    return np.asarray(figure.axes[0].images[0].get_array())


def get_column_labels(ax):
    return [label.get_text() for label in ax.get_xticklabels()]


def test_several_genes_get_a_panel_each_in_the_order_given():
    names = rc.get.results(get_analysed_study())["variable"][[2, 0, 1]]
    panels = rc.pl.gene(get_analysed_study(), names).axes
    assert [ax.get_title() for ax in panels] == list(names)
    for ax, name in zip(panels, names, strict=True):
        np.testing.assert_allclose(
            get_points(ax.collections[0])[:, 1], get_analysed_study()[:, name].layers["log_cpm"][:, 0]
        )


@pytest.mark.parametrize("role", ["block", "covariates"])
def test_each_donors_samples_are_joined(role):
    adata = make_paired_study(role)
    ax = rc.pl.gene(adata, adata.var_names[0])
    heights = adata.obs.assign(y=get_points(ax.collections[-1])[:, 1])
    pairs = heights.pivot(index="donor", columns="condition", values="y").dropna()
    assert len(pairs) == 11
    assert get_pairing_lines(ax) == sorted(map(tuple, pairs.to_numpy()))
    assert "same donor" in get_all_text(ax)
    assert not get_pairing_lines(rc.pl.gene(adata, adata.var_names[0], join=False))


def test_a_batch_is_joined_only_on_request_and_by_its_means():
    name = get_analysed_study().var_names[0]
    assert not get_pairing_lines(rc.pl.gene(get_analysed_study(), name))
    ax = rc.pl.gene(get_analysed_study(), name, join="batch")
    heights = get_analysed_study().obs.assign(y=get_points(ax.collections[-1])[:, 1])
    means = heights.pivot_table("y", "batch", "condition", observed=True).to_numpy()
    np.testing.assert_allclose(get_pairing_lines(ax), sorted(map(tuple, means)))


def test_two_outliers_do_not_mask_each_other():
    values = np.random.default_rng(0).normal(size=12)
    values[[3, 8]] = 40, 41
    assert set(find_outliers(values, np.ones((12, 1)))) == {3, 8}


def test_few_plots_of_normal_values_name_a_sample():
    design = np.eye(2)[np.arange(12) % 2]
    draws = np.random.default_rng(0).normal(size=(300, 12)) + 50 * design[:, 0]
    assert np.mean([len(find_outliers(values, design)) > 0 for values in draws]) < 0.06
    assert not len(find_outliers(design[:, 0], design))


def test_plots_name_a_planted_outlier_at_its_own_point():
    adata = make_small_study()
    adata.X[5] = np.random.default_rng(0).permutation(adata.X[5])
    gene = adata.var_names[np.argmax(adata.X[5] / (1 + np.median(adata.X, axis=0)))]
    rc.tl.surrogate_variables(adata, "condition", n_sv=1, method="irw", n_jobs=1)
    rc.tl.differential_expression(adata, "condition", filter_genes=False, n_jobs=1)
    for ax in rc.pl.gene(adata, gene), rc.pl.surrogates(adata):
        assert ax.texts[0].get_text() == adata.obs_names[5]
        np.testing.assert_allclose(ax.texts[0].xy, get_points(ax.collections[0])[5])


@pytest.mark.parametrize("layer", ["log_cpm", "adjusted"])
def test_heatmap_has_each_value_under_its_sample_and_beside_its_gene(layer):
    adata = get_analysed_study()[np.random.default_rng(0).permutation(24)].copy()
    rc.pp.remove_effects(adata, "condition", covariates=rc.get.covariates(adata))
    figure = rc.pl.heatmap(adata, n_genes=8, adjusted=layer == "adjusted")
    genes, samples = get_row_labels(figure.axes[0]), get_column_labels(figure.axes[0])
    top = rc.get.results(adata)[:8]
    assert genes == [*top.query("log_fc > 0")["variable"], *top.query("log_fc < 0")["variable"]]
    assert list(adata.obs["condition"][samples]) == 12 * ["control"] + 12 * ["treated"]
    assert get_column_labels(figure.axes[1]) == ["control", "treated"]
    np.testing.assert_allclose(
        get_heatmap_values(figure).T, zscore(adata[samples, genes].layers[layer]), atol=1e-6
    )


def test_heatmap_of_a_group_orders_its_samples_by_a_number():
    figure = rc.pl.heatmap(get_grouped_study(), get_grouped_study().var_names[0], by="age", group="gut")
    ages = get_grouped_study().obs["age"][get_column_labels(figure.axes[0])]
    assert list(ages) == sorted(get_grouped_study().obs.query("tissue == 'gut'")["age"])
    assert len(get_column_labels(figure.axes[1])) == 4


def test_heatmap_takes_repeated_names_and_dollar_signs_and_changes_nothing():
    before = set(get_special_character_study().uns)
    figure = rc.pl.heatmap(get_special_character_study(), get_special_character_study().var_names[:6])
    assert get_heatmap_values(figure).shape == (6, 48)
    assert_readable(figure)
    assert set(get_special_character_study().uns) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rc.pl.heatmap(get_grouped_study()), "group= with one of 'gut'"),
        (lambda: rc.pl.heatmap(get_grouped_study(), group="lung"), "skipped"),
        (lambda: rc.pl.heatmap(get_analysed_study(), []), "no gene"),
        (lambda: rc.pl.gene(get_analysed_study(), []), "no gene"),
        (lambda: rc.pl.gene(get_analysed_study(), pd.DataFrame({"variable": ["a"]})), r"table\['variable'\]"),
        (
            lambda: rc.pl.gene(get_analysed_study(), get_analysed_study().var_names[0], join="donr"),
            "Did you mean 'donor'",
        ),
    ],
)
def test_an_error_names_its_cause(call, message):
    with pytest.raises(rc.InputError, match=message):
        call()
    assert not plt.get_fignums()


def test_a_flagged_sample_is_labelled_in_gene_plots_and_in_the_summary_of_its_group():
    adata = make_tissue_study(n_genes=200)
    shallow = adata.obs_names[adata.obs["tissue"] == "gut"][3]
    adata.X[adata.obs_names == shallow] //= 30
    for function in rc.tl.sample_qc, rc.tl.differential_expression:
        function(adata, "condition", groupby="tissue", n_jobs=1)
    deepest = adata.var_names[adata.X.sum(axis=0).argmax()]
    assert shallow in get_all_text(rc.pl.gene(adata, deepest, group="gut"))
    for group, is_named in (None, True), ("gut", True), ("lung", False):
        figure = rc.pl.summary(adata, group=group)
        assert (shallow in figure.texts[-1].get_text()) == is_named
    assert any(ax.get_xlabel().startswith("PC1") for ax in figure.axes)


@pytest.mark.parametrize("reference", ["control", "treated"])
def test_a_level_has_one_colour_in_every_figure(reference):
    adata = make_small_study()
    rc.tl.analyze(adata, "condition", reference=reference, n_sv=1, n_jobs=1)
    axes = [
        rc.pl.samples(adata).axes[0],
        rc.pl.surrogates(adata),
        rc.pl.gene(adata, rc.get.results(adata)["variable"][0]),
    ]
    # The reference is blue, as are the genes that are higher in it.
    expected = np.where(adata.obs["condition"] == reference, BLUE, RED).tolist()
    for ax in axes:
        colors = [[to_hex(color) for color in collection.get_facecolors()] for collection in ax.collections]
        assert expected in colors


@pytest.mark.parametrize("is_ordered", [False, True])
def test_many_levels_get_a_sequential_colour_map_only_if_ordered(is_ordered):
    adata = get_analysed_study().copy()
    adata.obs["plate"] = pd.Categorical([f"plate {row:02}" for row in range(24)], ordered=is_ordered)
    colors = rc.pl.surrogates(adata, "plate", number=1).collections[0].get_facecolors()[:, :3]
    luminance = colors @ [0.3, 0.6, 0.1]
    assert np.all(np.diff(luminance) > 0) == is_ordered
    assert (pdist(colors).min() > 0.2) != is_ordered


def test_heatmap_colours_each_sample_by_its_level_and_puts_missing_values_last():
    adata = get_analysed_study().copy()
    bar = rc.pl.heatmap(adata).axes[1]
    assert list(map(to_hex, bar.images[0].get_array().data[0])) == 12 * [BLUE] + 12 * [RED]
    adata.obs["weight"] = [np.nan, *np.arange(23.0) + 0.5]
    cells, bar, _ = rc.pl.heatmap(adata, by="weight").axes
    assert get_column_labels(cells)[-1] == adata.obs_names[0]
    assert get_column_labels(bar)[-1] == "(missing)"
