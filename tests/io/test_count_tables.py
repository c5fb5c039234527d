"""Tables of genes by samples, as tools write them and as people save them."""

import numpy as np
import pandas as pd
import pytest

import rnacov as rc
from rnacov._data_types.summary_rows import find_summary_rows

pytestmark = pytest.mark.filterwarnings("error::rnacov.RnacovWarning")

CLEAN = "gene,a,b\nNA,1,2000\n001,0,4\nACTB,5,6\n"
SAME_TABLE = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", "; "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Liver study,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-01-01\nName,Ann\n\n" + CLEAN,
    "groups above": ",control,treated\n" + CLEAN,
    "empty rows": CLEAN.replace("001", ",,\n  \n001") + ",,\n\n",
    "empty column": CLEAN.replace("\n", ",\n"),
    "separator after values": CLEAN.replace("\n", ",\n").replace("b,", "b"),
    "genes last": "a,b,gene\n1,2000,NA\n0,4,001\n5,6,ACTB\n",
    "write.csv": CLEAN.replace("gene", '""'),
    "write.table": '"a" "b"\n"NA" 1 2000\n"001" 0 4\n"ACTB" 5 6\n',
    "row numbers": ",gene,a,b\n0,NA,1,2000\n1,001,0,4\n2,ACTB,5,6\n",
    "exponents": CLEAN.replace("2000", "2e+03"),
    "thousands": CLEAN.replace("2000", '"2,000.0"'),
    "thousands spaces": CLEAN.replace("2000", "2\u00a0000"),
    "decimal comma": CLEAN.replace(",", ";").replace("2000", "2.000,00"),
    "counters and total": CLEAN + "__no_feature,9,9\nno_feature,9,9\nN_unmapped,9,9\nTotal,33,\n",
    "gct": "#1.2\n3\t2\nName\tDescription\ta\tb\nNA\tna\t1\t2000\n001\tna\t0\t4\nACTB\tna\t5\t6\n",
}


@pytest.mark.parametrize("name", ["counts.txt", "counts.txt.gz"])
@pytest.mark.parametrize("layout", SAME_TABLE)
def test_every_layout_gives_the_same_counts(write, layout, name):
    adata = rc.read_counts(write(name, SAME_TABLE[layout]))
    assert list(adata.obs_names) == ["a", "b"]
    assert list(adata.var_names) == ["NA", "001", "ACTB"]
    assert adata.X.tolist() == [[1, 0, 5], [2000, 4, 6]]


def test_genes_under_an_unknown_heading(write):
    table = rc.read_counts(write("c.csv", "My study\nLocus,a,b\ng1,1,2\ng2,3,4\n")).to_df()
    assert table.to_dict("index") == {"a": {"g1": 1, "g2": 3}, "b": {"g1": 2, "g2": 4}}


def test_featurecounts(write):
    text = (
        f'# Program:featureCounts v2; Command:"featureCounts" "{"x" * 200_000}"\n'
        ""
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\tout/a_Aligned.sortedByCoord.out.bam\tout/b.markdup.sorted.bam\n7157\t1;1\t10;50\t20;70\t+;+\t32\t3\t4\n60\t2\t5\t9\t-\t5\t7\t8\n"
    )
    adata = rc.read_counts(write("counts.txt", text))
    assert adata.to_df().to_dict("index") == {"a": {"7157": 3, "60": 7}, "b": {"7157": 4, "60": 8}}
    assert list(adata.var["Length"]) == [32, 5]
    assert list(adata.var["Chr"]) == ["1;1", "2"]


def test_identifiers_name_the_genes_and_other_annotation_stays_text(write):
    adata = rc.read_counts(write("c.csv", "symbol,gene_id,entrez_id,a,Total\nNA,E1,007,1,1\nNA,E2,60,2,2\n"))
    assert list(adata.obs_names) == ["a"]
    assert adata.var.loc["E1"].to_dict() == {"symbol": "NA", "entrez_id": "007", "Total": "1"}


@pytest.mark.parametrize("decimal", ".,")
def test_estimated_counts_keep_their_fractions(write, decimal):
    text = "gene\ta\tb\ng1\t740.999\t1060.999\ng2\t0\t12\n".replace(".", decimal)
    np.testing.assert_allclose(rc.read_counts(write("c.tsv", text)).X, [[740.999, 0], [1060.999, 12]])


def test_a_workbook(tmp_path):
    pd.DataFrame({"gene": [60, "NA"], 1: [3, 4.125], "b": [5, 6]}).to_excel(tmp_path / "c.xlsx", index=False)
    table = rc.read_counts(tmp_path / "c.xlsx").to_df()
    assert table.to_dict("index") == {"1": {"60": 3, "NA": 4.125}, "b": {"60": 5, "NA": 6}}


