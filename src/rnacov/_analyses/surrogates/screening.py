"""The limit on surrogates of the published methods in a model with blocks."""

import numpy as np

from rnacov._core.arrays import Booleans, Floats
from rnacov._engines.blocks.covariance import CovarianceStructure
from rnacov._engines.blocks.replication import compute_between_df

# Surrogates leave this many between-block df if available, and always at least half of them.
RESERVED_BLOCK_DF = 3


def screen_by_block_df(factors: Floats, design: Floats, covariance: CovarianceStructure) -> Booleans:
    """Return a mask of the `factors`, taken in order, that leave enough between-block degrees of freedom."""

    def compute_block_df(columns: Floats) -> Floats:
        whitened = covariance.whiten(np.column_stack([design, columns]))
        return np.array([compute_between_df(whitened, levels) for levels in covariance.blocks])

    available = compute_block_df(factors[:, :0])
    # A factor that varies within blocks still uses a fraction of a between-block df.
    required = np.maximum(np.minimum(available - 0.5, RESERVED_BLOCK_DF), available / 2) - 1e-9
    kept = np.zeros(factors.shape[1], bool)
    for index in range(len(kept)):
        kept[index] = True
        kept[index] = np.all(compute_block_df(factors[:, kept]) >= required)
    return kept
