"""The blocks within which the primary varies. Latent factors are estimated within their levels.

Variation between such levels cannot confound the primary, and the block's variance already accounts for it.
"""

import numpy as np

from rnacov._analyses.surrogates.decomposition import compute_added_basis
from rnacov._core.arrays import Floats
from rnacov._engines.blocks.covariance import CovarianceStructure
from rnacov._engines.blocks.replication import build_effect_matrix
from rnacov._engines.projection import compute_column_basis, compute_rank, residualize

# Every contrast of the primary has more than this fraction of its information within such a block.
MIN_WITHIN_FRACTION = 0.5


def find_crossed_blocks(
    covariance: CovarianceStructure, design: Floats, primary_column_count: int, n_sv: int
) -> Floats:
    """Return the whitened level indicators of these blocks, as far as they leave df for `n_sv` factors.

    `design` is whitened, and ends with the `primary_column_count` columns of the primary.
    """
    crossed = design[:, :0]
    for effect in covariance.blocks if primary_column_count else ():
        indicators = np.column_stack([crossed, covariance.whiten(build_effect_matrix(effect).toarray())])
        null_design = np.column_stack([design[:, :-primary_column_count], indicators])
        within = residualize(compute_last_term_basis(design, primary_column_count), null_design)
        is_crossed = np.linalg.eigvalsh(within.T @ within)[0] > MIN_WITHIN_FRACTION
        if is_crossed and compute_rank(null_design) + primary_column_count + n_sv < len(design):
            crossed = indicators
    return crossed


def extend_design(design: Floats, indicators: Floats) -> Floats:
    """Return `design` followed by a basis of what `indicators` add to it."""
    if not indicators.size:
        return design
    return np.column_stack([design, compute_added_basis(indicators, design)])


def compute_last_term_basis(design: Floats, column_count: int) -> Floats:
    """Return an orthonormal basis of the last `column_count` columns, residualized on the others."""
    return compute_column_basis(residualize(design[:, -column_count:], design[:, :-column_count]))
