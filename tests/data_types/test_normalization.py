import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from r_oracle import run_r
from statistics_cases import PRIMARIES, load_real_counts, read_reference, read_reference_matrix

from rnacov._core.parallel import use_cores
from rnacov._data_types.library_sizes import NORMALIZATION_METHODS, compute_library_sizes

COUNTS = read_reference_matrix("counts")


def assert_matches_edger(*matrices):
    code = """
    result <- list()
    for (name in ls(pattern = "^counts")) for (method in c("TMM", "TMMwsp", "RLE")) {
      y <- get(name)
      result[[paste0(name, tolower(method))]] <- colSums(y) * calcNormFactors(y, method = method)
    }"""
    expected = run_r(code, **{f"counts{index}": counts.T for index, counts in enumerate(matrices)})
    for index, counts in enumerate(matrices):
        for method in ("tmm", "tmmwsp", "rle"):
            sizes = expected[f"counts{index}{method}"]
            assert_allclose(
                compute_library_sizes(counts, method), sizes, rtol=1e-9, err_msg=f"{index} {method}"
            )


@pytest.mark.parametrize("method", NORMALIZATION_METHODS)
def test_matches_recorded_edger(method):
    assert_allclose(compute_library_sizes(COUNTS, method), read_reference("samples")[method], rtol=1e-9)


@pytest.mark.parametrize("name", PRIMARIES)
def test_matches_edger_on_real_counts_filtered_or_not(name):
    counts = load_real_counts(name)
    assert_matches_edger(counts, counts.compress((counts >= 10).sum(axis=0) >= 3, axis=1))


def test_matches_edger_on_sparse_fractional_and_tiny_tables():
    rng = np.random.default_rng(0)
    sparse = rng.poisson(0.12, (20, 500)).astype(float)
    assert np.median(np.quantile(sparse, 0.75, axis=1)) == 0
    tied = rng.integers(1, 4, (6, 200)).astype(float)
    fractional = COUNTS * rng.gamma(0.5, size=COUNTS.shape)
    tiny = [rng.poisson(20, (3, n_genes)).astype(float) for n_genes in (1, 2, 5)]
    assert_matches_edger(sparse, tied, fractional, COUNTS[:2], *tiny)


@pytest.mark.parametrize("method", [method for method in NORMALIZATION_METHODS if method != "tmmwsp"])
def test_order_of_genes_and_samples_changes_nothing(method):
    rng = np.random.default_rng(0)
    samples, genes = rng.permutation(COUNTS.shape[0]), rng.permutation(COUNTS.shape[1])
    shuffled = compute_library_sizes(COUNTS[np.ix_(samples, genes)], method)
    assert_allclose(shuffled, compute_library_sizes(COUNTS, method)[samples], rtol=1e-12)


@pytest.mark.parametrize("method", ["tmm", "tmmwsp", "rle"])
def test_one_dominant_gene_does_not_inflate_a_sample(method):
    counts = np.tile(np.arange(1.0, 101), (3, 1))
    counts[0, 0] = 1e5
    sizes = compute_library_sizes(counts, method)
    assert_allclose(sizes, sizes[0])


@pytest.mark.parametrize("method", NORMALIZATION_METHODS)
def test_cores_change_nothing_and_counts_are_untouched(method):
    counts = COUNTS.copy()
    with use_cores(3):
        assert_array_equal(compute_library_sizes(counts, method), compute_library_sizes(COUNTS, method))
    assert_array_equal(counts, read_reference_matrix("counts"))


def test_samples_that_share_no_gene():
    counts = np.diag([5.0, 6, 7, 8, 9])
    assert_array_equal(compute_library_sizes(counts, "upper_quartile"), 0)
    assert np.isnan(compute_library_sizes(counts, "rle")).all()
    assert_allclose(compute_library_sizes(counts, "tmm"), [5, 6, 7, 8, 9])
