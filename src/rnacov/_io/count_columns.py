"""Inferring which columns of a plain count table name the genes, describe them, or hold counts."""

import re
from collections.abc import Sequence

import pandas as pd

from rnacov._core.errors import InputError
from rnacov._design.numerals import are_mostly_numbers, is_number
from rnacov._io.headers import count_nonempty, normalize_name
from rnacov._io.tables import Table, format_cells

# In order of preference: identifiers come before symbols, which can repeat.
GENE_COLUMNS = (
    *("tx", "geneid", "ensemblgeneid", "ensemblid", "ensembl", "featureid", "targetid", "locustag", "id"),
    *("gene", "genes", "name", "feature", "genename", "genesymbol", "symbol"),
    *("entrezgeneid", "entrezid", "entrezgene", "entrez", "transcriptid"),
)
# Annotation that can be numeric or empty, and would otherwise be read as a sample.
_ANNOTATION = re.compile(
    r"(gene|tx|transcript|exon|exonic|feature|effective|eff)?"
    r"((length|len|width|start|end|stop)(position|bp|kb)?|(chr|chrom|chromosome)(name)?|seqnames?|strand)"
    r"|(percentage)?(gene)?gc(content|percent)"
    r"|(ncbi|hgnc|mgi|tax)(gene)?id|(gene)?(description|type|biotype)|transcriptids|notes?|comments?"
    r"|(row|grand)?(total|sum|mean|average)s?|basemean|log2?(fc|foldchange)|pvalue|padj|fdr|unnamed0"
)


def has_header(table: Table) -> bool:
    """Return False if the supposed header has numbers wherever the next row does."""
    if not table.header[0] or _is_annotation_name(table.header[0]):
        return True
    # With one sample, a first gene with an invalid count must not be taken for a header.
    if all(count_nonempty(row) <= 2 for row in table.first_rows):
        return False
    names = [name for name, cell in zip(table.header, table.first_rows[0], strict=True) if is_number(cell)]
    return not names or not all(map(is_number, names))


def predict_sample_columns(table: Table) -> list[int]:
    """Return the indices of the columns whose first rows look like counts."""
    return [
        index
        for index, strings in enumerate(zip(*table.first_rows[:20], strict=True))
        if index > 0 and not _is_annotation_name(table.header[index]) and are_mostly_numbers(strings)
    ]


def split_columns(table: Table, cells: pd.DataFrame) -> tuple[list[int], list[int]]:
    """Return the indices of the sample columns and of the gene annotation columns."""
    samples = [index for index in cells if _holds_counts(table.header[index], cells[index])]
    annotation = list(cells.columns.difference(samples))
    first = cells.columns[0]
    if len(annotation) > 1 and _holds_row_numbers(table.header[annotation[0]], cells[annotation[0]]):
        annotation = annotation[1:]
    if not annotation or (first in samples and _could_be_identifiers(cells[first])):
        raise InputError(
            f"{table.name} does not begin with a column of gene names. Add one or, if the numbers under "
            f"{table.header[first]!r} name the genes, call that column 'gene_id'."
        )
    if not samples:
        raise InputError(f"{table.name} has no column of counts. It needs a numeric column for each sample.")
    return samples, annotation


def choose_gene_column(table: Table, cells: pd.DataFrame, annotation: Sequence[int]) -> int:
    """Prefer a column of distinct names, then row names, then the order of `GENE_COLUMNS`."""
    preferred = ("", *GENE_COLUMNS)

    def rank_column(index: int) -> tuple[bool, int]:
        name = normalize_name(table.header[index])
        has_repeats = cells[index].nunique() < 0.9 * len(cells)
        if name in preferred:
            return has_repeats, preferred.index(name)
        return has_repeats or _is_annotation_name(name), len(preferred) + _is_annotation_name(name)

    return min(annotation, key=rank_column)


def _is_annotation_name(name: str) -> bool:
    return normalize_name(name) in GENE_COLUMNS or _ANNOTATION.fullmatch(normalize_name(name)) is not None


def _holds_counts(name: str, column: pd.Series) -> bool:
    if not name or _is_annotation_name(name):
        return False
    return column.dtype.kind in "iuf" or are_mostly_numbers(format_cells(column[:: len(column) // 500 + 1]))


def _could_be_identifiers(column: pd.Series) -> bool:
    """Entrez identifiers are integers too, but among many counts some repeat."""
    return len(column) > 100 and column.is_unique and all(map(str.isdigit, format_cells(column)))


def _holds_row_numbers(name: str, column: pd.Series) -> bool:
    """R, pandas and GTEx add such a column on saving. Filtering makes it skip numbers."""
    if name not in ("", "id"):
        return False
    numbers = pd.to_numeric(column, errors="coerce")
    return bool(numbers.is_monotonic_increasing and numbers.max() < (1 if name else 10) * len(numbers) + 1)
