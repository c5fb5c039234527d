import numpy as np
import pytest
from numpy.testing import assert_array_equal
from r_oracle import run_r
from shared_data import read_shared
from statistics_cases import PRIMARIES, load_real_counts, read_reference, read_reference_matrix

from rnacov._data_types.gene_filter import find_expressed_genes


def test_matches_recorded_edger():
    kept = find_expressed_genes(read_reference_matrix("counts"), np.array([3, 4, 5]))
    assert_array_equal(kept, read_reference("genes")["expressed"])


@pytest.mark.parametrize("name", PRIMARIES)
def test_matches_edger_on_real_counts(name):
    counts, group = load_real_counts(name), read_shared(name).obs[PRIMARIES[name]].factorize()[0]
    # With up to 52 samples in a group, the rule is the same in every version of edgeR.
    code = """few <- head(seq_along(group), 52)
    result <- list(grouped = filterByExpr(y, group = group), one = filterByExpr(y[, few], group = 0 * few))"""
    expected = run_r(code, y=counts.T, group=group)
    assert_array_equal(find_expressed_genes(counts, np.bincount(group)), expected["grouped"])
    assert_array_equal(find_expressed_genes(counts[:52], np.array([len(counts[:52])])), expected["one"])


def test_matches_edger_when_counts_lie_exactly_on_the_cut():
    # With equal depths, a count of 10 is the cut itself, and only rounding could move it.
    depths = np.arange(1000, 1300)
    code = """result <- list(kept = sapply(depths, function(depth)
      filterByExpr(matrix(c(10, depth - 10), 2, 3), group = rep(1, 3))[1]))"""
    kept = [find_expressed_genes(np.tile([10.0, depth - 10], (3, 1)), np.array([3]))[0] for depth in depths]
    assert_array_equal(kept, run_r(code, depths=depths)["kept"])


@pytest.mark.parametrize(
    ("group_sizes", "needed"), [([3, 37], 3), ([0, 3, 37], 3), ([20, 20], 17), ([40], 31)]
)
def test_samples_needed(group_sizes, needed):
    # Gene g is expressed in g + 1 samples.
    counts = np.column_stack([np.triu(np.full((40, 40), 50.0)), np.full(40, 1e6)])
    assert find_expressed_genes(counts, np.array(group_sizes)).argmax() + 1 == needed


@pytest.mark.parametrize(("size", "expected"), [(45, 35), (50, 38), (52, 40), (55, 40), (200, 40)])
def test_at_most_forty_samples_are_needed_as_in_edger_5(size, expected):
    counts = np.column_stack([np.triu(np.full((2 * size, 2 * size), 50.0)), np.full(2 * size, 1e6)])
    assert find_expressed_genes(counts, np.array([size, size])).argmax() + 1 == expected


def test_a_lone_sample_needs_fifteen_counts():
    counts = np.array([[14.0, 15, 1000], [0, 0, 1000], [0, 0, 1100]])
    assert find_expressed_genes(counts, np.array([1, 2])).tolist() == [False, True, True]


@pytest.mark.parametrize("dtype", ["int32", "uint16", "float32", "float64"])
def test_every_type_of_count_meets_the_cut_as_its_cpm_does(dtype):
    for depth in range(1000, 1300):
        counts = np.tile([9, 10, 11, depth - 30], (3, 1))
        expected = counts[0] * (1e6 / depth) >= 10 / depth * 1e6
        assert_array_equal(find_expressed_genes(counts.astype(dtype), np.array([3])), expected)
