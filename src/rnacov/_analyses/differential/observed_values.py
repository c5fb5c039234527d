"""Tests of log input that has missing values or a variance trend. Each feature has its own design and df."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rnacov._core.arrays import Booleans, Floats
from rnacov._core.errors import DesignError
from rnacov._engines.mixed.engine import MixedEngine
from rnacov._engines.moderated_tests import ContrastEstimates, compute_f_test
from rnacov._engines.moderation import (
    ModeratedVariances,
    VarianceTrend,
    fit_variance_trend,
    moderate_variances,
)
from rnacov._engines.projection import orthonormalize
from rnacov._engines.protocol import Engine, EngineInput, EngineResult, compute_wald_tests
from rnacov._engines.voom.weights import LinearFit

# The Gram matrix of all samples is the identity, so this is relative to the complete design.
_MIN_EIGENVALUE = 1e-10
# A contrast is not estimable if this proportion of its squared norm lies in the null space.
_MAX_NULL_PROPORTION = 1e-8
# The weight of a missing value in a mixed model. Zero would make its equations singular.
_MISSING_WEIGHT = 1e-4
_MIN_STATISTIC = 1e-20
_BATCH_VALUES = 2**21


@dataclass(frozen=True)
class ObservedFit:
    """Generalized least squares on each feature's observed samples. Arrays have the features first."""

    to_basis: Floats
    """Maps contrasts of the design's columns to those of an orthonormal basis."""
    eigenvectors: Floats
    inverse_eigenvalues: Floats
    """Of the Gram matrix of that basis, and zero for the null space."""
    coefficients: Floats
    """On the eigenvectors."""
    variances: Floats
    df: Floats

    @classmethod
    def from_fit(cls, fit: LinearFit, is_observed: Booleans) -> Self:
        to_basis = orthonormalize(fit.covariance.whiten(fit.design))[1]
        products = _compute_cross_products(fit, fit.design @ to_basis, is_observed)
        eigenvalues, vectors = np.linalg.eigh(products[:, :-1, :-1])
        inverse = 1 / np.where(eigenvalues > _MIN_EIGENVALUE, eigenvalues, np.inf)
        scores = np.vecmat(products[:, -1, :-1], vectors)
        rss = np.maximum(products[:, -1, -1] - (scores**2 * inverse).sum(axis=1), 0)
        df = (is_observed.sum(axis=0) - np.count_nonzero(inverse, axis=1)).astype(float)
        return cls(to_basis, vectors, inverse, scores * inverse, rss / np.maximum(df, 1), df)

    def find_estimable(self, contrasts: Floats) -> Booleans:
        """Return the features whose observed samples determine every row of `contrasts`."""
        squares = (contrasts @ self.to_basis @ self.eigenvectors) ** 2
        in_null_space = np.matvec(squares, self.inverse_eigenvalues == 0)
        return np.all(in_null_space < _MAX_NULL_PROPORTION * squares.sum(axis=2), axis=1)

    def estimate_contrasts(self, contrasts: Floats, scale: Floats, df: float | Floats) -> ContrastEstimates:
        """Estimate each row of `contrasts` given the preceding ones, for residual variances `scale`."""
        rotated = contrasts @ self.to_basis @ self.eigenvectors
        covariances = rotated * self.inverse_eigenvalues[:, None] @ rotated.mT
        covariances[~self.find_estimable(contrasts)] = np.eye(len(contrasts))
        roots = np.linalg.cholesky(covariances)
        whitened = np.linalg.solve(roots, rotated @ self.coefficients[:, :, None])[:, :, 0]
        sd = np.diagonal(roots, axis1=1, axis2=2)
        return ContrastEstimates((whitened * sd).T, sd.T**2 * scale, df)


