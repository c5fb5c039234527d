import numpy as np
import pytest

import rnacov as rc


def extract_noise(adata):
    signal = np.outer(adata.obs["group"] == "treated", adata.var["true_log_fc"])
    return adata.X - signal - np.outer(adata.obsm["hidden"].sum(axis=1), adata.var["hidden_effect"])


def test_the_layout_is_the_papers():
    adata = rc.sim.gaussian(effect_sd=2, factor_sd=1)
    assert adata.shape == (20, 1000)
    assert list(np.flatnonzero(adata.var["is_de"])) == list(range(300))
    assert list(np.flatnonzero(adata.var["hidden_effect"])) == list(range(200, 500))
    assert adata.var["true_log_fc"].iloc[:300].std() == pytest.approx(2, rel=0.15)
    assert adata.var["hidden_effect"].iloc[200:500].std() == pytest.approx(1, rel=0.15)
    assert (extract_noise(adata).mean(), extract_noise(adata).std()) == pytest.approx((0, 1), abs=0.03)


def test_without_the_factor_all_else_is_the_same():
    plain, with_factor = rc.sim.gaussian(affected=None), rc.sim.gaussian()
    assert plain.obsm["hidden"].shape == (20, 0)
    np.testing.assert_array_equal(plain.X[:, :200], with_factor.X[:, :200])
    np.testing.assert_allclose(extract_noise(plain), extract_noise(with_factor), atol=1e-12)


@pytest.mark.parametrize("rho", [0, 0.5])
def test_the_factor_has_the_requested_confounding(rho):
    draws = [rc.sim.gaussian(n_genes=10, confounding=rho, rng=seed) for seed in range(200)]
    correlations = [
        np.corrcoef(draw.obs["group"].cat.codes, draw.obsm["hidden"][:, 0])[0, 1] for draw in draws
    ]
    assert np.mean(correlations) == pytest.approx(rho, abs=0.05)


def test_the_factor_is_never_the_group_or_a_constant():
    for seed in range(30):
        adata = rc.sim.gaussian(n_samples=4, n_genes=10, confounding=0.9, rng=seed)
        design = np.column_stack([np.ones(4), adata.obs["group"].cat.codes, adata.obsm["hidden"]])
        assert np.linalg.matrix_rank(design) == 3


def test_each_genes_residuals_are_permuted_independently():
    residuals = np.add.outer(np.arange(15.0), 100 * np.arange(40))
    noise = extract_noise(rc.sim.gaussian(residuals=residuals))
    np.testing.assert_allclose(np.sort(noise, axis=0), residuals, atol=1e-9)
    assert np.unique(np.argsort(noise, axis=0), axis=1).shape[1] == 40


def test_studies_can_share_their_effects():
    first, second = (rc.sim.gaussian(effects_rng=5, rng=seed) for seed in (1, 2))
    assert first.var.equals(second.var)
    assert not np.allclose(first.X, second.X)
    assert not rc.sim.gaussian(rng=1).var.equals(rc.sim.gaussian(rng=2).var)


@pytest.mark.parametrize(
    "options",
    [
        {"affected": (200, 500)},
        {"confounding": 1},
        {"n_samples": 2},
        {"residuals": np.full((10, 20), np.nan)},
        {"residuals": np.ones((10, 20)), "n_genes": 30},
    ],
)
def test_errors_name_the_invalid_option(options):
    with pytest.raises(rc.InputError, match=next(iter(options))):
        rc.sim.gaussian(**options)
