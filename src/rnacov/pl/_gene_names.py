"""Look up genes by name or symbol. Names may repeat, so the plots refer to genes by index."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.arrays import Integers
from rnacov._core.errors import InputError, suggest_names
from rnacov.pp._cells.rows import load_frame


def find_genes(adata: AnnData, genes: str | Iterable[str], names: np.ndarray) -> Integers:
    """Return the index of every gene whose entry in `var_names` or `names` is among `genes`, in order."""
    if getattr(genes, "ndim", 1) > 1:
        raise InputError("Genes are a list of names, not a table. From rc.get, pass table['variable'].")
    queries = [genes] if isinstance(genes, str) or not isinstance(genes, Iterable) else genes
    return pd.unique(np.array([row for gene in queries for row in _find_gene(adata, gene, names)], int))


def _find_gene(adata: AnnData, gene: str, names: np.ndarray) -> Integers:
    if len(matches := np.flatnonzero((names == str(gene)) | (adata.var_names == str(gene)))):
        return matches
    for column, values in load_frame(adata.var).select_dtypes(exclude=["number", "bool"]).items():
        if (values.astype(str) == str(gene)).any():
            raise InputError(f"{gene!r} is a name in var[{column!r}]. Pass gene_symbols={column!r}.")
    raise InputError(f"There is no gene {gene!r}. {suggest_names(gene, names)}")
