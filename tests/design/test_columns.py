"""How a column of obs becomes a factor or a slope."""

import logging

import numpy as np
import pandas as pd
import pytest
from input_cases import FAST_OPTIONS, assert_same_numbers, make_study, run_plain_test

import rnacov as rc


def make_study_with_column(values, name="x", n_samples=24):
    adata = make_study(n_samples)
    if not isinstance(values, pd.Series):
        values = pd.Series([values[index % len(values)] for index in range(n_samples)])
    adata.obs[name] = values.set_axis(adata.obs_names)
    return adata


def get_term_type(adata, name="x"):
    run_plain_test(adata, covariates=name)
    return tuple(adata.uns["de"]["terms"].set_index("term").loc[name, ["kind", "df"]])


def convert_dtype(series, dtype):
    if "pyarrow" in dtype:
        arrow = pytest.importorskip("pyarrow")
        if dtype == "dictionary[pyarrow]":
            return series.astype(str).astype(pd.ArrowDtype(arrow.dictionary(arrow.int8(), arrow.string())))
    return series.astype(dtype)


@pytest.mark.parametrize(
    "dtype", ["object", "str", "string", "string[pyarrow]", "large_string[pyarrow]", "dictionary[pyarrow]"]
)
def test_string_dtypes(dtype):
    adata = make_study()
    for name in "condition", "batch":
        adata.obs[name] = convert_dtype(adata.obs[name].astype(str), dtype)
    actual, expected = (run_plain_test(item, covariates="batch") for item in (adata, make_study()))
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize("dtype", ["bool", "boolean", "object", "bool[pyarrow]", "int8", "Int64"])
def test_two_valued_types(dtype):
    adata = make_study()
    adata.obs["condition"] = convert_dtype(adata.obs["condition"] == "treated", dtype)
    assert_same_numbers(actual := run_plain_test(adata), run_plain_test(make_study()))
    assert set(actual["contrast"]) == {"1 vs 0" if "nt" in dtype else "True vs False"}


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "Int64", "Float32", "float16", "object", "int32[pyarrow]", "double[pyarrow]"]
)
def test_integer_ages_of_any_type_are_a_slope(dtype):
    ages = make_study().obs["age"].round().astype(int)
    actual, expected = (
        run_plain_test(make_study_with_column(convert_dtype(ages, kind)), covariates="x")
        for kind in (dtype, "float")
    )
    assert_same_numbers(actual, expected)


def test_integer_ages_of_a_large_cohort_are_a_slope():
    ages = np.random.default_rng(0).integers(20, 70, 300)
    assert get_term_type(make_study_with_column(ages, n_samples=300)) == ("slope", 1)


@pytest.mark.parametrize(
    "levels", [["1", "2", "3"], [1, 2, 3], [0.1, 1.0, 10.0], ["NA", "None", "null"], ["0%", "5%", "10%"]]
)
def test_categories_are_a_factor_whatever_they_are_named(levels):
    assert get_term_type(make_study_with_column(pd.Series(levels * 8, dtype="category"))) == ("factor", 2)


@pytest.mark.parametrize(
    "levels",
    [["wt", "het", "null"], ["None", "low", "high"], ["20-29", "30-39", "40-49"], ["1_1", "1_2", "2_1"]],
)
def test_text_that_is_unambiguous(levels):
    assert get_term_type(make_study_with_column(levels)) == ("factor", 2)


def test_donor_numbers_with_one_suffix_are_a_factor():
    adata = make_study()
    donors = [*map(str, range(101, 112)), "1488b"]
    adata.obs["x"] = pd.Categorical(
        [donors[n] for n in adata.obs.groupby("condition", observed=True).cumcount()]
    )
    assert get_term_type(adata) == ("factor", 11)


def test_unused_categories_change_nothing():
    adata = make_study()
    adata.obs["condition"] = adata.obs["condition"].cat.set_categories(["Control", "control", "x", "treated"])
    adata.obs["batch"] = adata.obs["batch"].cat.add_categories("n/a")
    pd.testing.assert_frame_equal(
        *(run_plain_test(item, covariates="batch") for item in (adata, make_study()))
    )


@pytest.mark.parametrize(
    "form", [lambda days: days, lambda days: days.dt.date, lambda days: days.dt.tz_localize("UTC")]
)
def test_dates_are_batches_if_they_repeat_and_days_if_not(form):
    days = pd.Series(pd.to_datetime("2020-01-01") + pd.to_timedelta(np.arange(24) ** 2 % 97, "D"))
    assert get_term_type(make_study_with_column(form(pd.concat([days[:3]] * 8)))) == ("factor", 2)
    actual = run_plain_test(make_study_with_column(form(days)), "x")
    assert_same_numbers(actual, run_plain_test(make_study_with_column(np.arange(24.0) ** 2 % 97), "x"))


@pytest.mark.parametrize(("scale", "shift"), [(1e-30, 0), (1e30, 0), (1e300, 0), (1, 1e7)])
def test_the_scale_of_a_covariate_changes_nothing(scale, shift):
    rescaled, plain = make_study(), make_study()
    rescaled.obs["rin"] = plain.obs["rin"] * scale + shift
    assert_same_numbers(*(run_plain_test(item, covariates=["rin", "age"]) for item in (rescaled, plain)))


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_the_scale_of_the_primary_changes_only_its_unit(scale):
    actual, expected = (
        run_plain_test(make_study_with_column(make_study().obs["rin"] * item), "x") for item in (scale, 1)
    )
    actual[["log_fc", "log_fc_low", "log_fc_high", "se"]] *= scale
    assert_same_numbers(actual, expected)


