"""The count model against edgeR and direct optimization, and the default's choice of it."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import rnacov as rc
from rnacov._engines.negative_binomial import engine
from rnacov._engines.negative_binomial.deviance import DevianceTable
from rnacov._engines.negative_binomial.glm import CountModel

REFERENCE = Path(__file__).parents[1] / "reference" / "count_model"
pytestmark = pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")


def simulate_study(depth, sample_count=16):
    """Return paired samples. Arm b has `depth` times the reads, and 8 times more of the first 30 genes."""
    rng = np.random.default_rng(0)
    half = sample_count // 2
    obs = pd.DataFrame(
        {"arm": np.repeat(["a", "b"], half), "donor": [f"d{index}" for index in range(half)] * 2}
    )
    log_means = rng.normal(4, 1.2, 800) + np.tile(rng.normal(0, 0.2, (half, 800)), (2, 1))
    log_means[:, :30] = 6 + np.log(8) * (obs[["arm"]] == "b")
    log_means[half:] += np.log(depth)
    counts = rng.poisson(rng.gamma(25, np.exp(log_means) / 25))
    return ad.AnnData(counts, obs.rename(index=str))


def list_discoveries(adata):
    return set(rc.get.results(adata).query("adj_p_value <= 0.05")["variable"].astype(int))


def test_tests_agree_with_edger():
    counts = pd.read_csv(REFERENCE / "counts.csv.gz", index_col=0).T
    adata = ad.AnnData(counts, pd.read_csv(REFERENCE / "samples.csv", index_col=0))
    expected = pd.read_csv(REFERENCE / "tests.csv.gz", index_col=0)
    options = {"covariates": "batch", "normalization": "size", "filter_genes": False}
    rc.tl.differential_expression(adata, "dose", engine="negative_binomial", **options)
    results = rc.get.results(adata).set_index(["contrast", "variable"]).sort_index()
    actual = results.loc["c vs a"].loc[expected.index]
    assert actual["log_fc"].corr(expected["log_fc"]) > 0.999
    for contrast, column in ("c vs a", "p_value"), ("dose (F test)", "joint_p_value"):
        table = results.loc[contrast].loc[expected.index]
        assert np.log(table["p_value"]).corr(np.log(expected[column])) > 0.99
        expected_count = np.sum(stats.false_discovery_control(expected[column]) <= 0.05)
        assert np.sum(table["adj_p_value"] <= 0.05) == pytest.approx(expected_count, rel=0.1)
    stored = adata.varm[adata.uns["de"]["tests"]["key"].iloc[0]]
    np.testing.assert_allclose(stored["residual_df"], expected["residual_df"], atol=0.3)


@pytest.mark.parametrize("is_absorbed", [False, True])
def test_the_fit_maximizes_the_likelihood(is_absorbed):
    rng = np.random.default_rng(0)
    levels = np.arange(12) % 3
    design = np.column_stack([np.ones(12), rng.normal(size=12), levels == 1, levels == 2])
    offsets = rng.normal(0, 1.5, (12, 1))
    counts = rng.poisson(np.exp(offsets + design @ rng.normal(1, 1.5, (4, 5)))).astype(float)
    counts[levels == 2, 0] = 0
    columns = (design[:, :2], levels) if is_absorbed else (design,)
    fit = CountModel(counts, np.full(12, 0.1), offsets, *columns).fit(
        0.2, DevianceTable.from_dispersions(0.2, 1)
    )
    for values, log_means in zip(counts.T + 0.1, fit.log_means.T, strict=True):

        def compute_scores(coefficients, values=values):
            means = np.exp(offsets[:, 0] + design @ coefficients)
            return design.T @ ((values - means) / (1 + 0.2 * means))

        start = np.linalg.lstsq(design, np.log(values) - offsets[:, 0])[0]
        expected = offsets[:, 0] + design @ optimize.root(compute_scores, start).x
        np.testing.assert_allclose(log_means, expected, atol=1e-3)


@pytest.mark.parametrize("dispersion", [1e-4, 0.1, 1])
def test_deviance_moments_equal_sums_over_all_counts(dispersion):
    table = DevianceTable.from_dispersions(dispersion, 1)
    counts = np.arange(20_000)
    size = 1 / dispersion
    for index in 20, 45, 60, 70:
        log_masses = stats.nbinom.logpmf(
            counts, size, size / (size + np.exp(table.start + index * table.step))
        )
        deviances = 2 * (
            stats.nbinom.logpmf(counts, size, size / (size + counts + 1e-12 * size)) - log_masses
        )
        mean = np.exp(log_masses) @ deviances
        variance = np.exp(log_masses) @ (deviances - mean) ** 2
        assert table.df[index] == pytest.approx(2 * mean**2 / variance, rel=0.005)
        assert table.multipliers[index] == pytest.approx(2 * mean / variance, rel=0.005)


@pytest.mark.parametrize("options", [{}, {"min_log_fc": 0.5}, {"reference": "rest"}])
def test_a_screen_agrees_with_complete_refits(options, monkeypatch):
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"drug": np.repeat(list("abcdefghijkl"), 3), "plate": list("xyz") * 12})
    log_means = rng.normal(4, 1, 200) + np.repeat(rng.normal(0, 0.5, (12, 200)), 3, axis=0)
    adata = ad.AnnData(rng.poisson(rng.gamma(25, np.exp(log_means) / 25)), obs.rename(index=str))
    statistics = []
    for level_count in 8, 100:
        monkeypatch.setattr(engine, "MAX_DENSE_LEVELS", level_count)
        rc.tl.differential_expression(
            adata, "drug", covariates="plate", engine="negative_binomial", **options
        )
        statistics.append(rc.get.results(adata).set_index(["contrast", "variable"])["stat"].sort_index())
    np.testing.assert_allclose(*statistics, rtol=0.05, atol=0.01)


@pytest.mark.parametrize("function", [rc.tl.differential_expression, rc.tl.analyze])
@pytest.mark.parametrize("options", [{}, {"block": "donor"}, {"sample_weights": True}])
def test_the_default_is_valid_in_shallow_libraries(function, options):
    adata = simulate_study(0.005)
    function(adata, "arm", **options)
    discoveries = list_discoveries(adata)
    assert discoveries >= set(range(30))
    assert len(discoveries) <= 35
    assert adata.uns["de"]["groups"]["engine"].item().startswith("negative_binomial")
    assert "count_model_selected" in set(rc.get.diagnostics(adata)["code"])
    assert "Lund SP" in rc.get.methods(adata)


def test_the_noise_of_shallow_libraries_is_not_a_latent_factor():
    rng = np.random.default_rng(0)
    means = np.outer(np.repeat([1, 0.01], 8), rng.lognormal(5, 1.2, 1500))
    obs = pd.DataFrame({"arm": np.repeat(["a", "b"], 8)}).rename(index=str)
    adata = ad.AnnData(rng.poisson(rng.gamma(100, means / 100)), obs)
    rc.tl.analyze(adata, "arm")
    # The samples are independent. Unweighted, each shallow library but one was counted as a factor.
    assert adata.uns["sva"]["groups"][["n_sv", "n_left_out"]].sum(axis=None) == 0
    rc.tl.analyze(adata, "arm", strategy="sva0")
    assert not list_discoveries(adata)


def test_voom_warns_if_it_is_requested_for_shallow_libraries():
    adata = simulate_study(0.005)
    with pytest.warns(rc.RnacovWarning, match="Remove engine='voom'"):
        rc.tl.differential_expression(adata, "arm", engine="voom")
    assert len(list_discoveries(adata)) > 100


def test_the_default_is_voom_at_comparable_depths():
    adata = simulate_study(0.4)
    rc.tl.differential_expression(adata, "arm")
    assert adata.uns["de"]["groups"]["engine"].item() == "voom"


@pytest.mark.parametrize("method", ["additive", "camera", "fry"])
def test_gene_sets_do_not_report_depth(method):
    adata = simulate_study(0.005)
    rc.tl.differential_expression(adata, "arm")
    weakest = adata.var_names[(adata.X[:8].mean(axis=0) > 12) & (adata.X[:8].mean(axis=0) < 30)]
    rc.tl.gene_sets(adata, {"induced": adata.var_names[:30], "weak": weakest}, method=method)
    p_values = rc.get.gene_sets(adata).set_index("gene_set")["p_value"]
    assert p_values["induced"] < 1e-4
    assert p_values["weak"] > 0.01
    assert "instead of the count model" in rc.get.methods(adata)


def test_sensitivity_and_shared_effects_follow_the_count_model():
    adata = simulate_study(0.005, 24)
    adata.obs["site"] = np.tile(["north", "south"], 12)
    rc.tl.analyze(adata, "arm", groupby="site")
    rc.tl.sensitivity(adata)
    rc.tl.shared_effects(adata, sample="donor")
    pooled = rc.get.shared_effects(adata).query("adj_p_value <= 0.05")["variable"].astype(int)
    assert set(pooled) >= set(range(30))
    assert pooled.nunique() <= 35


def test_log_input_raises():
    adata = simulate_study(1)
    adata.X = np.log2(adata.X + 1)
    with pytest.raises(rc.DesignError, match="engine='negative_binomial' cannot test"):
        rc.tl.differential_expression(adata, "arm", engine="negative_binomial", log_input=True)
