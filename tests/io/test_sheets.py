"""Sample sheets: their layouts, their column types, and the matching of rows to samples."""

from datetime import datetime

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import rnacov as rc

pytestmark = pytest.mark.filterwarnings("error::rnacov.RnacovWarning")

NAMES = ["007", "010", "1e3", "NA"]
SHEET = "sample,dose,batch,age,rin\nNA,None,01,40,7\n010,NA,1,20,NA\n007,None,01,10,8.5\n1e3,NA,2,30,9\n"
SAME_SHEET = {
    "clean": SHEET,
    "windows": "\ufeff" + SHEET.replace("\n", "\r\n"),
    "decimal commas": SHEET.replace(",", "; ").replace(".", ","),
    "tabs": SHEET.replace(",", "\t"),
    "empty rows": SHEET.replace("007", ",,,,\n007") + ",,,,\n\n",
    "title": "Samples, March\n\n" + SHEET,
    "separator line": "sep=,\n" + SHEET,
    "other heading": "My study\n" + SHEET.replace("sample", "Library"),
    "write.table": SHEET.removeprefix("sample,").replace(",", " "),
    "total": SHEET + "Total,,,100,24.5\n",
    "points on integers": SHEET.replace("40", "40.0"),
}


@pytest.fixture
def read(write):
    def run(sheet, names=NAMES):
        rng = np.random.default_rng(0)
        counts = pd.DataFrame(rng.poisson(100, (60, len(names))), columns=names).rename(index="g{}".format)
        counts.iloc[0] = range(len(names))
        samples = write("samples.csv", sheet) if isinstance(sheet, str | bytes) else sheet
        return rc.read_counts(write("counts.csv", counts.to_csv()), samples)

    return run


def assert_is_the_sheet(adata):
    assert list(adata.obs_names) == NAMES
    assert list(adata.X[:, 0]) == [0, 1, 2, 3]
    assert list(adata.obs["dose"]) == ["None", "NA", "NA", "None"]
    assert list(adata.obs["batch"]) == ["01", "1", "2", "01"]
    assert list(adata.obs["age"]) == [10, 20, 30, 40]
    assert adata.obs["age"].dtype == np.int64
    np.testing.assert_equal(adata.obs["rin"].to_numpy(), [8.5, np.nan, 9, 7])


@pytest.mark.parametrize("layout", SAME_SHEET)
def test_every_layout_gives_the_same_obs(read, layout):
    assert_is_the_sheet(read(SAME_SHEET[layout]))


def test_a_workbook_with_notes_and_a_margin(read, tmp_path):
    sheet = pd.DataFrame([line.split(",") for line in SHEET.split()[1:]], columns=SHEET.split()[0].split(","))
    sheet = sheet.astype({"age": int}).assign(day=datetime(2024, 2, 3))
    path = tmp_path / "samples.xlsx"
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"term": ["rin"], "meaning": ["RNA quality"]}).to_excel(workbook, sheet_name="notes")
        sheet.to_excel(workbook, sheet_name="new", index=False, startrow=2, startcol=1)
    adata = read(path)
    assert_is_the_sheet(adata)
    assert set(adata.obs["day"]) == {"2024-02-03"}
    with pd.ExcelWriter(path, mode="a") as workbook:
        sheet.to_excel(workbook, sheet_name="old", index=False)
    with pytest.raises(rc.InputError, match="worksheets 'new', 'old'"):
        read(path)


def test_a_data_frame_keeps_its_types(read):
    frame = pd.DataFrame({"batch": pd.Categorical([2, 1]), "day": pd.to_datetime(["2024", None])}, ["b", "a"])
    pd.testing.assert_frame_equal(read(frame, ["a", "b"]).obs, frame.iloc[::-1], check_index_type=False)


def test_every_kind_of_column_can_be_saved(read, tmp_path):
    adata = read("sample,code,gap,text,flag,empty\na,01,1,x,TRUE,\nb,NA,,,FALSE,\n", ["a", "b"])
    adata.write_h5ad(tmp_path / "saved.h5ad")
    obs = ad.read_h5ad(tmp_path / "saved.h5ad").obs
    assert obs.iloc[0, :4].tolist() == ["01", 1, "x", True]
    assert obs.iloc[1].isna().tolist() == [True, True, True, False, True]


def make_study_with_column(values):
    rows = [f"s{number};{value}" for number, value in enumerate(values)]
    return "\n".join(["sample;x", *rows]), [f"s{number}" for number in range(len(values))]


def test_padded_codes_are_a_factor_in_a_model(read):
    adata = read(*make_study_with_column(["007", "010", "011"] * 3))
    rc.tl.differential_expression(adata, "x")
    assert {"010 vs 007", "011 vs 007"} <= set(rc.get.results(adata)["contrast"])


