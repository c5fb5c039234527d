"""Files that release 0.3.0 wrote open whole, and every call that used them still works."""

import io
import json
import lzma
from functools import cache
from itertools import compress
from pathlib import Path

import anndata as ad
import numpy as np
import pytest
import release_cases
from release_cases import draw_plot, read_output, run_follow_up

import rnacov as rc

DIRECTORY = Path(release_cases.__file__).parent / "reference" / "release_0_3_0"
CASE_NAMES = sorted(path.name.removesuffix(".h5ad.xz") for path in DIRECTORY.glob("*.h5ad.xz"))
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@cache
def load_case(name):
    adata = ad.read_h5ad(io.BytesIO(lzma.decompress((DIRECTORY / f"{name}.h5ad.xz").read_bytes())))
    return adata, json.loads(lzma.decompress((DIRECTORY / f"{name}.json.xz").read_bytes()))


def assert_same_table(actual, expected, tolerance):
    """Compare the columns of `expected`, since later releases may add others."""
    for column, values in expected.items():
        if any(isinstance(value, float) for value in values):
            numbers = np.array([actual[column], values], float)
            np.testing.assert_allclose(*numbers, rtol=tolerance, atol=tolerance, err_msg=column)
        else:
            assert actual[column] == values, column


def drop_surrogate_refits(table):
    """Drop the variants that have surrogates, whose estimator has changed since."""
    is_kept = (np.array(table["n_sv"]) == 0) | (np.array(table["change"]) == "none")
    return {column: list(compress(values, is_kept)) for column, values in table.items()}


def test_the_files_cover_every_getter_and_follow_up():
    outputs = [load_case(name)[1] for name in CASE_NAMES]
    assert len({name for output in outputs for name, _, _ in output["getters"]}) == 14
    assert len({name for output in outputs for name in output["follow_ups"]}) == 3


@pytest.mark.parametrize("name", CASE_NAMES)
def test_getters_return_the_recorded_values(name):
    adata, recorded = load_case(name)
    assert adata.uns["rnacov"]["format_version"] == 1
    for getter_name, options, expected in recorded["getters"]:
        actual = read_output(adata, getter_name, options)
        if getter_name == "methods":  # Its wording is rendered at read time, and may change.
            assert "0.3.0" in actual
        elif isinstance(expected, dict) and "(index)" in expected:
            assert_same_table(actual, expected, 1e-10)
        else:
            assert actual == expected


@pytest.mark.parametrize("name", CASE_NAMES)
def test_follow_up_tools_return_the_recorded_values(name):
    adata, recorded = load_case(name)
    for tool_name, expected in recorded["follow_ups"].items():
        actual = run_follow_up(adata.copy(), tool_name, recorded["key"])
        if tool_name == "sensitivity":
            actual, expected = map(drop_surrogate_refits, (actual, expected))
        # These refit the model with iterative solvers, possibly on another processor.
        assert_same_table(actual, expected, 1e-6)


def test_each_plot_draws_from_the_first_file_that_supports_it():
    drawn = set()
    for name in CASE_NAMES:
        adata, recorded = load_case(name)
        for plot_name in sorted(set(recorded["plots"]) - drawn):
            assert draw_plot(adata, plot_name, recorded["plot_options"]) is not None
            drawn.add(plot_name)
    assert len(drawn) == 20


# The file from pandas 2 is left to the other tests, since its report has the same sections as shared_effects.
@pytest.mark.parametrize("name", [name for name in CASE_NAMES if name != "pandas_2"])
def test_the_report_is_written(name, tmp_path):
    adata, recorded = load_case(name)
    rc.report(adata, tmp_path / "report.html", key=recorded["key"])
    assert "</html>" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", CASE_NAMES)
def test_a_rerun_replaces_the_stored_slots(name):
    adata, recorded = load_case(name)
    adata = adata.copy()
    key = recorded["key"]
    params = adata.uns["a_de" if key else "de"]["params"]
    options = {"groupby": params.get("groupby"), "log_input": params["log_input"], "key_added": key}
    rc.tl.analyze(adata, "condition", reference="treated", n_sv=0, n_jobs=1, **options)
    assert not any(column.endswith("sv1") for column in adata.obs)
    assert all(contrast.startswith("control vs") for contrast in rc.get.results(adata, key=key)["contrast"])


def test_format_1_slots_stay_readable_and_protected_beside_a_new_result(tmp_path):
    adata = load_case("default_analysis")[0].copy()
    expected = rc.get.results(adata)
    rc.tl.differential_expression(adata, "condition", covariates="sv1", key_added="new", n_jobs=1)
    adata.write_h5ad(tmp_path / "mixed.h5ad")
    adata = ad.read_h5ad(tmp_path / "mixed.h5ad")
    assert adata.uns["rnacov"]["format_version"] == 2
    assert list(adata.uns["new_de"]["terms"]["kind"]) == ["factor", "surrogate"]
    np.testing.assert_array_equal(rc.get.results(adata)["p_value"], expected["p_value"])
    assert len(rc.get.results(adata[::-1, :40])) < len(expected)
    adata.varm["de"] *= 3
    with pytest.raises(rc.StaleResultError, match="overwritten"):
        rc.get.results(adata)
    adata.layers["log_cpm"] += 1
    with pytest.raises(rc.InputError, match="did not write"):
        rc.pp.log_cpm(adata)
