"""Interactions between options and roles."""

import numpy as np
import pandas as pd
import pytest
from analysis_cases import drop_variant_columns
from anndata import AnnData

import rnacov as rc

N_GENES = 300
CONDITION = np.repeat(["a", "b"], 12)


def simulate_study(effects=0.0, **columns):
    rng = np.random.default_rng(1)
    obs = pd.DataFrame(columns).rename(index=str)
    log_means = rng.uniform(5, 10, N_GENES) + rng.normal(0, 0.25, (len(obs), N_GENES)) + effects
    return AnnData(rng.poisson(2**log_means), obs=obs)


def draw_effects(variable):
    return np.outer(variable, np.random.default_rng(2).normal(size=N_GENES))


def test_with_a_threshold_a_group_without_the_reference_level_is_skipped():
    adata = simulate_study(dose=list("aabbccbbbccc"), tissue=np.repeat(["liver", "lung"], 6))
    with pytest.warns(UserWarning, match="lung: b vs a cannot be tested. No sample has the level 'a'"):
        rc.tl.differential_expression(adata, "dose", groupby="tissue", min_log_fc=0.5, n_jobs=1)
    assert set(rc.get.results(adata)["group"]) == {"liver"}


def test_an_interaction_with_the_primary_is_no_candidate():
    sex = np.tile(["f", "m"], 12)
    adata = simulate_study(draw_effects((sex == "m") & (CONDITION == "b")), condition=CONDITION, sex=sex)
    rc.tl.analyze(
        adata, "condition", covariates="sex", candidates="~condition:sex", n_sv=0, n_replicates=10, n_jobs=1
    )
    assert rc.get.covariates(adata) == ["sex"]
    assert "uses the primary" in rc.get.selection(adata)["reason"].item()


def test_stored_surrogates_count_as_estimates_in_a_strategy_too():
    adata = simulate_study(draw_effects(np.random.default_rng(3).normal(size=24)), condition=CONDITION)
    rc.tl.surrogate_variables(adata, "condition", n_sv=1, n_jobs=1)
    rc.tl.differential_expression(adata, "condition", covariates="sv1", n_jobs=1)
    rc.tl.analyze(adata, "condition", covariates="sv1", strategy="fsr", key_added="again", n_jobs=1)
    pd.testing.assert_frame_equal(
        drop_variant_columns(rc.get.results(adata, key="again")), rc.get.results(adata)
    )


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_adjustment_that_leaves_no_between_block_df_raises():
    donor = np.repeat(np.arange(4), 6)
    age, weight = np.array([1.0, -1, 0, 0])[donor], np.array([0.0, 0, 1, -1])[donor]
    adata = simulate_study(draw_effects(age), condition=CONDITION, donor=donor, age=age)
    # Almost constant within donors, like a surrogate associated with the donors.
    adata.obs["weight"] = weight + np.random.default_rng(4).normal(0, 0.01, 24)
    options = {"block": "donor", "n_jobs": 1}
    rc.tl.differential_expression(adata, "condition", covariates="age", **options)
    with pytest.raises(rc.DesignError, match="none is an independent replicate"):
        rc.tl.differential_expression(adata, "condition", covariates=["age", "weight"], **options)


def test_whether_time_courses_differ_is_the_test_of_the_centred_spline():
    time = np.tile([0.0, 1, 2, 4, 8, 12], 4)
    adata = simulate_study(draw_effects(time / 12 * (CONDITION == "b")), condition=CONDITION, time=time)
    # Both span the same curves, but the second has no constant among its columns.
    splines = {"plain": "cr(time, df=4)", "centred": "cr(time, df=3, constraints='center')"}
    for key, spline in splines.items():
        main_effects = ["condition", f"~{spline}"]
        rc.tl.differential_expression(
            adata, f"~condition:{spline}", covariates=main_effects, key_added=key, n_jobs=1
        )
    np.testing.assert_allclose(adata.varm["plain_de"]["stat"], adata.varm["centred_de"]["stat"], rtol=1e-6)
