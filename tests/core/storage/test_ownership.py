"""A call replaces its own slots and no others, and does so atomically."""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from input_cases import FAST_OPTIONS, assert_unchanged, make_study, run_plain_test

import rnacov as rc
from rnacov._analyses.strategies import step as strategies
from rnacov._core import runner as _run
from rnacov._core.storage import manifest

SUBSETS = {
    "whole": np.s_[:, :],
    "reordered": np.s_[::-1, ::-1],
    "samples": np.s_[4:, :],
    "genes": np.s_[:, 50:],
}


def run_analysis(adata, n_sv=2, primary="condition", **options):
    rc.tl.analyze(adata, primary, candidates=["rin"], n_sv=n_sv, **FAST_OPTIONS, **options)
    return adata


@pytest.fixture
def analyzed():
    return run_analysis(make_study(), 3)


@pytest.fixture
def forbid_computation(monkeypatch):
    return lambda: monkeypatch.setattr(
        _run, "prepare_group", lambda *_, **__: pytest.fail("The computation has started.")
    )


def test_the_guard_against_computation_can_fail(forbid_computation):
    forbid_computation()
    with pytest.raises(pytest.fail.Exception, match="The computation has started"):
        run_analysis(make_study())


@pytest.mark.parametrize("subset", [*SUBSETS.values(), np.s_[4:, 50:]])
def test_a_rerun_removes_its_obsolete_columns(analyzed, subset):
    adata = run_analysis(analyzed[subset].copy())
    assert [name for name in adata.obs if name.startswith("sv")] == ["sv1", "sv2"]


def test_a_rerun_removes_its_obsolete_tables_and_weights():
    adata = make_study()
    run_plain_test(adata, "batch", sample_weights=True)
    assert {"de_0", "de_1", "de_2"} < set(adata.varm)
    run_plain_test(adata, layer="log_cpm", log_input=True)
    assert set(adata.varm) == {"de"}
    assert "sample_weight" not in adata.obs
    assert "voom_weights" not in adata.layers


def test_a_rerun_after_conversion_to_single_precision(analyzed):
    analyzed.layers["log_cpm"] = analyzed.layers["log_cpm"].astype(np.float32)
    analyzed.obs["sv1"] = analyzed.obs["sv1"].astype(np.float32)
    assert run_analysis(analyzed).layers["log_cpm"].dtype == np.float64


def make_user_value(adata, container):
    values = np.random.default_rng(0).random(adata.shape)
    return {"obs": values[:, 0], "layers": values, "varm": values.T, "uns": {"user": 1}}[container]


@pytest.mark.parametrize(
    ("container", "key"),
    [
        *(("obs", name) for name in ("sv1", "sv2", "lib_size", "sample_weight")),
        ("layers", "log_cpm"),
        ("varm", "de"),
        ("uns", "covariates"),
    ],
)
def test_the_users_slots_are_never_overwritten(container, key, forbid_computation):
    adata = make_study()
    getattr(adata, container)[key] = make_user_value(adata, container)
    run_analysis(adata, key_added="a", sample_weights=True)
    assert np.all(getattr(adata, container)[key] == make_user_value(adata, container))
    before = adata.copy()
    forbid_computation()
    with pytest.raises(rc.InputError, match=rf"{container}\['{key}'\].*key_added"):
        run_analysis(adata, sample_weights=True)
    assert_unchanged(adata, before)


@pytest.mark.parametrize("subset", SUBSETS)
@pytest.mark.parametrize(("container", "key"), [("obs", "sv1"), ("layers", "log_cpm"), ("varm", "de")])
def test_user_values_in_a_written_slot_are_not_overwritten(analyzed, subset, container, key):
    adata = analyzed[SUBSETS[subset]].copy()
    getattr(adata, container)[key] = make_user_value(adata, container)
    with pytest.raises(rc.InputError, match="did not write"):
        run_analysis(adata)


def test_user_values_in_an_obsolete_slot_are_not_removed(analyzed):
    analyzed.obs["sv3"] = "user"
    assert set(run_analysis(analyzed).obs["sv3"]) == {"user"}


def test_the_users_library_sizes_may_be_called_lib_size():
    adata = make_study()
    adata.obs["lib_size"] = adata.X.sum(axis=1)
    run_plain_test(adata, normalization="lib_size")
    assert list(adata.obs["lib_size"]) == list(adata.X.sum(axis=1))


def test_surrogates_in_use_are_not_replaced(analyzed):
    with pytest.raises(rc.InputError, match="would replace the surrogate variables 'sv1'"):
        run_analysis(analyzed, covariates="sv1")


@pytest.mark.parametrize("merge", [None, "same", "unique", "first"])
def test_concatenated_results_are_stale_but_can_be_recomputed(analyzed, merge):
    concatenated = ad.concat([analyzed, run_analysis(make_study(20))], index_unique="-", uns_merge=merge)
    with pytest.raises(rc.InputError, match=r"stale|There is no"):
        rc.get.results(concatenated)
    assert len(run_plain_test(concatenated, log_input=True, layer="log_cpm")) > 100


def test_analyses_under_different_keys_are_independent(analyzed):
    expected = rc.get.results(analyzed)
    run_analysis(analyzed, 1, "sex", key_added="b")
    pd.testing.assert_frame_equal(rc.get.results(analyzed), expected)
    assert list(rc.get.surrogate_variables(analyzed, key="b")) == ["b_sv1"]
    with pytest.raises(rc.InputError, match="'b'"):
        rc.get.results(analyzed, key="c")


def test_an_interrupted_fit_changes_nothing(analyzed, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = analyzed.copy()
    monkeypatch.setattr(strategies, "add_model_variants", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_analysis(analyzed)
    assert_unchanged(analyzed, before)


def test_an_interruption_after_any_write_changes_nothing(analyzed, monkeypatch):
    before, assign_slot = analyzed.copy(), manifest._assign_slot
    for write_count in range(100):
        countdown = iter(range(write_count, -100, -1))

        def assign_then_interrupt(*arguments, countdown=countdown):
            assign_slot(*arguments)
            if next(countdown) == 0:
                raise KeyboardInterrupt

        monkeypatch.setattr(manifest, "_assign_slot", assign_then_interrupt)
        try:
            run_analysis(analyzed, 1, "batch")
            break
        except KeyboardInterrupt:
            assert_unchanged(analyzed, before)
    assert 10 < write_count < 99


def test_a_warning_turned_into_an_error_changes_nothing(analyzed):
    analyzed.obs.loc[analyzed.obs_names[0], "age"] = np.nan
    before = analyzed.copy()
    with warnings.catch_warnings(action="error"), pytest.raises(rc.RnacovWarning):
        rc.tl.analyze(analyzed, "condition", covariates="age", missing="drop", **FAST_OPTIONS)
    assert_unchanged(analyzed, before)


@pytest.mark.parametrize("value", ["ACTB", True, np.nan])
def test_a_column_added_to_a_result_table_is_not_lost(analyzed, value):
    analyzed.varm["de"]["user"] = value
    with pytest.raises(rc.InputError, match=r"varm\['de'\].*key_added"):
        run_analysis(analyzed)
    assert "user" in rc.get.results(analyzed)


def test_the_users_values_are_not_accepted_as_a_surrogate(analyzed):
    analyzed.obs["sv1"] = make_user_value(analyzed, "obs")
    with pytest.raises(rc.InputError, match=r"obs\['sv1'\] was overwritten.*surrogates=\[\]"):
        rc.tl.covariate_association(analyzed, "condition", n_jobs=1)
