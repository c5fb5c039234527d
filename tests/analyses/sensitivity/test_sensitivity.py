"""Each row of the sensitivity table equals a separate analysis of that model."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from analysis_cases import make_small_study
from plot_cases import get_analysed_study, get_grouped_study, get_row_labels
from sample_cases import add_sample_noise, make_two_groups

import rnacov as rc


def get_discoveries(adata, **selectors):
    return set(rc.get.results(adata, **selectors).query("adj_p_value <= 0.05")["variable"])


def assert_row_matches(row, adata, final):
    actual = get_discoveries(adata)
    expected = [len(actual), len(actual & final), len(final - actual), len(actual - final)]
    assert list(row[["n_discoveries", "n_shared", "n_lost", "n_gained"]]) == expected


def test_each_number_of_surrogates_matches_a_separate_analysis():
    covariates = rc.get.covariates(get_analysed_study())[:-2]
    rows = rc.get.sensitivity(get_analysed_study()).query("change == 'n_sv'")
    assert list(rows["n_sv"]) == [0, 1, 2, 3]
    for _, row in rows.iterrows():
        adata = make_small_study()
        rc.tl.analyze(adata, "condition", covariates=covariates, n_sv=row["n_sv"])
        assert_row_matches(row, adata, get_discoveries(get_analysed_study()))
        statistics = [rc.get.statistics(study).iloc[0] for study in (adata, get_analysed_study())]
        assert row["stat_correlation"] == pytest.approx(statistics[0].corr(statistics[1]))


def test_each_term_left_out_matches_a_separate_test():
    terms, rows = (
        rc.get.covariates(get_analysed_study()),
        rc.get.sensitivity(get_analysed_study()).query("change not in ['n_sv', 'sample']"),
    )
    models = [terms, *([term for term in terms if term != left_out] for left_out in terms), []]
    for (_, row), covariates in zip(rows.iterrows(), models, strict=True):
        adata = get_analysed_study().copy()
        rc.tl.differential_expression(adata, "condition", covariates=covariates)
        assert_row_matches(row, adata, get_discoveries(get_analysed_study()))


@pytest.mark.parametrize(
    "options",
    [
        {"strategy": "sva0", "normalization": "upper_quartile", "span": 0.5, "reference": "high"},
        {"contrasts": ("high", "none"), "robust": True, "min_log_fc": 0.2},
        {"contrasts": {"a/b": {"high": np.int64(1), "low": 1, "none": -2}}, "sample_weights": True},
        {"contrasts": [("high", "low"), ("low", "none")], "block": "donor"},
    ],
)
def test_the_stored_options_are_used_after_a_round_trip(options, tmp_path):
    adata = make_small_study()
    rc.tl.analyze(adata, "dose", covariates="batch", n_sv=1, key_added="a", **options)
    adata.write_h5ad(tmp_path / "before.h5ad")
    adata = ad.read_h5ad(tmp_path / "before.h5ad")
    rc.tl.sensitivity(adata, n_sv=[1], key="a")
    table = rc.get.sensitivity(adata, key="a")
    np.testing.assert_allclose(table.query("change == 'n_sv'")["stat_correlation"], 1, atol=1e-9)
    for row in table.query("change == 'none'").itertuples():
        assert row.n_discoveries == len(get_discoveries(adata, key="a", contrast=row.contrast))
    adata.write_h5ad(tmp_path / "after.h5ad")
    pd.testing.assert_frame_equal(rc.get.sensitivity(ad.read_h5ad(tmp_path / "after.h5ad"), key="a"), table)


def test_each_group_varies_its_own_model():
    table = rc.get.sensitivity(get_grouped_study()).query("change == 'left_out'")
    terms = {group: list(rows["term"]) for group, rows in table.groupby("group")}
    assert terms == rc.get.covariates(get_grouped_study())


def test_models_that_cannot_be_fitted_have_their_reason():
    adata = make_small_study()
    rc.tl.differential_expression(adata, "~condition:sex", covariates=["condition", "sex", "rin"])
    rc.tl.sensitivity(adata, n_sv=[30])
    table = rc.get.sensitivity(adata)
    failed = table[table["reason"] != ""]
    assert list(failed["term"]) == ["", "condition", "sex"]
    assert failed["n_discoveries"].isna().all()
    assert table.query("change == 'unadjusted'")["residual_df"].item() == 24 - 4


def test_control_genes_must_be_passed_again():
    adata = make_small_study()
    controls = ~adata.var["is_de"]
    rc.tl.analyze(adata, "condition", strategy="sva0", method="ruv4", controls=controls, n_sv=2)
    with pytest.raises(rc.InputError, match="same controls="):
        rc.tl.sensitivity(adata)
    rc.tl.sensitivity(adata, controls=controls)
    by_count = rc.get.sensitivity(adata).query("change == 'n_sv'").set_index("n_sv")
    assert list(by_count.index) == list(range(7))
    assert by_count["stat_correlation"][2] == pytest.approx(1)


@pytest.mark.parametrize("change", ["genes", "covariate", "surrogates"])
def test_an_analysis_that_cannot_be_reproduced_raises(change):
    adata = get_analysed_study()[:, : 300 if change == "genes" else None].copy()
    if change == "covariate":
        adata.obs["batch"] = adata.obs["batch"].to_numpy()[np.random.default_rng(0).permutation(24)]
    if change == "surrogates":
        rc.tl.surrogate_variables(adata, "condition", n_sv=1)
    with pytest.raises(rc.StaleResultError):
        rc.tl.sensitivity(adata)


def test_the_table_is_stale_once_the_analysis_is_run_again():
    adata = get_analysed_study().copy()
    rc.tl.differential_expression(
        adata, "condition", covariates=rc.get.covariates(adata), reference="treated"
    )
    with pytest.raises(rc.StaleResultError, match="sensitivity again"):
        rc.get.sensitivity(adata)


@pytest.mark.parametrize(
    "options",
    [{"covariates": "batch"}, {"covariates": "donor"}, {"block": "donor"}, {"log_input": True}],
    ids=str,
)
def test_each_sample_or_block_left_out_matches_a_separate_test(options):
    adata = make_two_groups(5, n_genes=300, log_fc=0.6)
    adata.obs["batch"] = list("xyxyxyxyxz")
    adata.obs["depth"] = adata.X.sum(axis=1)
    adata.X = np.log2(adata.X + 1.0) if "log_input" in options else adata.X
    normalization = None if "log_input" in options else "depth"
    options = options | {"normalization": normalization, "filter_genes": False, "n_jobs": 1}
    rc.tl.differential_expression(adata, "arm", **options)
    rc.tl.sensitivity(adata, n_sv=[], n_jobs=1)
    change, units = ("block", adata.obs["donor"]) if "block" in options else ("sample", adata.obs_names)
    table = rc.get.sensitivity(adata)
    rows = table[table["change"] == change]
    assert list(rows["term"]) == list(units.unique())
    for _, row in rows.iterrows():
        subset = adata[units != row["term"]].copy()
        rc.tl.differential_expression(subset, "arm", **options)
        assert_row_matches(row, subset, get_discoveries(adata))
        statistics = [rc.get.statistics(study).iloc[0] for study in (subset, adata)]
        assert row["stat_correlation"] == pytest.approx(statistics[0].corr(statistics[1]))


def test_a_comparison_that_needs_the_sample_has_its_reason():
    adata = make_two_groups(3)
    adata.obs.loc["s5", "arm"] = "c"
    rc.tl.differential_expression(adata, "arm")
    rc.tl.sensitivity(adata, n_sv=[])
    rows = rc.get.sensitivity(adata).query("term == 's5'").set_index("contrast")
    assert rows["n_discoveries"]["b vs a"] > 0
    assert np.isnan(rows["n_discoveries"]["c vs a"])
    assert "cannot be estimated" in rows["reason"]["c vs a"]
    adata = adata[:4].copy()
    rc.tl.differential_expression(adata, "arm")
    rc.tl.sensitivity(adata, n_sv=[])
    assert list(rc.get.sensitivity(adata).query("reason != ''")["term"]) == ["s3"]


def test_the_most_influential_are_left_out_first_and_drawn_first():
    adata = make_two_groups(8, log_fc=0.7)
    add_sample_noise(adata, 5, 1.5)
    rc.tl.differential_expression(adata, "arm")
    rc.tl.sensitivity(adata, n_sv=[0], n_left_out=1)
    rows = rc.get.sensitivity(adata).query("change == 'sample'")
    assert list(rows.dropna()["term"]) == ["s5"]
    assert rows["reason"].str.contains("n_left_out").sum() == 15
    rc.tl.sensitivity(adata, n_sv=[0])
    ax = rc.pl.sensitivity(adata).axes[2]
    assert get_row_labels(ax)[0] == "s5"
    assert ax.containers[1][0].get_width() == rows.dropna()["n_gained"].item() > 0
    rc.tl.sensitivity(adata, n_sv=[0], n_left_out=0)
    assert "sample" not in set(rc.get.sensitivity(adata)["change"])
    assert len(rc.pl.sensitivity(adata).axes) == 2


def test_samples_of_a_composition_are_left_out_too():
    adata = make_two_groups(5, n_genes=20)
    adata.X[:, 3] = 0
    adata.uns["cell_counts"] = True
    rc.tl.differential_expression(adata, "arm")
    rc.tl.sensitivity(adata, n_sv=[])
    rows = rc.get.sensitivity(adata).query("change == 'sample'")
    assert list(rows["residual_df"]) == [7] * 10
    assert rows["stat_correlation"].between(0.9, 0.99999).all()
