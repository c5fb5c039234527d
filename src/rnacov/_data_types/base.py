"""The interface of a data type: what the values of the matrix are, and how they reach a log scale."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._core.matrix import InputMatrix
from rnacov._engines.voom.expression import Expression

if TYPE_CHECKING:
    from rnacov._core.group import Group

ALL_CONSTANT_MESSAGE = "Every gene is constant, so there is nothing to test."


class FeatureLabels(NamedTuple):
    """The noun for a column of the matrix, what was measured of it, and in which unit."""

    noun: str
    measure: str
    unit: str = ""

    def format_axis_label(self, prefix: str = "") -> str:
        """Return a label such as "Mean expression (log2 CPM)"."""
        words = f"{prefix} {self.measure}".strip().capitalize()
        return f"{words} ({self.unit})" if self.unit else words


class DataType(ABC):
    """A stateless description of the input. Whatever it estimates is kept in the `Group`."""

    labels: FeatureLabels
    count_noun = ""
    """What is counted: "reads" or "cells". Empty if the values are not counts."""
    is_expression = True
    """Whether the features are genes, for which technical replicates and latent factors are sought."""
    max_prior_df = np.inf
    """The upper limit on the degrees of freedom of the variance prior."""

    @property
    def has_counts(self) -> bool:
        """Whether there are library sizes and precision weights."""
        return bool(self.count_noun)

    @property
    def has_read_counts(self) -> bool:
        return self.has_counts and self.is_expression

    def resolve_normalization(self, name: str | None) -> str:
        """Return the normalization to use for the argument `name`, which is None by default."""
        return "tmm" if name is None else name

    @abstractmethod
    def validate(self, matrix: InputMatrix) -> None:
        """Raise `InputError` if the values of `matrix` cannot be of this type."""

    @abstractmethod
    def find_summary_features(self, names: pd.Index) -> Booleans:
        """Return which of the feature `names` denote totals or an aligner's counters."""

    @abstractmethod
    def filter_features(self, group: Group) -> Booleans:
        """Return which features of `group` are to be tested."""

    @abstractmethod
    def normalize(self, group: Group) -> Group:
        """Return `group` with its tested features and any library sizes."""

    @abstractmethod
    def transform(self, group: Group, features: Integers | None) -> Floats:
        """Return the log values of `features`, or of all features, in the normalized `group`."""

    @abstractmethod
    def create_expression(self, group: Group, centered: Floats, means: Floats) -> Expression:
        """Return the `centered` log values and their `means`, with the mean-variance trend of this type."""
