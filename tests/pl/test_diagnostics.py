"""The plots of covariate association, batch genes, the association scan and a simulation study."""

import numpy as np
import pandas as pd
import pytest
from analysis_cases import make_small_study
from plot_cases import (
    assert_readable,
    get_all_text,
    get_analysed_study,
    get_labelled_points,
    get_points,
    get_row_labels,
)

import rnacov as rc


def test_heat_map_has_each_r_squared_in_its_cell():
    ax = rc.pl.covariate_association(get_analysed_study())
    components, terms = [label.get_text().split()[0] for label in ax.get_xticklabels()], get_row_labels(ax)
    table = rc.get.covariate_association(get_analysed_study()).set_index(["term", "component"])
    np.testing.assert_array_equal(ax.images[0].get_array(), table["r2"].unstack().loc[terms, components])
    dotted = {(terms[int(y)], components[int(x)]) for x, y in get_points(ax.collections[0])}
    assert dotted == set(table.query("adj_p_value <= 0.05").index) != set()


def test_variance_explained_has_the_median_gene():
    ax = rc.pl.variance_explained(get_analysed_study())
    terms = (
        rc.get.covariate_association(get_analysed_study(), "terms").set_index("term").loc[get_row_labels(ax)]
    )
    np.testing.assert_allclose(get_labelled_points(ax, "by itself")[:, 0], terms["median_marginal"])
    np.testing.assert_allclose(get_labelled_points(ax, "beyond the others")[:, 0], terms["median_unique"])


def test_batch_genes_draws_the_components_samples_cohorts_and_genes():
    adata = get_analysed_study()
    components, samples, cohorts, genes = rc.pl.batch_genes(adata, n_labels=3).axes
    np.testing.assert_array_equal(
        components.lines[0].get_ydata(), rc.get.batch_genes(adata, "components")["batch_r2"]
    )
    number = int(samples.get_xlabel().split()[0].removeprefix("PC"))
    in_first = (adata.obs["batch"] == adata.obs["batch"].cat.categories[0]).to_numpy()
    np.testing.assert_array_equal(
        get_points(samples.collections[0])[:, 0], adata.obsm["batch_genes_pca"][in_first, number - 1]
    )
    distances = rc.get.batch_genes(adata, "one_vs_rest")["mean_distance"]
    assert [bar.get_width() for bar in cohorts.containers[0]] == list(distances)
    selected = rc.get.batch_genes(adata)
    np.testing.assert_array_equal(
        get_points(genes.collections[1]), selected[["biology_score", "batch_score"]]
    )
    assert [label.get_text() for label in genes.texts] == list(selected["variable"][:3])


@pytest.mark.parametrize("has_positions", [True, False])
def test_association_scan_draws_a_pair_at_its_position(has_positions):
    adata, rng = make_small_study(n_genes=20), np.random.default_rng(0)
    adata.obsm["snps"] = pd.DataFrame(rng.binomial(2, 0.5, (24, 3)), adata.obs_names, ["a", "b", "c"])
    adata.X = rng.normal(size=adata.shape)
    adata.X[:, 12] += 20 * adata.obsm["snps"]["b"].to_numpy()
    adata.var["chromosome"], adata.var["start"] = (
        np.repeat(["chr2", "chr10"], 10),
        np.tile(np.arange(10) * 100, 2),
    )
    marker_positions = pd.DataFrame(
        {"chromosome": ["chr2", "chr10", "chr10"], "position": [1000, 250, 700]}, ["a", "b", "c"]
    )
    positions = {
        "gene_positions": ["chromosome", "start"],
        "marker_positions": marker_positions,
        "cis_window": 60,
    }
    rc.tl.association_scan(
        adata, "snps", log_input=True, p_threshold=1e-9, **positions if has_positions else {}
    )
    counts, pairs = rc.pl.association_scan(adata).axes
    # The tenth chromosome starts where the second ends, at 1,000.
    expected = [1250, 1200] if has_positions else [2, 13]
    assert get_points(pairs.collections[-1]).tolist() == [expected]
    assert counts.collections[0].get_segments()[0].tolist() == [[expected[0], 0], [expected[0], 1]]
    assert ("1 cis" in get_all_text(pairs)) == has_positions


def test_study_draws_means_with_two_standard_errors():
    table = pd.DataFrame(
        {
            "scenario": ["$a^$", "$a^$", "b"],
            "strategy": ["_mine", "oracle", "oracle"],
            "n_failed": [2, 0, 0],
            "fdr": [0.3, 0.04, 0.06],
            "fdr_se": [0.05, 0.01, 0.02],
        }
    )
    ax = rc.pl.study(table, "fdr", level=0.1)
    means, _, (bars,) = ax.containers[1]
    assert list(means.get_xdata().astype(float).round()) == [0, 1]
    np.testing.assert_allclose([bar[:, 1] for bar in bars.get_segments()], [[0.02, 0.06], [0.02, 0.1]])
    assert "_mine (2 failed)" in get_all_text(ax)
    assert "target 10%" in ax.get_title()
    assert_readable(ax.figure)


def test_study_takes_the_table_of_repeats():
    repeats = rc.sim.study({"plain": rc.sim.gaussian}, ["unadjusted"], n_repeats=2, per_repeat=True, n_jobs=1)
    panels = rc.pl.study(repeats).axes
    assert len(panels) == 3
    assert panels[1].containers[0][0].get_ydata()[0] == repeats["true_positives"].mean()


def test_with_blocks_the_variance_components_are_drawn():
    adata = make_small_study()
    rc.tl.covariate_association(adata, ["condition", "rin"], block="batch", n_jobs=1)
    ax = rc.pl.variance_explained(adata)
    medians = rc.get.covariate_association(adata, "genes").groupby("term")["component"].median()
    *terms, last = get_row_labels(ax)
    assert last == "residual"
    np.testing.assert_allclose(get_labelled_points(ax, "component")[:, 0], medians[terms], atol=1e-7)
    assert "central 50%" in get_all_text(ax)
    assert_readable(ax.figure)
