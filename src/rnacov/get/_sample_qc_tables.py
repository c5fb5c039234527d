"""The stored sample QC tables, realigned to the current rows of the AnnData."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.options import prefix_key
from rnacov._core.storage.records import read_group_rows, read_record, read_slot
from rnacov._core.storage.staleness import validate_reproduced
from rnacov._design.columns import read_labels

_FUNCTION_NAME = "tl.sample_qc"


def read_sample_table(adata: AnnData, group: str | None, key: str | None) -> pd.DataFrame:
    """Return the stored table in its own order, indexed by sample name, with the current index in `row`."""
    record = read_record(adata, "sample_qc", key)
    stored_rows = read_slot(adata, "obsm", prefix_key("sample_qc", key))[:, 0]
    rows = np.flatnonzero(~np.isnan(stored_rows))
    stored = np.sort(record["samples"]["row"].to_numpy())
    current = np.sort(stored_rows[rows]).astype(int)
    validate_reproduced("the set of samples", current, stored, redo=_FUNCTION_NAME)
    table = read_group_rows(record, "samples", group)
    table["row"] = rows[np.argsort(stored_rows[rows])][np.searchsorted(stored, table["row"])]
    _validate_group_labels(adata, record, table)
    return table.set_axis(adata.obs_names[table["row"].to_numpy()])


def read_correlations(adata: AnnData, table: pd.DataFrame, key: str | None) -> pd.DataFrame:
    """Return the correlations of the samples in one group's `table` with those that have a column."""
    selected = table[table["is_correlated"]]
    stored = read_slot(adata, "obsm", prefix_key("sample_qc", key))
    values = stored[table["row"].to_numpy(), 1 : 1 + len(selected)]
    by_row = np.argsort(table["row"].to_numpy())
    by_column = np.argsort(selected["row"].to_numpy())
    return pd.DataFrame(values, table.index, selected.index).iloc[by_row, by_column]


def _validate_group_labels(adata: AnnData, record: Mapping[str, Any], table: pd.DataFrame) -> None:
    """Raise `StaleResultError` if any sample's label has changed. Renaming a level is allowed."""
    primary = record["params"].get("primary")
    if primary not in adata.obs.columns or not table["level"].any():
        return
    labels = read_labels(read_slot(adata, "obs", primary).to_frame(primary), primary).values[table["row"]]
    groups = table.get("group", 0)
    current = table.assign(group=groups, level=labels).groupby(["group", "level"], sort=False).ngroup()
    stored = table.assign(group=groups).groupby(["group", "level"], sort=False).ngroup()
    validate_reproduced(f"obs[{primary!r}]", current, stored, redo=_FUNCTION_NAME)
