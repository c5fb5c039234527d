"""Loading and validation of the input matrix and of given library sizes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.arrays import Floats, Integers, to_dense
from rnacov._core.errors import InputError, suggest_names
from rnacov._core.formatting import format_names
from rnacov._core.log import logger
from rnacov._core.matrix import InputMatrix, format_matrix_name, get_layer_names, sample_dense_rows
from rnacov._core.options import Options
from rnacov._core.storage.manifest import is_adjusted_matrix, validate_tables_in_memory
from rnacov._core.storage.pseudobulk_metadata import CELL_COUNT_COLUMNS
from rnacov._core.storage.records import has_record
from rnacov._data_types.base import DataType, FeatureLabels
from rnacov._data_types.count_validation import are_deep_single_cells, are_single_cells
from rnacov._data_types.counts import suggest_count_layer
from rnacov._data_types.declaration import get_stored_data_type
from rnacov._data_types.library_sizes import NORMALIZATION_METHODS
from rnacov._data_types.log_normalization import LOG_NORMALIZATIONS
from rnacov._design.columns import get_obs_column

MAX_ROWS = 100_000
MAX_VALUES = 10**9
_PSEUDOBULK_REMEDY = "Sum the cells of each sample first, with rc.pp.pseudobulk(adata, sample, groupby=...)."


def get_stored_matrix(adata: AnnData, layer: str | None) -> Any:
    """Return `layer`, or `X`, as it is stored: dense, sparse, on disk or lazy."""
    if not isinstance(adata, AnnData):
        raise InputError(f"Expected an AnnData of samples x genes, not a {type(adata).__name__}.")
    if 0 in adata.shape:
        raise InputError(f"The data are empty: {adata.n_obs} rows x {adata.n_vars} genes.")
    if layer is None:
        if adata.X is None:
            raise InputError(f"X is None, so pass layer=. {suggest_count_layer(adata, None)}")
        return adata.X
    if layer not in get_layer_names(adata):
        raise InputError(f"There is no layer {layer!r}. {suggest_names(layer, get_layer_names(adata))}")
    return adata.layers[layer]


def find_sample_rows(adata: AnnData, layer: str | None, data_type: DataType) -> Integers:
    """Return the rows to analyze, which are all but those of zero cells, without loading a gene matrix."""
    validate_tables_in_memory(adata)
    stored = get_stored_matrix(adata, layer)
    if stored.dtype.kind not in "iuf":
        raise InputError(f"{format_matrix_name(layer)} holds {stored.dtype} values. Convert it to numbers.")
    if data_type.is_expression:
        _reject_single_cells(adata, stored)
    if adata.n_obs * adata.n_vars > MAX_VALUES:
        raise InputError(
            f"{adata.n_obs:,} rows x {adata.n_vars:,} genes are past the limit of {MAX_VALUES:,} values. "
            "Take fewer genes, or a few groups at a time."
        )
    empty = _find_rows_without_cells(adata) if data_type.is_expression else np.arange(adata.n_obs)
    if len(empty):
        empty = empty[~(to_dense(stored[empty, :]) > 0).any(axis=1)]
    if len(empty) == adata.n_obs:
        raise InputError("Every row is a sum of no cell. Check the columns that the cells were summed by.")
    if len(empty):
        logger.info(f"Excluded {len(empty):,} row(s) of no cell: {format_names(adata.obs_names[empty], 4)}")
    return np.delete(np.arange(adata.n_obs), empty)


def read_expression(
    adata: AnnData, layer: str | None, data_type: DataType, rows: Integers | None = None
) -> np.ndarray:
    """Return all rows of the matrix, dense and in the stored dtype. It may be the caller's: never modify it.

    Only the `rows` are validated against `data_type`, by default those of `find_sample_rows`.
    """
    rows = find_sample_rows(adata, layer, data_type) if rows is None else rows
    matrix = to_dense(get_stored_matrix(adata, layer))
    if is_adjusted_matrix(adata, layer, matrix):
        raise InputError(
            f"{format_matrix_name(layer)} was made by pp.remove_effects, for plots and clustering: tests on "
            "it overstate significance. Pass the original values, with the same terms as covariates=."
        )
    data_type.validate(InputMatrix(adata, layer, rows, matrix if len(rows) == len(matrix) else matrix[rows]))
    return matrix


def read_library_sizes(obs: pd.DataFrame, options: Options) -> Floats | None:
    """Return the column of `obs` that `options.normalization` names, or None if it names a method."""
    name = options.normalization
    if not options.data_type.has_counts or (isinstance(name, str) and name in NORMALIZATION_METHODS):
        return None
    if not isinstance(name, str) or name not in obs.columns:
        suggestion = suggest_names(name, [*NORMALIZATION_METHODS, *obs.columns])
        if isinstance(name, str) and name in LOG_NORMALIZATIONS:
            suggestion = f"It needs log_input=True. Counts take {format_names(NORMALIZATION_METHODS)}."
        raise InputError(f"normalization={name!r} is no method and no column of obs. {suggestion}")
    column = pd.to_numeric(get_obs_column(obs, name).astype(object), errors="coerce")
    sizes = column.to_numpy(float, na_value=np.nan)
    is_valid = np.isfinite(sizes) & (sizes > 0)
    if not is_valid.all():
        raise InputError(
            f"obs[{name!r}] has no positive library size for {format_names(obs.index[~is_valid])}."
        )
    if np.median(sizes) < 5:
        raise InputError(
            f"obs[{name!r}] looks like size factors, near 1, but library sizes are numbers of reads. "
            "Multiply DESeq2's factors by the mean total count, or edgeR's by each sample's total."
        )
    return sizes


def get_feature_labels(adata: AnnData, params: Mapping[str, Any]) -> FeatureLabels:
    """Return the labels for the features of the analysis of `adata` that has the stored `params`."""
    if has_record(adata, "log_ratios", None):
        return FeatureLabels("ratio", "log ratio")
    return get_stored_data_type(params).labels


def _find_rows_without_cells(adata: AnnData) -> Integers:
    is_empty = np.zeros(adata.n_obs, bool)
    for index in np.flatnonzero(adata.obs.columns.isin(CELL_COUNT_COLUMNS)):
        is_empty |= pd.DataFrame(adata.obs).iloc[:, index].astype(object).isin([0]).to_numpy()
    return np.flatnonzero(is_empty)


def _reject_single_cells(adata: AnnData, stored: Any) -> None:
    if adata.n_obs > MAX_ROWS:
        raise InputError(f"{adata.n_obs:,} rows exceed the limit of {MAX_ROWS:,}. {_PSEUDOBULK_REMEDY}")
    is_pseudobulk = "pseudobulk" in adata.uns or any(name in adata.obs for name in CELL_COUNT_COLUMNS)
    if adata.n_obs < 100 or is_pseudobulk:
        return
    rows = sample_dense_rows(stored, 50, None)
    if rows.min() < 0:  # Scaling hides the zeros, which the counts in another matrix still show.
        others = [adata.layers[name] for name in get_layer_names(adata)] + (
            [adata.raw.X] if adata.raw else []
        )
        samples = (sample_dense_rows(other, 50) for other in others)
        rows = next((sample for sample in samples if sample.min() >= 0), rows)
    if np.isfinite(rows).all() and (
        are_single_cells(rows) or (rows.min() >= 0 and are_deep_single_cells(rows))
    ):
        raise InputError(
            f"The {adata.n_obs:,} rows look like single cells, which are not independent replicates. "
            f"{_PSEUDOBULK_REMEDY} If they are sums or shallow bulk samples, declare it with a column "
            "obs['n_cells'], of NaN where the numbers are unknown."
        )
