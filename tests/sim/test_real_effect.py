import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import rnacov as rc


@pytest.fixture(scope="module")
def patients():
    """Twelve patients with a normal and a tumour sample each. The last 20 genes are silent."""
    adata = rc.sim.poisson(per_group=12, n_genes=220, changed=0.5, effect_sd=0.5)
    adata.X[:, 200:] = 0
    obs = pd.DataFrame(index=adata.obs_names)
    obs["tissue"] = np.repeat(["normal", "tumour"], 12)
    obs["patient"] = list("abcdefghijkl") * 2
    return AnnData(adata.X, obs=obs, var=adata.var[[]])


def fit_plain_model(adata, **options):
    adata = adata.copy()
    rc.tl.differential_expression(adata, "tissue", **options)
    return rc.get.results(adata).set_index("variable")


def assert_reference_is_fit_of(study, samples):
    expected = fit_plain_model(samples[:, study.var_names], filter_genes=False).loc[study.var_names]
    np.testing.assert_allclose(study.var["reference_log_fc"], expected["log_fc"])
    np.testing.assert_allclose(study.var["reference_p_value"], expected["p_value"])


@pytest.mark.parametrize(("paired", "n_patients"), [(False, 8), (True, 4)])
def test_a_subsample_is_scored_by_the_other_patients(patients, paired, n_patients):
    study = rc.sim.subsample(patients, "tissue", per_group=4, donor="patient", paired=paired, n_genes=150)
    assert study.obs["tissue"].value_counts().tolist() == [4, 4]
    assert study.obs["patient"].nunique() == n_patients
    assert study.n_vars == 150
    np.testing.assert_array_equal(study.X, patients[study.obs_names, study.var_names].X)
    assert_reference_is_fit_of(study, patients[~patients.obs["patient"].isin(study.obs["patient"])])


def test_without_donors_every_other_sample_is_in_the_reference(patients):
    study = rc.sim.subsample(patients, "tissue", per_group=9)
    assert study.var_names.isin(patients.var_names[:200]).all()
    assert_reference_is_fit_of(study, patients[~patients.obs_names.isin(study.obs_names)])


@pytest.mark.parametrize(
    ("moved", "expected"), [(1, [[5, 1], [1, 5]]), ({"normal": 3}, [[3, 3], [0, 6]]), (0, [[6, 0], [0, 6]])]
)
def test_wrong_labels_are_scored_by_the_true_labels(patients, moved, expected):
    study = rc.sim.mislabel(patients, "tissue", per_group=6, moved=moved, donor="patient")
    true_labels = patients.obs["tissue"][study.obs_names]
    assert pd.crosstab(true_labels, study.obs["tissue"]).to_numpy().tolist() == expected
    assert study.obs["is_mislabelled"].tolist() == (true_labels != study.obs["tissue"].astype(str)).tolist()
    assert study.obs["patient"].is_unique
    assert_reference_is_fit_of(study, patients[study.obs_names])


def test_reference_scores_are_those_counted_from_the_results(patients):
    study = rc.sim.subsample(patients, "tissue", per_group=6)
    study.X[:, :5] = 0  # Genes that are not tested have no part in the error.
    genes = fit_plain_model(study).join(study.var)
    discoveries = genes.query("adj_p_value <= 0.5")
    agreeing = discoveries.query("log_fc * reference_log_fc > 0")
    n_confirmed = len(agreeing.query("reference_p_value < 0.05"))
    assert 0 < n_confirmed < len(agreeing) < len(discoveries)

    rc.tl.differential_expression(study, "tissue")
    scores = rc.sim.score(study, level=0.5)
    assert scores["confirmed"] == n_confirmed
    assert scores["wrong_sign"] == pytest.approx(1 - len(agreeing) / len(discoveries))
    errors = genes["log_fc"] - genes["reference_log_fc"]
    assert scores["log_fc_rmse"] == pytest.approx(np.linalg.norm(errors) / np.sqrt(len(errors)))
    assert scores[["fdr", "true_positives", "partial_auc", "fsr"]].isna().all()


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_gene_names_may_repeat(patients):
    renamed = patients.copy()
    renamed.var_names = ["gene1", "gene2"] * 110
    expected = rc.sim.subsample(patients, "tissue", per_group=4).var
    np.testing.assert_allclose(rc.sim.subsample(renamed, "tissue", per_group=4).var, expected)


def test_a_reversed_contrast_is_not_scored(patients):
    study = rc.sim.subsample(patients, "tissue", per_group=4)
    rc.tl.differential_expression(study, "tissue", reference="tumour")
    with pytest.raises(rc.InputError, match="reference is of 'tumour vs normal'"):
        rc.sim.score(study)


def test_the_unadjusted_baseline_is_the_plain_model(patients, tmp_path):
    study = rc.sim.mislabel(patients, "tissue", per_group=8)
    table = rc.sim.study(
        {"swap": lambda rng: study}, "unadjusted", n_repeats=1, checkpoint=tmp_path, n_jobs=1
    )
    rc.tl.differential_expression(study, "tissue")
    names = ["confirmed", "wrong_sign", "log_fc_rmse"]
    assert table.loc[0, names].tolist() == pytest.approx(rc.sim.score(study)[names].tolist())


@pytest.mark.parametrize("simulate", [rc.sim.subsample, rc.sim.mislabel])
def test_the_seed_determines_the_draw(patients, simulate):
    first, repeated, other = (simulate(patients, "tissue", per_group=4, rng=seed).obs for seed in (1, 1, 2))
    assert first.equals(repeated)
    assert not first.equals(other)


@pytest.mark.parametrize(
    ("simulate", "options", "message"),
    [
        (rc.sim.subsample, {"primary": "patient"}, "must have two levels"),
        (rc.sim.subsample, {"primary": "tisue"}, "Did you mean 'tissue'"),
        (rc.sim.subsample, {"per_group": 1}, "at least 2"),
        (rc.sim.subsample, {"per_group": 11}, "leaves 1 samples"),
        (rc.sim.subsample, {"per_group": 7, "donor": "patient"}, "only 5 are available"),
        (rc.sim.subsample, {"paired": True}, "needs donor="),
        (rc.sim.subsample, {"per_group": 13, "donor": "patient", "paired": True}, "the data have 12"),
        (rc.sim.mislabel, {"moved": {"tumor": 1}}, "Did you mean 'tumour'"),
        (rc.sim.mislabel, {"moved": 4}, "Move fewer"),
        (rc.sim.mislabel, {"moved": (1, 0)}, "integer"),
    ],
)
def test_impossible_draws_raise(patients, simulate, options, message):
    with pytest.raises(rc.InputError, match=message):
        simulate(patients, **({"primary": "tissue", "per_group": 4} | options))
