"""Selections of genes."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rnacov._core.arrays import Booleans
from rnacov._core.errors import InputError, suggest_names
from rnacov._core.formatting import format_names


def resolve_gene_mask(var: pd.DataFrame, genes: str | ArrayLike, option: str) -> Booleans:
    """Convert `genes`, a boolean column of `var`, a mask or names, to a mask. `option` names it in errors."""
    if isinstance(genes, str):
        if genes not in var.columns:
            raise InputError(
                f"{option}={genes!r} is not a column of var. {suggest_names(genes, var.columns)}"
            )
        if pd.api.types.infer_dtype(var[genes].astype(object), skipna=False) != "boolean":
            raise InputError(f"var[{genes!r}] must be True or False for every gene.")
        genes = var[genes]
    if getattr(genes, "ndim", 1) > 1:
        raise InputError(f"{option} takes one column, not a table. From rc.get, pass table['variable'].")
    values = pd.Series(list(genes) if isinstance(genes, set | frozenset) else genes)
    if pd.api.types.infer_dtype(values.astype(object), skipna=False) == "boolean":
        if len(values) != len(var):
            raise InputError(f"{option} has {len(values):,} entries, but there are {len(var):,} genes.")
        is_labeled = isinstance(genes, pd.Series) and not isinstance(values.index, pd.RangeIndex)
        if is_labeled and not values.index.equals(var.index):
            raise InputError(f"{option} is not in the order of var_names. Reindex it, or pass gene names.")
        mask = values.to_numpy(bool)
    else:
        if (unknown := values[~values.isin(var.index)]).size:
            raise InputError(f"{option} names genes that are not in var_names: {format_names(unknown)}.")
        mask = np.asarray(var.index.isin(values))
    if not mask.any():
        raise InputError(f"{option} selects no gene.")
    return mask
