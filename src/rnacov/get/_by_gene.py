"""Convert a table in `varm` to rows labelled by gene and group."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from rnacov._core.storage.gene_labels import get_gene_labels
from rnacov._core.storage.records import is_grouped, select_groups


def stack_groups(
    record: Mapping[str, Any], group: str | None, rows: Callable[[str, str], pd.DataFrame]
) -> pd.DataFrame:
    """Concatenate `rows(label, suffix)` over the requested groups, with a `group` column if needed."""
    suffixes = dict(zip(record["groups"]["group"], record["groups"]["suffix"], strict=True))
    parts = {label: rows(label, suffixes[label]) for label in select_groups(record, group)}
    if group is None and is_grouped(record):
        for label, part in parts.items():
            part.insert(0, "group", label)
    return pd.concat(parts.values(), ignore_index=True)


def select_gene_rows(stored: pd.DataFrame, names: Sequence[str], suffix: str) -> pd.DataFrame:
    """Return the gene names, followed by one group's columns `names` without their `suffix`."""
    columns = {name: stored[name + suffix].to_numpy() for name in names}
    return pd.DataFrame({"variable": stored.index.to_numpy(), **columns})


def add_gene_symbols(rows: pd.DataFrame, adata: AnnData, gene_symbols: str | None) -> pd.DataFrame:
    """Insert the gene symbols after `variable`. The index of `rows` must hold indices into `adata.var`."""
    if gene_symbols is None:
        return rows
    symbols = get_gene_labels(adata, gene_symbols)[rows.index]
    is_taken = gene_symbols in (*rows.columns, "group")
    named = rows.copy(deep=False)
    named.insert(rows.columns.get_loc("variable") + 1, "symbol" if is_taken else gene_symbols, symbols)
    return named
