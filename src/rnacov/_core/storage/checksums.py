"""Checksums that identify the written values after they were saved, reordered or subset.

Values are hashed in single precision, so that a conversion to it changes nothing. The checksum of a row or
a column is the sum of its hashes modulo 2**32, which does not depend on their order.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self
from zlib import crc32

import numpy as np
import pandas as pd

from rnacov._core.arrays import to_dense
from rnacov._engines.kernels.jit import kernel

# Each column group has its own row checksums, so that edits to two columns leave most groups intact.
_COLUMN_GROUP_COUNT = 5
_last_gene_hashes: tuple[pd.Index, np.ndarray] | None = None


@dataclass(frozen=True)
class Checksum:
    """The checksum of one slot, with the shape that it was written in. `data` is a vector of `uint32`."""

    kind: ClassVar[str]
    row_count: int
    column_count: int
    data: np.ndarray

    def matches(self, value: Any) -> bool | None:
        """Return whether `value` is the written one or a subset of it, or None if that is undecidable."""
        raise NotImplementedError

    def resembles(self, value: Any) -> bool | None:
        """Return the same as `matches`, but tolerate edits to a minor part of `value`."""
        return self.matches(value)


class ColumnChecksum(Checksum):
    """The values of a column of `obs` or `var` themselves, which also identify a rescaled copy."""

    kind = "column"

    @classmethod
    def from_value(cls, value: Any) -> Self:
        with np.errstate(over="ignore"):
            singles = np.array(value, np.float32)
        singles[np.isnan(singles)] = np.nan  # NaN has many bit patterns.
        return cls(len(singles), 1, singles.view(np.uint32))

    def matches(self, value: Any) -> bool:
        is_numeric = value.ndim == 1 and value.dtype.kind in "biuf"
        return is_numeric and _contains(self.data, self.from_value(value.to_numpy(float)).data)


class MatrixChecksum(Checksum):
    """The checksums of the columns, and then of the rows, of a layer or an array in `obsm`."""

    kind = "matrix"

    @classmethod
    def from_value(cls, value: np.ndarray) -> Self:
        is_transposed = value.flags.f_contiguous
        row_major = value.T if is_transposed else value
        row_sums, (column_sums,) = _sum_hashes(row_major, np.ones(len(row_major), np.uint32), 1)
        sums = [row_sums, column_sums] if is_transposed else [column_sums, row_sums]
        return cls(len(value), value.shape[1], np.concatenate(sums))

    @property
    def column_sums(self) -> np.ndarray:
        return self.data[: self.column_count]

    def matches(self, value: Any) -> bool | None:
        return self._has_overlap(value, 1.0)

    def resembles(self, value: Any) -> bool | None:
        return self._has_overlap(value, 0.5)

    def _has_overlap(self, value: Any, min_fraction: float) -> bool | None:
        """Return whether `min_fraction` of the complete rows, and of the complete columns, are unchanged."""
        matrix = to_dense(value)
        if matrix.ndim != 2 or matrix.dtype.kind not in "iuf":
            return False
        has_all_rows = len(matrix) == self.row_count
        has_all_columns = matrix.shape[1] == self.column_count
        if not has_all_rows and not has_all_columns:
            return None
        current = self.from_value(matrix)
        if np.array_equal(current.data, self.data):
            return True
        columns, rows = np.split(np.isin(current.data, self.data), [current.column_count])
        comparable = [columns] * has_all_rows + [rows] * has_all_columns
        return all(is_intact.sum() >= min_fraction * len(is_intact) for is_intact in comparable)


class TableChecksum(Checksum):
    """The label hashes and checksums of the columns, and then of the rows, of a table or array in `varm`."""

    kind = "table"

    @classmethod
    def from_value(cls, table: pd.DataFrame, gene_hashes: np.ndarray) -> Self:
        column_labels = hash_labels(table.columns)
        column_sums, group_sums = _sum_table(table, column_labels)
        data = np.concatenate([column_labels, column_sums, gene_hashes, *group_sums])
        return cls(len(table), len(column_labels), data)

    def matches(self, value: Any) -> bool:
        table = convert_to_table(value)
        if table.shape[1] != self.column_count or not self._has_all_columns(table):
            return False
        row_sums = _sum_table(table, self._column_labels)[1].sum(axis=0, dtype=np.uint32)
        return _contains(self._group_sums.sum(axis=0, dtype=np.uint32), row_sums)

    def compare(self, value: Any) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the written and the current row checksums over the unedited column groups.

        Return None if `value` is another table. A few columns may have been added, edited or removed.
        """
        table = convert_to_table(value)
        column_sums, group_sums = _sum_table(table, self._column_labels)
        is_intact = np.array(list(map(_contains, self._group_sums, group_sums, strict=True)))
        if is_intact.all() and self._has_all_columns(table):
            is_same_table = True
        elif len(table) == self.row_count:
            written = self.column_sums
            intact_count = np.count_nonzero(written[written == column_sums])
            is_same_table = bool(2 * intact_count > np.count_nonzero(written))
        else:
            has_values = group_sums.any(axis=1)
            is_same_table = 2 * np.sum(is_intact & has_values) > self._group_sums.any(axis=1).sum()
        if not is_same_table:
            return None
        written_rows = self._group_sums[is_intact].sum(axis=0, dtype=np.uint32)
        return written_rows, group_sums[is_intact].sum(axis=0, dtype=np.uint32)

    @property
    def column_sums(self) -> np.ndarray:
        return self.data[self.column_count : 2 * self.column_count]

    @property
    def gene_hashes(self) -> np.ndarray:
        return self.data[2 * self.column_count :][: self.row_count]

    @property
    def _column_labels(self) -> np.ndarray:
        return self.data[: self.column_count]

    @property
    def _group_sums(self) -> np.ndarray:
        return self.data[2 * self.column_count + self.row_count :].reshape(_COLUMN_GROUP_COUNT, -1)

    def _has_all_columns(self, table: pd.DataFrame) -> bool:
        return set(self._column_labels.tolist()) <= set(hash_labels(table.columns).tolist())


