"""Sample quality control flags each simulated error, and nothing else."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from analysis_cases import make_tissue_study
from sample_cases import add_sample_noise, list_flagged, make_two_groups, run_sample_qc, swap_samples
from scipy import sparse
from shared_data import read_shared

import rnacov as rc

pytestmark = pytest.mark.filterwarnings("ignore:.*Flagged")


def test_metrics_of_a_clean_study():
    adata = make_two_groups(depth=0.2, n_genes=400)
    adata.obs["age"] = np.random.default_rng(0).normal(size=12)
    table = run_sample_qc(adata, covariates="age", normalization="total", filter_genes=False)
    assert list(table["flag"]) == [""] * 12
    assert list(table.index) == list(adata.obs_names)
    assert list(table["total_counts"]) == list(adata.X.sum(axis=1))
    assert list(table["n_genes"]) == list((adata.X > 0).sum(axis=1))
    design = np.column_stack([np.ones(12), adata.obs["arm"] == "b", adata.obs["age"]])
    np.testing.assert_allclose(table["leverage"], np.diag(design @ np.linalg.pinv(design)))
    logs = np.log2((adata.X + 0.5) / (adata.X.sum(axis=1, keepdims=True) + 1))
    np.testing.assert_allclose(rc.get.sample_qc(adata, "correlations"), np.corrcoef(logs), atol=1e-5)
    assert table["correlation"].iloc[0] == pytest.approx(np.corrcoef(logs[0], logs[1:6].mean(0))[0, 1], 1e-5)
    left, singular, _ = np.linalg.svd(logs - logs.mean(axis=0), full_matrices=False)
    np.testing.assert_allclose(table[["pc1", "pc2"]].abs(), np.abs(left * singular)[:, :2], atol=1e-8)


def test_low_depth_is_the_only_flag_and_masks_no_swap():
    adata = swap_samples(make_two_groups(7))
    adata.X[3] = np.random.default_rng(0).binomial(adata.X[3], 0.001)
    table = run_sample_qc(adata)
    assert list_flagged(table) == ["s0", "s3", "s13"]
    assert table["flag"]["s3"].startswith(f"low depth: {adata.X[3].sum():,} reads")
    assert ";" not in table["flag"]["s3"]


def test_poisson_noise_is_not_an_outlier():
    adata = make_two_groups(cv=0.03, depth=0.3)
    adata.X[3] = np.random.default_rng(0).binomial(adata.X[3], 0.12)
    assert not list_flagged(run_sample_qc(adata))


@pytest.mark.parametrize("size", [3, 4, 12])
@pytest.mark.parametrize("options", [{}, {"block": "donor"}, {"covariates": "donor"}])
def test_outlier_is_flagged_without_its_group_or_partner(size, options):
    adata = make_two_groups(size)
    add_sample_noise(adata, 1, 1)
    table = run_sample_qc(adata, **options)
    assert list_flagged(table) == list_flagged(table, "outlier") == ["s1"]


def test_high_variance_group_has_no_outliers():
    adata = make_two_groups(8)[3:].copy()
    adata.X[:5] = np.rint(adata.X[:5] * np.random.default_rng(0).lognormal(0, 0.8, (5, adata.n_vars)))
    assert not list_flagged(run_sample_qc(adata))


@pytest.mark.parametrize("size", [3, 6, 30])
@pytest.mark.parametrize("options", [{}, {"block": "donor"}, {"covariates": "donor"}])
def test_swap_is_flagged_and_obs_is_unchanged(size, options):
    adata = swap_samples(make_two_groups(size))
    before = adata.copy()
    table = run_sample_qc(adata, **options)
    assert list_flagged(table) == list_flagged(table, "mislabelled") == ["s0", f"s{2 * size - 1}"]
    assert table["flag"]["s0"] == "possibly mislabelled: it fits 'b' better than its own group 'a'"
    pd.testing.assert_frame_equal(adata.obs, before.obs)


def test_swap_within_a_pair_is_detected_with_block():
    adata = make_two_groups(10, log_fc=0.6, cv=0.05)
    donors = np.random.default_rng(0).lognormal(0, 0.8, (10, adata.n_vars))
    adata.X = np.rint(adata.X * np.tile(donors, (2, 1)))
    assert not list_flagged(run_sample_qc(adata, block="donor"))
    adata = swap_samples(adata, 0, 10)
    assert not list_flagged(run_sample_qc(adata))
    assert list_flagged(run_sample_qc(adata, block="donor"), "mislabelled") == ["s0", "s10"]


def test_covariate_explains_an_apparently_mislabeled_sample():
    adata = make_two_groups(8, log_fc=0)
    adata.obs["batch"] = list("xxxxxxxy" + "yyyyyyyx")
    adata.X[(adata.obs["batch"] == "y").to_numpy(), :200] *= 4
    assert list_flagged(run_sample_qc(adata), "mislabelled") == ["s7", "s15"]
    assert not list_flagged(run_sample_qc(adata, covariates="batch"))


def test_swap_is_not_attributed_to_a_covariate():
    adata = make_two_groups(4)
    adata.obs["batch"] = list("xxyyxxyy")
    assert list_flagged(run_sample_qc(swap_samples(adata), covariates="batch")) == ["s0", "s7"]


def test_null_labels_are_not_reassigned_to_match_a_batch():
    adata = make_two_groups(10)
    adata.obs["null_label"] = list("xxxxxxxyyy" + "yyyyyyyxxx")
    assert not list_flagged(run_sample_qc(adata, "null_label"))


@pytest.mark.parametrize(("log_fc", "n_flagged"), [(1.2, 0), (3, 3)])
def test_a_quarter_of_labels_is_flagged_only_between_distinct_groups(log_fc, n_flagged):
    adata = make_two_groups(log_fc=log_fc)
    adata.obs["arm"] = list("bbaaaa" + "bbbbba")
    assert run_sample_qc(adata)["mislabelled"].sum() == n_flagged


def test_wrong_label_is_flagged_in_an_interaction():
    adata = make_two_groups(10)
    adata.obs["diet"] = np.resize(["fat", "lean"], 20)
    adata.X[1::2, 100:200] *= 4
    adata.obs.loc["s1", "diet"] = "fat"
    table = run_sample_qc(adata, "~arm:diet", covariates=["arm", "diet"])
    assert list_flagged(table) == ["s1"]
    assert "the group of 's3', 's5'" in table["flag"]["s1"]


def test_duplicates_and_technical_replicates_name_each_other():
    adata = make_two_groups(depth=10)
    adata.X[7] = adata.X[0]
    adata.X[3] = np.random.default_rng(0).binomial(adata.X[2], 0.3)
    adata.X[2] -= adata.X[3]
    table = run_sample_qc(adata)
    assert list_flagged(table, "duplicate") == ["s0", "s2", "s3", "s7"]
    assert table["flag"]["s0"] == "duplicate: it has the same values as 's7'"
    assert table["flag"]["s2"].endswith("only technical noise separates it from 's3'")


@pytest.mark.parametrize("roles", [("dose", None), ("~np.sqrt(dose)", None), ("arm", "dose")])
def test_extreme_value_has_high_leverage(roles):
    adata = make_two_groups(log_fc=0)
    adata.obs["dose"] = np.resize([1.0, 2, 3, 4], 12)
    assert not list_flagged(run_sample_qc(adata, roles[0], covariates=roles[1]))
    adata.obs.loc["s4", "dose"] = 400
    assert list_flagged(run_sample_qc(adata, roles[0], covariates=roles[1]), "high_leverage") == ["s4"]


def test_tiny_studies():
    assert list_flagged(run_sample_qc(make_two_groups(3)[:4].copy()), "high_leverage") == ["s3"]
    for adata, primary in (
        (make_two_groups(2), "arm"),
        (make_two_groups(1), None),
        (make_two_groups(n_genes=3), "arm"),
    ):
        assert not list_flagged(run_sample_qc(adata, primary))


def make_study_with_sexes(names):
    adata = make_two_groups(n_genes=2000)
    is_male = np.resize([False, True], 12)
    adata.X[:, -3:] = np.where(is_male[:, None], [0, 200, 100], [300, 1, 0])
    adata.var_names = [*adata.var_names[:-3], *names]
    adata.obs["Donor sex"] = np.where(is_male, "M", "female")
    adata.obs.loc["s2", "Donor sex"] = "M"
    adata.obs.loc["s5", "Donor sex"] = "unknown"
    return adata


@pytest.mark.parametrize("log_input", [False, True])
@pytest.mark.parametrize("in_column", [False, True])
@pytest.mark.parametrize(
    "names",
    [
        ["XIST", "RPS4Y1", "DDX3Y"],
        ["Xist", "Ddx3y", "Eif2s3y"],
        ["ENSG00000229807.12", "ENSG00000129824.16", "ENSG00000067048.17"],
        ["absent", "ENSMUSG00000069045", "ENSMUSG00000056673"],
    ],
)
def test_sex_mismatch_is_flagged(names, in_column, log_input):
    adata = make_study_with_sexes(names)
    if in_column:
        adata.var = pd.DataFrame({"name": adata.var_names}, index=np.arange(2000).astype(str))
    adata.X = np.log2(adata.X + 1.0) if log_input else adata.X
    table = run_sample_qc(adata, log_input=log_input)
    assert list_flagged(table) == ["s2"]
    assert "'Donor sex' is male, but its XIST and Y gene expression indicates female" in table["flag"]["s2"]
    assert list(table["expressed_sex"]) == ["female", "male"] * 6


@pytest.mark.parametrize("codes", [(1, 2), (2, 1), (0.0, 1.0)])
def test_sex_codes_are_matched_to_expression(codes):
    adata = make_study_with_sexes(["XIST", "RPS4Y1", "DDX3Y"])
    adata.obs["Donor sex"] = np.where(adata.obs["Donor sex"] == "female", *codes)
    assert list_flagged(run_sample_qc(adata)) == ["s2"]


def test_loss_of_y_is_no_mismatch_and_sex_option_is_respected():
    adata = make_study_with_sexes(["XIST", "RPS4Y1", "DDX3Y"])
    adata.X[1, -2:] = 0
    assert list_flagged(run_sample_qc(adata)) == ["s2"]
    assert not list_flagged(run_sample_qc(adata, sex=False))
    adata.obs = adata.obs.rename(columns={"Donor sex": "kind"})
    assert list_flagged(run_sample_qc(adata, sex="kind")) == ["s2"]
    with pytest.raises(rc.InputError, match="name no sex"):
        run_sample_qc(adata, sex="arm")
    with pytest.raises(rc.InputError, match="Y chromosome"):
        run_sample_qc(adata[:, :100].copy(), sex="kind")


def test_log_input_skips_only_the_depth_check():
    adata = swap_samples(make_two_groups())
    adata.X = np.log2(adata.X + 1.0)
    adata.X[3] = adata.X[2]
    table = run_sample_qc(adata, log_input=True)
    assert list_flagged(table) == ["s0", "s2", "s3", "s11"]
    assert table["total_counts"].isna().all()


def test_groups_are_checked_independently():
    adata = make_tissue_study()
    adata.X = sparse.csr_matrix(adata.X)
    table = run_sample_qc(adata, "condition", groupby="tissue", key_added="a")
    assert list(table["group"]) == list(adata.obs["tissue"])
    lung = adata[adata.obs["tissue"] == "lung"].copy()
    pd.testing.assert_frame_equal(
        rc.get.sample_qc(adata, group="lung", key="a"), run_sample_qc(lung, "condition")
    )
    pd.testing.assert_frame_equal(
        rc.get.sample_qc(adata, "correlations", group="lung", key="a"), rc.get.sample_qc(lung, "correlations")
    )
    with pytest.raises(rc.InputError, match="group="):
        rc.get.sample_qc(adata, "correlations", key="a")


def test_warning_names_the_flagged_samples():
    adata = swap_samples(make_two_groups())
    with pytest.warns(rc.RnacovWarning, match=r"2 samples: 's0', 's11' \(mislabelled\)"):
        run_sample_qc(adata)
    assert list(rc.get.diagnostics(adata).query("severity == 'warning'")["code"]) == ["samples_flagged"]


@pytest.mark.parametrize("file_format", ["h5ad", "zarr"])
def test_table_survives_saving_reordering_and_renaming(file_format, tmp_path):
    adata = swap_samples(make_two_groups())
    table = run_sample_qc(adata)
    correlations = rc.get.sample_qc(adata, "correlations")
    getattr(adata, f"write_{file_format}")(tmp_path / f"study.{file_format}")
    order = np.random.default_rng(0).permutation(12)
    adata = getattr(ad, f"read_{file_format}")(tmp_path / f"study.{file_format}")[order].copy()
    adata.obs_names = adata.obs_names + "/$"
    assert list(rc.get.sample_qc(adata).index) == list(adata.obs_names)
    for actual in rc.get.sample_qc(adata), run_sample_qc(adata.copy()):
        pd.testing.assert_frame_equal(actual.set_axis(table.index[order]), table.iloc[order])
    np.testing.assert_array_equal(rc.get.sample_qc(adata, "correlations"), correlations.iloc[order, order])


def test_changed_samples_or_labels_are_stale():
    adata = swap_samples(make_two_groups())
    run_sample_qc(adata)
    for changed in adata[1:], adata[[1, *range(1, 12)]]:
        with pytest.raises(rc.StaleResultError):
            rc.get.sample_qc(changed)
    adata.obs["arm"] = adata.obs["arm"].map({"a": "untreated", "b": "treated"})
    assert list_flagged(rc.get.sample_qc(adata)) == ["s0", "s11"]
    adata.obs.loc["s0", "arm"] = "treated"
    with pytest.raises(rc.StaleResultError, match=r"obs\['arm'\]"):
        rc.get.sample_qc(adata)


def test_yeast_samples_excluded_by_the_authors_are_flagged():
    adata = read_shared("schurch_yeast")
    is_flagged = run_sample_qc(adata, "strain")["flag"] != ""
    assert is_flagged[adata.obs["excluded"]].sum() >= 8
    assert is_flagged[~adata.obs["excluded"]].sum() <= 4


def test_inferred_sexes_match_the_gtex_sample_sheet():
    adata = read_shared("gtex_brain")
    table = run_sample_qc(adata, "class")
    assert list(table["expressed_sex"]) == list(adata.obs["sex"].map({"M": "male", "F": "female"}))
