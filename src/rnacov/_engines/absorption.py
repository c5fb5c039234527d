"""Absorption of a factor with many levels (Frisch and Waugh 1933).

No two columns of a factor are nonzero in the same sample, so they are orthogonal under any weights. They are
eliminated one level at a time, and only the other columns are decomposed.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from rnacov._core.arrays import Booleans, Floats, Integers

# With fewer columns to absorb, the dense routines are about as fast.
MIN_ABSORBED_COLUMNS = 24


@dataclass(frozen=True)
class AbsorbedDesign:
    """A design split into absorbed and other columns, each divided by its entry in `norms`."""

    is_absorbed: Booleans
    norms: Floats
    levels: sparse.csc_array
    """The absorbed columns, which are orthonormal."""
    level_effects: Floats
    """The coefficients of the other columns on `levels`."""
    within: Floats
    """The residuals of the other columns on `levels`."""

    @classmethod
    def from_design(cls, design: Floats, excluded: Booleans | None = None) -> Self | None:
        """Absorb the factor with the most levels, except the `excluded` columns. Return None if too few."""
        if not is_sparse_enough(design):
            return None
        rows, columns = np.divmod(np.flatnonzero(design != 0), design.shape[1])
        is_absorbed = _find_disjoint_columns(rows, columns, design.shape[1])
        if excluded is not None:
            is_absorbed &= ~excluded
        if is_absorbed.sum() < _get_min_count(design):
            return None
        values = design[rows, columns].astype(float)
        norms = np.sqrt(np.bincount(columns, values**2, design.shape[1]))
        norms[norms == 0] = 1
        unit = sparse.csc_array((values / norms[columns], (rows, columns)), design.shape)
        levels = unit[:, is_absorbed]
        others = unit[:, ~is_absorbed].toarray()
        level_effects = levels.T @ others
        return cls(is_absorbed, norms, levels, level_effects, others - levels @ level_effects)

    def project(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the fitted `values` of a full-rank design, and their sums of squares."""
        basis = np.linalg.qr(self.within)[0].astype(values.dtype)
        levels = self.levels.astype(values.dtype)
        parts = levels.T @ values, basis.T @ values
        fitted = basis @ parts[1]
        fitted += levels @ parts[0]
        between, within = (np.einsum("ij,ij->j", part, part) for part in parts)
        return fitted, between + within

    def remove_levels(self, values: Floats) -> Floats:
        """Return the residuals of `values` on the absorbed columns."""
        fitted: Floats = self.levels @ (self.levels.T @ values)
        return np.subtract(values, fitted, out=fitted)


def is_sparse_enough(design: Floats) -> bool:
    """Return False if `design` has too few zeros to hold a factor to absorb. This is quick to decide."""
    max_row_entries = design.shape[1] - _get_min_count(design) + 1
    return max_row_entries > 0 and bool(np.count_nonzero(design) <= max_row_entries * len(design))


def _get_min_count(design: Floats) -> int:
    return max(MIN_ABSORBED_COLUMNS, design.shape[1] // 3)


def _find_disjoint_columns(rows: Integers, columns: Integers, column_count: int) -> Booleans:
    """Mask the longest run of columns of which no two are nonzero in a row. The entries are in row order."""
    has_predecessor = rows[1:] == rows[:-1]
    starts = np.zeros(column_count, int)
    np.maximum.at(starts, columns[1:][has_predecessor], columns[:-1][has_predecessor] + 1)
    starts = np.maximum.accumulate(starts)
    indices = np.arange(column_count)
    last = np.argmax(indices - starts)
    return (indices >= starts[last]) & (indices <= last) & (np.bincount(columns, minlength=column_count) > 0)