def convert_to_table(value: Any) -> pd.DataFrame:
    if isinstance(value, pd.DataFrame):
        return value
    array = to_dense(value)
    return pd.DataFrame(array.reshape(len(array), np.prod(array.shape[1:], dtype=int)), copy=False)


def hash_labels(labels: pd.Index) -> np.ndarray:
    """Return an odd hash of each of `labels`, so that multiplying by it loses no bit."""
    return np.array([crc32(str(label).encode()) for label in labels.tolist()], np.uint32) | 1


def hash_gene_names(names: pd.Index) -> np.ndarray:
    """Return `hash_labels(names)`. The last result is cached, since all tables have the same genes."""
    global _last_gene_hashes
    cached = _last_gene_hashes
    if cached is None or not cached[0].equals(names):
        cached = _last_gene_hashes = names, hash_labels(names)
    return cached[1]


def _sum_table(table: pd.DataFrame, column_labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the checksums of the columns with these label hashes, and of the rows in each column group."""
    indices = {label: index for index, label in enumerate(hash_labels(table.columns).tolist())}
    if list(indices) == column_labels.tolist() and set(table.dtypes.tolist()) == {np.dtype(float)}:
        return _sum_hashes(table.to_numpy().T, column_labels, _COLUMN_GROUP_COUNT)
    columns = np.full((len(column_labels), len(table)), np.nan)
    for column, label in zip(columns, column_labels.tolist(), strict=True):
        if label in indices:
            column[:] = _convert_to_numbers(table.iloc[:, indices[label]])
    return _sum_hashes(columns, column_labels, _COLUMN_GROUP_COUNT)


def _convert_to_numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.to_numpy(float)
    codes, levels = column.factorize()
    return np.append(hash_labels(levels), np.nan)[codes]


def _sum_hashes(values: np.ndarray, weights: np.ndarray, group_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the checksums of the rows of `values`, and of its columns in each of `group_count` row groups.

    Each row's hashes are multiplied by its entry in `weights`. NaN has the hash 0.
    """
    # One dtype and one set of flags keep numba from compiling the kernel again.
    values = np.ascontiguousarray(values, float).view()
    values.flags.writeable = False
    row_sums = np.zeros(len(values), np.uint32)
    column_sums = np.zeros((group_count, values.shape[1]), np.uint32)
    _accumulate_hashes(values, weights.copy(), row_sums, column_sums)
    return row_sums, column_sums


@kernel
def _accumulate_hashes(
    values: np.ndarray, weights: np.ndarray, row_sums: np.ndarray, column_sums: np.ndarray
) -> None:
    for row in range(len(values)):
        group_sums = column_sums[row % len(column_sums)]
        weight = weights[row]
        total = np.uint32(0)
        for column in range(values.shape[1]):
            value = np.float32(values[row, column])
            bits = np.uint32(np.uint32(value.view(np.uint32) + np.uint32(1)) * np.uint32(0x9E3779B1))
            # Without this nonlinear step, edits such as an even number of sign changes would cancel.
            bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(15))) * weight)
            bits = np.uint32(0) if np.isnan(value) else bits
            group_sums[column] += bits
            total = np.uint32(total + bits)
        row_sums[row] = total


def _contains(written: np.ndarray, current: np.ndarray) -> bool:
    """Return True if `current` is a permutation of `written` or, with another length, a selection from it."""
    if len(current) != len(written):
        return bool(pd.Index(current).isin(written).all())
    return np.array_equal(current, written) or np.array_equal(np.sort(current), np.sort(written))
