"""Variance components, and the degrees of freedom of their linear combinations."""

from dataclasses import dataclass

import numpy as np

from rnacov._core.arrays import Floats


@dataclass(frozen=True)
class VarianceComponents:
    """`variances` are genes x components: the blocks from coarsest to finest, then the residual."""

    variances: Floats
    covariances: Floats
    """The sampling covariances of `variances`, genes x components x components."""

    @property
    def ratios(self) -> Floats:
        return self.variances[:, :-1] / self.variances[:, -1:]

    def select_genes(self, genes: slice) -> VarianceComponents:
        return VarianceComponents(self.variances[genes], self.covariances[genes])

    def combine_variances(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return linear combinations of the variances, and their df by Satterthwaite (1946).

        `coefficients` are genes x combinations x components. Both results are genes x combinations.
        """
        totals = (coefficients @ self.variances[:, :, None])[:, :, 0]
        return totals, 2 * totals**2 / np.sum(coefficients @ self.covariances * coefficients, axis=2)


def compute_joint_df(df: Floats) -> Floats:
    """Return the denominator df of an F test from `df`, genes x contrasts (Fai and Cornelius 1996).

    The result matches the mean of the statistic. If any df is at most 2, that mean is infinite, and the
    minimum df is used.
    """
    min_df = df.min(axis=1)
    return np.where(min_df > 2, 2 + 1 / np.mean(1 / np.maximum(df - 2, 1e-12), axis=1), min_df)
