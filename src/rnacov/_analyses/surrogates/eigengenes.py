"""The two regressions on eigengenes that Leek and Storey (2007) compare with surrogate variables.

They are baselines for simulations: both bias the tests, as that paper shows.
"""

import numpy as np

from rnacov._analyses.surrogates.count import count_by_permutation, get_max_surrogates
from rnacov._analyses.surrogates.decomposition import compute_added_basis, compute_spectrum
from rnacov._core.arrays import Floats
from rnacov._engines.projection import sum_column_squares


def estimate_expression_eigengenes(
    values: Floats, design: Floats, null_design: Floats, rng: np.random.Generator
) -> Floats:
    """Return the significant eigengenes given `null_design`, except the one closest to the primary."""
    factors = estimate_residual_eigengenes(values, null_design, rng)
    primary = compute_added_basis(design, null_design)
    if factors.size and primary.size:
        factors = np.delete(factors, np.argmax(sum_column_squares(primary.T @ factors)), axis=1)
    return factors[:, : get_max_surrogates(design)]


def estimate_residual_eigengenes(values: Floats, design: Floats, rng: np.random.Generator) -> Floats:
    """Return the significant eigengenes of the residuals of `values` on `design`."""
    return compute_spectrum(values, design).eigengenes[:, : count_by_permutation(values, design, rng).n_sv]
