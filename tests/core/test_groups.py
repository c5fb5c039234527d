"""`groupby`: a separate analysis for each level."""

import logging
import re

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from analysis_cases import (
    CANDIDATES,
    assert_same_frames,
    drop_variant_columns,
    get_results_by_gene,
    make_tissue_study,
)
from scipy.stats import false_discovery_control
from shared_data import read_shared

import rnacov as rc

TISSUES = ["gut", "skin/hair", "lung"]
SELECTION_OPTIONS = {"candidates": CANDIDATES, "n_replicates": 10}


def subset_tissue(tissue):
    adata = make_tissue_study()
    return adata[adata.obs["tissue"] == tissue].copy()


@pytest.mark.parametrize("options", [{}, {"strategy": "svaall_fsr"}, {"block": "donor", "robust": True}])
def test_each_group_is_analysed_as_if_alone(options):
    adata = make_tissue_study()
    rc.tl.analyze(adata, "dose", groupby="tissue", **SELECTION_OPTIONS, **options)
    assert adata.uns["de"]["groups"]["n_genes"].nunique() > 1
    for tissue in TISSUES:
        separate = subset_tissue(tissue)
        rc.tl.analyze(separate, "dose", **SELECTION_OPTIONS, **options)
        assert_same_frames(
            get_results_by_gene(adata, group=tissue).drop(columns="global_adj_p_value"),
            get_results_by_gene(separate),
            1e-9,
        )
        assert_same_frames(rc.get.selection(adata, group=tissue), rc.get.selection(separate), 1e-9)
        surrogates = rc.get.surrogate_variables(adata, group=tissue)
        assert_same_frames(surrogates, rc.get.surrogate_variables(separate), 1e-9)
        assert rc.get.covariates(adata)[tissue] == rc.get.covariates(separate)
        for layer in "log_cpm", "voom_weights":
            np.testing.assert_allclose(
                adata[separate.obs_names].layers[layer], separate.layers[layer], rtol=1e-9
            )


@pytest.mark.parametrize(
    ("function", "options", "layer"),
    [
        (rc.pp.log_cpm, {}, "log_cpm"),
        (rc.pp.voom, {"primary": "dose"}, "voom_weights"),
        (rc.pp.remove_effects, {"primary": "dose", "covariates": ["batch"]}, "adjusted"),
    ],
)
def test_preprocessing_takes_each_group_alone(function, options, layer):
    adata = make_tissue_study()
    function(adata, groupby="tissue", **options)
    for separate in map(subset_tissue, TISSUES):
        function(separate, **options)
        np.testing.assert_allclose(adata[separate.obs_names].layers[layer], separate.layers[layer], rtol=1e-9)


def test_the_filter_keeps_genes_that_pass_in_any_group():
    adata, subsets = make_tissue_study(), list(map(subset_tissue, TISSUES))
    rc.pp.filter_genes(adata, "dose", groupby="tissue")
    for separate in subsets:
        rc.pp.filter_genes(separate, "dose")
    assert set(adata.var_names) == set().union(*(separate.var_names for separate in subsets))
    assert adata.n_vars > min(separate.n_vars for separate in subsets)


def test_the_single_functions_chain_with_terms_for_each_group():
    chained, combined = make_tissue_study(), make_tissue_study()
    rc.tl.analyze(combined, "dose", groupby="tissue", strategy="fsr_sva", **SELECTION_OPTIONS)
    rc.tl.select_covariates(chained, "dose", groupby="tissue", **SELECTION_OPTIONS)
    rc.tl.surrogate_variables(
        chained, "dose", groupby="tissue", covariates=rc.get.covariates(chained), method="irw"
    )
    rc.tl.differential_expression(chained, "dose", groupby="tissue", covariates=rc.get.covariates(chained))
    assert len(set(map(tuple, rc.get.covariates(chained).values()))) > 1
    assert_same_frames(
        get_results_by_gene(chained), drop_variant_columns(get_results_by_gene(combined)), 1e-6
    )


def test_p_values_are_adjusted_within_each_test_and_across_groups():
    adata = make_tissue_study()
    rc.tl.differential_expression(adata, "dose", groupby="tissue")
    results = rc.get.results(adata)
    assert len(results.groupby(["group", "contrast"])) == 9
    for column, family in ("adj_p_value", ["group", "contrast"]), ("global_adj_p_value", "contrast"):
        expected = results.groupby(family)["p_value"].transform(false_discovery_control)
        np.testing.assert_allclose(results[column], expected)
    assert results["p_value"].is_monotonic_increasing


@pytest.mark.parametrize(("defect", "reason"), [("one_level", "nothing to compare"), ("empty", "no counts")])
def test_a_group_that_cannot_be_fitted_is_skipped_with_its_reason(defect, reason):
    adata, intact = make_tissue_study(), make_tissue_study()
    is_gut = (adata.obs["tissue"] == "gut").to_numpy()
    if defect == "one_level":
        adata.obs.loc[is_gut, "condition"] = "control"
    else:
        adata.X[is_gut.argmax()] = 0
    with pytest.warns(rc.RnacovWarning, match=f"gut: .*{reason}"):
        rc.tl.analyze(adata, "condition", groupby="tissue", **SELECTION_OPTIONS)
    rc.tl.analyze(intact, "condition", groupby="tissue", **SELECTION_OPTIONS)

    groups = adata.uns["de"]["groups"].set_index("group")
    assert groups["status"].to_dict() == {"gut": "skipped", "skin/hair": "ok", "lung": "ok"}
    assert reason in groups.loc["gut", "reason"]
    assert set(rc.get.results(adata)["group"]) == set(rc.get.covariates(adata)) == {"skin/hair", "lung"}
    np.testing.assert_array_equal(np.isnan(adata.layers["log_cpm"]).any(axis=1), is_gut)
    actual, expected = (get_results_by_gene(study, group="lung")["p_value"] for study in (adata, intact))
    pd.testing.assert_series_equal(actual, expected)
    with pytest.raises(rc.InputError, match=reason):
        rc.get.results(adata, group="gut")


