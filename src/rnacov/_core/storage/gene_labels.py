"""Display labels of genes. Symbols may repeat, so callers index genes by position."""

import numpy as np
from anndata import AnnData

from rnacov._core.errors import InputError, suggest_names
from rnacov._core.storage.manifest import Slot, get_slot_value

# The columns in which CELLxGENE and GTF files have the symbols.
_SYMBOL_COLUMNS = ("feature_name", "gene_name")


def find_symbol_column(adata: AnnData, gene_symbols: str | None) -> str | None:
    """Return `gene_symbols` or, if it is None, the conventional symbol column that `var` has."""
    if gene_symbols is not None:
        return gene_symbols
    return next((name for name in _SYMBOL_COLUMNS if name in adata.var.columns), None)


def get_display_labels(adata: AnnData, gene_symbols: str | None) -> np.ndarray:
    """Return the labels for a figure, which by default are those of a conventional symbol column."""
    return get_gene_labels(adata, find_symbol_column(adata, gene_symbols))


def get_gene_labels(adata: AnnData, gene_symbols: str | None) -> np.ndarray:
    """Return the column `gene_symbols` of `var`, with `var_names` where a symbol is missing."""
    names = adata.var_names.to_numpy(object)
    if gene_symbols is None:
        return names
    if not isinstance(gene_symbols, str):
        raise InputError(f"gene_symbols= takes a column of var, not a {type(gene_symbols).__name__}.")
    column = get_slot_value(adata, Slot("var", gene_symbols))
    if column is None:
        suggestion = suggest_names(gene_symbols, adata.var.columns)
        raise InputError(f"var has no column {gene_symbols!r}. {suggestion}")
    # Integers, such as Entrez IDs, are stored as floats if one of them is missing.
    symbols = column.convert_dtypes().astype(object).where(column.notna(), "").astype(str).str.strip()
    return np.where(symbols == "", names, symbols.to_numpy(object))
