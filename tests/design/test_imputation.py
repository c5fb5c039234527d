"""Missing values in the sample sheet."""

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import rnacov as rc

ANALYZE = {"n_replicates": 20, "n_sv": 0, "n_jobs": 1}


def make_confounded_study():
    """Simulate a condition without an effect, associated with a RIN that affects every gene."""
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"ill": np.arange(30) >= 15, "age": rng.normal(size=30)}).rename(index="s{}".format)
    obs["rin"] = obs["ill"] * 2 + rng.normal(size=30)
    obs["site"] = pd.Categorical(rng.choice(list("abc"), 30))
    logs = np.outer(obs["rin"], rng.normal(0, 0.15, 400)) + rng.normal(0, 0.3, (30, 400))
    return ad.AnnData(rng.poisson(300 * 2**logs), obs)


def make_incomplete_study(name, *samples):
    adata = make_confounded_study()
    adata.obs[name] = adata.obs[name].mask(adata.obs_names.isin(samples))
    return adata


def count_discoveries(adata):
    return (adata.varm["de"]["adj_p_value"] <= 0.05).sum()


@pytest.mark.filterwarnings("ignore:.*Adjustment removed")
def test_a_candidate_with_a_missing_value_is_kept_and_its_confounding_stays_out(caplog):
    adata = make_incomplete_study("rin", "s3")
    rc.tl.differential_expression(adata, "ill")
    assert count_discoveries(adata) > 100
    rc.tl.analyze(adata, "ill", candidates=["age", "rin"], **ANALYZE)
    assert rc.get.covariates(adata) == ["rin"]
    assert count_discoveries(adata) <= 1
    assert "rin (slope, 1 df, 1 imputed from the primary)" in caplog.text
    assert "1 missing value" in rc.get.methods(adata)
    rc.tl.sensitivity(adata, n_jobs=1)
    plt.close(rc.pl.gene(adata, "0").figure)


def test_an_imputed_covariate_has_the_mean_of_its_group():
    adata = make_incomplete_study("rin", "s3", "s20")
    rc.tl.differential_expression(adata, "ill", covariates="rin", missing="fill")
    manual = make_incomplete_study("rin", "s3", "s20")
    manual.obs["rin"] = manual.obs["rin"].fillna(manual.obs.groupby("ill")["rin"].transform("mean"))
    rc.tl.differential_expression(manual, "ill", covariates="rin")
    pd.testing.assert_frame_equal(adata.varm["de"], manual.varm["de"])


def test_an_imputed_factor_has_the_proportions_of_its_group():
    adata = make_incomplete_study("site", "s3")
    rc.tl.differential_expression(adata, "ill", covariates="site", missing="fill")
    manual = make_confounded_study()
    for level in "bc":
        manual.obs[level] = (manual.obs["site"] == level).astype(float)
        manual.obs.loc["s3", level] = manual.obs[level][:15].drop("s3").mean()
    rc.tl.differential_expression(manual, "ill", covariates=["b", "c"])
    pd.testing.assert_frame_equal(adata.varm["de"], manual.varm["de"])


@pytest.mark.parametrize("name", ["ill", "age", "site"])
def test_dropping_is_subsetting_and_names_the_samples(name):
    options = {"covariates": "age", "candidates": "rin", "block": "site", "n_replicates": 20, "n_sv": 1}
    adata = make_incomplete_study(name, "s3", "s20")
    adata.obs.loc["s5", "rin"] = np.nan
    subset = adata[adata.obs[name].notna()].copy()
    with pytest.raises(rc.InputError, match=r"'s3', 's20'.*missing='drop'"):
        rc.tl.analyze(adata, "ill", **options)
    with pytest.warns(rc.RnacovWarning, match="Excluded 2 .*'s3', 's20'"):
        rc.tl.analyze(adata, "ill", **options, missing="drop")
    rc.tl.analyze(subset, "ill", **options)
    pd.testing.assert_frame_equal(adata.varm["de"], subset.varm["de"])
    for item in adata, subset:
        rc.tl.sensitivity(item, n_jobs=1)
    pd.testing.assert_frame_equal(rc.get.sensitivity(adata), rc.get.sensitivity(subset))
    plt.close(rc.pl.summary(adata))


def test_what_only_one_group_has_is_never_imputed():
    adata = make_incomplete_study("age", *(f"s{number}" for number in range(15)))
    with pytest.raises(rc.DesignError, match="Cannot impute"):
        rc.tl.differential_expression(adata, "ill", covariates="age", missing="fill")
    rc.tl.select_covariates(adata, "ill", candidates=["age", "rin"], n_replicates=20)
    assert rc.get.selection(adata)["reason"][0].startswith("incomplete")
