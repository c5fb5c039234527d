from typing import Literal

import pandas as pd
from anndata import AnnData

from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.options import prefix_key
from rnacov._core.storage.records import read_group_rows, read_record, read_slot
from rnacov._core.storage.staleness import validate_reproduced
from rnacov._core.validation import validate_value
from rnacov.get._by_gene import add_gene_symbols, select_gene_rows, stack_groups

type AssociationTable = Literal["components", "genes", "terms"]


@add_parameter_docs
def covariate_association(
    adata: AnnData,
    table: AssociationTable = "components",
    *,
    group: str | None = None,
    gene_symbols: str | None = None,
    key: str | None = None,
) -> pd.DataFrame:
    """Return the variance that each column of `obs` explains in each component, or in each gene.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.covariate_association`, which describes the columns.
    table
        `"components"`, `"genes"` or `"terms"`.
    {group, gene_symbols, key}

    Returns
    -------
    For components: `component`, `source`, `variance_share`, `term`, `r2`, `p_value` and `adj_p_value`. For
    genes, a row for each tested gene and term: `variable`, `term`, the term's `marginal` and `unique`
    proportions, and the gene's `shared` and `residual` ones. With `block`, it also has the term's variance
    `component` and the gene's `residual_component`. After `groupby` and without `group`, every table has a
    `group` column.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.covariate_association(adata, ["condition", "batch", "rin"])
    >>> by_batch = rc.get.covariate_association(adata, "genes").query("term == 'batch'").nlargest(5, "unique")
    """
    validate_value("table", table, AssociationTable)
    record = read_record(adata, "covariate_association", key)
    if table == "genes":
        stored = read_slot(adata, "varm", prefix_key("covariate_association", key))

        def read_rows(label: str, suffix: str) -> pd.DataFrame:
            proportions = _read_variance_proportions(record["terms"], stored, label, suffix)
            return add_gene_symbols(proportions, adata, gene_symbols)

        return stack_groups(record, group, read_rows)
    if table == "terms":
        return read_group_rows(record, "terms", group).drop(columns="number")
    for name, stored_sum in zip(record["params"]["surrogates"], record["surrogate_sums"], strict=True):
        current_sum = float(read_slot(adata, "obs", name).abs().sum())
        validate_reproduced(
            f"obs[{name!r}]", current_sum, stored_sum, tolerance=1e-6, redo="tl.covariate_association"
        )
    return read_group_rows(record, "components", group)


def _read_variance_proportions(
    terms: pd.DataFrame, stored: pd.DataFrame, label: str, suffix: str
) -> pd.DataFrame:
    used = terms[(terms["group"] == label) & (terms["number"] >= 0)]
    parts = []
    for term, number in zip(used["term"], used["number"], strict=True):
        renamed = {f"{name}{number}": name for name in ("marginal", "unique", "component")}
        available = (*renamed, "shared", "residual", "residual_component")
        names = [name for name in available if name + suffix in stored]
        part = select_gene_rows(stored, names, suffix).rename(columns=renamed)
        part.insert(1, "term", term)
        parts.append(part.dropna(subset="marginal"))
    return pd.concat(parts)
