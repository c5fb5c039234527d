"""Gene scores that favor association with the outcome and penalize loadings on unwanted factors."""

import numpy as np

from rnacov._analyses.surrogates.decomposition import ROUNDING_TOLERANCE, compute_added_basis, compute_rss
from rnacov._core.arrays import Booleans, Floats
from rnacov._core.schema import Columns
from rnacov._engines.projection import sum_column_squares

# Bounds the score of a gene whose loadings are zero.
LOADING_FLOOR = 0.01


def select_empirical_controls(values: Floats, design: Floats, null_design: Floats) -> Booleans:
    """Select the quarter of the genes that is least associated with the outcome."""
    order = np.argsort(_compute_abs_t(values, design, null_design), kind="stable")
    return np.argsort(order) < max(len(order) // 4, 1)


def compute_ruv_scores(values: Floats, design: Floats, null_design: Floats, factors: Floats) -> Columns:
    """Score each gene. Loadings are on uncorrelated residual `factors` of unit variance."""
    abs_t = _compute_abs_t(values, np.hstack([design, factors]), np.hstack([null_design, factors]))
    norms = np.sqrt(sum_column_squares(compute_added_basis(factors, design).T @ values) / (len(values) - 1))
    return {"abs_t": abs_t, "loading_norm": norms, "score": abs_t / (norms + LOADING_FLOOR)}


def _compute_abs_t(values: Floats, design: Floats, null_design: Floats) -> Floats:
    """Return the root of the ordinary F statistic, which is |t| for one column."""
    tested = compute_added_basis(design, null_design)
    rss = np.maximum(compute_rss(values, design), ROUNDING_TOLERANCE * sum_column_squares(values))
    variances = np.where(rss > 0, rss, 1) / (len(design) - design.shape[1])
    return np.sqrt(sum_column_squares(tested.T @ values) / tested.shape[1] / variances)
