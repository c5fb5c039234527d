"""The public `read_counts`, which assembles counts, genes and samples."""

import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from rnacov._core.errors import InputError, warn
from rnacov._core.formatting import format_names
from rnacov._core.log import logger
from rnacov._core.validation import validate_value
from rnacov._io.column_types import to_string_column
from rnacov._io.count_files import read_count_files
from rnacov._io.count_table import CountTable
from rnacov._io.formats import STRANDS
from rnacov._io.matching import find_name_columns, shorten_names
from rnacov._io.sheet import build_obs, read_sheet
from rnacov._io.tables import format_cells

_NUMERIC_ANNOTATION = ("length", "start", "end", "width")
_DATE = re.compile(r"\d\d?-(Mar|Sep|Oct|Dec|Feb|Apr|Nov)|\d{4}-\d\d-\d\d")


def read_counts(
    counts: str | PathLike[str] | Iterable[str | PathLike[str]],
    samples: str | PathLike[str] | pd.DataFrame | None = None,
    *,
    strandedness: Literal["unstranded", "forward", "reverse"] | None = None,
    samples_in_rows: bool | None = None,
    na_values: str | float | Iterable[str | float] = (),
    subset: bool = False,
) -> AnnData:
    """Read files of counts and a sample sheet into an AnnData.

    Files may be text or Excel workbooks, and may be gzipped. Samples are matched to the sheet by name,
    without the directories and suffixes that tools add. Aligners' counters and total rows are excluded.

    Parameters
    ----------
    counts
        A table of genes by samples, such as featureCounts' output, nf-core's merged counts or a GCT file,
        or a list of one-sample files from HTSeq, STAR, GDC, RSEM or featureCounts.
    samples
        A sheet with a row for each sample, preferably named in a column `sample`, or a GEO series matrix.
        A data frame keeps its column types.
    strandedness
        Which of STAR's three columns to use. By default, it is inferred from the reads on each strand.
    samples_in_rows
        Whether `counts` has a row for each sample. By default, it is inferred from the sample names in the
        sheet or, without a sheet, from the name of the first column.
    na_values
        Further cells of the sheet to read as missing, such as `["unknown", -999]`.
    subset
        Keep only the samples that the sheet lists. By default, an unlisted sample raises an error.

    Returns
    -------
    An AnnData of samples x genes, in the order of the counts.

    `X`
        The counts, as floats.
    `obs`
        The columns of the sheet.
    `var`
        The columns of the count table that describe genes.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("counts.csv").write_text("gene,bam/a.bam,bam/b.bam\\nACTB,510,620\\nXIST,0,48\\n")
    >>> _ = Path("samples.csv").write_text("sample,sex\\nb,female\\na,male\\n")
    >>> adata = rc.read_counts("counts.csv", "samples.csv")
    >>> adata.obs["sex"].to_dict()
    {'a': 'male', 'b': 'female'}
    """
    validate_value("strandedness", strandedness, Literal[*STRANDS] | None)
    validate_value("samples_in_rows", samples_in_rows, bool | None)
    validate_value("subset", subset, bool)
    paths = [_to_path(path) for path in _to_list(counts)]
    if samples is None:
        if subset or _to_list(na_values):
            raise InputError("subset= and na_values= apply to the sample sheet. Pass it as samples=.")
        table = read_count_files(paths, strandedness, samples_in_rows, set())
        obs = pd.DataFrame(index=shorten_names(table.samples))
        values = table.counts.T
    else:
        sheet = read_sheet(samples if isinstance(samples, pd.DataFrame) else _to_path(samples))
        name_column = next(iter(find_name_columns(sheet.columns) or sheet.columns))
        table = read_count_files(paths, strandedness, samples_in_rows, set(sheet.columns[name_column]) - {""})
        obs, indices = build_obs(sheet, table, _to_list(na_values), subset=subset)
        values = table.counts.T[indices]
    adata = AnnData(np.ascontiguousarray(values), obs=obs, var=_build_var(table))
    logger.info(f"Read {adata.n_vars:,} genes in {adata.n_obs:,} sample(s): {format_names(obs.index, 12)}")
    if len(adata.var.columns):
        logger.info(f"Stored in var as gene annotation: {format_names(adata.var.columns, 20)}")
    if table.summary_rows:
        logger.info(f"Excluded {len(table.summary_rows)} summary row(s): {format_names(table.summary_rows)}")
    if samples_in_rows is None and adata.n_obs > max(adata.n_vars, 1000):
        warn(
            f"There are {adata.n_obs:,} samples and only {adata.n_vars:,} genes. If the file has a row for "
            "each sample, pass samples_in_rows=True."
        )
    return adata


def _to_list(values: object) -> list[object]:
    if isinstance(values, Iterable) and not isinstance(values, str | pd.DataFrame):
        return list(values)
    return [values]


def _to_path(path: object) -> Path:
    if not isinstance(path, str | PathLike):
        raise InputError(f"Expected the path of a file, not a {type(path).__name__}.")
    return Path(path).expanduser()


def _build_var(table: CountTable) -> pd.DataFrame:
    names = make_index_unique(table.annotation.columns.astype(object))
    columns = [
        _parse_annotation(str(name), format_cells(column)) for name, column in table.annotation.items()
    ]
    var = pd.DataFrame(dict(zip(names, columns, strict=True)), index=range(len(table.genes)))
    if table.genes.has_duplicates:
        warn(
            f"The gene names {format_names(table.genes[table.genes.duplicated()].unique())} occur more than "
            "once. Every row is kept, and the repeats end in -1, -2 and so on. Sum the rows of one gene."
        )
    if dates := list(filter(_DATE.fullmatch, table.genes.tolist())):
        warn(
            f"The gene names {format_names(dates)} look like dates, into which Excel converts MARCH1 or "
            "SEPT2. Their counts are kept. To recover the names, read a file that Excel has not saved."
        )
    return var.set_axis(make_index_unique(table.genes))


def _parse_annotation(name: str, strings: list[str]) -> pd.Series:
    """Parse lengths and positions as numbers. The rest stays text, since identifiers can look numeric."""
    if name.casefold().endswith(_NUMERIC_ANNOTATION):
        numbers = pd.to_numeric(pd.Series(strings), errors="coerce")
        if numbers.notna().all():
            return numbers
    return to_string_column(strings)
