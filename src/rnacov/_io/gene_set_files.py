"""Reading gene sets from GMT and GMX files."""

import re
from copy import replace
from itertools import starmap, zip_longest
from pathlib import Path

from rnacov._core.errors import InputError
from rnacov._core.log import logger
from rnacov._design.numerals import is_plain_number
from rnacov._io.headers import Rows, count_nonempty, get_trimmed_length
from rnacov._io.tables import Table, open_table

# Blank, a placeholder, a URL or several words.
_DESCRIPTION = re.compile(r"(?is)|n/?a|none|null|https?:.*|.*\s.*")


def read_gene_set_file(path: Path) -> dict[str, list[str] | dict[str, float]]:
    """Return each set's genes, or their weights. GMT has a row for each set, and GMX a column."""
    table = open_table(path)
    table = replace(table, separator=table.separator.replace(" ", "\t"))
    rows = [
        row
        for row in table.split_rows()
        if any(map(str.strip, row)) and not (row[0][:1] == "#" and not any(row[1:]))
    ]
    sets: dict[str, list[str]] = {}
    for name, *cells in _orient_sets(table, rows):
        if not name.strip() or not cells:
            raise InputError(
                f"{table.name} is not a GMT or GMX file: {' '.join([name, *cells])[:40]!r} is not a name, a "
                "description and genes, separated by tabs. If it is a table, read it with pandas and pass "
                "that."
            )
        if sets.setdefault(name, cells) != cells:
            raise InputError(
                f"{table.name} has several sets called {name!r}. Give each a unique name. If it is a table "
                "with a row for each member, read it with pandas and pass that."
            )
    has_descriptions = 2 * sum(starmap(_starts_with_description, sets.items())) >= len(sets)
    if not has_descriptions:
        logger.info(
            f"Found no descriptions in {table.name}, so the cell after a set's name is read as a gene"
        )
    return {name: _parse_members(cells[int(has_descriptions) :]) for name, cells in sets.items()}


def _orient_sets(table: Table, rows: Rows) -> Rows:
    """Return `rows` for GMT, or their transpose for GMX. Raise if nothing distinguishes the two."""
    columns = [list(column) for column in zip_longest(*rows, fillvalue="") if any(column)]
    suffixes = [suffix.lower() for suffix in table.path.suffixes]
    as_rows = _score_layout(rows, ".gmt" in suffixes)
    as_columns = _score_layout(columns, ".gmx" in suffixes)
    if rows and as_rows == as_columns:
        raise InputError(
            f"Cannot tell whether {table.name} has a gene set in each row or in each column. Give it the "
            "extension .gmt for rows, or .gmx for columns. If it is a table with a row for each member, read "
            "it with pandas and pass that."
        )
    return columns if as_columns > as_rows else rows


def _score_layout(sets: Rows, has_extension: bool) -> tuple[bool, bool, bool, bool]:
    """Return the evidence that each of `sets` is a name, a description and genes, strongest first."""
    descriptions = [
        cells[0].strip() for name, *cells in sets if cells and _starts_with_description(name, cells)
    ]
    has_text_descriptions = 2 * count_nonempty(descriptions) > len(sets)
    are_members_contiguous = all(count_nonempty(cells[2:]) == get_trimmed_length(cells[2:]) for cells in sets)
    return has_text_descriptions, has_extension, are_members_contiguous, len(descriptions) == len(sets)


def _starts_with_description(name: str, cells: list[str]) -> bool:
    """Some collections repeat the set's `name`, or give its size, in place of a description."""
    return bool(_DESCRIPTION.fullmatch(cells[0].strip())) or cells[0] in (
        name,
        str(count_nonempty(cells) - 1),
    )


def _parse_members(cells: list[str]) -> list[str] | dict[str, float]:
    """Enrichr writes each gene with its weight, as in `GENE,1.0`."""
    if not cells or "," not in cells[0]:
        return cells
    parts = {cell: cell.strip().rpartition(",") for cell in cells}
    return dict(
        (gene, float(weight)) if gene and is_plain_number(weight) else (cell, 1)
        for cell, (gene, _, weight) in parts.items()
    )
