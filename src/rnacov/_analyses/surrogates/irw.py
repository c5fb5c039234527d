"""Iteratively re-weighted surrogate variables (Leek and Storey 2008)."""

import numpy as np

from rnacov._analyses.surrogates.decomposition import (
    compute_added_basis,
    compute_leading_eigengenes,
    compute_rss,
    compute_spectrum,
)
from rnacov._analyses.surrogates.estimate import SurrogateEstimate, build_empty_estimate
from rnacov._analyses.surrogates.f_test import compute_f_p_values
from rnacov._analyses.surrogates.local_fdr import estimate_local_fdr
from rnacov._core.arrays import Floats
from rnacov._engines.projection import sum_column_squares

_ITERATIONS = 5


def estimate_irw(values: Floats, design: Floats, null_design: Floats, n_sv: int) -> SurrogateEstimate:
    """Iterate eigengenes weighted to genes that are associated with the surrogates but not the primary."""
    if n_sv == 0:
        return build_empty_estimate(values)
    null_squares = compute_rss(values, null_design)
    estimate = SurrogateEstimate(
        compute_leading_eigengenes(values, design, n_sv), (null_squares > 0).astype(float)
    )
    for _ in range(_ITERATIONS):
        weights = _compute_gene_weights(values, design, null_design, estimate.factors, null_squares)
        factors = compute_spectrum(values, design[:, :1], weights).eigengenes[:, :n_sv]
        if factors.shape[1] < n_sv:
            break  # Too few genes have nonzero weight, so keep the previous estimate.
        estimate = SurrogateEstimate(factors, weights)
    return estimate


def _compute_gene_weights(
    values: Floats, design: Floats, null_design: Floats, factors: Floats, null_squares: Floats
) -> Floats:
    """Return P(associated with `factors` | null model) * P(not associated with the primary | both)."""
    latent = compute_added_basis(factors, null_design)
    primary = compute_added_basis(design, np.hstack([null_design, latent]))
    n_latent = latent.shape[1]
    n_primary = primary.shape[1]
    df = len(values) - null_design.shape[1] - n_latent

    # A gene that the null model fits exactly has no test, and would distort the density of the others.
    tested = null_squares > 0
    effects = (np.hstack([latent, primary]).T @ values).compress(tested, axis=1)
    by_latent = sum_column_squares(effects[:n_latent])
    by_primary = sum_column_squares(effects[n_latent:])
    total = null_squares[tested]

    weights = np.zeros(len(tested))
    if n_latent > 0:
        weights[tested] = 1 - estimate_local_fdr(compute_f_p_values(by_latent, total, n_latent, df))
    if n_primary > 0:
        weights[tested] *= estimate_local_fdr(
            compute_f_p_values(by_primary, total - by_latent, n_primary, df - n_primary)
        )
    return weights
