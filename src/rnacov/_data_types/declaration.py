"""The choice of the data type. It follows the caller's declaration; a heuristic can only ask for one."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.errors import InputError
from rnacov._data_types.base import DataType
from rnacov._data_types.composition import Composition
from rnacov._data_types.counts import Counts
from rnacov._data_types.log_expression import LogExpression

COUNTS = Counts()
LOG_EXPRESSION = LogExpression()
COMPOSITION = Composition()

# A table with more columns is not suspected of holding cell types.
MAX_CELL_TYPES = 500
# No gene symbol contains these. Short markers such as CD4 are symbols too, and so are not listed.
_CELL_TYPE_PATTERN = re.compile(
    r"cytes?\b|blasts?\b|macrophages?\b|phils?\b|thelial|thelium|neurons?\b|glia|\bcells?\b|\b[tb] ?cells?\b"
    r"|dendritic|lymphoid|myeloid|erythroid|stromal|progenitor|ciliated|platelet|excitatory|inhibitory"
    r"|\b(acinar|ductal|stellate|schwann|mast|basal|club|goblet|endo|macro|l[2-6] (3 )?(it|et|ct|np))\b"
    r"|^(alpha|beta|gamma|delta|epsilon|at[12])$|^clusters? ?\d*$"
    r"|\b(nk|nkt|tregs?|[cp]?dcs?|mono|astro|oligo|naive|memory|cd[48] t|t cd[48])\b|^[tb]$"
)
# The full names of gene products do mention cells, as "fibroblast growth factor" does.
_GENE_PRODUCT_PATTERN = re.compile(r"factor|receptor|protein|antigen|kinase|molecule|marker|differentiation")


def resolve_data_type(adata: AnnData, *, log_input: bool = False) -> DataType:
    """Return the data type that `log_input` and `adata.uns["cell_counts"]` declare."""
    if not isinstance(adata, AnnData):
        raise InputError(f"Expected an AnnData of samples x genes, not a {type(adata).__name__}.")
    if log_input:
        return LOG_EXPRESSION
    if (is_composition := get_cell_count_declaration(adata)) is not None:
        return COMPOSITION if is_composition else COUNTS
    if adata.n_vars <= MAX_CELL_TYPES and (evidence := _find_cell_count_evidence(adata)):
        raise InputError(
            f"The table looks like cell counts, since {evidence}. Declare its data type: set "
            "adata.uns['cell_counts'] = True for cell counts by type, or adata.uns['cell_counts'] = False "
            "for read counts of genes."
        )
    return COUNTS


def get_cell_count_declaration(adata: AnnData) -> bool | None:
    """Return `uns["cell_counts"]` if it is a boolean, True if `pp.cell_counts` wrote it, or else None."""
    declaration = adata.uns.get("cell_counts")
    if isinstance(declaration, bool | np.bool_):
        return bool(declaration)
    return True if isinstance(declaration, Mapping) and "format_version" in declaration else None


def get_stored_data_type(params: Mapping[str, Any]) -> DataType:
    """Return the data type of a stored analysis, from its `params`."""
    if params.get("composition"):
        return COMPOSITION
    return LOG_EXPRESSION if params.get("log_input") else COUNTS


def _find_cell_count_evidence(adata: AnnData) -> str | None:
    labels = [
        re.sub(r"[\W_]+|(?<=[a-z]{4})\d+", " ", str(name).casefold()).strip() for name in adata.var_names
    ]
    matches = [
        label
        for label in labels
        if _CELL_TYPE_PATTERN.search(label) and not _GENE_PRODUCT_PATTERN.search(label)
    ]
    if len(matches) >= max(2, len(labels) / 5):
        return "its columns are named like cell types"
    # `anndata.concat` drops the declaration in `uns`, but keeps this column.
    matrix = None if adata.isbacked else adata.X
    if "n_cells" not in adata.obs or not isinstance(matrix, np.ndarray) or matrix.dtype.kind not in "iuf":
        return None
    cell_counts = pd.Series(adata.obs["n_cells"], dtype=object).to_numpy(na_value=-1)
    return "its rows sum to obs['n_cells']" if np.array_equal(matrix.sum(axis=1), cell_counts) else None
