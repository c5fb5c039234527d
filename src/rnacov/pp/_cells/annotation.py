"""The `obs` columns, names and colours that aggregated rows inherit from their cells."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from rnacov._core.arrays import Floats, Integers
from rnacov._core.formatting import format_names, pluralize
from rnacov._core.log import logger
from rnacov.pp._cells.rows import RowAssignment

_PRECHECK_SIZE = 1000
# A numeric column with at most this many values may hold doses, whose mean would hide merged conditions.
_MAX_CODE_COUNT = 20


def aggregate_obs(
    cell_obs: pd.DataFrame, rows: RowAssignment, *, labels: list[Any]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the `obs` of the `rows`, and the record entries that list the averaged and dropped columns."""
    obs = select_constant_columns(cell_obs, rows.row_indices, labels=labels)
    largest_row = np.flatnonzero(rows.row_indices == np.argmax(rows.n_cells))
    means = {
        name: _compute_row_means(column, rows)
        for name, column in cell_obs.items()
        if name not in obs.columns and name != "n_cells" and _is_measurement(column, largest_row)
    }
    obs = pd.concat([obs, pd.DataFrame(means, obs.index)], axis=1)
    record = {
        "n_cells_column": _find_unused_name("n_cells", obs.columns),
        "averaged_columns": list(map(str, means)),
        "varying_columns": [str(name) for name in cell_obs.columns if name not in obs.columns],
    }
    obs[record["n_cells_column"]] = rows.n_cells
    # Different labels can join into one name, as "a_b" and "c" do with "a" and "b_c".
    return obs.set_axis(make_index_unique(pd.Index(rows.names, dtype=object))), record


def _is_measurement(column: pd.Series, row_cells: Integers) -> bool:
    if column.dtype.kind not in "iuf":
        return False
    # A sampling time also has many values overall, but few within one row.
    observed = column.iloc[row_cells].dropna()
    if 0 < observed.nunique() <= min(_MAX_CODE_COUNT, len(observed)) // 4:
        return False
    max_codes = min(_MAX_CODE_COUNT, len(column) // 2)
    return any(column.iloc[:size].nunique() > max_codes for size in (_PRECHECK_SIZE, None))


def _compute_row_means(column: pd.Series, rows: RowAssignment) -> Floats:
    """Average the finite values of `column` within each of the `rows`."""
    values = column.to_numpy(float, na_value=np.nan)
    is_observed = (rows.row_indices >= 0) & np.isfinite(values)
    observed_rows = rows.row_indices[is_observed]
    sums = np.bincount(observed_rows, values[is_observed], len(rows.names))
    n_observed = np.bincount(observed_rows, minlength=len(rows.names))
    return sums / np.where(n_observed > 0, n_observed, np.nan)


def _find_unused_name(name: str, names: pd.Index) -> str:
    return _find_unused_name(f"{name}_summed", names) if name in names else name


def select_constant_columns(obs: pd.DataFrame, rows: Integers, *, labels: list[Any]) -> pd.DataFrame:
    """Return the columns of `obs` that are constant within all `rows`, where missing counts as a value."""
    cells = np.flatnonzero(rows >= 0)
    rows = rows[cells]
    representatives = np.empty(rows.max() + 1, dtype=np.intp)
    representatives[rows] = cells
    # Most varying columns fail on the first cells, which avoids factorizing all their values.
    constant = {
        name: _make_serializable(column.iloc[representatives].reset_index(drop=True))
        for name, column in obs.items()
        if name in labels
        or all(_is_constant(column.array[cells[:size]], rows[:size]) for size in (_PRECHECK_SIZE, None))
    }
    return pd.DataFrame(constant)


def _is_constant(values: Any, rows: Integers) -> bool:
    try:
        codes = values.codes if isinstance(values, pd.Categorical) else values.factorize()[0]
    except TypeError, NotImplementedError:  # Lists and the like cannot be compared, nor saved.
        return False
    code_of_row = np.empty(rows.max() + 1, dtype=codes.dtype)
    code_of_row[rows] = codes
    return np.array_equal(code_of_row[rows], codes)


def _make_serializable(column: pd.Series) -> pd.Series:
    """Convert `column` to a dtype that anndata can write."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.remove_unused_categories()
        return column.cat.rename_categories(_make_levels_serializable(column.cat.categories))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column
    values = pd.Series([np.nan if pd.isna(value) else value for value in column], dtype=object)
    match pd.api.types.infer_dtype(values.dropna()):
        case "string":  # Only the user can declare that "1", "2", "3" is a factor.
            return values
        case "boolean":
            return values.astype("boolean")
        case "integer":
            return values.astype("Int64")
        case "floating" | "mixed-integer-float" | "decimal" | "empty":
            return values.astype(float)
        case "timedelta":
            return pd.to_timedelta(values) / pd.Timedelta(days=1)
        case "datetime" | "date" | "period" | "interval":
            return _make_serializable(values.astype("category"))
    return values.map(str, na_action="ignore")


def _make_levels_serializable(levels: pd.Index) -> pd.Index:
    """Convert `levels` other than numbers and booleans to strings."""
    levels = pd.Index(list(levels))
    return levels if levels.dtype.kind in "biuf" else pd.Index(list(levels.astype(str)), dtype=object)


def log_aggregation(summary: str, labels: list[Any], record: Mapping[str, Any]) -> None:
    """Log `summary`, the `labels` of the rows, and the averaged columns and exclusions in `record`."""
    sentences = [f"{summary} by {format_names(labels)}."]
    if record["averaged_columns"]:
        sentences.append(f"Averaged {format_names(record['averaged_columns'])}.")
    for key, noun, condition in [
        ("n_unlabelled_cells", "cell", "without a label"),
        ("n_small_rows", "row", f"of fewer than {record.get('min_cells')} cells"),
        ("n_empty_rows", "row", "without counts"),
    ]:
        if record.get(key):
            sentences.append(f"Excluded {pluralize(record[key], noun)} {condition}.")
    if record["varying_columns"]:
        sentences.append(
            f"Dropped the columns that vary within a row ({format_names(record['varying_columns'])}), whose "
            "values are now merged. To test one, add it to sample=."
        )
    logger.info(" ".join(sentences))


def subset_colors(uns: Mapping[str, Any], cell_obs: pd.DataFrame, obs: pd.DataFrame) -> dict[str, Any]:
    """Subset scanpy's palettes, which are indexed by category, to the categories that remain in `obs`."""
    colors = {}
    for name in obs.columns:
        key = f"{name}_colors"
        if key in uns and name in cell_obs and isinstance(cell_obs[name].dtype, pd.CategoricalDtype):
            palette = np.asarray(uns[key])
            levels = _make_levels_serializable(cell_obs[name].cat.categories)
            if palette.ndim > 0 and len(palette) >= len(levels):
                colors[key] = np.array(palette[levels.get_indexer(obs[name].cat.categories)].tolist())
    return colors
