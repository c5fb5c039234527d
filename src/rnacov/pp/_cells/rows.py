"""The assignment of cells to the rows of an aggregated table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rnacov._core.arrays import Booleans, Integers
from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._design.columns import read_labels


class RowAssignment(NamedTuple):
    """Each cell's row index, which is -1 if the cell is excluded, and each row's name and size."""

    row_indices: Integers
    names: list[str]
    n_cells: Integers

    def select_rows(self, mask: Booleans) -> RowAssignment:
        renumbered = np.append(np.where(mask, np.cumsum(mask) - 1, -1), -1)
        names = [self.names[row] for row in np.flatnonzero(mask)]
        return RowAssignment(renumbered[self.row_indices], names, self.n_cells[mask])


def load_frame(frame: Any) -> pd.DataFrame:
    """Load `obs` or `var`, which `read_lazy` leaves on disk."""
    return frame if isinstance(frame, pd.DataFrame) else frame.to_memory()


def parse_sample_columns(sample: str | Sequence[str], groupby: object) -> list[Any]:
    samples = list(sample) if pd.api.types.is_list_like(sample) else [sample]
    if not samples:
        raise InputError("`sample` must name at least one column of obs.")
    if not isinstance(groupby, str | None):
        raise InputError("`groupby` must name one column of obs. To group by several, join them into one.")
    if groupby is not None and groupby in samples:
        raise InputError(f"{groupby!r} is named more than once: remove it from `sample`.")
    return samples


def assign_rows(obs: pd.DataFrame, names: list[Any], also_labelled: Sequence[str] = ()) -> RowAssignment:
    """Create a row for each observed combination of the columns `names`, in the order of their levels."""
    required = [*names, *also_labelled]
    columns = [read_labels(obs, name) for name in required]
    cells = np.flatnonzero(np.isfinite(sum(column.values for column in columns)))
    if not len(cells):
        raise InputError(f"No cell has a label in {format_names(required)}. Name other columns.")
    rows: Integers = np.zeros(len(cells), dtype=np.intp)
    labels: list[tuple[str, ...]] = [()]
    for column in columns[: len(names)]:
        levels = column.levels or ()
        rows, codes = pd.factorize(rows * len(levels) + column.values[cells].astype(np.intp), sort=True)
        labels = [(*labels[code // len(levels)], levels[code % len(levels)]) for code in codes]
    row_indices = np.full(len(obs), -1)
    row_indices[cells] = rows
    return RowAssignment(row_indices, ["_".join(row) for row in labels], np.bincount(rows))
