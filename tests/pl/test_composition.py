"""The proportions of a composition, in the results and in the stacked plot."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from analysis_cases import make_small_study

import rnacov as rc


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"arm": np.repeat(["a", "b", "c"], [5, 7, 6])}, [f"s{row}" for row in range(18)])
    means = np.outer(rng.uniform(1, 3, 18), [900, 400, 200, 100, 50, 25])
    means[obs["arm"] == "b", 0] /= 5
    adata = ad.AnnData(rng.poisson(means).astype(float), obs, uns={"cell_counts": True})
    rc.tl.differential_expression(adata, "arm", n_jobs=1)
    return adata


def compute_proportions(adata):
    return adata.to_df().div(adata.X.sum(axis=1), axis=0)


def test_results_have_the_mean_proportion_of_each_compared_level(counts):
    proportions = compute_proportions(counts)
    means = proportions.groupby(counts.obs["arm"]).mean()
    results = rc.get.results(counts, contrast="b vs a").set_index("variable").loc[counts.var_names]
    np.testing.assert_allclose(results["proportion"], means.loc["b"])
    np.testing.assert_allclose(results["proportion_reference"], means.loc["a"])
    np.testing.assert_allclose(results["proportion_overall"], proportions.mean())
    assert rc.get.results(counts, contrast="arm (F test)")["proportion"].isna().all()


def test_bars_are_the_proportions_and_rare_types_are_summed(counts):
    samples, levels = rc.pl.composition(counts, n_types=4).axes
    proportions = compute_proportions(counts)
    means = proportions.groupby(counts.obs["arm"]).mean().to_numpy()
    heights = np.array([bars.datavalues for bars in levels.containers]).T
    np.testing.assert_allclose(heights, np.column_stack([means[:, :4], means[:, 4:].sum(axis=1)]))
    np.testing.assert_allclose(sorted(samples.containers[0].datavalues), sorted(proportions["0"]))
    assert [text.get_text() for text in levels.get_legend().get_texts()] == ["2 more", "3", "2", "1", "0"]


def test_expression_and_a_subset_of_the_types_raise(counts):
    with pytest.raises(rc.InputError, match="removed after the analysis"):
        rc.pl.composition(counts[:, :3])
    adata = make_small_study(n_genes=100)
    rc.tl.differential_expression(adata, "condition", n_jobs=1)
    assert "proportion" not in rc.get.results(adata)
    with pytest.raises(rc.InputError, match="cell counts"):
        rc.pl.composition(adata)
