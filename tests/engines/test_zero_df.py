import numpy as np
import pytest
from numpy.testing import assert_array_equal
from r_oracle import run_r
from statistics_cases import (
    build_real_design,
    load_real_counts,
    read_reference,
    read_reference_design,
    read_reference_matrix,
)

from rnacov._data_types.library_sizes import compute_library_sizes
from rnacov._engines.zero_df import compute_df_excluding, find_fitted_zeros

COUNTS, DESIGN = read_reference_matrix("counts"), read_reference_design()


def compute_residual_df(counts, design, sizes=None):
    return compute_df_excluding(find_fitted_zeros(counts, design, sizes), design)


def test_matches_recorded_edger():
    expected = read_reference("genes")["df"]
    assert expected.nunique() > 3
    assert_array_equal(compute_residual_df(COUNTS, DESIGN), expected)


@pytest.mark.parametrize(
    ("name", "formula", "stride"),
    [
        ("pasilla", "condition + type", 1),
        ("bottomly", "strain + C(`experiment.number`) + `lane.number`", 2),
        ("kuppe_heart_pseudobulk", "cell_type + patient_group + batch + cell_counts", 5),
        ("kuppe_heart_pseudobulk", "cell_type + donor_id", 10),
    ],
)
def test_matches_edger_on_real_counts(name, formula, stride):
    counts, design = load_real_counts(name)[:, ::stride].copy(), build_real_design(name, formula)
    sizes = compute_library_sizes(counts, "tmm")
    code = "result <- list(df = voomLmFit(y, design, lib.size = sizes)$df.residual)"
    expected = run_r(code, y=counts.T, design=design, sizes=sizes)["df"]
    assert_array_equal(compute_residual_df(counts, design, sizes), expected)


def test_an_all_zero_group_loses_its_residual_df():
    design = np.column_stack([np.ones(7), [0, 0, 0, 1, 1, 1, 1]])
    genes = [
        ([5, 6, 7, 8, 9, 9, 9], 5),
        ([0, 0, 1, 0, 0, 0, 9], 5),
        ([0, 0, 0, 8, 9, 0, 9], 3),
        ([3e7, 1e7, 2e7, 0, 0, 0, 0], 2),
        ([0, 0, 0, 0, 0, 0, 0], 0),
    ]
    counts = np.array([gene for gene, _ in genes]).T.copy()
    assert compute_residual_df(counts, design, np.ones(7)).tolist() == [df for _, df in genes]
    assert find_fitted_zeros(counts, design, np.ones(7))[:, 2].tolist() == [True] * 3 + [False] * 4


def test_a_slope_fits_zeros_only_to_one_side_of_a_count():
    design = np.column_stack([np.ones(6), np.arange(6)])
    assert compute_residual_df(4 * np.eye(6), design).tolist() == [0, 4, 4, 4, 4, 0]


def test_no_df_are_lost_without_zeros():
    assert_array_equal(compute_residual_df(COUNTS + 1, DESIGN), 8)


def test_the_coding_of_the_design_changes_nothing():
    recoded = DESIGN @ np.random.default_rng(0).normal(size=(4, 4)) * [1, 1e6, 1e-6, 1]
    assert_array_equal(compute_residual_df(COUNTS, recoded), compute_residual_df(COUNTS, DESIGN))
