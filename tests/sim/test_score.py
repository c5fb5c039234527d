import numpy as np
import pytest
from scipy.stats import kstest

import rnacov as rc

CANDIDATES = ["batch", "rin", "age", "sex"]


@pytest.fixture
def adata():
    return rc.datasets.simulated(n_genes=600)


def test_gene_scores_are_those_counted_from_the_results(adata):
    rc.tl.differential_expression(adata, "condition", key_added="a")
    scores, genes = rc.sim.score(adata, key="a", level=0.1), rc.get.results(adata, key="a")
    is_de = adata.var["is_de"][genes["variable"]].to_numpy()
    for column, suffix in ("adj_p_value", ""), ("q_value", "_q"):
        discoveries = is_de[genes[column] <= 0.1]
        assert 0 < discoveries.mean() < 1
        assert scores[f"fdr{suffix}"] == pytest.approx(1 - discoveries.mean())
        assert (scores[f"true_positives{suffix}"], scores[f"any_discovery{suffix}"]) == (discoveries.sum(), 1)
    assert scores["n_tested"] == len(genes) < 600
    assert scores["null_ks_p"] == pytest.approx(kstest(genes["p_value"][~is_de], "uniform").pvalue)
    assert np.isnan(scores["fsr"])
    assert (scores["relevant_found"], scores["n_sv"], scores["hidden_r2"]) == (0, 0, 0)


def test_an_untested_changed_gene_counts_as_missed():
    adata = rc.sim.gaussian(affected=None, changed=0.1)
    adata.X[10:, :50] += 100
    adata.X[:, 50:100] = 0
    rc.tl.differential_expression(adata, "group", log_input=True)
    scores = rc.sim.score(adata)
    assert (scores["true_positives"], scores["n_tested"]) == (50, 950)
    assert scores["partial_auc"] == pytest.approx(0.05 / 2)


def test_no_discovery_is_no_false_discovery():
    adata = rc.sim.gaussian(affected=None, changed=0)
    rc.tl.differential_expression(adata, "group", log_input=True)
    scores = rc.sim.score(adata, level=1e-9)
    assert (scores["fdr"], scores["any_discovery"]) == (0, 0)
    assert np.isnan(scores["partial_auc"])


def test_fsr_counts_candidates_but_not_surrogates_or_given_covariates(adata):
    options = {"strategy": "svaall_fsr", "n_replicates": 10, "n_sv": 3, "n_jobs": 1}
    rc.tl.analyze(adata, "condition", covariates="lane", candidates=CANDIDATES, **options)
    in_model = set(rc.get.covariates(adata))
    assert in_model >= {"lane", "batch", "rin", "sv1"}
    n_selected = len(in_model & set(CANDIDATES))
    for relevant in ["batch", "rin"], ["batch"]:
        adata.uns["truth"]["relevant"] = relevant
        expected = [(n_selected - len(relevant)) / (1 + n_selected), len(relevant), 3]
        assert rc.sim.score(adata)[["fsr", "relevant_found", "n_sv"]].tolist() == expected

    rc.tl.differential_expression(adata, "condition", covariates="batch")
    assert np.isnan(rc.sim.score(adata)["fsr"])
    assert rc.sim.score(adata)["n_sv"] == 0


def test_r_squared_is_averaged_over_surrogates(adata):
    rc.tl.analyze(adata, "condition", covariates=["batch", "rin"], strategy="sva0", n_sv=2)
    r_squared = [
        np.corrcoef(adata.obs[name], adata.obsm["hidden"][:, 0])[0, 1] ** 2 for name in ("sv1", "sv2")
    ]
    scores = rc.sim.score(adata)
    assert scores["sv_r2"] == pytest.approx(np.mean(r_squared))
    assert scores["hidden_r2"] == pytest.approx(np.sum(r_squared))  # These surrogates are orthogonal.


def test_a_primary_of_three_levels_is_scored_by_its_f_test(adata):
    adata = rc.sim.from_fit(adata, "batch", relevant=["condition"])
    rc.tl.differential_expression(adata, "batch", covariates="condition")
    discoveries = rc.get.results(adata, contrast="batch (F test)").query("adj_p_value <= 0.05")["variable"]
    assert rc.sim.score(adata)["true_positives"] == adata.var["is_de"][discoveries].sum() > 0
    rc.tl.differential_expression(adata, "batch", contrasts=[("batch2", "batch1")])
    with pytest.raises(rc.InputError, match="F test is needed"):
        rc.sim.score(adata)


def test_a_gene_within_min_log_fc_is_a_false_discovery():
    adata = rc.sim.gaussian(affected=None, changed=0)
    adata.X[10:, :4] += 100
    adata.var["true_log_fc"] = np.pad([3, -3, 3, 0.5], (0, 996))
    adata.var["is_de"] = adata.var["true_log_fc"] != 0
    rc.tl.differential_expression(adata, "group", log_input=True, min_log_fc=1)
    assert rc.sim.score(adata)["fdr"] == 1 / 4


def test_thinned_counts_have_no_truth_about_covariates(adata):
    adata = rc.sim.thin(adata)
    rc.tl.analyze(adata, "group", candidates=["batch"], strategy="fsr", n_replicates=5)
    assert rc.sim.score(adata)[["fsr", "relevant_found"]].isna().all()


def test_an_analysis_that_the_truth_does_not_describe_raises(adata):
    adata = rc.sim.thin(adata)
    with pytest.raises(rc.InputError, match="first"):
        rc.sim.score(adata)
    rc.tl.differential_expression(adata, "sex")
    with pytest.raises(rc.InputError, match="'sex' was tested"):
        rc.sim.score(adata)
    rc.tl.differential_expression(adata, "group", groupby="sex")
    with pytest.raises(rc.InputError, match="without groupby"):
        rc.sim.score(adata)
    del adata.uns["truth"]
    with pytest.raises(rc.InputError, match="truth"):
        rc.sim.score(adata)


def test_nested_ks_takes_one_p_value_a_study():
    p = np.random.default_rng(0).random(50)
    assert rc.sim.nested_ks(p) == pytest.approx(kstest(p, "uniform").pvalue)
    with pytest.raises(rc.InputError, match="one p-value"):
        rc.sim.nested_ks(p.reshape(5, 10))


def test_strict_scores_need_their_column():
    adata = rc.sim.gaussian(affected=None, changed=0.1)
    rc.tl.differential_expression(adata, "group", log_input=True)
    names = ["fdr_strict", "true_positives_strict"]
    assert rc.sim.score(adata)[names].isna().all()

    (table,) = adata.varm.values()
    # Genes 98 to 100 are changed, and gene 101 is not.
    table["adj_p_value_strict"] = np.where(np.isin(np.arange(1000), [97, 98, 99, 100]), 0.01, 1)
    assert rc.sim.score(adata)[names].tolist() == [1 / 4, 3]
