"""Ordinary F tests of every gene, from sums of squares."""

import numpy as np
from scipy.special import betainc

from rnacov._core.arrays import Floats


def compute_f_p_values(explained: Floats, total: Floats, df_tested: int, df_residual: int) -> Floats:
    """Return p-values from the `explained` part of the reduced model's `total`; 1 where `total` is 0."""
    proportion = np.divide(explained, total, out=np.zeros_like(explained), where=total > 0)
    return betainc(df_residual / 2, df_tested / 2, 1 - np.minimum(proportion, 1))
