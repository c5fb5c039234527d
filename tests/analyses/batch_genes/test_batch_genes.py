import numpy as np
import pandas as pd
import pytest
from component_cases import make_log_study, make_reference_study, read_r_reference
from numpy.testing import assert_allclose
from scipy.stats.contingency import association
from shared_data import read_shared

import rnacov as rc


def run_batch_genes(adata, **options):
    rc.tl.batch_genes(adata, "batch", **{"outcome": "outcome", "log_input": True, **options})
    return adata


def get_summary(adata):
    return rc.get.batch_genes(adata, "summary").iloc[0]


def list_batch_components(adata):
    return list(rc.get.batch_genes(adata, "components").query("is_batch")["component"])


def test_components_match_prcomp_and_aov():
    adata, expected = run_batch_genes(make_reference_study()), read_r_reference("components")
    expected.columns = expected.columns.str.replace(".", "_").str.replace("outcome", "biology")
    actual = rc.get.batch_genes(adata, "components").drop(columns="component")
    pd.testing.assert_frame_equal(actual, expected[actual.columns], rtol=1e-7, atol=0)
    names = ["PC1", "PC2", "PC3"]
    scores = adata.obsm["batch_genes_pca"][:, :3]
    signs = np.sign(np.sum(scores * adata.obs[names].to_numpy(), axis=0))
    assert_allclose(scores * signs, adata.obs[names], atol=1e-8)
    assert_allclose(
        adata.varm["batch_genes_loadings"][:, :3] * signs, read_r_reference("genes")[names], atol=1e-9
    )


def test_scores_and_cohorts_match_r():
    adata, expected = run_batch_genes(make_reference_study()), read_r_reference("genes")
    names = ["batch_score", "biology_score", "ratio"]
    assert_allclose(adata.varm["batch_genes"][names], expected[names], rtol=1e-7)
    best = list(adata.var_names[expected["ratio"].nlargest(20).index])
    assert list(rc.get.batch_genes(adata)["variable"]) == best
    assert set(adata.var_names[adata.var["batch_gene"]]) == set(best)
    assert get_summary(adata)["biology_epsilon"] == pytest.approx(expected["biology_score"].median())
    cohorts = read_r_reference("one_vs_rest")
    assert_allclose(rc.get.batch_genes(adata, "one_vs_rest")[cohorts.columns], cohorts)
    assert get_summary(adata)["problematic_cohort"] == "abc"[cohorts["mean_distance"].idxmax()]
    assert (get_summary(adata)["rule"], get_summary(adata)["confounded"]) == ("pure", False)


def test_more_samples_than_genes():
    adata = run_batch_genes(make_reference_study()[:, 20:30].copy())
    singular = np.linalg.svd(adata.X - adata.X.mean(axis=0), compute_uv=False)
    assert_allclose(rc.get.batch_genes(adata, "components")["sd"], singular / np.sqrt(23))
    rebuilt = adata.obsm["batch_genes_pca"] @ adata.varm["batch_genes_loadings"].T
    assert_allclose(rebuilt + adata.varm["batch_genes"]["ave_expr"].to_numpy(), adata.X)


@pytest.mark.parametrize("seed", range(5))
def test_recovers_batch_genes_and_excludes_outcome_genes(seed):
    rng = np.random.default_rng(seed)
    batch, outcome = np.arange(40) // 20, np.arange(40) % 2
    values = rng.normal(size=(40, 1000))
    # The batch affects the first 60 genes, and the outcome affects genes 40 to 79.
    values[:, :60] += 3 * batch[:, None]
    values[:, 40:80] += np.resize([-2, 2], 40) * outcome[:, None]
    adata = run_batch_genes(make_log_study(values, batch=batch, outcome=outcome))
    assert adata.var["batch_gene"][:40].sum() == 20


@pytest.mark.parametrize("options", [{"outcome": None}, {"biology_penalty_quantile": 1.0}])
def test_ranks_by_batch_score_alone(options):
    scores = rc.get.batch_genes(run_batch_genes(make_reference_study(), **options), "scores")
    assert len(scores) == 200
    assert scores["batch_score"].is_monotonic_decreasing


