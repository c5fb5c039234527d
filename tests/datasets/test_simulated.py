import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rnacov as rc


@pytest.fixture(scope="module")
def large_study():
    """Simulate enough samples for least squares to estimate the effects precisely."""
    adata = rc.datasets.simulated(n_samples=300, n_genes=1000)
    adata = adata[:, adata.X.mean(axis=0) > 20].copy()
    log_counts = np.log2(adata.X + 0.5)
    relative = log_counts - log_counts.mean(axis=0)
    adata.layers["log"] = relative - np.median(relative, axis=1, keepdims=True)
    adata.obs["hidden"] = adata.obsm["hidden"][:, 0]
    return adata


def fit_least_squares(adata, terms):
    design = pd.get_dummies(adata.obs[terms], drop_first=True).assign(intercept=1).to_numpy(float)
    coefficients, residual_squares, *_ = np.linalg.lstsq(design, adata.layers["log"])
    return coefficients, residual_squares, len(design) - design.shape[1]


def test_the_seed_determines_the_data():
    first = rc.datasets.simulated(rng=1)
    np.testing.assert_array_equal(first.X, rc.datasets.simulated(rng=np.random.default_rng(1)).X)
    assert not np.array_equal(first.X, rc.datasets.simulated(rng=2).X)


def test_counts_look_like_a_bulk_study():
    adata = rc.datasets.simulated()
    means, totals = adata.X.mean(axis=0), adata.X.sum(axis=1)
    assert adata.shape == (36, 2000)
    assert adata.X.dtype.kind == "i"
    assert 10 < np.sum(means < 1) < 200
    assert means.max() > 10_000
    assert totals.max() > 2 * totals.min()
    assert list(adata.obs["condition"].cat.categories) == ["control", "treated"]


def test_the_stated_fold_changes_are_in_the_counts(large_study):
    large_study.obs["treated"] = large_study.obs["condition"].cat.codes
    estimate = fit_least_squares(large_study, ["treated", "rin", "hidden", "batch"])[0][0]
    truth = large_study.var["true_log_fc"]
    assert np.array_equal(large_study.var["is_de"], truth != 0)
    assert np.sqrt(np.mean((estimate - truth) ** 2)) < 0.08


@pytest.mark.parametrize("term", ["batch", "rin", "age", "sex", "lane", "hidden"])
def test_only_the_stated_covariates_affect_expression(large_study, term):
    terms = ["condition", "batch", "rin", "age", "sex", "lane", "hidden"]
    _, full, df = fit_least_squares(large_study, terms)
    _, reduced, reduced_df = fit_least_squares(large_study, [other for other in terms if other != term])
    p_values = stats.f.sf((reduced - full) / (reduced_df - df) / (full / df), reduced_df - df, df)
    if term in [*large_study.uns["truth"]["relevant"], "hidden"]:
        assert np.mean(p_values < 0.001) > 0.2
    else:
        assert np.mean(p_values < 0.001) < 0.01


def test_rin_and_the_latent_factor_are_confounded_with_the_condition(large_study):
    for name in ("rin", "hidden"):
        assert 0.2 < abs(large_study.obs[name].corr(large_study.obs["condition"].cat.codes)) < 0.6


def test_round_trips_through_h5ad(tmp_path):
    adata = rc.datasets.simulated(n_samples=4, n_genes=10)
    adata.write_h5ad(tmp_path / "bulk.h5ad")
    read = ad.read_h5ad(tmp_path / "bulk.h5ad")
    assert list(read.uns["truth"]["relevant"]) == ["batch", "rin"]
    np.testing.assert_array_equal(read.obsm["hidden"], adata.obsm["hidden"])
    np.testing.assert_array_equal(read.var["true_log_fc"], adata.var["true_log_fc"])


@pytest.mark.parametrize("size", [{"n_samples": 3}, {"n_genes": 0}, {"n_genes": 100.5}])
def test_impossible_sizes_raise(size):
    with pytest.raises(rc.InputError, match=next(iter(size))):
        rc.datasets.simulated(**size)
