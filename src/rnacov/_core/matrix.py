"""Access to `X` or a layer, however it is stored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import DTypeLike

from rnacov._core.arrays import Floats, Integers, to_dense
from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names


@dataclass(frozen=True)
class InputMatrix:
    """The dense `values` of some `rows` of one matrix in `adata`, for a data type to validate."""

    adata: AnnData
    layer: str | None
    rows: Integers
    values: np.ndarray

    @property
    def name(self) -> str:
        return format_matrix_name(self.layer)

    @property
    def sample_names(self) -> pd.Index:
        return self.adata.obs_names[self.rows]

    def require_finite_range(self) -> tuple[float, float]:
        """Return the minimum and the maximum. Raise `InputError` if any value is NaN or infinite."""
        minimum = float(self.values.min())
        maximum = float(self.values.max())
        if np.isfinite([minimum, maximum]).all():
            return minimum, maximum
        is_invalid = ~np.isfinite(self.values)
        samples = format_names(self.sample_names[is_invalid.any(axis=1)], 4)
        genes = format_names(self.adata.var_names[is_invalid.any(axis=0)], 4)
        raise InputError(
            f"{self.name} has {is_invalid.sum():,} NaN or infinite values, in the samples {samples} and the "
            f"genes {genes}. Remove those genes or samples, or pass log_input=True if these are log values."
        )


def get_layer_names(adata: AnnData) -> list[str]:
    return [name for name in adata.layers if name is not None]


def format_matrix_name(layer: str | None) -> str:
    return "X" if layer is None else f"layers[{layer!r}]"


def get_spaced_indices(row_count: int, limit: int = 12) -> Integers:
    """Return at most `limit` evenly spaced indices into `row_count` rows."""
    return np.unique(np.linspace(0, row_count - 1, limit).astype(int))


def sample_dense_rows(matrix: Any, limit: int = 12, dtype: DTypeLike | None = np.float64) -> Floats:
    """Return up to `limit` evenly spaced rows of `matrix`, dense. A `dtype` of None keeps the original."""
    return np.asarray(to_dense(matrix[get_spaced_indices(matrix.shape[0], limit), :]), dtype)


def has_integer_counts(matrix: Any) -> bool:
    """Return whether a few rows of `matrix` hold non-negative integers, some of them above 1."""
    if matrix.dtype.kind not in "iuf":
        return False
    rows = sample_dense_rows(matrix)
    return bool(np.all((rows >= 0) & (rows == np.rint(rows))) and rows.max() > 1)