def run_engine(engine: Engine, inputs: EngineInput) -> EngineResult:
    """Test `inputs` with `engine`, on the observed values. What they cannot estimate is NaN."""
    is_missing = inputs.group.is_missing
    if is_missing is None and not inputs.group.options.trend:
        return engine.test_hypotheses(inputs)
    is_observed = np.ones(inputs.fit.weights.shape, bool) if is_missing is None else ~is_missing
    observed = ObservedFit.from_fit(inputs.fit, is_observed)
    if not observed.df.any():
        raise DesignError("No feature has enough observed values to estimate a variance. Remove a covariate.")
    trend = VarianceTrend(np.ones(len(observed.df)), 1)
    if inputs.group.options.trend:
        trend = fit_variance_trend(observed.variances, observed.df, inputs.fit.expression.means)
    if isinstance(engine, MixedEngine):
        weights = inputs.fit.weights * np.where(is_observed, 1, _MISSING_WEIGHT) / trend.scale
        fit = replace(inputs.fit, weights=weights)
        result = engine.test_hypotheses(replace(inputs, fit=fit, is_missing=is_missing))
    else:
        estimates, prior = _estimate_hypotheses(inputs, observed, trend)
        if inputs.create_correction is not None:
            estimates = list(_correct_for_surrogates(engine, inputs, estimates))
        result = compute_wald_tests(inputs, estimates, observed.df, prior)
    masks = [observed.find_estimable(rows) for rows in inputs.contrasts.values()]
    tables = [
        {name: np.where(is_estimable, values, np.nan) for name, values in table.items()}
        for table, is_estimable in zip(result.tables, masks, strict=True)
    ]
    return replace(result, tables=tables)


def _estimate_hypotheses(
    inputs: EngineInput, fit: ObservedFit, trend: VarianceTrend | None
) -> tuple[list[ContrastEstimates], ModeratedVariances]:
    prior = moderate_variances(fit.variances, fit.df, robust=inputs.group.options.robust, trend=trend)
    return [
        fit.estimate_contrasts(rows, prior.variances, prior.df) for rows in inputs.contrasts.values()
    ], prior


def _correct_for_surrogates(
    engine: Engine, inputs: EngineInput, estimates: list[ContrastEstimates]
) -> Iterator[ContrastEstimates]:
    """Scale the variances and df as the correction for estimated surrogates does in the completed matrix."""
    completed = ObservedFit.from_fit(inputs.fit, np.ones(inputs.fit.weights.shape, bool))
    uncorrected = _estimate_hypotheses(inputs, completed, None)[0]
    corrected = engine.test_hypotheses(inputs).estimates
    assert corrected is not None
    for estimate, before, after in zip(estimates, uncorrected, corrected, strict=True):
        # Unlike the variances, the F statistic does not depend on how a joint test is parametrized.
        statistics = [np.maximum(compute_f_test(item)["stat"], _MIN_STATISTIC) for item in (before, after)]
        variances = estimate.variances * statistics[0] / statistics[1]
        yield replace(estimate, variances=variances, df=estimate.df * np.minimum(after.df / before.df, 1))


def _compute_cross_products(fit: LinearFit, basis: Floats, is_observed: Booleans) -> Floats:
    """Return each feature's cross products of `basis` and its values, under the observed covariance."""
    identity = np.eye(len(basis))
    root = fit.covariance.unwhiten(identity)
    covariance = root @ root.T
    width = len(basis) if fit.covariance.blocks else basis.shape[1] + 1
    batch_size = max(_BATCH_VALUES // (len(basis) * width), 1)
    products = []
    for start in range(0, is_observed.shape[1], batch_size):
        mask = is_observed[:, start : start + batch_size].T[:, :, None]
        values = fit.expression.centred[:, start : start + batch_size].T[:, :, None]
        columns = np.concatenate([basis * mask, values * mask], axis=2)
        if fit.covariance.blocks:
            weighted = np.linalg.solve(np.where(mask & mask.mT, covariance, identity), columns)
        else:
            weighted = columns / np.diag(covariance)[:, None]
        products.append(columns.mT @ weighted)
    return np.concatenate(products)
