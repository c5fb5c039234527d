"""Invariance and equivariance of an analysis under changes of order, units, coding and cores."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from analysis_cases import (
    CANDIDATES,
    assert_same_analysis,
    assert_same_frames,
    drop_variant_columns,
    get_results_by_gene,
    make_small_study,
    make_tissue_study,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import rnacov as rc

SETTINGS = {
    "joint": {},
    "fsr_sva": {"strategy": "fsr_sva"},
    "svaall_fsr": {"strategy": "svaall_fsr"},
    "sva0": {"strategy": "sva0", "method": "two_step"},
    "noise": {"strategy": "fsr", "pseudo_variables": "noise", "estimator": "er", "normalization": "rle"},
    "permutation": {"strategy": "fsr", "pseudo_variables": "orthogonal_permutation"},
    "block": {"block": "donor", "robust": True, "sample_weights": True},
}
TOLERANCE = 1e-6
parametrize_settings = pytest.mark.parametrize("setting", SETTINGS)
few_examples = settings(max_examples=8, deadline=None, derandomize=True, database=None)


def run_analysis(adata, setting, **options):
    options = {"candidates": CANDIDATES, "n_replicates": 10, "n_jobs": 1} | SETTINGS[setting] | options
    rc.tl.analyze(adata, "dose", **options)
    return adata


@cache
def get_baseline(setting):
    return run_analysis(make_small_study(), setting)


def get_permutation(size):
    return np.random.default_rng(1).permutation(size)


@parametrize_settings
def test_the_baseline_selects_covariates_and_has_discoveries(setting):
    assert rc.get.covariates(get_baseline(setting))
    assert (rc.get.results(get_baseline(setting))["adj_p_value"] <= 0.05).any()


@parametrize_settings
def test_sample_order(setting):
    assert_same_analysis(
        run_analysis(make_small_study()[get_permutation(24)].copy(), setting),
        get_baseline(setting),
        TOLERANCE,
    )


@parametrize_settings
def test_gene_order(setting):
    result = run_analysis(make_small_study()[:, get_permutation(400)].copy(), setting)
    assert_same_analysis(result, get_baseline(setting), TOLERANCE)
    for layer in "log_cpm", "voom_weights":
        expected = get_baseline(setting).layers[layer][:, get_permutation(400)]
        np.testing.assert_allclose(result.layers[layer], expected, rtol=TOLERANCE)


@parametrize_settings
@pytest.mark.parametrize("mechanism", ["reference", "categories"])
def test_the_reference_level_only_flips_signs(setting, mechanism):
    adata, before = make_small_study(), get_baseline(setting)
    if mechanism == "categories":
        adata.obs["dose"] = adata.obs["dose"].cat.reorder_categories(["high", "none", "low"])
    run_analysis(adata, setting, reference="high" if mechanism == "reference" else None)
    assert_same_frames(rc.get.selection(adata), rc.get.selection(before), TOLERANCE)
    assert_same_frames(
        get_results_by_gene(adata).loc["dose (F test)"],
        get_results_by_gene(before).loc["dose (F test)"],
        TOLERANCE,
    )
    flipped = get_results_by_gene(adata).loc["none vs high"].copy()
    flipped[["log_fc", "log_fc_plain", "stat"]] *= -1
    flipped[["log_fc_low", "log_fc_high"]] = -flipped[["log_fc_high", "log_fc_low"]].to_numpy()
    assert_same_frames(flipped, get_results_by_gene(before).loc["high vs none"], TOLERANCE)


@parametrize_settings
def test_the_units_of_candidates(setting):
    adata = make_small_study()
    adata.obs["rin"] = adata.obs["rin"] * 1e-9
    adata.obs["age"] = adata.obs["age"] * 365.25 + 1e6
    assert_same_analysis(run_analysis(adata, setting), get_baseline(setting), TOLERANCE)


@parametrize_settings
def test_the_direction_and_first_level_of_candidates(setting):
    adata = make_small_study()
    adata.obs["rin"] = 10 - adata.obs["rin"]
    for name in "batch", "lane", "sex":
        adata.obs[name] = adata.obs[name].cat.reorder_categories(adata.obs[name].cat.categories[::-1])
    assert_same_analysis(run_analysis(adata, setting), get_baseline(setting), TOLERANCE)


@parametrize_settings
def test_n_jobs_gives_identical_results(setting):
    assert_same_analysis(run_analysis(make_small_study(), setting, n_jobs=3), get_baseline(setting))


def test_n_jobs_gives_identical_results_in_every_group():
    serial, parallel = (
        run_analysis(make_tissue_study(), "joint", groupby="tissue", n_jobs=n_jobs) for n_jobs in (1, 2)
    )
    assert_same_analysis(serial, parallel)


def test_the_seed_determines_the_draws():
    def draw_pseudo_variables(rng):
        return run_analysis(make_small_study(), "noise", rng=rng).uns["covariates"]["pseudo"]

    assert draw_pseudo_variables(np.random.default_rng(5)).equals(
        draw_pseudo_variables(np.random.default_rng(5))
    )
    assert not draw_pseudo_variables(1).equals(get_baseline("noise").uns["covariates"]["pseudo"])


def test_analyze_equals_its_three_steps():
    adata = make_small_study()
    rc.tl.select_covariates(adata, "dose", candidates=CANDIDATES, n_replicates=10)
    rc.tl.surrogate_variables(adata, "dose", covariates=rc.get.covariates(adata), method="irw")
    rc.tl.differential_expression(adata, "dose", covariates=rc.get.covariates(adata))
    combined = get_baseline("fsr_sva")
    assert_same_frames(rc.get.selection(adata), rc.get.selection(combined), TOLERANCE)
    assert_same_frames(rc.get.surrogate_variables(adata), rc.get.surrogate_variables(combined), TOLERANCE)
    assert_same_frames(
        get_results_by_gene(adata), drop_variant_columns(get_results_by_gene(combined)), TOLERANCE
    )


@few_examples
@given(power=st.integers(-100, 100), sign=st.sampled_from([-1, 1]), shift=st.floats(-1000, 1000))
def test_the_units_of_a_continuous_primary_only_scale_its_effect(power, sign, shift):
    adata, scale = make_small_study(), sign * 10.0**power
    adata.obs["rescaled"] = (adata.obs["rin"] + shift) * scale
    tables = []
    for primary in "rin", "rescaled":
        rc.tl.differential_expression(adata, primary, covariates=["condition", "batch"])
        tables.append(pd.DataFrame(adata.varm["de"]).copy())
    tables[1][["log_fc", "se", "stat"]] *= [scale, abs(scale), sign]
    assert_same_frames(*tables, TOLERANCE)


@pytest.mark.parametrize("first", ["a", "b"])
def test_a_candidate_that_marks_one_level_is_associated_with_the_primary_in_any_level_order(first):
    adata = rc.datasets.simulated(n_genes=200)[:12].copy()
    levels = np.repeat(list("abcdef"), 2)
    adata.obs["arm"] = pd.Categorical(levels, sorted("abcdef", key=lambda level: level != first))
    adata.obs["marker"] = np.append((levels[:-1] == "a") * 1.0, np.nan)
    with pytest.raises(rc.DesignError, match="'marker' is associated with the primary"):
        rc.tl.select_covariates(adata, "arm", candidates=["marker"])
