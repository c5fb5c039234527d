"""Estimate each gene's variance components by restricted maximum likelihood.

The parameters are the ratios of the block variances to the residual variance. Derivatives are finite
differences, since one more likelihood evaluation costs less than the traces in the analytic formulas.
"""

from dataclasses import dataclass, fields
from functools import cache
from itertools import combinations

import numpy as np

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._engines.mixed.components import VarianceComponents
from rnacov._engines.mixed.equations import MixedModelEquations

# These three are in units of `Optimum.units`.
_DIFFERENCE_STEP = 2e-3
_TOLERANCE = 1e-4
# For steps shorter than this, Newton's method replaces Fisher scoring.
_NEWTON_RADIUS = 0.3
# Above this multiple of the residual variance of a level's mean, the equations lose precision.
_MAX_RATIO = 1e7
_MAX_ITERATIONS = 60


@dataclass
class RemlFit:
    """The REML deviance and its derivatives at `ratios`. The axes of each array are genes, then blocks.

    The deviance is `log_determinant + df * log(rss)`. Derivatives are with respect to `ratios / units`.
    """

    ratios: Floats
    units: Floats
    """The variance of a level's mean, in residual variances. The likelihood is smooth on this scale."""
    df: Floats
    rss: Floats
    deviance: Floats
    determinant_gradient: Floats
    determinant_hessian: Floats
    rss_gradient: Floats
    """Divided by `rss`, as is `rss_hessian`."""
    rss_hessian: Floats

    @property
    def gradient(self) -> Floats:
        return self.determinant_gradient + self.df[:, None] * self.rss_gradient

    @property
    def observed_hessian(self) -> Floats:
        log_rss_hessian = self.rss_hessian - _multiply_outer(self.rss_gradient, self.rss_gradient)
        return self.determinant_hessian + self.df[:, None, None] * log_rss_hessian

    @property
    def expected_hessian(self) -> Floats:
        gradient = self.determinant_gradient
        return -self.determinant_hessian - _multiply_outer(gradient, gradient) / self.df[:, None, None]

    def select_genes(self, genes: Integers | Booleans) -> RemlFit:
        return RemlFit(*(getattr(self, field.name)[genes] for field in fields(self)))

    def update_genes(self, genes: Integers, other: RemlFit) -> None:
        for field in fields(self):
            getattr(self, field.name)[genes] = getattr(other, field.name)

    @classmethod
    def concatenate(cls, parts: list[RemlFit]) -> RemlFit:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def compute_components(self) -> VarianceComponents:
        """Return the unmoderated components. A component of zero is treated as known, as in lmerTest."""
        residual = self.rss / self.df
        variances = np.column_stack([self.ratios, np.ones(len(residual))]) * residual[:, None]
        # The derivatives of the variances by each ratio, including that of the profiled residual variance.
        jacobian = _multiply_outer(variances, self.rss_gradient)
        jacobian[:, :-1] += np.eye(self.units.shape[1]) * (self.units * residual[:, None])[:, None]
        from_ratios = jacobian @ _invert_free_hessian(self.observed_hessian, self.ratios > 0) @ jacobian.mT
        from_residual = _multiply_outer(variances, variances) / self.df[:, None, None]
        return VarianceComponents(variances, 2 * (from_ratios + from_residual))


def maximize_likelihood(equations: MixedModelEquations, df: Floats, min_units: Floats) -> RemlFit:
    """Maximize each gene's likelihood. `min_units` are genes x blocks: 1 / the largest weight of a level."""
    best = _evaluate_likelihood(equations, min_units.copy(), min_units, df)
    max_ratios = _MAX_RATIO * min_units
    active = np.arange(len(df))
    steps = _compute_step(best, max_ratios)
    for _ in range(_MAX_ITERATIONS):
        is_active = np.abs(steps / best.units[active]).max(axis=1) > _TOLERANCE
        if not is_active.any():
            break
        if not is_active.all():
            equations = equations.select_genes(np.flatnonzero(is_active))
            active = active[is_active]
            steps = steps[is_active]
        trial = _evaluate_likelihood(equations, best.ratios[active] + steps, min_units[active], df[active])
        is_better = trial.deviance <= best.deviance[active]
        best.update_genes(active[is_better], trial.select_genes(is_better))
        steps = np.where(is_better[:, None], _compute_step(trial, max_ratios[active]), steps / 2)
    return best


