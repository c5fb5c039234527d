import anndata as ad
import numpy as np
import pytest
from scipy import sparse

import rnacov as rc


@pytest.fixture(scope="module")
def real():
    """One strong factor, and 100 genes that are hardly expressed."""
    rng = np.random.default_rng(0)
    factor = rng.normal(size=40)
    means = 2000 * 2 ** np.outer(factor, rng.normal(0, 0.3, 600))
    means[:, :100] = 1
    adata = ad.AnnData(rng.poisson(means))
    adata.obs["factor"] = factor
    return adata


def test_only_the_lower_group_of_a_changed_gene_loses_reads(real):
    adata = rc.sim.thin(real, n_samples=20, n_genes=400, changed=0.5)
    before, log_fc = real[adata.obs_names, adata.var_names].X, adata.var["true_log_fc"].to_numpy()
    treated = (adata.obs["group"] == "treated").to_numpy()
    assert (adata.shape, treated.sum(), adata.var["is_de"].sum()) == ((20, 400), 10, 200)
    np.testing.assert_array_equal(adata.X[treated][:, log_fc >= 0], before[treated][:, log_fc >= 0])
    np.testing.assert_array_equal(adata.X[~treated][:, log_fc <= 0], before[~treated][:, log_fc <= 0])
    kept = [adata.X[rows].sum(axis=0) / before[rows].sum(axis=0) for rows in (treated, ~treated)]
    np.testing.assert_allclose(np.log2(kept[0] / kept[1]), log_fc, atol=0.08)
    assert log_fc[adata.var["is_de"]].std() == pytest.approx(0.8, abs=0.12)


def test_only_expressed_genes_are_drawn_and_nothing_need_change(real):
    adata = rc.sim.thin(real, changed=0)
    np.testing.assert_array_equal(adata.X, real.X[:, 100:])
    assert not adata.var["is_de"].any()
    assert "group" not in real.obs


@pytest.mark.parametrize("rho", [0, 0.6, 1])
def test_groups_have_the_requested_correlation_with_the_first_component(real, rho):
    draws = [rc.sim.thin(real, n_genes=50, confounding=rho, rng=seed) for seed in range(60)]
    assert abs(np.corrcoef(draws[0].obsm["hidden"][:, 0], real.obs["factor"])[0, 1]) > 0.99
    correlations = [
        np.corrcoef(draw.obs["group"].cat.codes, draw.obsm["hidden"][:, 0])[0, 1] for draw in draws
    ]
    # A normal variable's correlation with its own median split is sqrt(2 / pi).
    assert np.mean(correlations) == pytest.approx(rho * np.sqrt(2 / np.pi), abs=0.07)


def test_a_sparse_layer_of_floats_gives_the_same(real):
    other = ad.AnnData(
        obs=real.obs, var=real.var, layers={"counts": sparse.csr_matrix(real.X.astype("float32"))}
    )
    np.testing.assert_array_equal(rc.sim.thin(other, layer="counts").X, rc.sim.thin(real).X)


@pytest.mark.parametrize(
    "options", [{"n_samples": 41}, {"n_samples": 3}, {"changed": 10}, {"confounding": -0.5}, {"effect_sd": 0}]
)
def test_errors_name_the_invalid_option(real, options):
    with pytest.raises(rc.InputError, match=next(iter(options))):
        rc.sim.thin(real, **options)


def test_too_few_expressed_genes_raise(real):
    with pytest.raises(rc.InputError, match="Only 3 genes"):
        rc.sim.thin(real[:, :103].copy())


@pytest.mark.parametrize(("direction", "sign", "untouched"), [("up", 1, "treated"), ("down", -1, "control")])
def test_effects_in_one_direction_thin_one_group(direction, sign, untouched):
    source = rc.datasets.simulated(n_genes=300)
    adata = rc.sim.thin(source, direction=direction)
    sizes = rc.sim.thin(source).var["true_log_fc"].abs()
    np.testing.assert_array_equal(adata.var["true_log_fc"], sign * sizes)
    kept = adata[adata.obs["group"] == untouched]
    np.testing.assert_array_equal(kept.X, source[kept.obs_names, kept.var_names].X)
