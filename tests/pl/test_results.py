"""The plots of the tests draw the numbers of `get.results`."""

import numpy as np
import pytest
from analysis_cases import make_small_study
from matplotlib.colors import to_hex
from plot_cases import get_all_text, get_analysed_study, get_grouped_study, get_labelled_points, get_points

import rnacov as rc


def sort_by_x(pairs):
    return np.array(sorted(map(tuple, pairs)))


@pytest.mark.parametrize("criterion", ["adj_p_value", "q_value"])
def test_volcano_splits_the_genes_by_significance_and_sign(criterion):
    results, ax = (
        rc.get.results(get_analysed_study()),
        rc.pl.volcano(get_analysed_study(), level=0.1, criterion=criterion),
    )
    is_significant, is_higher = results[criterion] <= 0.1, results["log_fc"] > 0
    for drawn, rows in zip(
        ax.collections,
        [~is_significant, is_significant & is_higher, is_significant & ~is_higher],
        strict=False,
    ):
        expected = np.column_stack([results["log_fc"], -np.log10(results["p_value"])])[rows]
        assert len(expected)
        np.testing.assert_allclose(sort_by_x(get_points(drawn)), sort_by_x(expected))
        assert drawn.get_rasterized()
    assert f"{(is_significant & is_higher).sum()} higher in treated" in get_all_text(ax)
    assert "treated vs control" in ax.get_xlabel()


def test_labels_are_at_the_points_of_the_top_genes():
    adata = get_analysed_study().copy()
    top = rc.get.results(adata)[:4]
    adata.var["symbol"] = [None if name == top["variable"][1] else name.upper() for name in adata.var_names]
    ax = rc.pl.ma(adata, n_labels=4, gene_symbols="symbol")
    expected = [name if rank == 1 else name.upper() for rank, name in enumerate(top["variable"])]
    assert [label.get_text() for label in ax.texts] == expected
    np.testing.assert_allclose([label.xy for label in ax.texts], top[["ave_expr", "log_fc"]])


def test_a_requested_gene_is_labelled_even_if_not_significant():
    last = rc.get.results(get_analysed_study())["variable"].iloc[-1]
    assert [label.get_text() for label in rc.pl.volcano(get_analysed_study(), genes=last).texts] == [last]


def test_each_contrast_has_a_panel_and_the_f_test_takes_the_mean():
    figure = rc.pl.volcano(get_analysed_study(), key="dose")
    assert [ax.get_title() for ax in figure.axes] == ["low vs none", "high vs none", "dose (F test)"]
    drawn = np.concatenate([get_points(collection)[:, 0] for collection in figure.axes[2].collections[:3]])
    expected = rc.get.results(get_analysed_study(), key="dose", contrast="dose (F test)")["ave_expr"]
    np.testing.assert_allclose(np.sort(drawn), np.sort(expected))


def test_p_values_of_zero_are_drawn():
    adata = get_analysed_study().copy()
    table = adata.varm["de"]
    table.loc[table["p_value"].idxmin(), "p_value"] = 0
    drawn = np.vstack([get_points(collection) for collection in rc.pl.volcano(adata).collections[:3]])
    assert np.isfinite(drawn).all(axis=1).sum() == table["p_value"].count()


def test_histogram_counts_the_p_values_and_marks_the_unchanged():
    results, ax = rc.get.results(get_analysed_study()), rc.pl.pvalue_histogram(get_analysed_study())
    counts = np.bincount((20 * results["p_value"]).astype(int), minlength=20)
    assert [bar.get_height() for bar in ax.containers[0]] == list(counts)
    null_proportion = results["q_value"][0] / results["adj_p_value"][0]
    assert ax.lines[0].get_ydata()[0] == pytest.approx(null_proportion * len(results) / 20)


def test_gene_shows_the_values_of_remove_effects():
    adata = get_analysed_study().copy()
    rc.pp.remove_effects(adata, "condition", covariates=rc.get.covariates(adata))
    name = rc.get.results(adata)["variable"][0]
    before, after = map(get_points, rc.pl.gene(adata, name).collections)
    np.testing.assert_allclose(before[:, 1], adata[:, name].layers["log_cpm"][:, 0])
    np.testing.assert_allclose(after[:, 1], adata[:, name].layers["adjusted"][:, 0])
    np.testing.assert_array_equal(after[:, 0].round(), adata.obs["condition"] == "treated")


def test_gene_of_a_group_shows_its_samples():
    adata = get_grouped_study()
    drawn = get_points(rc.pl.gene(adata, adata.var_names[0], by="rin", group="skin/hair").collections[0])
    subset = adata[adata.obs["tissue"] == "skin/hair"]
    np.testing.assert_allclose(drawn, np.column_stack([subset.obs["rin"], subset.layers["log_cpm"][:, 0]]))


def test_gene_raises_for_reestimated_surrogates():
    adata = get_analysed_study().copy()
    rc.tl.surrogate_variables(adata, "condition", n_sv=2, method="irw")
    with pytest.raises(rc.StaleResultError, match="sv1"):
        rc.pl.gene(adata, adata.var_names[0])


