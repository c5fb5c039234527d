"""Type aliases for arrays, and conversion to a dense array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

type Floats = NDArray[np.floating[Any]]
type Integers = NDArray[np.integer[Any]]
type Booleans = NDArray[np.bool_]


def to_dense(matrix: Any) -> np.ndarray:
    """Convert a `matrix` that is sparse, masked, lazy or on disk to a dense array."""
    if hasattr(matrix, "compute"):
        matrix = matrix.compute()
    if hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()
    if np.ma.is_masked(matrix):
        return np.ma.filled(matrix.astype(float), np.nan)
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)
