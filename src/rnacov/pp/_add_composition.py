"""The composition of each sample as candidate covariates."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from rnacov._core.arrays import Integers
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._core.log import logger
from rnacov._core.options import Options, prefix_key
from rnacov._core.preparation import read_groups
from rnacov._core.storage.manifest import Slot, commit_slots, validate_anndata, validate_tables_in_memory
from rnacov._data_types.declaration import MAX_CELL_TYPES, get_cell_count_declaration
from rnacov._data_types.log_proportions import compute_log_proportions, find_common_types
from rnacov._design.columns import format_label, get_obs_column
from rnacov._design.planning import UNGROUPED
from rnacov._design.roles import Names, Roles, to_name_tuple


@add_parameter_docs
def add_composition(
    adata: AnnData, counts: AnnData, *, sample: Names = None, key_added: str | None = None
) -> list[str]:
    """Add each sample's cell type proportions to `obs`, and return the column names for `candidates=`.

    If the primary changes the composition, adjusting for it leaves only the changes within cells.

    Parameters
    ----------
    adata
        Samples x genes: bulk samples, or pseudobulk with any number of rows for each sample.
    counts
        Samples x cell types, from :func:`~rnacov.pp.cell_counts` or a table of your own.
    sample
        The column of `adata.obs` that holds the names of the rows of `counts`, or columns that both objects
        have. By default those that `pp.cell_counts` was given, or else the names of the rows.
    {key_added}

    Returns
    -------
    The names of the columns, in the order of the types. Types that most samples lack get none.

    `obs["log2_share_<cell type>"]`
        log2 of the type's proportion of the sample's cells. A slash in its name becomes an underscore.

    Examples
    --------
    >>> cells = rc.datasets.simulated_cells(n_genes=300)
    >>> bulk = rc.pp.pseudobulk(cells, "sample")
    >>> proportions = rc.pp.add_composition(bulk, rc.pp.cell_counts(cells, "sample", groupby="cell_type"))
    >>> proportions[:2]
    ['log2_share_T cell', 'log2_share_monocyte']
    >>> rc.tl.analyze(bulk, "condition", candidates=["batch", *proportions], block="donor")
    """
    validate_tables_in_memory(adata)
    validate_anndata(counts)
    if counts.X is None or (counts.n_vars > MAX_CELL_TYPES and not get_cell_count_declaration(counts)):
        raise InputError("counts= takes samples x cell types. Make them from cells with rc.pp.cell_counts.")
    declared = AnnData(counts.X, counts.obs[[]], counts.var[[]], uns={"cell_counts": True})
    group = read_groups(declared, Roles(), Options.from_arguments(declared))[0][UNGROUPED]
    sample_columns = _resolve_sample_columns(adata, counts, sample)
    rows = _match_samples(adata.obs, counts.obs.iloc[group.model.rows], sample_columns)
    types = find_common_types(group.raw_matrix)
    totals = group.raw_matrix.sum(axis=1, dtype=np.float64)
    proportions = compute_log_proportions(group.raw_matrix[:, types], totals) - np.log2(1e6)

    # A file cannot hold these characters in the name of a column.
    labels = [re.sub(r"[/\\\x00]", "_", str(label)) for label in counts.var_names[types]]
    names = [prefix_key(f"log2_share_{label}", key_added) for label in make_index_unique(pd.Index(labels))]
    columns = {Slot("obs", name): values[rows] for name, values in zip(names, proportions.T, strict=True)}
    commit_slots(adata, {prefix_key("composition", key_added): columns})
    rare = np.delete(counts.var_names.to_numpy(), types)
    added = f"Added the proportions of {len(names)} cell types to obs."
    logger.info(f"{added} Excluded the rare types {format_names(rare)}." if len(rare) else added)
    return names


def _resolve_sample_columns(adata: AnnData, counts: AnnData, sample: Names) -> list[str]:
    if sample is not None:
        return list(to_name_tuple(sample, "sample"))
    record = counts.uns.get("cell_counts")
    recorded = list(record.get("sample", [])) if isinstance(record, Mapping) else []
    return recorded if all(name in adata.obs for name in recorded) else []


def _match_samples(obs: pd.DataFrame, count_obs: pd.DataFrame, columns: list[str]) -> Integers:
    """Return the index in `count_obs` of each row of `obs`, matched by `columns`."""
    labels = _get_row_labels(obs, columns)
    count_labels = _get_row_labels(count_obs, columns if all(name in count_obs for name in columns) else [])
    indices = {label: row for row, label in enumerate(count_labels)}
    if len(indices) < len(count_labels):
        raise InputError("Several rows of the cell counts have one name. Pass sample= to distinguish them.")
    if missing := list(dict.fromkeys(label for label in labels if label not in indices)):
        raise InputError(
            f"No cells were counted for {format_names(map('_'.join, missing))}. The counts are of "
            f"{format_names(map('_'.join, count_labels), 3)}. Pass sample= with the column "
            "that holds such names, or remove the samples without counts."
        )
    return np.array([indices[label] for label in labels])


def _get_row_labels(obs: pd.DataFrame, columns: list[str]) -> list[tuple[str, ...]]:
    """Return each row's values in `columns`, or its name if `columns` is empty."""
    values = [get_obs_column(obs, name) for name in columns] or [obs.index]
    return [tuple(map(format_label, row)) for row in zip(*values, strict=True)]
