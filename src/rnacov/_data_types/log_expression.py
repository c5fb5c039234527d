"""Normalized log expression, as from microarrays or proteomics."""

from copy import replace
from typing import TYPE_CHECKING, override

import numpy as np
import pandas as pd

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._core.errors import DesignError, InputError
from rnacov._core.formatting import format_names
from rnacov._core.matrix import InputMatrix, has_integer_counts, sample_dense_rows
from rnacov._data_types.base import ALL_CONSTANT_MESSAGE, DataType, FeatureLabels
from rnacov._data_types.log_normalization import LOG_NORMALIZATIONS, normalize_log_values
from rnacov._engines.voom.expression import Expression

if TYPE_CHECKING:
    from rnacov._core.group import Group

NO_NORMALIZATION = "none"


class LogExpression(DataType):
    labels = FeatureLabels("gene", "log expression")

    @override
    def resolve_normalization(self, name: str | None) -> str:
        if name is None:
            return NO_NORMALIZATION
        if not isinstance(name, str) or name not in (NO_NORMALIZATION, *LOG_NORMALIZATIONS):
            raise InputError(
                f"normalization={name!r} does not apply to log_input=True. Pass 'median' or 'quantile', or "
                "omit it if the values are already normalized."
            )
        return name

    @override
    def validate(self, matrix: InputMatrix) -> None:
        if (is_empty := np.isnan(matrix.values).all(axis=1)).any():
            samples = format_names(matrix.sample_names[is_empty], 4)
            raise InputError(f"{matrix.name} has only NaN in the samples {samples}. Remove those samples.")
        minimum = np.nanmin(matrix.values)
        maximum = np.nanmax(matrix.values)
        extreme = max(float(minimum), float(maximum), key=abs)
        if np.isinf(extreme):
            samples = format_names(matrix.sample_names[np.isinf(matrix.values).any(axis=1)], 4)
            raise InputError(
                f"{matrix.name} has infinite values, in the samples {samples}. The log of an intensity of "
                "zero is a missing value: replace it with NaN."
            )
        if abs(extreme) > (200 if minimum >= 0 else 10_000):
            problem = f"reaches {extreme:,.6g}, which is no logarithm"
        elif maximum > 30 and has_integer_counts(np.nan_to_num(sample_dense_rows(matrix.values))):
            problem = "holds integers, as counts are"
        else:
            return
        raise InputError(
            f"log_input=True, but {matrix.name} {problem}. "
            "Leave log_input out for counts, or take log2 of intensities first."
        )

    @override
    def find_summary_features(self, names: pd.Index) -> Booleans:
        return np.zeros(len(names), bool)

    @override
    def filter_features(self, group: Group) -> Booleans:
        matrix = group.raw_matrix
        # Most genes already differ between two samples, so only the others need a full scan.
        is_variable = matrix[0] != matrix[-1]
        undecided = matrix.compress(~is_variable, axis=1)
        is_variable[~is_variable] = (undecided != undecided[0]).any(axis=0)
        is_variable &= ~np.isnan(matrix).all(axis=0)  # NaN differs from itself, so incomplete genes are kept.
        if not is_variable.any():
            raise DesignError(ALL_CONSTANT_MESSAGE)
        return is_variable

    @override
    def normalize(self, group: Group) -> Group:
        genes = np.flatnonzero(self.filter_features(group))
        if (is_empty := np.isnan(group.get_matrix(genes)).all(axis=1)).any():
            samples = format_names(group.sample_names[is_empty], 4)
            raise DesignError(f"The samples {samples} have no value of a tested gene. Remove them.")
        matrix = normalize_log_values(group.raw_matrix, group.options.normalization)
        return replace(group, genes=genes, raw_matrix=matrix)

    @override
    def transform(self, group: Group, features: Integers | None) -> Floats:
        return np.asarray(group.get_matrix(features), float)

    @override
    def create_expression(self, group: Group, centered: Floats, means: Floats) -> Expression:
        return Expression(centered, means)
