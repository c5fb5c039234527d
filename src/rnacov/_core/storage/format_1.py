"""The manifest of format version 1, which releases up to 0.3.0 wrote."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rnacov._core.storage.checksums import Checksum, ColumnChecksum, convert_to_table


class MaximaChecksum(Checksum):
    """The maximum of each column, and then of each row. It misses edits that keep all maxima."""

    kind = "maxima"

    def matches(self, value: Any) -> bool | None:
        table = convert_to_table(value)
        if isinstance(value, pd.DataFrame) and table.shape[1] > self.column_count:
            return False
        complete_axes = np.flatnonzero(np.equal(table.shape, (self.row_count, self.column_count))).tolist()
        if not complete_axes:
            return None
        maxima = np.concatenate([_compute_maxima(table, axis) for axis in complete_axes])
        return bool(np.isin(maxima[~np.isnan(maxima)], self.data.view(np.float32)).all())

    def resembles(self, value: Any) -> bool | None:
        if not isinstance(value, pd.DataFrame):
            return self.matches(value)
        if value.shape[1] <= self.column_count // 2:
            return False
        written = self.data.view(np.float32)[: self.column_count]
        is_intact = np.isin(written[~np.isnan(written)], _compute_maxima(value, 0))
        return bool(2 * is_intact.sum() > len(is_intact) or self.matches(value.iloc[:, : self.column_count]))


def migrate_manifest(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `slots` and `checksums` of format 2 for the `slots` and `marks` of `stored`."""
    slots = stored["slots"]
    lengths = (slots["n_rows"] + slots["n_columns"]).to_numpy()
    # The row maxima of a single column are its values, so only its own maximum has to be dropped.
    is_column = slots["container"].isin(["obs", "var"]).to_numpy()
    maxima = np.delete(stored["marks"], (np.cumsum(lengths) - lengths)[is_column])
    kinds = np.where(is_column, ColumnChecksum.kind, MaximaChecksum.kind)
    checksums = ColumnChecksum.from_value(maxima).data
    return {"slots": slots.assign(kind=kinds, length=lengths - is_column), "checksums": checksums}


def _compute_maxima(table: pd.DataFrame, axis: int) -> np.ndarray:
    numbers = table.select_dtypes("number").to_numpy(float)
    with np.errstate(over="ignore"):
        return np.fmax.reduce(numbers, axis=axis, initial=np.nan).astype(np.float32)