@pytest.mark.parametrize(
    ("values", "name"),
    [
        ([1, 2, 3, 4], "x"),
        ([4, 6, 7], "x"),
        (["1", "2", "3"], "x"),
        ([20190211, 20190305, 20190412], "x"),
        (list(range(101, 131, 2)), "patient_id"),
    ],
)
def test_a_factor_or_a_continuous_variable_must_be_declared(values, name):
    adata = make_study_with_column(values, name)
    with pytest.raises(rc.InputError, match=rf"{name}.*astype\('category'\).*astype\(float\)"):
        get_term_type(adata, name)
    for dtype, expected in ("category", ("factor", len(values) - 1)), (float, ("slope", 1)):
        declared = adata.copy()
        declared.obs[name] = adata.obs[name].astype(dtype)
        assert get_term_type(declared, name) == expected


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("invalid_value", ["n/a", "8,1", "<5", "unknown"])
@pytest.mark.parametrize("role", ["covariates", "candidates"])
def test_an_invalid_numeric_column(invalid_value, dtype, role):
    values = make_study().obs["age"].astype(str)
    values.iloc[4] = invalid_value
    with pytest.raises(rc.InputError, match=f"'x'.*looks numeric.*{invalid_value}"):
        rc.tl.analyze(
            make_study_with_column(values.astype(dtype)), "condition", **{role: "x"}, **FAST_OPTIONS
        )


@pytest.mark.parametrize("other", ["male ", "MALE", " Male", "Male.", "Male\u00a0"])
@pytest.mark.parametrize("role", ["covariates", "groupby", "block"])
def test_levels_that_differ_by_case_or_spaces(other, role):
    with pytest.raises(rc.InputError, match="differ only by case or spaces"):
        run_plain_test(make_study_with_column(["Male", "Female", other]), **{role: "x"})


@pytest.mark.parametrize(("mark", "dtype"), [("n/a", object), ("NA", object), ("nan", "category")])
def test_text_that_may_mean_missing(mark, dtype):
    with pytest.raises(rc.InputError, match=f"'{mark}', which may mean missing"):
        get_term_type(make_study_with_column(pd.Series(["a", "b", mark] * 8, dtype=dtype)))


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (["a", "b", None], "category"),
        (["a", "b", None], "string"),
        (["a", "b", " "], object),
        ([True, False, None], "boolean"),
        ([1, 2, None], "Int64"),
        ([0.5, 1.5, np.nan], float),
        ([0.5, 1.5, np.inf], float),
        (["2020-01-01", "2020-02-01", None], "datetime64[ns]"),
    ],
)
@pytest.mark.parametrize("role", ["primary", "covariates"])
def test_a_missing_value_names_its_sample(values, dtype, role):
    adata = make_study_with_column(pd.Series(values[:2] * 11 + values[1:], dtype=dtype))
    with pytest.raises(rc.InputError, match=f"'x'.*missing.* for '{adata.obs_names[-1]}'"):
        run_plain_test(adata, **{role: "x"})


@pytest.mark.parametrize("role", ["primary", "covariates", "candidates", "groupby", "block", "normalization"])
def test_a_mistyped_name(role):
    with pytest.raises(rc.InputError, match=r"'Bach'.*Did you mean 'batch'"):
        rc.tl.analyze(make_study(), **{"primary": "condition", role: "Bach"})


def test_columns_that_hold_no_single_value():
    with pytest.raises(rc.InputError, match="lists or other objects"):
        get_term_type(make_study_with_column([["a"], ["b"]]))
    adata = make_study()
    adata.obs = pd.concat([adata.obs, adata.obs[["rin"]]], axis=1)
    with pytest.raises(rc.InputError, match="2 columns named 'rin'"):
        get_term_type(adata, "rin")


def test_the_log_shows_types_and_the_direction(caplog):
    with caplog.at_level(logging.INFO, "rnacov"):
        rc.tl.analyze(make_study(), "condition", covariates="batch", candidates="age", **FAST_OPTIONS)
    for pattern in (
        "condition (factor, 1 df)",
        "batch (factor, 2 df)",
        "age (slope, 1 df)",
        "treated vs control",
    ):
        assert pattern in caplog.text


def test_the_first_category_is_the_reference():
    adata = make_study()
    adata.obs["condition"] = adata.obs["condition"].cat.reorder_categories(["treated", "control"])
    actual, usual = run_plain_test(adata), run_plain_test(make_study())
    assert set(actual["contrast"]) == {"control vs treated"}
    np.testing.assert_allclose(actual["log_fc"], -usual["log_fc"], atol=1e-10)
    is_up = make_study().var["true_log_fc"][usual["variable"]] > 1
    assert usual["log_fc"][is_up.to_numpy()].median() > 0.5


def test_missing_values_turned_into_text_form_no_batch_or_block():
    adata = make_study()
    adata.obs["lab"] = np.resize(["a", "a", "b", "b", "nan", "nan"], adata.n_obs)
    with pytest.raises(rc.InputError, match="'nan', which may mean missing"):
        rc.tl.batch_genes(adata, "lab")
    with pytest.raises(rc.InputError, match="'nan', which may mean missing"):
        rc.tl.differential_expression(adata, "condition", block="lab")
