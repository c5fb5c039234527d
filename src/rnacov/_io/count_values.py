"""Converting the cells of the sample columns to a matrix of counts."""

import re

import numpy as np
import pandas as pd

from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._core.log import logger
from rnacov._design.numerals import parse_number
from rnacov._io.column_types import has_thousands_marks, infer_decimal_mark
from rnacov._io.files import format_cell
from rnacov._io.tables import Table

# tximport's "scaled TPM" are counts, and "Tpm" is a kind of T cell.
_UNIT = re.compile(r"(?i)(?<![a-z])(?<!scaled[_.-])(?:log2?)?(?!(?-i:Tpm))(tpm|fpkm|rpkm|cpm)s?(?![a-z0-9])")
_OTHER_OUTPUT = re.compile(r"(gene|transcript)_lengths\.tsv|\.summary(\.gz)?$")


def are_unambiguous_numbers(cells: pd.DataFrame) -> bool:
    """Return True if pandas parsed all `cells`, and no point can be a thousands separator, as in `1.234`."""
    if not _are_numeric(cells):
        return False
    values = cells.select_dtypes("float").to_numpy()
    fractions = values[values > np.floor(values)]
    # Some locales group digits only from 10,000.
    lowest_grouped = 10_000 if fractions.size else 1_000
    return bool(np.any((fractions < 1) | (fractions > 1_000)) or np.all(values.max(axis=0) >= lowest_grouped))


def parse_counts(table: Table, cells: pd.DataFrame) -> np.ndarray:
    """Return `cells`, which are labeled by gene and sample, as a matrix. Raise if one is not a count."""
    if _are_numeric(cells):
        matrix = cells.to_numpy(np.float64)
    else:
        codes, strings = pd.factorize(cells.to_numpy(object, na_value="").ravel())
        if has_thousands_marks(strings) and not table.has_typed_fractions:
            decimal = "," if any("." in string for string in strings) else "."
            logger.info(f"In {table.name}, numbers are read as integers with thousands separators")
        else:
            decimal = infer_decimal_mark(strings, table.name, assume_point=table.has_typed_fractions)
        matrix = np.array([parse_number(string, decimal) for string in strings])[codes].reshape(cells.shape)
    is_invalid = ~np.isfinite(matrix) | (matrix < 0)
    if is_invalid.any():
        row, column = np.argwhere(is_invalid)[0]
        cell = cells.iloc[row, column]
        raise InputError(
            f"{table.name} has {is_invalid.sum():,} invalid count(s), first "
            f"{'an empty cell' if pd.isna(cell) else repr(format_cell(cell))} for the gene "
            f"{cells.index[row]!r} in the sample {cells.columns[column]!r}. Counts are non-negative numbers. "
            "Correct the cell, or delete the row if it is not a gene, or the column if it is not a sample."
        )
    _check_units(table, cells.columns, matrix)
    return matrix


def _are_numeric(cells: pd.DataFrame) -> bool:
    return all(dtype.kind in "iuf" for dtype in cells.dtypes)


def _check_units(table: Table, samples: pd.Index, matrix: np.ndarray) -> None:
    """Raise if the file or a column is named as another quantity. The analysis validates the values."""
    file_name = table.path.name
    if _OTHER_OUTPUT.search(file_name):
        raise InputError(f"By its name, {table.name} holds lengths or a summary. Pass the file of counts.")
    unit = _UNIT.search(file_name)
    # A name such as "counts_above_1_cpm" only describes the gene filter.
    if unit and ("count" not in file_name.casefold() or (matrix % 1).any()):
        raise InputError(
            f"By its name, {table.name} holds {unit[1].upper()} values, but counts are required. Pass the "
            "table of counts, which nf-core calls gene_counts.tsv. If these are counts, rename the file."
        )
    scaled = [
        name for index, name in enumerate(samples) if _UNIT.search(name) and (matrix[:, index] % 1).any()
    ]
    if scaled:
        raise InputError(
            f"{table.name} has TPM, FPKM or CPM values in the columns {format_names(scaled)}, but counts are "
            "required. Delete those columns, or rename them if they are counts."
        )
