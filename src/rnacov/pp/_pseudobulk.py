"""Sum single cells into samples."""

from collections.abc import Sequence

from anndata import AnnData

from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.parallel import use_cores
from rnacov._core.storage.manifest import get_version_fields
from rnacov._core.validation import check_count
from rnacov.pp._cells.annotation import aggregate_obs, log_aggregation, subset_colors
from rnacov.pp._cells.matrix import CellMatrix
from rnacov.pp._cells.rows import assign_rows, load_frame, parse_sample_columns


@add_parameter_docs
def pseudobulk(
    adata: AnnData,
    sample: str | Sequence[str],
    *,
    groupby: str | None = None,
    min_cells: int = 10,
    layer: str | None = None,
    n_jobs: int | None = None,
) -> AnnData:
    """Sum the counts of each sample's cells, so that samples rather than cells are the replicates.

    The counts may be dense, CSR or CSC, and in memory, in a backed h5ad file or in a dask array. Those on
    disk are read in chunks. Cells with a missing or blank label are excluded.

    Parameters
    ----------
    adata
        Cells x genes, with raw or estimated counts. Normalized, log and scaled values raise an error.
    sample
        The `obs` column that names each cell's sample, or several that do so together, such as
        `["donor", "condition"]`.
    groupby
        An `obs` column, such as the cell type, whose levels are summed separately within each sample.
    min_cells
        Rows of fewer cells are dropped. So are rows with no counts.
    {layer, n_jobs}

    Returns
    -------
    A new object with a row for each sample, or for each sample and group, and with

    `X`
        The sums, dense and in double precision.
    `layers["psbulk_props"]`
        The fraction of the row's cells that express each gene.
    `obs`
        Every column that is constant within every row; the mean of each measurement of the cells, such as
        their depth, under its own name; and `n_cells`. If a column of yours has that name, it is kept and the
        number of cells goes to `n_cells_summed`. `psbulk_cells` and `psbulk_counts` are the number of cells
        and the total count, under the names that decoupler's filters and plots read.
    `var`
        A copy of `adata.var`.
    `uns["pseudobulk"]`
        The parameters, `n_cells_column`, `averaged_columns`, and the exclusions: `n_unlabelled_cells`,
        `n_small_rows`, `n_empty_rows` and `varying_columns`. It tells analyses which rows share a sample.
    `uns["<column>_colors"]`
        scanpy's colours for the categories that remain.

    Examples
    --------
    >>> cells = rc.datasets.simulated_cells()
    >>> bulk = rc.pp.pseudobulk(cells, ["donor", "condition"], groupby="cell_type")
    >>> list(bulk.obs_names[:2])
    ['donor01_control_T cell', 'donor01_control_monocyte']
    """
    samples = parse_sample_columns(sample, groupby)
    groups = [] if groupby is None else [groupby]
    labels = [*samples, *groups]
    counts = CellMatrix(adata, layer)
    cell_obs = load_frame(adata.obs)
    check_count("min_cells", min_cells, minimum=0)
    labelled = assign_rows(cell_obs, labels)
    if labelled.n_cells.max() < min_cells:
        raise InputError(
            f"None of the {len(labelled.names):,} rows would have {min_cells} cells: the largest has "
            f"{labelled.n_cells.max()}. Check that `sample` names samples and not cells, or lower min_cells."
        )
    large = labelled.select_rows(labelled.n_cells >= min_cells)

    with use_cores(n_jobs):
        totals, expressing = counts.sum_rows(large.row_indices, large.names)
    expressing /= large.n_cells[:, None]
    has_counts = totals.max(axis=1) > 0
    if not has_counts.any():
        raise InputError("The cells have no counts. If the counts are in a layer, name it with layer=.")
    rows = large.select_rows(has_counts)

    obs, column_record = aggregate_obs(cell_obs, rows, labels=labels)
    record = {
        "sample": samples,
        "groupby": groups,
        "min_cells": int(min_cells),
        "n_unlabelled_cells": int(adata.n_obs - labelled.n_cells.sum()),
        "n_small_rows": len(labelled.names) - len(large.names),
        "n_empty_rows": len(large.names) - len(rows.names),
        **column_record,
        **get_version_fields(),
    }
    bulk = AnnData(
        totals if has_counts.all() else totals[has_counts],
        obs=obs.assign(psbulk_cells=rows.n_cells, psbulk_counts=totals.sum(axis=1)[has_counts]),
        layers={"psbulk_props": expressing if has_counts.all() else expressing[has_counts]},
        var=load_frame(adata.var).copy(),
        uns={"pseudobulk": record, **subset_colors(adata.uns, cell_obs, obs)},
    )
    log_aggregation(f"Summed {rows.n_cells.sum():,} cells into {len(rows.names):,} rows", labels, record)
    return bulk
