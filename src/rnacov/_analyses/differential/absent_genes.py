"""Genes without reads in the samples that a hypothesis compares."""

from functools import cached_property

import numpy as np

from rnacov._core.arrays import Booleans, Floats
from rnacov._core.group import Group
from rnacov._core.schema import Columns
from rnacov._design.contrasts import Hypothesis
from rnacov._design.model import Model
from rnacov._design.terms import build_design
from rnacov._engines.projection import RANK_TOLERANCE


class AbsentGeneMask:
    """Reports such genes as unchanged. The log-CPM of a zero depends on the depth, so they would differ."""

    def __init__(self, group: Group, model: Model) -> None:
        assert model.primary is not None
        self._group = group
        self._primary = model.primary
        self._margins = [term for term in model.covariates if term.name in model.primary.margins]
        self._is_factor = model.primary.kind == "factor" and model.primary.level_codes is not None

    def apply(self, table: Columns, hypothesis: Hypothesis) -> Columns:
        """Return `table`, the test of `hypothesis`, with the absent genes masked."""
        if self._group.library_sizes is None or hypothesis.rows is None:
            return table
        # A factor is compared by level, and any other primary by sample.
        influences = hypothesis.level_weights if self._is_factor else hypothesis.rows @ self._estimators
        magnitudes = np.abs(influences).max(axis=0)
        is_compared = magnitudes > RANK_TOLERANCE * magnitudes.max()
        if is_compared.all() or not (is_absent := ~self._has_reads[is_compared].any(axis=0)).any():
            return table
        unchanged = {"log_fc": table["log_fc"] * 0, "stat": 0, "p_value": 1}
        return table | {name: np.where(is_absent, value, table[name]) for name, value in unchanged.items()}

    @cached_property
    def _estimators(self) -> Floats:
        design = build_design([*self._margins, self._primary], len(self._primary.columns))
        return np.linalg.pinv(design)[-self._primary.df :]

    @cached_property
    def _has_reads(self) -> Booleans:
        """Whether each level, or each sample, has a read of each tested gene."""
        group = self._group
        units = self._primary.level_codes if self._is_factor else np.arange(len(group.raw_rows))
        assert units is not None
        unit_count = len(self._primary.levels) if self._is_factor else len(units)
        has_reads = np.zeros((unit_count, group.raw_matrix.shape[1]), bool)
        for unit, row in zip(units, group.raw_rows, strict=True):
            has_reads[unit] |= group.raw_matrix[row] != 0
        return has_reads.take(group.genes, axis=1)
