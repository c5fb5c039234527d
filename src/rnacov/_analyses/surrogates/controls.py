"""Surrogate variables from control genes, which the primary is known not to affect."""

import numpy as np

from rnacov._analyses.surrogates.decomposition import (
    compute_added_basis,
    compute_leading_eigengenes,
    compute_rss,
    compute_spectrum,
    validate_residual_df,
)
from rnacov._analyses.surrogates.estimate import SurrogateEstimate, build_empty_estimate
from rnacov._core.arrays import Booleans, Floats
from rnacov._core.errors import DesignError
from rnacov._engines.projection import compute_rank


def estimate_supervised(
    values: Floats, design: Floats, null_design: Floats, n_sv: int, controls: Booleans
) -> SurrogateEstimate:
    """Return the `n_sv` leading eigengenes of the centred `controls` (Leek 2014)."""
    if n_sv == 0:
        return build_empty_estimate(values)
    validate_residual_df(design, n_sv)
    usable = _find_usable_controls(values, design, controls, n_sv)
    factors = compute_spectrum(values, design[:, :1], usable).eigengenes[:, :n_sv]
    _validate_control_rank(factors.shape[1], n_sv)
    if compute_added_basis(factors, design).shape[1] < n_sv:
        raise DesignError(
            "A surrogate variable of the control genes is aliased with the model. "
            "Choose control genes that the model's terms do not affect."
        )
    return SurrogateEstimate(factors, usable.astype(float))


def estimate_ruv4(
    values: Floats, design: Floats, null_design: Floats, n_sv: int, controls: Booleans
) -> SurrogateEstimate:
    """Return residual factors of all genes, plus their component along the primary.

    A control gene's apparent effect is entirely due to that component, so regressing these effects on the
    loadings estimates it (Gagnon-Bartsch, Jacob and Speed 2013). The weights mark the control genes.
    """
    if n_sv == 0:
        return build_empty_estimate(values)
    usable = _find_usable_controls(values, design, controls, n_sv)
    factors = compute_leading_eigengenes(values, design, n_sv)
    primary = compute_added_basis(design, null_design)
    control_values = values[:, usable]
    loadings = control_values.T @ factors
    effects = control_values.T @ primary
    _validate_control_rank(compute_rank(loadings), n_sv)
    factors = factors + primary @ np.linalg.lstsq(loadings, effects)[0].T
    return SurrogateEstimate(factors / np.linalg.norm(factors, axis=0), usable.astype(float))


def _find_usable_controls(values: Floats, design: Floats, controls: Booleans, n_sv: int) -> Booleans:
    """Return a mask of the `controls` with nonzero residual variance."""
    usable = controls.copy()
    usable[controls] = compute_rss(values[:, controls], design) > 0
    if usable.sum() < n_sv:
        raise DesignError(
            f"{n_sv} surrogate variables need at least {n_sv} control genes whose expression varies, but "
            f"there are {usable.sum()}. Pass more `controls`, check that they pass the gene filter, or lower "
            "`n_sv`."
        )
    return usable


def _validate_control_rank(n_directions: int, n_sv: int) -> None:
    if n_directions < n_sv:
        raise DesignError(
            f"The control genes are collinear: they have rank {n_directions}, which is too low "
            f"for {n_sv} surrogate variables. Pass more `controls`, or lower `n_sv`."
        )