def test_colours_follow_the_levels_in_uns():
    adata = make_small_study()
    adata.obs["condition"] = adata.obs["condition"].cat.set_categories(["unused", "control", "treated"])
    adata.uns["condition_colors"] = ["#000000", "#111111", "#222222"]
    rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"], reference="treated")
    higher = rc.pl.volcano(adata).collections[1]
    assert to_hex(higher.get_facecolor()[0]) == "#111111"
    ax = rc.pl.gene(adata, adata.var_names[0])
    expected = adata.obs["condition"].astype(str).map({"control": "#111111", "treated": "#222222"})
    assert list(map(to_hex, ax.collections[1].get_facecolor())) == list(expected)
    assert ax.get_xticklabels()[0].get_text() == "treated"
    np.testing.assert_array_equal(
        get_points(ax.collections[1])[:, 0].round(), adata.obs["condition"] == "control"
    )


def test_groups_shows_each_groups_terms_and_discoveries():
    terms, bars = rc.pl.groups(get_grouped_study()).axes
    columns = [label.get_text() for label in terms.get_xticklabels()]
    widths = [bar.get_width() for container in bars.containers for bar in container]
    for row, group in enumerate(["gut", "skin/hair"]):
        kept = {columns[int(x)] for x, y in get_labelled_points(terms, "kept") if y == row}
        assert kept == set(rc.get.selection(get_grouped_study(), group=group).query("selected")["covariate"])
        signs = np.sign(
            rc.get.results(get_grouped_study(), group=group).query("adj_p_value <= 0.05")["log_fc"]
        )
        assert widths[2 * row : 2 * row + 2] == [-(signs < 0).sum(), (signs > 0).sum()]
    assert "Skipped" in get_all_text(terms)


def test_compare_counts_the_shared_discoveries():
    first, second = (
        set(rc.get.results(get_analysed_study(), key=key).query("adj_p_value <= 0.05")["variable"])
        for key in (None, "plain")
    )
    overlap, curves = rc.pl.compare(get_analysed_study(), {"joint": None, "unadjusted": "plain"}).axes[2:]
    expected = [len(first), len(first & second), len(first & second), len(second)]
    assert [int(text.get_text()) for text in overlap.texts] == expected
    assert np.interp(0.05, *curves.lines[1].get_data()) == pytest.approx(len(second))


def test_compare_raises_without_a_common_contrast():
    with pytest.raises(rc.InputError, match="low vs none"):
        rc.pl.compare(get_analysed_study())


def test_summary_states_the_result_and_the_model():
    n_discoveries = (rc.get.results(get_analysed_study())["adj_p_value"] <= 0.05).sum()
    figure = rc.pl.summary(get_analysed_study())
    title, subtitle = (text.get_text() for text in figure.texts)
    assert title.startswith(f"treated vs control: {n_discoveries} genes at FDR ≤ 5% (plain ")
    assert all(
        name in subtitle
        for name in ["24 samples", *rc.get.covariates(get_analysed_study())[:-2], "2 surrogate"]
    )
    assert all(ax.collections or ax.containers for ax in figure.axes)


def test_summary_omits_steps_that_the_tests_do_not_depend_on():
    adata = get_analysed_study().copy()
    rc.tl.differential_expression(adata, "condition", covariates="age")
    panels = rc.pl.summary(adata).axes
    assert not any("candidate" in get_all_text(ax) or "surrogate" in get_all_text(ax) for ax in panels)
    assert len(panels) == 6
    assert all(ax.has_data() for ax in panels)


def test_summary_has_no_empty_panel_without_candidates_or_after_a_covariate_is_gone():
    adata = make_small_study()
    rc.tl.analyze(adata, "condition", covariates="rin", strategy="fsr", n_jobs=1)
    assert [ax.has_data() for ax in rc.pl.summary(adata).axes] == 6 * [True]
    del adata.obs["rin"]
    assert all(ax.has_data() for ax in rc.pl.summary(adata).axes)


def test_gene_keeps_the_main_effects_of_an_interaction():
    adata = make_small_study()
    rc.tl.differential_expression(adata, "~condition:sex", covariates=["condition", "sex", "rin"])
    before, after = (
        get_points(collection)[:, 1] for collection in rc.pl.gene(adata, adata.var_names[0]).collections
    )
    assert abs(np.corrcoef(before - after, adata.obs["rin"])[0, 1]) == pytest.approx(1)


def test_summary_compares_the_model_variants_by_one_criterion():
    table = rc.get.results(get_analysed_study())
    final, plain = ((table[name] <= 0.05).sum() for name in ("adj_p_value", "adj_p_value_plain"))
    assert f"(by FDR {final}, plain {plain}," in get_all_text(
        rc.pl.summary(get_analysed_study(), criterion="q_value")
    )
    assert f"(plain {plain}," in get_all_text(rc.pl.summary(get_analysed_study()))


def test_a_composition_is_not_drawn_as_genes():
    cells = rc.datasets.simulated_cells(n_genes=250, cells_per_sample=60)
    counts = rc.pp.cell_counts(cells, "sample", groupby="cell_type")
    rc.tl.analyze(counts, "batch", n_jobs=1)
    rc.tl.sensitivity(counts, n_sv=[0], n_jobs=1)
    for plot in rc.pl.summary, rc.pl.sensitivity:
        text = get_all_text(plot(counts))
        assert "Cell types at FDR" in text
        assert "gene" not in text.lower()
    rc.tl.covariate_association(counts, ["condition"], n_pcs=2, n_jobs=1)
    assert rc.pl.variance_explained(counts).get_xlabel() == "Fraction of a cell type's variance"
    assert rc.pl.covariate_association(counts).get_title() == "What drives abundance"
