"""The figure of the sample checks."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from plot_cases import SPECIAL_CHARACTER_LEVELS, assert_readable, get_all_text, get_points
from sample_cases import make_two_groups, run_sample_qc, swap_samples

import rnacov as rc


def get_axes_by_title(figure):
    return {ax.get_title().split(":")[0]: ax for ax in figure.axes if ax.get_title()}


def test_the_panels_show_the_table_and_name_the_flagged():
    adata = swap_samples(make_two_groups(8))
    table = run_sample_qc(adata)
    panels = get_axes_by_title(rc.pl.samples(adata))
    shown = {
        "Samples": ["pc1", "pc2"],
        "Depth": ["total_counts", "n_genes"],
        "Distance from the expected": ["correlation", "distance"],
    }
    assert list(panels) == [*shown, "Correlations"]
    for title, columns in shown.items():
        np.testing.assert_array_equal(get_points(panels[title].collections[0]), table[columns])
        assert {label.get_text() for label in panels[title].texts} == {"s0", "s15"}


def test_each_row_of_the_correlations_has_its_name():
    adata = make_two_groups(3)
    run_sample_qc(adata)
    ax = get_axes_by_title(rc.pl.samples(adata))["Correlations"]
    names = [label.get_text() for label in ax.get_yticklabels()]
    expected = rc.get.sample_qc(adata, "correlations").loc[names, names].to_numpy()
    np.testing.assert_array_equal(ax.images[0].get_array().filled(1), np.where(np.eye(6), 1, expected))


@pytest.mark.parametrize("column", ["n_cells", "psbulk_cells"])
def test_pseudobulk_samples_show_cells_against_reads(column):
    adata = make_two_groups()
    adata.obs[column] = np.arange(10.0, 130, 10)
    run_sample_qc(adata)
    ax = get_axes_by_title(rc.pl.samples(adata))["Cells in each sample"]
    expected = np.column_stack([adata.obs[column], adata.X.sum(axis=1)])
    np.testing.assert_array_equal(get_points(ax.collections[0]), expected)


def test_log_input_of_many_samples_without_a_primary():
    adata = make_two_groups(70, n_genes=100)
    adata.X = np.log2(adata.X + 1.0)
    run_sample_qc(adata, None, log_input=True)
    assert list(get_axes_by_title(rc.pl.samples(adata)))[1:] == [
        "Distance from the expected",
        "Correlations of 100 samples",
    ]


def test_a_skipped_group_has_its_reason():
    adata = make_two_groups(9)
    adata.obs["tissue"] = ["lung"] * 3 + ["gut"] * 15
    with pytest.warns(rc.RnacovWarning):
        run_sample_qc(adata, groupby="tissue")
    assert "nothing to compare" in get_all_text(rc.pl.samples(adata, group="lung"))
    assert "Correlations" in get_all_text(rc.pl.samples(adata))
    with pytest.raises(rc.InputError, match="Did you mean 'gut'"):
        rc.pl.samples(adata, group="gutt")


def test_special_characters_are_readable():
    adata = swap_samples(make_two_groups())
    adata.obs["arm"] = np.repeat(SPECIAL_CHARACTER_LEVELS, 6)
    adata.obs_names = [rf"_$\sample {number} of a long series^$" for number in range(12)]
    run_sample_qc(adata)
    with plt.rc_context({"figure.figsize": (4, 4), "font.size": 14, "axes.grid": True}):
        assert_readable(rc.pl.samples(adata))
