"""Surrogate variables by the two-step algorithm of Leek and Storey (2007)."""

import numpy as np

from rnacov._analyses.surrogates.decomposition import (
    compute_added_basis,
    compute_leading_eigengenes,
    compute_rss,
    compute_spectrum,
)
from rnacov._analyses.surrogates.estimate import SurrogateEstimate, build_empty_estimate
from rnacov._analyses.surrogates.f_test import compute_f_p_values
from rnacov._core.arrays import Booleans, Floats
from rnacov._engines.multiple_testing import estimate_storey_null_proportion


def estimate_two_step(values: Floats, design: Floats, null_design: Floats, n_sv: int) -> SurrogateEstimate:
    """Rebuild each residual eigengene from the expression of the genes associated with it.

    A gene's weight is the proportion of the surrogates that it contributes to.
    """
    if n_sv == 0:
        return build_empty_estimate(values)
    intercept = design[:, :1]
    signatures = compute_leading_eigengenes(values, design, n_sv)
    centred_squares = compute_rss(values, intercept)
    factors = np.empty((len(values), 0))
    use_counts = np.zeros(values.shape[1])
    for signature, effects in zip(signatures.T, signatures.T @ values, strict=True):
        genes = _find_associated_genes(effects**2, centred_squares, len(values))
        candidates = compute_spectrum(values, intercept, genes).eigengenes
        factors = np.hstack(
            [factors, _find_closest_unaliased(candidates, signature, np.hstack([design, factors]))]
        )
        use_counts += genes
    return SurrogateEstimate(factors, use_counts / n_sv)


def _find_associated_genes(explained: Floats, centred_squares: Floats, n_samples: int) -> Booleans:
    """Return a mask of the genes most correlated with an eigengene, sized by Storey's non-null estimate."""
    varying = np.flatnonzero(centred_squares)
    explained = explained[varying]
    total = centred_squares[varying]
    null_proportion = estimate_storey_null_proportion(compute_f_p_values(explained, total, 1, n_samples - 2))
    # The estimate can be 0 genes. One gene per sample gives a full set of eigengenes.
    n_genes = max(int((1 - null_proportion) * len(varying)), n_samples)
    is_selected = np.zeros(len(centred_squares), dtype=bool)
    is_selected[varying[np.argsort(-explained / total, kind="stable")[:n_genes]]] = True
    return is_selected


def _find_closest_unaliased(candidates: Floats, signature: Floats, model: Floats) -> Floats:
    """Return the column of `candidates` most correlated with `signature` that is not aliased with `model`.

    Two signatures that select the same genes could otherwise select the same eigengene.
    """
    for index in np.argsort(-np.abs(signature @ candidates)):
        if compute_added_basis(candidates[:, [index]], model).size:
            return candidates[:, [index]]
    return signature[:, None]
