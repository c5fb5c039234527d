"""Reading one file of counts."""

from copy import replace
from dataclasses import dataclass
from itertools import islice, zip_longest

import numpy as np
import pandas as pd

from rnacov._core.errors import InputError, warn
from rnacov._core.formatting import format_names
from rnacov._data_types.summary_rows import find_summary_rows
from rnacov._design.numerals import are_mostly_numbers
from rnacov._io.count_columns import GENE_COLUMNS, choose_gene_column, predict_sample_columns, split_columns
from rnacov._io.count_values import are_unambiguous_numbers, parse_counts
from rnacov._io.files import join_rows
from rnacov._io.formats import detect_layout
from rnacov._io.tables import Table, format_cells, locate_header, read_cells


@dataclass(frozen=True)
class CountTable:
    """`counts` is genes x samples, `annotation` is indexed by gene, and `summary_rows` were excluded."""

    counts: np.ndarray
    samples: list[str]
    annotation: pd.DataFrame
    summary_rows: list[str]

    @property
    def genes(self) -> pd.Index:
        return self.annotation.index


def read_count_table(table: Table) -> CountTable:
    """Parse `table`, which has a row for each gene."""
    layout = detect_layout(table)
    table = layout.table
    cells = read_cells(table, layout.samples or predict_sample_columns(table))
    if layout.n_genes not in (None, len(cells)):
        raise InputError(
            f"{table.name} states {layout.n_genes} genes, but has {len(cells)}. Copy it again if it is "
            "truncated. Otherwise correct its second line."
        )
    samples, annotation = (
        (layout.samples, layout.annotation) if layout.samples else split_columns(table, cells)
    )
    if not are_unambiguous_numbers(cells[list(samples)]):
        cells = read_cells(table)
    gene_column = choose_gene_column(table, cells, annotation)
    cells.index = pd.Index(format_cells(cells[gene_column]))
    # Named totals are excluded before parsing, since they are often incomplete or formatted.
    is_summary = find_summary_rows(cells.index)
    summary_rows = list(cells.index[is_summary])
    values, attributes = (
        cells.loc[~is_summary, columns].rename(columns=table.header.__getitem__)
        for columns in (list(samples), [index for index in annotation if index != gene_column])
    )
    counts = parse_counts(table, values)
    is_total = find_summary_rows(values.index, counts.T)
    _check_gene_names(table, values.index[~is_total])
    summary_rows += list(values.index[is_total])
    return CountTable(counts[~is_total], list(values.columns), attributes[~is_total], summary_rows)


def transpose_table(table: Table, name_column: int) -> Table:
    """Turn a table with a row for each sample, named in `name_column`, into one with a row for each gene."""
    rows = [row for row in islice(table.split_rows(), table.start, None) if any(row)]
    columns = list(zip_longest(table.header, *rows, fillvalue=""))
    names = columns.pop(name_column)[1:]
    # An unnamed first column holds row numbers.
    columns = [column for index, column in enumerate(columns) if column[0] or (index and any(column))]
    if text_columns := [column[0] for column in columns if not are_mostly_numbers(column[1:21])]:
        warn(
            f"Excluded the text columns {format_names(text_columns)}. All numeric columns are read as genes."
        )
    genes = [column for column in columns if column[0] not in text_columns]
    content = join_rows([("gene_id", *names), *genes]).encode()
    return locate_header(replace(table, content=content, separator="\t"), GENE_COLUMNS)


def _check_gene_names(table: Table, genes: pd.Index) -> None:
    if genes.empty:
        raise InputError(f"{table.name} holds counters or totals, but no gene. Pass the table of counts.")
    unnamed = np.flatnonzero(genes == "")
    if len(unnamed):
        location = f"after {genes[unnamed[0] - 1]!r}" if unnamed[0] else "at the top"
        raise InputError(
            f"{table.name} has {len(unnamed):,} row(s) of counts without a gene name, the first {location}. "
            "Name them or delete them."
        )
    if 2 * genes.nunique() < len(genes):
        raise InputError(
            f"In {table.name}, most rows repeat a name, such as {genes[genes.duplicated()][0]!r}. It needs "
            "one row for each gene, named in a column 'gene_id', and one column for each sample."
        )
