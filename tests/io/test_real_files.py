"""Files that the tools themselves wrote, compared with plain pandas."""

import numpy as np
import pandas as pd
import pytest
from shared_data import read_shared, shared_path

import rnacov as rc


@pytest.mark.parametrize(
    ("name", "n_annotations", "first_sample"),
    [
        ("featurecounts.txt", 5, "DlpsB_1"),
        ("salmon.merged.gene_counts.tsv", 1, "X1O"),
        ("rsem.merged.gene_counts.tsv", 1, "3h_Sal-Brk-dark_1"),
    ],
)
def test_tables(name, n_annotations, first_sample):
    path = shared_path("data", "files", name)
    expected = pd.read_csv(path, sep="\t", comment="#", index_col=0)
    adata = rc.read_counts(path)
    assert adata.obs_names[0] == first_sample
    assert list(adata.var_names) == list(expected.index)
    assert list(adata.var.columns) == list(expected.columns[:n_annotations])
    np.testing.assert_array_equal(adata.X.T, expected.iloc[:, n_annotations:])


def test_the_tpm_table_raises():
    with pytest.raises(rc.InputError, match="holds TPM values"):
        rc.read_counts(shared_path("data", "files", "salmon.merged.gene_tpm.tsv"))


def test_rsem_files():
    paths = sorted(shared_path("data", "files", "rsem").iterdir())
    adata = rc.read_counts(paths)
    assert list(adata.obs_names) == ["ERR188021", "ERR188088"]
    np.testing.assert_array_equal(adata.X, [pd.read_csv(path, sep="\t")["expected_count"] for path in paths])


def test_htseq_files_equal_the_merged_study():
    paths = sorted(shared_path("data", "files", "htseq").iterdir())
    with pytest.warns(rc.RnacovWarning, match="90 row"):
        adata = rc.read_counts(paths, shared_path("data", "schurch_yeast", "samples.csv"))
    expected = read_shared("schurch_yeast")[adata.obs_names]
    assert list(adata.obs["strain"]) == ["Snf2"] * 3 + ["WT"] * 3
    np.testing.assert_array_equal(adata.X, expected.X)
