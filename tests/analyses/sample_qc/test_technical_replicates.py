"""Technical replicates and exact duplicates do not count as biological replicates."""

from unittest.mock import Mock

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import rnacov as rc
from rnacov._analyses.sample_qc import technical_replicates

pytestmark = pytest.mark.filterwarnings("ignore:.*(were summed|Flagged)")
N_LANES = [3, 1, 2, 3, 2, 2, 3, 1, 2, 2]


def make_replicated_study():
    """Return ten libraries with a latent factor, split over sequencing lanes, and their sums."""
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"library": list("abcdefghij"), "ill": np.arange(10) >= 5, "age": rng.normal(size=10)})
    logs = rng.normal(0, 0.3, (10, 800)) + np.outer(rng.normal(size=10), rng.normal(0, 0.4, 800))
    logs[5:, :40] += 2
    library = np.repeat(np.arange(10), N_LANES)
    counts = rng.poisson((rng.lognormal(7, 1, 800) * 2**logs)[library])
    replicated = ad.AnnData(
        counts, obs.iloc[library].set_axis([f"s{index}" for index in range(len(library))])
    )
    replicated.obs["flow_cell"] = np.where(replicated.obs["library"].duplicated(), "y", "x")
    summed = ad.AnnData(
        pd.DataFrame(counts).groupby(library).sum().to_numpy(copy=True), obs.rename(index=str)
    )
    return replicated[rng.permutation(len(library))].copy(), summed


def test_analyze_matches_summed_libraries_and_keeps_every_sample():
    replicated, summed = make_replicated_study()
    with pytest.warns(rc.RnacovWarning, match="21 samples count as 10: 's0', 's1', 's2'"):
        rc.tl.analyze(replicated, "ill", candidates="age", n_jobs=1)
    rc.tl.analyze(summed, "ill", candidates="age", n_jobs=1)
    pd.testing.assert_frame_equal(replicated.varm["de"], summed.varm["de"])
    by_library = summed.obs.set_index("library").loc[replicated.obs["library"]]
    np.testing.assert_allclose(replicated.obs[["sv1", "lib_size"]], by_library[["sv1", "lib_size"]])
    np.testing.assert_allclose(
        replicated.layers["log_cpm"],
        summed.layers["log_cpm"][pd.Index(summed.obs["library"]).get_indexer(replicated.obs["library"])],
    )
    assert rc.get.sample_qc(replicated)["duplicate"].sum() == 19


def test_downstream_analyses_use_summed_libraries(tmp_path):
    replicated, summed = make_replicated_study()
    for adata in replicated, summed:
        rc.tl.analyze(adata, "ill", n_jobs=1)
        rc.tl.sensitivity(adata, n_sv=[0], n_jobs=1)
        rc.tl.gene_sets(adata, {"up": adata.var_names[:40], "other": adata.var_names[40:90]})
    pd.testing.assert_frame_equal(rc.get.gene_sets(replicated), rc.get.gene_sets(summed))
    assert sorted(rc.get.sensitivity(replicated)["n_discoveries"]) == sorted(
        rc.get.sensitivity(summed)["n_discoveries"]
    )
    assert "summed" in rc.get.methods(replicated)
    plt.close(rc.pl.gene(replicated, "0").figure)
    rc.report(replicated, tmp_path / "report.html")


def test_term_that_varies_only_within_libraries_is_dropped():
    replicated = make_replicated_study()[0]
    is_split = replicated.obs.groupby("library")["ill"].transform("size") == 2
    replicated = replicated[is_split].copy()
    rc.tl.analyze(replicated, "ill", covariates="flow_cell", n_jobs=1)
    assert rc.get.covariates(replicated) == []
    rc.tl.analyze(replicated, "ill", candidates="flow_cell", n_jobs=1)
    assert list(rc.get.selection(replicated)["reason"]) == ["constant"]


def test_differential_expression_raises_and_each_remedy_works():
    replicated, summed = make_replicated_study()
    with pytest.raises(rc.DesignError, match=r"'s0', 's1', 's2'.*duplicates='sum'.*duplicates='ignore'"):
        rc.tl.differential_expression(replicated, "ill")
    assert not replicated.uns
    rc.tl.differential_expression(replicated, "ill", duplicates="sum")
    rc.tl.differential_expression(summed, "ill")
    pd.testing.assert_frame_equal(replicated.varm["de"], summed.varm["de"])
    rc.tl.differential_expression(replicated, "ill", duplicates="ignore")
    assert replicated.uns["de"]["groups"]["residual_df"].item() == 19
    rc.tl.differential_expression(replicated, "ill", block="library")
    assert replicated.varm["de"]["df"].max() < 17