def _compute_step(fit: RemlFit, max_ratios: Floats) -> Floats:
    """Return a step of the ratios towards the optimum, between zero and `max_ratios`."""
    gradient = fit.gradient
    scoring = _solve_bounded_step(fit.expected_hessian, gradient, fit.ratios > 0)
    # Correcting for the change in the residual variance solves a balanced design in one step.
    scoring /= np.maximum(1 - np.sum(fit.determinant_gradient * scoring, axis=1) / fit.df, 0.1)[:, None]
    newton = _solve_bounded_step(fit.observed_hessian, gradient, fit.ratios > 0)
    is_near = np.maximum(np.abs(scoring), np.abs(newton)).max(axis=1, keepdims=True) < _NEWTON_RADIUS
    steps = np.where(is_near, newton, scoring) * fit.units
    # A step that would cross zero is shortened to end there, so it remains a descent direction.
    max_lengths = np.divide(fit.ratios, -steps, out=np.ones_like(steps), where=steps < 0)
    length = np.minimum(max_lengths.min(axis=1, keepdims=True), 1)
    reaches_zero = (steps < 0) & (max_lengths <= length + _TOLERANCE)
    return np.where(reaches_zero, -fit.ratios, np.minimum(steps * length, max_ratios - fit.ratios))


def _solve_bounded_step(hessian: Floats, gradient: Floats, is_positive: Booleans) -> Floats:
    """Minimize the quadratic approximation. A ratio of zero stays fixed unless its step is positive."""
    is_free = is_positive | (gradient < 0)
    while True:
        steps = -(_invert_free_hessian(hessian, is_free) @ gradient[:, :, None])[:, :, 0]
        is_blocked = ~is_positive & (steps < 0)
        if not is_blocked.any():
            return steps
        is_free &= ~is_blocked


def _invert_free_hessian(hessian: Floats, is_free: Booleans) -> Floats:
    """Invert `hessian` among the free ratios, forced to be positive definite. Other entries are zero."""
    free_mask = _multiply_outer(is_free, is_free)
    lower, pivots = decompose_ldl(hessian * free_mask)
    inverse = invert_unit_triangle(lower)
    return inverse.mT @ (inverse / pivots[:, :, None]) * free_mask


def decompose_ldl(matrices: Floats) -> tuple[Floats, Floats]:
    """Decompose small symmetric `matrices` as `lower @ diag(pivots) @ lower.T`, with positive pivots."""
    remainder = matrices.copy()
    lower = np.zeros_like(remainder) + np.eye(remainder.shape[1])
    pivots = np.empty(remainder.shape[:2])
    for index in range(remainder.shape[1]):
        pivots[:, index] = np.maximum(np.abs(remainder[:, index, index]), 1e-7)
        lower[:, index + 1 :, index] = remainder[:, index + 1 :, index] / pivots[:, index, None]
        remainder -= _multiply_outer(lower[:, :, index], remainder[:, index])
    return lower, pivots


def invert_unit_triangle(lower: Floats) -> Floats:
    """Invert unit lower triangles. For thousands of small matrices this is ten times as fast as LAPACK."""
    inverse = np.zeros_like(lower) + np.eye(lower.shape[1])
    for index in range(lower.shape[1] - 1):
        inverse[:, index + 1 :] -= _multiply_outer(lower[:, index + 1 :, index], inverse[:, index])
    return inverse


def _evaluate_likelihood(
    equations: MixedModelEquations, ratios: Floats, min_units: Floats, df: Floats
) -> RemlFit:
    units = ratios + min_units
    offsets, gradient_weights, hessian_weights = _build_stencil(ratios.shape[1])
    log_determinants, rss = equations.compute_likelihood_terms(ratios[:, None] + units[:, None] * offsets)
    rss = np.maximum(rss, 1e-100)  # The design can fit a gene exactly.
    determinant_changes = log_determinants - log_determinants[:, :1]
    rss_changes = rss / rss[:, :1] - 1
    return RemlFit(
        ratios,
        units,
        df.copy(),
        rss[:, 0],
        log_determinants[:, 0] + df * np.log(rss[:, 0]),
        determinant_changes @ gradient_weights,
        np.tensordot(determinant_changes, hessian_weights, 1),
        rss_changes @ gradient_weights,
        np.tensordot(rss_changes, hessian_weights, 1),
    )


@cache
def _build_stencil(n_blocks: int) -> tuple[Floats, Floats, Floats]:
    """Return the finite-difference offsets, and their weights in the gradient and in the Hessian."""
    axes = np.eye(n_blocks)
    half = np.array([*axes, *(first + second for first, second in combinations(axes, 2))])
    offsets = _DIFFERENCE_STEP * np.vstack([np.zeros(n_blocks), half, -half])
    squares = _multiply_outer(offsets, offsets).reshape(len(offsets), -1) / 2
    return offsets, np.linalg.pinv(offsets).T, np.linalg.pinv(squares).T.reshape(-1, n_blocks, n_blocks)


def _multiply_outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left[:, :, None] * right[:, None, :]
