"""The count formats of specific tools, each recognized by its header."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from itertools import dropwhile
from operator import not_

from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._design.numerals import is_number
from rnacov._io.count_columns import has_header
from rnacov._io.headers import get_trimmed_length
from rnacov._io.tables import Table

# In the order of STAR's columns.
STRANDS = ("unstranded", "forward", "reverse")


@dataclass(frozen=True)
class Layout:
    """A table with the indices of its sample and gene annotation columns. If empty, they are inferred."""

    table: Table
    samples: Sequence[int] = ()
    annotation: Sequence[int] = ()
    n_genes: int | None = None


def detect_layout(table: Table) -> Layout:
    """Return the layout of the first format that matches `table`, or that of a plain table."""
    _check_unsupported_formats(table)
    detectors = _detect_gct, _detect_gdc, _detect_rsem, _detect_star, _detect_htseq
    return next((layout for detect in detectors if (layout := detect(table))), Layout(table))


def _check_unsupported_formats(table: Table) -> None:
    if {"NumReads", "est_counts", "IsoPct"}.intersection(table.header):
        raise InputError(
            f"{table.name} holds the transcript estimates of salmon, kallisto or RSEM for one sample. Sum "
            "them by gene with pytximport (0.14 or later for pandas 3): adata = pytximport.tximport(paths, "
            "data_type, transcript_gene_map), where data_type is 'salmon', 'kallisto' or 'rsem'."
        )
    if table.content.startswith(b"##annotation="):
        raise InputError(
            f"{table.name} is from recount3, and holds base coverage instead of read counts. Divide each "
            "sample by its average mapped read length, as recount3::compute_read_counts does in R, and save "
            "the result without the '##' lines."
        )
    if table.content.startswith(b"!Series_"):
        raise InputError(
            f"{table.name} is a GEO series matrix, which describes the samples. Pass it as samples=, and the "
            "series' supplementary file of counts as counts=."
        )


def _detect_gct(table: Table) -> Layout | None:
    """GCT states its numbers of genes and samples and, in version 1.3, of annotation columns and rows."""
    if table.head[0][:1] not in (["#1.2"], ["#1.3"]) or table.start < 3:
        return None
    sizes = [int(cell) for cell in table.head[1] if cell.isdecimal()]
    n_genes, n_samples, n_attributes, n_skipped = [*sizes, *(0, 0, 1, 0)[len(sizes) :]][:4]
    first_sample = 1 + n_attributes
    column_count = get_trimmed_length(table.header)
    if column_count != first_sample + n_samples:
        raise InputError(
            f"{table.name} states {n_samples} samples after {first_sample} columns of gene annotation, but "
            f"has {column_count} columns. Correct its second line, or delete its first two lines."
        )
    # GTEx has row numbers under `id`.
    annotation = range(table.header[:2] == ["id", "Name"], first_sample)
    samples = range(first_sample, first_sample + n_samples)
    return Layout(replace(table, start=table.start + n_skipped), samples, annotation, n_genes)


def _detect_gdc(table: Table) -> Layout | None:
    """GDC adds a header, gene names and columns of TPM and FPKM to STAR's counts."""
    if table.header[3:6] != ["unstranded", "stranded_first", "stranded_second"]:
        return None
    header = [*table.header[:3], *STRANDS, *table.header[6:]]
    return Layout(replace(table, header=header), range(3, 6), range(3))


def _detect_rsem(table: Table) -> Layout | None:
    """RSEM's `genes.results` has the counts among lengths and abundances."""
    if table.header[2:5] != ["length", "effective_length", "expected_count"]:
        return None
    return Layout(replace(table, header=[*table.header[:4], "count", *table.header[5:]]), [4], range(2))


def _detect_star(table: Table) -> Layout | None:
    """STAR's `ReadsPerGene.out.tab` has no header, and begins with its counters."""
    if table.header[0] != "N_unmapped" or get_trimmed_length(table.header) != 4:
        return None
    return Layout(replace(table, header=["gene_id", *STRANDS, *table.header[4:]], start=table.start - 1))


def _detect_htseq(table: Table) -> Layout | None:
    """HTSeq has a gene, its attributes and a count in each row. `--with-header` names only the samples."""
    first_row = table.first_rows[0]
    if has_header(table):
        start = table.start
        samples = list(dropwhile(not_, table.header))
        first_sample = len(table.header) - len(samples)
        if first_sample < 2 or not first_row[0] or any(map(is_number, first_row[1:first_sample])):
            return None
    else:
        start = table.start - 1
        first_sample = max(map(get_trimmed_length, [table.header, *table.first_rows])) - 1
        samples = ["count", *table.header[first_sample + 1 :]]
        if any(map(is_number, table.header[1:first_sample])):
            raise InputError(
                f"{table.name} has no row of sample names: it begins with {format_names(table.header, 4)}. "
                "Add that row or, if the samples are named by these numbers, call the first column 'gene_id'."
            )
    attributes = [f"attribute_{number}" for number in range(1, first_sample)]
    return Layout(replace(table, header=["gene_id", *attributes, *samples], start=start))
