from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from rnacov._analyses.sample_qc.technical_replicates import combine_rows
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._core.loading import read_expression
from rnacov._core.log import logger
from rnacov._core.storage.manifest import get_slot_owners, get_version_fields
from rnacov._core.storage.pseudobulk_metadata import CELL_COUNT_COLUMNS
from rnacov._data_types.declaration import resolve_data_type
from rnacov._data_types.gene_lengths import read_lengths, resolve_lengths_key, scale_to_mean_length
from rnacov._design.columns import read_labels, require_complete
from rnacov._design.roles import to_name_tuple
from rnacov.pp._cells.annotation import select_constant_columns
from rnacov.pp._cells.rows import assign_rows


@add_parameter_docs
def sum_replicates(
    adata: AnnData,
    by: str | Sequence[str],
    *,
    layer: str | None = None,
    lengths: str | bool = True,
    log_input: bool = False,
) -> AnnData:
    """Sum technical replicates, such as the sequencing lanes of one library. Log input is averaged.

    Parameters
    ----------
    {adata}
    by
        Names the column of `obs` that identifies each library, or several columns that do so together.
    {layer, lengths, log_input}

    Returns
    -------
    A new AnnData with a row for each library, and without stored results. `X` has the sums, corrected for any
    gene lengths. `obs` has the columns that are constant within every library, summed numbers of cells, and
    the number of summed rows in `n_technical_replicates`. `uns["sum_replicates"]` records `by` and the
    `varying_columns` that were dropped.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> adata.obs["library"] = adata.obs_names
    >>> import anndata
    >>> lanes = anndata.concat([adata, adata], index_unique="-")
    >>> rc.pp.sum_replicates(lanes, "library").n_obs
    36
    """
    data_type = resolve_data_type(adata, log_input=log_input)
    matrix = read_expression(adata, layer, data_type)
    if not (columns := list(to_name_tuple(by, "by"))):
        raise InputError("by= must name at least one column of obs.")
    rows = np.arange(adata.n_obs)
    for name in columns:
        require_complete(read_labels(adata.obs, name), rows, adata.obs_names)
    if isinstance(key := resolve_lengths_key(adata, lengths, has_counts=data_type.has_counts), str):
        matrix = scale_to_mean_length(matrix, read_lengths(adata, key, matrix, rows))
    libraries = assign_rows(adata.obs, columns)
    source_obs = _drop_results(adata, "obs")
    obs = select_constant_columns(source_obs, libraries.row_indices, labels=columns)
    for name in source_obs.select_dtypes("number").columns.intersection(CELL_COUNT_COLUMNS):
        obs[name] = source_obs[name].groupby(libraries.row_indices).sum(skipna=False)
    varying = [str(name) for name in source_obs.columns if name not in obs.columns]
    uns = {name: deepcopy(adata.uns[name]) for name in ("cell_counts", "pseudobulk") if name in adata.uns}
    if "pseudobulk" in uns:  # The guard against pooled cell types needs sample columns that still exist.
        record = uns["pseudobulk"]
        record["sample"] = [name for name in columns if name not in list(record["groupby"])]
    uns["sum_replicates"] = {"by": columns, "varying_columns": varying, **get_version_fields()}
    obs["n_technical_replicates"] = libraries.n_cells
    dropped = f" Dropped the columns that vary within a library: {format_names(varying)}." * bool(varying)
    logger.info(f"Combined {adata.n_obs:,} rows into {len(obs):,} by {format_names(columns)}.{dropped}")
    return AnnData(
        combine_rows(matrix, libraries.row_indices, has_counts=data_type.has_counts),
        obs=obs.set_axis(make_index_unique(pd.Index(libraries.names, dtype=object))),
        var=_drop_results(adata, "var"),
        uns=uns,
    )


def _drop_results(adata: AnnData, container: str) -> pd.DataFrame:
    """Return a copy of `obs` or `var` without the columns that an analysis wrote."""
    names = [slot.key for slot in get_slot_owners(adata) if slot.container == container]
    return getattr(adata, container).drop(columns=names, errors="ignore")
