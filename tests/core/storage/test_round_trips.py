"""Every result is unchanged after saving and reading, in the current format and in format 1."""

import json
from functools import cache
from pathlib import Path

import pytest
import storage_cases as cases

import rnacov as rc

FORMAT_1 = Path(cases.__file__).parent / "reference" / "format_1"
build_case = cache(cases.build_case)


# Zarr is slow to write, so only the smallest case uses it.
@pytest.mark.parametrize("file", [*(f"{name}.h5ad" for name in cases.CASES), "ratios.zarr"])
def test_round_trip(file, tmp_path):
    adata = build_case(Path(file).stem).copy()
    expected = cases.collect_outputs(adata)
    cases.write_file(adata, tmp_path / file)
    loaded = cases.read_file(tmp_path / file)
    cases.assert_same_outputs(loaded, expected)
    cases.assert_rerun_succeeds(loaded)


def test_the_cases_cover_every_getter_and_the_empty_and_skipped_results():
    assert (
        set(cases.GETTERS)
        == set(rc.get.__all__)
        == {
            name
            for case in ("grouped", "from_cells")
            for name, _ in cases.list_getter_calls(build_case(case))
        }
    )
    assert list(build_case("grouped").uns["de"]["tests"]["status"]) == [
        "skipped",
        "ok",
        "ok",
        "ok",
        "skipped",
    ]
    empty = build_case("nothing_found")
    assert rc.get.selection(empty, key="a").empty
    assert rc.get.association_scan(empty, key="a").empty


@pytest.mark.parametrize("name", ["plain", "grouped"])
def test_format_1_is_still_read(name):
    adata = cases.read_file(FORMAT_1 / f"{name}.h5ad")
    assert adata.uns["rnacov"]["format_version"] == 1
    cases.assert_same_outputs(adata, json.loads((FORMAT_1 / f"{name}.json").read_text("utf-8")))
    cases.assert_rerun_succeeds(adata)


def test_a_later_format_is_neither_read_nor_overwritten():
    adata = build_case("plain").copy()
    adata.uns["rnacov"] |= {"format_version": 3, "version": "9.0"}
    for call in rc.get.results, rc.pp.log_cpm:
        with pytest.raises(rc.InputError, match=r"rnacov 9\.0\. Upgrade"):
            call(adata)