@pytest.mark.parametrize(
    ("absent", "tested"), [("low", ["high vs none", "dose (F test)"]), ("none", ["dose (F test)"])]
)
def test_a_contrast_with_an_absent_level_is_skipped_in_that_group_only(absent, tested):
    adata = make_tissue_study()
    adata = adata[(adata.obs["tissue"] != "gut") | (adata.obs["dose"] != absent)].copy()
    with pytest.warns(rc.RnacovWarning, match=f"gut: low vs none: The contrast was skipped.*{absent}"):
        rc.tl.differential_expression(adata, "dose", groupby="tissue")
    tests = adata.uns["de"]["tests"]
    assert list(tests.query("group == 'gut' and status == 'ok'")["contrast"]) == tested
    assert set(tests.query("status == 'skipped'")["group"]) == {"gut"}

    # What is left of the F test is the square of the one comparison.
    separate = adata[adata.obs["tissue"] == "gut"].copy()
    rc.tl.differential_expression(separate, "dose")
    actual = get_results_by_gene(adata, group="gut").loc["dose (F test)", "stat"]
    np.testing.assert_allclose(actual, get_results_by_gene(separate)["stat"] ** 2)


def test_no_group_that_can_be_fitted_is_an_error():
    adata = make_tissue_study()
    adata.obs["same"] = adata.obs["tissue"]
    with pytest.raises(rc.DesignError, match="No group can be fitted"):
        rc.tl.differential_expression(adata, "same", groupby="tissue")
    assert "de" not in adata.uns


@pytest.mark.parametrize("function", [rc.tl.differential_expression, rc.tl.analyze])
def test_interferon_raises_isg15_in_every_cell_type(function):
    bulk = rc.pp.pseudobulk(read_shared("kang_ifnb"), "sample_id", groupby="cell_type")
    function(bulk, "condition", covariates=["donor"], groupby="cell_type")
    top_genes = rc.get.results(bulk).groupby("group").head(20).query("variable == 'ISG15' and log_fc > 0")
    assert len(top_genes) == bulk.obs["cell_type"].nunique() == 5


def make_many_groups():
    """Return eight cell types of 6 v 6 samples. Three have few samples, unequal cells or few cells."""
    rng = np.random.default_rng(0)
    obs = pd.MultiIndex.from_product(
        [[f"type {n}" for n in range(8)], ["a", "b"], range(6)], names=["kind", "arm", "number"]
    ).to_frame(index=False)
    obs["n_cells"] = np.select(
        [(obs["kind"] == "type 1") & (obs["arm"] == "b"), obs["kind"] == "type 2"], [1000, 12], 100
    )
    obs = obs.query("kind != 'type 0' or arm == 'a' or number < 2").rename(index=str)
    means = np.tile(rng.lognormal(5, 1, 150), (len(obs), 1))
    means[((obs["kind"] == "type 7") & (obs["arm"] == "b")).to_numpy(), :20] *= 4
    return ad.AnnData(rng.poisson(rng.gamma(30, means / 30)), obs.assign(twin=obs["arm"]))


def test_many_groups_give_one_table_and_one_warning(caplog):
    adata = make_many_groups()
    with caplog.at_level(logging.INFO, "rnacov"), pytest.warns(rc.RnacovWarning) as caught:
        rc.tl.analyze(adata, "arm", candidates=["twin"], groupby="kind", assume="randomized", n_jobs=1)
    [warning] = [str(record.message) for record in caught if "'twin'" in str(record.message)]
    assert all(f"type {n}" in warning for n in range(8))
    assert adata.uns["de"]["groups"]["warnings"].str.contains("'twin'").all()
    [table] = [message for message in caplog.messages if message.startswith("8 groups")]
    assert len(caplog.text.splitlines()) <= 14
    discovery_count = (rc.get.results(adata, group="type 7")["adj_p_value"] <= 0.05).sum()
    assert discovery_count >= 20
    assert re.search(rf"type 7 +12 +150 .* {discovery_count} \(plain", table)


def test_many_groups_that_are_skipped_for_one_reason_give_one_line(tmp_path):
    adata = make_many_groups()
    adata.obs.loc[adata.obs["kind"].between("type 1", "type 5"), "arm"] = "a"
    with pytest.warns(rc.RnacovWarning, match=r"skipped.\n  type 1, .*type 5: .*nothing to compare[^\n]*$"):
        rc.tl.differential_expression(adata, "arm", groupby="kind", n_jobs=1)
    adata.write_h5ad(tmp_path / "bulk.h5ad")
    assert list(ad.read_h5ad(tmp_path / "bulk.h5ad").uns["de"]["groups"]["caution"])[1:] == [""] * 7


def test_small_groups_are_stored_logged_and_drawn(caplog):
    adata = make_many_groups()
    with caplog.at_level(logging.INFO, "rnacov"):
        rc.tl.differential_expression(adata, "arm", groupby="kind", n_jobs=1)
    expected = [
        "few samples (2 in 'b')",
        "unequal cells (100 a sample in 'a', 1,000 in 'b')",
        "few cells (12 a sample in 'a')",
    ]
    assert list(adata.uns["de"]["groups"]["caution"]) == [*expected, *[""] * 5]
    assert all(caution in caplog.text for caution in expected)
    figure = rc.pl.groups(adata)
    assert [text.get_text() for text in figure.axes[-1].texts][:3] == expected
    plt.close(figure)
