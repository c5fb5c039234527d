"""Read counts of genes."""

from copy import replace
from typing import TYPE_CHECKING, override

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.arrays import Booleans, Floats, Integers, to_dense
from rnacov._core.errors import DesignError, InputError
from rnacov._core.formatting import format_names
from rnacov._core.matrix import (
    InputMatrix,
    format_matrix_name,
    get_layer_names,
    get_spaced_indices,
    has_integer_counts,
    sample_dense_rows,
)
from rnacov._data_types.base import DataType, FeatureLabels
from rnacov._data_types.count_validation import are_medians, explain_non_counts
from rnacov._data_types.gene_filter import find_expressed_genes, sum_sample_counts
from rnacov._data_types.library_sizes import compute_library_sizes
from rnacov._data_types.summary_rows import find_summary_rows
from rnacov._design.model import Model
from rnacov._engines.voom.expression import Expression, compute_default_span, compute_log_cpm

if TYPE_CHECKING:
    from rnacov._core.group import Group


class Counts(DataType):
    labels = FeatureLabels("gene", "expression", "log2 CPM")
    count_noun = "reads"

    @override
    def validate(self, matrix: InputMatrix) -> None:
        minimum, maximum = matrix.require_finite_range()
        remedy = ""
        if minimum < 0:
            names = matrix.sample_names[matrix.values.min(axis=1) < 0]
            reason: str | None = f"has negative values, in {format_names(names, 3)}"
        elif maximum > 1e15:
            reason = f"reaches {maximum:.3g}"
        else:
            reason = _explain_implausible_counts(matrix)
            remedy = f" If they are counts after all, set adata.uns['raw_counts'] = {matrix.layer or 'X'!r}."
        if reason:
            suggestion = suggest_count_layer(matrix.adata, matrix.layer)
            raise InputError(
                f"Counts are needed, but {matrix.name} {reason}. {suggestion} "
                f"For log expression, pass log_input=True.{remedy}"
            )

    @override
    def find_summary_features(self, names: pd.Index) -> Booleans:
        return find_summary_rows(names.tolist())

    @override
    def filter_features(self, group: Group) -> Booleans:
        if not group.options.filter_genes:
            _require_nonempty_samples(group, group.raw_matrix.max(axis=1)[group.raw_rows], "no counts")
            return group.raw_matrix.max(axis=0) > 0
        totals = sum_sample_counts(group.raw_matrix)
        _require_nonempty_samples(group, totals[group.raw_rows], "no counts")
        is_kept = find_expressed_genes(group.raw_matrix, _get_group_sizes(group.model), totals)
        if not is_kept.any():
            raise DesignError(
                "No gene has enough counts to pass the filter: about 10 in as many samples as the smallest "
                "group has. Check that the rows are samples and the values counts, or pass "
                "filter_genes=False."
            )
        return is_kept

    @override
    def normalize(self, group: Group) -> Group:
        is_kept = self.filter_features(group)
        genes = np.flatnonzero(is_kept)
        sizes = group.library_sizes
        if sizes is None:
            uses_subset = group.options.filter_genes and not is_kept.all()
            sizes = _estimate_library_sizes(group, genes if uses_subset else slice(None))
        return replace(group, genes=genes, library_sizes=sizes)

    @override
    def transform(self, group: Group, features: Integers | None) -> Floats:
        assert group.library_sizes is not None
        if features is None:
            order = group.raw_rows if group.is_sorted else None
            return compute_log_cpm(group.raw_matrix, group.library_sizes, order)
        return compute_log_cpm(group.get_matrix(features), group.library_sizes)

    @override
    def create_expression(self, group: Group, centered: Floats, means: Floats) -> Expression:
        assert group.library_sizes is not None
        span = group.options.span or compute_default_span(len(means))
        return Expression.from_log_cpm(centered, means, group.library_sizes, span)


def suggest_count_layer(adata: AnnData, layer: str | None) -> str:
    """Return a sentence that names a matrix of `adata`, other than `layer`, that appears to hold counts."""
    for name in [None, *get_layer_names(adata)]:
        matrix = adata.X if name is None else adata.layers[name]
        if name != layer and matrix is not None and _looks_like_counts(matrix):
            return f"{format_matrix_name(name)} looks like counts: pass layer={name!r}."
    if adata.raw is not None and _looks_like_counts(adata.raw.X):
        return "adata.raw looks like counts: pass adata.raw.to_adata()."
    return "Pass the raw counts."


def _looks_like_counts(matrix: object) -> bool:
    return has_integer_counts(matrix) and not explain_non_counts(sample_dense_rows(matrix))


def _explain_implausible_counts(matrix: InputMatrix) -> str | None:
    """Test a few rows of `matrix`, unless `uns["raw_counts"]` overrides the test."""
    declared = matrix.adata.uns.get("raw_counts")
    if isinstance(declared, str) and declared == (matrix.layer or "X"):
        return None
    indices = get_spaced_indices(len(matrix.rows))
    if "psbulk_props" in matrix.adata.layers:
        proportions = to_dense(matrix.adata.layers["psbulk_props"])[matrix.rows[indices]]
        if are_medians(matrix.values[indices], proportions):
            return "holds the medians of cells, where decoupler's mode='sum' gives their sums"
    is_imported = matrix.layer is None and "counts_from_abundance" in matrix.adata.uns
    return explain_non_counts(matrix.values[indices], is_imported=is_imported)


def _get_group_sizes(model: Model) -> np.ndarray:
    """Return the sample count of each level of the primary, or the inverse leverages of a continuous one."""
    if model.primary is None:
        return np.array([len(model.rows)])
    if model.primary.level_codes is not None:
        return np.bincount(model.primary.level_codes)
    leverages = np.sum(model.primary.basis**2, axis=1) + 1 / len(model.rows)
    return np.round(1 / leverages, 9)


def _require_nonempty_samples(group: Group, totals: np.ndarray, problem: str) -> None:
    if not totals.all():
        names = format_names(sorted(group.sample_names[totals == 0]))
        raise DesignError(f"The samples {names} have {problem}. Remove them.")


def _estimate_library_sizes(group: Group, genes: Integers | slice) -> Floats:
    method = group.options.normalization
    # A tie between two candidates for TMM's reference sample must not depend on the order of the AnnData.
    ordered = group.sort_samples()
    counts = np.empty((len(group.raw_matrix), len(group.raw_matrix[0, genes])))
    for index, row in enumerate(ordered.raw_rows):
        counts[index] = group.raw_matrix[row][genes]
    _require_nonempty_samples(ordered, counts.max(axis=1), "no counts in the genes that pass the filter")
    sizes = compute_library_sizes(counts, method)
    if not np.all(sizes > 0):
        cause = (
            "an upper quartile of zero" if method == "upper_quartile" else f"too many zeros for {method!r}"
        )
        names = format_names(sorted(ordered.sample_names[~(sizes > 0)]))
        raise DesignError(
            f"The samples {names} have {cause}, so no library size. Use filter_genes=True, or "
            "normalization='tmmwsp', which is made for sparse counts."
        )
    return sizes[np.argsort(ordered.raw_rows)][group.raw_rows]
