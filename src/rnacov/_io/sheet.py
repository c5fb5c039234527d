"""Reading a sample sheet, and building `obs` from it in the order of the counts."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from rnacov._core.errors import InputError, warn
from rnacov._core.formatting import format_names
from rnacov._core.log import logger
from rnacov._data_types.summary_rows import find_summary_rows
from rnacov._design.numerals import are_mostly_numbers, has_decimal_comma, parse_number
from rnacov._io.column_types import parse_column
from rnacov._io.count_table import CountTable
from rnacov._io.files import format_cell
from rnacov._io.matching import SAMPLE_COLUMNS, match_samples, shorten_names
from rnacov._io.tables import Table, format_cells, locate_header, open_table, read_cells


@dataclass(frozen=True)
class Sheet:
    """The `columns` of a sample sheet as strings, and the `source` that they were read from."""

    columns: dict[str, list[str]]
    source: Table | pd.DataFrame

    @cached_property
    def has_decimal_commas(self) -> bool:
        columns = self.columns.values()
        return any(
            any(map(has_decimal_comma, strings)) and are_mostly_numbers(strings) for strings in columns
        )


def read_sheet(source: Path | pd.DataFrame) -> Sheet:
    """Read a file or a data frame, whose index can hold the sample names."""
    if isinstance(source, pd.DataFrame):
        frame = source.rename(columns=str)
        has_names = not isinstance(frame.index, pd.RangeIndex) or frame.columns.empty
        index = {"": format_cells(frame.index.to_series())} if has_names else {}
        return Sheet(index | _format_columns(frame, "The sample sheet"), frame)
    table = open_table(source, SAMPLE_COLUMNS)
    if table.content.startswith(b"!Series_"):
        return Sheet(_read_series_matrix(table), table)
    table = locate_header(table, SAMPLE_COLUMNS)
    return Sheet(
        _format_columns(read_cells(table).rename(columns=table.header.__getitem__), table.name), table
    )


def build_obs(
    sheet: Sheet, counts: CountTable, na_values: Collection[object], *, subset: bool
) -> tuple[pd.DataFrame, list[int]]:
    """Return `obs`, and the indices of its samples in `counts`: all, or with `subset` those in `sheet`."""
    match = match_samples(counts.samples, sheet.columns, subset=subset)
    entries = sheet.columns[match.column]
    row_by_sample = {sample: rows[0] for sample, rows in enumerate(match.rows) if rows}
    rows = list(row_by_sample.values())
    names = shorten_names([entries[row] for row in rows])
    _report_unmatched_rows(entries, set(rows), counts.annotation.columns)
    labels = dict(enumerate(shorten_names(counts.samples)))
    pairs = zip(map(labels.pop, row_by_sample), names, strict=True)
    if renamed := [f"{old} as {new}" for old, new in pairs if old != new]:
        logger.info(f"Matched {len(renamed):,} sample(s) to another spelling: {format_names(renamed)}")
    if labels:
        logger.info(f"Excluded {len(labels):,} sample(s) not in the sheet: {format_names(labels.values())}")
    columns = {
        name: _convert_column(sheet, name, rows, na_values)
        for name in sheet.columns
        if name not in (match.column, "")
    }
    return pd.DataFrame(columns, index=range(len(rows))).set_axis(names), list(row_by_sample)


def _format_columns(frame: pd.DataFrame, location: str) -> dict[str, list[str]]:
    if frame.columns.has_duplicates:
        repeated = format_names(frame.columns[frame.columns.duplicated()].unique())
        raise InputError(f"{location} has several columns called {repeated}. Give each a unique name.")
    return {str(name): format_cells(column) for name, column in frame.items()}


def _read_series_matrix(table: Table) -> dict[str, list[str]]:
    """Return the accessions, the `name: value` characteristics and the fields that vary among GEO samples."""
    rows = [row for row in table.split_rows() if row and row[0].startswith("!Sample_")]
    rows.sort(key=lambda row: row[0] != "!Sample_geo_accession")
    if not rows:
        raise InputError(f"{table.name} is a GEO series matrix without '!Sample_' lines. Download it again.")
    columns: dict[str, list[str]] = defaultdict(lambda: [""] * (max(map(len, rows)) - 1))
    occurrences: Counter[tuple[str, int]] = Counter()
    for key, *cells in rows:
        field = key.removeprefix("!Sample_")
        is_characteristic = field.startswith("characteristics")
        if not is_characteristic and len(set(cells)) == 1 < len(cells):
            continue
        for sample, cell in enumerate(cells):
            # One line can hold different characteristics for different samples.
            name, value = cell.split(":", 1) if is_characteristic and ":" in cell else (field, cell)
            if cell:
                n_previous = occurrences[name, sample]
                occurrences[name, sample] += 1
                columns[f"{name}.{n_previous}" if n_previous else name][sample] = format_cell(value)
    return dict(columns)


def _convert_column(sheet: Sheet, name: str, rows: list[int], na_values: Collection[object]) -> pd.Series:
    """Return the `rows` of a column, with `na_values` as missing. A data frame's column keeps its type."""
    strings = [sheet.columns[name][row] for row in rows]
    # A number matches by its value, so that -999 also covers `-999.0`.
    is_na = [string in na_values or parse_number(string, ".") in na_values for string in strings]
    if isinstance(sheet.source, pd.DataFrame):
        return sheet.source[name].iloc[rows].reset_index(drop=True).mask(np.array(is_na))
    strings = np.where(is_na, "", strings).tolist()
    # Where commas mark decimals, as in most files with semicolons, points may mark thousands.
    assume_point = sheet.source.separator != ";" and not sheet.has_decimal_commas
    column = parse_column(strings, f"the column {name!r} of {sheet.source.name}", assume_point=assume_point)
    # Excel writes days since 1900 where a cell has lost its date format.
    if "date" in name.casefold() and column.dtype.kind in "iuf" and 30_000 <= column.median() < 60_000:
        warn(
            f"The sheet's column {name!r} appears to hold Excel's day numbers, which are read as a "
            "continuous variable. For a factor, format the cells as dates and save the sheet again."
        )
    return column


def _report_unmatched_rows(entries: list[str], matched: set[int], annotation: Collection[str]) -> None:
    unmatched = [entry for row, entry in enumerate(entries) if row not in matched]
    if misread := [entry for entry in unmatched if entry in annotation]:
        raise InputError(
            f"The sheet lists {format_names(misread)} as samples, but in the count table such a column has "
            "text or the name of an annotation. Correct its counts, or rename the sample in both files."
        )
    if unmatched := [entry or "(no name)" for entry in unmatched if not find_summary_rows([entry])[0]]:
        warn(
            f"{len(unmatched):,} row(s) of the sheet have no counts, and are excluded: "
            f"{format_names(unmatched)}. Add their counts if they belong to the study."
        )