def test_falls_back_to_components_that_the_batch_dominates():
    with pytest.warns(rc.RnacovWarning, match="over twice as large"):
        adata = run_batch_genes(make_reference_study(), biology_pvalue_threshold=1)
    expected = read_r_reference("components").query("`batch.r2` > 2 * `outcome.r2` and `batch.p_value` < 0.2")
    assert (get_summary(adata)["rule"], list_batch_components(adata)) == (
        "dominant",
        list(expected.index + 1),
    )


def test_falls_back_to_lda():
    with pytest.warns(rc.RnacovWarning, match="best discriminate the batches"):
        adata = run_batch_genes(make_reference_study(), outcome=None, batch_pvalue_threshold=1e-300)
    expected = sorted(read_r_reference("components")["lda"].nlargest(5).index + 1)
    assert (get_summary(adata)["rule"], list_batch_components(adata)) == ("lda", expected)


def test_falls_back_to_weak_components_when_lda_has_too_few():
    with pytest.warns(rc.RnacovWarning, match="under 0.5"):
        adata = run_batch_genes(make_reference_study(), outcome=None, batch_pvalue_threshold=1e-300, n_pcs=1)
    assert (get_summary(adata)["rule"], list_batch_components(adata)) == ("weak", [1])


def test_selects_nothing_without_a_batch_effect():
    adata = make_log_study(np.outer([1, -1, 1, -1], np.arange(1.0, 31)), batch=list("aabb"))
    with pytest.warns(rc.RnacovWarning, match="no gene was selected"):
        run_batch_genes(adata, outcome=None)
    assert get_summary(adata)["rule"] == "none"
    assert rc.get.batch_genes(adata).empty
    assert not adata.var["batch_gene"].any()


def test_complete_confounding_and_a_batch_of_one_are_reported():
    adata = make_reference_study()
    adata.obs["outcome"] = adata.obs["batch"] == "c"
    adata.obs["batch"] = ["lone", *adata.obs["batch"][1:]]
    with pytest.warns(rc.RnacovWarning, match="confounded: they share 100%"):
        run_batch_genes(adata)
    singleton = rc.get.batch_genes(adata, "one_vs_rest").set_index("cohort").loc["lone"]
    assert (singleton["n_samples"], singleton["n_significant"]) == (1, 0)


def test_reports_that_batch_and_species_are_confounded_in_encode():
    adata = read_shared("gilad_encode")
    with pytest.warns(rc.RnacovWarning, match="'seqBatch' and the outcome 'species' are confounded"):
        rc.tl.batch_genes(adata, "seqBatch", outcome="species")
    cramers_v = association(pd.crosstab(adata.obs["seqBatch"], adata.obs["species"]))
    assert get_summary(adata)["confounded"]
    assert get_summary(adata)["overlap"] == pytest.approx(cramers_v**2)


def test_does_not_modify_scanpy_pca():
    adata = make_reference_study()
    adata.obsm["X_pca"] = np.ones((24, 2))
    assert_allclose(run_batch_genes(adata).obsm["X_pca"], np.ones((24, 2)))
    assert "pca" not in adata.uns
    assert "PCs" not in adata.varm


@pytest.mark.parametrize(
    ("batch", "options", "message"),
    [
        (["a"] * 24, {}, "two are needed"),
        (np.linspace(0, 1, 24), {}, "defines no batches"),
        ([None] + ["a", "b"] * 11 + ["a"], {}, "missing or infinite for 's0'"),
        (["a", "b"] * 12, {"outcome": "batch"}, "cannot be outcome"),
        (["a", "b"] * 12, {"n_features": 0}, "n_features"),
        (["a", "b"] * 12, {"biology_penalty_quantile": 2}, "biology_penalty_quantile"),
    ],
)
def test_invalid_input_raises(batch, options, message):
    adata = make_reference_study()
    adata.obs["batch"] = batch
    with pytest.raises(rc.InputError, match=message):
        run_batch_genes(adata, **options)
    assert not adata.uns
