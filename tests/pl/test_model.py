"""The plots of the model draw what the functions of `tl` stored."""

import numpy as np
import pytest
from analysis_cases import make_small_study
from plot_cases import (
    get_all_text,
    get_analysed_study,
    get_grouped_study,
    get_labelled_points,
    get_points,
    get_row_labels,
)

import rnacov as rc


def test_mean_variance_draws_a_groups_points_and_trend():
    adata = get_grouped_study()
    ax, trend = rc.pl.mean_variance(adata, group="skin/hair"), adata.uns["voom"]["trend"]
    np.testing.assert_array_equal(
        get_points(ax.collections[0]), adata.varm["voom"][["log_count_1", "root_sd_1"]].dropna()
    )
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), trend["root_sd"][trend["group"] == "skin/hair"])


def test_mean_variance_of_log_input_draws_the_pooled_sd():
    adata = make_small_study()
    adata.X = np.log2(adata.X + 0.5)
    adata = adata[:, np.ptp(adata.X, axis=0) > 0].copy()
    rc.tl.differential_expression(adata, "condition", log_input=True)
    pooled = adata.to_df().groupby(adata.obs["condition"], observed=True).var().mean()
    expected = np.column_stack([adata.X.mean(axis=0), pooled**0.25])
    np.testing.assert_allclose(get_points(rc.pl.mean_variance(adata).collections[0]), expected)
    assert "CPM" not in get_all_text(rc.pl.summary(adata))


def test_selection_path_puts_each_candidate_at_its_relevance():
    ax, table = (
        rc.pl.selection_path(get_analysed_study()),
        rc.get.selection(get_analysed_study()).set_index("covariate"),
    )
    names, record = get_row_labels(ax), get_analysed_study().uns["covariates"]
    assert names[:-1] == list(table.index[::-1])
    for label, rows in (
        ("kept", table.query("selected")),
        ("dropped", table.query("~selected & reason == ''")),
    ):
        assert {names[int(y)]: x for x, y in get_labelled_points(ax, label)} == rows["relevance"].to_dict()
    np.testing.assert_array_equal(
        get_labelled_points(ax, "pseudo-variables")[:, 0], record["pseudo"]["relevance"]
    )
    assert ax.lines[0].get_xdata()[0] == record["groups"]["threshold"].item()
    assert [text.get_text() for text in ax.texts] == [table["reason"]["constant"]]


def test_fsr_curve_is_within_the_cut_at_the_threshold():
    curve, threshold, cut = rc.pl.fsr_curve(get_analysed_study()).lines
    steps, rates = map(np.array, curve.get_data())
    np.testing.assert_array_equal(rates[:-1], get_analysed_study().uns["covariates"]["curve"]["rate"])
    assert rates[steps == threshold.get_xdata()[0]][0] <= cut.get_ydata()[0] < rates[0]


def test_spectrum_marks_the_selected_components():
    ax, spectrum = (
        rc.pl.surrogate_spectrum(get_analysed_study()),
        get_analysed_study().uns["sva"]["spectrum"][:20],
    )
    bars = ax.containers[0]
    np.testing.assert_allclose([bar.get_height() for bar in bars], spectrum["observed"])
    np.testing.assert_allclose(ax.lines[0].get_ydata(), spectrum["null"])
    assert [bar.get_facecolor() for bar in bars].count(bars[0].get_facecolor()) == 2


def test_surrogates_are_plotted_against_a_column_with_its_r_squared():
    obs = get_analysed_study().obs
    ax = rc.pl.surrogates(get_analysed_study(), "rin", number=2)
    np.testing.assert_array_equal(get_points(ax.collections[0]), obs[["rin", "sv2"]])
    assert ax.get_title() == f"sv2 (R² = {obs['rin'].corr(obs['sv2']) ** 2:.2f})"
    between = obs.groupby("batch", observed=True)["sv1"].transform("mean").var() / obs["sv1"].var()
    assert rc.pl.surrogates(get_analysed_study(), "batch").axes[0].get_title() == f"sv1 (R² = {between:.2f})"


def test_samples_without_a_level_are_shown_as_missing():
    adata = get_analysed_study().copy()
    adata.obs["site"] = [None, "a", "b"] * 8
    ax = rc.pl.surrogates(adata, "site", number=1)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "b", "(missing)"]
    assert list(get_points(ax.collections[0])[:3, 0].round()) == [2, 0, 1]


@pytest.mark.parametrize(
    ("plot", "expected"),
    [
        (rc.pl.selection_path, "no candidate"),
        (rc.pl.fsr_curve, "no candidate"),
        (rc.pl.surrogates, "0 surrogate variables"),
        (rc.pl.surrogate_spectrum, "0 surrogate variables"),
        (rc.pl.summary, "b vs a: 0 genes"),
    ],
)
def test_an_empty_result_is_stated(plot, expected):
    adata = make_small_study(n_samples=12)
    adata.obs["null_factor"] = list("abba") * 3
    rc.tl.analyze(adata, "null_factor", strategy="fsr")
    assert expected in get_all_text(plot(adata))


def test_sensitivity_stacks_the_gained_on_the_shared():
    table = rc.get.sensitivity(get_analysed_study()).query("change != 'sample'")
    by_count, by_term = table.query("change == 'n_sv'"), table.query("change != 'n_sv'")
    counts, terms, _ = rc.pl.sensitivity(get_analysed_study()).axes
    assert [bar.get_height() for bar in counts.containers[0]] == list(by_count["n_shared"])
    assert [bar.get_y() + bar.get_height() for bar in counts.containers[1]] == list(by_count["n_discoveries"])
    assert [bar.get_width() for bar in terms.containers[0]] == list(by_term["n_shared"])
    assert get_row_labels(terms)[1:-1] == rc.get.covariates(get_analysed_study())
