"""The weights of latent factors, the tests that they give, and their storage."""

import numpy as np
import pandas as pd
import pytest
from analysis_cases import drop_variant_columns
from latent_cases import (
    N_GENES,
    compute_fdp,
    count_true_and_false_discoveries,
    draw_confounded_factor,
    draw_sparse_effects,
    make_latent_batch_study,
    make_log_study,
    make_two_group_study,
    run_analysis,
)
from shared_data import read_shared

import rnacov as rc
from rnacov._analyses.surrogates import factor_weights

pytestmark = pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")


def get_weights(adata):
    return adata.uns["sva"]["factors"]["weight"].to_numpy()


def make_partial_study(seed=0, level_count=2, sample_count=24):
    """Return a study whose dense effects give its two weak factors weights between 0 and 1."""
    rng = np.random.default_rng(seed)
    codes = np.arange(sample_count) * level_count // sample_count
    effects = rng.normal(0, 0.45, (level_count, 1000)) * np.where(np.arange(1000) < 100, 6, 1)
    factors = rng.normal(size=(sample_count, 2)) + 0.5 * (codes == 0)[:, None]
    values = effects[codes] + factors @ rng.normal(0, 0.4, (2, 1000)) + rng.normal(size=(sample_count, 1000))
    return make_log_study(values, treated=np.array(list("abcd"))[codes], age=rng.normal(size=sample_count))


def assert_partial_weights(adata):
    assert ((get_weights(adata) > 0) & (get_weights(adata) < 1)).any()


def test_an_effect_that_many_factors_mediate_is_retained():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(60, 12)) + 1.2 * (np.arange(60) >= 30)[:, None]
    adata = run_analysis(
        make_two_group_study(factors @ rng.normal(size=(12, N_GENES)), np.zeros(N_GENES), rng)
    )
    counts = rc.get.summary(adata).iloc[0]
    assert counts["n_discoveries"] >= 0.95 * counts["n_plain"] > 500
    assert counts["n_strict"] < 10


def test_a_batch_is_removed_beside_dense_effects_that_vary_between_samples():
    rng = np.random.default_rng(0)
    effects = draw_sparse_effects(rng, size=3, proportion=0.6)
    batch = np.outer(draw_confounded_factor(16, 0.5, rng), rng.normal(0, 3, N_GENES))
    # The affected genes vary together between samples, each with a slope of its own.
    response = np.outer(draw_confounded_factor(16, 0, rng), effects * rng.normal(0.1, 0.3, N_GENES))
    adata = run_analysis(make_two_group_study(batch + response, effects, rng))
    np.testing.assert_array_equal(get_weights(adata), [1, 0])
    errors = adata.varm["de"][["log_fc", "log_fc_plain"]].sub(effects, axis=0).std()
    assert errors["log_fc"] < 0.3 * errors["log_fc_plain"]


@pytest.mark.parametrize("seed", range(2))
def test_a_confounder_is_removed_beside_sparse_effects(seed):
    rng = np.random.default_rng(seed)
    batch = np.outer(draw_confounded_factor(60, 0.6, rng), rng.normal(size=N_GENES))
    adata = run_analysis(make_two_group_study(batch, draw_sparse_effects(rng, proportion=0.02), rng))
    assert compute_fdp(adata, "adj_p_value_plain") > 0.9
    assert compute_fdp(adata) < 0.15
    assert count_true_and_false_discoveries(adata)[0] > 20


def test_one_extreme_gene_does_not_make_a_mediator_a_confounder():
    rng = np.random.default_rng(0)
    pathway = np.outer(draw_confounded_factor(40, 0.8, rng), rng.normal(size=N_GENES))
    counts = rc.get.summary(run_analysis(make_two_group_study(pathway, 50 * np.eye(N_GENES)[0], rng))).iloc[0]
    assert counts["n_discoveries"] == counts["n_plain"] > 500


def test_a_response_that_the_drugs_of_a_screen_share_is_retained():
    rng = np.random.default_rng(0)
    drugs = np.repeat(np.arange(30), 3)
    toxicity = rng.normal(0, 1.5, 30)[drugs] + rng.normal(size=90)
    specific = rng.normal(0, 5, (30, 500)) * (rng.random((30, 500)) < 0.02)
    values = np.outer(toxicity, rng.normal(size=500)) + specific[drugs] + rng.normal(size=(90, 500))
    counts = rc.get.summary(run_analysis(make_log_study(values, treated=[f"d{drug}" for drug in drugs])))
    assert counts["n_shared"].sum() >= 0.95 * counts["n_plain"].sum() > 1000


def test_the_weight_rises_smoothly_with_the_direct_effects():
    weights = []
    for size in np.linspace(0.4, 1.6, 13):
        rng = np.random.default_rng(0)
        batch = np.outer(draw_confounded_factor(20, 0.6, rng), rng.normal(size=N_GENES))
        adata = make_two_group_study(batch, draw_sparse_effects(rng, size=size), rng)
        rc.tl.surrogate_variables(adata, "treated", log_input=True, n_jobs=1)
        weights.append(get_weights(adata).item())
    assert (weights[0], weights[-1]) == (0, 1)
    assert 0 <= np.diff(weights).min() <= np.diff(weights).max() < 0.6


@pytest.mark.parametrize("level_count", [2, 4])
def test_weights_near_zero_give_the_plain_test(level_count, monkeypatch):
    monkeypatch.setattr(factor_weights, "_apply_margin", lambda weights: np.full_like(weights, 1e-9))
    adata = run_analysis(make_partial_study(level_count=level_count))
    assert rc.get.covariates(adata) == ["sv1", "sv2"]
    results = rc.get.results(adata)
    np.testing.assert_allclose(results["adj_p_value"], results["adj_p_value_plain"], rtol=1e-4)


