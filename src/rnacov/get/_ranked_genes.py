from typing import Literal

import pandas as pd
from anndata import AnnData

from rnacov._analyses.batch_genes.schema import SCORES as BATCH_SCORES
from rnacov._analyses.ruv_genes.schema import SCORES as RUV_SCORES
from rnacov._core.docstrings import add_column_docs, add_parameter_docs
from rnacov._core.options import prefix_key
from rnacov._core.storage.records import read_group_rows, read_record, read_slot
from rnacov._core.validation import validate_value
from rnacov.get._by_gene import add_gene_symbols, select_gene_rows, stack_groups

type RuvTable = Literal["genes", "scores"]
type BatchTable = Literal["genes", "scores", "components", "one_vs_rest", "summary"]


@add_parameter_docs
@add_column_docs(scores=BATCH_SCORES)
def batch_genes(
    adata: AnnData,
    table: BatchTable = "genes",
    *,
    gene_symbols: str | None = None,
    group: str | None = None,
    key: str | None = None,
) -> pd.DataFrame:
    """Return the genes associated with the batch, by rank, or one of the supporting tables.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.batch_genes`, which describes the other tables.
    table
        `"genes"` for the selected genes, `"scores"` for all tested ones, `"components"`, `"one_vs_rest"` or
        `"summary"`.
    {gene_symbols, group, key}

    Returns
    -------
    `group`, `variable`, `rank`
        The group, after `groupby` and without `group`; the gene, followed by any `gene_symbols`; and its rank
        from 1. Genes since removed from `adata` are absent, and the others keep their rank.
    <scores>

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.batch_genes(adata, "batch", outcome="condition")
    >>> denominators = rc.get.batch_genes(adata)["variable"]
    >>> rc.get.batch_genes(adata, "summary")["rule"].item()
    'pure'
    """
    validate_value("table", table, BatchTable)
    if table not in ("genes", "scores"):
        return read_group_rows(read_record(adata, "batch_genes", key), table, group)
    return _read_ranked_genes(adata, "batch_genes", table, gene_symbols, group, key)


@add_parameter_docs
@add_column_docs(scores=RUV_SCORES)
def ruv_genes(
    adata: AnnData,
    table: RuvTable = "genes",
    *,
    gene_symbols: str | None = None,
    group: str | None = None,
    key: str | None = None,
) -> pd.DataFrame:
    """Return the genes associated with the outcome and not with the unwanted factors, by rank.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.ruv_genes`.
    table
        `"genes"` for the selected genes, or `"scores"` for all tested ones.
    {gene_symbols, group, key}

    Returns
    -------
    `group`, `variable`, `rank`
        As in :func:`~rnacov.get.batch_genes`.
    <scores>

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.ruv_genes(adata, "condition")
    >>> numerators = rc.get.ruv_genes(adata)["variable"]
    """
    validate_value("table", table, RuvTable)
    return _read_ranked_genes(adata, "ruv_genes", table, gene_symbols, group, key)


def _read_ranked_genes(
    adata: AnnData, name: str, table: str, gene_symbols: str | None, group: str | None, key: str | None
) -> pd.DataFrame:
    record = read_record(adata, name, key)
    stored = read_slot(adata, "varm", prefix_key(name, key))
    columns = (BATCH_SCORES if name == "batch_genes" else RUV_SCORES).names

    def read_rows(label: str, suffix: str) -> pd.DataFrame:
        tested = select_gene_rows(stored, [*columns, "rank"], suffix).dropna(subset=columns[0])
        if table == "genes":
            tested = tested[tested["rank"] <= record["params"]["n_features"]].astype({"rank": int})
        return add_gene_symbols(tested.sort_values("rank"), adata, gene_symbols)

    return stack_groups(record, group, read_rows)
