"""The sample columns and the cell counts of pseudobulk rows."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.arrays import Floats

# Columns by which rnacov, decoupler and scanpy mark rows that are sums of cells.
CELL_COUNT_COLUMNS = ("n_cells", "psbulk_cells", "psbulk_n_cells", "n_obs_aggregated")
_CELL_TYPE_PATTERN = re.compile(
    r"(?i)cell.?(type|state|class|label|ontology)|cluster|leiden|louvain|annot|subclass|lineage|(^|[\W_])ct$"
)


def get_sample_columns(adata: AnnData, primary: str | None = None) -> list[str]:
    """Return the columns that identify the samples of a pseudobulk from rnacov, decoupler or scanpy."""
    record = adata.uns.get("pseudobulk")
    if isinstance(record, Mapping):
        return list(record.get("sample", []))
    if "n_obs_aggregated" in adata.obs:
        return _infer_scanpy_sample_columns(adata.obs, primary)
    columns = _infer_columns_from_index(adata.obs) if "psbulk_cells" in adata.obs else []
    # The last column is the cell type, unless it is `primary`, as in a paired study.
    return columns if columns[-1:] == [primary] else columns[:-1]


def _infer_scanpy_sample_columns(obs: pd.DataFrame, primary: str | None) -> list[str]:
    """Return the columns of `scanpy.get.aggregate`'s `by`, which has no fixed order, without the cell type.

    If none is named like a cell type, the sample is the finest column that is nested in `primary`.
    """
    columns = _infer_columns_from_index(obs) or list(obs.columns[: list(obs).index("n_obs_aggregated")])
    samples = [name for name in columns if not _CELL_TYPE_PATTERN.search(str(name))]
    if samples != columns or primary not in obs:
        return samples if samples != columns else []
    nested = [
        name
        for name in columns
        if name != primary
        and obs[name].nunique() == len(obs.groupby([name, primary], observed=True)) > obs[primary].nunique()
    ]
    return sorted(nested, key=lambda name: obs[name].nunique())[-1:]


def _infer_columns_from_index(obs: pd.DataFrame) -> list[str]:
    """Return the columns whose values, joined by underscores, give the index. decoupler stores no record."""
    labels = {str(name): column.astype(str).tolist() for name, column in obs.items()}

    def match_columns(names: list[str]) -> list[str] | None:
        for column, values in labels.items():
            if names == values:
                return [column]
            if all(name.startswith(f"{value}_") for name, value in zip(names, values, strict=True)):
                suffixes = [name[len(value) + 1 :] for name, value in zip(names, values, strict=True)]
                if remaining := match_columns(suffixes):
                    return [column, *remaining]
        return None

    return match_columns(list(map(str, obs.index))) or []


def get_cell_counts(adata: AnnData) -> Floats | None:
    """Return the number of cells in each row, or None if `adata` is not marked as a pseudobulk."""
    record = adata.uns.get("pseudobulk")
    recorded = [record.get("n_cells_column")] if isinstance(record, Mapping) else []
    for name in *recorded, *CELL_COUNT_COLUMNS:
        if list(adata.obs.columns).count(name) == 1:
            numbers = pd.to_numeric(adata.obs[name].astype(object), errors="coerce")
            return numbers.to_numpy(float, na_value=np.nan)
    return None
