"""Cell counts by type, of which only the ratios within a sample are informative."""

import json
from copy import replace
from typing import TYPE_CHECKING, cast, override

import numpy as np
import pandas as pd

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._core.errors import DesignError, InputError
from rnacov._core.formatting import format_names
from rnacov._core.matrix import InputMatrix
from rnacov._data_types.base import DataType, FeatureLabels
from rnacov._data_types.count_validation import explain_non_counts
from rnacov._data_types.library_sizes import compute_library_sizes
from rnacov._data_types.log_proportions import (
    PoissonTrend,
    compute_log_proportions,
    compute_reference_sizes,
    find_common_types,
    rescale_reference_types,
    select_reference_types,
)
from rnacov._data_types.summary_rows import TOTAL_PATTERN
from rnacov._design.candidates import is_associated_with_primary
from rnacov._design.terms import MIN_RESIDUAL_DF
from rnacov._engines.voom.expression import Expression, compute_log_depths
from rnacov._engines.voom.lowess import Lowess

if TYPE_CHECKING:
    from rnacov._core.group import Group

# A cell type that occurs in one sample only allows no comparison.
MIN_SAMPLE_COUNT = 2


class Composition(DataType):
    labels = FeatureLabels("cell type", "abundance", "log2 per million")
    count_noun = "cells"
    is_expression = False
    # A prior estimated from a few cell types is too uncertain for more.
    max_prior_df = 4.0

    @override
    def validate(self, matrix: InputMatrix) -> None:
        minimum, _ = matrix.require_finite_range()
        # Integers with equal totals are valid, since cells are often downsampled to one number.
        is_fractional = not np.array_equal(matrix.values, np.rint(matrix.values))
        if minimum < 0 or (is_fractional and explain_non_counts(matrix.values)):
            raise InputError(
                f"Cell counts are needed, but {matrix.name} looks like proportions or logarithms. "
                "Multiply each sample's proportions by its number of cells, and round them. If the columns "
                "are not cell types, set adata.uns['cell_counts'] = False."
            )

    @override
    def find_summary_features(self, names: pd.Index) -> Booleans:
        # Only totals, since an aligner's counter such as "ambiguous" is a valid label for cells.
        return np.asarray(names.astype(str).str.fullmatch(f"(?:{TOTAL_PATTERN})", case=False), bool)

    @override
    def filter_features(self, group: Group) -> Booleans:
        # Rare types are kept, since they are often the ones of interest.
        minimum = MIN_SAMPLE_COUNT if group.options.filter_genes else 1
        return np.count_nonzero(group.raw_matrix, axis=0) >= minimum

    @override
    def normalize(self, group: Group) -> Group:
        counts = group.get_matrix().astype(np.float64)
        if (is_empty := ~counts.any(axis=1)).any():
            names = format_names(group.sample_names[is_empty])
            raise DesignError(f"The samples {names} have no cells. Remove them.")
        group = replace(group, genes=np.flatnonzero(self.filter_features(group)))
        if len(group.genes) < 2:
            raise DesignError(
                "A composition needs at least two cell types that several samples have. To test one type, "
                "keep the others in the table: its count is informative only relative to theirs."
            )
        if group.library_sizes is not None:
            return group
        if (method := group.options.normalization) != "tmm":
            sizes = compute_library_sizes(counts, method)
            if not np.all(sizes > 0):
                raise DesignError(f"The cell types have too many zeros for {method!r}. Omit normalization=.")
            return replace(group, library_sizes=sizes)
        reference = _choose_reference_types(group, counts)
        return replace(
            group, reference_features=reference, library_sizes=compute_reference_sizes(counts, reference)
        )

    @override
    def transform(self, group: Group, features: Integers | None) -> Floats:
        assert group.library_sizes is not None
        values = compute_log_proportions(group.get_matrix(), group.library_sizes)
        if (reference := group.reference_features) is not None:
            values[:, reference] = rescale_reference_types(values[:, reference])
        return values if features is None else values[:, features]

    @override
    def create_expression(self, group: Group, centered: Floats, means: Floats) -> Expression:
        assert group.library_sizes is not None
        depths = compute_log_depths(group.library_sizes)
        is_common = np.isin(group.genes, group.genes[find_common_types(group.get_matrix(group.genes))])
        trend = PoissonTrend.from_log_proportions(centered + means, depths, is_common)
        return Expression(centered, means, depths, cast(Lowess, trend))


def _choose_reference_types(group: Group, counts: Floats) -> Integers:
    """Return the reference types that `group` or its stored analysis has, or select them from `counts`."""
    if group.reference_features is not None:
        return group.reference_features
    stored_names = json.loads(group.options.reference_types or "{}").get(group.label, [])
    if len(stored := np.flatnonzero(group.feature_names.isin(stored_names))):
        return stored
    model = group.model
    if (primary := model.primary) is None:
        return find_common_types(counts)
    # A confounder's effects would be attributed to the primary, and make an unchanged type appear changed.
    confounders = [term for term in model.candidates if is_associated_with_primary(term, primary)]
    adjusted = model.add_covariates(confounders)
    null_design = (adjusted if adjusted.residual_df >= MIN_RESIDUAL_DF else model).null_design
    return select_reference_types(counts, null_design, primary.columns)
