import pandas as pd
from anndata import AnnData

from rnacov._analyses.selection.schema import SELECTION
from rnacov._core.docstrings import add_column_docs, add_parameter_docs
from rnacov._core.errors import warn
from rnacov._core.options import prefix_key
from rnacov._core.storage.manifest import get_slot_owners
from rnacov._core.storage.records import (
    has_record,
    is_grouped,
    read_group_labels,
    read_group_rows,
    read_record,
    read_slot,
    select_groups,
)
from rnacov._design.roles import to_name_tuple


@add_column_docs(columns=SELECTION)
@add_parameter_docs
def selection(adata: AnnData, *, group: str | None = None, key: str | None = None) -> pd.DataFrame:
    """Return the covariate selection, with a row for each candidate in order of removal.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.select_covariates`.
    {group, key}

    Returns
    -------
    <columns>

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.select_covariates(adata, "condition", candidates=["batch", "rin", "age"])
    >>> kept = rc.get.selection(adata).query("selected")
    """
    return read_group_rows(read_record(adata, "covariates", key), "selection", group)


@add_parameter_docs
def covariates(
    adata: AnnData, *, group: str | None = None, key: str | None = None
) -> list[str] | dict[str, list[str]]:
    """Return the adjustment terms of the latest model, to pass to `covariates=`.

    Parameters
    ----------
    adata
        After `tl.analyze`, `tl.select_covariates`, `tl.surrogate_variables` or `tl.differential_expression`.
    {group, key}

    Returns
    -------
    The specified covariates, the selected ones and the surrogates. After `groupby` and without `group`, a
    mapping from each fitted group to its terms. If a candidate became a block, a warning names it.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.surrogate_variables(adata, "condition", covariates=["batch", "rin"])
    >>> rc.get.covariates(adata)
    ['batch', 'rin', 'sv1']
    """
    names = {
        prefix_key(name, key): name for name in ("covariates", "sva", "de") if has_record(adata, name, key)
    }
    by_write_order = [
        names[slot.key] for slot in get_slot_owners(adata) if slot.container == "uns" and slot.key in names
    ]
    record = read_record(adata, ["covariates", *names.values(), *by_write_order][-1], key)
    if "candidate_blocks" in record["params"]:
        warn(
            f"The model also has block={list(to_name_tuple(record['params']['block'], 'block'))}, since a "
            "candidate identifies repeated samples. Pass it together with these covariates."
        )
    terms = record["terms"][record["terms"]["role"] == "covariate"]
    by_group = {label: list(terms["term"][terms["group"] == label]) for label in select_groups(record, group)}
    return by_group if group is None and is_grouped(record) else by_group.popitem()[1]


@add_parameter_docs
def surrogate_variables(adata: AnnData, *, group: str | None = None, key: str | None = None) -> pd.DataFrame:
    """Return the surrogate variables as a samples x k table, even when k is 0 or 1.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.surrogate_variables`.
    {group, key}

    Returns
    -------
    A column for each surrogate. After `groupby` and without `group`, there is a `group` column too, and NaN
    where a group has fewer surrogates or was skipped.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.surrogate_variables(adata, "condition", covariates=["batch", "rin"])
    >>> rc.get.surrogate_variables(adata).shape
    (36, 1)
    """
    record = read_record(adata, "sva", key)
    n_sv = int(read_group_rows(record, "groups", group)["n_sv"].max())
    names = [prefix_key(f"sv{index + 1}", key) for index in range(n_sv)]
    table = pd.DataFrame({name: read_slot(adata, "obs", name).to_numpy() for name in names}, adata.obs_names)
    if not is_grouped(record):
        return table
    labels = read_group_labels(adata, record)
    if group is not None:
        return table[labels == str(group)]
    table.insert(0, "group", labels)
    return table
