"""The formats of specific tools, encodings, orientations and size limits."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import rnacov as rc
from rnacov._io import files, tables

pytestmark = pytest.mark.filterwarnings("error::rnacov.RnacovWarning")

COUNTS = pd.DataFrame(
    np.random.default_rng(0).integers(0, 30_000, (150, 3)),
    pd.Index([f"ENSG{index}" for index in range(150)], name="gene_id"),
    ["a", "b", "c"],
)
COUNTS.iloc[:2] = [[12_340, 850, 1_000], [7, 0, 1_234]]
SHEET = "sample,dose\nc,3.5\nb,2.5\na,1.5\n"
SERIES_MATRIX = (
    '!Series_title\t"A study"\n\n'
    '!Sample_title\t"c"\t"b"\t"a"\n'
    '!Sample_geo_accession\t"GSM3"\t"GSM2"\t"GSM1"\n'
    '!Sample_organism_ch1\t"Homo sapiens"\t"Homo sapiens"\t"Homo sapiens"\n'
    '!Sample_characteristics_ch1\t"time: 10:30"\t"age: 41.5"\t"time: 9:00"\n'
    '!Sample_characteristics_ch1\t"age: 52"\t""\t"age: 30"\n'
    '!series_matrix_table_begin\n"ID_REF"\t"GSM3"\t"GSM2"\t"GSM1"\n!series_matrix_table_end\n'
)


def assert_counts(adata):
    assert adata.to_df().T.to_dict() == COUNTS.to_dict()


@pytest.mark.parametrize("has_header", [False, True])
@pytest.mark.parametrize("n_unnamed", [1, 40, 120])
def test_htseq_genes_without_a_name_are_kept(write, n_unnamed, has_header):
    table = COUNTS.assign(name=["" if index < n_unnamed else f"G{index}" for index in range(150)])
    paths = [
        write(
            f"file{sample}.txt" if has_header else f"{sample}.txt",
            f"\t\t{sample}.bam\n" * has_header + table[["name", sample]].to_csv(sep="\t", header=False),
        )
        for sample in COUNTS
    ]
    assert_counts(rc.read_counts(paths))


def test_htseq_header_with_several_samples(write):
    rows = COUNTS.assign(name="G")[["name", *COUNTS]].to_csv(sep="\t", header=False)
    assert_counts(rc.read_counts(write("all.txt", f"\t\ta.bam\tb.bam\tc.bam\n{rows}")))


def test_gdc_files(write):
    paths = []
    for sample, counts in COUNTS.items():
        columns = {"gene_name": "G", "gene_type": "lncRNA", "unstranded": counts}
        columns |= {
            "stranded_first": counts // 2,
            "stranded_second": counts // 3,
            "tpm_unstranded": counts / 7,
        }
        header, rows = pd.DataFrame(columns).to_csv(sep="\t").split("\n", 1)
        content = f"# gene-model: GENCODE v36\n{header}\nN_unmapped\t\t\t9\t9\t9\t\n{rows}"
        paths.append(write(f"{sample}.rna_seq.augmented_star_gene_counts.tsv", content))
    adata = rc.read_counts(paths, strandedness="unstranded")
    assert_counts(adata)
    assert list(adata.var.columns) == ["gene_name", "gene_type"]
    np.testing.assert_array_equal(rc.read_counts(paths, strandedness="reverse").X.T, COUNTS // 3)


def test_rsem_gene_files_and_matrix(write):
    paths = []
    for sample, counts in COUNTS.items():
        columns = {"transcript_id(s)": "t1,t2", "length": 900.5, "effective_length": 700.25}
        table = pd.DataFrame(columns | {"expected_count": counts, "TPM": counts / 7, "FPKM": counts / 9})
        paths.append(write(f"{sample}.genes.results", table.to_csv(sep="\t", float_format="%.2f")))
    assert_counts(rc.read_counts(paths))
    matrix = COUNTS.add_suffix(".genes.results").rename_axis(None).to_csv(sep="\t", quoting=2)
    assert_counts(rc.read_counts(write("genes.matrix", matrix), write("samples.csv", SHEET)))


@pytest.mark.parametrize("prefix", ["#1.3\n150\t3\t2\t0\n", ""])
def test_gtex_row_numbers_are_not_gene_names(write, prefix):
    table = COUNTS.rename_axis("Name").reset_index().rename_axis("id")
    table.insert(1, "Description", "G")
    assert_counts(rc.read_counts(write("reads.gct", prefix + table.to_csv(sep="\t"))))


def test_gct_rows_that_describe_samples_are_skipped(write):
    header, rows = COUNTS.assign(rank=5)[["rank", *COUNTS]].to_csv(sep="\t").split("\n", 1)
    assert_counts(
        rc.read_counts(write("c.gct", f"#1.3\n150\t3\t1\t1\n{header}\nage\tna\t30\t41\t52\n{rows}"))
    )


@pytest.mark.parametrize(
    ("content", "pattern"),
    [
        ("##annotation=G026\n" + COUNTS.to_csv(sep="\t"), "base coverage"),
        ("target_id\tlength\teff_length\test_counts\ttpm\nt1\t291\t123.677\t0\t0\n", "pytximport"),
        (SERIES_MATRIX, "Pass it as samples="),
    ],
    ids=["recount3", "kallisto", "geo"],
)
def test_files_of_other_quantities_raise(write, content, pattern):
    with pytest.raises(rc.InputError, match=pattern):
        rc.read_counts(write("file.tsv", content))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("mark", ".,")
def test_thousands_separators(tmp_path, mark, suffix):
    path = tmp_path / f"counts{suffix}"
    save = pd.DataFrame.to_csv if suffix == ".csv" else pd.DataFrame.to_excel
    formatted = COUNTS.map(lambda count: f"{count:,}".replace(",", mark))
    save(formatted, path)
    assert_counts(rc.read_counts(path))
    save(formatted[1:2], path)
    with pytest.raises(rc.InputError, match=r"could mean 1\.234 or 1234"):
        rc.read_counts(path)


@pytest.mark.parametrize(
    ("encoding", "label"),
    [("cp1252", "10 µM"), ("cp1252", "Zürich"), ("utf-16", "IFN-γ"), ("utf-8", "IFN-γ"), ("utf-8", "TNF-α")],
)
def test_encodings(write, encoding, label):
    sheet = "sample\tx\n" + "".join(f"{sample}\t{label}\n" for sample in COUNTS)
    counts = write("counts.xls", COUNTS.to_csv(sep="\t").encode(encoding))
    adata = rc.read_counts(counts, write("samples.txt.gz", sheet.encode(encoding)))
    assert_counts(adata)
    assert set(adata.obs["x"]) == {label}


def test_a_numeric_chromosome_column_is_annotation(write):
    assert_counts(rc.read_counts(write("c.csv", COUNTS.assign(gene_chr=["1"] * 149 + ["X"]).to_csv())))


def test_samples_named_after_tpm_cells(write):
    table = COUNTS.set_axis(["d8_Tcm", "d8_Tpm", "Tpm_2"], axis=1) + 0.25
    np.testing.assert_array_equal(rc.read_counts(write("Tpm_vs_Tcm.csv", table.to_csv())).X.T, table)


@pytest.mark.parametrize("corner", ["", "sample", "Mouse"])
def test_samples_in_rows(write, corner):
    path = write("c.csv", COUNTS.T.rename_axis(corner).to_csv())
    assert_counts(rc.read_counts(path, samples_in_rows=True))
    assert_counts(rc.read_counts(path, write("samples.csv", SHEET)))
    assert rc.read_counts(path, samples_in_rows=False).shape == (150, 3)


def test_samples_in_rows_are_inferred_from_the_first_column_with_a_warning(write):
    path = write("c.csv", "donor,group,7157,Start\na,x,1,2\nb,y,3,4\n")
    with pytest.warns(rc.RnacovWarning) as caught:
        table = rc.read_counts(path).to_df()
    assert table.to_dict("index") == {"a": {"7157": 1, "Start": 2}, "b": {"7157": 3, "Start": 4}}
    assert "samples_in_rows=True" in str(caught[0].message)
    assert "text columns 'group'" in str(caught[1].message)


def test_a_series_matrix_as_the_sheet(write):
    sheet = write("GSE1_series_matrix.txt.gz", SERIES_MATRIX)
    obs = rc.read_counts(write("c.csv", COUNTS.to_csv()), sheet).obs
    assert list(obs.columns) == ["geo_accession", "time", "age"]
    assert obs["age"].to_dict() == {"a": 30, "b": 41.5, "c": 52}
    assert obs["time"].dropna().to_dict() == {"a": "9:00", "c": "10:30"}
    paths = [write(f"GSM{number}_liver.txt", "g1\t1\ng2\t2\n") for number in (1, 2, 3)]
    assert rc.read_counts(paths, sheet).obs["title"].to_dict() == {"GSM1": "a", "GSM2": "b", "GSM3": "c"}


def test_subset_keeps_the_listed_samples(write):
    paths = write("c.csv", COUNTS.to_csv()), write("samples.csv", SHEET.replace("b,2.5\n", ""))
    with pytest.raises(rc.InputError, match="subset=True"):
        rc.read_counts(*paths)
    adata = rc.read_counts(*paths, subset=True)
    assert adata.obs["dose"].to_dict() == {"a": 1.5, "c": 3.5}
    np.testing.assert_array_equal(adata.X.T, COUNTS[["a", "c"]])
    with pytest.raises(rc.InputError, match="are not in the sheet"):
        rc.read_counts(paths[0], write("other.csv", "sample,x\ny,1\nz,2\n"), subset=True)


@pytest.mark.parametrize("is_file", [False, True])
def test_na_values(write, is_file):
    frame = pd.DataFrame({"sample": list("abc"), "age": [30.0, -999, 52], "sex": ["f", "m", "unknown"]})
    sheet = write("samples.csv", frame.to_csv(index=False)) if is_file else frame
    obs = rc.read_counts(write("c.csv", COUNTS.to_csv()), sheet, na_values=["unknown", -999, "a"]).obs
    assert obs["age"].dropna().to_dict() == {"a": 30, "c": 52}
    assert obs["sex"].dropna().to_dict() == {"a": "f", "b": "m"}


def test_a_stray_blank_cell_in_a_workbook_is_ignored(tmp_path):
    path = tmp_path / "c.xlsx"
    COUNTS.to_excel(path)
    workbook = openpyxl.load_workbook(path)
    workbook.active["XFD20000"] = " "
    workbook.save(path)
    assert_counts(rc.read_counts(path))


@pytest.mark.parametrize(
    ("module", "limit", "name"),
    [
        (files, "MAX_BYTES", "c.csv"),
        (files, "MAX_BYTES", "c.csv.gz"),
        (files, "MAX_WORKSHEET_CELLS", "c.xlsx"),
        (tables, "MAX_CELLS", "c.csv"),
    ],
)
def test_a_file_past_a_limit_raises(tmp_path, monkeypatch, module, limit, name):
    table = pd.DataFrame({"gene": ["g"] * 500, "a": 1})
    (table.to_excel if name.endswith("xlsx") else table.to_csv)(tmp_path / name, index=False)
    monkeypatch.setattr(module, limit, 900)
    with pytest.raises(rc.InputError, match="exceeds the limit of 900"):
        rc.read_counts(tmp_path / name)
