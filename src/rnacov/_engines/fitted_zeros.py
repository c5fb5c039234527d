"""The zero counts of a group that its model fits exactly, which carry no information about variances."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._core.errors import DesignError
from rnacov._engines.voom.weights import LinearFit
from rnacov._engines.zero_df import compute_df_excluding, compute_rss_excluding, find_fitted_zeros

if TYPE_CHECKING:
    from rnacov._core.group import Group


@dataclass(frozen=True)
class FittedZeros:
    """The `genes` with fitted zeros, their `excluded` samples, and the remaining `df` of all genes."""

    genes: Integers
    excluded: Booleans
    df: Floats

    @classmethod
    def from_missing_values(cls, is_missing: Booleans, design: Floats) -> Self:
        """Exclude missing log values in the same way."""
        genes = np.flatnonzero(is_missing.any(axis=0))
        return cls(genes, is_missing[:, genes], compute_df_excluding(is_missing, design))

    @classmethod
    def from_group(cls, group: Group, design: Floats) -> Self:
        df = np.full(len(group.genes), float(design.shape[0] - design.shape[1]))
        # In a composition, all zeros have the same log value, so they are treated like small counts.
        if not group.data_type.has_read_counts:
            return cls(np.empty(0, np.int64), np.empty((len(design), 0), bool), df)
        with_zeros = np.flatnonzero((group.raw_matrix.min(axis=0) < 0.5)[group.genes])
        excluded = find_fitted_zeros(group.get_matrix(group.genes[with_zeros]), design, group.library_sizes)
        genes = with_zeros[excluded.any(axis=0)]
        excluded = excluded[:, excluded.any(axis=0)]
        if len(genes):
            df[genes] = compute_df_excluding(excluded, design)
        # A gene without df gets the prior variance, which is estimated from at least two genes.
        if np.count_nonzero(df) < min(2, len(df)):
            raise DesignError(
                "The genes have so many zeros that too few residual degrees of freedom are left."
            )
        return cls(genes, excluded, df)

    def compute_variances(self, fit: LinearFit, rss: Floats) -> Floats:
        """Return each gene's residual variance without its fitted zeros. `rss` includes them."""
        rss = rss.copy()
        if len(self.genes):
            values = fit.expression.centred[:, self.genes]
            weights = fit.weights[:, self.genes]
            rss[self.genes] = compute_rss_excluding(
                self.excluded, values, weights, fit.design, fit.covariance
            )
        return rss / np.maximum(self.df, 1)
