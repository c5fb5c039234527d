"""Count the cells of each type in each sample."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.errors import InputError
from rnacov._core.storage.manifest import get_version_fields, validate_anndata
from rnacov._design.columns import read_labels
from rnacov.pp._cells.annotation import aggregate_obs, log_aggregation, subset_colors
from rnacov.pp._cells.rows import assign_rows, load_frame, parse_sample_columns

_MAX_ENTRIES = 10**8


def cell_counts(adata: AnnData, sample: str | Sequence[str], *, groupby: str | None = None) -> AnnData:
    """Count each sample's cells by type, to test whether the composition changed.

    Zeros, rare types and small samples are all kept. Only `obs` is read, so the expression may be normalized,
    on disk or absent. Cells with a missing or blank label are excluded.

    Parameters
    ----------
    adata
        Cells x genes.
    sample
        The `obs` column that names each cell's sample, or several that do so together, such as
        `["donor", "condition"]`.
    groupby
        The `obs` column with the cell type or cluster. It is required.

    Returns
    -------
    A new object of samples x cell types, with

    `X`
        The numbers of cells, as integers.
    `obs`
        The columns that :func:`~rnacov.pp.pseudobulk` would keep or average, and `n_cells`.
    `uns["cell_counts"]`
        The parameters, and what was averaged or excluded. It declares the table as a composition.

    Examples
    --------
    >>> cells = rc.datasets.simulated_cells(n_genes=300)
    >>> counts = rc.pp.cell_counts(cells, "sample", groupby="cell_type")
    >>> counts.shape
    (24, 4)
    >>> rc.tl.analyze(counts, "condition", candidates=["batch", "age"], block="donor")
    >>> changes = rc.get.results(counts)
    """
    validate_anndata(adata)
    if groupby is None:
        raise InputError("Pass groupby= with the column of obs that holds the cell types.")
    samples = parse_sample_columns(sample, groupby)
    cell_obs = load_frame(adata.obs)
    types = read_labels(cell_obs, groupby)
    rows = assign_rows(cell_obs, samples, also_labelled=[groupby])
    cells = np.flatnonzero(rows.row_indices >= 0)
    type_codes, columns = np.unique(types.values[cells].astype(np.intp), return_inverse=True)
    shape = len(rows.names), len(type_codes)
    if rows.n_cells.max() == 1 or shape[0] * shape[1] > _MAX_ENTRIES:
        raise InputError(
            f"{len(cells):,} cells would make {shape[0]:,} samples x {shape[1]:,} types. Pass the object of "
            "single cells, and check that `sample` names samples and `groupby` cell types."
        )
    counts = np.bincount(rows.row_indices[cells] * shape[1] + columns, minlength=shape[0] * shape[1])

    obs, column_record = aggregate_obs(cell_obs.drop(columns=groupby), rows, labels=samples)
    record = {"sample": samples, "groupby": [groupby], "n_unlabelled_cells": adata.n_obs - len(cells)}
    record |= column_record | get_version_fields()
    names = pd.Index([(types.levels or ())[code] for code in type_codes], dtype=object)
    summary = f"Counted {len(cells):,} cells of {shape[1]:,} types in {shape[0]:,} samples"
    log_aggregation(summary, samples, record)
    uns = {"cell_counts": record, **subset_colors(adata.uns, cell_obs, obs)}
    return AnnData(counts.reshape(shape), obs, pd.DataFrame(index=names), uns)
