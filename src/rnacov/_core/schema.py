"""The declared columns of a result table, from which its values are typed and its documentation is built."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

type Columns = dict[str, Any]


class Column(NamedTuple):
    """One column. Strings have the `dtype` `object`, so that an empty column keeps its type."""

    name: str
    description: str
    dtype: type = float


class TableSchema:
    """The columns of one table, in order."""

    def __init__(self, *columns: Column) -> None:
        self.columns = columns
        self.names = [column.name for column in columns]

    def build_columns(self, rows: Iterable[Sequence[Any]]) -> Columns:
        """Transpose `rows`, each of which has one value for every column, into typed arrays."""
        rows = list(rows)
        return {
            column.name: np.array([row[index] for row in rows], column.dtype)
            for index, column in enumerate(self.columns)
        }