def test_the_f_test_with_partial_weights_does_not_depend_on_the_reference(monkeypatch):
    monkeypatch.setattr(factor_weights, "_apply_margin", lambda weights: np.full_like(weights, 0.5))
    tables = []
    for reference in "a", "c":
        adata = make_partial_study(level_count=4)
        adata.X = np.random.default_rng(0).poisson(50 * 1.2**adata.X)
        rc.tl.analyze(adata, "treated", reference=reference, n_jobs=1)
        assert_partial_weights(adata)
        tables.append(rc.get.results(adata).query("log_fc.isna()").set_index("variable").sort_index()["stat"])
    np.testing.assert_allclose(*tables, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"assume": "confounded"}, {"n_sv": 2}])
@pytest.mark.parametrize("has_record", [True, False])
def test_the_stored_surrogates_rebuild_the_model(options, has_record):
    adata = make_partial_study()
    rebuilt = adata if has_record else adata.copy()
    run_analysis(adata, covariates="age", **options)
    assert_partial_weights(adata)
    expected = drop_variant_columns(rc.get.results(adata))
    covariates = rc.get.covariates(adata)
    rebuilt.obs[covariates] = adata.obs[covariates]
    rc.tl.differential_expression(rebuilt, "treated", covariates=covariates, log_input=True, n_jobs=1)
    pd.testing.assert_frame_equal(rc.get.results(rebuilt), expected, rtol=1e-6)


def test_each_group_keeps_its_own_weights():
    values = np.vstack([make_partial_study(seed).X for seed in range(2)])
    adata = make_log_study(values, treated=np.arange(48) % 24 >= 12, tissue=np.repeat(["liver", "lung"], 24))
    run_analysis(adata, groupby="tissue")
    assert adata.uns["sva"]["factors"].groupby("group")["weight"].sum().nunique() == 2
    expected = rc.get.results(adata, group="lung")["p_value"]
    covariates = rc.get.covariates(adata)
    options = {"log_input": True, "n_jobs": 1, "key_added": "rebuilt"}
    lung = adata[24:].copy()
    rc.tl.differential_expression(lung, "treated", covariates=covariates["lung"], **options)
    rc.tl.differential_expression(adata, "treated", covariates=covariates, groupby="tissue", **options)
    np.testing.assert_allclose(rc.get.results(lung, key="rebuilt")["p_value"], expected, rtol=1e-6)
    np.testing.assert_allclose(
        rc.get.results(adata, key="rebuilt", group="lung")["p_value"], expected, rtol=1e-6
    )


def test_factors_of_a_paired_design_are_the_same_with_a_block_and_with_a_covariate():
    adata = make_latent_batch_study(0.5)
    adata.obs["donor"] = np.tile(list("abcdefghij"), 2)
    rng = np.random.default_rng(1)
    adata.X += np.tile(rng.normal(size=(10, 3)) @ rng.normal(size=(3, N_GENES)), (2, 1))
    fixed = run_analysis(adata.copy(), covariates="donor")
    run_analysis(adata, block="donor")
    assert rc.get.covariates(adata) == ["sv1"]
    assert np.corrcoef(adata.varm["de"]["stat"], fixed.varm["de"]["stat"])[0, 1] > 0.99
    assert compute_fdp(adata) < 0.1


def test_the_strict_column_of_a_paired_response_is_the_same_with_a_block_and_with_a_covariate():
    adata = read_shared("pdc_rhinovirus")[:, ::5].copy()
    counts = []
    for options in {"covariates": "donorID"}, {"block": "donorID", "random_slopes": False}:
        rc.tl.analyze(adata, "virus", **options)
        counts.append(rc.get.summary(adata)["n_strict"].item())
    assert counts[0] > 500
    assert counts[1] == pytest.approx(counts[0], rel=0.1)


def test_lrrn3_falls_with_age_in_a_cohort():
    adata = read_shared("covid_leukocytes")
    rc.tl.analyze(adata, "age", covariates=["disease", "sex", "icu"], missing="drop")
    counts = rc.get.summary(adata).iloc[0]
    assert counts["n_shared"] >= 0.9 * counts["n_plain"] > 500
    assert adata.varm["de"].loc["LRRN3", "adj_p_value"] <= 0.05
    assert adata.varm["de"].loc["LRRN3", "log_fc"] < 0


def test_the_methods_text_describes_the_weights():
    assert "estimated weight from 0 to 1" in rc.get.methods(run_analysis(make_partial_study()))
    assert "interpolated" not in rc.get.methods(run_analysis(make_partial_study(), assume="randomized"))


def test_genes_with_a_slope_of_their_own_are_classified_as_null():
    rng = np.random.default_rng(0)
    loadings = rng.normal(0, 3, N_GENES)
    signal = np.outer(draw_confounded_factor(12, 0.3, rng), loadings)
    signal += np.outer(np.arange(12) >= 6, loadings * rng.normal(0, 0.15, N_GENES))
    adata = run_analysis(make_two_group_study(signal, draw_sparse_effects(rng, size=5), rng), n_sv=1)
    assert adata.varm["sva"]["weight"][(adata.var["effect"] == 0) & (np.abs(loadings) > 4.5)].mean() > 0.85


def test_dense_effects_along_a_weak_factor_are_retained_with_an_integer_n_sv():
    rng = np.random.default_rng(0)
    loadings = rng.normal(0, 0.3, N_GENES)
    effects = rng.normal(0, 0.6, N_GENES) + loadings
    signal = np.outer(draw_confounded_factor(20, 0, rng), loadings)
    adata = run_analysis(make_two_group_study(signal, effects, rng), n_sv=1)
    assert np.polyfit(loadings, adata.varm["de"]["log_fc"], 1)[0] > 0.5
