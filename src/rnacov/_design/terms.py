"""A term: the columns that one variable adds to the design."""

from collections.abc import Iterable, Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from rnacov._core.arrays import Floats, Integers
from rnacov._design.columns import Column
from rnacov._engines.projection import RANK_TOLERANCE, compute_column_basis

# Every model of a selection keeps this many residual degrees of freedom.
MIN_RESIDUAL_DF = 2

type TermKind = Literal["factor", "slope", "formula", "surrogate"]


@dataclass(frozen=True)
class Term:
    """A factor has a column for each of its `levels` but the first; a constant has no column.

    Other columns are centered and divided by `scales`, so that units cannot affect rank or rounding.
    `level_codes` numbers the groups that a factor, or an interaction of factors, forms. `labels` names the
    columns that are interpretable individually.
    """

    name: str
    kind: TermKind
    columns: Floats
    levels: tuple[str, ...] = ()
    level_codes: Integers | None = None
    scales: Floats | None = None
    labels: tuple[str, ...] = ()
    margins: tuple[str, ...] = ()
    """The model's terms that a formula is built on, such as the main effects of an interaction."""
    is_aligned: bool = False
    """An aligned surrogate, whose estimation error the final test accounts for."""
    weight: Floats | float = 1.0
    """The fraction of its factor's slope on the primary that each column of an aligned surrogate has."""
    centres: Floats | float = 0.0
    """The mean that was subtracted from each column, in that column's units."""
    empty_cells: str = ""
    """A description of the level combinations of a formula that have no sample."""
    empty_labels: tuple[str, ...] = ()
    """The labels of the columns that those cells would have had."""
    n_imputed: int = 0
    """The number of samples whose value was imputed."""
    is_reduced: bool = False
    """Whether the non-estimable columns of this primary were dropped."""

    @property
    def df(self) -> int:
        return self.columns.shape[1]

    @cached_property
    def column_codes(self) -> Integers:
        """For a factor, the number of each sample's column from 1, or 0 if its level has no column."""
        return (self.columns @ np.arange(1, self.df + 1)).astype(int)

    @cached_property
    def basis(self) -> Floats:
        """An orthonormal basis of the centered columns."""
        return compute_column_basis(self.columns - self.columns.mean(axis=0))

    def __str__(self) -> str:
        imputation = f", {self.n_imputed} imputed from the primary" if self.n_imputed else ""
        return f"{self.name} ({self.kind}, {self.df} df{imputation})"

    def contains(self, other: Term) -> bool:
        """Return True if `other` lies in the column space of this term."""
        residuals = other.basis - self.basis @ (self.basis.T @ other.basis)
        return bool(np.linalg.norm(residuals) <= 2 * RANK_TOLERANCE)

    def take(self, rows: Integers) -> Term:
        return replace(
            self,
            columns=self.columns[rows],
            level_codes=None if self.level_codes is None else self.level_codes[rows],
        )


def build_term(column: Column, rows: Integers) -> Term:
    """Build the term of `column` for `rows`, which have no missing value. Unused levels are dropped."""
    values = column.values[rows]
    if column.levels is None:
        return build_numeric_term(
            column.name, "slope", values[:, None], labels=(f"{column.name} (per unit)",)
        )
    present, level_codes = np.unique(values.astype(int), return_inverse=True)
    indicators = (level_codes[:, None] == np.arange(1, len(present))).astype(float)
    return Term(
        column.name, "factor", indicators, tuple(column.levels[code] for code in present), level_codes
    )


class StoredSurrogate(NamedTuple):
    """The method of a surrogate variable, and its weight in each group that has one."""

    method: str
    weights: Mapping[str, Floats | float]

    def get_weight(self, group: str) -> Floats | float:
        """Return the weight in `group`, or the mean weight if the samples were grouped differently."""
        return self.weights.get(group, np.mean(list(self.weights.values()) or [1], axis=0))


def build_numeric_term(name: str, kind: TermKind, values: Floats, labels: tuple[str, ...] = ()) -> Term:
    """Build a term from the non-constant columns of `values`, centered and scaled."""
    magnitudes = np.abs(values).max(axis=0)
    scaled = values / np.where(magnitudes > 0, magnitudes, 1)
    varies = np.ptp(scaled, axis=0) > 1e-13
    centered = (scaled - scaled.mean(axis=0))[:, varies]
    deviations = centered.std(axis=0)
    scales = deviations * magnitudes[varies]
    centres = scaled.mean(axis=0)[varies] / deviations
    labels = tuple(label for label, is_kept in zip(labels, varies, strict=False) if is_kept)
    return Term(name, kind, centered / deviations, scales=scales, labels=labels, centres=centres)


def build_design(terms: Iterable[Term], n_samples: int) -> Floats:
    """Return the intercept followed by the columns of `terms`."""
    return np.column_stack([np.ones(n_samples), *(term.columns for term in terms)])


def sum_df(terms: Sequence[Term]) -> int:
    return sum(term.df for term in terms)
