"""Joining files of counts into one table, by gene name."""

from collections import defaultdict
from copy import replace
from pathlib import Path

import numpy as np

from rnacov._core.errors import InputError, warn
from rnacov._core.formatting import format_names
from rnacov._core.log import logger
from rnacov._io.count_columns import GENE_COLUMNS
from rnacov._io.count_table import CountTable, read_count_table, transpose_table
from rnacov._io.formats import STRANDS
from rnacov._io.headers import normalize_name
from rnacov._io.matching import SAMPLE_COLUMNS, is_file_name, strip_suffixes
from rnacov._io.tables import Table, locate_header, open_table

_SAMPLE_UNITS = (*SAMPLE_COLUMNS, "mouse", "animal", "donor", "patient", "subject", "individual", "library")
# A table with more rows has genes in them, even if its corner cell says `sample`.
_MAX_INFERRED_SAMPLES = 1_000


def read_count_files(
    paths: list[Path], strandedness: str | None, samples_in_rows: bool | None, sheet_names: set[str]
) -> CountTable:
    """Read and join `paths`. If `samples_in_rows` is None, `sheet_names` help to infer it."""
    if not paths:
        raise InputError("The list of count files is empty. Check the directory and the file pattern.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("The list of count files has one file twice. Pass each file once.")
    tables = {}
    for path in paths:
        table = locate_header(open_table(path, GENE_COLUMNS), GENE_COLUMNS)
        tables[path] = read_count_table(_orient_table(table, samples_in_rows, sheet_names))
    tables = _select_strand(tables, strandedness)
    first = tables[paths[0]]
    if len(paths) == 1 and len(first.samples) > 1:
        return first
    return CountTable(
        counts=np.hstack([_align_genes(first, paths[0], table, path) for path, table in tables.items()]),
        samples=_choose_sample_labels(tables),
        annotation=first.annotation,
        summary_rows=list(dict.fromkeys(name for table in tables.values() for name in table.summary_rows)),
    )


def _orient_table(table: Table, samples_in_rows: bool | None, sheet_names: set[str]) -> Table:
    """Return `table` with a row for each gene."""
    units = [index for index, name in enumerate(table.header[:2]) if normalize_name(name) in _SAMPLE_UNITS]
    name_column = units[0] if units else 0
    if samples_in_rows is None and sheet_names:
        row_names = [row[name_column] for row in table.first_rows]
        # Numbered genes can equal numbered samples by chance.
        n_listed = sum(
            strip_suffixes(name) in sheet_names for name in row_names if units or not name.isdigit()
        )
        samples_in_rows = 2 * n_listed > len(row_names) and sheet_names.isdisjoint(table.header)
    elif samples_in_rows is None and units and not any(table.header[:name_column]):
        samples_in_rows = table.content.count(b"\n") <= _MAX_INFERRED_SAMPLES
        if samples_in_rows:
            warn(
                f"The rows of {table.name} are read as samples, since their column is called "
                f"{table.header[name_column]!r}. Pass samples_in_rows=True to confirm, or False for genes."
            )
    return transpose_table(table, name_column) if samples_in_rows else table


def _select_strand(tables: dict[Path, CountTable], strandedness: str | None) -> dict[Path, CountTable]:
    star_tables = {path: table for path, table in tables.items() if tuple(table.samples) == STRANDS}
    if not star_tables:
        if strandedness is not None:
            raise InputError("strandedness= applies only to the count files of STAR and GDC. Omit it.")
        return tables
    column = STRANDS.index(strandedness or _infer_strandedness(star_tables))
    return tables | {
        path: replace(table, counts=table.counts[:, [column]], samples=["count"])
        for path, table in star_tables.items()
    }


def _infer_strandedness(tables: dict[Path, CountTable]) -> str:
    paths_by_strand = defaultdict(list)
    for path, table in tables.items():
        _, forward, reverse = table.counts.sum(axis=0)
        if max(forward, reverse) > 0.8 * (forward + reverse):
            strand = "forward" if forward > reverse else "reverse"
        else:
            strand = "unstranded" if max(forward, reverse) < 0.6 * (forward + reverse) else "unclear"
        paths_by_strand[strand].append(path)
    if len(paths_by_strand) > 1 or strand not in STRANDS:
        summary = "; ".join(f"{key} in {format_names(paths, 3)}" for key, paths in paths_by_strand.items())
        raise InputError(
            f"STAR's counts do not show one strandedness: it is {summary}. Pass strandedness='forward' or "
            "'reverse' according to the library kit, or 'unstranded', which also suits a mix of kits."
        )
    logger.info(f"Using STAR's {strand} counts, inferred from the reads on each strand")
    return strand


def _choose_sample_labels(tables: dict[Path, CountTable]) -> list[str]:
    """Return the column names if they identify the samples, which `count` does not, and else the paths."""
    names = [name for table in tables.values() for name in table.samples]
    are_distinct = len(set(names)) == len(names) and "count" not in names
    if are_distinct or len(names) > len(tables) or (all(map(is_file_name, names)) and len(set(names)) > 1):
        return names
    return [path.absolute().as_posix() for path in tables]


def _align_genes(first: CountTable, first_path: Path, table: CountTable, path: Path) -> np.ndarray:
    """Return the counts of `table` in the gene order of `first`."""
    if table.genes.equals(first.genes):
        return table.counts
    repeated = [gene for genes in (first.genes, table.genes) for gene in genes[genes.duplicated()]]
    if differing := [*first.genes.symmetric_difference(table.genes), *repeated]:
        raise InputError(
            f"{str(first_path)!r} and {str(path)!r} do not list the same genes once each: they differ in "
            f"{format_names(differing, 4)}. Check that neither is truncated, and count all samples with the "
            "same annotation."
        )
    return table.counts[table.genes.get_indexer(first.genes)]
