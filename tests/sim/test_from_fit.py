import anndata as ad
import numpy as np
import pandas as pd
import pytest

import rnacov as rc

N_SAMPLES, N_GENES, N_CHANGED = 60, 1500, 300


@pytest.fixture(scope="module")
def real():
    """Simulate log-normal counts in which `dose` raises the first genes by 1, and `age` affects the last."""
    rng = np.random.default_rng(0)
    obs = pd.DataFrame(
        {
            "dose": pd.Categorical(np.resize(["none", "some"], N_SAMPLES)),
            "site": pd.Categorical(np.resize(["a", "b", "c"], N_SAMPLES)),
            "age": rng.uniform(50, 70, N_SAMPLES),
            "weight": rng.normal(size=N_SAMPLES),
            "reads": 1e6 * 2 ** rng.uniform(-1, 1, N_SAMPLES),
        },
        index=[f"s{index}" for index in range(N_SAMPLES)],
    )
    var = pd.DataFrame(
        {"sd": rng.choice([0.1, 0.4], N_GENES)}, index=[f"g{index}" for index in range(N_GENES)]
    )
    log_cpm = rng.uniform(8, 12, N_GENES) + rng.normal(0, var["sd"], (N_SAMPLES, N_GENES))
    log_cpm[:, :N_CHANGED] += (obs["dose"] == "some").to_numpy()[:, None]
    log_cpm[:, -N_CHANGED:] += 0.1 * (obs["age"].to_numpy()[:, None] - 60)
    return ad.AnnData(np.rint(2**log_cpm * obs[["reads"]].to_numpy() / 1e6).astype(int), obs=obs, var=var)


def simulate(real, primary="dose", **options):
    return rc.sim.from_fit(real, primary, **({"relevant": ["age"], "normalization": "reads"} | options))


def fit_least_squares(adata, obs):
    """Return the coefficients of intercept, dose and age, and the residual standard deviations."""
    design = np.column_stack([np.ones(N_SAMPLES), obs["dose"] == "some", obs["age"] - 60])
    log_cpm = np.log2((adata.X + 0.5) / obs[["reads"]].to_numpy() * 1e6)
    coefficients, rss = np.linalg.lstsq(design, log_cpm)[:2]
    return coefficients, np.sqrt(rss / (N_SAMPLES - 3))


def test_planted_effects_are_kept_and_chance_ones_zeroed(real):
    var = simulate(real).var
    assert var["is_de"].iloc[:N_CHANGED].all()
    assert var["is_de"].iloc[N_CHANGED:].mean() < 0.05
    assert var["true_log_fc"].iloc[:N_CHANGED].mean() == pytest.approx(1, abs=0.02)
    assert ((var["true_log_fc"] != 0) == var["is_de"]).all()


def test_counts_follow_the_stated_truth_at_the_real_depths_and_variances(real):
    adata = simulate(real)
    (means, dose, age), sd = fit_least_squares(adata, real.obs)
    z = (dose - adata.var["true_log_fc"]) / (sd * np.sqrt(4 / N_SAMPLES))
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.1)
    assert age[-N_CHANGED:].mean() == pytest.approx(0.1, abs=0.002)
    assert np.abs(means - fit_least_squares(real, real.obs)[0][0]).max() < 0.5
    for planted in 0.1, 0.4:
        assert sd[real.var["sd"] == planted].mean() == pytest.approx(planted, rel=0.1)


def test_noise_grows_at_low_counts_as_it_does_in_the_data():
    rng = np.random.default_rng(1)
    obs = pd.DataFrame({"group": np.resize(["a", "b"], 20), "reads": 1e6}, index=list(map(str, range(20))))
    means = np.geomspace(20, 2000, 1000)
    real = ad.AnnData(rng.poisson(means, (20, 1000)), obs=obs)
    counts = rc.sim.from_fit(real, "group", relevant=[], normalization="reads").X
    for genes in slice(0, 200), slice(800, 1000):
        assert (counts.var(axis=0, ddof=1) / means)[genes].mean() == pytest.approx(1, abs=0.15)


