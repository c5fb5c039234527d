"""Moderated tests under a nonparametric prior on the gene variances (Ignatiadis and Sen, arXiv:2303.02887).

Most differences between cell types have nearly Poisson variance, and a few have far more. limma's prior
cannot have both the narrow mode and the heavy tail. It fits the mode, and so gives false positives among
variable genes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, ndtr

from rnacov._core.arrays import Floats
from rnacov._engines.moderation import VARIANCE_FLOOR

# Early stopping keeps the prior smooth. At convergence it would be a few point masses.
_EM_ITERATIONS = 100
_MAX_GRID_STEP = 0.3


@dataclass(frozen=True)
class VarianceMixture:
    """`posterior` is genes x `grid`: each gene's probability of each variance."""

    grid: Floats
    posterior: Floats

    @classmethod
    def fit(cls, variances: Floats, df: Floats) -> VarianceMixture:
        """Fit by expectation-maximization. A gene with zero `df` gets the prior."""
        grid = _build_grid(variances[df > 0], df[df > 0])
        logs = -df[:, None] / 2 * (np.log(grid) + variances[:, None] / grid)
        likelihoods = np.exp(logs - logs.max(axis=1, keepdims=True))
        # A pseudocount of one gene keeps every probability positive.
        pseudocounts = np.full(len(grid), 1 / len(grid))
        counts = pseudocounts
        for _ in range(_EM_ITERATIONS):
            counts = pseudocounts + counts * ((1 / (likelihoods @ counts)) @ likelihoods)
        # Each gene is excluded from its own prior, which matters when genes are few.
        loo_counts = np.maximum(counts - _normalize_rows(likelihoods * counts), pseudocounts)
        return cls(grid, _normalize_rows(likelihoods * loo_counts))

    @property
    def variances(self) -> Floats:
        """The inverse of the expected precision, like limma's moderated variance."""
        return 1 / (self.posterior @ (1 / self.grid))

    def compute_p_values(self, estimates: Floats, thresholds: Floats) -> Floats:
        """Test that each effect is at most its threshold in size. The variances are those of `estimates`."""
        sds = np.sqrt(self.grid)
        near_tail = ndtr((thresholds - np.abs(estimates))[:, None] / sds)
        far_tail = ndtr((-thresholds - np.abs(estimates))[:, None] / sds) if thresholds.any() else near_tail
        return np.minimum(np.vecdot(self.posterior, near_tail + far_tail), 1)


def _build_grid(variances: Floats, df: Floats) -> Floats:
    """Span the lowest decile to an upper bound on any variance, in steps below the sampling error."""
    floored = np.maximum(variances, VARIANCE_FLOOR)
    lowest = np.quantile(floored, 0.1)
    highest = floored.max() * df.min() / chdtri(df.min(), 0.999)
    step = min(np.sqrt(2 / df.max()), _MAX_GRID_STEP)
    return np.exp(np.arange(np.log(lowest), np.log(highest) + step, step))


def _normalize_rows(values: Floats) -> Floats:
    return values / values.sum(axis=1, keepdims=True)