def test_mislabeled_duplicate_is_flagged_and_erases_no_effect():
    adata = make_replicated_study()[1]
    adata.X[9] = adata.X[0]
    rc.tl.analyze(adata, "ill", n_jobs=1)
    assert list(np.flatnonzero(rc.get.sample_qc(adata)["duplicate"])) == [0, 9]
    assert adata.varm["de"]["log_fc"][:40].mean() > 1.3


def test_differential_expression_rejects_a_mislabeled_duplicate():
    adata = make_replicated_study()[1]
    adata.X[9] = adata.X[0]
    with pytest.raises(rc.DesignError, match="different labels: '0', '9'"):
        rc.tl.differential_expression(adata, "ill")


@pytest.mark.parametrize("function", [rc.tl.sample_qc, rc.tl.analyze])
def test_technical_replicates_get_the_flags_of_their_library(function):
    replicated, summed = make_replicated_study()
    for adata in replicated, summed:
        adata.X[adata.obs["ill"].to_numpy(), 100:300] *= 2
        adata.obs["ill"] ^= adata.obs["library"].isin(["a", "g"])
        function(adata, "ill", n_jobs=1)
    for adata in replicated, summed:
        assert set(adata.obs["library"][rc.get.sample_qc(adata)["mislabelled"]]) == {"a", "g"}


def test_individual_steps_use_summed_libraries():
    replicated, summed = make_replicated_study()
    for adata in replicated, summed:
        adata.obsm["markers"] = np.c_[adata.obs["age"] > 0, adata.obs["ill"]].astype(float)
        rc.tl.select_covariates(adata, "ill", candidates="age", n_replicates=20, n_jobs=1)
        rc.tl.surrogate_variables(adata, "ill", n_jobs=1)
        rc.tl.association_scan(adata, "markers", p_threshold=0.01, duplicates="sum", n_jobs=1)
    for getter in rc.get.selection, rc.get.association_scan:
        pd.testing.assert_frame_equal(getter(replicated), getter(summed))
    pd.testing.assert_frame_equal(replicated.varm["sva"], summed.varm["sva"])
    with pytest.raises(rc.DesignError, match="technical replicates"):
        rc.tl.association_scan(replicated, "markers")
    with pytest.warns(rc.RnacovWarning, match="technical replicates.*block="):
        rc.tl.covariate_association(replicated, "age")


def test_block_survives_a_copy_across_its_levels():
    adata = make_replicated_study()[1]
    adata.obs["donor"] = list("aabbbccddd")
    adata.X[2] = adata.X[0]
    rc.tl.differential_expression(adata, "ill", block="donor", duplicates="sum")
    assert list(adata.uns["de"]["components"]["block"]) == ["donor"]


def test_declared_replicates_are_summed():
    replicated, summed = make_replicated_study()
    result = rc.pp.sum_replicates(replicated, "library")
    np.testing.assert_array_equal(result.X, summed.X)
    assert list(result.obs["n_technical_replicates"]) == N_LANES
    assert "flow_cell" not in result.obs


def test_technical_replicates_are_detected_in_log_input():
    replicated = make_replicated_study()[0]
    replicated.X = np.log2(replicated.X + 0.5)
    rc.tl.sample_qc(replicated, "ill", log_input=True)
    assert rc.get.sample_qc(replicated)["duplicate"].sum() == 19


def test_methods_omit_sample_qc_of_another_comparison():
    adata = make_replicated_study()[1]
    rc.tl.analyze(adata, "ill", n_jobs=1)
    assert "Checks for" in rc.get.methods(adata)
    rc.tl.differential_expression(adata, "age")
    assert "Checks for" not in rc.get.methods(adata)


@pytest.mark.parametrize("function", [rc.tl.sample_qc, rc.tl.analyze])
def test_replicates_are_detected_once(function, monkeypatch):
    spy = Mock(wraps=technical_replicates.cluster_technical_replicates)
    monkeypatch.setattr(technical_replicates, "cluster_technical_replicates", spy)
    function(make_replicated_study()[0], "ill", n_jobs=1)
    assert spy.call_count == 1


def test_log_input_with_one_dominant_gene_has_no_technical_replicates():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 500)) + np.outer(rng.normal(size=40), rng.normal(size=500))
    values[20:, 0] += 50
    adata = ad.AnnData(values, pd.DataFrame({"ill": np.arange(40) >= 20}).rename(index=str))
    rc.tl.sample_qc(adata, "ill", log_input=True, n_jobs=1)
    assert not rc.get.sample_qc(adata)["duplicate"].any()