def test_hiding_changes_obs_but_not_the_counts(real):
    options = {"relevant": ["age", "site"], "n_genes": 100}
    measured, latent = simulate(real, **options), simulate(real, **options, hidden=["age", "weight"])
    np.testing.assert_array_equal(measured.X, latent.X)
    assert list(latent.obs) == ["dose", "site", "reads"]
    assert latent.uns["truth"] == {"primary": "dose", "relevant": ["site"], "hidden": ["age", "weight"]}
    assert (measured.obsm["hidden"].shape[1], latent.obsm["hidden"].shape[1]) == (0, 1)
    assert np.corrcoef(latent.obsm["hidden"][:, 0], real.obs["age"])[0, 1] == pytest.approx(1)


def test_a_formula_is_hidden_with_its_column(real):
    adata = simulate(real, relevant=["~cr(age, df=3)"], hidden="age", n_genes=50)
    assert (adata.uns["truth"]["relevant"], adata.obsm["hidden"].shape[1]) == ([], 2)


def test_a_slope_is_per_unit(real):
    log_fc = simulate(real, "age", relevant=["dose"]).var["true_log_fc"]
    assert log_fc.iloc[-N_CHANGED:].mean() == pytest.approx(0.1, abs=0.002)


def test_a_factor_of_three_levels_is_null_as_a_whole_for_any_reference(real, tmp_path):
    real = real.copy()
    real.X[real.obs["site"] == "c", :100] *= 4
    adata = simulate(real, "site", relevant=["dose", "age"])
    assert adata.uns["truth"]["contrasts"] == ["b vs a", "c vs a"]
    np.testing.assert_allclose(adata.varm["true_log_fc"][:100].mean(axis=0), [0, 2], atol=0.05)
    assert not adata.varm["true_log_fc"][~adata.var["is_de"]].any()
    adata.write_h5ad(tmp_path / "simulated.h5ad")

    real.obs["site"] = real.obs["site"].cat.reorder_categories(["c", "a", "b"])
    np.testing.assert_array_equal(simulate(real, "site", relevant=["dose", "age"]).X, adata.X)


def test_the_seed_determines_the_counts_and_stored_results_are_not_copied(real):
    analysed = real.copy()
    rc.tl.analyze(analysed, "dose", strategy="sva0", n_sv=1, n_jobs=1)
    first, repeated, other = (simulate(analysed, n_genes=50, rng=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.X, repeated.X)
    assert list(first.var_names) != list(other.var_names)
    assert list(first.obs) == list(real.obs)
    assert "sv1" in analysed.obs


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": ["dose"]}, "cannot be hidden"),
        ({"hidden": ["wieght"]}, "Did you mean 'weight'"),
        ({"relevant": ["sight"]}, "no column"),
        ({"n_genes": 0}, "n_genes"),
    ],
)
def test_invalid_options_raise(real, options, message):
    with pytest.raises(rc.InputError, match=message):
        simulate(real, **options)


def test_as_published_zeroing_a_slope_shifts_the_mean(real):
    adata = simulate(real, as_published=True)
    (means, _, age), sd = fit_least_squares(adata, real.obs)
    (real_means, _, real_age), real_sd = fit_least_squares(real, real.obs)
    # The rest of the line stays where it was at age 0, which is 60 years from where the means are read.
    zeroed = (np.abs(age) < 0.02) & ~adata.var["is_de"].to_numpy()
    assert np.polyfit(real_age[zeroed], (means - real_means)[zeroed], 1)[0] == pytest.approx(-60, rel=0.1)
    has_low_variance = (real.var["sd"] == 0.1).to_numpy()
    assert np.polyfit(real_sd[has_low_variance], sd[has_low_variance], 1)[0] == pytest.approx(1, abs=0.15)


def test_as_published_genes_without_two_counts_of_five_are_dropped():
    rng = np.random.default_rng(2)
    obs = pd.DataFrame({"group": np.resize(["a", "b"], 10), "reads": 1e6}, index=list(map(str, range(10))))
    real = ad.AnnData(rng.poisson(np.geomspace(1, 100, 400), (10, 400)), obs=obs)
    options = {"relevant": [], "normalization": "reads", "filter_genes": False}
    adata = rc.sim.from_fit(real, "group", as_published=True, **options)
    assert 200 < adata.n_vars < rc.sim.from_fit(real, "group", **options).n_vars
    assert np.sort(adata.X, axis=0)[-2].min() == 5


def test_as_published_rejects_counts_that_overflow(real):
    offset = real.copy()
    offset.obs["age"] += 1e5
    with pytest.raises(ValueError, match="Centre the covariates"):
        simulate(offset, as_published=True)
