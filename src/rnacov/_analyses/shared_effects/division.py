"""Division of arrays in which an absent group or unit is zero."""

import numpy as np

from rnacov._core.arrays import Floats


def divide_or_zero(numerator: Floats | float, denominator: Floats) -> Floats:
    """Divide, with zero wherever `denominator` is not positive."""
    out = np.zeros(np.broadcast_shapes(np.shape(numerator), denominator.shape))
    return np.divide(numerator, denominator, out=out, where=denominator > 0)