@pytest.mark.parametrize(
    ("values", "pattern"),
    [
        (["a", "b", "NA"], "may mean missing"),
        (["a", "b", ""], "missing or infinite for 's2'"),
        (["a", "b", "B"], "differ only by case"),
        (["1", "2", "3", "NA"], "codes or a continuous"),
    ],
)
def test_the_analyses_still_question_ambiguous_columns(read, values, pattern):
    adata = read(*make_study_with_column(values * 3))
    with pytest.raises(rc.InputError, match=pattern):
        rc.tl.differential_expression(adata, "x")


@pytest.mark.parametrize("values", [["7.5", "<5", "8"], ["1.1", "1.10", "2.1"], ["7.5", "8,5", "9.5"]])
def test_ambiguous_numbers_stay_text_with_a_warning(read, values):
    with pytest.warns(rc.RnacovWarning, match="stays text"):
        assert list(read(*make_study_with_column(values)).obs["x"]) == values


@pytest.mark.parametrize("values", [["1E3", "2E4"], ["12345678901234567", "12345678901234568"]])
def test_wells_and_barcodes_stay_text(read, values):
    assert list(read(*make_study_with_column(values)).obs["x"]) == values


@pytest.mark.parametrize(
    ("in_counts", "in_sheet"),
    [
        (["bam/a.sorted.bam", "C:\\bam\\b.bam"], ["a", "b"]),
        (["X3h.dark", "X1O"], ["3h-dark", "1O"]),
        (["wt", "ko"], ["WT", "KO"]),
        (["a", "A"], ["a", "A"]),
        (["CD4+", "CD4-"], ["CD4+", "CD4-"]),
        (["C57BL/6_a", "DBA/2_sorted"], ["C57BL/6_a", "DBA/2_sorted"]),
        (["s1_S9_L001.bam", "s10_S2_L001.bam"], ["s1", "s10"]),
        (["Zoe\u0308", "b"], ["Zo\u00eb", "b"]),
    ],
)
def test_names_are_matched_and_spelt_as_in_the_sheet(read, in_counts, in_sheet):
    adata = read(f"sample,group\n{in_sheet[1]},second\n{in_sheet[0]},first\n", in_counts)
    assert list(adata.obs["group"].items()) == [(in_sheet[0], "first"), (in_sheet[1], "second")]


def test_dates_that_lost_their_format_are_pointed_out(read):
    with pytest.warns(rc.RnacovWarning, match="Excel's day numbers"):
        read("sample,RunDate\na,45306\nb,45325\n", ["a", "b"])


def test_names_in_another_column(read):
    adata = read("sample,run\nliver,SRR2\nlung,SRR1\n", ["SRR1.bam", "SRR2.bam"])
    assert adata.obs["sample"].to_dict() == {"SRR1": "lung", "SRR2": "liver"}


def test_row_numbers_do_not_stand_in_for_numbered_samples(read):
    assert read(",sample,group\n1,2,x\n2,1,y\n", ["1", "2"]).obs["group"].to_dict() == {"1": "y", "2": "x"}


def test_rows_without_counts_are_named(read):
    with pytest.warns(rc.RnacovWarning, match="excluded: 'lost'"):
        assert_is_the_sheet(read(SHEET + "lost,x,x,x,x\n"))


@pytest.mark.parametrize(
    ("sheet", "names", "pattern"),
    [
        (SHEET.replace("007", "7"), NAMES, "'007' of the counts .* has '7' instead"),
        (SHEET + "007,NA,1,1,1\n", NAMES, "'007' is listed twice"),
        (SHEET.replace("age", "rin"), NAMES, "several columns called 'rin'"),
        (SHEET.replace("8.5", "8,5"), NAMES, "has no name, but holds '5' in the row of '007'"),
        ("sample,cells\na,1.200\nb,850\n", ["a", "b"], "could mean 1.2 or 1200"),
        ("sample;cells\na;1.200\nb;850\n", ["a", "b"], "could mean 1.2 or 1200"),
        ("sample,order\nx,2\ny,1\n", ["1", "2"], "are not in the sheet's column 'sample'"),
        ("animal,partner\na,b\nb,a\n", ["a", "b"], "Rename the correct one to 'sample'"),
        ("sample,group\na,x\nb,y\n", ["a_L1.bam", "a_L2.bam", "b_L1.bam"], "lanes"),
        ("sample,group\na,x\na_1,y\n", ["a_1_S1.bam", "a_2_S2.bam"], "under its full name"),
        ("sample,group\na,x\nTotal,y\n", ["a", "Total"], "rename the sample"),
    ],
    ids=lambda value: repr(value)[-25:],
)
def test_errors_name_the_cause(read, sheet, names, pattern):
    with pytest.raises(rc.InputError, match=pattern):
        read(sheet, names)
