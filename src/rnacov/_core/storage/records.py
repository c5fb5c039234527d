"""The `uns` entry of a result: its parameters and its tables, in types that h5ad and Zarr support."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.errors import InputError, suggest_names
from rnacov._core.options import prefix_key
from rnacov._core.storage.manifest import (
    Slot,
    get_slot_value,
    get_version_fields,
    read_manifest,
    validate_anndata,
)
from rnacov._core.storage.staleness import validate_current, validate_reproduced
from rnacov._design.columns import read_labels

# The function that writes each record, for the error when it is missing.
_WRITER_FUNCTIONS = {
    "de": "tl.differential_expression or tl.analyze",
    "covariates": "tl.select_covariates or tl.analyze",
    "sva": "tl.surrogate_variables or tl.analyze",
    "voom": "pp.voom or tl.analyze",
}
_REQUIRED_TEST_COLUMNS = ("log_fc", "stat", "p_value", "adj_p_value", "ave_expr", "residual_df")


def build_record(n_obs: int, params: Mapping[str, Any], **contents: Any) -> dict[str, Any]:
    stored = {name: _serialize_parameter(value) for name, value in params.items() if value is not None}
    return {"params": stored, "n_obs": n_obs, **contents, **get_version_fields()}


def has_record(adata: AnnData, name: str, key: str | None) -> bool:
    validate_anndata(adata)
    record = adata.uns.get(prefix_key(name, key))
    return isinstance(record, Mapping) and "format_version" in record


def list_stored_keys(adata: AnnData, name: str) -> list[str | None]:
    """Return the `key_added` of each record called `name`."""
    records = [slot.key for slot in read_manifest(adata) if slot.container == "uns"]
    keys = [record.removesuffix(f"_{name}") for record in records if record.endswith(f"_{name}")]
    return [key for key in (None, *keys) if has_record(adata, name, key)]


def read_record(adata: AnnData, name: str, key: str | None) -> Mapping[str, Any]:
    """Return the record `name` under `key`. Raise if it is missing, or was computed from other samples."""
    stored_keys = list_stored_keys(adata, name)
    if not has_record(adata, name, key):
        function = _WRITER_FUNCTIONS.get(name, f"tl.{name}")
        other_keys = list(filter(None, stored_keys))
        hint = f" Or pass key=. {suggest_names(key, other_keys)}" if other_keys else ""
        raise InputError(f"There is no uns[{prefix_key(name, key)!r}]. Run rc.{function} first.{hint}")
    validate_current(adata, prefix_key(name, key))
    return get_slot_value(adata, Slot("uns", prefix_key(name, key)))


def read_slot(adata: AnnData, container: str, key: str) -> Any:
    """Return the value of a slot that a record refers to. Raise `StaleResultError` if it has changed."""
    validate_current(adata, needs=[Slot(container, key)])
    value = get_slot_value(adata, Slot(container, key))
    is_gene_table = container == "varm" and isinstance(value, pd.DataFrame)
    return value.set_axis(adata.var_names) if is_gene_table else value


def read_test_table(adata: AnnData, key: str) -> pd.DataFrame:
    table = read_slot(adata, "varm", key)
    # The checksum tolerates a few removed columns, but these are required.
    has_column = [name in getattr(table, "columns", ()) for name in _REQUIRED_TEST_COLUMNS]
    validate_reproduced(f"a column's name in varm[{key!r}]", has_column, np.ones(len(has_column)))
    return table


def select_groups(record: Mapping[str, Any], group: object) -> list[str]:
    """Return the label of `group` or, if it is None, of every fitted group."""
    groups = record["groups"]
    if group is None:
        return list(groups["group"][groups["status"] == "ok"])
    if not is_grouped(record):
        raise InputError("This result has no groups, because it was computed without groupby=. Omit group=.")
    matches = groups[groups["group"] == str(group)]
    if matches.empty:
        raise InputError(f"There is no group {group!r}. {suggest_names(group, groups['group'])}")
    if matches["status"].iloc[0] != "ok":
        raise InputError(f"The group {group!r} was skipped. {matches['reason'].iloc[0]}")
    return [str(group)]


def read_group_labels(adata: AnnData, record: Mapping[str, Any]) -> np.ndarray:
    """Return each sample's group, or an empty string. Raise if the groups differ from those of `record`."""
    name = record["params"]["groupby"]
    column = read_labels(read_slot(adata, "obs", name).to_frame(name), name)
    labels = np.array([*(column.levels or ()), ""], object)[np.nan_to_num(column.values, nan=-1).astype(int)]
    fitted = record["groups"][record["groups"]["status"] == "ok"]
    sizes = pd.Series(labels).value_counts().reindex(fitted["group"], fill_value=0).to_numpy()
    # A group may have more rows than were fitted, because rows of zero cells are excluded.
    fitted_sizes = fitted["n_samples"].to_numpy()
    validate_reproduced(f"obs[{name!r}]", np.minimum(sizes, fitted_sizes), fitted_sizes)
    return labels


def is_grouped(record: Mapping[str, Any]) -> bool:
    return "groupby" in record["params"]


def read_group_rows(record: Mapping[str, Any], table: str, group: object) -> pd.DataFrame:
    """Return the rows of `record[table]` for `group`. The column `group` is kept only if `group` is None."""
    rows = record[table]
    rows = rows[rows["group"].isin(select_groups(record, group))].reset_index(drop=True)
    # Each file format and pandas version has its own dtype for strings.
    string_columns = [name for name in rows if not pd.api.types.is_numeric_dtype(rows[name])]
    rows = rows.astype(dict.fromkeys(string_columns, object)).astype(dict.fromkeys(string_columns, str))
    return rows if group is None and is_grouped(record) else rows.drop(columns="group")


def _serialize_parameter(value: Any) -> Any:
    if isinstance(value, np.number | np.bool_ | np.str_):
        return value.item()
    if isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, Sequence) and all(isinstance(item, str) for item in value):
        return np.array(value, dtype=object)
    # A JSON string keeps the user's labels from becoming keys in a file.
    return json.dumps(_stringify_keys(value), default=str, ensure_ascii=False)


def _stringify_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _stringify_keys(item) for key, item in value.items()}
    return list(map(_stringify_keys, value)) if isinstance(value, list | tuple) else value
