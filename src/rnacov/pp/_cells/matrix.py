"""Sum the counts of cells, and validate that they are counts."""

from typing import Any

import numpy as np
from anndata import AnnData

from rnacov._core.arrays import Floats, Integers, to_dense
from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._core.loading import get_stored_matrix
from rnacov._core.log import create_progress_bar
from rnacov._core.matrix import format_matrix_name
from rnacov._data_types.count_validation import explain_non_counts
from rnacov._data_types.counts import suggest_count_layer
from rnacov.pp._cells.aggregation import add_cells
from rnacov.pp._cells.chunks import read_chunks

_MAX_TOTALS = 2 * 10**9
_VALIDATION_CELL_COUNT = 50


class CellMatrix:
    """The matrix of an object of cells. A view is read through its parent, since `view.X` is a whole copy."""

    def __init__(self, adata: AnnData, layer: str | None) -> None:
        self._owner, self._cells, self._genes = _resolve_view(adata)
        self._layer = layer
        self._matrix = get_stored_matrix(self._owner, layer)
        if self._matrix.dtype.kind not in "biuf":
            raise self._build_error(f"holds {self._matrix.dtype} values")

    def sum_rows(self, cell_rows: Integers, row_names: list[str]) -> tuple[Floats, Floats]:
        """Return rows x genes totals and numbers of expressing cells. -1 in `cell_rows` skips a cell."""
        n_cells, n_genes = self._matrix.shape
        if len(row_names) * n_genes > _MAX_TOTALS:
            raise InputError(
                f"{len(row_names):,} rows x {n_genes:,} genes exceed the limit of {_MAX_TOTALS:,} sums. "
                "Check that `sample` names samples rather than cells, or take a few cell types at a time."
            )
        rows = np.full(n_cells, -1)
        rows[self._cells] = cell_rows
        totals, expressing = (sums[:, self._genes] for sums in self._add_chunks(rows, len(row_names)))
        self._validate_totals(totals, row_names)
        # Only rows with fractional sums can hold transformed values.
        is_fractional = np.array([not np.array_equal(row, np.rint(row)) for row in totals])
        if is_fractional.any():
            cells = np.flatnonzero((rows >= 0) & is_fractional[rows])
            self._validate_counts(self._read_cells(_sample_evenly(cells)))
        return np.ascontiguousarray(totals), np.ascontiguousarray(expressing)

    def _add_chunks(self, rows: Integers, n_rows: int) -> tuple[Floats, Floats]:
        n_cells, n_genes = self._matrix.shape
        totals = np.zeros((n_rows, n_genes))
        expressing = np.zeros((n_rows, n_genes))
        with create_progress_bar(total=n_cells * n_genes, desc="Summing", bar_format="{l_bar}{bar}") as bar:
            for index, chunk in enumerate(read_chunks(self._matrix, rows >= 0)):
                # If the first of several chunks holds complete cells, invalid input can fail early.
                if index == 0 and chunk.values.shape[0] < n_cells and chunk.values.shape[1] == n_genes:
                    cells = _sample_evenly(np.flatnonzero(rows[chunk.cells] >= 0))
                    self._validate_counts(to_dense(chunk.values[cells]))
                add_cells(totals, expressing, chunk.values, rows[chunk.cells], chunk.genes.start)
                bar.update(np.prod(chunk.values.shape))
        return totals, expressing

    def _read_cells(self, cells: Integers) -> Floats:
        """Read the `cells` in chunks, since indexing a CSC file by rows would load all of it."""
        is_selected = np.isin(np.arange(self._matrix.shape[0]), cells)
        values = np.zeros((len(cells), self._matrix.shape[1]))
        for chunk in read_chunks(self._matrix, is_selected):
            inside = (cells >= chunk.cells.start) & (cells < chunk.cells.stop)
            values[inside, chunk.genes] = to_dense(chunk.values[cells[inside] - chunk.cells.start])
        return values

    def _validate_counts(self, cells: Floats) -> None:
        if reason := _find_non_count_reason(cells[:, self._genes].astype(np.float64)):
            raise self._build_error(reason)

    def _validate_totals(self, totals: Floats, row_names: list[str]) -> None:
        if not np.isfinite(totals.max(initial=0)):
            invalid = ~np.isfinite(totals)
            genes = self._owner.var_names[self._genes][invalid.any(axis=0)]
            raise self._build_error(
                f"has negative, NaN or infinite values, for {format_names(genes, 3)} in cells of "
                f"{format_names(np.array(row_names)[invalid.any(axis=1)], 3)}"
            )

    def _build_error(self, reason: str) -> InputError:
        hint = suggest_count_layer(self._owner, self._layer)
        return InputError(f"Counts are needed, but {format_matrix_name(self._layer)} {reason}. {hint}")


def _resolve_view(adata: AnnData) -> tuple[AnnData, Any, Any]:
    """Return the object that owns the matrix, and the indices of the cells and genes of `adata` in it."""
    # anndata has no public names for these. Without them a view still works, at the cost of a copy.
    owner, cells, genes = (getattr(adata, name, None) for name in ("_adata_ref", "_oidx", "_vidx"))
    if owner is not None and cells is not None and genes is not None and 0 not in adata.shape:
        cells = np.arange(owner.n_obs)[cells]
        if np.bincount(cells).max() == 1:
            return owner, cells, genes
    return adata, slice(None), slice(None)


def _find_non_count_reason(cells: Floats) -> str | None:
    """Explain why `cells` are not counts, allowing that most counts of a single cell are 1."""
    # Cells of integer counts would mask those of a sample that was transformed before merging.
    cells = cells[np.isfinite(cells).all(axis=1) & (cells != np.rint(cells)).any(axis=1)]
    values = cells[cells != 0]
    is_integer = values == np.rint(values)
    if is_integer.sum() <= len(values) / 4:
        return explain_non_counts(cells)
    # Many integers come from uniquely mapped reads, or from a transform that maps 1 to 1.
    small = values[~is_integer & (values > 0) & (values < 3)]
    for transform, inverted in [("log2", 2**small), ("square roots", small**2)]:
        if small.size >= 10 and np.allclose(inverted, np.rint(inverted), rtol=0, atol=0.02):
            return f"holds {transform} of counts"
    return None


def _sample_evenly(cells: Integers) -> Integers:
    return cells[:: -(-len(cells) // _VALIDATION_CELL_COUNT)]
