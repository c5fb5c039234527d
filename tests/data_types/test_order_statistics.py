import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import rankdata

from rnacov._data_types.order_statistics import (
    compute_average_ranks,
    compute_ordinal_ranks,
    compute_quantile,
    find_untrimmed,
)


@pytest.mark.parametrize("size", [1, 2, 5, 100, 1001])
@pytest.mark.parametrize("share", [0.5, 0.75])
def test_quantile_is_numpys(size, share):
    values = np.random.default_rng(size).normal(size=size)
    assert compute_quantile(values, share) == pytest.approx(np.quantile(values, share))


@pytest.mark.parametrize(
    ("rank", "method"), [(compute_average_ranks, "average"), (compute_ordinal_ranks, "ordinal")]
)
@pytest.mark.parametrize(("scale", "jitter"), [(1, 0), (1, 1e-7), (1, 1), (1e-60, 0), (1e60, 0)])
def test_trimming_equals_ranking_everything(rank, method, scale, jitter):
    rng = np.random.default_rng(0)
    for size in range(1, 80):
        values = scale * (rng.integers(1, 6, size) + jitter * rng.random(size))
        ranks, cut = rankdata(values, method), int(0.3 * size)
        kept = find_untrimmed(values, 0.3, lambda tied, values=values: rank(values[tied]))
        assert_array_equal(kept, (ranks >= cut + 1) & (ranks <= size - cut))
