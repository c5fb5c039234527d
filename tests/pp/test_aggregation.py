import numpy as np
import pytest
from scipy import sparse

from rnacov._core.parallel import use_cores
from rnacov.pp._cells.aggregation import add_cells

pytestmark = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])


def sum_cells(chunk, rows, n_rows, n_jobs=1):
    totals = np.zeros((n_rows, chunk.shape[1]))
    with use_cores(n_jobs):
        add_cells(totals, np.zeros_like(totals), chunk, np.asarray(rows))
    return totals


@pytest.mark.parametrize("n_jobs", [1, 2, 7])
def test_fractions_are_added_in_the_order_of_the_cells_on_any_number_of_cores(layout, n_jobs):
    rng = np.random.default_rng(0)
    values = rng.gamma(1, size=(200, 30)) * (rng.random((200, 30)) < 0.4)
    rows = rng.choice([-1, 0, 1, 3, 4], 200, p=[0.1, 0.6, 0.1, 0.1, 0.1])
    expected = np.zeros((6, 30))
    np.add.at(expected, rows[rows >= 0], values[rows >= 0])
    np.testing.assert_array_equal(sum_cells(layout(values), rows, 6, n_jobs), expected)


def test_a_chunk_adds_to_its_own_genes(layout):
    totals = np.ones((2, 4))
    chunk = layout(np.array([[1.0, 2], [3, 0], [5, 6]]))
    add_cells(totals, np.zeros_like(totals), chunk, np.array([1, 0, 1]), first_gene=1)
    np.testing.assert_array_equal(totals, [[1, 4, 1, 1], [1, 7, 9, 1]])


@pytest.mark.parametrize(
    ("dtype", "large"), [("int32", 2**31 - 1), ("uint8", 255), ("float32", 2**24), ("bool", 1)]
)
def test_sums_exceed_the_dtype_of_the_counts(layout, dtype, large):
    assert sum_cells(layout(np.array([[large], [1], [large]], dtype=dtype)), [0, 0, 0], 1) == 2 * large + 1


def test_an_invalid_value_makes_its_total_nan_unless_the_cell_is_skipped(layout):
    values = np.array([[5, 5, 5], [-1, np.nan, 1], [1, -1, np.nan]])
    np.testing.assert_array_equal(sum_cells(layout(values), [0, 0, -1], 1), [[np.nan, np.nan, 6]])


def test_every_cell_may_be_skipped(layout):
    assert not sum_cells(layout(np.ones((3, 2))), [-1, -1, -1], 1, n_jobs=2).any()
