import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import false_discovery_control
from statistics_cases import read_reference

from rnacov._engines.multiple_testing import (
    compute_q_values,
    estimate_null_count,
    estimate_storey_null_proportion,
)

GENES = read_reference("genes")
P = GENES["p"].to_numpy()


def build_p_values(counts):
    return np.repeat((np.arange(20) + 0.5) / 20, counts)


def test_with_every_gene_null_q_values_match_recorded_r():
    assert_allclose(compute_q_values(P, 1.0), GENES["adjusted"], rtol=1e-12)


def test_storey_q_values_match_recorded_qvalue():
    null_proportion = estimate_storey_null_proportion(P)
    assert null_proportion < 1
    assert_allclose(compute_q_values(P, null_proportion), GENES["storey_q"], rtol=1e-4)


def test_storey_proportion_is_between_zero_and_one():
    assert estimate_storey_null_proportion(np.full(50, 0.99)) == 1
    assert 0 <= estimate_storey_null_proportion(np.linspace(0, 0.5, 50)) < 0.01


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([5] * 20, 100),
        ([100, 30] + [10] * 18, 200),
        ([100, 9] + [10] * 18, 20 * 189 / 19),
        (list(range(20, 0, -1)), 20),
    ],
)
def test_histogram_estimate_starts_at_the_first_level_bin(counts, expected):
    p = build_p_values(counts)
    assert estimate_null_count(p) == pytest.approx(expected)
    assert_allclose(compute_q_values(p), false_discovery_control(p) * expected / p.size)


def test_histogram_counts_both_ends():
    assert estimate_null_count(np.array([0.0, 0.0, 1.0])) == pytest.approx(20 / 19)


def test_a_null_proportion_of_zero_does_not_make_every_gene_significant():
    p = np.array([0.001, 0.02, 0.04, 0.09])
    assert estimate_null_count(p) == 0
    assert_array_equal(compute_q_values(p), false_discovery_control(p))
    assert_array_equal(compute_q_values(p, 0.0), false_discovery_control(p))


def test_no_p_values():
    assert compute_q_values(np.array([])).shape == (0,)
