"""Splitting delimited text into a header and cells, without interpreting them."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from copy import replace
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from rnacov._core.errors import InputError
from rnacov._design.numerals import has_decimal_comma
from rnacov._io.files import check_size, format_cell, read_text
from rnacov._io.headers import Rows, align_header, count_nonempty, find_table_start

MAX_CELLS = 250_000_000
_HEAD_ROW_COUNT = 100


@dataclass(frozen=True)
class Table:
    """A file as UTF-8 `content`. `head` holds its first rows, and `start` indexes the first row of values."""

    path: Path
    content: bytes
    separator: str
    has_typed_fractions: bool = False
    head: Rows = field(default_factory=list)
    header: list[str] = field(default_factory=list)
    start: int = 0

    @property
    def name(self) -> str:
        return repr(str(self.path))

    @property
    def first_rows(self) -> Rows:
        """The first rows of values, padded to the length of the header."""
        return [_pad_row(row, len(self.header)) for row in self.head[self.start :] if any(row)]

    def open_text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self.content), "utf-8")

    def split_rows(self, lines: Iterable[str] | None = None) -> Iterator[list[str]]:
        """Yield the cells of each row of `lines`, by default of the whole file."""
        if lines is None and b'"' not in self.content and self.separator != " ":  # Faster than csv.
            yield from (line.rstrip("\n").split(self.separator) for line in self.open_text())
            return
        # featureCounts' comment names every BAM file, and can exceed csv's field size limit.
        shortened = ("#\n" if line.startswith("# Program:") else line for line in lines or self.open_text())
        try:
            yield from csv.reader(shortened, delimiter=self.separator, skipinitialspace=True)
        except csv.Error as error:
            raise InputError(f"{self.name} has an unclosed quote or an oversized cell: {error}") from error


def open_table(path: Path, key_names: Collection[str] = ()) -> Table:
    """Read `path` and detect its separator. `key_names` are column names that identify a worksheet."""
    text, has_typed_fractions = read_text(path, key_names)
    table = Table(path, text.encode(), "\t", has_typed_fractions)
    return replace(table, separator=_detect_separator(islice(table.open_text(), _HEAD_ROW_COUNT)))


def locate_header(table: Table, key_names: Collection[str]) -> Table:
    """Return `table` with its first complete row, or the row that has one of `key_names`, as the header."""
    head = [list(map(format_cell, row)) for row in islice(table.split_rows(), _HEAD_ROW_COUNT)]
    index = find_table_start(head, key_names)
    if index is None or not any(count_nonempty(row) > 1 for row in head[index + 1 :]):
        raise InputError(
            f"{table.name} is empty or holds no table. It needs a row of column names, and below it rows of "
            "at least two cells, separated by tabs, commas or semicolons."
        )
    column_count = max(map(len, head[index:]))
    check_size(table.path, column_count * table.content.count(b"\n"), MAX_CELLS, "cells")
    header = _pad_row(align_header(head[index], head[index + 1 :], key_names), column_count)
    return replace(table, head=head, header=header, start=index + 1)


def read_cells(table: Table, numeric_columns: Collection[int] = ()) -> pd.DataFrame:
    """Return the non-empty rows and the used columns, labeled by index, with NaN for empty cells.

    Cells are strings, except that pandas parses the `numeric_columns` where it can, which is faster.
    """
    cells = _parse_cells(table, numeric_columns)
    for index in cells.select_dtypes(exclude="number").dropna(axis=1, how="all"):
        strings = format_cells(cells[index])
        _check_quotes(table, strings)
        cells[index] = pd.Series([text or None for text in strings], cells.index, dtype=object)
    has_value = cells.notna()
    _check_column_names(table, cells, list(cells.columns[has_value.any()]))
    return cells.loc[has_value.any(axis=1), has_value.any() | (np.array(table.header) != "")]


def format_cells(column: pd.Series) -> list[str]:
    cells = column.to_numpy(object, na_value="").tolist()
    return [cell.strip() if type(cell) is str and cell.isascii() else format_cell(cell) for cell in cells]


def _detect_separator(lines: Iterable[str]) -> str:
    """Return the separator that most `lines` have. Commas lose a tie, since they also occur in values."""
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines if line.strip() and not line.startswith("#")]
    line_counts = {separator: sum(separator in line for line in unquoted) for separator in "\t;,"}
    best = max(line_counts, key=line_counts.__getitem__)
    return best if line_counts[best] >= min(2, len(unquoted)) else " "


def _parse_cells(table: Table, numeric_columns: Collection[int]) -> pd.DataFrame:
    indices = range(len(table.header))
    has_commas = any(has_decimal_comma(row[index]) for row in table.first_rows for index in numeric_columns)
    file = table.open_text()
    list(islice(table.split_rows(file), table.start))
    try:
        return pd.read_csv(
            file,
            sep=table.separator,
            decimal="," if has_commas and table.separator != "," else ".",
            names=indices,
            dtype=dict.fromkeys(set(indices).difference(numeric_columns), object),
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise InputError(
            f"{table.name} has a row with too many cells, or an unclosed quote. Correct the row. Counting "
            f"from below the header, the parser reports: {str(error).strip()}"
        ) from error


def _check_quotes(table: Table, strings: list[str]) -> None:
    """Raise if two stray quotes have merged the rows between them into one cell."""
    for text in strings:
        if "\n" in text and text.count(table.separator) >= count_nonempty(table.header) - 1:
            raise InputError(
                f"In {table.name}, a quote before {text.splitlines()[0][:40]!r} is not closed in its row, "
                "and hides the rows that follow. Remove the quote."
            )


def _check_column_names(table: Table, cells: pd.DataFrame, nonempty: list[int]) -> None:
    """Raise if one of the `nonempty` columns after the first is unnamed: it may hold shifted values."""
    for index in nonempty[1:]:
        if not table.header[index]:
            row = cells[cells[index].notna()].iloc[0]
            raise InputError(
                f"Column {index + 1} of {table.name} has no name, but holds {format_cell(row[index])!r} in "
                f"the row of {format_cell(row[nonempty[0]])!r}. Name the column or delete it. If that row "
                "has an extra cell, put quotes around the value that contains the separator."
            )


def _pad_row(row: list[str], column_count: int) -> list[str]:
    return row + [""] * (column_count - len(row))
