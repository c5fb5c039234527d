"""Lists of files that hold one sample each."""

import pytest

import rnacov as rc


def format_star_file(unstranded, forward, reverse):
    counters = "".join(f"N_{name}\t900\t900\t900\n" for name in ("unmapped", "multimapping", "noFeature"))
    return f"{counters}g1\t{unstranded}\t{forward}\t{reverse}\ng2\t0\t0\t0\n"


def test_htseq_files_are_joined_by_gene(write):
    first = write("a.counts.txt", "g1\t1\ng2\t2\n__no_feature\t50\n")
    second = write("b.htseq.gz", "g2\t4\ng1\t3\nno_feature\t60\n")
    table = rc.read_counts([first, second]).to_df()
    assert table.to_dict("index") == {"a": {"g1": 1, "g2": 2}, "b": {"g1": 3, "g2": 4}}


def test_htseq_with_gene_names(write):
    adata = rc.read_counts(write("a.txt", "g1\tACTB\t1\ng2\t\t2\n__no_feature\t\t50\n"))
    assert adata.to_df().to_dict("index") == {"a": {"g1": 1, "g2": 2}}
    assert adata.var.iloc[0, 0] == "ACTB"


@pytest.mark.parametrize("cell", ["", "NA", "about 5"])
def test_an_invalid_first_gene_is_not_taken_for_a_header(write, cell):
    with pytest.raises(rc.InputError, match="gene 'g1'"):
        rc.read_counts(write("a.txt", f"g1\t{cell}\ng2\t2\ng3\t3\n"))


@pytest.mark.parametrize(
    ("headings", "expected"), [(["reads", "reads"], ["a", "b"]), (["x/s1.bam", "x/s2.bam"], ["s1", "s2"])]
)
def test_files_with_a_header(write, headings, expected):
    paths = [
        write(f"{file}.txt", f"Geneid\t{name}\ng1\t1\n") for file, name in zip("ab", headings, strict=True)
    ]
    assert list(rc.read_counts(paths).obs_names) == expected


@pytest.mark.parametrize(
    ("columns", "expected"), [((100, 52, 49), 100), ((100, 97, 4), 97), ((100, 3, 98), 98)]
)
def test_star_counts_come_from_the_strand_that_has_the_reads(write, columns, expected):
    paths = [write(f"{name}_ReadsPerGene.out.tab", format_star_file(*columns)) for name in "ab"]
    table = rc.read_counts(paths).to_df()
    assert table.to_dict("index") == {name: {"g1": expected, "g2": 0} for name in "ab"}


@pytest.mark.parametrize("second", [(100, 50, 50), (100, 30, 70)])
def test_ambiguous_strands_are_left_to_the_user(write, second):
    paths = [
        write("a/ReadsPerGene.out.tab", format_star_file(99, 3, 98)),
        write("b/ReadsPerGene.out.tab", format_star_file(*second)),
    ]
    with pytest.raises(rc.InputError, match="strandedness="):
        rc.read_counts(paths)
    assert rc.read_counts(paths, strandedness="unstranded").to_df()["g1"].to_dict() == {"a": 99, "b": 100}


def test_directories_distinguish_files_of_one_name(write):
    paths = [write(f"{name}/htseq/genes.txt", "g1\t1\ng2\t2\n") for name in ("liver", "lung")]
    assert list(rc.read_counts(paths).obs_names) == ["liver", "lung"]


def test_lists_that_raise(write, tmp_path):
    complete = write("a.txt", "g1\t1\ng2\t2\ng3\t3\n")
    truncated = write("b.txt", "g1\t1\ng2\t2\n")
    for paths, pattern in [
        ([], "empty"),
        ([complete, complete], "twice"),
        ([complete, truncated], "'g3'"),
        (tmp_path, "directory"),
    ]:
        with pytest.raises(rc.InputError, match=pattern):
            rc.read_counts(paths)
