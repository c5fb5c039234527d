"""The exact residual degrees of freedom of a mixed model, without a dense decomposition."""

from collections.abc import Sequence

import numpy as np

from rnacov._core.arrays import Floats
from rnacov._engines.blocks.replication import RandomEffect
from rnacov._engines.mixed.equations import MixedModelEquations
from rnacov._engines.mixed.sparsity import SparsityPattern
from rnacov._engines.projection import compute_column_basis

# Large enough to saturate every random effect, and small enough for the equations to keep their precision.
_LARGE_RATIO = 1e6
# With fewer df within the finest levels, a gene's likelihood is nearly flat in its variance ratios, and often
# has its maximum where the residual variance vanishes.
MIN_WITHIN_DF = 2


def count_residual_df(design: Floats, effects: Sequence[RandomEffect] = ()) -> int:
    """Return the residual df that `design` would have with `effects` as fixed effects."""
    basis = compute_column_basis(design)
    df = basis.shape[0] - basis.shape[1]
    if not effects:
        return df
    # At large ratios, the slope of the log determinant in their logarithm is the rank that the effects add.
    ones = np.ones((len(basis), 1))
    equations = MixedModelEquations(ones, ones, basis, SparsityPattern.from_blocks(effects))
    ratios = np.outer(_LARGE_RATIO * np.exp([0, 1]), np.ones(len(effects)))
    lower, upper = equations.compute_likelihood_terms(ratios[None])[0][0]
    return df - round(upper - lower)
