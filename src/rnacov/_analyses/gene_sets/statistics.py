"""The three gene set tests."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri, stdtr

from rnacov._analyses.gene_sets.residuals import Residuals
from rnacov._core.arrays import Floats
from rnacov._engines.projection import sum_column_squares

# The number of quadrature nodes over a set's variance inflation.
_N_NODES = 64
_TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class SetWeights:
    """`weights` are sets x genes: a member's weight, by default 1, and 0 for other genes."""

    weights: sparse.csr_array

    @cached_property
    def sizes(self) -> Floats:
        return np.diff(self.weights.indptr).astype(float)

    @cached_property
    def l1_norms(self) -> Floats:
        return self._sum_by_set(np.abs(self.weights.data))

    @cached_property
    def sums_of_squares(self) -> Floats:
        return self._sum_by_set(self.weights.data**2)

    @cached_property
    def means(self) -> Floats:
        """The mean weight over all genes."""
        return self._sum_by_set(self.weights.data) / self.weights.shape[1]

    @cached_property
    def centered_sums_of_squares(self) -> Floats:
        """Without weights, the inverse of 1 / members + 1 / other genes."""
        return self.sums_of_squares - self.weights.shape[1] * self.means**2

    @cached_property
    def max_inflation(self) -> Floats:
        """The variance inflation of perfectly correlated members. Without weights, it is the set size."""
        return self.l1_norms**2 / self.sums_of_squares

    def _sum_by_set(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.weights.indptr[:-1])  # No set is empty.


@dataclass(frozen=True)
class GeneStatistics:
    """The per-gene statistics of one contrast."""

    t: Floats
    """Moderated, with `df` degrees of freedom."""
    df: Floats
    effects: Floats
    """The estimates, scaled so that `residuals` estimates their null variance."""
    residuals: Residuals

    @cached_property
    def z(self) -> Floats:
        """The normal deviates that have the p-values of `t`."""
        return -np.sign(self.t) * ndtri(np.maximum(stdtr(self.df, -np.abs(self.t)), _TINY))

    @cached_property
    def normalized_residuals(self) -> Floats:
        """Genes x directions, so that the dot product of two rows is the correlation of those genes."""
        values = self.residuals.values
        return np.ascontiguousarray((values / np.sqrt(np.maximum(sum_column_squares(values), _TINY))).T)


@dataclass(frozen=True)
class SetTestResult:
    """For each set: a signed statistic, a two-sided p-value, and the observed variance inflation."""

    stat: Floats
    p_values: Floats
    inflation: Floats


def run_camera(sets: SetWeights, genes: GeneStatistics, correlation: float | None = None) -> SetTestResult:
    """Compare the members with the other genes (Wu and Smyth 2012), at a fixed or estimated `correlation`."""
    observed = _compute_inflation(sets, sets.weights @ genes.normalized_residuals)
    df: float = len(genes.z) - 2
    if correlation is None:
        inflation = np.maximum(observed, 1)
        df = min(df, genes.residuals.df)
    else:
        inflation = 1 + (sets.max_inflation - 1) * correlation
    difference, variance = _compare_with_complement(sets, genes.z)
    variance = variance * (1 + (inflation - 1) * sets.centered_sums_of_squares / sets.sums_of_squares)
    stat = difference / np.sqrt(variance)
    return SetTestResult(stat, 2 * stdtr(df, -np.abs(stat)), observed)


def run_fry(sets: SetWeights, genes: GeneStatistics) -> SetTestResult:
    """Test that the members' mean unstandardized effect is zero, the limit of rotation (Wu et al. 2010)."""
    variances = _sum_row_squares(sets.weights @ genes.residuals.values.T)
    stat = sets.weights @ genes.effects / np.sqrt(np.maximum(variances, _TINY))
    inflation = _compute_inflation(sets, sets.weights @ genes.normalized_residuals)
    return SetTestResult(stat, 2 * stdtr(genes.residuals.df, -np.abs(stat)), inflation)


def run_additive(sets: SetWeights, genes: GeneStatistics) -> SetTestResult:
    """Run camera's comparison, with the inflation applied only to the null variance of the z scores.

    Their variance is 1 plus that of the true effects. Camera inflates the sum, and so loses power as more
    genes change.
    """
    difference, variance = _compare_with_complement(sets, genes.z)
    effect_variance = np.maximum(variance - 1, 0)
    sums = sets.weights @ genes.normalized_residuals
    null_variance = _sum_row_squares(sums - np.outer(sets.means, genes.normalized_residuals.sum(axis=0)))
    null_variance /= sets.centered_sums_of_squares
    inflations, posterior = _compute_inflation_posterior(
        null_variance, genes.residuals.df, sets.max_inflation
    )
    tails = 2 * ndtr(-np.abs(difference) / np.sqrt(effect_variance + inflations))
    stat = difference / np.sqrt(effect_variance + np.maximum(null_variance, 1))
    return SetTestResult(
        stat, np.minimum(np.sum(posterior * tails, axis=0), 1), _compute_inflation(sets, sums)
    )


def compute_mean_correlations(sets: SetWeights, inflation: Floats) -> Floats:
    """Return the members' mean correlation, signed by their weights, or NaN for a single gene."""
    return (inflation - 1) / np.where(sets.sizes > 1, sets.max_inflation - 1, np.nan)


def _compute_inflation_posterior(estimates: Floats, df: float, upper_bounds: Floats) -> tuple[Floats, Floats]:
    """Return nodes x sets: inflations from 1 to `upper_bounds`, and their posterior given `estimates`.

    The prior is log-uniform. Unbounded, it would give Student's t, whose tails at one or two df come from
    correlations above 1.
    """
    logs = np.outer((np.arange(_N_NODES) + 0.5) / _N_NODES, np.log(upper_bounds))
    inflations = np.exp(logs)
    log_likelihoods = -df / 2 * (logs + estimates / inflations)
    posterior = np.exp(log_likelihoods - log_likelihoods.max(axis=0))
    return inflations, posterior / posterior.sum(axis=0)


def _compare_with_complement(sets: SetWeights, z: Floats) -> tuple[Floats, Floats]:
    """Return the unit-norm contrast of `z` between members and other genes, and the pooled variance."""
    centered = z - z.mean()
    difference = sets.weights @ centered / np.sqrt(sets.centered_sums_of_squares)
    return difference, np.maximum(centered @ centered - difference**2, _TINY) / (len(z) - 2)


def _compute_inflation(sets: SetWeights, summed_residuals: Floats) -> Floats:
    """Return the variance of the members' sum, relative to its value under independence."""
    return _sum_row_squares(summed_residuals) / sets.sums_of_squares


def _sum_row_squares(matrix: Floats) -> Floats:
    return sum_column_squares(matrix.T)


@dataclass(frozen=True)
class SetTestMethod:
    test: Callable[..., SetTestResult]
    description: str
    """Its name in the methods text."""
    is_competitive: bool = True
    """Whether it compares a set with the other genes."""
    uses_qr_residuals: bool = True


METHODS = {
    "additive": SetTestMethod(
        run_additive,
        "rnacov's additive variant of the competitive test camera (Wu and Smyth 2012)",
        uses_qr_residuals=False,
    ),
    "camera": SetTestMethod(run_camera, "the competitive test camera (Wu and Smyth 2012)"),
    "fry": SetTestMethod(
        run_fry,
        "the self-contained test fry (Wu et al. 2010) on unstandardized effects",
        is_competitive=False,
    ),
}
