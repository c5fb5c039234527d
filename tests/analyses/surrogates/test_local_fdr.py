import numpy as np
import pytest
from scipy import stats

from rnacov._analyses.surrogates.local_fdr import estimate_local_fdr


def test_binned_density_matches_the_direct_sum():
    rng = np.random.default_rng(0)
    p = np.sort(np.r_[rng.random(1500), rng.beta(0.2, 6, 500)])
    z = stats.norm.ppf(np.clip(p, 1e-8, 1 - 1e-8))
    bandwidth = 1.5 * 0.9 * min(z.std(ddof=1), stats.iqr(z) / 1.34) * len(z) ** -0.2
    density = stats.norm.pdf(z[:, None], z, bandwidth).mean(axis=1)
    expected = np.maximum.accumulate(np.minimum(np.mean(p >= 0.8) / 0.2 * stats.norm.pdf(z) / density, 1))
    order = rng.permutation(len(p))
    np.testing.assert_allclose(estimate_local_fdr(p[order]), expected[order], atol=1e-4)


@pytest.mark.parametrize(
    ("p", "low", "high"),
    [([0.0] * 50, 0, 0), ([0.0] * 45 + [1.0] * 5, 0, 1e-3), ([0.01], 0, 0), ([1.0] * 50, 0, 1)],
)
def test_tied_p_values(p, low, high):
    rates = estimate_local_fdr(np.array(p))
    assert ((low <= rates) & (rates <= high)).all()
