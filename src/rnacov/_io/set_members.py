"""Matching the members of gene sets to the genes of the data."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._io.gene_sets import GeneSetCollection

# A few names agree across species and ID types by chance, so an overlap counts as wrong if other labels
# match this many times as many members.
_MISMATCH_RATIO = 2
_CASE_REMEDY = (
    "The names differ in case, as those of mouse and human do. Use sets of your own species, or write both "
    "in one case, such as with adata.var['upper'] = adata.var_names.str.upper() and gene_symbols='upper'"
)
_VERSION_REMEDY = (
    "The IDs differ in the version after the dot. Remove it from both, such as with "
    "adata.var['id'] = adata.var_names.str.split('.').str[0] and gene_symbols='id'"
)


def map_weights_to_genes(
    sets: GeneSetCollection, labels: np.ndarray, other_labels: Callable[[], Mapping[str | None, np.ndarray]]
) -> sparse.csc_array:
    """Return the weights as sets x genes. All genes that have a member's label are members.

    `other_labels` gives the genes' labels under each possible `gene_symbols`.
    """
    indices = sets.members.get_indexer(pd.Index(labels, dtype=object))
    genes = np.flatnonzero(indices >= 0)
    n_matched = len(np.unique(indices[genes]))
    if _MISMATCH_RATIO * n_matched < min(len(sets.members), len(labels)):
        _check_label_type(sets.members, labels, other_labels(), n_matched)
    shape = len(sets.members), len(labels)
    return sets.weights @ sparse.csc_array((np.ones(len(genes)), (indices[genes], genes)), shape)


def _check_label_type(
    members: pd.Index, labels: np.ndarray, others: Mapping[str | None, np.ndarray], n_matched: int
) -> None:
    """Raise if no member matches, or if other labels or another spelling would match far more."""
    expected = set(members)
    match_counts = {
        "Omit gene_symbols=" if column is None else f"Pass gene_symbols={column!r}": len(
            expected & set(names)
        )
        for column, names in others.items()
    }
    for remedy, convert in (_CASE_REMEDY, str.upper), (_VERSION_REMEDY, lambda name: name.partition(".")[0]):
        match_counts[remedy] = len(set(map(convert, expected)) & set(map(convert, map(str, labels))))
    remedy = max(match_counts, key=match_counts.__getitem__)
    overlap = (
        f"The data have {n_matched:,} of the {len(members):,} genes of the sets. The sets have names like "
        f"{format_names(members[:3])}, and the data like {format_names(labels[:3])}."
    )
    if match_counts[remedy] > _MISMATCH_RATIO * n_matched:
        raise InputError(f"{overlap} {remedy}, which finds {match_counts[remedy]:,}.")
    if not n_matched:
        raise InputError(
            f"{overlap} Put the matching identifiers in a column of var, and pass it as gene_symbols=."
        )
