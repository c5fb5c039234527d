"""The return value of every step."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rnacov._core.arrays import Booleans, Floats
from rnacov._core.diagnostics import Diagnostic
from rnacov._core.schema import Columns
from rnacov._design.model import Model


@dataclass
class Result:
    """The output of a step in one group, keyed by slot name without the prefix of `key_added`.

    Values by sample are in the group's order, and values by gene cover its tested `genes`.
    """

    name: str
    """The record's key. It owns every slot written, so that a rerun removes those it no longer writes."""
    model: Model | None = None
    """The model after this step. The record lists its terms."""
    params: dict[str, Any] = field(default_factory=dict)
    summary_statistics: dict[str, Any] = field(default_factory=dict)
    """The group's row in the record's table `groups`."""
    tables: dict[str, Columns] = field(default_factory=dict)
    """The record's other tables. A result with no table and no model has no record."""
    sources: dict[str, Any] = field(default_factory=dict)
    """Further entries of the record, such as checksums of its inputs. Those of the first group are stored."""
    obs: dict[str, Floats] = field(default_factory=dict)
    obsm: dict[str, Floats] = field(default_factory=dict)
    layers: dict[str, Floats] = field(default_factory=dict)
    """These cover all genes. The writer may modify them in place."""
    var: dict[str, Booleans] = field(default_factory=dict)
    varm: dict[str, Columns | Floats] = field(default_factory=dict)
    annotation: Columns = field(default_factory=dict)
    """Further columns of the tables in `varm`, which cover all genes and are the same in every group."""
    tests: dict[str, Columns] = field(default_factory=dict)
    """A table in `varm` for each contrast. `tables["tests"]` lists the contrasts."""
    diagnostics: list[Diagnostic] = field(default_factory=list)
    log_cells: dict[str, str] = field(default_factory=dict)
    """In the log's table of many groups, these cells stand for the diagnostics of severity "info"."""

    @property
    def final_model(self) -> Model:
        assert self.model is not None
        return self.model


def to_string_array(values: Iterable[str]) -> np.ndarray:
    """Return `values` as an object array, whose dtype holds strings even if it is empty."""
    return np.array(list(values), dtype=object)
