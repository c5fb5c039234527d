import numpy as np
import pandas as pd
import pytest

import rnacov as rc


@pytest.fixture
def source():
    adata = rc.datasets.simulated(n_genes=400)
    adata.obs["sex"] = np.resize(["F", "M"], adata.n_obs)
    return adata


def test_only_noise_counts_as_a_false_selection(source):
    adata = rc.sim.noise_candidates(source, "condition", n_candidates=3)
    noise = ["noise1", "noise2", "noise3"]
    np.testing.assert_array_equal(adata.X, source[:, adata.var_names].X)
    adata.obs["noise1"] = adata.obs["rin"]  # So that one is always selected.
    rc.tl.analyze(adata, "condition", candidates=["batch", *noise], strategy="fsr", n_replicates=5, n_jobs=1)
    selected = set(rc.get.covariates(adata))
    assert selected >= {"batch", "noise1"}
    scores = rc.sim.score(adata)
    assert scores["fsr"] == (len(selected) - 1) / (len(selected) + 1)
    assert scores[["fdr", "confirmed", "relevant_found"]].isna().all()


def test_confounded_groups_are_associated_with_the_covariate(source):
    adata = rc.sim.confound(source, "sex", per_level=10)
    assert pd.crosstab(adata.obs["sex"], adata.obs["group"]).to_numpy().tolist() == [[8, 2], [2, 8]]
    lost = source[adata.obs_names, adata.var_names].X - adata.X
    assert not lost[:, ~adata.var["is_de"]].any()
    rises = (adata.var["true_log_fc"] > 0).to_numpy()
    assert lost[adata.obs["group"] == "control"][:, rises].any()
    assert not lost[adata.obs["group"] == "treated"][:, rises].any()


def test_named_genes_are_kept_at_any_expression(source):
    source.X[:, 0] = 1
    adata = rc.sim.confound(source, "sex", keep_genes=source.var_names[:1], n_genes=20)
    assert adata.n_vars == 21
    assert adata.var_names[0] == source.var_names[0]


def test_a_study_offers_the_candidates_of_the_truth(source):
    scenarios = {"sex": lambda rng: rc.sim.confound(source, "sex", rng=rng)}
    table = rc.sim.study(scenarios, ["unadjusted", "all_covariates"], n_repeats=1, n_jobs=1)
    assert table["relevant_found"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariate": "batch"}, "must have two levels"),
        ({"share": 0.2}, "at least 0.5"),
        ({"share": 1}, "aliased"),
        ({"per_level": 100}, "Request fewer"),
        ({"keep_genes": "XIST"}, "'XIST', which var_names lacks"),
    ],
)
def test_impossible_confounding_raises(source, options, message):
    with pytest.raises(rc.InputError, match=message):
        rc.sim.confound(source, **({"covariate": "sex"} | options))


def test_noise_never_replaces_a_column(source):
    source.obs["noise2"] = 0.0
    with pytest.raises(rc.InputError, match="overwrite 'noise2'"):
        rc.sim.noise_candidates(source, "condition")
