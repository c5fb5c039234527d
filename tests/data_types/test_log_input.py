"""Log input: missing values, normalization and the variance trend."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import rnacov as rc

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference" / "missing_values"

pytestmark = pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")


def load_reference_study(file_name="values.csv"):
    obs = pd.read_csv(REFERENCE_DIRECTORY / "samples.csv").rename(index=str)
    return AnnData(pd.read_csv(REFERENCE_DIRECTORY / file_name).to_numpy().T.copy(), obs)


def simulate_study(seed=0):
    """Return 20 paired samples in which `age` affects the features, and 20% of the values are missing."""
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame({"group": ["a", "b"] * 10, "age": rng.normal(size=20), "noise": rng.normal(size=20)})
    obs["donor"] = [f"d{index // 2}" for index in range(20)]
    values = rng.normal(24, 2, 400) + rng.normal(0, 0.3, (20, 400))
    values += np.outer(obs["age"], rng.normal(0, 0.3, 400))
    values[1::2, :40] += 1
    values[rng.random(values.shape) < 0.2] = np.nan
    return AnnData(values, obs.rename(index=str))


@pytest.mark.parametrize(
    ("column", "primary", "arguments"),
    [
        ("plain", "group", {}),
        ("trend", "group", {"trend": True}),
        ("median", "group", {"normalization": "median"}),
        ("quantile", "group", {"normalization": "quantile"}),
        ("slope", "age", {"covariates": ["group"]}),
        ("correlation", "age", {"block": "donor", "correlation": 0.3}),
    ],
)
def test_t_statistics_and_their_missing_pattern_equal_limma(column, primary, arguments):
    adata = load_reference_study("complete.csv" if "normalization" in arguments else "values.csv")
    rc.tl.differential_expression(adata, primary, log_input=True, **arguments)
    actual = rc.get.statistics(adata).iloc[0].reindex(adata.var_names)
    expected = pd.read_csv(REFERENCE_DIRECTORY / "statistics.csv")[column]
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("method", ["median", "quantile"])
def test_normalization_removes_a_shift_when_one_group_lacks_the_weak_features(method):
    adata = simulate_study()[:, 40:].copy()
    adata.X[1::2, np.nanmean(adata.X, axis=0) < 23] = np.nan
    adata.X[1::2] += 1
    rc.tl.differential_expression(adata, "group", log_input=True, normalization=method)
    assert abs(rc.get.results(adata)["log_fc"].median()) < 0.1


def test_a_feature_observed_in_one_group_is_reported_without_a_test():
    adata = load_reference_study()
    with pytest.warns(rc.RnacovWarning, match="only one of the compared groups"):
        rc.tl.analyze(adata, "group", log_input=True)
    results = rc.get.results(adata, contrast="b vs a").set_index("variable")
    counts = adata.to_df().groupby(adata.obs["group"]).count().T
    assert set(results.index) == set(counts.index[counts["a"] + counts["b"] > 0])
    assert results["n_observed"].to_dict() == counts["b"][results.index].to_dict()
    assert results["n_observed_reference"].to_dict() == counts["a"][results.index].to_dict()
    assert results.loc["0", "observed_in"] == "tested only"
    assert results["p_value"][results["observed_in"] != "both"].isna().all()


def test_the_mixed_model_equals_a_paired_difference_where_a_whole_pair_is_missing():
    adata = simulate_study()
    adata.X[:, 0] = np.repeat(np.arange(10.0), 2) + np.sin(np.arange(20))
    adata.X[:4, 0] = np.nan
    rc.tl.differential_expression(adata, "group", block="donor", log_input=True)
    expected = np.mean(adata.X[5::2, 0] - adata.X[4::2, 0])
    assert adata.varm["de"]["log_fc"].iloc[0] == pytest.approx(expected, abs=1e-3)
    assert adata.varm["de"]["residual_df"].iloc[0] == 14


def test_selection_and_follow_up_tools_work_and_leave_the_input_unchanged():
    adata = simulate_study()
    before = adata.X.copy()
    rc.tl.analyze(adata, "group", candidates=["age", "noise"], log_input=True, normalization="median")
    assert "age" in rc.get.covariates(adata)
    rc.tl.sensitivity(adata, n_left_out=2)
    rc.tl.gene_sets(adata, {"changed": list(adata.var_names[:40]), "null": list(adata.var_names[40:80])})
    assert rc.get.gene_sets(adata)["gene_set"].iloc[0] == "changed"
    assert "fitted on its observed values" in rc.get.methods(adata)
    for figure in rc.pl.heatmap(adata), rc.pl.gene(adata, "0"), rc.pl.mean_variance(adata):
        assert figure is not None
    np.testing.assert_array_equal(adata.X, before)
    with pytest.raises(rc.InputError, match="missing values"):
        rc.tl.gene_sets(adata, {"changed": list(adata.var_names[:40])}, method="fry")
    with pytest.raises(rc.InputError, match="needs complete data"):
        rc.tl.ruv_genes(adata, "group", log_input=True)


def test_remove_effects_fits_the_observed_values():
    adata = simulate_study()
    rc.pp.remove_effects(adata, "group", covariates=["age"], log_input=True)
    is_observed = ~np.isnan(adata.X[:, 0])
    design = np.column_stack([np.ones(20), np.arange(20) % 2, adata.obs["age"]])[is_observed]
    slope = np.linalg.lstsq(design, adata.X[is_observed, 0])[0][2]
    expected = adata.X[is_observed, 0] - slope * (design[:, 2] - design[:, 2].mean())
    np.testing.assert_allclose(adata.layers["adjusted"][is_observed, 0], expected)
    np.testing.assert_array_equal(np.isnan(adata.layers["adjusted"]), np.isnan(adata.X))


@pytest.mark.parametrize("method", ["tmm", "rle", "age"])
def test_a_normalization_of_counts_is_rejected_for_log_input(method):
    with pytest.raises(rc.InputError, match="does not apply to log_input"):
        rc.tl.differential_expression(simulate_study(), "group", log_input=True, normalization=method)


@pytest.mark.parametrize("arguments", [{"normalization": "quantile"}, {"trend": True}])
def test_the_options_of_log_input_are_rejected_for_counts(arguments):
    with pytest.raises(rc.InputError, match="needs log_input=True"):
        rc.tl.differential_expression(rc.datasets.simulated(), "condition", **arguments)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "only NaN"), (-np.inf, "replace it with NaN")])
def test_an_unusable_sample_is_named(value, message):
    adata = simulate_study()
    adata.X[3] = value
    with pytest.raises(rc.InputError, match=message):
        rc.tl.differential_expression(adata, "group", log_input=True)


@pytest.mark.parametrize("normalization", [None, "median"])
def test_the_methods_say_how_normalization_treats_missing_values(normalization):
    adata = simulate_study()
    rc.tl.differential_expression(adata, "group", log_input=True, normalization=normalization)
    assert ("For normalization, a missing value" in rc.get.methods(adata)) == bool(normalization)
