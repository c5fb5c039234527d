"""The origin of each term of a stored final model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rnacov._core.storage.records import read_group_rows, select_groups
from rnacov._core.storage.stored_analysis import StoredAnalysis
from rnacov._core.storage.surrogates import find_stored_surrogates


@dataclass(frozen=True)
class GroupAdjustment:
    """The terms of one group. `selection` and `sva` are the records of the steps before its tests, if any."""

    group: str | None
    specified: list[str]
    selected: list[str]
    surrogates: list[str]
    selection: Mapping[str, Any] | None
    sva: Mapping[str, Any] | None

    @classmethod
    def from_analysis(cls, analysis: StoredAnalysis, group: str | None) -> GroupAdjustment:
        selection = analysis.read_step_record("covariates", group)
        rows = None if selection is None else read_group_rows(selection, "selection", group)
        kept = set() if rows is None else set(rows["covariate"][rows["selected"]])
        surrogates = analysis.get_surrogates(group)
        measured = [name for name in analysis.get_covariates(group) if name not in surrogates]
        specified = [name for name in measured if name not in kept]
        selected = [name for name in measured if name not in specified]
        return cls(group, specified, selected, surrogates, selection, analysis.read_step_record("sva", group))

    @property
    def candidates(self) -> pd.DataFrame:
        """The rows of `get.selection` for the measured candidates, most relevant first."""
        if self.selection is None:
            return pd.DataFrame(columns=["covariate", "relevance", "selected", "tie", "reason"])
        return read_group_rows(self.selection, "selection", self.group).query("kind != 'surrogate'")[::-1]

    @property
    def n_replicates(self) -> int:
        """Zero if no selection was run."""
        if self.selection is None:
            return 0
        return int(read_group_rows(self.selection, "groups", self.group)["n_replicates"].item())

    @property
    def is_screened(self) -> bool:
        """Whether screening removed a candidate or a pseudo-variable, which then has survival 0."""
        assert self.selection is not None
        tables = (read_group_rows(self.selection, name, self.group) for name in ("selection", "pseudo"))
        return any((table["survival"] == 0).any() for table in tables)

    @property
    def has_factor_search(self) -> bool:
        """Whether the number of latent factors was estimated."""
        if self.sva is None or self.sva["params"]["n_sv"] == 0:  # A spectrum is stored even then.
            return False
        return not read_group_rows(self.sva, "spectrum", self.group).empty

    @property
    def n_left_out(self) -> int:
        """The number of latent factors that were estimated but not adjusted for."""
        if self.sva is None:
            return 0
        return int(read_group_rows(self.sva, "groups", self.group).iloc[0].get("n_left_out", 0))

    def read_surrogate_methods(self, analysis: StoredAnalysis) -> list[str]:
        """Return the method of each surrogate, whose record may be under another key than `analysis`."""
        stored = find_stored_surrogates(analysis.adata)
        # Without their record, only aligned surrogates are recognized.
        default = "aligned" if self.sva is None else self.sva["params"]["method"]
        return [stored[name].method if name in stored else default for name in self.surrogates]


def read_adjustments(analysis: StoredAnalysis) -> list[GroupAdjustment]:
    """Return the adjustment of each fitted group of `analysis`."""
    return [
        GroupAdjustment.from_analysis(analysis, label or None)
        for label in select_groups(analysis.record, None)
    ]