@pytest.mark.parametrize("cell", ["", "NA", "inf", "-3", "#DIV/0!", "about 5", "True"])
@pytest.mark.parametrize("row", [0, 150])
def test_an_invalid_cell_is_named(write, cell, row):
    lines = [f"g{number},1,{cell if number == row else 2}" for number in range(200)]
    with pytest.raises(rc.InputError, match=f"gene 'g{row}' in the sample 'b'"):
        rc.read_counts(write("c.csv", "\n".join(["gene,a,b", *lines])))


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("", "empty"),
        ("gene,a,b\n", "empty"),
        ("g1,1,2\ng2,3,4\n", "no row of sample names"),
        ("a,b,c\n1,2,3\n4,5,6\n", "column of gene names"),
        ("NCBI,symbol,a\n" + "".join(f"{900 + n},g{n},1\n" for n in range(200)), "under 'NCBI'"),
        ("gene,a,a\ng1,1,2\n", "'a' twice"),
        ("gene,a,b\ng1,1,2,3\ng2,4,5,6\n", "Column 4 .* has no name"),
        (CLEAN + "g,1,2\n" * 200 + "x,1,2,3\n", "too many cells"),
        (CLEAN + ",1,2\n", "without a gene name, the first after 'ACTB'"),
        ("gene;a;b\ng1;1.234;850\ng2;0;12\n", "could mean 1.234 or 1234"),
        ("gene\ta\tb\ng1\t1,234\t8500\ng2\t0\t12\n", "could mean 1.234 or 1234"),
        ('gene,symbol,a\ng0,w,1\ng1,"x,1\ng2,y,2\ng3,z",3\n', "quote"),
        (SAME_TABLE["gct"].replace("3\t2", "9\t2"), "states 9 genes, but has 3"),
        (SAME_TABLE["gct"].replace("3\t2", "3\t5"), "states 5 samples"),
        ("gene,a_count,a_FPKM\ng1,3,0.25\n", "'a_FPKM'"),
        ("Name\tLength\tEffectiveLength\tTPM\tNumReads\nt1\t900\t700.5\t2.5\t30\n", "pytximport"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", "Save it as .xlsx"),
        (b"PK\x03\x04", "not a valid Excel workbook"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_errors_name_the_cause(write, text, pattern):
    with pytest.raises(rc.InputError, match=pattern):
        rc.read_counts(write("c.txt", text))


def test_a_truncated_gzip_file_raises(write):
    path = write("c.csv.gz", CLEAN)
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(rc.InputError, match="truncated or corrupt gzip"):
        rc.read_counts(path)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("gene_tpm.tsv", "TPM"), ("GSE1_log2CPM.csv", "CPM"), ("salmon.merged.gene_lengths.tsv", "lengths")],
)
def test_other_quantities_raise_by_name(write, name, pattern):
    with pytest.raises(rc.InputError, match=f"holds {pattern}"):
        rc.read_counts(write(name, CLEAN))


@pytest.mark.parametrize(
    "name", ["TPM1_knockout.csv", "lengthScaledTPM.csv", "counts_1_cpm.csv", "tpm/c.csv"]
)
def test_names_that_only_resemble_a_unit(write, name):
    assert rc.read_counts(write(name, CLEAN)).shape == (2, 3)


def test_repeated_and_mangled_gene_names_are_kept_with_a_warning(write):
    with pytest.warns(rc.RnacovWarning) as caught:
        adata = rc.read_counts(write("c.csv", "gene,a\n1-Mar,1\nACTB,2\n1-Mar,3\n"))
    assert adata.to_df().loc["a"].to_dict() == {"1-Mar": 1, "ACTB": 2, "1-Mar-1": 3}
    assert "more than once" in str(caught[0].message)
    assert "look like dates" in str(caught[1].message)


@pytest.mark.parametrize("name", ["Gesamt", ""])
def test_a_total_is_known_by_its_values(write, name):
    rows = "".join(f"g{number},{number},2\n" for number in range(1, 21))
    assert rc.read_counts(write("c.csv", f"gene,a,b\n{rows}{name},210,40\n")).X.sum(axis=1).tolist() == [
        210,
        40,
    ]


def test_genes_that_resemble_summary_rows_are_genes():
    assert not find_summary_rows(["SUM1", "sum-1", "TotA", "N", "Sumo1", "ambiguous1", "__custom"]).any()
    assert find_summary_rows(["X__no_feature", "too_low_aQual", "N_noFeature", "Grand Total", "TOTAL"]).all()
    counts = np.ones((2, 21))
    counts[:, 0] = [20, 21]  # The sum of the others in one sample only.
    assert not find_summary_rows(range(21), counts).any()
