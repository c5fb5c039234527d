"""Errors for models that cannot be fitted, and the reasons for excluding candidates."""

import warnings

import numpy as np
import pandas as pd
import pytest
from analysis_cases import drop_variant_columns
from input_cases import FAST_OPTIONS, make_study, run_plain_test

import rnacov as rc


@pytest.fixture
def adata():
    adata = make_study()
    obs, is_treated = adata.obs, (adata.obs["condition"] == "treated").to_numpy()
    position = obs.groupby("condition", observed=True).cumcount()
    obs["cage"] = obs["condition"].astype(str) + (position % 3).astype(str)
    obs["arm"] = np.where(is_treated, "B", "A")
    obs["tube"] = [f"tube{number}" for number in range(24)]
    obs["site"] = "Oslo"
    obs["total"] = obs["rin"] + 1e6 * is_treated
    obs["months"] = obs["age"] * 12
    obs["run"] = obs["batch"].astype(str) + obs["sex"].astype(str)
    obs["weight"] = np.where(position < 3, np.nan, np.tile([1.0, 2, 3, 4], 6) + 9 * is_treated)
    obs["height"] = np.where(position < 3, np.nan, position**2)
    obs["blank"] = np.nan
    return adata


def test_too_few_samples(adata):
    few = adata[adata.obs.groupby("condition", observed=True).cumcount() < 2].copy()
    with pytest.raises(rc.DesignError, match=r"Too few samples: 4.*4 columns.*'rin'.*'age'"):
        run_plain_test(few, covariates=["rin", "age"])


def test_one_sample_a_group(adata):
    pair = adata[adata.obs.groupby("condition", observed=True).cumcount() < 1].copy()
    with pytest.raises(rc.DesignError, match="Too few samples: 2"):
        run_plain_test(pair)


@pytest.mark.parametrize(
    ("covariates", "pattern"),
    [
        (["cage"], "'cage' is nested in 'condition'.*block='cage'"),
        (["batch", "run"], "'run' is nested in 'batch'.*Remove 'batch'"),
        (["arm"], "'arm' and 'condition' are aliased"),
        (["age", "months"], "'age' and 'months' are aliased"),
        (["rin", "total"], "'rin', 'total', 'condition' are aliased"),
        (["tube"], "'tube' has a different level for each"),
        (["site"], "'site' is constant"),
    ],
)
def test_the_aliased_terms_are_named_and_no_others(adata, covariates, pattern):
    with pytest.raises(rc.DesignError, match=pattern) as caught:
        run_plain_test(adata, covariates=["lane", *covariates])
    assert "lane" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"primary": "site"}, "nothing to compare"),
        ({"primary": "tube"}, "identifies samples"),
        ({"primary": None}, "primary must name"),
        ({"primary": ["condition"]}, "one column"),
        ({"primary": "~condition:sex"}, "main effects"),
        ({"covariates": "condition"}, "more than one of"),
        ({"block": "arm"}, "Too few blocks"),
        ({"block": "site"}, "one block"),
        ({"reference": "Control"}, "Did you mean 'control'"),
        ({"primary": "age", "reference": "control"}, "not a factor"),
        ({"contrasts": [("treated", "ctrl")]}, "No sample has the level 'ctrl'"),
        ({"contrasts": [("treated", "treated")]}, "is zero"),
        ({"contrasts": {"none": {"treated": 0, "control": 0}}}, "is zero"),
        ({"contrasts": {"mean": {"treated": 1}}}, "not estimable"),
        ({"contrasts": "treated - control"}, "pairs of levels"),
        ({"contrasts": np.array([1, -1])}, "pairs of levels"),
        ({"groupby": "arm"}, "No group can be fitted"),
    ],
)
def test_invalid_requests_raise(adata, options, pattern):
    with pytest.raises(rc.InputError, match=pattern):
        run_plain_test(adata, **options)


@pytest.mark.parametrize("method", ["aligned", "irw", "two_step"])
def test_too_many_surrogates_gives_a_maximum_that_works(method):
    adata = make_study(8)
    with pytest.raises(rc.DesignError, match="maximum of 5"):
        rc.tl.analyze(adata, "condition", n_sv=6, method=method)
    with warnings.catch_warnings(action="ignore", category=rc.RnacovWarning):
        rc.tl.analyze(adata, "condition", n_sv=5, method=method, n_jobs=1)
    assert rc.get.surrogate_variables(adata).shape == (8, 5)


@pytest.mark.parametrize(
    ("name", "reason", "tracks_primary"),
    [
        ("site", "constant", False),
        ("tube", "identifier", False),
        ("months", "duplicate of 'age'", False),
        ("total", "aliased with 'condition', 'rin'", True),
        ("blank", "incomplete: missing for 24 of 24", False),
    ],
)
def test_an_excluded_candidate_has_a_reason_and_changes_nothing(adata, name, reason, tracks_primary):
    rc.tl.select_covariates(adata, "condition", candidates=["age", "rin"], **FAST_OPTIONS)
    expected = rc.get.selection(adata)
    with warnings.catch_warnings(record=True, action="always") as caught:
        rc.tl.select_covariates(adata, "condition", candidates=["age", "rin", name], **FAST_OPTIONS)
    actual = rc.get.selection(adata)
    assert (actual["covariate"][0], actual["selected"][0]) == (name, False)
    assert actual["reason"][0].startswith(reason)
    pd.testing.assert_frame_equal(actual[1:].reset_index(drop=True), expected)
    assert any("confounding may remain" in str(item.message) for item in caught) == tracks_primary


def test_a_candidate_that_is_aliased_with_the_primary_raises(adata):
    with pytest.raises(rc.DesignError, match=r"'arm'.*aliased with 'condition'.*remove it"):
        rc.tl.select_covariates(adata, "condition", candidates=["age", "arm"], **FAST_OPTIONS)


def test_a_candidate_that_is_nested_in_the_primary_becomes_a_block(adata):
    expected = run_plain_test(adata.copy(), block="cage")
    with pytest.warns(rc.RnacovWarning, match="block='cage'"):
        rc.tl.analyze(adata, "condition", candidates="cage", n_sv=0, **FAST_OPTIONS)
    np.testing.assert_allclose(rc.get.results(adata)["p_value"], expected["p_value"])
    assert "used as a block" in rc.get.methods(adata)
    with pytest.warns(rc.RnacovWarning, match=r"block=\['cage'\]"):
        assert rc.get.covariates(adata) == []


def test_a_candidate_with_many_missing_values_is_scored_with_its_indicator(adata):
    rc.tl.select_covariates(adata, "condition", candidates="weight", **FAST_OPTIONS)
    scored = rc.get.selection(adata).dropna(subset="relevance")
    assert set(scored["covariate"]) == {"weight", "~is_missing(weight)"}


def test_of_two_nested_candidates_the_finer_is_kept(adata):
    rc.tl.select_covariates(adata, "condition", candidates=["batch", "run"], **FAST_OPTIONS)
    assert rc.get.selection(adata).set_index("covariate")["reason"].to_dict() == {
        "batch": "contained in 'run'",
        "run": "",
    }


def test_nothing_selected_and_no_surrogate_is_the_plain_analysis(adata):
    expected = run_plain_test(adata.copy())
    rc.tl.analyze(adata, "condition", candidates=["site", "tube"], n_sv=0, **FAST_OPTIONS)
    pd.testing.assert_frame_equal(drop_variant_columns(rc.get.results(adata)), expected)
    assert rc.get.covariates(adata) == []
    assert rc.get.surrogate_variables(adata).shape == (24, 0)
    assert not rc.get.selection(adata)["selected"].any()
